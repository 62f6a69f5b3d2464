"""The configs of FLUX.1-dev's parts, by their folders, and of a tiny transformer."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

PREPARE = Path(__file__).resolve().parents[1] / "recipes" / "shapes" / "prepare.py"

Configs = dict[str, dict[str, Any]]

FLUX_DEV: Configs = {
    "transformer": {
        "_class_name": "FluxTransformer2DModel",
        "patch_size": 1,
        "in_channels": 64,
        "num_layers": 19,
        "num_single_layers": 38,
        "num_attention_heads": 24,
        "attention_head_dim": 128,
        "axes_dims_rope": [16, 56, 56],
        "joint_attention_dim": 4096,
        "pooled_projection_dim": 768,
        "guidance_embeds": True,
    },
    "text_encoder": {
        "architectures": ["CLIPTextModel"],
        "model_type": "clip_text_model",
        "vocab_size": 49408,
        "hidden_size": 768,
        "intermediate_size": 3072,
        "num_hidden_layers": 12,
        "num_attention_heads": 12,
        "max_position_embeddings": 77,
        "hidden_act": "quick_gelu",
        "eos_token_id": 2,
    },
    "text_encoder_2": {
        "architectures": ["T5EncoderModel"],
        "model_type": "t5",
        "vocab_size": 32128,
        "d_model": 4096,
        "d_ff": 10240,
        "d_kv": 64,
        "num_heads": 64,
        "num_layers": 24,
        "feed_forward_proj": "gated-gelu",
    },
    "vae": {
        "_class_name": "AutoencoderKL",
        "down_block_types": ["DownEncoderBlock2D"] * 4,
        "up_block_types": ["UpDecoderBlock2D"] * 4,
        "block_out_channels": [128, 256, 512, 512],
        "layers_per_block": 2,
        "norm_num_groups": 32,
        "latent_channels": 16,
        "shift_factor": 0.1159,
        "scaling_factor": 0.3611,
        "use_quant_conv": False,
        "use_post_quant_conv": False,
    },
}


def changed(configs: Configs, **changes: dict[str, Any]) -> Configs:
    return {part: config | changes.get(part, {}) for part, config in configs.items()}


TINY_FLUX = changed(
    FLUX_DEV,
    transformer={
        "num_layers": 3,
        "num_single_layers": 3,
        "num_attention_heads": 2,
        "attention_head_dim": 16,
        "axes_dims_rope": [4, 6, 6],
        "joint_attention_dim": 32,
        "pooled_projection_dim": 24,
    },
    text_encoder={"hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 1},
    text_encoder_2={"d_model": 32, "d_ff": 32, "d_kv": 16, "num_heads": 2, "num_layers": 1},
    vae={"block_out_channels": [32] * 4, "layers_per_block": 1},
)
PIXELS_PER_TOKEN = 16  # along a side, in both


def write_shapes(folder: Path, configs: Configs) -> None:
    """Writes the small recipe's folder, but gives its pipeline these configs and no weights."""
    subprocess.run([sys.executable, "-B", PREPARE, folder, "--images=32"], check=True)
    for weights in list(folder.glob("pipeline/*/*.safetensors")):
        weights.unlink()
    for part, config in configs.items():
        (folder / "pipeline" / part / "config.json").write_text(json.dumps(config, indent=2))
