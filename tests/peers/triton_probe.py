"""Runs a kernel's body on ingot.triton and on Triton, and compares all that it computes.

In a body, a line `same(x)` asks for equal types, shapes and values, and `near(x)` allows a few
roundings. The tensors that it was given must end up equal too. `places(A, B)` numbers the elements
of a block, and `block(pointer, A, B)` loads one. Arguments in capitals are constants.
"""

import re
import textwrap
import warnings

import torch
from triton_twins import twins

TYPES = {
    "int1": torch.bool,
    "int8": torch.int8,
    "int16": torch.int16,
    "int32": torch.int32,
    "int64": torch.int64,
    "uint8": torch.uint8,
    "uint16": torch.uint16,
    "uint32": torch.uint32,
    "uint64": torch.uint64,
    "float8e4nv": torch.float8_e4m3fn,
    "float8e5": torch.float8_e5m2,
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
    "float32": torch.float32,
    "float64": torch.float64,
}
INTEGERS = [name for name in TYPES if "int" in name and name != "int1"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
# What `near` allows, times the expected value or 1, whichever is larger.
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.float32: 2e-6, torch.float64: 1e-14}
CHECK = re.compile(r"^( *)(same|near)\((.*)\)$", re.MULTILINE)
HEADER_WORDS = 2  # so that a slot's values start at a multiple of 16 bytes

TYPE_NUMBERS = "\n".join(
    f"    {'elif' if index else 'if'} TYPE == tl.{name}:\n        return {index + 1}"
    for index, name in enumerate(TYPES)
)
PRELUDE = f"""\
import triton
import triton.language as tl
from triton.language.extra import libdevice

@triton.jit
def places(A: tl.constexpr, B: tl.constexpr = 0, C: tl.constexpr = 0):
    result = tl.arange(0, A)
    if B > 0:
        result = result[:, None] * B + tl.arange(0, B)[None, :]
    if C > 0:
        result = result[:, :, None] * C + tl.arange(0, C)[None, None, :]
    return result

@triton.jit
def block(pointer, A: tl.constexpr, B: tl.constexpr = 0, C: tl.constexpr = 0):
    return tl.load(pointer + places(A, B, C))

@triton.jit
def type_number(TYPE: tl.constexpr):
{TYPE_NUMBERS}

@triton.jit
def record(slot, x):
    A: tl.constexpr = x.shape[0] if len(x.shape) > 0 else 0
    B: tl.constexpr = x.shape[1] if len(x.shape) > 1 else 0
    C: tl.constexpr = x.shape[2] if len(x.shape) > 2 else 0
    tl.store(slot, tl.cast((A << 40) + (B << 24) + (C << 8), tl.int64) + type_number(x.dtype))
    values = (slot + {HEADER_WORDS}).to(tl.pointer_type(x.dtype))
    if A > 0:
        tl.store(values + places(A, B, C), x)
    else:
        tl.store(values, x)
"""


def kernel_source(body, helpers, names, slot_words):
    slots = iter(range(len(CHECK.findall(body))))
    body = CHECK.sub(lambda m: f"{m[1]}record(log + {next(slots) * slot_words}, {m[3]})", body)
    parameters = [f"{name}: tl.constexpr" if name.isupper() else name for name in names]
    return f"""{PRELUDE}
{textwrap.dedent(helpers)}
@triton.jit
def kernel(log, LOG_WORDS: tl.constexpr, {", ".join(parameters)}):
    plane = tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)
    log += (plane * tl.num_programs(0) + tl.program_id(0)) * LOG_WORDS
{textwrap.indent(body, "    ")}
"""


def describe(header):
    if header == 0:
        return "nothing"
    extents = [header >> 40, header >> 24 & 0xFFFF, header >> 8 & 0xFFFF]
    return f"{list(TYPES)[(header & 0xFF) - 1]}{[extent for extent in extents if extent]}"


def difference(ours, theirs, is_exact=True):
    """Of two flat tensors of one type, in words; None if they agree."""
    if ours.is_floating_point():
        tolerance = 0 if is_exact else TOLERANCES[ours.dtype]
        ours, theirs = ours.double(), theirs.double()
        agree = (ours == theirs) | (ours.isnan() & theirs.isnan())
        agree |= theirs.isfinite() & ((ours - theirs).abs() <= tolerance * theirs.abs().clamp(1))
    else:
        agree = ours == theirs
    if agree.all():
        return None
    wrong = (~agree).nonzero().flatten().tolist()
    first = wrong[0]
    return f"{len(wrong)} differ; [{first}] is {ours[first].item()}, not {theirs[first].item()}"


def slot_difference(ours, theirs, is_exact):
    header = theirs[0].item()
    if ours[0] != header:
        return f"is {describe(ours[0].item())}, not {describe(header)}"
    dtype = list(TYPES.values())[(header & 0xFF) - 1]
    values = [slot[HEADER_WORDS:].view(dtype) for slot in (ours, theirs)]
    words = difference(*values, is_exact)
    return words and f"of {describe(header)}, {words}"


def copy_to(device, argument):
    """Keeps a view's offset, and with it its alignment."""
    if isinstance(argument, tuple):
        return tuple(copy_to(device, item) for item in argument)
    if not isinstance(argument, torch.Tensor):
        return argument
    whole = argument.new_empty(0).set_(argument.untyped_storage()).to(device, copy=True)
    return whole.as_strided(argument.shape, argument.stride(), argument.storage_offset())


class Probe:
    def __init__(self, folder, device, reaches_all=True):
        self.path = folder / "probe.py"
        self.device = device
        self.reaches_all = reaches_all

    def run(self, side, log_shape, grid, warps, arguments):
        log = torch.zeros(log_shape, dtype=torch.int64, device=self.device)
        copies = {name: copy_to(self.device, value) for name, value in arguments.items()}
        with warnings.catch_warnings(action="ignore"):  # NumPy's, of overflows that are meant
            side.kernel[grid](log, log[0].numel(), **copies, num_warps=warps)
        tensors = {name: x for name, x in copies.items() if isinstance(x, torch.Tensor)}
        return log.cpu(), {name: x.cpu().flatten() for name, x in tensors.items()}

    def __call__(self, *parts, helpers="", grid=(1,), warps=4, largest=1024, **arguments):
        """Each part is some lines of the body. No checked block is larger than `largest`."""
        body = "\n".join(textwrap.dedent(part) for part in parts)
        checks = CHECK.findall(body)
        log_shape = [torch.tensor(grid).prod().item(), len(checks), HEADER_WORDS + largest]
        self.path.write_text(kernel_source(body, helpers, arguments, log_shape[2]))
        (our_log, our_tensors), (their_log, their_tensors) = (
            self.run(side, log_shape, grid, warps, arguments) for side in twins(self.path)
        )

        faults = {name: difference(x, their_tensors[name]) for name, x in our_tensors.items()}
        for program, slot in (our_log != their_log).any(2).nonzero().tolist():
            _, kind, expression = checks[slot]
            slots = our_log[program, slot], their_log[program, slot]
            faults[f"{expression} in program {program}"] = slot_difference(*slots, kind == "same")
        report = [f"{what}: {fault}" for what, fault in faults.items() if fault]
        assert not report, "\n".join([f"{len(report)} faults in {self.path}", *report[:30]])
        assert not self.reaches_all or their_log[:, :, 0].any(0).all(), "a check was not reached"


def same(*expressions):
    return "\n".join(f"same({expression})" for expression in expressions)


def near(*expressions):
    return "\n".join(f"near({expression})" for expression in expressions)


def whole_numbers(count, bound, type_name="float32"):
    """From -bound to bound. Their sums and products are exact, in whatever order."""
    return torch.randint(-bound, bound + 1, [count]).to(TYPES[type_name])


def any_bits(count, type_name):
    """Integers from the type's whole range, which start with its corners."""
    dtype = TYPES[type_name]
    if dtype == torch.bool:
        return torch.rand(count) < 0.5
    top = 1 << (8 * dtype.itemsize - 1)
    bits = torch.randint(-(2**63), 2**63 - 1, [count])
    bits[:6] = torch.tensor([0, 1, -1, top - 1, -top, -7])
    return bits.to(dtype)
