"""@triton.jit: binds a launch's arguments, and hands them to the library."""

import ctypes
import functools
import inspect
import operator
import os
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ingot._library import check
from ingot.triton import _native
from ingot.triton._arguments import FULL, QUICK, Placeholder, Unusable, place_of
from ingot.triton._compiled import CompiledKernel
from ingot.triton._function import SourceFunction
from ingot.triton._native import (
    ARGUMENT_BYTES,
    Device,
    Launch,
    device_at,
    error_of,
    native,
    on_device,
)
from ingot.triton.errors import CompilationError

Grid = Sequence[int] | Callable[[dict[str, Any]], Sequence[int]]

# Triton's options that change nothing that a program can rely on.
_IGNORED_OPTIONS = frozenset(
    ("num_ctas", "maxnreg", "enable_fp_fusion", "launch_pdl", "sanitize_overflow")
    + ("waves_per_eu", "matrix_instr_nonkdim", "kpack", "grf_mode", "multibuffer")
)
_OPTIONS = _IGNORED_OPTIONS | {"num_warps", "num_stages", "debug"}
_TARGETS = {"cpu": _native.CPU, "h100": _native.PAPER}
_CHECKS_ALL = os.environ.get("INGOT_CHECK_BOUNDS", "0") not in ("", "0")


class KernelInterface:
    """A function, perhaps in wrappers, that `kernel[grid](...)` launches."""

    fn: Any
    arg_names: list[str]

    def __getitem__(self, grid: Grid) -> Callable[..., CompiledKernel]:
        return functools.partial(self._enter, grid)

    def _enter(self, grid: Grid, /, *arguments: Any, **keywords: Any) -> CompiledKernel:
        dynamo = sys.modules.get("torch._dynamo")
        if dynamo is not None and sys.modules["torch"].compiler.is_dynamo_compiling():
            return dynamo.disable(self.launch)(grid, arguments, keywords)
        return self.launch(grid, arguments, keywords)

    def run(self, *arguments: Any, grid: Grid, warmup: bool = False, **keywords: Any) -> Any:
        if warmup:
            return self.warmup(*arguments, grid=grid, **keywords)
        return self[grid](*arguments, **keywords)

    def launch(
        self, grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> CompiledKernel:
        raise NotImplementedError

    def warmup(self, *arguments: Any, grid: Grid, **keywords: Any) -> Any:
        raise NotImplementedError

    def complete(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        """The keywords, with those that the wrappers add."""
        raise NotImplementedError

    def unset(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> list[str]:
        """The constexprs for which neither the launch nor a wrapper has a value."""
        raise NotImplementedError

    @property
    def function(self) -> "JITFunction":
        return self if isinstance(self, JITFunction) else self.fn.function


def _make_binder(name: str, signature: inspect.Signature) -> Callable[..., Any]:
    """A function with these parameters, which returns their values and the other keywords."""
    parameters = list(signature.parameters.values())
    if any(parameter.kind != parameter.POSITIONAL_OR_KEYWORD for parameter in parameters):
        raise CompilationError(f"{name} cannot be launched: it has * or / among its parameters")
    listed = "".join(f"{parameter.name}, " for parameter in parameters)
    binder = eval(f"lambda {listed}**_options: (({listed}), _options)")
    binder.__defaults__ = tuple(p.default for p in parameters if p.default is not p.empty)
    binder.__name__ = binder.__qualname__ = name
    return binder


class JITFunction(SourceFunction, KernelInterface):
    def __init__(self, fn: Callable[..., Any], debug: bool | None = None, **specializations: Any):
        super().__init__(fn, **specializations)
        self.debug = bool(debug) or _CHECKS_ALL
        constants = {
            number: parameter
            for number, parameter in enumerate(self.signature.parameters.values())
            if "constexpr" in str(parameter.annotation)
        }
        self.constexprs = list(constants)
        self.constant_names = [parameter.name for parameter in constants.values()]
        self._required_constants = [
            (number, parameter.name)
            for number, parameter in constants.items()
            if parameter.default is parameter.empty
        ]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise RuntimeError(f"{self.fn.__name__} is a kernel: launch it as name[grid](...)")

    def __repr__(self) -> str:
        return f"JITFunction({self.fn.__module__}:{self.fn.__qualname__})"

    @functools.cached_property
    def _bind(self) -> Callable[..., Any]:
        return _make_binder(self.fn.__name__, self.signature)

    @functools.cached_property
    def _searcher(self) -> Any:
        from ingot.triton._search import Searcher  # which is built on this file

        return Searcher(self)

    def complete(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        return keywords

    def unset(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> list[str]:
        return [
            name
            for number, name in self._required_constants
            if number >= len(arguments) and name not in keywords
        ]

    def kernel_on(self, device: Device) -> ctypes.c_void_p:
        parsed = self.parsed()
        kernel = parsed.kernels.get(device)
        if kernel is None:
            kernel = ctypes.c_void_p()
            create = native().ingot_kernel_create
            check(create(device.handle, parsed.handle, _native.print_line, None, kernel))
            parsed.kernels[device] = kernel
        return kernel

    def _pack_fully(self, values: Sequence[Any]) -> bytes:
        packed = []
        for name, value in zip(self.arg_names, values, strict=True):
            try:
                packed.append(FULL.pack(value))
            except Unusable as error:
                raise TypeError(f"{self.fn.__name__}: {name}: {error}") from None
        return b"".join(packed)

    def _count_programs(self, grid: Grid, values: Sequence[Any]) -> Sequence[int]:
        counts = grid(dict(zip(self.arg_names, values, strict=True))) if callable(grid) else grid
        try:
            padded = (*map(operator.index, counts), 1, 1)
        except TypeError:
            padded = ()
        if not 3 <= len(padded) <= 5:
            raise TypeError(f"{self.fn.__name__}: a grid is a tuple of 1 to 3 integers: {counts!r}")
        if max(padded) >= 2**31 or min(padded) < 0:
            raise ValueError(
                f"{self.fn.__name__}: {counts} is not a grid of 0 to 2^31 - 1 programs"
            )
        return padded[:3]

    def describe(
        self, grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any], in_full: bool = True
    ) -> tuple[Device, Launch]:
        """Unless `in_full`, the launch may lack the tensors' spans."""
        values, options = self._bind(*arguments, **keywords)
        return self._describe(grid, values, options, keywords, in_full)

    def _describe(
        self,
        grid: Grid,
        values: Sequence[Any],
        options: dict[str, Any],
        keywords: dict[str, Any],
        in_full: bool,
    ) -> tuple[Device, Launch]:
        if not _OPTIONS.issuperset(options):
            unknown = min(options.keys() - _OPTIONS)
            raise TypeError(f"{self.fn.__name__} has no parameter or option {unknown}")
        checks = bool(self.debug or options.get("debug"))
        packed = None
        if not (in_full or checks):
            try:
                packed = b"".join([QUICK[type(value)](value) for value in values])
            except (struct.error, Unusable):
                packed = None
        if packed is None:
            packed = self._pack_fully(values)
        device = device_at(place_of(values) or default_place())
        return device, Launch(
            packed,
            len(packed) // ARGUMENT_BYTES,
            *self._count_programs(grid, values),
            keywords.get("num_warps") or 0,
            _stages_of(keywords.get("num_stages")),
            checks,
            device.stream(),
        )

    def launch(
        self, grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> CompiledKernel:
        try:
            values, options = self._bind(*arguments, **keywords)
        except TypeError:
            if not self.unset(arguments, keywords):
                raise
            values = None
        if values is None:
            return self._searcher.launch(grid, arguments, keywords)
        device, launch = self._describe(grid, values, options, keywords, False)
        kernel = self.kernel_on(device)
        if device.is_current():
            status = native().ingot_kernel_launch(kernel, launch)
        else:
            with on_device(device):
                status = native().ingot_kernel_launch(kernel, launch)
        if status != 0:
            raise error_of(status)
        return CompiledKernel(self, device, kernel, launch, [values[i] for i in self.constexprs])

    def warmup(
        self, *arguments: Any, grid: Grid, target: str | None = None, **keywords: Any
    ) -> CompiledKernel:
        """Compiles without launching, for the tensors' device or for a `target`: "cpu" or "h100".

        A PyTorch dtype stands for a tensor.
        """
        if target is not None and target not in _TARGETS:
            raise ValueError(f"target is {target!r}, and must be one of {list(_TARGETS)}")
        arguments = tuple(map(_as_tensor, arguments))
        keywords = {name: _as_tensor(value) for name, value in keywords.items()}
        values, options = self._bind(*arguments, **keywords)
        device, launch = self._describe(grid, values, options, keywords, True)
        device = device if target is None else device_at(_TARGETS[target])
        constants = [values[number] for number in self.constexprs]
        compiled = CompiledKernel(self, device, self.kernel_on(device), launch, constants)
        compiled._init_handles()
        return compiled


def _stages_of(num_stages: int | None) -> int:
    """To the library, 0 leaves it open. To Triton it is the same as 1."""
    return 0 if num_stages is None else num_stages or 1


def _as_tensor(value: Any) -> Any:
    is_torch_type = isinstance(value, getattr(sys.modules.get("torch"), "dtype", ()))
    return Placeholder(value) if is_torch_type else value


def default_place() -> _native.Place:
    """For a launch that has no tensor: PyTorch's current GPU, if there is one."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_available():
        return _native.CPU
    return _native.Place(_native.DL_CUDA, torch.cuda.current_device())


def jit(
    fn: Callable[..., Any] | None = None,
    *,
    do_not_specialize: Sequence[int | str] | None = None,
    do_not_specialize_on_alignment: Sequence[int | str] | None = None,
    debug: bool | None = None,
    noinline: bool | None = None,
    version: Any = None,
    repr: Any = None,
    launch_metadata: Any = None,
) -> Any:
    """With `debug` it checks bounds. The last four, which are for Triton's tools, do nothing."""
    make = functools.partial(
        JITFunction,
        debug=debug,
        do_not_specialize=do_not_specialize,
        do_not_specialize_on_alignment=do_not_specialize_on_alignment,
    )
    return make if fn is None else make(fn)
