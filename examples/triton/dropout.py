"""Dropout that keeps no mask: the same seed drops the same places of the gradient."""

import ingot.triton as triton
import ingot.triton.language as tl
import torch


@triton.jit
def dropout_kernel(x, out, count, rate, seed, BLOCK_SIZE: tl.constexpr):
    places = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    inside = places < count
    values = tl.load(x + places, mask=inside).to(tl.float32)
    is_kept = tl.rand(seed, places) >= rate
    tl.store(out + places, tl.where(is_kept, values / (1 - rate), 0.0), mask=inside)


def dropout(x: torch.Tensor, rate: float, seed: int) -> torch.Tensor:
    """Of a contiguous tensor."""
    out = torch.empty_like(x)
    count = x.numel()
    dropout_kernel[(triton.cdiv(count, 1024),)](x, out, count, rate, seed, BLOCK_SIZE=1024)
    return out
