"""Layer norm of the rows of a contiguous matrix, forward and backward."""

import ingot.triton as triton
import ingot.triton.language as tl
import torch
from torch import Tensor


@triton.jit
def forward_kernel(x, weight, bias, out, means, scales, width, epsilon, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK_SIZE)
    inside = columns < width
    values = tl.load(x + row * width + columns, mask=inside, other=0.0).to(tl.float32)
    mean = tl.sum(values, axis=0) / width
    centred = tl.where(inside, values - mean, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, axis=0) / width + epsilon)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)
    gain = tl.load(weight + columns, mask=inside)
    shift = tl.load(bias + columns, mask=inside)
    tl.store(out + row * width + columns, centred * scale * gain + shift, mask=inside)


@triton.jit
def backward_kernel(
    d_out, x, weight, means, scales, d_x, d_weight, d_bias, rows, width, BLOCK_SIZE: tl.constexpr
):
    """A program sums the weights' gradients over many rows, and so adds to memory only once."""
    columns = tl.arange(0, BLOCK_SIZE)
    inside = columns < width
    gain = tl.load(weight + columns, mask=inside, other=0.0).to(tl.float32)
    weight_total = tl.zeros([BLOCK_SIZE], tl.float32)
    bias_total = tl.zeros([BLOCK_SIZE], tl.float32)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        places = tl.cast(row, tl.int64) * width + columns
        values = tl.load(x + places, mask=inside, other=0.0).to(tl.float32)
        gradient = tl.load(d_out + places, mask=inside, other=0.0).to(tl.float32)
        scale = tl.load(scales + row)
        normal = (values - tl.load(means + row)) * scale
        d_normal = gradient * gain
        slope = tl.sum(d_normal * normal, axis=0) / width
        level = tl.sum(d_normal, axis=0) / width
        tl.store(d_x + places, (d_normal - normal * slope - level) * scale, mask=inside)
        weight_total += gradient * normal
        bias_total += gradient
    tl.atomic_add(d_weight + columns, weight_total, mask=inside, sem="relaxed")
    tl.atomic_add(d_bias + columns, bias_total, mask=inside, sem="relaxed")


def row_settings(width: int) -> dict[str, int]:
    block = triton.next_power_of_2(width)
    return {"BLOCK_SIZE": block, "num_warps": min(max(block // 512, 1), 16)}


def processor_count(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).multi_processor_count
    return torch.get_num_threads()


def forward(
    x: Tensor, weight: Tensor, bias: Tensor, epsilon: float = 1e-5
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, and each row's mean and reciprocal deviation, which `backward` needs."""
    rows, width = x.shape
    out = torch.empty_like(x)
    means = x.new_empty(rows, dtype=torch.float32)
    scales = torch.empty_like(means)
    settings = row_settings(width)
    forward_kernel[(rows,)](x, weight, bias, out, means, scales, width, epsilon, **settings)
    return out, means, scales


def backward(
    d_out: Tensor, x: Tensor, weight: Tensor, means: Tensor, scales: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of x, and in fp32 those of the weight and the bias."""
    rows, width = x.shape
    d_x = torch.empty_like(x)
    d_weight, d_bias = x.new_zeros(2, width, dtype=torch.float32)
    programs = min(rows, 4 * processor_count(x.device))
    backward_kernel[(programs,)](
        d_out, x, weight, means, scales, d_x, d_weight, d_bias, rows, width, **row_settings(width)
    )
    return d_x, d_weight, d_bias
