"""Holds the types, operators and functions of ingot.triton's language to real Triton's."""

from itertools import combinations, product

import pytest
import torch
from triton_probe import FLOATS, INTEGERS, TYPES, any_bits, near, same, whole_numbers

INFINITY, NAN = float("inf"), float("nan")
NUMBERS = ["int1", *INTEGERS, *FLOATS]
EIGHT_BITS = ["float8e4nv", "float8e5"]


def loads(names, count):
    return "\n".join(f"{name} = block({name}_at, {count})" for name in names)


def one_of_each(names, count):
    """Arguments for `loads`, in which each block is named after its type."""
    return {
        f"{name}_at": (9 * torch.randn(count, dtype=torch.float64)).to(TYPES[name])
        if "float" in name
        else any_bits(count, name)
        for name in names
    }


def test_every_pair_of_types_is_promoted_as_in_triton(probe):
    # An integer of 32 bits would not fit in fp16, so that both sides would give infinity.
    small = [f"{name} = {name} >> ({name}.dtype.primitive_bitwidth - 8)" for name in INTEGERS]
    pairs = list(combinations(NUMBERS, 2))
    integer_pairs = [(a, b) for a, b in pairs if b in INTEGERS]
    probe(
        loads(NUMBERS, 16),
        same(*(f"{a} + {b}" for a, b in integer_pairs)),
        same(*(f"{b} < {a}" for a, b in integer_pairs if a[0] != b[0])),
        *small,
        same(*(f"{b} - {a}" for a, b in pairs if b in FLOATS)),
        same("tl.where(int1, int8, uint32)", "tl.where(int1, float16, bfloat16)"),
        same("tl.maximum(int16, float16)", "tl.minimum(uint8, int8)", "tl.maximum(bfloat16, 1)"),
        near("int8 / 3", "uint64 / (uint8 | 1)", "float16 / bfloat16", "bfloat16 / bfloat16"),
        near("int32 / float16", "float64 / float32", "1 / float16"),
        **one_of_each(NUMBERS, 16),
    )


def test_constants_and_arguments_have_tritons_types(probe):
    arguments = {"small": -5, "wide": 2**31, "long": -(2**40), "huge": 2**63 + 1, "real": 0.1}
    probe(
        loads(NUMBERS, 8),
        same("int8 + 100", "uint8 - 3", "int1 + 1", "int16 * 0.5", "float16 * 0.1", "3 - bfloat16"),
        same("float64 + 0.1", "float32 + 2**40", "uint32 + 2**31", "uint64 | 2**63", "int1 & True"),
        same("int8 < 300", "uint8 > -1", "float16 >= 0.1", "int32 == 2**32 - 1", "1 << (int8 & 3)"),
        same("tl.where(int1, 1, 2.5)", "tl.where(int1, float16, 0)", "tl.where(int1, 7, int8)"),
        same(*arguments, "int8 + small", "float16 * real", "uint8 * small", "long + int32"),
        """
        whole = 3
        large = 2**31
        larger = 2**32
        fraction = 0.1
        tiny = 1e-60
        truth = True
        """,
        same("whole", "large", "larger", "fraction", "tiny", "truth", "int8 * whole"),
        same("float16 + fraction", "tl.full([8], 0.1, tl.bfloat16)", "tl.zeros_like(uint16)"),
        same("tl.full([2, 4], small, tl.int64)", "tl.zeros((), tl.float16)", "tl.arange(4, 12)"),
        # Python's own division, for as long as both sides are constants.
        same("int32 * (-7 // TWO)", "int32 + (-7 % TWO)", "small // TWO", "small % TWO"),
        same("int32 + min(TWO, 5) + max(TWO, 5) + int(2.7)", "float32 * float(TWO) ** -3"),
        same("tl.cdiv(small + 40, TWO)", "min(small, 3)", "max(small, -9, whole)"),
        **one_of_each(NUMBERS, 8),
        **arguments,
        TWO=2,
    )


@pytest.mark.parametrize(("bits", "count", "warps"), [(8, 512, 1), (32, 64, 4), (64, 256, 2)])
def test_integers_wrap_divide_and_shift(probe, bits, count, warps):
    operations = [
        *(f"x {operator} y" for operator in ["+", "*", "^", "<", ">="]),
        *(f"x {operator} divisor" for operator in ["//", "%"]),
        *(f"x {operator} (y & {bits - 1})" for operator in ["<<", ">>"]),
        *["x // 7", "x % 16", "tl.maximum(x, y)", "tl.abs(x)", "(-x | ~y) - (x & y)"],
    ]
    probe(
        f"x, y = block(first, {count}), tl.load(second + {count - 1} - places({count}))",
        "divisor = y >> (x & 7)",
        "divisor = tl.where((divisor == 0) | (divisor == -1), -3, divisor)",
        same(*operations, "x // -4", "x % -5"),
        f"x, y, divisor = x.to(tl.uint{bits}), y.to(tl.uint{bits}), divisor.to(tl.uint{bits})",
        same(*operations, *(["tl.umulhi(x, y)"] if bits > 8 else [])),
        "a, b = x <= y, x % 3 != 0",
        same("a & b", "a | b", "a ^ b", "~a", "a == b", "a > b"),
        # The result has no sign, and yet the first operand's is shifted in.
        same("x.to(tl.int8) >> (y & 7)", "x.to(tl.int16) >> (y & 7).to(tl.uint16)"),
        # A narrow value wraps before it is widened, and not only when it is stored.
        same("(x.to(tl.int16) * 77).to(tl.int64)", "(x.to(tl.uint16) - 9) // 5", "(x + y) > x"),
        first=any_bits(count, f"int{bits}"),
        second=any_bits(count, f"int{bits}"),
        warps=warps,
    )


def test_every_cast(probe):
    def is_defined(source, target):
        return source != target and not (source in FLOATS and target.startswith("uint"))

    probe(
        loads(NUMBERS, 16),
        same(*(f"{a}.to(tl.{b})" for a, b in product(NUMBERS, NUMBERS) if is_defined(a, b))),
        same(*(f"tl.abs(float32 * 5).to(tl.uint{bits})" for bits in [8, 16, 32, 64])),
        same("tl.abs(float64 * 1e8).to(tl.uint32)", "(1e19 + float32 * 2.0**50).to(tl.uint64)"),
        same("float16.to(tl.int16, bitcast=True)", "bfloat16.to(tl.uint16, bitcast=True)"),
        same("tl.cast(float32, tl.uint32, bitcast=True)", "float64.to(tl.int64, bitcast=True)"),
        same("int16.to(tl.bfloat16, bitcast=True)", "uint16.to(tl.float16, bitcast=True)"),
        same("int32.to(tl.float32, bitcast=True)", "uint64.to(tl.float64, bitcast=True)"),
        **one_of_each(NUMBERS, 16),
    )


def test_narrow_floats_round_to_even(probe):
    ties = [1 + odd * 2.0**-bits for bits in [3, 4, 8, 11] for odd in [1, 3]]
    corners = [*ties, 0.0, 2**-10, 3 * 2**-25, 1e-7, 1.9999, 449, -500, 65519, -65520, 1e30, NAN]
    values = torch.randn(256) * 2.0 ** torch.randint(-18, 12, [256])
    values[: len(corners)] = torch.tensor(corners)
    narrow = ["float16", "bfloat16", *EIGHT_BITS]
    probe(
        "x = block(values, 256)",
        same(*(f"x.to(tl.{name})" for name in narrow)),
        same(*(f"x.to(tl.{name}).to(tl.float32)" for name in narrow)),
        same(*(f"x.to(tl.{name}, fp_downcast_rounding='rtz')" for name in narrow[:2])),
        same(*(f"block({name}, 256).to(tl.float16)" for name in EIGHT_BITS)),
        "half, brain = x.to(tl.float16), x.to(tl.bfloat16)",
        same("half + 1 - 1", "brain + 1 - 1", "half * half * half", "brain * brain * brain"),
        "tl.store(stored + places(256), x)",
        values=values,
        stored=torch.zeros(256, dtype=torch.bfloat16),
        **{name: torch.arange(256).to(torch.uint8).view(TYPES[name]) for name in EIGHT_BITS},
    )


@pytest.mark.parametrize(("name", "count", "warps"), [("float32", 1024, 2), ("float64", 16, 1)])
def test_math(probe, name, count, warps):
    either_sign = ["exp", "exp2", "sin", "cos", "erf", "sigmoid", "math.exp"]
    positive = ["log", "log2", "sqrt", "rsqrt"]
    from_libdevice = ["tanh", "sinh", "cosh", "atan", "expm1", "exp"]
    of_fp32_alone = [
        same("tl.div_rn(x, y)", "tl.sqrt_rn(size)", "libdevice.saturatef(x)"),
        same(*(f"libdevice.float2int_r{way}(tl.floor(x * 4) * 0.5)" for way in "nzdu")),
        same("libdevice.int_as_float(libdevice.float_as_int(x) ^ 0xFFFF)"),
        near("libdevice.fast_expf(x)", "libdevice.fast_logf(size)", "libdevice.fast_dividef(x, y)"),
    ]
    probe(
        f"x, y = block(values, {count}), block(values + {count}, {count})",
        "size, unit = tl.abs(x) + 0.01, tl.clamp(x * 0.25, -1.0, 0.99)",
        near(*(f"tl.{function}(x)" for function in either_sign)),
        near(*(f"tl.{function}(size)" for function in positive)),
        near(*(f"libdevice.{function}(x)" for function in from_libdevice)),
        near("libdevice.log1p(size)", "libdevice.log10(size)", "libdevice.rsqrt(size)"),
        near("libdevice.asin(unit)", "libdevice.acos(unit)", "libdevice.tan(unit)"),
        near("libdevice.pow(size, y * 0.25)", "libdevice.atan2(x, y)"),
        near("x / y", "tl.fdiv(x, y)", "tl.fma(unit, unit, y)", "tl.softmax(x)"),
        "halves = tl.floor(x * 4) * 0.5",
        same("halves", "tl.ceil(x)", "halves % 1.5", "libdevice.fmod(halves, tl.ceil(size))"),
        same("libdevice.rint(halves)", "libdevice.round(halves)", "libdevice.trunc(halves)"),
        same("libdevice.nearbyint(halves)", "libdevice.llrint(halves)", "libdevice.rcp_rn(size)"),
        same("libdevice.copysign(x, y)", "tl.mul(tl.add(x, y), tl.sub(x, y))"),
        near("libdevice.exp10(unit)", "libdevice.fma_rn(x, y, x)"),
        *(of_fp32_alone if name == "float32" else []),
        values=2 * torch.randn(2 * count, dtype=TYPES[name]),
        warps=warps,
    )


def test_infinities_and_nans(probe):
    corners = torch.tensor([0.0, -0.0, 1.0, -2.0, INFINITY, -INFINITY, NAN, 2.0**100])
    comparisons = [f"x {operator} y" for operator in ["<", "<=", ">", ">=", "=="]]
    probe(
        "x, y = block(corners, 8)[:, None], block(corners, 8)[None, :]",
        same(*comparisons, "x + y", "x * y", "x - x", "x * 0", "tl.abs(x)", "-x"),
        same("tl.maximum(x, y)", "tl.minimum(x, y)"),
        same("tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL)"),
        same("tl.max(x + y * 0, 1) * block(finite, 8)", "tl.where(x == x, x, 5)"),
        near("x / y", "tl.exp(x)", "tl.exp2(x)", "tl.log(x)", "tl.sqrt(x)", "tl.rsqrt(x)"),
        near("tl.sigmoid(x)", "tl.erf(x)", "libdevice.tanh(x)", "tl.exp(x * 200)"),
        same("x != y", "x.to(tl.int1)"),
        same(*(f"libdevice.{function}(x)" for function in ["isnan", "isinf", "finitef"])),
        corners=corners,
        finite=whole_numbers(8, 3),
    )


@pytest.mark.parametrize(("seed", "count", "warps"), [(7, 16, 4), (2**45 + 3, 1024, 2)])
def test_random_numbers_are_tritons(probe, seed, count, warps):
    probe(
        f"offsets = places({count}) + tl.program_id(0) * 1000003",
        same(
            "tl.randint(seed, offsets)", "tl.rand(seed, offsets)", "tl.rand(seed, tl.program_id(0))"
        ),
        same("tl.rand(seed * 3, offsets.to(tl.int64) << 20)", "tl.randint(seed, places(4, 4), 7)"),
        "a, b, c, d = tl.randint4x(seed, offsets)",
        same("a ^ (b >> 1) ^ (c >> 2) ^ (d >> 3)"),
        "e, f, g, h = tl.rand4x(seed + 1, offsets)",
        same("tl.maximum(e, f) - tl.minimum(g, h)"),
        same("tl.uint_to_uniform_float(tl.philox(seed, a, b, c, d)[2])"),
        "i, j, k, m = tl.randn4x(seed, offsets)",
        near("tl.randn(seed, offsets) / 4", "(i + j - k - m) / 16"),
        seed=seed,
        grid=(2,),
        warps=warps,
    )
