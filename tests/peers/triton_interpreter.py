"""Fills the gaps between Triton's interpreter and compiled Triton, from NumPy and ml_dtypes.

As it comes, it computes on the bits of bf16 as integers, cuts fp32 down to bf16 without rounding,
rounds to FP8 with no carry into the exponent, leaves float arguments as Python's, and has no
libdevice. Its rules for types, which it shares with the compiler, are left alone.
"""

import functools
from typing import Any

import ml_dtypes
import numpy as np
import triton.language as tl  # type: ignore[import-untyped]
from triton.language.extra import libdevice  # type: ignore[import-untyped]
from triton.runtime import interpreter  # type: ignore[import-untyped]

FORMATS: dict[str, Any] = {
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "bf16": ml_dtypes.bfloat16,
    "fp16": np.float16,
    "fp32": np.float32,
    "fp64": np.float64,
}
LIBDEVICE: dict[str, Any] = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round": lambda x: np.trunc(x + np.copysign(np.float64(0.5), x)),
    "pow": np.power,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
} | {
    name: getattr(np, name)
    for name in [
        "tanh",
        "sinh",
        "cosh",
        "tan",
        "exp",
        "expm1",
        "log",
        "log1p",
        "log10",
        "sqrt",
        "trunc",
        "rint",
        "fmod",
        "copysign",
    ]
}


def convert(data: np.ndarray, source: Any, target: Any, rounding: Any) -> np.ndarray:
    values = data.view(FORMATS[source.name]).astype(np.float64)
    kind = FORMATS[target.name]
    if target.is_fp8():  # a GPU's conversion saturates
        largest = float(ml_dtypes.finfo(kind).max)
        values = values.clip(-largest, largest)
    rounded = values.astype(kind)
    if rounding is not None and rounding.name == "RTZ":
        went_out = np.abs(rounded.astype(np.float64)) > np.abs(values)
        rounded = (rounded.view(f"u{rounded.itemsize}") - went_out).view(kind)
    return rounded


def bf16_constant(builder: Any, value: float) -> Any:
    return interpreter.TensorHandle(np.array([value], ml_dtypes.bfloat16), tl.bfloat16)


def elementwise(function: Any, *blocks: Any) -> Any:
    data = [block.handle.data for block in blocks]
    handle = interpreter.TensorHandle(function(*data).astype(data[0].dtype), blocks[0].dtype)
    return tl.tensor(handle, blocks[0].type)


@functools.cache
def mend() -> None:
    stock_dtype = interpreter._get_np_dtype
    stock_argument = interpreter._implicit_cvt

    def numpy_dtype(dtype: Any) -> np.dtype:
        return np.dtype(ml_dtypes.bfloat16) if dtype.scalar == tl.bfloat16 else stock_dtype(dtype)

    def argument(value: Any) -> Any:
        if isinstance(value, float):
            return interpreter.interpreter_semantic.scalar_constant(value, tl.float32)
        return stock_argument(value)

    interpreter._get_np_dtype = numpy_dtype
    interpreter._implicit_cvt = argument
    interpreter._convert_float = convert
    interpreter.InterpreterBuilder.get_bf16 = bf16_constant
    for name, function in LIBDEVICE.items():
        setattr(libdevice, name, functools.partial(elementwise, function))


@functools.cache
def patch_the_language_once() -> None:
    """Each call of a jit function would patch it anew, which is most of the interpreter's time."""
    stock_call = interpreter.InterpretedFunction.__call__
    seen_modules: set[str] = set()

    def call(function: Any, *arguments: Any, **keywords: Any) -> Any:
        if function.fn.__module__ in seen_modules:
            return function.rewrite()(*arguments, **keywords)
        seen_modules.add(function.fn.__module__)
        return stock_call(function, *arguments, **keywords)

    interpreter.InterpretedFunction.__call__ = call
