"""Stands in for `triton.tools.tensor_descriptor`."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

from ingot.triton._types import Builtin, constexpr

__path__: list[str] = []  # so that the module can be imported from it
tensor_descriptor = sys.modules[f"{__name__}.tensor_descriptor"] = sys.modules[__name__]

_MARK = Builtin("triton.tools.tensor_descriptor.TensorDescriptor")


@dataclasses.dataclass
class TensorDescriptor:
    """As an argument, it is what tl.make_tensor_descriptor would make in the kernel."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"

    @staticmethod
    def from_tensor(
        tensor: Any, block_shape: Sequence[int], padding: str = "zero"
    ) -> "TensorDescriptor":
        if hasattr(tensor, "stride"):
            strides = tensor.stride()
        else:
            strides = [stride // tensor.itemsize for stride in tensor.strides]
        return TensorDescriptor(tensor, tensor.shape, strides, block_shape, padding)

    def as_tuple(self) -> tuple[Any, ...]:
        block_shape = constexpr(tuple(self.block_shape))
        return _MARK, self.base, tuple(self.shape), tuple(self.strides), block_shape, self.padding
