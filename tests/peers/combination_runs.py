"""The model, the data and the keys of the run that a combination of features stands for."""

import itertools
from functools import cache

import numpy as np
import ranks
import replay
from combinations import EIGHT_BITS, FLUX, SAMPLING_TASKS
from PIL import Image
from test_dpo import preferences
from test_reinforcement import PROMPTS, STOP_IDS
from tiny_experts import EXPERT_FAMILIES, EXPERTS, make_expert_model
from tiny_flux import write_pipeline
from tiny_models import chats, make_model, write_rows

_, V3, V32, V4 = EXPERT_FAMILIES

# --- Models ---

# Sizes in which each rank of tp=2 has whole blocks: of 8-bit products, of moments and of NF4.
LATENT_BLOCKS = dict(q_lora_rank=128, kv_lora_rank=128, qk_rope_head_dim=32, v_head_dim=64)
LATENT_BLOCKS |= dict(qk_nope_head_dim=64, num_attention_heads=8, num_key_value_heads=8)
IN_BLOCKS = {
    "gpt2": dict(hidden_size=256),
    V3: LATENT_BLOCKS,
    V32: LATENT_BLOCKS | dict(index_head_dim=64),
    V4: dict(q_lora_rank=128, o_lora_rank=128, head_dim=128, index_head_dim=64),
}
# Each row of a matrix is whole blocks of moments, so any number of shards can divide it.
FLUX_ROWS_IN_BLOCKS = dict(in_channels=64, joint_attention_dim=64, pooled_projection_dim=64)
# Layers whose outputs are no multiple of 128, at full size either.
UNEVEN_LAYERS = {
    V3: ["kv_a_proj_with_mqa"],
    V32: ["kv_a_proj_with_mqa", "indexer.wk"],
}
# Where sums round, a close choice of experts or keys can turn. So every one is chosen there.
NO_CHOICES = dict(num_experts_per_tok=EXPERTS, n_group=1, topk_group=1)
ALL_KEYS = {V32: dict(index_topk=128), V4: dict(index_topk=32)}


def has_blocks(combination):
    return (
        combination["precision"] in EIGHT_BITS
        or combination["optimizer_state"] == "int8"
        or combination["trained"] == "qlora"
    )


def rounds_coarsely(combination):
    exact = dict(precision="fp32", optimizer="adamw", optimizer_state="fp32")
    return combination | exact != combination


def config_of(combination):
    family = combination["family"]
    if family == FLUX:
        # At a width of 32, bf16 alone puts some of flow_grpo's gradients over a tenth from fp32's.
        is_wide = has_blocks(combination) or combination["precision"] == "bf16"
        config = dict(num_attention_heads=8) if is_wide else {}
        return config | (FLUX_ROWS_IN_BLOCKS if combination["optimizer_state"] == "int8" else {})
    config = dict(tie_word_embeddings=combination["head"] == "tied", num_attention_heads=4)
    if has_blocks(combination):
        config |= dict(hidden_size=128, intermediate_size=256, moe_intermediate_size=256)
        config |= IN_BLOCKS.get(family, {})
    if rounds_coarsely(combination):
        config["initializer_range"] = 0.04  # sharper attention would magnify the roundings
    if family in EXPERT_FAMILIES and rounds_coarsely(combination):
        config |= NO_CHOICES
    # An adapter on an indexer amplifies roundings until they turn a choice, in fp32 too.
    if rounds_coarsely(combination) or combination["trained"] != "all":
        config |= ALL_KEYS.get(family, {})
    if family == V4:
        config["swiglu_limit"] = 10.0  # at the clamp's edge a rounding switches a gradient off
        config.pop("intermediate_size", None)
    return config


# --- Runs ---

ROWS = {
    "sft": chats(14),
    "pretrain": [dict(text=row["messages"][0]["content"] * 2) for row in chats(40)],
    "dpo": preferences(14),
    "grpo": [dict(prompt=prompt, number=number) for number, prompt in enumerate(PROMPTS)],
}
ROWS["dapo"] = ROWS["grpo"]
CAPTIONS = [
    f"a {color} {thing}"
    for color in ["red", "green", "blue"]
    for thing in ["cat", "dog", "circle", "square"]
]
ROWS["flow_matching"] = [dict(prompt=text, image=f"{text}.png") for text in CAPTIONS]
ROWS["flow_grpo"] = ROWS["flow_matching"]

BALANCED = dict(balance_loss_coef=0.05)
# Qwen's balance loss pools a micro-batch's rows, and so depends on which rows share one.
BIASED = BALANCED | dict(balance_bias_rate=0.01)
EXTRA_LOSSES = {V3: BIASED | dict(mtp_loss_coef=0.3), V32: BIASED, V4: BIASED}


# The first step's rate is 0, so its checkpoint has the weights that the run began with.
STEPS = dict(max_steps=3, warmup_steps=1, lr_scheduler="constant", save_steps=1, save_total_limit=3)
STEPS |= dict(batch_size=5, max_length=128, weight_decay=0.1, deterministic=True)
# With so large an epsilon a weight's change follows its gradient's size, and not only its sign.
STEPS |= dict(learning_rate=1e-3, adam_epsilon=1e-3)

# Nothing is clipped, as at a clip's edge a rounding switches a gradient off.
POLICY = dict(batch_size=2, batches_per_rollout=2, num_generations=4, kl_coefficient=0.5)
POLICY |= dict(clip_low=1, clip_high=100, dual_clip=0)
# At this temperature, roundings are too small to make the sampler draw other tokens.
HOT = dict(temperature=1000, adam_epsilon=1e-6, max_steps=2)
IMAGES = dict(width=24, height=16, max_length=12, sampling_steps=3)
IMAGES_IN_BLOCKS = dict(width=64, height=32, max_length=128)


def step_keys(combination):
    task = combination["task"]
    if task in SAMPLING_TASKS:
        hot = HOT if rounds_coarsely(combination) else {}
        return STEPS | POLICY | dict(max_new_tokens=12) | hot
    if combination["family"] != FLUX:
        return STEPS
    keys = STEPS | IMAGES | (IMAGES_IN_BLOCKS if combination["precision"] in EIGHT_BITS else {})
    return keys | (POLICY | dict(reward="brightness", eta=1) if task == "flow_grpo" else {})


def learning_keys(combination):
    family, trained = combination["family"], combination["trained"]
    keys = step_keys(combination) | dict(validation_split=combination["held_out"])
    if trained != "all":
        rank = 64 if combination["optimizer_state"] == "int8" else 4  # so that a row is a block
        keys |= dict(lora_rank=rank, quantize="nf4" if trained == "qlora" else "none")
    if trained == "lora_everywhere" and family != FLUX:
        experts = r",.*\.experts\..*" if family in EXPERT_FAMILIES else ""
        keys["lora_targets"] = f"all-linear,lm_head{experts}"
    if combination["task"] in ["sft", "pretrain"] and family in EXTRA_LOSSES:
        keys |= EXTRA_LOSSES[family] if trained == "all" else BALANCED
    if combination["precision"] == "fp8_block" and family != FLUX:
        keys["bf16_layers"] = ",".join(["lm_head", *UNEVEN_LAYERS.get(family, [])])
    return keys


def layout_keys(layout):
    count, *axes = layout.split("+")
    sizes = {axis: "true" if axis == "fsdp" else 2 for axis in axes}
    return dict(devices=int(count)) | ranks.layout("") | sizes


class Inputs:
    """Makes each model and data set once, in one folder."""

    def __init__(self, folder):
        self.folder = folder
        self.numbers = itertools.count()
        self.model = cache(self.write_model)
        (folder / "reward.py").write_text(replay.REWARD)
        for task, rows in ROWS.items():
            write_rows(folder / f"{task}.jsonl", rows)
        generator = np.random.default_rng(0)
        for row in ROWS["flow_matching"]:
            pixels = generator.integers(0, 256, (16, 24, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / row["image"])

    def write_model(self, family, **config):
        folder = self.folder / f"{family}-{next(self.numbers)}"
        if family == FLUX:
            return write_pipeline(folder, **config)
        make = make_expert_model if family in EXPERT_FAMILIES else make_model
        return make(folder, family, eos_token_id=STOP_IDS, **config)

    def keys_of(self, combination):
        own = ["family", "trained", "head", "held_out", "layout", "resumed"]
        keys = {key: value for key, value in combination.items() if key not in own}
        keys |= learning_keys(combination) | layout_keys(combination["layout"])
        keys["model"] = self.model(combination["family"], **config_of(combination))
        keys["dataset"] = self.folder / f"{combination['task']}.jsonl"
        if combination["task"] in SAMPLING_TASKS:
            keys["reward"] = f"{self.folder}/reward.py:logged"
        if keys["micro_batch_size"] == "whole":
            keys["micro_batch_size"] = keys["batch_size"] * keys.get("num_generations", 1)
        return keys
