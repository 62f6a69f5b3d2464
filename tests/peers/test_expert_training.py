"""Training mixtures of experts: the extra losses, the biases and the loads, against PyTorch.

Run with `-s` to see the errors.
"""

import json
import math
import re
import shutil
from functools import cache
from types import SimpleNamespace

import peft
import pytest
import ranks
import torch
from emulation import Qwen3Moe
from expert_losses import Peer, add_further_layer, save_further_layer
from faults import outcome, unfinished_copy
from replay import chunked
from runs import column, metrics, saved_tensors
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_lora import trained
from test_model_files import edit_tensors
from test_optimizers import TABLES, relative_gap
from tiny_experts import (
    EXPERT_FAMILIES,
    EXPERTS,
    experts_apart,
    load_expert_model,
    make_expert_model,
)
from tiny_models import TOKENIZER_SIZE, write_rows
from transformers import AutoConfig

STEPS, BATCH, MICRO_BATCH = 3, 4, 2
LENGTHS = [50, 2, 64, 41, 29, 60, 3, 18, 33, 47, 21, 12]
KEYS = dict(packing=False, shuffle=False, max_length=64, batch_size=BATCH, max_steps=STEPS)
KEYS |= dict(micro_batch_size=MICRO_BATCH, save_steps=1, save_total_limit=STEPS)
KEYS |= dict(lr_scheduler="constant", warmup_steps=0, learning_rate=1e-3, weight_decay=0.5)
KEYS |= dict(max_grad_norm=0.5, adam_epsilon=1e-6, precision="fp32", deterministic=True)

# The weights are large, so that each loss is a good part of the gradient.
BALANCE = dict(balance_loss_coef=0.7, balance_bias_rate=0.02)
EXTRAS: dict[str, dict] = {
    "qwen3_moe": {},
    "deepseek_v3": BALANCE | dict(mtp_loss_coef=0.3),
    "deepseek_v32": BALANCE | dict(mtp_loss_coef=0.3, indexer_loss_coef=2),
    "deepseek_v4": BALANCE | dict(optimizer="muon", learning_rate=1e-4),
}
CONFIGS = {"qwen3_moe": dict(output_router_logits=True, router_aux_loss_coef=0.9)}
LOSSES = ["balance_loss", "indexer_loss", "mtp_loss"]


def families(always):
    """The others are left to the long run of the tests."""
    marks = {
        family: [] if family in always else ranks.with_all_layouts for family in EXPERT_FAMILIES
    }
    return [pytest.param(family, marks=own) for family, own in marks.items()]


@pytest.fixture(scope="module")
def examples():
    """Of uneven lengths. In every other one a stretch is not trained."""
    torch.manual_seed(0)
    rows = []
    for number, length in enumerate(LENGTHS):
        ids = torch.randint(3, TOKENIZER_SIZE, (length,)).tolist()
        untrained = range(length // 3, length // 2) if number % 2 == 0 else []
        labels = [-100 if place in untrained else token for place, token in enumerate(ids)]
        rows.append({"input_ids": ids, "labels": labels})
    return rows


@pytest.fixture(scope="module")
def run_of(ingot, device, examples, tmp_path_factory):
    """A family's finished run, with its keys and what it printed."""

    @cache
    def run(family):
        folder = tmp_path_factory.mktemp(family)
        model = make_expert_model(folder / "model", family, **CONFIGS.get(family, {}))
        if "mtp_loss_coef" in EXTRAS[family]:
            save_further_layer(add_further_layer(load_expert_model(model)), model)
        keys = dict(model=model, dataset=write_rows(folder / "rows.jsonl", examples), device=device)
        keys |= KEYS | EXTRAS[family]
        told = ingot("train", **keys, output_dir=folder / "out").stderr
        return SimpleNamespace(keys=keys, folder=folder / "out", told=told)

    return run


# --- The same steps in PyTorch ---


def make_optimizers(weights, keys):
    shared = dict(lr=keys["learning_rate"], weight_decay=keys["weight_decay"])
    matrices = {name: weight for name, weight in weights.items() if weight.ndim == 2}
    optimizers = []
    if keys.get("optimizer") == "muon":
        tables = {*TABLES, "position_bias"}
        hidden = [
            matrices.pop(name) for name in list(matrices) if tables.isdisjoint(name.split("."))
        ]
        optimizers.append(torch.optim.Muon(hidden, adjust_lr_fn="match_rms_adamw", **shared))
    vectors = [weight for weight in weights.values() if weight.ndim == 1]
    groups = [{"params": list(matrices.values())}, {"params": vectors, "weight_decay": 0}]
    return [*optimizers, torch.optim.AdamW(groups, eps=keys["adam_epsilon"], **shared)]


def weight_of_loss(key, keys, config):
    defaults = {"loss": 1, "indexer_loss": 1, "balance_loss": 0}
    if getattr(config, "output_router_logits", False):
        defaults["balance_loss"] = config.router_aux_loss_coef
    return keys.get(f"{key}_coef", defaults.get(key))


def train_peer(model, parameters, examples, keys):
    """Returns each step's metrics, the first step's clipped gradients, and the summed loads."""
    peer = Peer(model)
    weights = experts_apart({name: parameter.detach() for name, parameter in parameters.items()})
    optimizers = make_optimizers(weights, keys)
    lines, gradients, loads = [], [], 0
    for step in chunked(examples, BATCH):
        losses = peer.losses(chunked(step, MICRO_BATCH))
        losses = {k: loss for k, loss in losses.items() if weight_of_loss(k, keys, model.config)}
        sum(weight_of_loss(k, keys, model.config) * loss for k, loss in losses.items()).backward()
        norm = torch.nn.utils.clip_grad_norm_(parameters.values(), keys["max_grad_norm"])
        gradients.append(experts_apart({name: p.grad for name, p in parameters.items()}))
        for name, weight in weights.items():
            weight.grad = gradients[-1][name].clone()
        for optimizer in optimizers:
            optimizer.step()
        model.zero_grad()
        peer.move_biases(keys.get("balance_bias_rate", 0))
        routed = peer.loads[peer.loads.sum(1) > 0].double()
        line = losses | {"grad_norm": norm, "idle_expert_share": (routed == 0).double().mean()}
        line["peak_expert_load"] = (routed / routed.mean(1, keepdim=True)).max()
        lines.append({key: value.item() for key, value in line.items()})
        loads = loads + peer.loads
    return lines, gradients[0], loads


def assert_same_steps(folder, keys, lines, gradients):
    """Muon amplifies roundings, which then turn choices, so only its first step can be close."""
    is_muon = keys.get("optimizer") == "muon"
    for step, (found, expected) in enumerate(zip(metrics(folder), lines, strict=True)):
        assert [key in found for key in LOSSES] == [key in expected for key in LOSSES]
        closeness = dict(rel=2e-2) if is_muon and step > 0 else dict(rel=1e-4, abs=1e-5)
        assert {key: found[key] for key in expected} == pytest.approx(expected, **closeness)

    # After one step, a first moment is the gradient times one less its decay.
    moments, of_adamw = (saved_tensors(folder, 1, f"{n}_moment") for n in ["first", "second"])
    assert moments.keys() == gradients.keys()
    gaps = {
        name: relative_gap(moment * (10 if name in of_adamw else 20), gradients[name])
        for name, moment in moments.items()
        if moment.any() or gradients[name].any()
    }
    print(f"\nworst gradient {max(gaps.values()):.1e}")
    assert {name: gap for name, gap in gaps.items() if not gap <= 1e-3} == {}


def change_gaps(ours, theirs, before):
    """How far our change to each weight is from the peer's. What it keeps, so must we."""
    assert ours.keys() == theirs.keys()
    assert all(ours[n].double().equal(x.double()) for n, x in before.items() if theirs[n].equal(x))
    moved = {name: start for name, start in before.items() if not theirs[name].equal(start)}
    return {n: relative_gap(ours[n] - start, theirs[n] - start) for n, start in moved.items()}


def state_of(model):
    return {name: tensor.clone() for name, tensor in experts_apart(model.state_dict()).items()}


@pytest.mark.parametrize("family", EXPERT_FAMILIES)
def test_steps_are_pytorchs(run_of, examples, family):
    run = run_of(family)
    model = load_expert_model(run.keys["model"])
    if "mtp_loss_coef" in run.keys:
        add_further_layer(model)
    before = state_of(model)
    lines, gradients, loads = train_peer(model, dict(model.named_parameters()), examples, run.keys)
    assert_same_steps(run.folder, run.keys, lines, gradients)

    gaps = change_gaps(saved_tensors(run.folder, STEPS), state_of(model), before)
    print(f"worst change {max(gaps.values()):.1e}")
    # Muon's bound is that of test_optimizers.py.
    bound = 0.05 if run.keys.get("optimizer") == "muon" else 1e-3
    assert {name: gap for name, gap in gaps.items() if not gap <= bound} == {}
    if bound == 1e-3:
        written = json.loads((run.folder / "expert_load.json").read_text())["layers"]
        assert written == [layer if any(layer) else None for layer in loads.tolist()]


@pytest.mark.parametrize("family", families(always=["deepseek_v32"]))
def test_an_adapter_learns_as_pefts(ingot, run_of, examples, tmp_path, family):
    """It is on the layers that ingot adapts by default, and so on the indexers too."""
    pytest.importorskip("peft", "0.22", "earlier versions put the adapter on the routed experts")
    keys = run_of(family).keys | dict(balance_bias_rate=0, mtp_loss_coef=0, optimizer="adamw")
    torch.manual_seed(0)
    targets = r".*(?<!o_a)(?<!weights)_proj(_with_mqa)?|.*indexer\.(wq_b|wk)"
    model = load_expert_model(keys["model"])
    names = [name for name, _ in model.named_modules() if re.fullmatch(targets, name)]
    config = peft.LoraConfig(r=4, init_lora_weights=False, target_modules=names)
    peft.get_peft_model(model, config).save_pretrained(tmp_path / "adapter")
    ingot("train", **keys | dict(model=tmp_path / "adapter"), output_dir=tmp_path / "out")

    parameters = trained(model)
    before = {name: parameter.detach().clone() for name, parameter in parameters.items()}
    lines, gradients, _ = train_peer(model, parameters, examples, keys)
    assert_same_steps(tmp_path / "out", keys, lines, gradients)
    gaps = change_gaps(saved_tensors(tmp_path / "out", STEPS), parameters, before)
    assert max(gaps.values()) <= 1e-3, gaps


def test_an_adapter_beside_the_indexer_has_no_indexer_loss(ingot, run_of, tmp_path):
    keys = run_of("deepseek_v32").keys | dict(balance_bias_rate=0, mtp_loss_coef=0, save=False)
    ingot("train", **keys, lora_rank=4, lora_targets="o_proj", output_dir=tmp_path)
    assert [key for key in LOSSES if column(tmp_path, key)] == ["balance_loss"]


# --- What must change nothing ---


def loads_text(folder):
    return (folder / "expert_load.json").read_text()


@pytest.mark.parametrize("family", ["deepseek_v32", "deepseek_v4"])
def test_a_run_resumes_exactly(ingot, run_of, tmp_path, family):
    run = run_of(family)
    folder = unfinished_copy(run.folder, tmp_path / "moved")
    for step in range(2, STEPS + 1):
        shutil.rmtree(folder / f"checkpoint-{step}")
    assert "checkpoint-1\n" in ingot("train", **run.keys, output_dir=folder).stderr
    assert outcome(folder) == outcome(run.folder)
    assert loads_text(folder) == loads_text(run.folder)


@pytest.mark.parametrize("family", families(always=["deepseek_v32"]))
def test_recomputing_changes_no_bit(ingot, run_of, tmp_path, family):
    run = run_of(family)
    ingot("train", **run.keys, recompute="full", output_dir=tmp_path)
    assert outcome(tmp_path)[1] == outcome(run.folder)[1]


def assert_ranks_learn_the_same(ingot, run, folder, layout, **keys):
    ranks.train(2, ingot, **run.keys | ranks.layout(layout) | keys, output_dir=folder)
    for key in ["loss", "grad_norm", *LOSSES]:
        assert column(folder, key) == pytest.approx(column(run.folder, key), rel=1e-4)
    assert loads_text(folder) == loads_text(run.folder)
    ours, alone = (load_file(each / "model/model.safetensors") for each in [folder, run.folder])
    torch.testing.assert_close(ours, alone, rtol=0, atol=2e-5)


@ranks.needs_mpi
@pytest.mark.parametrize(
    "layout",
    [
        "pp=2",
        *(pytest.param(w, marks=ranks.with_all_layouts) for w in ["fsdp=true", "tp=2", "cp=2"]),
    ],
)
def test_ranks_train_the_same_extra_losses(ingot, run_of, tmp_path, layout):
    assert_ranks_learn_the_same(ingot, run_of("deepseek_v32"), tmp_path, layout)


@ranks.needs_mpi
def test_experts_are_placed_by_load(ingot, run_of, tmp_path):
    path = tmp_path / "loads.json"
    path.write_text(json.dumps({"layers": [None, [1, 90, 2, 40, 3, 30, 4, 25], None, None]}))
    folder = tmp_path / "out"
    assert_ranks_learn_the_same(
        ingot, run_of("deepseek_v32"), folder, "ep=2", expert_placement=path
    )
    held = " ".join(load_file(folder / "checkpoint-1" / "weight.rank-0.safetensors"))
    assert set(re.findall(r"layers\.1\.mlp\.experts\.(\d)", held)) == set("1640")


def assert_keeps_what_only_extra_losses_move(folder, model):
    before, after = state_of(load_expert_model(model)), saved_tensors(folder, 1)
    kept = {name for name, weight in before.items() if after[name].equal(weight.float())}
    assert kept == {name for name in before if re.search("indexer|tid2eid|correction_bias", name)}
    assert [key for key in LOSSES if column(folder, key)] == []
    assert column(folder, "peak_expert_load")[0] > 1


def other_task_keys(run, folder, rows):
    """Micro-batches of up to 128 tokens, and the same optimizer, have the run's kernels."""
    keys = {
        key: value for key, value in run.keys.items() if not key.endswith(("_coef", "_bias_rate"))
    }
    return keys | dict(dataset=write_rows(folder / "rows.jsonl", rows), max_steps=1)


@pytest.mark.parametrize("family", families(always=["qwen3_moe", "deepseek_v32"]))
def test_dpo_trains_no_extra_loss(ingot, run_of, tmp_path, family):
    pairs = [
        dict(prompt=f"I have {n} boats.", chosen=" There are more.", rejected=" How many?")
        for n in range(BATCH)
    ]
    keys = other_task_keys(run_of(family), tmp_path, pairs)
    ingot("train", **keys, task="dpo", output_dir=tmp_path / "out")
    assert column(tmp_path / "out", "loss") == pytest.approx([math.log(2)], rel=1e-6)
    assert_keeps_what_only_extra_losses_move(tmp_path / "out", keys["model"])


@pytest.mark.parametrize("family", families(always=["deepseek_v3", "deepseek_v4"]))
def test_grpo_learns_from_what_it_samples(ingot, run_of, tmp_path, family):
    prompts = [dict(prompt=f"How many are {n} boats?") for n in range(BATCH)]
    keys = other_task_keys(run_of(family), tmp_path, prompts)
    keys |= dict(
        task="grpo", reward="{name: regex, pattern: e}", max_new_tokens=8, num_generations=4
    )
    ingot("train", **keys, output_dir=tmp_path / "out")
    assert column(tmp_path / "out", "sampler_gap")[0] < 1e-4
    assert_keeps_what_only_extra_losses_move(tmp_path / "out", keys["model"])


# --- 8 bits ---


def emulated_moments(model, batches, recipe):
    """AdamW's first moments after a step on each batch, at a rate of 0, and the losses."""
    weights = load_file(model / "model.safetensors")
    weights = {name: weight.float().requires_grad_() for name, weight in weights.items()}
    emulation = Qwen3Moe(AutoConfig.from_pretrained(model), weights, recipe)
    optimizer, losses = torch.optim.AdamW(weights.values(), lr=0), []
    for batch in batches:
        losses.append(emulation.loss(batch))
        losses[-1].backward()
        emulation.recipe.end_step()
        optimizer.step()
        optimizer.zero_grad()
    moments = {
        name: optimizer.state[w]["exp_avg"] for name, w in weights.items() if ".mlp." in name
    }
    return moments, [loss.item() for loss in losses]


@ranks.with_all_layouts
@pytest.mark.parametrize("recipe", ["fp8_delayed", "fp8_block"])
def test_experts_in_8_bits_train_as_their_emulation(ingot, device, examples, tmp_path, recipe):
    """As in test_emulation.py, attention is uniform and the weights stand still.

    Nothing before the router is in 8 bits. The short sums of FP8 tensor cores would send a few
    tokens to other experts there, which moves the gradients further than all of the rounding does.
    """
    sizes = dict(hidden_size=128, moe_intermediate_size=128, num_hidden_layers=1)
    model = make_expert_model(tmp_path / "model", "qwen3_moe", dtype=torch.bfloat16, **sizes)
    edit_tensors(model, lambda all: {name: 0 * all[name] for name in all if "q_norm" in name})
    rows = [example["input_ids"] for example in examples[: 2 * BATCH]]
    dataset = write_rows(tmp_path / "rows.jsonl", [{"input_ids": row} for row in rows])
    keys = KEYS | dict(precision=recipe, micro_batch_size=BATCH, max_steps=2, learning_rate=0)
    keys |= dict(model=model, dataset=dataset, device=device, max_grad_norm=0)
    keys |= dict(bf16_layers="lm_head,q_proj,o_proj")
    assert "never in 8 bits: routers" in ingot("train", **keys, output_dir=tmp_path / "out").stderr

    batches = chunked(list(map(torch.tensor, rows)), BATCH)
    ours = saved_tensors(tmp_path / "out", 2, "first_moment")
    (expected, losses), (unrounded, _) = (
        emulated_moments(model, batches, r) for r in [recipe, "bf16"]
    )
    assert column(tmp_path / "out", "loss") == pytest.approx(
        losses, rel=1e-4 if device == "cpu" else 2e-3
    )
    gaps = [relative_gap(ours[name], moment) for name, moment in expected.items()]
    print(f"\nworst gradient {max(gaps):.1e}")
    # In the experts alone, those sums move a gradient by up to 0.05.
    assert max(gaps) < (0.02 if device == "cpu" else 0.07)
    assert sum(gaps) < sum(relative_gap(ours[name], moment) for name, moment in unrounded.items())


# --- What a run says ---


@pytest.mark.host_logic
def test_a_run_counts_active_parameters_and_shows_its_curves(run_of):
    run = run_of("qwen3_moe")
    sizes = {name: tensor.numel() for name, tensor in saved_tensors(run.folder, 1).items()}
    idle = sum(size for name, size in sizes.items() if ".experts." in name) * (1 - 3 / EXPERTS)
    total = sum(sizes.values())
    assert f"{total / 1e3:.1f}K parameters, {(total - idle) / 1e3:.1f}K active" in run.told

    folder = run_of("deepseek_v32").folder
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    tags = {key: f"train/{key}" for key in LOSSES}
    tags |= dict(
        peak_expert_load="train/experts/peak_load", idle_expert_share="train/experts/idle_share"
    )
    for key, tag in tags.items():
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(column(folder, key))
    assert "Busiest expert over the mean" in (folder / "report.html").read_text()


@pytest.mark.host_logic
@pytest.mark.parametrize(
    ("family", "keys", "cause"),
    [
        ("qwen3", dict(balance_loss_coef=1), "needs a model with routed experts, and this qwen3"),
        ("qwen3", dict(expert_placement="x"), "expert_placement needs a model with routed experts"),
        ("qwen3_moe", dict(balance_bias_rate=1), "balance_bias_rate needs a model with routers'"),
        ("deepseek_v3", dict(indexer_loss_coef=1), "needs a model with an indexer"),
        ("deepseek_v4", dict(mtp_loss_coef=1), "needs a model with multi-token prediction"),
        ("deepseek_v3", dict(mtp_loss_coef=1, task="dpo"), "needs task=sft or task=pretrain"),
        ("deepseek_v3", dict(balance_bias_rate=1, lora_rank=2), "which LoRA freezes"),
        ("deepseek_v3", dict(expert_placement="absent.json"), "expert_placement: absent.json"),
    ],
)
def test_keys_that_cannot_work_are_refused(ingot, tmp_path, family, keys, cause):
    AutoConfig.for_model(family).save_pretrained(tmp_path)
    assert cause in ingot("plan", model=tmp_path, **keys, expect=2).stderr


@pytest.mark.host_logic
@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([None] * 2, "it has 2 layers, and the model 3"),
        ([None, [1] * 7, None], "layer 1: it has 7 loads, and the model 8 experts"),
        ([None, None, [1] * 7 + [-1]], "layer 2: expert 7: expected a number of at least 0"),
        ([3, None, None], "layer 0: expected an array of loads"),
    ],
)
def test_loads_that_do_not_fit_are_refused(ingot, run_of, tmp_path, layers, cause):
    path = tmp_path / "loads.json"
    path.write_text(json.dumps({"layers": layers}))
    told = ingot("plan", **run_of("qwen3_moe").keys, expert_placement=path, expect=2).stderr
    assert f"expert_placement: {path}: {cause}" in told
