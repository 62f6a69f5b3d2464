"""Holds control flow, calls, pointers and atomics to real Triton."""

import pytest
import torch
from triton_probe import any_bits, whole_numbers

CALLED = """
    OFFSET = tl.constexpr(5)

    @triton.constexpr_function
    def doubled(number):
        return 2 * number

    @triton.jit
    def total_of(first, others):
        for index in tl.static_range(len(others)):
            first += others[index]
        return first

    @triton.jit
    def leak(x, slope):
        if x < 0:
            return x * slope
        return x

    @triton.jit
    def scaled(x, factor=2, NEGATE: tl.constexpr = False):
        if NEGATE:
            return -x * factor
        else:
            return x * factor + OFFSET

    @triton.jit
    def ordered(a, b):
        if tl.sum(a) < tl.sum(b):
            return a, b
        return b, a

    @triton.jit
    def sign(n):
        if n < 0:
            return -1
        elif n == 0:
            return 0
        return 1

    @triton.jit
    def apply(FUNCTION: tl.constexpr, pair, bias):
        result = FUNCTION(pair[0]) + pair[1]
        if bias is not None:
            result += tl.load(bias)
        return result

    @triton.jit
    def power(x, N: tl.constexpr):
        if N == 0:
            return tl.full(x.shape, 1, x.dtype)
        else:
            return x * power(x, N - 1)

    @triton.jit
    def mark(pointer, n):
        if n == 2:
            return
        tl.store(pointer + n, n + 100)
"""


@pytest.mark.parametrize(("size", "warps"), [(4, 4), (1024, 2)])
def test_branches_and_loops(probe, size, warps):
    probe(
        """
        program = tl.program_id(0)
        x = block(values + program * SIZE, SIZE)
        if program == 0:
            y, count = x + 1, program + 10
        elif program % 2 == 1 and tl.max(x) > 0:
            y, count = -x, program
            if program > 2 or not (limit > 0):
                y *= 3
        else:
            y, count = tl.cumsum(x, 0), -program
        same(y + count)
        same(x if program < 2 else y)

        older, newer = x, y
        for step in range(program):
            older, newer = newer, older + newer * step
        same(older - newer * 3)

        trace = 0
        for i in range(limit, -4, -3):
            for j in tl.range(program, i, program + 1):
                trace = trace * 3 + j
                if j % 4 == 0:
                    x ^= trace
        same(x + trace)

        for index in tl.static_range(1, 7, 2):
            if index == 3:
                x += tl.sum(places(index + 1))
            else:
                x = x * index
        same(x)

        left, turns = tl.abs(y) + program, 0
        while tl.max(left) > 3:
            left = tl.where(left % 2 == 0, left // 2, left - 1)
            turns += 1
        same(left * 100 + turns)

        far = tl.zeros((), tl.int64)
        for position in range(start, start + 3 * program, 2):
            far += position
        same(far)

        if program == 3:
            return
        same(x + 1)
        if program > 0:
            if tl.sum(y) % 2 == 0:
                tl.store(marks + program, turns)
                return
            x = x * 2
        same(x + 2)
        """,
        values=whole_numbers(6 * size, 99, "int32"),
        marks=torch.zeros(6, dtype=torch.int32),
        limit=11,
        start=2**33,
        SIZE=size,
        grid=(6,),
        warps=warps,
    )


def test_calls_tuples_and_constants(probe):
    probe(
        """
        program = tl.program_id(0) + 2 * tl.program_id(1) + 6 * tl.program_id(2)
        same(tl.num_programs(0) * 100 + tl.num_programs(1) * 10 + tl.num_programs(axis=2))
        x, y = block(values + program, 32), block(pair[0] + pair[1], 32)
        same(scaled(x) + scaled(y, NEGATE=True, factor=program) + scaled(x, 0.5))
        low, high = ordered(x, y)
        same(low * 2 + high + sign(program - 4))
        same(apply(scaled, (x, y), None) + apply(scaled, (y, 1), values))
        same(apply(scaled, (x, x), absent))
        same(power(x, 3))
        mark(marks, program)

        both = (x, (y, program))
        first, inner = both
        second, third = inner
        same(first - second + third + both[1][0] + len(both))
        HALF: tl.constexpr = x.shape[0] // 2
        tl.static_assert(HALF == 16 and x.numel == 32, "a block of 32")
        same(places(HALF if MODE == "half" else 3 * HALF))
        if MODE != "half" or x.dtype != tl.float32:
            tl.static_assert(False, "a branch that is not taken is not compiled")
        if x.dtype.is_floating() and not values.dtype.element_ty.is_int():
            same(x.to(tl.float16) * x.dtype.primitive_bitwidth)
        row, column = tl.swizzle2d(program // 3, program % 3, 4, 3, 3)
        same(row * 10 + column)
        same(places(doubled(HALF)) + total_of(x, [item * 3 for item in (x, y)]))
        same(tl.map_elementwise(leak, x, y))
        tl.device_assert(program < 12, "the grid has 12 programs")
        assert program >= 0

        # Pointers that are kept in memory.
        tl.store(table + program, (values + program).to(tl.int64))
        tl.debug_barrier()
        found = tl.load(table + program).to(tl.pointer_type(tl.float32))
        same(block(found, 32) + (found.to(tl.int64) - values.to(tl.int64)))
        tl.debug_barrier()
        tl.store(table + program, 0)
        """,
        helpers=CALLED,
        values=whole_numbers(64, 9),
        pair=(whole_numbers(64, 9), 7),
        absent=None,
        table=torch.zeros(12, dtype=torch.int64),
        marks=torch.zeros(12, dtype=torch.int32),
        MODE="half",
        grid=(2, 3, 2),
    )


@pytest.mark.parametrize(
    ("rows", "columns", "stride", "width", "skipped", "name", "warps"),
    [
        (2, 4, 7, 3, 0, "float64", 4),
        (16, 128, 144, 112, 0, "bfloat16", 4),
        (16, 128, 144, 101, 0, "int8", 1),
        (64, 16, 32, 16, 1, "float32", 2),  # all is aligned but the pointer
    ],
)
def test_loads_and_stores(probe, rows, columns, stride, width, skipped, name, warps):
    count = 4 * rows * stride
    probe(
        """
        down, across = places(ROWS)[:, None], places(COLUMNS)[None, :]
        offsets = down * stride + across
        inside = (across < width) & (down < ROWS - 1)
        x = tl.load(source + offsets, mask=inside, other=-3)
        same(x)
        same(tl.load(source + offsets - 2, mask=across >= 2, other=x))
        same(tl.load(source + offsets, mask=across <= width, other=0, eviction_policy="evict_last"))
        same(tl.load(source + offsets, mask=x > 0, other=1, cache_modifier=".cg"))
        same(tl.load(source + offsets, mask=width < 0, other=2))
        same(tl.load(source + down * stride + (across + 16) % width))
        same(tl.load(source + down + across * 2) + tl.load(source + stride + width - across // 2))
        same(tl.load(source + (x.to(tl.int64) + 9)) + tl.load(source + 5, volatile=True))
        same(tl.load(tl.where(down % 2 == 0, source + offsets, source + across + 1)))
        same(tl.load(source.to(tl.pointer_type(tl.uint8)) + offsets))

        tl.assume(stride > 0)
        start = tl.multiple_of(tl.load(starts + 1), 4)
        run = tl.max_contiguous(tl.multiple_of(start + places(COLUMNS), 4), 4)
        same(tl.load(source + run) + tl.load(source + tl.max_constancy(places(COLUMNS) // 4, 4)))

        walker, total = source + offsets, tl.zeros([ROWS, COLUMNS], tl.float32)
        for step in range(3):
            total += tl.load(walker).to(tl.float32)
            walker += 16 - 7 * step
        if width > 100:
            walker = source + 3 + offsets
        same(total + tl.load(walker))

        tl.store(target + offsets, total, mask=inside)
        tl.store(target + ROWS * stride + across * ROWS + down, x)
        tl.store(target + 2 * ROWS * stride + 1 + offsets, 7, mask=x < 0)
        tl.store(target + 3 * ROWS * stride + across, tl.max(x, 0)[None, :])
        tl.debug_barrier()
        same(block(target + ROWS * stride, ROWS, COLUMNS))
        """,
        source=whole_numbers(count + 64, 9, name)[skipped:],
        target=whole_numbers(count, 9, name)[skipped:],
        starts=torch.tensor([0, 12], dtype=torch.int32),
        stride=stride,
        width=width,
        ROWS=rows,
        COLUMNS=columns,
        warps=warps,
        largest=rows * columns,
    )


@pytest.mark.parametrize(("rows", "columns", "name"), [(48, 80, "float16"), (21, 45, "float32")])
def test_block_pointers(probe, rows, columns, name):
    probe(
        """
        top = tl.program_id(0) * 16
        shape, strides = (rows, columns), (columns, 1)
        reader = tl.make_block_ptr(source, shape, strides, (top, 0), (16, 32), (1, 0))
        writer = tl.make_block_ptr(
            base=target, shape=(columns, rows), strides=(rows, 1), offsets=(0, top),
            block_shape=(32, 16), order=(1, 0))
        for _ in range(tl.cdiv(columns, 32)):
            x = tl.load(reader, boundary_check=(0, 1), padding_option="zero")
            tl.store(writer, tl.trans(x) * 2, boundary_check=(0, 1))
            reader = tl.advance(reader, (0, 32))
            writer = writer.advance([32, 0])
        before = tl.advance(reader, (-3, -tl.cdiv(columns, 32) * 32 - 5))
        same(tl.load(before, boundary_check=(0, 1), padding_option="nan"))
        turned = tl.make_block_ptr(
            source, (columns, rows), (1, columns), (8, top), (32, 16), (0, 1))
        same(tl.load(turned, boundary_check=(1,), padding_option="zero"))
        same(tl.load(tl.make_block_ptr(source, (rows,), (2,), (top,), (64,), (0,))))
        cube = tl.make_block_ptr(source, (3, 5, 8), (64, 8, 1), (1, 2, 0), (4, 4, 8), (2, 1, 0))
        same(tl.load(cube, boundary_check=(0, 1), padding_option="zero"))
        """,
        source=whole_numbers(rows * columns, 99, name),
        target=whole_numbers(rows * columns, 99, name),
        rows=rows,
        columns=columns,
        grid=(-(-rows // 16),),
    )


def test_tensor_descriptors(probe):
    probe(
        """
        reader = tl.make_tensor_descriptor(source, [rows, 40], [48, 1], [16, 32])
        writer = tl.make_tensor_descriptor(target, [rows, 40], [64, 1], [16, 32])
        top = tl.program_id(0) * 16
        for left in range(0, 40, 32):
            x = reader.load([top, left])
            writer.store([top, left], x * 2)
        same(tl.load_tensor_descriptor(reader, [top - 3, 16]))
        """,
        helpers="""
        import torch
        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
        """,
        source=whole_numbers(21 * 48, 99, "float16"),
        target=whole_numbers(21 * 64, 99, "float16"),
        rows=21,
        grid=(2,),
    )


@pytest.mark.parametrize(("size", "warps"), [(4, 4), (512, 2)])
def test_atomics(probe, size, warps):
    """What programs share is changed only in ways whose order does not matter."""
    kinds = ["add", "max", "min", "and", "or", "xor"]
    probe(
        """
        own = tl.program_id(0) * SIZE + places(SIZE)
        n, x = tl.load(integers + own), tl.load(reals + own)
        shared = places(SIZE)
        """,
        *(
            f"tl.atomic_{kind}({name} + {index} * SIZE + shared, n.to({name}.dtype.element_ty))"
            for name in ["signed", "unsigned"]
            for index, kind in enumerate(kinds)
        ),
        """
        tl.atomic_add(singles + shared, x, mask=shared < SIZE - 1, sem="relaxed")
        tl.atomic_max(singles + SIZE + shared, x)
        tl.atomic_min(singles + 2 * SIZE + shared, x, scope="gpu")
        tl.atomic_add(singles + 3 * SIZE + (n & 3), x)
        tl.atomic_add(singles + 4 * SIZE + places(2, SIZE // 2) // 2, tl.sum(x))
        tl.atomic_add(singles + 5 * SIZE, tl.sum(x))
        tl.atomic_add(halves + shared, x.to(tl.float16), mask=n > 0)
        tl.atomic_add(doubles + shared, x.to(tl.float64))

        tl.debug_barrier()
        same(tl.atomic_add(integers + own, 5) + tl.sum(n))
        tl.debug_barrier()
        same(tl.atomic_cas(integers + own, n + 5 * (n & 1), n >> 1))
        same(tl.atomic_xchg(swapped + own, n.to(tl.int64) << 9))
        same(tl.atomic_add(tickets + tl.program_id(0), 3) + shared)

        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(guarded + shared, tl.load(guarded + shared) + x)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)
        """,
        integers=any_bits(5 * size, "int32"),
        reals=whole_numbers(5 * size, 9),
        signed=any_bits(6 * size, "int32"),
        unsigned=any_bits(6 * size, "uint64"),
        singles=whole_numbers(6 * size, 9),
        halves=whole_numbers(size, 9, "float16"),
        doubles=whole_numbers(size, 9, "float64"),
        swapped=any_bits(5 * size, "int64"),
        tickets=torch.arange(5, dtype=torch.int32),
        lock=torch.zeros(1, dtype=torch.int32),
        guarded=torch.zeros(size),
        SIZE=size,
        grid=(5,),
        warps=warps,
    )


def test_indices_below_zero(probe):
    """A quotient is cut toward zero, so there its equal neighbours start one place later.

    Triton's compiler takes a range that is divided not to be negative, so it is given none.
    """
    probe(
        """
        across = block(counting, 256) if IS_TRITON else places(256)
        same(((tl.program_id(0) - 2) * 16 + across) // 4)
        same((below + across) // 4 + (tl.load(starts) * 16 + across) // 8)
        same(tl.where(tl.program_id(0) > 0, across, across - 32) // 4)
        same(tl.load(values + 16 + (((~tl.program_id(0)) << 4) + across) % 16))
        total = tl.zeros([256], tl.int32)
        for start in range(16, -48, -16):
            total += (start + across) // 4
        same(total)
        wrapped = (across - 2).to(tl.uint32)
        same(tl.load(values + wrapped, mask=wrapped < 30, other=0))
        """,
        helpers='IS_TRITON = tl.constexpr(triton.__name__ == "triton")',
        counting=torch.arange(256, dtype=torch.int32),
        values=whole_numbers(32, 99),
        starts=torch.tensor([-3], dtype=torch.int32),
        below=-16,
        warps=1,
    )
