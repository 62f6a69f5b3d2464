"""Launches a kernel whose block sizes are left to the library to find."""

import enum
from collections.abc import Hashable, Sequence
from typing import Any

from ingot._library import string_array
from ingot.triton import _native
from ingot.triton._arguments import is_tensor
from ingot.triton._compiled import CompiledKernel
from ingot.triton._jit import Grid, KernelInterface
from ingot.triton._native import Launch, native
from ingot.triton._tuning import Config, Errand
from ingot.triton.tools import TensorDescriptor

_SOME_SIZE = 32


class _Any(enum.Enum):
    REAL = enum.auto()


def _outline(value: Any) -> Hashable:
    """All of an argument that could decide which sizes are right."""
    if is_tensor(type(value)):
        strides = value.stride() if hasattr(value, "data_ptr") else value.strides
        return value.dtype, value.shape, strides
    if isinstance(value, TensorDescriptor):
        return _outline(value.as_tuple())
    if isinstance(value, tuple | list):
        return tuple(map(_outline, value))
    return _Any.REAL if isinstance(value, float) else value


def _is_empty(launch: Launch) -> bool:
    return 0 in (launch.grid_0, launch.grid_1, launch.grid_2)


class Searcher:
    """Searches anew for other shapes, integers or grids; or, if there are `keys`, for those."""

    def __init__(self, kernel: KernelInterface, keys: Sequence[str] = ()):
        self._kernel = kernel
        self._keys = keys
        self.cache: dict[Hashable, Config] = {}
        self.last_choice: Config | None = None

    def _describe(
        self,
        sizes: dict[str, int],
        grid: Grid,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
        in_full: bool = True,
    ) -> tuple[_native.Device, Launch]:
        completed = self._kernel.complete(arguments, keywords | sizes)
        return self._kernel.function.describe(grid, arguments, completed, in_full)

    def _search(
        self, names: list[str], grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Config:
        function = self._kernel.function
        proposals = []  # which keep their arguments alive

        def describe(sizes: Any) -> tuple[_native.Device, Launch]:
            return self._describe(dict(zip(names, sizes, strict=False)), grid, arguments, keywords)

        def propose(sizes: Any, launch: Any) -> None:
            proposals.append(describe(sizes)[1])
            launch[0] = proposals[-1]

        device, _ = describe([_SOME_SIZE] * len(names))
        sought = ", ".join(names) or "num_warps and num_stages"
        errand = Errand(f"searching for {sought} of {function.fn.__name__}")
        choice = _native.Choice()
        proposer = _native.Proposer(errand.guard(propose))
        search = native().ingot_kernel_search
        kernel = function.kernel_on(device)
        errand.run(device, search, kernel, string_array(names), proposer, None, choice)
        return Config(dict(zip(names, choice.sizes, strict=False)), choice.warps, choice.stages)

    def _choose(self, grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Config:
        kernel = self._kernel
        names = kernel.unset(arguments, keywords)
        some, least = dict.fromkeys(names, _SOME_SIZE), dict.fromkeys(names, 1)
        device, launch = self._describe(some, grid, arguments, keywords, False)
        if _is_empty(launch) and _is_empty(self._describe(least, grid, arguments, keywords)[1]):
            return Config(some)
        named = dict(zip(kernel.arg_names, arguments, strict=False)) | keywords
        key: tuple[Hashable, ...] = (device, kernel.function.parsed(), *named)
        if self._keys:
            key += tuple(_outline(named.get(name)) for name in self._keys)
            key += tuple(value.dtype for value in named.values() if is_tensor(type(value)))
        else:
            key += (*map(_outline, named.values()), launch.grid_0, launch.grid_1, launch.grid_2)
            key += (getattr(grid, "__code__", callable(grid)),)  # two may agree at only this size
        if key not in self.cache:
            self.cache[key] = self._search(names, grid, arguments, keywords)
        return self.cache[key]

    def launch(
        self, grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> CompiledKernel:
        config = self.last_choice = self._choose(grid, arguments, keywords)
        return self._kernel.launch(grid, arguments, config.all_kwargs() | keywords)
