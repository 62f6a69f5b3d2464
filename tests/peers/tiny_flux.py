"""A tiny random FLUX pipeline, in a folder that is laid out as FLUX.1-dev's."""

from pathlib import Path

import torch
from diffusers import AutoencoderKL, FlowMatchEulerDiscreteScheduler, FluxTransformer2DModel
from tiny_tokenizers import CLIP_LENGTH, write_clip_tokenizer, write_json, write_t5_tokenizer
from transformers import CLIPTextConfig, CLIPTextModel, T5Config, T5EncoderModel


@torch.no_grad()
def save_perturbed(module, folder):
    """Biases start as zeros and gains as ones, which would hide a mistake in their use."""
    for parameter in module.parameters():
        parameter += torch.randn_like(parameter) * (0.1 if parameter.ndim == 1 else 0.02)
    module.save_pretrained(folder)


def clip_encoder(tokens, width):
    config = CLIPTextConfig(
        vocab_size=tokens,
        hidden_size=width,
        projection_dim=width,
        intermediate_size=40,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=CLIP_LENGTH,
        hidden_act="quick_gelu",
        # As published. These are not the tokenizer's ids: with 2, the largest id is pooled.
        bos_token_id=0,
        pad_token_id=1,
        eos_token_id=2,
    )
    return CLIPTextModel(config)


def t5_encoder(tokens, width):
    config = T5Config(
        vocab_size=tokens + 3,
        d_model=width,
        d_kv=16,
        d_ff=56,
        num_layers=2,
        num_heads=3,
        feed_forward_proj="gated-gelu",
        tie_word_embeddings=False,
    )
    return T5EncoderModel(config)


def autoencoder(latent_channels):
    return AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 2,
        up_block_types=["UpDecoderBlock2D"] * 2,
        block_out_channels=[8, 16],
        layers_per_block=1,
        norm_num_groups=4,
        latent_channels=latent_channels,
        sample_size=32,
        scaling_factor=0.3611,
        shift_factor=0.1159,
        use_quant_conv=False,
        use_post_quant_conv=False,
    )


def scheduler():
    return FlowMatchEulerDiscreteScheduler(
        shift=3.0,
        use_dynamic_shifting=True,
        base_shift=0.5,
        max_shift=1.15,
        base_image_seq_len=256,
        max_image_seq_len=4096,
    )


def write_pipeline(folder, seed=0, guidance=True, **sizes):
    """`sizes` are keys of the transformer's config, which the other parts are made to fit.

    A token is 4 by 4 pixels: the autoencoder halves a picture once.
    """
    folder = Path(folder)
    torch.manual_seed(seed)
    config = {
        "in_channels": 16,
        "num_layers": 2,
        "num_single_layers": 2,
        "num_attention_heads": 2,
        "attention_head_dim": 16,
        "axes_dims_rope": (4, 6, 6),
        "joint_attention_dim": 24,
        "pooled_projection_dim": 32,
        "guidance_embeds": guidance,
    } | sizes
    clip_tokens = write_clip_tokenizer(folder / "tokenizer")
    t5_tokens = write_t5_tokenizer(folder / "tokenizer_2")
    parts = {
        "transformer": FluxTransformer2DModel(**config),
        "text_encoder": clip_encoder(clip_tokens, config["pooled_projection_dim"]),
        "text_encoder_2": t5_encoder(t5_tokens, config["joint_attention_dim"]),
        "vae": autoencoder(config["in_channels"] // 4),
    }
    for name, module in parts.items():
        save_perturbed(module, folder / name)
    scheduler().save_pretrained(folder / "scheduler")
    index = {
        "_class_name": "FluxPipeline",
        "_diffusers_version": "0.30.0.dev0",
        "scheduler": ["diffusers", "FlowMatchEulerDiscreteScheduler"],
        "text_encoder": ["transformers", "CLIPTextModel"],
        "text_encoder_2": ["transformers", "T5EncoderModel"],
        "tokenizer": ["transformers", "CLIPTokenizer"],
        "tokenizer_2": ["transformers", "T5TokenizerFast"],
        "transformer": ["diffusers", "FluxTransformer2DModel"],
        "vae": ["diffusers", "AutoencoderKL"],
    }
    write_json(folder / "model_index.json", index)
    return folder
