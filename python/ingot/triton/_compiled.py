"""What a launch or `warmup` returns."""

import functools
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ingot.triton import _native

if TYPE_CHECKING:
    from ingot.triton._jit import Grid, JITFunction

_WARP_THREADS = 32
_THREAD_REGISTERS, _BLOCK_REGISTERS = 255, 65536  # the most, on NVIDIA's GPUs


class _Listings(dict[str, str]):
    def __missing__(self, name: str) -> str:
        raise KeyError(f"ingot makes no {name}: the generated C or CUDA is in asm['source']")


class CompiledKernel:
    """Holds no tensor, and asks the library for nothing until it is read."""

    n_spills = None  # is not known

    def __init__(
        self,
        function: "JITFunction",
        device: _native.Device,
        kernel: Any,
        launch: _native.Launch,
        constants: Sequence[Any],
    ):
        self._function = function
        self._device = device
        self._kernel = kernel
        self._launch = launch
        self._constants = constants  # of the constexpr parameters

    @functools.cached_property
    def _info(self) -> _native.KernelInfo:
        info = _native.KernelInfo()
        with _native.on_device(self._device):
            status = _native.native().ingot_kernel_compile(self._kernel, self._launch, info)
        if status != 0:
            raise _native.error_of(status)
        return info

    def _init_handles(self) -> None:
        """Triton's name for making sure that it is loaded."""
        _ = self._info

    @property
    def name(self) -> str:
        return self._function.fn.__name__

    @property
    def asm(self) -> dict[str, str]:
        return _Listings(source=self._info.source.decode())

    @property
    def metadata(self) -> types.SimpleNamespace:
        """`shared` is never 0, as programs divide by it to size their grids."""
        return types.SimpleNamespace(
            name=self.name,
            num_warps=self._launch.warps or 4,
            num_stages=self._launch.stages or 3,
            shared=max(self._info.scratch_bytes, 1),
        )

    @property
    def n_regs(self) -> int:
        """The most that it can have. On a CPU too, an occupancy that follows from it is not 0."""
        threads = max(self._info.threads, _WARP_THREADS * self.metadata.num_warps)
        return min(_THREAD_REGISTERS, _BLOCK_REGISTERS // threads)

    def __getitem__(self, grid: "Grid") -> Callable[..., Any]:
        return functools.partial(self._enter, grid)

    def _enter(self, grid: "Grid", /, *arguments: Any) -> Any:
        """Takes a value for each parameter, or for each that is no constexpr."""
        function = self._function
        constants = dict(zip(function.constant_names, self._constants, strict=True))
        names = function.arg_names
        if len(arguments) != len(names):
            names = [name for name in names if name not in constants]
        if len(arguments) != len(names):
            raise TypeError(
                f"{self.name} takes {len(function.arg_names)} arguments, or {len(names)} "
                f"without its constexprs, and was given {len(arguments)}"
            )
        launch = self._launch
        options = {"num_warps": launch.warps, "num_stages": launch.stages or None}
        given = dict(zip(names, arguments, strict=True))
        keywords = options | {"debug": launch.checks_bounds} | constants | given
        return function[grid](**keywords)
