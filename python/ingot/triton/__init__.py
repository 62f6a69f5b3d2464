"""Stands in for `triton`: runs its kernels on ingot, on the CPU or a GPU. See docs/triton.md."""

import operator
import sys
from collections.abc import Callable
from typing import Any

from ingot.triton import errors, language, runtime, testing, tools
from ingot.triton._autotuner import autotune, heuristics
from ingot.triton._function import ConstexprFunction
from ingot.triton._install import install
from ingot.triton._jit import JITFunction, KernelInterface, jit
from ingot.triton._tuning import Config
from ingot.triton.errors import CompilationError, OutOfResources, TritonError

__all__ = [
    "CompilationError",
    "Config",
    "JITFunction",
    "KernelInterface",
    "OutOfResources",
    "TritonError",
    "autotune",
    "cdiv",
    "constexpr_function",
    "errors",
    "heuristics",
    "install",
    "jit",
    "language",
    "next_power_of_2",
    "runtime",
    "set_allocator",
    "testing",
    "tools",
]
__version__ = "3.7.1"  # of the Triton that it follows, as packages choose their imports by it

compiler = errors  # of `triton.compiler`, programs use its exceptions
sys.modules.update({f"{__name__}.compiler": errors, f"{__name__}.compiler.errors": errors})
vars(errors)["errors"] = errors


def cdiv(x: Any, y: Any) -> Any:
    """x / y, rounded up."""
    return (x + y - 1) // y


def next_power_of_2(n: int) -> int:
    """The least power of two that is not below n; and 0 for 0."""
    n = operator.index(n)
    return 1 << (n - 1).bit_length() if n > 0 else 0


def set_allocator(allocator: Callable[..., Any]) -> None:
    """Does nothing, as descriptors take no memory here."""


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    """Lets kernels call a function of constants."""
    return ConstexprFunction(fn)
