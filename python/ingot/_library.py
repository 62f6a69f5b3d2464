"""libingot, as ctypes sees it. Each declaration here is the twin of one in ingot.h."""

import ctypes
import functools
import os
from collections.abc import Iterable
from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

DL_CPU, DL_CUDA = 1, 2
DL_INT, DL_UINT, DL_FLOAT, DL_BFLOAT = 0, 1, 2, 4
FLOAT32, BFLOAT16, INT32 = 1, 2, 3
INPUT, OUTPUT, WEIGHT, STATE, SCRATCH = 1, 2, 3, 4, 5
SAVED, WORKSPACE = "ingot.saved", "ingot.workspace"
ALIGNMENT = 16
BAD_INPUT, NO_MEMORY = 2, 3


class IngotError(RuntimeError):
    """A failure while compiling or running. Bad arguments raise ValueError or TypeError."""


class DLDevice(Structure):
    _fields_ = [("device_type", c_int), ("device_id", c_int)]


class DLDataType(Structure):
    _fields_ = [("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)]


class Tensor(Structure):
    """An IngotTensor, with the fields of its DLTensor in line."""

    _fields_ = [
        ("name", c_char_p),
        ("data", c_void_p),
        ("device", DLDevice),
        ("ndim", c_int),
        ("dtype", DLDataType),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


class TensorInfo(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("role", c_int),
        ("dtype", DLDataType),
        ("ndim", c_int32),
        ("shape", c_int64 * 5),
        ("initial_mean", c_float),
        ("initial_deviation", c_float),
    ]


class Batch(Structure):
    _fields_ = [
        ("tokens", c_int64),
        ("lengths", POINTER(c_int32)),
        ("sequences", c_int64),
        ("tensors", POINTER(Tensor)),
        ("tensor_count", c_int64),
        ("stream", c_void_p),
    ]


class Handle(Structure):
    """An IngotValue."""

    _fields_ = [("handle", c_uint64)]


Listener = ctypes.CFUNCTYPE(c_bool, c_void_p, c_char_p)

_STATUS = c_int
_NORM = (Handle, c_void_p, c_char_p, Handle, c_int64, c_double, c_int)

# Each function's result, and then its arguments.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "error": (c_char_p,),
    "graph_create": (c_void_p, c_int64, c_int64, c_int64),
    "graph_free": (None, c_void_p),
    "input": (Handle, c_void_p, c_char_p, c_int, c_int64),
    "output": (None, c_void_p, c_char_p, Handle),
    "linear": (Handle, c_void_p, c_char_p, Handle, c_int64, c_bool, c_int),
    "rms_norm": _NORM,
    "layer_norm": _NORM,
    "rope": (Handle, c_void_p, Handle, Handle, c_int64, POINTER(c_float), c_double),
    "attention": (Handle, c_void_p, Handle, Handle, Handle, c_int64, c_double, c_bool, c_int64),
    "cross_entropy": (Handle, c_void_p, Handle, Handle),
    "gelu": (Handle, c_void_p, Handle),
    "swiglu": (Handle, c_void_p, Handle, Handle),
    "add": (Handle, c_void_p, Handle, Handle),
    "cast": (Handle, c_void_p, Handle, c_int),
    "columns": (Handle, c_void_p, Handle, c_int64, c_int64),
    "differentiate": (None, c_void_p, c_char_p),
    "set_precision": (None, c_void_p, c_char_p, POINTER(c_char_p)),
    "device_open": (_STATUS, DLDevice, c_int32, Listener, c_void_p, POINTER(c_void_p)),
    "device_free": (None, c_void_p),
    "program_free": (None, c_void_p),
    "compile": (_STATUS, c_void_p, c_void_p, POINTER(c_void_p)),
    "tensor_count": (c_int64, c_void_p),
    "tensor_info": (_STATUS, c_void_p, c_int64, c_int64, POINTER(TensorInfo)),
    "forward": (_STATUS, c_void_p, POINTER(Batch)),
    "backward": (_STATUS, c_void_p, POINTER(Batch)),
}


@functools.cache
def library() -> ctypes.CDLL:
    """The copy that pip built, or the file that INGOT_LIBRARY names."""
    path = os.environ.get("INGOT_LIBRARY") or str(Path(__file__).with_name("libingot.so.0"))
    try:
        loaded = ctypes.CDLL(path)
    except OSError as error:
        raise IngotError(
            f"{error}: install the package with pip, or set INGOT_LIBRARY to a libingot.so.0"
        ) from error
    return declare(loaded, _FUNCTIONS)


def declare(loaded: ctypes.CDLL, functions: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    for name, (result, *arguments) in functions.items():
        function = getattr(loaded, f"ingot_{name}")
        function.restype = result
        function.argtypes = arguments
    return loaded


def string_array(words: Iterable[str]) -> Any:
    """An array of strings that ends with NULL."""
    encoded = [word.encode() for word in words]
    return (c_char_p * (len(encoded) + 1))(*encoded)


def last_error() -> str:
    return library().ingot_error().decode(errors="replace")


def check(status: int) -> None:
    if status != 0:
        kind = {BAD_INPUT: ValueError, NO_MEMORY: MemoryError}.get(status, IngotError)
        raise kind(last_error())
