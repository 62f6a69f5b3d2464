"""Draws of features, such that every two of them meet."""

import itertools
import random

from tiny_experts import EXPERT_FAMILIES
from tiny_models import FAMILIES

FLUX = "flux"
EIGHT_BITS = ["fp8", "fp8_delayed", "fp8_block", "mxfp8", "hif8"]
SAMPLING_TASKS = ["grpo", "dapo"]

# A count of ranks, and how they divide the work.
LAYOUTS = ["1", "2", "3+fsdp", "2+tp", "2+pp", "2+cp", "2+ep"]
LAYOUTS += ["4+tp+fsdp", "4+tp+pp", "4+tp+cp", "4+pp+fsdp", "4+pp+cp", "2+cp+fsdp"]
LAYOUTS += ["4+ep+fsdp", "2+ep+tp", "4+ep+pp", "2+ep+cp"]

# A value that is repeated is likelier, as are those that leave the tolerance tight.
FACTORS = {
    "family": FAMILIES + EXPERT_FAMILIES,
    "task": ["sft", "pretrain", "dpo", *SAMPLING_TASKS],
    "precision": ["fp32"] * 8 + ["bf16"] * 2 + EIGHT_BITS,
    "trained": ["all", "all", "lora", "lora_everywhere", "qlora"],
    "optimizer": ["adamw"] * 3 + ["muon"],
    "optimizer_state": ["fp32"] * 4 + ["bf16", "int8"],
    "head": ["untied", "tied"],
    "packing": ["false", "true"],
    "held_out": ["0", "3"],
    "layout": LAYOUTS,
    "micro_batch_size": ["whole", "1", "3"],
    "head_chunks": ["1", "3"],
    "fuse": ["true"] * 3 + ["false"],
    "recompute": ["none", "selective", "full"],
    "offload": ["none", "optimizer", "activations", "all"],
    "resumed": ["unbroken", "resumed"],
}
FOR_IMAGES = dict(family=[FLUX], task=["flow_matching", "flow_grpo"])
FOR_IMAGES |= dict(head=["untied"], packing=["false"], head_chunks=["1"])

PLAIN = {factor: values[0] for factor, values in FACTORS.items()} | dict(family="qwen3")
# These change no bit; and these, only the order of sums.
NO_SAVINGS = dict(recompute="none", offload="none", resumed="unbroken")
UNDIVIDED = dict(layout="1", micro_batch_size="whole", head_chunks="1", fuse="true")


def splitting(axis):
    return [layout for layout in LAYOUTS if axis in layout.split("+")]


# Values of two factors that are refused together, under the words of the refusal.
CONFLICTS = {
    "splits experts, and the model has none": dict(
        family=[*FAMILIES, FLUX], layout=splitting("ep")
    ),
    "tp and cp do not split a model that draws images": dict(
        family=[FLUX], layout=splitting("tp") + splitting("cp")
    ),
    "cannot split the blocks of quantize=nf4": dict(
        trained=["qlora"], layout=splitting("tp") + splitting("ep")
    ),
    "splits matrices that optimizer=muon needs whole": dict(
        optimizer=["muon"], layout=splitting("tp")
    ),
    "packing must be false": dict(task=SAMPLING_TASKS, packing=["true"]),
}


def conflicts_of(combination):
    return {
        words: sides
        for words, sides in CONFLICTS.items()
        if all(combination[factor] in values for factor, values in sides.items())
    }


# --- Drawing ---


def pairs_tested_by(combination):
    """A refused combination says nothing of its other features."""
    pairs = set(itertools.combinations(combination.items(), 2))
    causes = [set(sides) for sides in conflicts_of(combination).values()]
    return {pair for pair in pairs if not causes or set(dict(pair)) in causes}


def draw_around(pair, factors, untested, generator):
    """Gives each other factor in turn the value that tests the most new pairs."""

    def merit(combination):
        return -len(conflicts_of(combination)), len(pairs_tested_by(combination) & untested)

    best = {factor: generator.choice(values) for factor, values in factors.items()} | dict(pair)
    free = [factor for factor in factors if factor not in dict(pair)]
    for factor in generator.sample(free, len(free)):
        values = generator.sample(factors[factor], len(factors[factor]))
        best = max((best | {factor: value} for value in values), key=merit)
    return best


def draw(factors, seed):
    """Yields combinations until every two values have met."""
    generator = random.Random(seed)
    choices = [[(factor, value) for value in values] for factor, values in factors.items()]
    pairs = [pair for two in itertools.combinations(choices, 2) for pair in itertools.product(*two)]
    generator.shuffle(pairs)
    untested = set(pairs)
    for pair in pairs:
        if pair in untested:
            combination = draw_around(pair, factors, untested, generator)
            untested -= pairs_tested_by(combination) | {pair}
            yield combination


def name_of(combination):
    return ",".join(combination.values())
