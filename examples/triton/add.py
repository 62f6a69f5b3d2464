"""Adds two vectors."""

import ingot.triton as triton
import ingot.triton.language as tl
import torch


@triton.jit
def add_kernel(x, y, out, count, BLOCK_SIZE: tl.constexpr):
    places = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    inside = places < count
    total = tl.load(x + places, mask=inside) + tl.load(y + places, mask=inside)
    tl.store(out + places, total, mask=inside)


def add(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """Of contiguous tensors of one shape."""
    out = torch.empty_like(x)
    count = x.numel()
    add_kernel[(triton.cdiv(count, 1024),)](x, y, out, count, BLOCK_SIZE=1024)
    return out
