"""Holds reductions, scans, changes of shape and `dot` to real Triton.

The shapes run from less than a warp to many vectors for each thread, to try a GPU's layouts.
"""

import math

import pytest
import torch
from triton_probe import any_bits, near, same, whole_numbers

# Each with a number of warps.
SHAPES = [
    ((2,), 4),
    ((4096,), 4),
    ((4, 4), 2),
    ((64, 64), 8),
    ((256, 2), 1),
    ((2, 8, 4), 4),
    ((8, 4, 128), 2),
]

COMBINERS = """
    @triton.jit
    def either(a, b):
        return a | b

    @triton.jit
    def widen(low, high, other_low, other_high):
        return tl.minimum(low, other_low), tl.maximum(high, other_high)

    @triton.jit
    def larger_in_size(a, b):
        if a * a > b * b or (a * a == b * b and a > b):
            result = a
        else:
            result = b
        return result

    @triton.jit
    def compose(scale, shift, next_scale, next_shift):
        return scale * next_scale, shift * next_scale + next_shift
"""


def listed(numbers):
    return ", ".join(map(str, numbers))


@pytest.mark.parametrize(("shape", "warps"), SHAPES, ids=str)
def test_reductions_and_scans_along_each_axis(probe, shape, warps):
    size = math.prod(shape)
    along_an_axis = [
        "tl.sum(x, {0})",
        "x - tl.max(x, axis={0}, keep_dims=True)",
        "tl.min(n, {0})",
        "tl.argmax(x, {0})",
        "tl.cumsum(x, {0})",
        "tl.cumsum(n, {0}, reverse=True)",
    ]
    probe(
        f"x, n = block(reals, {listed(shape)}), block(integers, {listed(shape)})",
        *(same(*(text.format(axis) for text in along_an_axis)) for axis in range(len(shape))),
        same("tl.sum(x)", "tl.max(n)", "tl.cumprod(n | 1, -1)", "x.min()"),
        reals=whole_numbers(size, 50),
        integers=any_bits(size + 6, "int32"),
        warps=warps,
        largest=size,
    )


def test_reductions_of_each_type(probe):
    types = ["int1", "int8", "uint8", "int16", "uint32", "int64", "float16", "bfloat16", "float64"]
    forms = ["tl.sum({}, 1)", "tl.max({}, 0)", "tl.cumsum({}, 1)"]
    probe(
        "x = block(values, 4, 32)",
        same(*(form.format(f"x.to(tl.{name})") for name in types for form in forms)),
        "lowest, place = tl.min(x, 1, return_indices=True)",
        same("lowest", "place", "tl.argmin(x, 0, keep_dims=True)", "tl.min(x.to(tl.uint64), 1)"),
        same("tl.sum(x.to(tl.int8), 0, dtype=tl.int64)", "tl.sum(x, keep_dims=True)"),
        # Blocks that are the same along the axis, or have one element there.
        same("tl.sum(tl.full([8, 64], 3, tl.int32), 1)", "tl.sum(places(16)[:, None], 1)"),
        same("tl.cumsum(tl.broadcast_to(places(4)[:, None], 4, 32), 1)", "tl.sum(places(1), 0)"),
        near("tl.softmax(x.to(tl.float32), 0)", "tl.sum(tl.abs(block(reals, 1024)), 0)"),
        values=whole_numbers(128, 6, "int32"),
        reals=torch.randn(1024),
    )


@pytest.mark.parametrize(("shape", "warps"), [((128,), 2), ((2, 8, 4), 4)], ids=str)
def test_functions_that_combine(probe, shape, warps):
    along_an_axis = """
        low, high = tl.reduce((x, x + 1), {0}, widen)
        scale, shift = tl.associative_scan((n | 1, n >> 9), {0}, compose, reverse={0} == 1)
        same(low * 1000 + high)
        same(scale ^ shift)
        same(tl.reduce(1 << (n & 31), {0}, either, keep_dims=True))
    """
    probe(
        f"x, n = block(reals, {listed(shape)}), block(integers, {listed(shape)})",
        *(along_an_axis.format(axis) for axis in range(len(shape))),
        same("tl.xor_sum(n, 0)", "tl.reduce(n & 0x1111, None, either)"),
        same("tl.associative_scan(n & (n >> 3) & (n >> 7), 0, either)"),
        same("tl.reduce(x, 0, larger_in_size)", "tl.reduce_or(n & (n >> 1) & 0xF0F, 0)"),
        helpers=COMBINERS,
        reals=whole_numbers(128, 99),
        integers=any_bits(128, "int32"),
        warps=warps,
    )


def test_sorting_and_counting(probe):
    probe(
        same("tl.sort(block(reals, 64))", "tl.sort(block(integers, 4, 8), descending=True)"),
        same("tl.topk(block(reals, 2, 16), 4)", "tl.flip(block(integers, 4, 8), 0)"),
        same("tl.flip(block(reals, 64).to(tl.float16), 0)", "tl.flip(block(reals, 2, 2, 8), 2)"),
        same("tl.histogram(block(integers, 512) & 31, 32)"),
        same("tl.histogram(block(integers, 64) & 7, 8, mask=block(reals, 64) > 0)"),
        same("tl.bitonic_merge(tl.abs(places(16) * 3 - 20))"),
        reals=whole_numbers(64, 40),
        integers=any_bits(512, "int32"),
        warps=1,
    )


@pytest.mark.parametrize(
    ("a", "b", "c", "name", "warps"),
    [(2, 4, 2, "int64", 4), (8, 16, 32, "float16", 4), (64, 2, 8, "float32", 1)],
)
def test_changes_of_shape(probe, a, b, c, name, warps):
    probe(
        # The scan makes values that cannot just be loaded again in another order.
        "x = tl.cumsum(block(values, A, B, C), 1).to(values.dtype.element_ty)",
        "matrix, line = x.reshape(A * B, C), tl.ravel(x)",
        same("tl.permute(x, (2, 0, 1))", "x.permute(1, 0, 2)", "tl.trans(x, 2, 1, 0)", "line"),
        same("matrix.T", "tl.trans(matrix).reshape(A, B * C)", "tl.reshape(line, [C, A, B])"),
        same("tl.trans(block(values, B, C)) + tl.sum(x, 0).T"),
        same("matrix.reshape(C, A * B) + matrix.T"),
        "row, column = tl.max(matrix, 0), tl.sum(x.reshape(A, B * C), 1)",
        same("column[:, None] - row[None, :]", "row[:, None] * tl.expand_dims(row, 0)", "x + row"),
        same("tl.expand_dims(row, (0, 2))", "tl.broadcast_to(column[:, None, None], A, 2, C)"),
        "wide, tall = tl.broadcast(row[None, :], column[:, None])",
        "even, odd = tl.split(matrix.reshape(A * B, C // 2, 2))",
        same("wide", "tall", "even - odd", "tl.join(odd, even)", "tl.interleave(odd, even)"),
        same("tl.join(tl.sum(row), tl.max(row))", "tl.sum(tl.cat(row, row * 2, can_reorder=True))"),
        "picks = block(indices, A * B, C)",
        same("tl.gather(matrix, picks % C, 1)", "tl.gather(matrix, picks % (A * B), 0)"),
        same("tl.sum(tl.view(x, B, A * C))", "tl.sum(line, 0, keep_dims=True).item()"),
        same("tl.gather(line, block(indices, 8) % (A * B * C), 0)", "(matrix > 0).T"),
        same("tl.load(tl.trans(values + places(B, C)))"),
        same("tl.load((values + places(B * C)).reshape(C, B))"),
        values=whole_numbers(a * b * c, 9, name),
        indices=torch.randint(10000, [a * b * c], dtype=torch.int32),
        A=a,
        B=b,
        C=c,
        warps=warps,
        largest=a * b * c,
    )


@pytest.mark.parametrize(
    ("m", "n", "k", "name", "warps"),
    [
        (16, 16, 16, "float16", 1),
        (16, 32, 16, "float32", 8),
        (32, 16, 128, "bfloat16", 4),
        (64, 64, 32, "bfloat16", 4),
        (64, 32, 64, "float32", 4),
        (128, 256, 64, "float16", 8),
    ],
)
def test_dots_of_operands_from_anywhere(probe, m, n, k, name, warps):
    probe(
        """
        a, b = block(left, M, K), block(right, K, N)
        a_by_columns = tl.load(left + places(M)[:, None] + places(K)[None, :] * M)
        b_by_columns = tl.load(right + places(K)[:, None] + places(N)[None, :] * K)
        product = tl.dot(a, b)
        same(product)
        same(tl.dot(a_by_columns, b_by_columns, product * 2))
        same(tl.dot(tl.trans(block(left, K, M)), block(right, N, K).T) + block(right, N)[None, :])
        same(tl.max(product, 0) + tl.sum(product, 0))
        same(tl.argmax(product, 1) + tl.sum(product, 1))
        """,
        """
        unaligned = tl.load(left + 1 + places(M, K), mask=places(K)[None, :] < depth, other=1.0)
        same(tl.dot(unaligned, tl.where(b > 0, b, b * 2)).to(a.dtype))
        signs = tl.clamp(product, -2.0, 2.0).to(a.dtype)
        same(tl.dot(signs, tl.trans(b)))
        same(tl.dot(tl.trans(a), signs).T)
        same(tl.dot(tl.trans(signs), a))
        """
        if m < 128
        else "",
        left=whole_numbers(m * k + 1, 4, name),
        right=whole_numbers(k * n, 4, name),
        depth=k - 3,
        M=m,
        N=n,
        K=k,
        warps=warps,
        largest=max(m * n, n * k, m * k),
    )


def test_dots_in_each_precision(probe):
    probe(
        "a, b = block(small, 32, 32), block(small + 1024, 32, 32)",
        same("tl.dot(a.to(tl.int8) * 41, b.to(tl.int8) * 37)"),
        same("tl.dot(a.to(tl.float16), b.to(tl.float16), out_dtype=tl.float16)"),
        same(*(f"tl.dot(a.to(tl.{name}), b.to(tl.{name}))" for name in ["float8e4nv", "float8e5"])),
        same("tl.dot(a, b, input_precision='tf32')", "tl.dot(a, b, allow_tf32=False)"),
        "x, y = block(reals, 16, 32), block(reals + 512, 32, 16)",
        near(*(f"tl.dot(x, y, input_precision='{name}')" for name in ["ieee", "tf32x3"])),
        near("tl.dot(x.to(tl.float64), y.to(tl.float64), out_dtype=tl.float64)"),
        near("tl.dot(x.to(tl.float16), y.to(tl.float16))"),
        same("tl.dot(block(small, 2, 16, 32), block(small, 2, 32, 16))"),
        "batch = block(small, 4, 16, 16).to(tl.bfloat16)",
        same("tl.dot(batch, tl.permute(batch, 0, 2, 1))"),
        small=whole_numbers(2048, 3),
        reals=torch.randn(1024) / 4,
    )


@pytest.mark.parametrize(("size", "depth", "warps"), [(64, 176, 4), (32, 75, 2)])
def test_dots_in_loops(probe, size, depth, warps):
    probe(
        """
        across, down = places(32)[None, :], places(32)[:, None]
        a_block = left + places(SIZE)[:, None] * depth + across
        b_block = right + places(32, SIZE)
        total = tl.zeros([SIZE, SIZE], tl.float32)
        for start in range(0, depth, 32):
            a = tl.load(a_block, mask=across < depth - start, other=0.0)
            b = tl.load(b_block, mask=down < depth - start, other=0.0)
            total += tl.dot(a, b)
            a_block += 32
            b_block += 32 * SIZE
        same(total)

        fixed = block(left, SIZE, 32)
        column_sums = tl.zeros([SIZE], tl.float32)
        for count in range(tl.program_id(0) + 1):
            # No turn, one turn, and fewer turns than a pipeline has stages.
            for step in tl.range(count, num_stages=3):
                b = block(right + step * 32 * SIZE, 32, SIZE)
                column_sums += tl.sum(b.to(tl.float32), 0)
                total = tl.dot(fixed, b, total)
                if step == 1:
                    total = tl.maximum(total, 0.0)
        same(total + column_sums[None, :])

        state = block(right, SIZE, SIZE)
        turn = 0
        while turn < 2:
            state = (tl.dot(state, state).to(tl.int32) % 3).to(tl.float16)
            turn += 1
        same(state)
        """,
        left=whole_numbers(size * depth, 3, "float16"),
        right=whole_numbers(size * 192, 3, "float16"),
        depth=depth,
        SIZE=size,
        grid=(3,),
        warps=warps,
        largest=size * size,
    )


def test_a_barrier_keeps_factors_from_being_loaded_early(probe):
    """Each turn multiplies what the one before has stored through another argument."""
    probe(
        """
        target = weights + (states.to(tl.int64) - weights.to(tl.int64)) // 2
        for step in tl.range(3, num_stages=1):
            x = tl.dot(block(states + step * 256, 16, 16), block(weights, 16, 16))
            tl.store(target + (step + 1) * 256 + places(16, 16), x.to(tl.int32) % 3)
            tl.debug_barrier()
        """,
        states=whole_numbers(1024, 2, "float16"),
        weights=whole_numbers(256, 2, "float16"),
        warps=1,
    )
