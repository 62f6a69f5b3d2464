"""Launches a kernel whose block sizes are left to the library to find."""

import enum
from collections.abc import Hashable, Sequence
from typing import Any

from ingot.triton import _native
from ingot.triton._arguments import is_tensor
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


class Searcher:
    """Searches anew for other shapes, integers or grids; or, if there are `keys`, for those."""

    def __init__(self, kernel: KernelInterface, keys: Sequence[str] = ()):
        self._kernel = kernel
        self._keys = keys
        self.cache: dict[Hashable, Config] = {}

    def _search(
        self, names: list[str], grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Config:
        function = self._kernel.function
        proposals = []  # which keep their arguments alive

        def describe(sizes: Any) -> tuple[_native.Device, Launch]:
            given = keywords | dict(zip(names, sizes, strict=False))
            return function.describe(grid, arguments, self._kernel.complete(arguments, given))

        def propose(sizes: Any, launch: Any) -> None:
            proposals.append(describe(sizes)[1])
            launch[0] = proposals[-1]

        device, _ = describe([_SOME_SIZE] * len(names))
        errand, choice = Errand(), _native.Choice()
        proposer = _native.Proposer(errand.guard(propose))
        search = native().ingot_kernel_search
        kernel = function.kernel_on(device)
        errand.run(device, search, kernel, _native.names(names), proposer, None, choice)
        return Config(dict(zip(names, choice.sizes, strict=False)), choice.warps, choice.stages)

    def choose(self, grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Config:
        kernel = self._kernel
        names = kernel.unset(arguments, keywords)
        some = kernel.complete(arguments, keywords | dict.fromkeys(names, _SOME_SIZE))
        device, launch = kernel.function.describe(grid, arguments, some, False)
        named = dict(zip(kernel.arg_names, arguments, strict=False)) | keywords
        key: tuple[Hashable, ...] = (device, kernel.function.parsed(), *named)
        if self._keys:
            key += tuple(_outline(named.get(name)) for name in self._keys)
            key += tuple(value.dtype for value in named.values() if is_tensor(type(value)))
        else:
            key += (*map(_outline, named.values()), launch.grid_0, launch.grid_1, launch.grid_2)
        if key not in self.cache:
            self.cache[key] = self._search(names, grid, arguments, keywords)
        return self.cache[key]

    def launch(self, grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Config:
        config = self.choose(grid, arguments, keywords)
        self._kernel.launch(grid, arguments, config.all_kwargs() | keywords)
        return config
