"""Gives Triton's interpreter the bf16 and FP8 of compiled Triton, by way of ml_dtypes.

As it comes, it adds and multiplies the bits of bf16 as integers, cuts fp32 down to bf16 without
rounding, and rounds to FP8 with no carry into the exponent. Its rules for types are left alone.
"""

import functools
from typing import Any

import ml_dtypes
import numpy as np
import triton.language as tl  # type: ignore[import-untyped]
from triton.runtime import interpreter  # type: ignore[import-untyped]

FORMATS: dict[str, Any] = {
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "bf16": ml_dtypes.bfloat16,
    "fp16": np.float16,
    "fp32": np.float32,
    "fp64": np.float64,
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


@functools.cache
def mend_narrow_floats() -> None:
    stock_dtype = interpreter._get_np_dtype

    def numpy_dtype(dtype: Any) -> np.dtype:
        is_bf16 = dtype.scalar == tl.bfloat16
        return np.dtype(ml_dtypes.bfloat16) if is_bf16 else stock_dtype(dtype)

    interpreter._get_np_dtype = numpy_dtype
    interpreter._convert_float = convert
    interpreter.InterpreterBuilder.get_bf16 = bf16_constant
