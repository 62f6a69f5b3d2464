"""`kernels` puts a user's Triton functions in place of activations and norms, once they pass."""

import os
import re
import shutil

import pytest
import ranks
from conftest import ROOT
from runs import column, contents, torch_training
from test_dpo import preferences
from test_reinforcement import grpo_keys, reward_of
from tiny_experts import EXPERT_FAMILIES, load_expert_model, make_expert_model
from tiny_models import load_model, make_model, write_rows

EXAMPLE = ROOT / "examples" / "triton" / "training_ops.py"
OPTIMIZER = dict(learning_rate=1e-3, warmup_steps=1, weight_decay=1, max_grad_norm=0.5)

with_all_features = pytest.mark.skipif(
    "INGOT_ALL_LAYOUTS" not in os.environ, reason="set INGOT_ALL_LAYOUTS to run it"
)


@pytest.fixture(scope="module")
def keys(tiny_run):
    return tiny_run | OPTIMIZER | dict(shuffle=False, max_steps=3, precision="fp32", save=False)


def curves(folder):
    return column(folder, "loss") + column(folder, "grad_norm")


def assert_tracks_pytorch(ingot, keys, folder, peer):
    examples = ingot.json("data", model=keys["model"], dataset=keys["dataset"])
    batches = [examples[start : start + 4] for start in range(0, 12, 4)]
    losses, norms = torch_training(peer, batches, **OPTIMIZER)
    assert curves(folder) == pytest.approx(losses + norms, rel=1e-4)


@pytest.mark.parametrize(
    ("family", "replaced"), [("qwen3", "swiglu, rms_norm"), ("gpt2", "gelu, layer_norm")]
)
def test_steps_track_pytorch(ingot, keys, tmp_path, family, replaced):
    keys = keys | {"model": make_model(tmp_path / "model", family)}
    log = ingot("train", **keys, kernels=EXAMPLE, output_dir=tmp_path / "out", dump=tmp_path).stderr
    assert f"kernels from {EXAMPLE} replace: {replaced}" in log
    steps = (tmp_path / "step" / "steps.txt").read_text()
    assert set(re.findall(r"custom_backward (\w+)", steps)) == set(replaced.split(", "))
    assert_tracks_pytorch(ingot, keys, tmp_path / "out", load_model(keys["model"]))


@ranks.needs_mpi
@pytest.mark.host_logic
def test_experts_under_tp_track_pytorch(ingot, keys, tmp_path):
    keys = keys | {"model": make_expert_model(tmp_path / "model", "qwen3_moe")}
    settings = ranks.layout("tp=2 recompute=selective")
    ranks.train(2, ingot, **keys, **settings, kernels=EXAMPLE, output_dir=tmp_path / "out")
    assert_tracks_pytorch(ingot, keys, tmp_path / "out", load_expert_model(keys["model"]))


# --- With and without them ---


def assert_learns_the_same(ingot, keys, folder, tolerance=1e-4, count=1, **layout):
    ranks.train(1, ingot, **keys, output_dir=folder / "own")
    ranks.train(count, ingot, **keys | layout, kernels=EXAMPLE, output_dir=folder / "replaced")
    expected = curves(folder / "own")
    assert len(expected) == 2 * keys["max_steps"]
    assert curves(folder / "replaced") == pytest.approx(expected, rel=tolerance, abs=1e-6)


@with_all_features
@pytest.mark.parametrize(
    "words",
    [
        "precision=fp32 recompute=full offload=all",
        "precision=fp32 fuse=false",
        "precision=fp32 task=pretrain max_length=64 packing=true",
        "precision=bf16 recompute=selective micro_batch_size=2",
        "precision=bf16 lora_rank=4 quantize=nf4",
        "precision=fp8",
        "precision=fp8_delayed",
    ],
)
def test_features_learn_the_same(ingot, keys, tmp_path, words):
    keys = keys | dict(word.split("=") for word in words.split())
    assert_learns_the_same(ingot, keys, tmp_path, 1e-4 if keys["precision"] == "fp32" else 1e-2)


@with_all_features
@ranks.needs_mpi
@pytest.mark.host_logic
@pytest.mark.parametrize("words", ["tp=2", "cp=2", "pp=2", "fsdp=true"])
def test_two_ranks_learn_the_same(ingot, keys, tmp_path, words):
    assert_learns_the_same(ingot, keys, tmp_path, count=2, **ranks.layout(words))


@with_all_features
@pytest.mark.parametrize("family", EXPERT_FAMILIES)
def test_experts_learn_the_same(ingot, keys, tmp_path, family):
    model = make_expert_model(tmp_path / "model", family)
    assert_learns_the_same(ingot, keys | {"model": model}, tmp_path, 1e-3)


@with_all_features
@ranks.needs_mpi
@pytest.mark.host_logic
def test_experts_on_two_ranks_learn_the_same(ingot, keys, tmp_path):
    keys = keys | {"model": make_expert_model(tmp_path / "model", EXPERT_FAMILIES[1])}
    assert_learns_the_same(ingot, keys, tmp_path, 1e-3, 2, **ranks.layout("ep=2"))


@with_all_features
def test_dpo_learns_the_same(ingot, keys, tmp_path):
    pairs = write_rows(tmp_path / "pairs.jsonl", preferences(12))
    assert_learns_the_same(ingot, keys | dict(task="dpo", dataset=pairs), tmp_path, 1e-3)


@with_all_features
def test_grpo_samples_and_learns_the_same(ingot, device, tmp_path):
    source = "def reward(completions, **_):\n    return [len(str(c)) % 5 for c in completions]\n"
    keys = grpo_keys(tmp_path, device) | dict(reward=reward_of(tmp_path, source), save=False)
    assert_learns_the_same(ingot, keys | {"kl_coefficient": 0.1}, tmp_path, 1e-3)
    assert max(column(tmp_path / "replaced", "sampler_gap")) < 1e-4


@pytest.mark.parametrize("family", ["qwen3", "qwen3_moe"])
def test_a_gpu_learns_the_same_in_bf16(ingot, keys, device, tmp_path, family):
    if device == "cpu":
        pytest.skip("it is for a device that pads its rows and records its steps")
    model = (make_model if family == "qwen3" else make_expert_model)(tmp_path / "model", family)
    keys = keys | dict(model=model, precision="bf16", micro_batch_size=2, recompute="selective")
    assert_learns_the_same(ingot, keys, tmp_path, 2e-2)


def test_bf16_evaluates_the_same(ingot, keys):
    keys = {name: keys[name] for name in ["model", "dataset", "device"]}
    (own,), (replaced,) = (
        ingot.json("eval", **keys, **more) for more in [{}, {"kernels": EXAMPLE}]
    )
    assert replaced["loss"] == pytest.approx(own["loss"], rel=1e-3)


# --- Refusals ---


def spoiled(folder, sound, wrong):
    source = EXAMPLE.read_text()
    assert sound in source
    (folder / "spoiled.py").write_text(source.replace(sound, wrong, 1))
    return folder / "spoiled.py"


WRONG_RESULTS = {
    "a missing term": (
        "(d_normal - normal * slope) * scale",
        "d_normal * scale",
        ["rms_norm_backward differs from the built-in rms_norm", "d_x[0, ", "should be"],
    ),
    "only the last row's share": (
        "gain_total += gradient * normal",
        "gain_total = gradient * normal",
        ["rms_norm_backward differs", "the sum of d_weight[:, "],
    ),
    "no sums from a program without rows": (
        "    store_row(d_weight + tl.program_id(0) * columns, gain_total",
        "        store_row(d_weight + tl.program_id(0) * columns, gain_total",
        ["rms_norm_backward differs", "the sum of d_weight[:, 0] is nan"],
    ),
    "no epsilon": (
        "values * inverse_rms(values, columns, epsilon)",
        "values * inverse_rms(values, columns, 0.0)",
        ["rms_norm_forward differs", "out[4, "],
    ),
    "no stride": ("up + row * up_stride", "up + row * columns", ["swiglu_forward", "out[1, "]),
    "an unwritten column": (
        "gradient * gates * opening, columns,",
        "gradient * gates * opening, columns - 1,",
        ["swiglu_backward differs", "d_up[0, 175] is nan"],
    ),
    "no mask": (
        "tl.sigmoid(gates) * ups, columns,",
        "tl.sigmoid(gates) * ups, BLOCK,",
        ["store out of bounds", "of out, which spans", "of swiglu_forward"],
    ),
}


RARER_FAULTS = ["only the last row's share", "no sums from a program without rows", "no stride"]


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(f, marks=[with_all_features] if f in RARER_FAULTS else [])
        for f in WRONG_RESULTS
    ],
)
def test_a_wrong_kernel_is_refused_before_the_first_step(ingot, keys, tmp_path, fault):
    sound, wrong, words = WRONG_RESULTS[fault]
    path = spoiled(tmp_path, sound, wrong)
    log = ingot("train", **keys, kernels=path, output_dir=tmp_path / "out", expect=2).stderr
    assert all(word in log for word in [f"{path}:", *words]), log
    assert not (tmp_path / "out" / "metrics.jsonl").exists()


HEAD = "def swiglu_forward(gate, up, out, "
WRONG_FILES = [
    ("def swiglu_backward", "def swiglu_back", "swiglu_forward needs its swiglu_backward"),
    ("def swiglu_forward", "def swiglu_front", "swiglu_backward needs its swiglu_forward"),
    (HEAD, HEAD + "width, ", "has `width`, for which there is no value. It must take 3 pointers"),
    (HEAD, "def swiglu_forward(gate, up, ", "has `gate_stride` where a pointer belongs"),
    ("d_weight, rows, columns", "d_weight, columns", "rms_norm_backward lacks `rows`"),
    ("store_row(d_up + row", "store_row(up + row", "writes to `up`, which it may only read"),
    ("gates * tl.sigmoid(gates)", "tl.silu(gates)", "silu"),
    (
        "@triton.jit\n" + HEAD,
        "@triton.heuristics({'BLOCK': lambda _: 256})\n@triton.jit\n" + HEAD,
        "has autotune or heuristics",
    ),
]


@pytest.mark.host_logic
@pytest.mark.parametrize(("sound", "wrong", "words"), WRONG_FILES)
def test_a_plan_already_refuses_what_breaks_the_contract(
    ingot, keys, tmp_path, sound, wrong, words
):
    path = spoiled(tmp_path, sound, wrong)
    log = ingot("plan", model=keys["model"], kernels=path, expect=2).stderr
    assert f"{path}:" in log and words in log and "<ingot>" not in log, log


@pytest.mark.host_logic
def test_a_file_must_replace_something(ingot, keys, tmp_path):
    log = ingot("plan", model=keys["model"], kernels=EXAMPLE.with_name("add.py"), expect=2).stderr
    assert "has no functions NAME_forward and NAME_backward" in log
    shutil.copy(EXAMPLE, tmp_path)
    (tmp_path / "gelu.py").write_text("from training_ops import gelu_backward, gelu_forward\n")
    log = ingot("plan", model=keys["model"], kernels=tmp_path / "gelu.py", expect=2).stderr
    assert "replaces nothing: a model of type qwen3 has no gelu" in log


@pytest.mark.host_logic
def test_a_run_keeps_its_kernels(ingot, keys, tmp_path):
    imported = shutil.copy(EXAMPLE, tmp_path)
    (tmp_path / "all.py").write_text("from training_ops import *\n")
    keys = keys | dict(output_dir=tmp_path / "out", save=True)
    ingot("train", **keys, kernels=tmp_path / "all.py")
    before = contents(tmp_path / "out")
    ingot("train", **keys, kernels=(tmp_path / "all.py").rename(tmp_path / "moved.py"))
    assert "the run began with a file of them" in ingot("train", **keys, expect=2).stderr
    with open(imported, "a") as file:
        file.write("GELU_CUBIC = tl.constexpr(0.04)\n")
    log = ingot("train", **keys, kernels=tmp_path / "moved.py", expect=2).stderr
    assert "kernels: the file, or one that it imports, has changed" in log
    assert contents(tmp_path / "out") == before
