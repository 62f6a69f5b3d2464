"""Makes `ingot` importable from the checkout, on the library that was built, and compares runs."""

import os
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("INGOT_BUILD", ROOT / "build")).resolve()
os.environ["INGOT_LIBRARY"] = str(BUILD / "libingot.so.0")
sys.path.insert(0, str(ROOT / "python"))

import ingot.torch as it  # noqa: E402
from ingot.torch._program import program_for  # noqa: E402

__all__ = [
    "ROOT",
    "assert_as_exact",
    "assert_close",
    "distance",
    "it",
    "programs_asked_for",
    "programs_made",
]


def programs_made():
    return program_for.cache_info().currsize


def programs_asked_for():
    """Unlike the count of those made, it grows even if an earlier test has left the same ones."""
    counts = program_for.cache_info()
    return counts.hits + counts.misses


def distance(actual, expected):
    """Relative, in the L2 norm."""
    assert actual.shape == expected.shape
    difference = actual.double() - expected.double()
    return (difference.norm() / expected.double().norm().clamp(min=1e-30)).item()


def assert_close(actual, expected, tolerance):
    """Of two dictionaries of tensors."""
    assert actual.keys() == expected.keys()
    distances = {name: distance(actual[name], expected[name]) for name in expected}
    assert all(value < tolerance for value in distances.values()), distances


def assert_as_exact(actual, peer, exact):
    """In bf16: no tensor is much further from the exact one than PyTorch's own is."""
    assert actual.keys() == exact.keys()
    step = torch.finfo(torch.bfloat16).eps
    pairs = {
        name: (distance(actual[name], x), distance(peer[name], x)) for name, x in exact.items()
    }
    assert all(ours < 1.5 * theirs + step / 2 for ours, theirs in pairs.values()), pairs
    assert {name: x.dtype for name, x in actual.items()} == {n: x.dtype for n, x in peer.items()}
