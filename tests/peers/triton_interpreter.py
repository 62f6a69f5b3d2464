"""Fills the gaps between Triton's interpreter and compiled Triton, from NumPy and ml_dtypes.

Its rules for types, which the compiler shares, are left alone. As it comes, the interpreter:

- computes on the bits of bf16 as integers, and cuts fp32 down to bf16 without rounding;
- rounds to FP8 with no carry into the exponent;
- lets a NaN win `maximum` and `minimum`, and misreads the broadcast operands of atomics;
- fails on a sum that wraps, on `~` of an unsigned number, and on a broadcast comparison of floats;
- leaves float arguments as Python's, and has no libdevice or `map_elementwise`.
"""

import functools
from typing import Any

import ml_dtypes
import numpy as np
import triton.language as tl  # type: ignore[import-untyped]
from triton.language.extra import libdevice  # type: ignore[import-untyped]
from triton.runtime import interpreter  # type: ignore[import-untyped]

Builder, Handle = interpreter.InterpreterBuilder, interpreter.TensorHandle
stock_dtype = interpreter._get_np_dtype
stock_argument = interpreter._implicit_cvt
stock_binary = Builder.binary_op
stock_atomic = Builder.create_atomic_rmw
stock_total = interpreter.ReduceScanOpInterface.to_tensor
stock_call = interpreter.InterpretedFunction.__call__

FORMATS: dict[str, Any] = {
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "bf16": ml_dtypes.bfloat16,
    "fp16": np.float16,
    "fp32": np.float32,
    "fp64": np.float64,
}
NAMED_ALIKE = "tanh sinh cosh tan exp expm1 log1p log10 trunc rint fmod copysign isnan isinf"
LIBDEVICE: dict[str, Any] = {name: getattr(np, name) for name in NAMED_ALIKE.split()} | {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round": lambda x: np.trunc(x + np.copysign(np.float64(0.5), x)).astype(x.dtype),
    "pow": np.power,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "exp10": lambda x: 10**x,
    "rcp_rn": np.reciprocal,
    "fma_rn": lambda x, y, z: (x.astype(np.float64) * y + z).astype(x.dtype),
    "nearbyint": np.rint,
    "saturatef": lambda x: x.clip(0, 1),
    "fast_expf": np.exp,
    "fast_logf": np.log,
    "fast_dividef": np.divide,
    "int_as_float": lambda x: x.view(np.float32),
    "float_as_int": lambda x: x.view(np.int32),
    "float2int_rn": lambda x: np.rint(x).astype(np.int32),
    "float2int_rz": lambda x: np.trunc(x).astype(np.int32),
    "float2int_rd": lambda x: np.floor(x).astype(np.int32),
    "float2int_ru": lambda x: np.ceil(x).astype(np.int32),
    "llrint": lambda x: np.rint(x).astype(np.int64),
    "finitef": np.isfinite,
}


def numpy_dtype(dtype: Any) -> np.dtype:
    return np.dtype(ml_dtypes.bfloat16) if dtype.scalar == tl.bfloat16 else stock_dtype(dtype)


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


def argument(value: Any) -> Any:
    if isinstance(value, float):
        return interpreter.interpreter_semantic.scalar_constant(value, tl.float32)
    return stock_argument(value)


def binary(builder: Any, a: Any, b: Any, function: Any) -> Any:
    result = stock_binary(builder, a, b, function)
    return Handle(result.data, tl.int1) if result.data.dtype == bool else result


def atomic(builder: Any, operation: Any, *arguments: Any) -> Any:
    copies = (x.clone() if isinstance(x, Handle) else x for x in arguments)
    return stock_atomic(builder, operation, *copies)


def all_ones(builder: Any, dtype: Any) -> Any:
    return Handle(~np.zeros(1, numpy_dtype(dtype)), dtype.scalar)


def wrapped_total(operation: Any, total: Any, dtype: Any) -> Any:
    return stock_total(operation, np.asarray(total).astype(numpy_dtype(dtype)), dtype)


def elementwise(function: Any, *blocks: Any) -> Any:
    result = function(*(block.handle.data for block in blocks))
    dtype = tl.int1 if result.dtype == bool else getattr(tl, result.dtype.name)
    shape = blocks[0].shape
    return tl.tensor(Handle(result, dtype), tl.block_type(dtype, shape) if shape else dtype)


def map_elementwise(function: Any, *blocks: Any) -> Any:
    """Of vectors, to one result of the first one's type."""
    columns = [[wrapped_total(None, x, block.dtype) for x in block.handle.data] for block in blocks]
    results = [function(*scalars).handle.data for scalars in zip(*columns, strict=True)]
    return wrapped_total(None, np.concatenate(results), blocks[0].dtype)


def mend() -> None:
    interpreter._get_np_dtype = numpy_dtype
    interpreter._convert_float = convert
    interpreter._implicit_cvt = argument
    interpreter.ReduceScanOpInterface.to_tensor = wrapped_total
    Builder.binary_op = binary
    Builder.create_atomic_rmw = atomic
    Builder.get_bf16 = lambda _, value: Handle(np.array([value], FORMATS["bf16"]), tl.bfloat16)
    Builder.get_all_ones_value = all_ones
    Builder.create_maxnumf = lambda builder, a, b: binary(builder, a, b, np.fmax)
    Builder.create_minnumf = lambda builder, a, b: binary(builder, a, b, np.fmin)
    tl.map_elementwise = map_elementwise
    for name, function in LIBDEVICE.items():
        setattr(libdevice, name, functools.partial(elementwise, function))


@functools.cache
def patch_the_language_once() -> None:
    """Each call of a jit function would patch it anew, which is most of the interpreter's time."""
    seen_modules: set[str] = set()

    def call(function: Any, *arguments: Any, **keywords: Any) -> Any:
        if function.fn.__module__ in seen_modules:
            return function.rewrite()(*arguments, **keywords)
        seen_modules.add(function.fn.__module__)
        return stock_call(function, *arguments, **keywords)

    interpreter.InterpretedFunction.__call__ = call
