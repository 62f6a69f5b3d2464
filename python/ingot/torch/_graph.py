"""Builds one of libingot's graphs for tensors of PyTorch's."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch

from ingot import _library
from ingot._library import Handle, library, string_array
from ingot.torch._autocast import Arithmetic

Normalization = Literal["LayerNorm", "RMSNorm"]

_FLOATS = {torch.float32: _library.FLOAT32, torch.bfloat16: _library.BFLOAT16}


class Limits(NamedTuple):
    """The most that a program's batches may have."""

    tokens: int
    sequences: int
    longest: int


class Operand(NamedTuple):
    """What a program depends on of a tensor. An input's shape is its last axis alone."""

    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    has_gradient: bool


class Value(NamedTuple):
    """A matrix with a row for each token."""

    handle: Handle
    dtype: torch.dtype
    columns: int


def _float_type(operand: Operand) -> int:
    if operand.dtype not in _FLOATS:
        raise TypeError(f"{operand.name} holds {operand.dtype}; ingot takes float32 and bfloat16")
    return _FLOATS[operand.dtype]


class Graph:
    """A layer named `name` takes its sizes and type from the operands `name`.weight and .bias."""

    def __init__(self, limits: Limits, operands: Mapping[str, Operand], arithmetic: Arithmetic):
        self.handle = library().ingot_graph_create(*limits)
        self._operands = operands
        self._casts = arithmetic.casts
        layers = [name.removesuffix(".weight") for name in operands if name.endswith(".weight")]
        kept = [name for name in layers if name.split(".")[-1] in arithmetic.bf16_layers]
        self.call("set_precision", (arithmetic.recipe or "bf16").encode(), string_array(kept))

    def close(self) -> None:
        self.call("graph_free")

    def call(self, function: str, *arguments: object) -> Any:
        return getattr(library(), f"ingot_{function}")(self.handle, *arguments)

    def has(self, layer: str) -> bool:
        return f"{layer}.weight" in self._operands

    def input(self, name: str) -> Value:
        operand = self._operands[name]
        handle = self.call("input", name.encode(), _float_type(operand), operand.shape[0])
        return Value(handle, operand.dtype, operand.shape[0])

    def indices(self, name: str) -> Value:
        return Value(self.call("input", name.encode(), _library.INT32, 1), torch.int32, 1)

    def cast(self, x: Value, dtype: torch.dtype) -> Value:
        return Value(self.call("cast", x.handle, _FLOATS[dtype]), dtype, x.columns)

    def _factor(self, x: Value) -> Value:
        return self.cast(x, torch.bfloat16) if self._casts else x

    def _weight(self, layer: str, rank: int, columns: int) -> Operand:
        weight = self._operands[f"{layer}.weight"]
        if len(weight.shape) != rank or weight.shape[-1] != columns:
            raise ValueError(
                f"the input has {columns} features, "
                f"and {weight.name} the shape {list(weight.shape)}"
            )
        return weight

    def linear(self, name: str, x: Value) -> Value:
        weight = self._weight(name, 2, x.columns)
        stored = _float_type(weight)
        if x.dtype != weight.dtype and not self._casts:
            raise TypeError(
                f"the input holds {x.dtype}, and {weight.name} {weight.dtype}: "
                "convert one, or use autocast"
            )
        x = self._factor(x)
        features = weight.shape[0]
        has_bias = f"{name}.bias" in self._operands
        handle = self.call("linear", name.encode(), x.handle, features, has_bias, stored)
        return Value(handle, x.dtype, features)

    def norm(self, kind: Normalization, name: str, x: Value, eps: float, size: int = 0) -> Value:
        """Of each run of `size` columns, or else of the whole row."""
        size = size or x.columns
        stored = _float_type(self._weight(name, 1, size))
        function = "rms_norm" if kind == "RMSNorm" else "layer_norm"
        return x._replace(handle=self.call(function, name.encode(), x.handle, size, eps, stored))

    def rope(self, x: Value, positions: Value, frequencies: Sequence[float], gain: float) -> Value:
        table = (ctypes.c_float * len(frequencies))(*frequencies)
        handle = self.call("rope", x.handle, positions.handle, 2 * len(table), table, gain)
        return x._replace(handle=handle)

    def attention(
        self, heads: Sequence[Value], size: int, scale: float, causal: bool, window: int
    ) -> Value:
        """`heads` are the queries, keys and values."""
        query, key, value = map(self._factor, heads)
        if not query.dtype == key.dtype == value.dtype:
            raise TypeError(f"query, key and value hold {query.dtype}, {key.dtype}, {value.dtype}")
        handles = (query.handle, key.handle, value.handle)
        return query._replace(handle=self.call("attention", *handles, size, scale, causal, window))

    def cross_entropy(self, logits: Value, targets: Value) -> Value:
        return Value(self.call("cross_entropy", logits.handle, targets.handle), torch.float32, 1)

    def gelu(self, x: Value) -> Value:
        return x._replace(handle=self.call("gelu", x.handle))

    def swiglu(self, gate: Value, up: Value) -> Value:
        return gate._replace(handle=self.call("swiglu", gate.handle, up.handle))

    def add_residual(self, stream: Value, branch: Value) -> Value:
        addend = self.cast(branch, stream.dtype)
        return stream._replace(handle=self.call("add", stream.handle, addend.handle))

    def halves(self, x: Value) -> tuple[Value, Value]:
        half = x.columns // 2
        first, second = (self.call("columns", x.handle, start, half) for start in (0, half))
        return Value(first, x.dtype, half), Value(second, x.dtype, half)
