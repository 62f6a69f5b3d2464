"""Features together learn what they learn apart, or are refused, as docs/combinations.md says."""

import itertools
import os
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import ranks
from combination_runs import Inputs
from combinations import (
    CONFLICTS,
    FACTORS,
    FOR_IMAGES,
    NO_SAVINGS,
    PLAIN,
    UNDIVIDED,
    conflicts_of,
    draw,
    name_of,
    pairs_tested_by,
)
from conftest import ROOT
from faults import unfinished_copy
from outcomes import FIGURES, bounded_part, excesses, outcome_of

# --- The page ---


def table_under(heading):
    page = (ROOT / "docs" / "combinations.md").read_text()
    section = page.split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line[:2] == "| "]
    return rows[1:]


REFUSALS = [row[1] for row in table_under("What is refused")]


def tolerances_of(combination):
    """The sums of the rows that apply."""
    settings = {f"{key}={value}" for key, value in combination.items()}
    rows = [
        map(float, bounds)
        for causes, *bounds in table_under("What may change")
        if settings & set(re.findall("`(.+?)`", causes))
    ]
    return dict(zip(FIGURES, map(sum, zip(*rows, strict=True)), strict=True))


# --- Running ---


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return Inputs(tmp_path_factory.mktemp("combinations"))


@pytest.fixture
def train(ingot, inputs, device, tmp_path):
    def run(combination, **changes):
        keys = inputs.keys_of(combination) | changes | dict(device=device)
        print(*ranks.settings(keys))
        with TemporaryDirectory(dir=tmp_path) as scratch:
            folder = Path(scratch) / "out"
            ranks.train(keys["devices"], ingot, **keys, output_dir=folder)
            if combination["resumed"] == "resumed":
                folder = unfinished_copy(folder, folder.with_name("resumed"))
                shutil.rmtree(folder / f"checkpoint-{keys['max_steps']}")
                told = ranks.train(keys["devices"], ingot, **keys, output_dir=folder).stderr
                assert "resuming from" in told
            return outcome_of(folder)

    return run


def refusal_of(ingot, keys, folder):
    """The page's words for it. `plan` and `train` must agree, and write nothing."""
    keys = keys | dict(output_dir=folder / "out")
    message = ingot("plan", **keys, expect=2).stderr.split("ingot: ")[1]
    assert message in ranks.train(keys["devices"], ingot, **keys, expect=2).stderr
    assert not keys["output_dir"].exists()
    [words] = [words for words in REFUSALS if words in message]
    return words


def keys_in(words):
    return dict(word.split("=") for word in words.split())


def drawn(count, seed, **pinned):
    """INGOT_COMBINATIONS may ask for others, with words such as "count=50 seed=3 task=dpo,grpo"."""
    asked = keys_in(os.environ.get("INGOT_COMBINATIONS", ""))
    count, seed = int(asked.pop("count", count)), int(asked.pop("seed", seed))
    factors = FACTORS | pinned
    for factor, text in asked.items():
        values = text.split(",")
        assert set(values) <= {*FACTORS[factor], *FOR_IMAGES.get(factor, [])}, f"{factor}={text}"
        factors[factor] = [value for value in factors[factor] if value in values]
    combinations = itertools.islice(draw(factors, seed), count) if all(factors.values()) else []
    return [pytest.param(combination, id=name_of(combination)) for combination in combinations]


@pytest.fixture
def check(ingot, inputs, train, device, tmp_path):
    def run(combination):
        if conflicts := conflicts_of(combination):
            keys = inputs.keys_of(combination) | dict(device=device)
            assert refusal_of(ingot, keys, tmp_path) in conflicts
            return
        found = train(combination)
        unsaving = combination | NO_SAVINGS
        if unsaving != combination:
            assert not excesses(found, train(unsaving), dict.fromkeys(FIGURES, 0))
        if unsaving | UNDIVIDED != unsaving:
            plain = train(unsaving | UNDIVIDED)
            found, plain = (bounded_part(side, combination) for side in [found, plain])
            assert not excesses(found, plain, tolerances_of(combination))

    return run


# The usual seeds start with combinations that are quick to compile, and not refused.
ONE_RANK = drawn(1, seed=18, layout=["1"])
if os.environ.get("INGOT_TEST_DEVICE", "cpu") != "cpu":
    ONE_RANK = drawn(3, seed=18, layout=["1"]) + drawn(1, seed=0, layout=["1"], **FOR_IMAGES)


@pytest.mark.parametrize("combination", ONE_RANK)
def test_on_one_rank(check, combination):
    check(combination)


@ranks.needs_mpi
@pytest.mark.host_logic
@pytest.mark.parametrize("combination", drawn(2, seed=610))
def test_in_any_layout(check, combination):
    check(combination)


@ranks.needs_mpi
@pytest.mark.host_logic
@pytest.mark.parametrize("combination", drawn(1, seed=61, **FOR_IMAGES))
def test_for_images(check, combination):
    check(combination)


# --- The tests themselves ---


def test_a_whole_draw_brings_every_two_values_together():
    tested = set().union(*map(pairs_tested_by, draw(FACTORS, seed=0)))
    choices = [[(factor, value) for value in values] for factor, values in FACTORS.items()]
    for first, second in itertools.combinations(choices, 2):
        assert tested >= set(itertools.product(first, second))


@pytest.mark.host_logic
def test_the_loosest_tolerances_catch_a_wrong_gradient_under_a_right_loss(train):
    """A new adapter changes no loss, and its gradients follow lora_alpha."""
    combination = PLAIN | dict(trained="lora")
    right, wrong = (train(combination, lora_alpha=alpha, max_steps=2) for alpha in [8, 4])
    assert wrong.metrics["loss"].equal(right.metrics["loss"])
    loosest = tolerances_of(combination | dict(precision="fp8"))
    assert excesses(wrong, right, loosest).keys() >= {"metrics", "gradient"}


# --- Refusals ---

# Under the page's words: what differs from PLAIN, and further keys.
EXAMPLES = {
    "cannot split the blocks of quantize=nf4": ("trained=qlora layout=2+tp", ""),
    "splits matrices that optimizer=muon needs whole": ("optimizer=muon layout=2+tp", ""),
    "splits experts, and the model has none": ("layout=2+ep", ""),
    "tp and cp do not split a model that draws images": (
        "family=flux task=flow_matching layout=2+cp",
        "",
    ),
    "divides the other": ("family=deepseek_v3 layout=6+ep", "fsdp=3"),
    "this layout cuts the blocks": ("layout=2+tp", "optimizer_state=int8"),
    "choose another, or name it in bf16_layers": ("", "precision=fp8_block"),
    "takes its tokens in runs of": ("family=flux task=flow_matching", "precision=fp8"),
    "this task is for a model that draws images": ("", "task=flow_matching"),
    "give task=flow_matching or task=flow_grpo": ("family=flux task=flow_matching", "task=sft"),
    "quantize needs LoRA": ("", "quantize=nf4"),
    "moves the model's own biases, which LoRA freezes": ("family=deepseek_v3", "lora_rank=4"),
    "needs task=sft or task=pretrain": ("family=deepseek_v3 task=dpo", "mtp_loss_coef=1"),
    "needs a model with": ("", "balance_loss_coef=1"),
    "packing must be false": ("task=grpo packing=true", ""),
    "document_masking=false needs task=pretrain": ("", "document_masking=false"),
}


def test_the_page_lists_the_refusals_that_are_tested():
    assert set(REFUSALS) == EXAMPLES.keys() >= CONFLICTS.keys()


@ranks.needs_mpi
@pytest.mark.parametrize("words", EXAMPLES)
def test_what_the_page_lists_is_refused(ingot, inputs, tmp_path, words):
    features, keys = map(keys_in, EXAMPLES[words])
    keys = inputs.keys_of(PLAIN | features) | keys | dict(device="cpu")
    assert refusal_of(ingot, keys, tmp_path) == words


def test_an_indexer_takes_blocks_of_tokens_under_tp(ingot, inputs):
    features = keys_in("family=deepseek_v32 precision=fp8_block layout=2+tp")
    assert ingot.json("plan", **inputs.keys_of(PLAIN | features), device="cpu")[0]["fits"]


def test_a_reference_under_an_adapter_takes_no_weights(ingot, inputs):
    """V4 has two groups of layers on one input. A program that merged them would hold a copy."""
    keys = inputs.keys_of(PLAIN | keys_in("family=deepseek_v4 task=grpo trained=lora"))
    plans = (ingot.json("plan", **keys | dict(kl_coefficient=kl), device="cpu") for kl in [0, 1])
    without, with_one = (plan["bytes"]["weights"] for [plan] in plans)
    assert with_one == without
