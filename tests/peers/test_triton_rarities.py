"""Holds the less used parts of the language to real Triton, and libdevice's to PyTorch."""

import torch
from triton_probe import any_bits, near, same, whole_numbers
from triton_rig import tl, triton

# isort: split
from ingot.triton.language.extra import libdevice

HELPERS = """
    @triton.constexpr_function
    def halvings(n):
        count = 0
        while n > 1:
            n //= 2
            count += 1
        return count
"""


def test_rare_functions_of_blocks(probe):
    probe(
        "x, y, n = block(values, 4, 16), block(values + 64, 4, 16), block(bits, 4, 16)",
        same("tl.reduce_or(n & 0x1234, 1)", "tl.sub(tl.mul(x, 3), y)", "tl.to_tensor(2**31)"),
        same("(x > 0).logical_and(y > 0)", "(x > 0).logical_or(y > 0)"),
        same("n.to(tl.core.get_int_dtype(16, False))", "tl.sum(n[None] & 7, None, True).item()"),
        same("tl.bitonic_merge(tl.abs(places(4, 16) % 16 - 5), descending=True)"),
        same("places(halvings(16))", "tl.philox(7, n, n + 1, n * 2, n ^ 5)[2]"),
        "u, v = tl.uint_to_uniform_float(n * 77 + 1000), tl.uint_to_uniform_float(n ^ 99)",
        same("u"),
        near("tl.pair_uniform_to_normal(u * 0.5, v)[1] * 0.125"),
        helpers=HELPERS,
        values=whole_numbers(128, 9),
        bits=any_bits(64, "int32"),
    )


def test_descriptors_clip_to_their_tensor(probe):
    probe(
        """
        source = tl.make_tensor_descriptor(values, [rows, 24], [32, 1], [8, 16])
        target = tl.make_tensor_descriptor(copies, [rows, 24], [32, 1], [8, 16])
        for top in range(0, rows, 8):
            piece = source.load([top, tl.program_id(0) * 16])
            target.store([top, tl.program_id(0) * 16], piece + top)
        same(source.load([8, 16]))
        same(tl.load(values + places(8), mask=places(8) < 5, other=3, volatile=True))
        """,
        grid=(2,),
        values=whole_numbers(16 * 32, 9),
        copies=torch.zeros(16 * 32),
        rows=13,
    )


@triton.jit
def apply(x_ptr, out_ptr, FUNCTION: tl.constexpr, TAKES_TWO: tl.constexpr):
    places = tl.arange(0, 16)
    x = tl.load(x_ptr + places)
    tl.store(out_ptr + places, FUNCTION(x, tl.flip(x)) if TAKES_TWO else FUNCTION(x))


def test_libdevice_is_pytorchs(device):
    finite = torch.tensor([0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.25, -1.75, 3, 7, -4, 1e-3])
    plain = torch.cat([finite, torch.tensor([0.75, -6.5, 5.25])])
    corners = torch.cat([finite, torch.tensor([torch.inf, -torch.inf, torch.nan])])
    cases = {
        "isnan": corners.isnan(),
        "isinf": corners.isinf(),
        "finitef": corners.isfinite(),
        "signbit": corners.signbit(),
        "copysign": plain.copysign(plain.flip(0)),
        "saturatef": plain.clamp(0, 1),
        "exp10": 10**plain,
        "rcp_rn": plain.reciprocal(),
        "llrint": plain.round().long(),
        "llround": (plain + torch.tensor(0.5).copysign(plain)).long(),
        "float2int_rd": plain.floor().int(),
        "float2int_ru": plain.ceil().int(),
        "float_as_int": plain.view(torch.int32),
    }
    for name, expected in cases.items():
        x = corners if expected.dtype == torch.bool else plain
        out = torch.empty_like(expected, device=device)
        apply[(1,)](x.to(device), out, getattr(libdevice, name), name == "copysign")
        torch.testing.assert_close(out.cpu(), expected, rtol=1e-6, atol=0, msg=name)
