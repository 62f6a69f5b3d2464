"""Mixtures of experts at their real widths: cut to fit one 80 GB card, and whole."""

from dataclasses import dataclass
from typing import Any

COMMON = {
    "max_position_embeddings": 163840,
    "tie_word_embeddings": False,
    "use_cache": False,
    "norm_topk_prob": True,
}
QWEN3_30B = COMMON | {
    "model_type": "qwen3_moe",
    "vocab_size": 151936,
    "hidden_size": 2048,
    "num_hidden_layers": 4,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
}
# The vocabulary is cut, so that the layers are what is timed.
DEEPSEEK = COMMON | {
    "vocab_size": 16384,
    "num_hidden_layers": 2,
    "num_nextn_predict_layers": 0,
    "moe_intermediate_size": 2048,
    "n_shared_experts": 1,
}
V3 = DEEPSEEK | {
    "model_type": "deepseek_v3",
    "hidden_size": 7168,
    "first_k_dense_replace": 0,
    "num_attention_heads": 128,
    "num_key_value_heads": 128,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "n_routed_experts": 16,
    "num_experts_per_tok": 8,
    "n_group": 8,
    "topk_group": 4,
}
INDEXER = {"index_n_heads": 64, "index_head_dim": 128}
V32 = V3 | INDEXER | {"model_type": "deepseek_v32", "index_topk": 2048}
COMPRESSED = ["compressed_sparse_attention", "heavily_compressed_attention"]
V4_FLASH = (DEEPSEEK | INDEXER) | {
    "model_type": "deepseek_v4",
    "hidden_size": 4096,
    "layer_types": COMPRESSED,
    "mlp_layer_types": ["moe", "moe"],
    "num_attention_heads": 64,
    "head_dim": 512,
    "q_lora_rank": 1024,
    "o_groups": 8,
    "o_lora_rank": 1024,
    "sliding_window": 128,
    "index_topk": 512,
    "n_routed_experts": 32,
    "num_experts_per_tok": 6,
}
# Each replaces a size of the configs that have it.
TINY_SIZES = {
    "vocab_size": 256,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "q_lora_rank": 32,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 32,
    "o_lora_rank": 16,
    "sliding_window": 16,
    "index_n_heads": 16,
    "index_head_dim": 32,
    "index_topk": 16,
    "moe_intermediate_size": 32,
    "num_experts": 16,
    "n_routed_experts": 16,
}


@dataclass(frozen=True)
class Family:
    config: dict[str, Any]
    batch: int
    lengths: tuple[int, ...]  # descending: the first that the peer can hold is timed

    def tiny(self) -> "Family":
        config = {key: TINY_SIZES.get(key, value) for key, value in self.config.items()}
        return Family(config, 1, (128,))


# Beside 30 GB of weights and moments, V3's peer needs about 1.5 MB a token. V3.2's also holds its
# indexer's scores, of 128 bytes for each pair of tokens, and V4's several such tensors.
FAMILIES = {
    "qwen3_moe": Family(QWEN3_30B, 4, (1024,)),
    "deepseek_v3": Family(V3, 1, (32768, 30720, 24576)),
    "deepseek_v32": Family(V32, 1, (16384, 12288, 8192)),
    "deepseek_v4": Family(V4_FLASH, 1, (6144, 4096)),
}
FAMILIES |= {f"tiny-{name}": family.tiny() for name, family in FAMILIES.items()}

WHOLE_DEEPSEEK = {"vocab_size": 129280, "n_routed_experts": 256, "num_nextn_predict_layers": 1}
WHOLE_V3 = WHOLE_DEEPSEEK | {"num_hidden_layers": 61, "first_k_dense_replace": 3}
WHOLE_V4_FLASH = WHOLE_DEEPSEEK | {
    "num_hidden_layers": 43,
    "layer_types": ["sliding_attention"] * 2 + [COMPRESSED[layer % 2] for layer in range(41)],
    "mlp_layer_types": ["hash_moe"] * 3 + ["moe"] * 40,
}
# By the names with which their recipes start.
WHOLE_MODELS: dict[str, dict[str, Any]] = {
    "qwen3-30b-a3b": QWEN3_30B | {"num_hidden_layers": 48},
    "deepseek-v3": V3 | WHOLE_V3,
    "deepseek-r1": V3 | WHOLE_V3,
    "deepseek-v3.2": V32 | WHOLE_V3,
    "deepseek-v4-flash": V4_FLASH | WHOLE_V4_FLASH,
}
