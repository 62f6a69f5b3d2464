"""The part of libingot that runs Triton kernels. Each declaration is the twin of one in ingot.h."""

import contextlib
import ctypes
import functools
import os
import struct
import sys
import warnings
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_void_p,
)
from typing import Any, NamedTuple

from ingot._library import (
    BAD_INPUT,
    DL_CPU,
    DL_CUDA,
    NO_MEMORY,
    DLDevice,
    IngotError,
    Listener,
    check,
    declare,
    last_error,
    library,
)
from ingot.triton.errors import CompilationError, CompileTimeAssertionFailure, OutOfResources

NONE, BOOL, INTEGER, UNSIGNED, REAL, STRING, TYPE, IMPORTED = range(1, 9)
FUNCTION, TUPLE, POINTER_KIND, UNUSABLE = range(9, 13)

# An IngotArgument is packed as bytes, which is several times quicker than a Structure. Its head is
# the kind, is_constant, the text and the device.
HEAD = struct.Struct("i?Pii")
WITH_INTEGER = struct.Struct(f"{HEAD.size}sq16x")
WITH_UNSIGNED = struct.Struct(f"{HEAD.size}sQ16x")
WITH_REAL = struct.Struct(f"{HEAD.size}sd16x")
WITH_SPAN = struct.Struct(f"{HEAD.size}sQqq")
ARGUMENT_BYTES = WITH_SPAN.size

Resolver = CFUNCTYPE(None, c_void_p, c_char_p, POINTER(c_void_p))
Hook = CFUNCTYPE(c_bool, c_void_p, c_int32, c_bool)


class Source(Structure):
    _fields_ = [
        ("path", c_char_p),
        ("text", c_char_p),
        ("first_line", c_int32),
        ("resolver", Resolver),
        ("context", c_void_p),
        ("do_not_specialize", POINTER(c_char_p)),
        ("do_not_specialize_on_alignment", POINTER(c_char_p)),
    ]


class Launch(Structure):
    _fields_ = [
        ("arguments", c_char_p),
        ("argument_count", c_int64),
        ("grid_0", c_int64),
        ("grid_1", c_int64),
        ("grid_2", c_int64),
        ("warps", c_int32),
        ("stages", c_int32),
        ("checks_bounds", c_bool),
        ("stream", c_void_p),
    ]


class KernelInfo(Structure):
    _fields_ = [("source", c_char_p), ("threads", c_int32), ("scratch_bytes", c_int64)]


class Contest(Structure):
    _fields_ = [
        ("candidates", POINTER(Launch)),
        ("count", c_int32),
        ("key", c_char_p),
        ("hook", Hook),
        ("context", c_void_p),
        ("seconds", POINTER(c_double)),
    ]


class Choice(Structure):
    _fields_ = [("sizes", c_int64 * 4), ("warps", c_int32), ("stages", c_int32)]


Proposer = CFUNCTYPE(c_bool, c_void_p, POINTER(c_int64), POINTER(Launch))

_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "function_parse": (c_int, POINTER(Source), POINTER(c_void_p)),
    "kernel_create": (c_int, c_void_p, c_void_p, Listener, c_void_p, POINTER(c_void_p)),
    "kernel_launch": (c_int, c_void_p, POINTER(Launch)),
    "kernel_compile": (c_int, c_void_p, POINTER(Launch), POINTER(KernelInfo)),
    "kernel_tune": (c_int, c_void_p, POINTER(Contest), POINTER(c_int32)),
    "kernel_search": (c_int, c_void_p, POINTER(c_char_p), Proposer, c_void_p, POINTER(Choice)),
}


@functools.cache
def native() -> ctypes.CDLL:
    return declare(library(), _FUNCTIONS)


def error_of(status: int) -> BaseException:
    """Of the library's last failure. Only a message about source has a line with a caret."""
    message = last_error()
    if message.partition("\n")[0].endswith("its look-up was interrupted"):
        return KeyboardInterrupt()  # which ctypes dropped, as it was raised in a resolver
    if status == NO_MEMORY:
        return OutOfResources(message)
    if status != BAD_INPUT:
        return IngotError(message)
    if not any(line.strip() == "^" for line in message.splitlines()):
        return ValueError(message)
    return (CompileTimeAssertionFailure if "static_assert" in message else CompilationError)(
        message
    )


@Listener
def print_line(_context: int, text: bytes) -> bool:
    print(text.decode(errors="replace"))
    return True


@Listener
def _warn(_context: int, text: bytes) -> bool:
    warnings.warn(f"ingot: {text.decode(errors='replace')}", stacklevel=1)
    return True


class Place(NamedTuple):
    """A DLDevice."""

    kind: int
    number: int


CPU = Place(DL_CPU, 0)
PAPER = Place(DL_CUDA, -1)  # an H100 for which kernels are only compiled


class Device:
    """Stays open for the life of the process, as do the kernels on it."""

    def __init__(self, place: Place):
        self.handle = c_void_p()
        self.gpu = place.number if place.kind == DL_CUDA and place != PAPER else None
        torch = sys.modules.get("torch")
        threads = torch.get_num_threads() if torch is not None and place == CPU else 0
        if place != PAPER:
            check(native().ingot_device_open(DLDevice(*place), threads, _warn, None, self.handle))
        # PyTorch's public calls for these two take microseconds each.
        self._torch: Any = torch and torch._C

    def is_current(self) -> bool:
        return self.gpu is None or self._torch._cuda_getDevice() == self.gpu

    def stream(self) -> int | None:
        return None if self.gpu is None else self._torch._cuda_getCurrentRawStream(self.gpu)


@functools.cache
def device_at(place: Place) -> Device:
    if place in (CPU, PAPER):
        return Device(place)
    with sys.modules["torch"].cuda.device(place.number):  # opening it makes it current
        return Device(place)


def on_device(device: Device) -> contextlib.AbstractContextManager[Any]:
    """The library makes its GPU the current one. This puts the caller's back."""
    if device.gpu is None:
        return contextlib.nullcontext()
    return sys.modules["torch"].cuda.device(device.gpu)


os.register_at_fork(after_in_child=device_at.cache_clear)  # their threads stay with the parent
