"""The plan's figure against the real process."""

import pytest
import ranks
from tiny_models import make_model


@pytest.fixture(scope="module")
def cpu_run(tiny_run):
    return tiny_run | dict(
        device="cpu", threads=2, max_steps=3, packing="false", deterministic="true"
    )


def planned_bytes(ingot, *words, **keys):
    return ingot.json("plan", *words, **keys)[0]["peak_bytes"]


@pytest.fixture
def measure(bench, ingot, unsanitized, tmp_path):
    """The peak resident set of `ingot train`, or of its fullest rank."""
    runner = bench("memory").MemoryRunner(tmp_path, None, time_limit=600)

    def train(**keys):
        words = [f"{key}={value}" for key, value in keys.items()]
        run = runner.launch([ingot.path, "train", *words, f"output_dir={runner.new_folder()}"])
        return run.figures["resident_bytes"]

    return train


@pytest.mark.parametrize(
    "keys",
    [dict(save="false"), dict(save_steps=1), dict(threads=8, token_cache="false")],
    ids=["unsaved", "snapshots", "tokenizing"],
)
def test_the_plan_is_never_under_the_resident_set(ingot, cpu_run, measure, keys):
    keys = cpu_run | keys
    resident = measure(**keys)
    assert 0 < resident <= planned_bytes(ingot, **keys)
    assert resident <= planned_bytes(ingot, **keys | dict(dataset="absent.jsonl"))


def test_loading_and_saving_large_weights_stay_within_the_plan(ingot, cpu_run, measure, tmp_path):
    keys = cpu_run | dict(model=make_model(tmp_path / "model", vocab_size=1 << 16), max_steps=1)
    planned = planned_bytes(ingot, **keys)
    assert 0 < measure(**keys, device_memory=planned) <= planned


@ranks.needs_mpi
@pytest.mark.parametrize(
    "layout",
    [dict(fsdp="true", tp=1, pp=1, cp=1), dict(pp=2, micro_batch_size=1)],
    ids=["fsdp", "pp"],
)
def test_a_ranks_memory_falls_as_planned(ingot, measure, tmp_path, layout):
    model = make_model(tmp_path / "model", intermediate_size=4096, num_hidden_layers=8)
    keys = dict(model=model, dataset="random", max_length=128, max_steps=1, save="false")
    keys |= dict(device="cpu", threads=1)
    planned = planned_bytes(ingot, **keys, **layout, devices=2)
    assert 0.85 * planned < measure(**keys, **layout, devices=2) <= planned
    assert planned < 0.7 * planned_bytes(ingot, **keys)
