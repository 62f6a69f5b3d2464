"""A FLUX pipeline that is small enough to train on a CPU, in diffusers' layout.

Its text encoders are random, which is enough to tell a few prompts apart. Its autoencoder is built
to change nothing, so the transformer works on pixels, two by two.
"""

import json
import math
import random
import string
import struct
from pathlib import Path
from typing import Any

TEXT_SIZE = 32
TEXT_HEADS = 2
CLIP_LENGTH = 77
T5_BUCKETS = 32
VAE_CHANNELS = 8
TRANSFORMER = {
    "_class_name": "FluxTransformer2DModel",
    "patch_size": 1,
    "in_channels": 12,
    "num_layers": 1,
    "num_single_layers": 3,
    "num_attention_heads": 2,
    "attention_head_dim": 32,
    "axes_dims_rope": [4, 14, 14],
    "joint_attention_dim": TEXT_SIZE,
    "pooled_projection_dim": TEXT_SIZE,
    "guidance_embeds": False,
}
INDEX = {
    "_class_name": "FluxPipeline",
    "_diffusers_version": "0.30.0",
    "scheduler": ["diffusers", "FlowMatchEulerDiscreteScheduler"],
    "text_encoder": ["transformers", "CLIPTextModel"],
    "text_encoder_2": ["transformers", "T5EncoderModel"],
    "tokenizer": ["transformers", "CLIPTokenizer"],
    "tokenizer_2": ["transformers", "T5TokenizerFast"],
    "transformer": ["diffusers", "FluxTransformer2DModel"],
    "vae": ["diffusers", "AutoencoderKL"],
}
SCHEDULER = {
    "_class_name": "FlowMatchEulerDiscreteScheduler",
    "num_train_timesteps": 1000,
    "shift": 3.0,
    "use_dynamic_shifting": False,
}


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2) + "\n")


class Weights:
    """Named fp32 tensors."""

    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.values: dict[str, list[float]] = {}

    def fill(self, name: str, *shape: int, value: float = 0) -> None:
        self.shapes[name] = shape
        self.values[name] = [value] * math.prod(shape)

    def draw(self, name: str, rows: int, columns: int, deviation: float) -> None:
        self.shapes[name] = rows, columns
        self.values[name] = [self.chance.gauss(0, deviation) for _ in range(rows * columns)]

    def layer(self, name: str, *shape: int, value: float = 0) -> None:
        self.fill(f"{name}.weight", *shape, value=value)
        self.fill(f"{name}.bias", shape[0])

    def save(self, path: Path) -> None:
        header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
        data = b""
        for name, values in self.values.items():
            offsets = [len(data), len(data) + 4 * len(values)]
            header[name] = {"dtype": "F32", "shape": self.shapes[name], "data_offsets": offsets}
            data += struct.pack(f"<{len(values)}f", *values)
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_clip_tokenizer(folder: Path, words: list[str]) -> int:
    """Each word is one token, and any other is spelled. Returns the number of tokens."""
    # Merging from the right, a word's pieces all end it, so no other word's merges get in the way.
    merges = [
        (word[start], word[start + 1 :] + "</w>")
        for word in words
        for start in reversed(range(len(word) - 1))
    ]
    letters = string.ascii_lowercase + string.digits + string.punctuation
    names = [*letters, *(f"{letter}</w>" for letter in letters), *map("".join, merges)]
    start, end = "<|startoftext|>", "<|endoftext|>"
    names = [*dict.fromkeys(names), start, end]
    write_json(folder / "vocab.json", {name: index for index, name in enumerate(names)})
    lines = ["#version: 0.2", *map(" ".join, dict.fromkeys(merges))]
    (folder / "merges.txt").write_text("\n".join(lines) + "\n")
    config = {"tokenizer_class": "CLIPTokenizer", "model_max_length": CLIP_LENGTH}
    config |= {"bos_token": start, "eos_token": end, "pad_token": end, "unk_token": end}
    write_json(folder / "tokenizer_config.json", config)
    return len(names)


def write_t5_tokenizer(folder: Path, words: list[str]) -> int:
    """Likewise."""
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    pieces = [(name, 0.0) for name in special.values()]
    pieces += [(f"▁{word}", -3.0) for word in words]
    pieces += [(letter, -6.0) for letter in f"▁{string.ascii_lowercase}"]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    text = [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "</s>", "type_id": 0}}]
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": index, "content": name, "special": True} | flags
            for index, name in enumerate(special.values())
        ],
        "normalizer": None,
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [{"type": "WhitespaceSplit"}, spaces],
        },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": text,
            "pair": [*text, {"Sequence": {"id": "B", "type_id": 0}}, text[1]],
            "special_tokens": {"</s>": {"id": "</s>", "ids": [1], "tokens": ["</s>"]}},
        },
        "decoder": spaces,
        "model": {"type": "Unigram", "unk_id": 2, "vocab": pieces},
    }
    write_json(folder / "tokenizer.json", tokenizer)
    config = {"tokenizer_class": "T5Tokenizer", "model_max_length": 512, "extra_ids": 0}
    write_json(folder / "tokenizer_config.json", config | special)
    return len(pieces)


def write_clip(folder: Path, tokens: int, weights: Weights) -> None:
    config = {
        "architectures": ["CLIPTextModel"],
        "model_type": "clip_text_model",
        "vocab_size": tokens,
        "hidden_size": TEXT_SIZE,
        "intermediate_size": TEXT_SIZE,
        "num_hidden_layers": 1,
        "num_attention_heads": TEXT_HEADS,
        "max_position_embeddings": CLIP_LENGTH,
        "hidden_act": "quick_gelu",
        "bos_token_id": tokens - 2,
        "eos_token_id": tokens - 1,
        "pad_token_id": tokens - 1,
    }
    write_json(folder / "config.json", config)
    # Small embeddings and even attention make the pooled token the mean of the prompt's words.
    weights.draw("text_model.embeddings.token_embedding.weight", tokens, TEXT_SIZE, 0.1)
    weights.draw("text_model.embeddings.position_embedding.weight", CLIP_LENGTH, TEXT_SIZE, 0.01)
    layer = "text_model.encoder.layers.0"
    gains = {"self_attn.q_proj": 0.1, "self_attn.k_proj": 0.1, "mlp.fc1": 1, "mlp.fc2": 0.1}
    for name, gain in (gains | {"self_attn.v_proj": 1, "self_attn.out_proj": 1}).items():
        weights.draw(f"{layer}.{name}.weight", TEXT_SIZE, TEXT_SIZE, gain / TEXT_SIZE**0.5)
        weights.fill(f"{layer}.{name}.bias", TEXT_SIZE)
    for norm in f"{layer}.layer_norm1", f"{layer}.layer_norm2", "text_model.final_layer_norm":
        weights.layer(norm, TEXT_SIZE, value=1)
    weights.save(folder / "model.safetensors")


def write_t5(folder: Path, tokens: int, weights: Weights) -> None:
    config = {
        "architectures": ["T5EncoderModel"],
        "model_type": "t5",
        "vocab_size": tokens,
        "d_model": TEXT_SIZE,
        "d_ff": TEXT_SIZE,
        "d_kv": TEXT_SIZE // TEXT_HEADS,
        "num_heads": TEXT_HEADS,
        "num_layers": 1,
        "relative_attention_num_buckets": T5_BUCKETS,
        "feed_forward_proj": "gated-gelu",
    }
    write_json(folder / "config.json", config)
    weights.draw("shared.weight", tokens, TEXT_SIZE, 1)
    attention, dense = "encoder.block.0.layer.0", "encoder.block.0.layer.1"
    matrices = [f"{attention}.SelfAttention.{name}" for name in "qkvo"]
    for name in matrices + [f"{dense}.DenseReluDense.{name}" for name in ("wi_0", "wi_1", "wo")]:
        weights.draw(f"{name}.weight", TEXT_SIZE, TEXT_SIZE, 0.5 / TEXT_SIZE**0.5)
    bias = f"{attention}.SelfAttention.relative_attention_bias.weight"
    weights.draw(bias, T5_BUCKETS, TEXT_HEADS, 1)
    for norm in f"{attention}.layer_norm", f"{dense}.layer_norm", "encoder.final_layer_norm":
        weights.fill(f"{norm}.weight", TEXT_SIZE, value=1)
    weights.save(folder / "model.safetensors")


def add_idle_blocks(weights: Weights, half: str, residual_blocks: list[str]) -> None:
    """Each adds zero to what passes by it."""
    for block in [*residual_blocks, "mid_block.resnets.0", "mid_block.resnets.1"]:
        for number in 1, 2:
            weights.layer(f"{half}.{block}.norm{number}", VAE_CHANNELS)
            weights.layer(f"{half}.{block}.conv{number}", VAE_CHANNELS, VAE_CHANNELS, 3, 3)
    attention = f"{half}.mid_block.attentions.0"
    weights.layer(f"{attention}.group_norm", VAE_CHANNELS)
    for name in "to_q", "to_k", "to_v", "to_out.0":
        weights.layer(f"{attention}.{name}", VAE_CHANNELS, VAE_CHANNELS)


def add_passage(weights: Weights, half: str, outputs: int) -> None:
    """Takes three colours through the half's last group norm and SiLU, unchanged.

    The channels are x and -x for each colour, and a large constant and its negative. So their mean
    is 0, and their deviation is half that constant in any picture. And silu(x) - silu(-x) = x.
    """
    constant = 64.0
    weights.layer(f"{half}.conv_in", VAE_CHANNELS, 3, 3, 3)
    weights.values[f"{half}.conv_in.bias"][6:] = [constant, -constant]
    weights.layer(f"{half}.conv_norm_out", VAE_CHANNELS)
    weights.values[f"{half}.conv_norm_out.weight"][:6] = [constant / 2] * 6
    weights.layer(f"{half}.conv_out", outputs, VAE_CHANNELS, 3, 3)
    taps, middle = 9, 4
    first, last = (weights.values[f"{half}.{name}.weight"] for name in ("conv_in", "conv_out"))
    for colour in range(3):
        for channel, sign in (colour, 1), (colour + 3, -1):
            first[(channel * 3 + colour) * taps + middle] = sign
            last[(colour * VAE_CHANNELS + channel) * taps + middle] = sign


def write_autoencoder(folder: Path, weights: Weights) -> None:
    config = {
        "_class_name": "AutoencoderKL",
        "down_block_types": ["DownEncoderBlock2D"],
        "up_block_types": ["UpDecoderBlock2D"],
        "block_out_channels": [VAE_CHANNELS],
        "layers_per_block": 1,
        "norm_num_groups": 1,
        "latent_channels": 3,
        "shift_factor": -0.75,  # these two about standardize shapes on black
        "scaling_factor": 2.0,
        "use_quant_conv": False,
        "use_post_quant_conv": False,
    }
    write_json(folder / "config.json", config)
    add_idle_blocks(weights, "encoder", ["down_blocks.0.resnets.0"])
    add_passage(weights, "encoder", outputs=6)
    weights.values["encoder.conv_out.bias"][3:] = [-20.0] * 3  # the logarithms of the variances
    add_idle_blocks(weights, "decoder", ["up_blocks.0.resnets.0", "up_blocks.0.resnets.1"])
    add_passage(weights, "decoder", outputs=3)
    weights.save(folder / "diffusion_pytorch_model.safetensors")


def write_pipeline(folder: Path, words: list[str], chance: random.Random) -> None:
    write_json(folder / "model_index.json", INDEX)
    write_json(folder / "scheduler" / "scheduler_config.json", SCHEDULER)
    write_json(folder / "transformer" / "config.json", TRANSFORMER)
    tokens = write_clip_tokenizer(folder / "tokenizer", words)
    write_clip(folder / "text_encoder", tokens, Weights(chance))
    tokens = write_t5_tokenizer(folder / "tokenizer_2", words)
    write_t5(folder / "text_encoder_2", tokens, Weights(chance))
    write_autoencoder(folder / "vae", Weights(chance))
