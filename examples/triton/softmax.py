"""Softmax of each row. A program holds a whole row, so that memory is read once."""

import ingot.triton as triton
import ingot.triton.language as tl
import torch


@triton.jit
def softmax_kernel(x, out, row_stride, width, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK_SIZE)
    inside = columns < width
    scores = tl.load(x + row * row_stride + columns, mask=inside, other=-float("inf"))
    scores = scores.to(tl.float32)
    weights = tl.exp(scores - tl.max(scores, axis=0))
    tl.store(out + row * width + columns, weights / tl.sum(weights, axis=0), mask=inside)


def softmax(x: torch.Tensor) -> torch.Tensor:
    """Of a matrix whose rows are contiguous."""
    rows, width = x.shape
    out = x.new_empty(rows, width)
    block = triton.next_power_of_2(width)
    warps = min(max(block // 512, 1), 16)
    softmax_kernel[(rows,)](x, out, x.stride(0), width, BLOCK_SIZE=block, num_warps=warps)
    return out
