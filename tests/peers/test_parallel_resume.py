"""Ranks save their slices of a checkpoint, and it resumes under any other layout."""

import itertools
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import ranks
import torch
from faults import build_faults, checkpoints, outcome, unfinished_copy
from peft import PeftModel
from runs import column, joined, saved_tensors, state_of
from safetensors.torch import load_file, save_file
from test_dpo import preferences
from tiny_models import chats, load_model, make_model, write_rows

pytestmark = [ranks.needs_mpi, pytest.mark.filterwarnings("ignore::UserWarning:peft")]

HERE = Path(__file__).parent
SPLIT = ranks.layout("tp=2 pp=2")
SHARDED = ranks.layout("fsdp=true")
PROBE = torch.arange(3, 40)[None]


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parallel_resume")
    return dict(
        model=make_model(folder / "model", "qwen2", tie_word_embeddings=True),
        dataset=write_rows(folder / "chats.jsonl", chats(12)),
        packing=False,
        batch_size=4,
        micro_batch_size=2,
        max_steps=6,
        save_steps=3,
        learning_rate=3e-3,
        adam_epsilon=1e-5,
        precision="fp32",
        device="cpu",
    )


def trained(count, ingot, folder, **keys):
    ranks.train(count, ingot, **keys, output_dir=folder)
    return folder


@pytest.fixture(scope="module")
def alone(ingot, keys, tmp_path_factory):
    return trained(1, ingot, tmp_path_factory.mktemp("alone"), **keys)


@pytest.fixture(scope="module")
def split(ingot, keys, tmp_path_factory):
    return trained(4, ingot, tmp_path_factory.mktemp("split"), **keys, **SPLIT)


def halfway_copy(finished, target):
    folder = unfinished_copy(finished, target)
    shutil.rmtree(folder / "checkpoint-6")
    return folder


def assert_resumes(count, ingot, finished, target, last_step=6, **keys):
    """From step 3. The first loss shows the weights, and those after it the moments."""
    folder = halfway_copy(finished, target)
    messages = ranks.train(count, ingot, **keys, output_dir=folder).stderr
    assert messages.count(f"resuming from {folder}/checkpoint-3") == 1
    for key in ("loss", "grad_norm"):
        expected = column(finished, key)[:last_step]
        assert column(folder, key)[:last_step] == pytest.approx(expected, rel=2e-5)
    return folder


@pytest.mark.parametrize(("count", "layout"), [(1, {}), (2, SHARDED)], ids=["alone", "fsdp"])
def test_tensor_and_pipeline_ranks_hand_over(ingot, keys, split, tmp_path, count, layout):
    assert_resumes(count, ingot, split, tmp_path / "out", **keys, **layout)


def test_one_rank_hands_over_to_four(ingot, keys, alone, tmp_path):
    assert_resumes(4, ingot, alone, tmp_path / "out", **keys, **SPLIT)


def test_the_slices_are_those_of_one_ranks_tensors(alone, split):
    assert state_of(alone / "checkpoint-6")["format_version"] == 1
    assert state_of(split / "checkpoint-6")["format_version"] == 2
    assert len(list(split.glob("checkpoint-6/weight.rank-*.safetensors"))) == 4
    for role, bound in (("weight", 1e-5), ("first_moment", 1e-7), ("second_moment", 1e-10)):
        found = joined(split / "checkpoint-6", role)
        torch.testing.assert_close(found, saved_tensors(alone, 6, role), rtol=1e-3, atol=bound)


def test_the_model_and_an_export_are_whole(ingot, alone, split, tmp_path):
    weights = joined(split / "checkpoint-6", "weight")
    ingot("export", model=split / "checkpoint-6", output_dir=tmp_path / "export")
    for folder in (split / "model", tmp_path / "export"):
        assert sorted(os.listdir(folder)) == sorted(os.listdir(alone / "model"))
        torch.testing.assert_close(load_file(folder / "model.safetensors"), weights, rtol=0, atol=0)
    found, expected = (load_model(run / "model")(PROBE).logits for run in (split, alone))
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)


def test_a_missing_or_corrupt_slice_is_named(ingot, keys, split, tmp_path):
    folder = unfinished_copy(split, tmp_path / "out")
    missing = folder / "checkpoint-6" / "weight.rank-3.safetensors"
    missing.unlink()
    corrupt = folder / "checkpoint-3" / "second_moment.rank-2.safetensors"
    stored = corrupt.read_bytes()
    corrupt.write_bytes(stored[:-1] + bytes([stored[-1] ^ 1]))
    messages = ranks.train(2, ingot, **keys, output_dir=folder, expect=2).stderr
    assert messages.count(f"{missing}: cannot") == 1
    assert messages.count(f"{corrupt}: the checksum does not match") == 1
    refusal = ingot("export", model=missing.parent, output_dir=tmp_path / "export", expect=2)
    assert str(missing) in refusal.stderr


def test_a_rank_reads_only_its_slices_of_the_model(ingot, keys, alone, tmp_path):
    """Each has a copy with NaNs, which loading refuses, in the other's rows and columns."""
    commands = []
    for rank in range(2):
        model = shutil.copytree(keys["model"], tmp_path / f"model-{rank}")
        weights = load_file(model / "model.safetensors")
        for name, axis in (("embed_tokens", 0), ("layers.1.self_attn.o_proj", 1)):
            weight = weights[f"model.{name}.weight"]
            # The run's record has a hash of 16 pieces of each tensor, of 1024 elements each.
            is_hashed = torch.arange(weight.numel()) % (weight.numel() // 16) < 1024
            poisoned = weight.clone()
            poisoned.chunk(2, axis)[1 - rank].fill_(torch.nan)
            weight.copy_(weight.where(is_hashed.view_as(weight), poisoned))
        save_file(weights, model / "model.safetensors", {"format": "pt"})
        own = keys | ranks.layout("tp=2") | dict(model=model, output_dir=tmp_path / "out")
        commands.append(["train", *ranks.settings(own), "threads=1"])
    ranks.run(1, ingot, *commands[0], ":", "-n", 1, ingot.path, *commands[1])
    assert column(tmp_path / "out", "loss") == pytest.approx(column(alone, "loss"), rel=2e-5)
    refusal = ingot("train", **keys | dict(model=model), output_dir=tmp_path / "alone", expect=2)
    assert "is not finite" in refusal.stderr


LORA = dict(lora_rank=4)
# In the first two, tp=2 cuts none of int8's blocks.
CONFIGS = {
    "llama": dict(intermediate_size=256),
    "gpt2": dict(vocab_size=331, n_inner=256),
    "qwen3": dict(num_hidden_layers=5),
}


def handover(saver, resumer, always=False, **changes):
    """Each side is a count of ranks and their layout."""
    marks = [] if always else [ranks.with_all_layouts]
    words = [saver, "to", resumer, *ranks.settings(changes)]
    return pytest.param(saver, resumer, changes, id=" ".join(words), marks=marks)


HANDOVERS = [
    handover("2 fsdp=true", "1", always=True, optimizer_state="int8"),
    handover("2 tp=2", "3 fsdp=true", optimizer_state="bf16"),
    handover("4 tp=2 fsdp=true", "2 pp=2", optimizer_state="int8", model="llama"),
    handover("2 pp=2", "4 tp=2 fsdp=true", optimizer_state="int8", model="llama"),
    handover("2 tp=2", "1", optimizer_state="int8", model="gpt2"),
    handover("6 tp=2 fsdp=true", "4 tp=2 pp=2", model="gpt2"),
    handover("4 tp=2", "3 fsdp=true", model="gpt2", **LORA),
    handover("8 tp=2 pp=2 fsdp=true", "3 pp=3", model="qwen3", init="random"),
    handover("4 fsdp=2", "2 cp=2", optimizer="muon", offload="optimizer"),
    handover("3 fsdp=true", "2 pp=2", quantize="nf4", **LORA),
    handover("2 fsdp=true", "2 pp=2", optimizer_state="int8", lora_rank=16),
    handover("2 pp=2", "4 tp=2 fsdp=true", task="dpo"),
    handover("2 tp=2", "2 fsdp=true", task="dpo", optimizer_state="bf16", **LORA),
    handover("3", "2 tp=2"),
]


def side(words):
    count, _, layout = words.partition(" ")
    return int(count), ranks.layout(layout)


@pytest.mark.parametrize(("saver", "resumer", "changes"), HANDOVERS)
def test_a_run_resumes_to_the_bit_and_in_another_layout(
    ingot, keys, tmp_path, saver, resumer, changes
):
    keys = keys | changes
    if "model" in changes:
        family = changes["model"]
        keys["model"] = make_model(tmp_path / "model", family, **CONFIGS[family])
    if changes.get("task") == "dpo":
        keys["dataset"] = write_rows(tmp_path / "pairs.jsonl", preferences(12))
        keys["learning_rate"] = 1e-4
    count, layout = side(saver)
    finished = trained(count, ingot, tmp_path / "whole", **keys, **layout)
    again = assert_resumes(count, ingot, finished, tmp_path / "again", **keys, **layout)
    assert outcome(again) == outcome(finished)
    # Other ranks round narrow moments by other draws, which shows from the third loss on.
    last_step = 5 if "optimizer_state" in changes else 6
    count, layout = side(resumer)
    assert_resumes(count, ingot, finished, tmp_path / "other", last_step, **keys, **layout)


@ranks.with_all_layouts
def test_master_weights_outlast_bf16(ingot, keys, tmp_path):
    keys = keys | dict(precision="bf16") | ranks.layout("tp=2 pp=2 fsdp=true")
    finished = trained(8, ingot, tmp_path / "whole", **keys)
    again = assert_resumes(8, ingot, finished, tmp_path / "again", **keys)
    assert outcome(again) == outcome(finished)
    masters = joined(finished / "checkpoint-6", "weight")
    assert all(not torch.equal(each, each.bfloat16().float()) for each in masters.values())
    rounded = {name: master.bfloat16() for name, master in masters.items()}
    found = load_file(finished / "model" / "model.safetensors")
    torch.testing.assert_close(found, rounded, rtol=0, atol=0)


def test_an_adapter_is_handed_over_and_loads_in_peft(ingot, keys, tmp_path):
    keys = keys | LORA
    finished = trained(2, ingot, tmp_path / "split", **keys, **ranks.layout("tp=2"))
    resumed = assert_resumes(1, ingot, finished, tmp_path / "alone", **keys)
    ingot("export", model=finished / "checkpoint-6", output_dir=tmp_path / "merged")
    found, expected = (
        PeftModel.from_pretrained(load_model(keys["model"]), run / "model")(PROBE).logits
        for run in (finished, resumed)
    )
    assert (expected - load_model(keys["model"])(PROBE).logits).abs().max() > 0.1
    for logits in (found, load_model(tmp_path / "merged")(PROBE).logits):
        torch.testing.assert_close(logits, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("sample", "resumer"),
    [
        ("checkpoint_v1", "2 fsdp=true"),
        ("checkpoint_v2", "1"),  # of GPT-2, on tp=2 fsdp=true
        pytest.param("checkpoint_v1/muon_int8", "2 cp=2", marks=ranks.with_all_layouts),
        pytest.param("checkpoint_v1/adamw_bf16", "3", marks=ranks.with_all_layouts),
    ],
)
def test_stored_checkpoints_resume(ingot, tmp_path, monkeypatch, sample, resumer):
    """The committed files are never made anew: every release must go on from them."""
    monkeypatch.chdir(HERE / Path(sample).parts[0])
    checkpoint = shutil.copytree(HERE / sample / "checkpoint-4", tmp_path / "checkpoint-4")
    count, layout = side(resumer)
    keys = layout | dict(devices=count, output_dir=tmp_path)
    assert "resuming" in ranks.train(count, ingot, checkpoint / "recipe.yaml", **keys).stderr
    for key in ("step", "loss", "grad_norm"):
        assert column(tmp_path, key) == pytest.approx(column(HERE / sample, key)[4:], rel=1e-4)


def test_ranks_that_differ_are_refused(ingot, keys, tmp_path):
    keys = keys | dict(output_dir=tmp_path / "out", threads=1)
    others = {
        "output_dir: ": dict(output_dir=tmp_path / "elsewhere"),
        "save_steps is not the same": dict(save_steps=2),
        "dataset is not the same": dict(dataset=write_rows(tmp_path / "a.jsonl", chats(13)[1:])),
    }
    for part, changes in others.items():
        second = [":", "-n", 1, ingot.path, "train", *ranks.settings(keys | changes)]
        result = ranks.run(1, ingot, "train", *ranks.settings(keys), *second, expect=2)
        assert result.stderr.count(f"rank 1: {part}") == 1
        assert os.listdir(tmp_path) == ["a.jsonl"]


def test_short_memory_on_one_rank_makes_all_stream(ingot, keys, split, tmp_path):
    env = build_faults(tmp_path)(short_memory=1)  # only the first writes run.json, which begins it
    result = ranks.train(4, ingot, **keys, **SPLIT, output_dir=tmp_path / "out", env=env)
    assert result.stderr.count("memory is short") == 1
    for path in split.glob("checkpoint-3/*.safetensors"):
        assert (tmp_path / "out" / path.relative_to(split)).read_bytes() == path.read_bytes()


@ranks.with_all_layouts
def test_kills_in_saves_change_no_bit(ingot, keys, split, tmp_path):
    faults = build_faults(tmp_path)
    keys = keys | SPLIT | dict(output_dir=tmp_path / "out", expect=None)
    for call in itertools.count(1, 4):
        result = ranks.train(4, ingot, **keys, env=faults(kill_at_call=call))
        assert "damaged" not in result.stderr
        if result.returncode != 128 + signal.SIGKILL:
            break
    assert result.returncode == 0 and call > 10, result.stderr
    assert outcome(tmp_path / "out") == outcome(split)


def process_of_rank(job, rank):
    children = subprocess.check_output(["pgrep", "-P", str(job.pid)], text=True).split()
    mark = f"\0OMPI_COMM_WORLD_RANK={rank}\0".encode()
    return next(int(pid) for pid in children if mark in Path(f"/proc/{pid}/environ").read_bytes())


def disturb_second_rank(ingot, keys, folder, disturb):
    """Calls `disturb` with its process while the first step is not yet recorded."""
    gate = folder.parent / "gate"
    env = build_faults(folder.parent)(step_gate=gate)
    job = ranks.start(2, ingot, "train", **keys, **SHARDED, threads=1, output_dir=folder, env=env)
    try:
        assert any(line.startswith("step ") for line in job.stderr)
        disturb(process_of_rank(job, 1))
    finally:
        gate.touch()
    return job


def request_stop(pid):
    """Returns once the thread that awaits the signal has taken it."""
    os.kill(pid, signal.SIGTERM)
    while f"ShdPnd:\t{0:016}" not in Path(f"/proc/{pid}/status").read_text():
        time.sleep(0.01)


def test_a_signal_to_one_rank_saves_and_stops_all(ingot, keys, tmp_path):
    folder = tmp_path / "out"
    job = disturb_second_rank(ingot, keys, folder, request_stop)
    assert ranks.finish(job, 128 + signal.SIGTERM).stderr.count("to resume") == 1
    assert column(folder, "step") == checkpoints(folder) == [1]


def test_a_full_disk_on_one_rank_harms_no_checkpoint(ingot, keys, split, tmp_path):
    folder = halfway_copy(split, tmp_path / "out")

    def limit_files(pid):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, 4096))

    job = disturb_second_rank(ingot, keys | dict(save_steps=4), folder, limit_files)
    assert "weight.rank-1.safetensors: cannot write" in ranks.finish(job, 1).stderr
    assert checkpoints(folder) == [3] and not (folder / "ingot.partial").exists()
    for path in (split / "checkpoint-3").iterdir():
        assert (folder / "checkpoint-3" / path.name).read_bytes() == path.read_bytes()
