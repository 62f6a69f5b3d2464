"""A tiny random FLUX pipeline, in a folder that is laid out as FLUX.1-dev's."""

import json
import string
from pathlib import Path

import torch
from diffusers import AutoencoderKL, FlowMatchEulerDiscreteScheduler, FluxTransformer2DModel
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import CLIPTextConfig, CLIPTextModel, T5Config, T5EncoderModel

WORDS = "a an the of on photo picture red green blue circle square cat dog black white".split()
CLIP_START = "<|startoftext|>"
CLIP_END = "<|endoftext|>"
CLIP_LENGTH = 77


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False, indent=2), encoding="utf-8")


def write_tokenizer_config(folder, special_tokens, **settings):
    write_json(folder / "special_tokens_map.json", special_tokens)
    write_json(folder / "tokenizer_config.json", special_tokens | settings)


def spell_out(words):
    """Merges that join each word from the left."""
    pairs = [
        (word[:end], word[end] + ("</w>" if end == len(word) - 1 else ""))
        for word in words
        for end in range(1, len(word))
    ]
    return list(dict.fromkeys(pairs))


def write_clip_tokenizer(folder, merges=None):
    """Writes vocab.json and merges.txt, and returns the number of tokens."""
    merges = merges or spell_out(WORDS)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    names = alphabet + [name + "</w>" for name in alphabet] + ["".join(pair) for pair in merges]
    names = [*dict.fromkeys(names), CLIP_START, CLIP_END]
    write_json(folder / "vocab.json", {name: index for index, name in enumerate(names)})
    lines = ["#version: 0.2", *(" ".join(pair) for pair in merges), ""]
    (folder / "merges.txt").write_text("\n".join(lines), encoding="utf-8")
    flags = {"lstrip": False, "rstrip": False, "single_word": False, "special": True}
    write_tokenizer_config(
        folder,
        {"bos_token": CLIP_START} | dict.fromkeys(["eos_token", "pad_token", "unk_token"], CLIP_END),
        added_tokens_decoder={
            len(names) - 2: {"content": CLIP_START, "normalized": True} | flags,
            len(names) - 1: {"content": CLIP_END, "normalized": False} | flags,
        },
        model_max_length=CLIP_LENGTH,
        tokenizer_class="CLIPTokenizer",
    )
    return len(names)


def write_t5_tokenizer(folder):
    """Writes a Unigram tokenizer.json, and returns the number of tokens."""
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    pieces = [(name, 0.0) for name in special.values()]
    pieces += [("▁" + word, -3 - index / 8) for index, word in enumerate(WORDS)]
    pieces += [(letter, -6.0) for letter in "▁.,!" + string.ascii_letters + string.digits]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=2))
    tokenizer.add_special_tokens(list(special.values()))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        single="$A </s>", special_tokens=[("</s>", 1)]
    )
    tokenizer.decoder = decoders.Metaspace()
    write_tokenizer_config(
        folder, special, extra_ids=0, model_max_length=512, tokenizer_class="T5Tokenizer"
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    return len(pieces)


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
