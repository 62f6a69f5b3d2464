"""Mixtures of experts learn in every layout what one rank learns, with and without `ep`."""

import json
from functools import cache

import pytest
import ranks
import replay
from runs import column, metrics
from safetensors.torch import load_file, save_file
from test_dpo import preferences
from test_parallel import STEPS, assert_same
from test_parallel_resume import assert_resumes, side, trained
from test_parallel_rl import assert_same_run
from test_reinforcement import STOP_IDS, grpo_keys, reward_of
from tiny_experts import EXPERT_FAMILIES, EXPERTS, make_expert_model
from tiny_models import chats, write_rows

pytestmark = ranks.needs_mpi

QWEN, V3, V32, V4 = EXPERT_FAMILIES
LOPSIDED = "lopsided"
MUON = {"optimizer": "muon"}
LORA = {"lora_rank": 4, "learning_rate": 1e-2, "balance_bias_rate": 0, "mtp_loss_coef": 0}
PLACED = {"expert_placement": True}

BALANCED = {"balance_loss_coef": 0.05}
BIASED = BALANCED | {"balance_bias_rate": 0.01}
FURTHER = BIASED | {"mtp_loss_coef": 0.3}
# Qwen's balance loss pools a micro-batch's rows, and so depends on which rows share one.
EXTRA_LOSSES = {QWEN: {}, V3: BIASED, LOPSIDED: BIASED, V32: FURTHER, V4: BIASED}
# At the clamp's edge a rounding switches a gradient on or off, so few values may come near it.
# Most seeds bring V3.2 so near a tie between choices that one rounding turns it, also on one rank.
CONFIGS = {V4: {"swiglu_limit": 10.0}, V32: {"seed": 5}}
# An adapter on an indexer amplifies roundings until they turn a choice of keys, also on one rank.
FOR_ADAPTERS = {V32: {"index_topk": 128}, V4: {"index_topk": 32}}


def make_lopsided_model(folder):
    """Every token goes to the first three experts. Under `ep`, the last ranks receive nothing."""
    path = make_expert_model(folder, V3) / "model.safetensors"
    tensors = load_file(path)
    for name, tensor in tensors.items():
        if name.endswith("e_score_correction_bias"):
            tensor[:3] += 10
    save_file(tensors, path, {"format": "pt"})
    return folder


def make_any_model(folder, model, **config):
    if model == LOPSIDED:
        return make_lopsided_model(folder)
    return make_expert_model(folder, model, **CONFIGS.get(model, {}), **config)


def with_placement(keys, folder):
    """For PLACED, writes loads that give each of the four layers of a V3 another order."""
    if "expert_placement" not in keys:
        return keys
    loads = [[(5 * expert + layer) % EXPERTS for expert in range(EXPERTS)] for layer in range(4)]
    (folder / "loads.json").write_text(json.dumps({"layers": loads}))
    return keys | {"expert_placement": folder / "loads.json"}


@pytest.fixture(scope="module")
def keys_of(device, tmp_path_factory):
    """Rows of uneven lengths. An epoch's last step leaves some ranks no row."""
    folder = tmp_path_factory.mktemp("experts")
    rows = {"sft": chats(17), "dpo": preferences(17)}

    @cache
    def make(model, task="sft", is_adapted=False):
        config = FOR_ADAPTERS.get(model, {}) if is_adapted else {}
        return dict(
            task=task,
            model=make_any_model(folder / f"{model}-{task}-{is_adapted}", model, **config),
            dataset=write_rows(folder / f"{task}.jsonl", rows[task]),
            packing=False,
            batch_size=8,
            learning_rate=1e-3,
            adam_epsilon=1e-5,
            precision="fp32",
            device=device,
            **(EXTRA_LOSSES[model] if task == "sft" else {}),
        )

    return make


@pytest.fixture(scope="module")
def train(ingot, keys_of, tmp_path_factory):
    @cache
    def run(count, model, *settings):
        keys = dict(settings)
        keys = keys_of(model, keys.get("task", "sft"), "lora_rank" in keys) | keys
        keys |= dict(eval_dataset=keys["dataset"], validation_split=0, max_steps=STEPS, save=False)
        folder = tmp_path_factory.mktemp("run")
        output = trained(count, ingot, folder / "out", **with_placement(keys, folder))
        return {key: column(output, key) for key in ["loss", "grad_norm", "eval_loss", "tokens"]}

    return lambda count, model, **keys: run(count, model, *sorted(keys.items()))


def case(words, model, always=False, **keys):
    """`words` are a count of ranks and their layout."""
    name = "-".join([*words.split(), model, *ranks.settings(keys)[:1]])
    marks = [] if always else [ranks.with_all_layouts]
    return pytest.param(*side(words), model, keys, id=name, marks=marks)


MODES = ["ep=2", "fsdp=true", "tp=2", "cp=2", "pp=2 micro_batch_size=2"]
TWO_RANKS = [
    case("2 ep=2", LOPSIDED, always=True),
    case("2 ep=2 tp=2 micro_batch_size=3 recompute=full", V3, always=True),
    *(case(f"2 {mode}", family) for family in EXPERT_FAMILIES for mode in MODES),
]
MIXES = [
    "4 ep=4",
    "4 ep=2 fsdp=true micro_batch_size=1 recompute=selective",
    "4 ep=4 tp=2 cp=2",
    "4 ep=2 pp=2 micro_batch_size=1 recompute=full",
]
MORE_RANKS = [
    case("4 ep=2 pp=2 fsdp=true micro_batch_size=1 offload=activations", QWEN),
    *(case(mix, family) for family in EXPERT_FAMILIES for mix in MIXES),
    *(case("4 ep=2 fsdp=true", family, **LORA) for family in EXPERT_FAMILIES),
    case("4 ep=4 fsdp=2", LOPSIDED),
    case("4 ep=2", QWEN),
    case("8 ep=4 tp=2 cp=2 pp=2 micro_batch_size=8", QWEN, **BALANCED),
    case("2 tp=2", V32, **LORA),
    case("2 tp=2", V4, **LORA),
    case("4 ep=4", V3, **PLACED),
    case("4 ep=2 tp=2", V3, **LORA),
    case("4 tp=2 fsdp=true", QWEN),
    case("6 ep=2 fsdp=true", QWEN),
    case("8 ep=2 tp=2 pp=2 fsdp=true micro_batch_size=2 offload=all", V3),
    case("8 ep=8 cp=2 fsdp=true", V32),
    case("2 ep=2", QWEN, task="dpo"),
    case("2 ep=2", QWEN, task="dpo", **LORA),
    case("2 ep=2 fuse=false", V3, packing=True, max_length=160),
]
# Muon orthogonalizes in bf16 at every precision.
ROUNDED = [
    case("2 ep=2", QWEN, precision="bf16"),
    case("2 ep=2", QWEN, **MUON),
    case("4 ep=2 fsdp=true", V4, **MUON),
]


@pytest.mark.parametrize(("count", "layout", "model", "keys"), TWO_RANKS)
def test_two_ranks_learn_as_one(train, count, layout, model, keys):
    assert_same(train(count, model, **layout | keys), train(1, model, **keys))


@pytest.mark.host_logic
@pytest.mark.parametrize(("count", "layout", "model", "keys"), MORE_RANKS)
def test_every_layout_learns_as_one_rank(train, count, layout, model, keys):
    assert_same(train(count, model, **layout | keys), train(1, model, **keys))


@pytest.mark.parametrize(("count", "layout", "model", "keys"), ROUNDED)
def test_ranks_stay_near_one_where_rounding_differs(train, count, layout, model, keys):
    assert_same(train(count, model, **layout | keys), train(1, model, **keys), tolerance=2e-2)


def sometimes(*values):
    return pytest.param(*values, marks=ranks.with_all_layouts)


@pytest.mark.host_logic
@pytest.mark.parametrize(
    ("saver", "resumer", "model", "changes"),
    [
        ("2 ep=2", "1", LOPSIDED, {}),
        sometimes("1", "4 ep=4", V3, PLACED),
        sometimes("6 ep=2 fsdp=true", "4 ep=2 pp=2", QWEN, {}),
        sometimes("4 ep=4 tp=2", "3 fsdp=true", V32, LORA),
        sometimes("4 ep=2 fsdp=true", "2 ep=2 cp=2", V4, MUON),
    ],
)
def test_another_layout_resumes(ingot, keys_of, tmp_path, saver, resumer, model, changes):
    keys = keys_of(model, is_adapted="lora_rank" in changes) | changes
    keys = with_placement(keys, tmp_path) | dict(max_steps=6, save_steps=3)
    count, layout = side(saver)
    finished = trained(count, ingot, tmp_path / "whole", **keys, **layout)
    count, layout = side(resumer)
    assert_resumes(count, ingot, finished, tmp_path / "other", **keys, **layout)


@pytest.mark.host_logic
@pytest.mark.parametrize(
    ("words", "model", "changes"),
    [
        ("2 ep=2", QWEN, {}),
        sometimes("4 ep=2 fsdp=true", V3, PLACED | dict(kl_coefficient=0.5)),
        sometimes("2 ep=2", V3, LORA | dict(kl_coefficient=0.5)),
        sometimes("4 ep=2 pp=2", V32, dict(batches_per_rollout=2)),
        sometimes("4 tp=2 fsdp=true", QWEN, dict(kl_coefficient=0.5)),
        sometimes("4 ep=4 tp=2", V4, {}),
    ],
)
def test_ranks_sample_from_gathered_experts(ingot, device, tmp_path, words, model, changes):
    keys = with_placement(grpo_keys(tmp_path, device) | changes, tmp_path) | dict(save=False)
    keys["model"] = make_any_model(tmp_path / "experts", model, eos_token_id=STOP_IDS)
    keys["reward"] = reward_of(tmp_path, replay.REWARD, "logged")
    count, layout = side(words)
    one = trained(1, ingot, tmp_path / "one", **keys)
    assert column(one, "grad_norm")[0] > 0, "so later steps sample from weights that have moved"
    several = trained(count, ingot, tmp_path / "several", **keys, **layout)
    assert_same_run(metrics(several), metrics(one))
