"""Tiny random mixtures of experts, and their tensors under the names that ingot gives them."""

from copy import deepcopy
from pathlib import Path

import torch
from tiny_models import END_OF_TURN, TOKENIZER_SIZE, write_tokenizer
from transformers import AutoConfig, AutoModelForCausalLM

EXPERTS = 8
YARN = {"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 64}

# Two ranks divide the heads and the features, and four the experts.
COMMON = {
    "vocab_size": TOKENIZER_SIZE + 8,
    "hidden_size": 64,
    "moe_intermediate_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_experts_per_tok": 3,
    "max_position_embeddings": 1024,
    "initializer_range": 0.1,
    "bos_token_id": None,
    "eos_token_id": END_OF_TURN,
}
LATENT = {
    "intermediate_size": 96,
    "first_k_dense_replace": 1,
    "n_routed_experts": EXPERTS,
    "n_shared_experts": 2,
    "n_group": 4,
    "topk_group": 2,
    "num_key_value_heads": 4,
    "q_lora_rank": 48,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 32,
    "rope_parameters": YARN | {"rope_theta": 1e4, "mscale": 1.0, "mscale_all_dim": 0.7},
}
# With fewer heads, ReLU leaves some scores at exactly 0, and the choice among those is open.
INDEXER = {"index_n_heads": 32, "index_head_dim": 32}

CONFIGS: dict[str, dict] = {
    "qwen3_moe": {
        "intermediate_size": 96,
        "mlp_only_layers": [1],
        "num_experts": EXPERTS,
        "norm_topk_prob": True,
        "num_key_value_heads": 2,
        "head_dim": 64,
    },
    "deepseek_v3": LATENT,
    "deepseek_v32": LATENT | INDEXER | {"index_topk": 12},
    "deepseek_v4": INDEXER
    | {
        "layer_types": [
            "sliding_attention",
            "compressed_sparse_attention",
            "heavily_compressed_attention",
        ],
        "compress_rates": {"compressed_sparse_attention": 4, "heavily_compressed_attention": 8},
        "mlp_layer_types": ["hash_moe", "moe", "moe"],
        "n_routed_experts": EXPERTS,
        "swiglu_limit": 1.0,
        "sliding_window": 9,
        "index_topk": 4,
        "head_dim": 64,
        "partial_rotary_factor": 0.25,
        "q_lora_rank": 48,
        "o_groups": 2,
        "o_lora_rank": 32,
        "rope_parameters": YARN,
    },
}
EXPERT_FAMILIES = list(CONFIGS)


@torch.no_grad()
def unsettle(model):
    """Moves all that starts at 0 or 1, where mistakes in using it would not show."""
    for name, tensor in model.state_dict().items():
        if name.endswith("tid2eid"):
            tensor.copy_(torch.rand(len(tensor), EXPERTS).argsort()[:, : tensor.shape[1]])
        elif name.endswith("e_score_correction_bias"):
            tensor.normal_(std=0.1)
        elif name.endswith(("sinks", "position_bias")):
            tensor.normal_()
        elif tensor.ndim == 1:
            tensor.add_(0.2 * torch.randn_like(tensor))


def make_expert_model(folder, family, *, dtype=torch.float32, seed=0, **config):
    """Writes a model and its tokenizer, and returns the folder. `config` overrides CONFIGS."""
    folder = Path(folder)
    torch.manual_seed(seed)
    config = deepcopy(COMMON | CONFIGS[family] | config)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **config))
    unsettle(model)
    model.to(dtype).save_pretrained(folder)
    write_tokenizer(folder)
    return folder


def load_expert_model(folder, dtype=torch.float32):
    """The peer. Its eager attention shows its probabilities."""
    eager = {"attn_implementation": "eager", "experts_implementation": "eager"}
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, **eager)
    # Loaded in bf16, V4 keeps its norms in fp32, and then fails on their results.
    for parameter in model.parameters():
        parameter.data = parameter.data.to(dtype)
    return model


def experts_apart(tensors):
    """transformers stacks a layer's experts in memory. Files, and ingot, name each matrix."""
    apart = {}
    for name, tensor in tensors.items():
        module, _, leaf = name.rpartition(".")
        if not module.endswith(".experts"):
            apart[name] = tensor
            continue
        parts = ["gate_proj", "up_proj"] if leaf == "gate_up_proj" else [leaf]
        for expert, matrices in enumerate(tensor):
            for part, matrix in zip(parts, matrices.chunk(len(parts)), strict=True):
                apart[f"{module}.{expert}.{part}.weight"] = matrix
    return apart
