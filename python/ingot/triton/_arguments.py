"""Packs Python's values as IngotArguments.

PyTorch and NumPy are never imported here: whoever has one of their arrays has imported them.
"""

import ctypes
import functools
import numbers
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ingot._library import DL_CUDA
from ingot.triton import _native
from ingot.triton._native import CPU, WITH_INTEGER, WITH_REAL, WITH_SPAN, WITH_UNSIGNED, Place
from ingot.triton._types import Builtin, constexpr, dtype
from ingot.triton.tools import TensorDescriptor

Packer = Callable[[Any], bytes]

# By the names that PyTorch, NumPy and ml_dtypes give them.
_TYPE_NAMES = {
    **{f"int{bits}": f"i{bits}" for bits in (1, 8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    "bool": "i1",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
}


class Unusable(TypeError):
    """No kernel can take the value."""


class Placeholder(NamedTuple):
    """Stands for an aligned tensor of a PyTorch type, where a kernel is only compiled."""

    dtype: Any


_LASTING: dict[bytes, ctypes.Array[ctypes.c_char]] = {}


def lasting_address(content: bytes) -> int:
    """Of a copy that is never freed. Of two threads' copies, functools.cache could drop either."""
    if content not in _LASTING:
        _LASTING.setdefault(content, ctypes.create_string_buffer(content))
    return ctypes.addressof(_LASTING[content])


def _head(kind: int, text: str = "", place: Place = CPU, is_constant: bool = False) -> bytes:
    return _native.HEAD.pack(kind, is_constant, lasting_address(text.encode()), *place)


def pack_text(kind: int, text: str) -> bytes:
    return WITH_INTEGER.pack(_head(kind, text), 0)


def pack_function(handle: int) -> bytes:
    return WITH_UNSIGNED.pack(_head(_native.FUNCTION), handle)


def _pack_integer(value: Any, is_constant: bool = False) -> bytes:
    if not -(2**63) <= (value := int(value)) < 2**64:
        raise Unusable(f"{value} does not fit in 64 bits")
    if value >= 2**63:
        return WITH_UNSIGNED.pack(_head(_native.UNSIGNED, is_constant=is_constant), value)
    return WITH_INTEGER.pack(_head(_native.INTEGER, is_constant=is_constant), value)


def _pack_constant(value: Any) -> bytes:
    """Of a tl.constexpr's value, or a global."""
    if isinstance(value, tuple | list):
        return _pack_tuple(value, _pack_constant)
    if isinstance(value, bool):
        return WITH_INTEGER.pack(_head(_native.BOOL, is_constant=True), value)
    if isinstance(value, numbers.Integral):
        return _pack_integer(value, is_constant=True)
    if isinstance(value, numbers.Real):
        return WITH_REAL.pack(_head(_native.REAL, is_constant=True), value)
    return FULL.pack(value)


def _pack_tuple(items: Any, pack: Packer) -> bytes:
    return WITH_INTEGER.pack(_head(_native.TUPLE), len(items)) + b"".join(map(pack, items))


# --- Tensors ---


@functools.cache
def _place_of_device(device: Any) -> Place:
    if device.type not in ("cpu", "cuda"):
        raise Unusable(f"it is on {device}, and ingot runs on the CPU and on CUDA")
    return Place(DL_CUDA, device.index) if device.type == "cuda" else CPU


@functools.cache
def _pointer_head(element: Any, device: Any = None, is_read_only: bool = False) -> bytes:
    name = _TYPE_NAMES.get(str(element).removeprefix("torch."))
    if name is None:
        raise Unusable(f"kernels have no type for {element}")
    place = CPU if device is None else _place_of_device(device)
    return _head(_native.POINTER_KIND, name, place, is_read_only)


def _address_of(tensor: Any) -> int:
    if tensor.numel() > 0 and tensor.data_ptr() == 0:
        raise Unusable(f"this {type(tensor).__name__} has no memory of its own")
    return tensor.data_ptr()


def _span(shape: Iterable[int], strides: Iterable[int], item_bytes: int) -> tuple[int, int]:
    """From its lowest byte to past its highest. `strides` are in bytes."""
    if 0 in shape:
        return 0, 0
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches) + item_bytes


def _pack_tensor_quickly(tensor: Any) -> bytes:
    head = _pointer_head(tensor.dtype, tensor.device)
    return WITH_UNSIGNED.pack(head, tensor.data_ptr() or _address_of(tensor))


def _pack_tensor(tensor: Any) -> bytes:
    size = tensor.element_size()
    span = _span(tensor.shape, [stride * size for stride in tensor.stride()], size)
    return WITH_SPAN.pack(_pointer_head(tensor.dtype, tensor.device), _address_of(tensor), *span)


def _pack_array(array: Any) -> bytes:
    head = _pointer_head(array.dtype, None, not array.flags.writeable)
    span = _span(array.shape, array.strides, array.itemsize)
    return WITH_SPAN.pack(head, array.ctypes.data, *span)


def _derives_from(kind: type, module: str, name: str) -> bool:
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


def _is_tensor(kind: type) -> bool:
    return _derives_from(kind, "torch", "Tensor") or _derives_from(kind, "numpy", "ndarray")


is_tensor: Callable[[type], bool] = functools.cache(_is_tensor)


def place_of(values: Iterable[Any]) -> Place | None:
    """Of the first tensor. The library refuses those that lie elsewhere."""
    for value in values:
        kind = type(value)
        if is_tensor(kind):
            return _place_of_device(value.device) if hasattr(value, "data_ptr") else CPU
        if kind is TensorDescriptor:
            return place_of([value.base])
        if isinstance(value, tuple | list) and (place := place_of(value)) is not None:
            return place
    return None


# --- All values ---


class Packers(dict[type, Packer]):
    """By type. Each is found when it is first needed."""

    def __init__(self, pack_tensor: Packer, pack_integer: Packer):
        self._pack_tensor = pack_tensor
        self[int] = pack_integer
        self[bool] = functools.partial(WITH_INTEGER.pack, _head(_native.BOOL))
        self[float] = functools.partial(WITH_REAL.pack, _head(_native.REAL))
        none = pack_text(_native.NONE, "")
        self[types.NoneType] = lambda _: none
        self[str] = functools.cache(functools.partial(pack_text, _native.STRING))
        self[dtype] = functools.cache(
            lambda value: pack_text(_native.TYPE, _TYPE_NAMES.get(value.name, value.name))
        )
        self[constexpr] = lambda value: _pack_constant(value.value)
        self[Builtin] = lambda value: pack_text(_native.IMPORTED, value.full_name)
        self[TensorDescriptor] = lambda value: self.pack(value.as_tuple())
        self[Placeholder] = lambda value: WITH_UNSIGNED.pack(_pointer_head(value.dtype), 0)

    def __missing__(self, kind: type) -> Packer:
        self[kind] = self._find(kind)
        return self[kind]

    def _find(self, kind: type) -> Packer:
        if is_tensor(kind):
            return self._pack_tensor if hasattr(kind, "data_ptr") else _pack_array
        if _derives_from(kind, "numpy", "generic"):
            return lambda value: self.pack(value.item())
        if issubclass(kind, tuple | list):
            return lambda items: _pack_tuple(items, self.pack)
        if hasattr(kind, "pack_as_argument"):
            return kind.pack_as_argument
        for base in (int, float, str):
            if issubclass(kind, base):
                return self[base]
        raise Unusable(f"a kernel cannot take a value of type {kind.__name__}")

    def pack(self, value: Any) -> bytes:
        return self[type(value)](value)


# The first leaves out the spans of PyTorch's tensors, and raises struct.error past 63 bits.
QUICK = Packers(_pack_tensor_quickly, functools.partial(WITH_INTEGER.pack, _head(_native.INTEGER)))
FULL = Packers(_pack_tensor, _pack_integer)
