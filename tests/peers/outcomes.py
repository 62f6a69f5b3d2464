"""What a run has learned, weight by weight, and how far that is from another's."""

from dataclasses import dataclass, replace

import torch
from combinations import EIGHT_BITS
from runs import column, joined, metrics, state_of

FIGURES = ["metrics", "gradient", "change"]


@dataclass
class Outcome:
    metrics: dict  # for each key, its values in all steps
    gradient: dict  # for each weight, the moving average that the optimizer keeps
    change: dict
    counts: list  # of each step's tokens, and a hash of those that were sampled


def first_moments(checkpoint):
    moments = joined(checkpoint, "first_moment")
    if "first_moment_scales" in state_of(checkpoint)["tensors"]:
        for name, scales in joined(checkpoint, "first_moment_scales").items():
            codes = moments[name].view(len(scales), -1)
            codes.copy_(scales[:, None] * codes.sign() * (codes / 127) ** 4)
    return moments


def outcome_of(folder):
    steps = [line for line in metrics(folder) if "grad_norm" in line]
    first, last = (folder / f"checkpoint-{step}" for step in [1, len(steps)])
    start = joined(first, "weight")
    change = {name: weight - start[name] for name, weight in joined(last, "weight").items()}
    keys = {key for line in metrics(folder) for key in line if key.endswith(("loss", "grad_norm"))}
    if "reward" in steps[0]:
        keys.remove("loss")  # advantages add up to 0, and so it is mostly rounding
    return Outcome(
        metrics={key: torch.tensor(column(folder, key), dtype=torch.float64) for key in keys},
        gradient=first_moments(last),
        change=change,
        counts=[(line["tokens"], line.get("completion_digest")) for line in steps],
    )


def along_gradients(outcome):
    """Muon steps as far along a gradient's rounding as along the gradient, so only that counts."""
    descents = {
        name: outcome.change[name].flatten().dot(gradient.flatten()).expand(gradient.shape)
        for name, gradient in outcome.gradient.items()
    }
    return replace(outcome, change=descents)


def without_adapters_a(outcome):
    """A's gradient is a product with B, which starts at 0. It magnifies what B's step rounded."""
    gradient, change = (
        {name: tensor for name, tensor in tensors.items() if "lora_A" not in name}
        for tensors in [outcome.gradient, outcome.change]
    )
    return replace(outcome, gradient=gradient, change=change)


def bounded_part(outcome, combination):
    has_muon = combination["optimizer"] == "muon"
    if has_muon or combination["precision"] in EIGHT_BITS:
        outcome = without_adapters_a(outcome)
    return along_gradients(outcome) if has_muon else outcome


def with_small_ones_joined(tensors):
    """One or two sums that nearly cancel, as of V4's mixers' scales, have no size to go by."""
    small = sorted(name for name, tensor in tensors.items() if tensor.numel() < 32)
    together = (
        {"small ones": torch.cat([tensors[name].flatten() for name in small])} if small else {}
    )
    return {name: tensor for name, tensor in tensors.items() if name not in small} | together


def worst_difference(found, expected):
    """Of any tensor, over its norm. One that is 0 but for rounding goes by the others' size."""
    assert found.keys() == expected.keys()
    elements = torch.cat([tensor.flatten() for tensor in expected.values()])
    faint = 0.01 * elements.square().mean().sqrt().item()
    assert faint > 0
    differences = []
    for name, tensor in expected.items():
        size = max(tensor.norm().item(), faint * tensor.numel() ** 0.5)
        difference = (found[name] - tensor).norm().nan_to_num(torch.inf).item()
        differences.append((difference / size, name))
    return max(differences)


def differences_of(found, expected):
    assert found.counts == expected.counts
    differences = {"metrics": worst_difference(found.metrics, expected.metrics)}
    for key in ["gradient", "change"]:
        sides = (with_small_ones_joined(getattr(side, key)) for side in [found, expected])
        differences[key] = worst_difference(*sides)
    return differences


def excesses(found, expected, tolerances):
    differences = differences_of(found, expected)
    print(differences)
    return {key: worst for key, worst in differences.items() if worst[0] > tolerances[key]}
