"""The product of two matrices with any strides, in fp16, bf16 or fp32, summed in fp32."""

import ingot.triton as triton
import ingot.triton.language as tl
import torch

CONFIGS = [
    triton.Config({"BLOCK_M": 128, "BLOCK_N": 256, "BLOCK_K": 64}, num_warps=8, num_stages=3),
    triton.Config({"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 64}, num_warps=8, num_stages=4),
    triton.Config({"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 64}, num_warps=4, num_stages=3),
    triton.Config({"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 32}, num_warps=4, num_stages=4),
]


@triton.jit
def grouped_place(program, block_rows, block_columns, GROUP: tl.constexpr):
    """Walks down GROUP rows of blocks before it moves right, so neighbours share cached inputs."""
    top = program // (GROUP * block_columns) * GROUP
    height = min(block_rows - top, GROUP)
    within = program % (GROUP * block_columns)
    return top + within % height, within // height


@triton.autotune(configs=CONFIGS, key=["M", "N", "K"])
@triton.jit
def matmul_kernel(
    a,
    b,
    out,
    M,
    N,
    K,
    a_row_stride,
    a_column_stride,
    b_row_stride,
    b_column_stride,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    down, across = grouped_place(tl.program_id(0), tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N), 8)
    rows = down * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = across * BLOCK_N + tl.arange(0, BLOCK_N)
    depths = tl.arange(0, BLOCK_K)
    # Rows and columns past the edge wrap around, and their results are not stored.
    a_block = a + (rows % M)[:, None] * a_row_stride + depths[None, :] * a_column_stride
    b_block = b + depths[:, None] * b_row_stride + (columns % N)[None, :] * b_column_stride

    total = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for step in range(tl.cdiv(K, BLOCK_K)):
        remaining = K - step * BLOCK_K
        left = tl.load(a_block, mask=depths[None, :] < remaining, other=0.0)
        right = tl.load(b_block, mask=depths[:, None] < remaining, other=0.0)
        total = tl.dot(left, right, total, input_precision="ieee")
        a_block += BLOCK_K * a_column_stride
        b_block += BLOCK_K * b_row_stride

    inside = (rows[:, None] < M) & (columns[None, :] < N)
    result = total.to(out.dtype.element_ty)
    tl.store(out + rows[:, None] * N + columns[None, :], result, mask=inside)


def matmul(a: torch.Tensor, b: torch.Tensor, config: triton.Config | None = None) -> torch.Tensor:
    """With no `config`, the fastest of CONFIGS is found for each size."""
    (m, k), n = a.shape, b.shape[1]
    out = a.new_empty(m, n)
    arguments = (a, b, out, m, n, k, *a.stride(), *b.stride())

    def grid(settings: dict[str, int]) -> tuple[int]:
        return (triton.cdiv(m, settings["BLOCK_M"]) * triton.cdiv(n, settings["BLOCK_N"]),)

    if config is None:
        matmul_kernel[grid](*arguments)
    else:
        matmul_kernel.fn[grid](*arguments, **config.all_kwargs())
    return out
