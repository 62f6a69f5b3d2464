"""Random, well-typed Triton expressions whose values are the same however they are computed.

Integers may wrap. Floats hold whole numbers, each with a known bound that its type holds exactly,
so neither the order of a sum, nor a fused product, nor tf32 changes a bit.
"""

import math
from dataclasses import dataclass

EXACT_UP_TO = {"float16": 2**11, "bfloat16": 2**8, "float32": 2**24, "float64": 2**24}
# The commoner ones come more than once.
TYPES = [*["float32"] * 4, *["int32"] * 3, *EXACT_UP_TO, "int8", "int16", "int64"]
TYPES += ["uint8", "uint16", "uint32", "uint64", "int1"]
# The types that, beside the key, are promoted to it.
WEAKER = {
    "int16": ["int8", "uint8"],
    "int32": ["int8", "uint16", "int1"],
    "int64": ["int32", "uint32", "uint8"],
    "uint32": ["int32", "int16"],
    "uint64": ["int64", "int8"],
    "float16": ["bfloat16"],
    "float32": ["float16", "bfloat16"],
    "float64": ["float32", "float16"],
}
RANKS = [0, *[1] * 3, *[2] * 6, *[3] * 4]
LARGEST_BLOCK = 4096


@dataclass(frozen=True)
class Value:
    text: str
    type: str
    shape: tuple
    bound: int = 0  # of a float's magnitude

    def __str__(self):
        return self.text


def listed(items):
    return f"[{', '.join(map(str, items))}]"


def along(axis, rank):
    """The subscript that lays a vector along an axis."""
    return listed(":" if other == axis else "None" for other in range(rank)) if rank > 1 else ""


class Expressions:
    """Writes a line for each operation. A subclass gives `leaf` and `call`."""

    def __init__(self, random):
        self.random = random
        self.extents = random.sample([1, 2, 4, 8, 16, 16, 32, 32, 64, 64, 128, 512], 4)
        self.lines = []
        self.indent = ""
        self.scope = []
        self.names = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def write(self, line):
        self.lines.append(self.indent + line)

    def new_name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def define(self, text, type, shape, bound=0):
        value = Value(self.new_name("v"), type, tuple(shape), bound)
        self.write(f"{value} = {text}")
        self.scope.append(value)
        return value

    def shape(self):
        while True:
            shape = tuple(self.pick(*self.extents) for _ in range(self.pick(*RANKS)))
            if math.prod(shape) <= LARGEST_BLOCK:
                return shape

    def narrower(self, shape):
        kept = shape[self.pick(0, 0, 0, 0, 1, 1, 3) :]
        return tuple(1 if self.chance(0.25) else extent for extent in kept)

    def within(self, x, bound):
        if x.bound <= bound:
            return x
        modulus = min(bound, 30) + 1
        return self.define(
            f"({x}.to(tl.int32) % {modulus}).to(tl.{x.type})", x.type, x.shape, modulus - 1
        )

    def convert(self, x, type):
        if x.type == type:
            return x
        if type == "int1":
            test = f"{x} > 1" if x.type in EXACT_UP_TO else f"({x} & 1) != 0"
            return self.define(test, type, x.shape)
        if x.type in EXACT_UP_TO and type in EXACT_UP_TO:
            x = self.within(x, EXACT_UP_TO[type])
            return self.define(f"{x}.to(tl.{type})", type, x.shape, x.bound)
        if x.type in EXACT_UP_TO:
            return self.define(f"{x}.to(tl.int32).to(tl.{type})", type, x.shape)
        if type in EXACT_UP_TO:
            small = x if x.type == "int1" else f"({x} % 11)"
            return self.define(f"{small}.to(tl.{type})", type, x.shape, 10)
        return self.define(f"{x}.to(tl.{type})", type, x.shape)

    def stretch(self, x, shape):
        if x.shape == shape:
            return x
        return self.define(f"tl.broadcast_to({x}, {listed(shape)})", x.type, shape, x.bound)

    def value(self, type, shape, depth):
        alike = [x for x in self.scope if x.shape == shape]
        if alike and self.chance(0.2 if depth > 0 else 0.4):
            exact = [x for x in alike if x.type == type]
            return self.convert(self.pick(*(exact or alike)[-4:]), type)
        if depth <= 0:
            return self.leaf(type, shape)
        makers = [self.arithmetic] * 4 + [self.selection, self.reduction] * 2
        makers += [self.cast, self.call]
        if shape:
            makers += [self.scan, self.reshape, self.broadcast, self.rearrangement]
        if len(shape) > 1:
            makers += [self.permutation] * 2
        if len(shape) > 1 and min(shape[-2:]) >= 16:
            makers += [self.dot] * 6
        return self.convert(self.pick(*makers)(type, shape, depth - 1), type)

    def number(self, type, shape, depth):
        return self.value("int32" if type == "int1" else type, shape, depth)

    def operands(self, type, shape, depth):
        """In either order. One may have to be broadcast or promoted."""
        other_type = self.pick(type, type, *WEAKER.get(type, [])[: self.pick(0, 3)])
        pair = [self.value(type, shape, depth), self.value(other_type, self.narrower(shape), depth)]
        return self.random.sample(pair, 2)

    def arithmetic(self, type, shape, depth):
        if type == "int1":
            compares = self.chance(0.6)
            a, b = self.operands(self.pick(*TYPES[:-1]) if compares else type, shape, depth)
            operator = self.pick(*("< <= > >= == !=" if compares else "& | ^").split())
            return self.define(f"{a} {operator} {b}", type, shape)
        a, b = self.operands(type, shape, depth)
        if type in EXACT_UP_TO:
            return self.float_arithmetic(a, b, type, shape)
        divisor = f"(({b}.to(tl.{type}) & 15) + 2)"
        divisor = f"-{divisor}" if type[0] == "i" and self.chance(0.3) else divisor
        text = self.pick(
            *(f"{a} {operator} {b}" for operator in "+-*&|^"),
            f"{a}.to(tl.{type}) {self.pick('//', '%')} {divisor}",
            f"{a}.to(tl.{type}) {self.pick('<<', '>>')} ({b} & 7).to(tl.{type})",
            f"tl.{self.pick('minimum', 'maximum')}({a}, {b})",
            f"({a} + {b}) {self.pick('*', '//', '%', '>>')} {self.pick(2, 3, 4, 7)}",
        )
        return self.define(text, type, shape)

    def float_arithmetic(self, a, b, type, shape):
        limit = EXACT_UP_TO[type]
        if self.chance(0.2):
            text = f"tl.{self.pick('minimum', 'maximum')}({a}, -{b}).to(tl.{type})"
            return self.define(text, type, shape, max(a.bound, b.bound))
        if self.chance(0.4):
            a, b = (self.within(x, math.isqrt(limit)) for x in (a, b))
            return self.define(f"{a} * {b}", type, shape, a.bound * b.bound)
        a, b = (self.within(x, limit // 2) for x in (a, b))
        text = self.pick(f"{a} + {b}", f"{a} - {b}", f"tl.abs({a}) - {b}")
        return self.define(text, type, shape, a.bound + b.bound)

    def selection(self, type, shape, depth):
        condition = self.value("int1", self.narrower(shape), depth)
        a, b = self.operands(type, shape, depth)
        return self.define(f"tl.where({condition}, {a}, {b})", type, shape, max(a.bound, b.bound))

    def cast(self, type, shape, depth):
        return self.value(self.pick(*TYPES), shape, depth)

    def summable(self, x, count):
        """So that the sum of `count` of its elements is exact."""
        if x.type not in EXACT_UP_TO:
            return x
        x = x if EXACT_UP_TO[x.type] >= 4 * count else self.convert(x, "float32")
        return self.within(x, EXACT_UP_TO[x.type] // count)

    def reduction(self, type, shape, depth):
        extent = min(self.pick(*self.extents), LARGEST_BLOCK // math.prod(shape))
        keeps = 1 in shape and (len(shape) == 3 or self.chance(0.7))
        if len(shape) == 3 and not keeps:
            return self.scan(type, shape, depth)
        axis = shape.index(1) if keeps else self.random.randint(0, len(shape))
        x = self.number(type, (*shape[:axis], extent, *shape[axis + keeps :]), depth)
        function = self.pick("sum", "sum", "sum", "max", "min", "argmax", "argmin")
        x = self.summable(x, extent) if function == "sum" else x
        text = f"tl.{function}({x}, {axis}, keep_dims={keeps})"
        if function.startswith("arg"):
            return self.define(text, "int32", shape)
        bound = x.bound * (extent if function == "sum" else 1)
        return self.define(f"{text}.to(tl.{x.type})", x.type, shape, bound)

    def scan(self, type, shape, depth):
        axis = self.random.randrange(len(shape))
        x = self.summable(self.number(type, shape, depth), shape[axis])
        text = f"tl.cumsum({x}, {axis}, reverse={self.chance(0.3)}).to(tl.{x.type})"
        return self.define(text, x.type, shape, x.bound * shape[axis])

    def reshape(self, type, shape, depth):
        bits = math.prod(shape).bit_length() - 1
        cuts = sorted(self.random.randint(0, bits) for _ in range(self.pick(0, 1, 1, 2)))
        source = tuple(2 ** (b - a) for a, b in zip([0, *cuts], [*cuts, bits], strict=True))
        x = self.value(type, source, depth)
        return self.define(f"tl.reshape({x}, {listed(shape)})", type, shape, x.bound)

    def permutation(self, type, shape, depth):
        order = self.random.sample(range(len(shape)), len(shape)) if len(shape) > 2 else [1, 0]
        x = self.value(type, tuple(shape[order.index(i)] for i in range(len(shape))), depth)
        return self.define(f"tl.permute({x}, {listed(order)})", type, shape, x.bound)

    def broadcast(self, type, shape, depth):
        axis = self.random.randrange(len(shape))
        x = self.value(type, shape[:axis] + shape[axis + 1 :], depth)
        lifted = (*shape[:axis], 1, *shape[axis + 1 :])
        x = self.define(f"tl.expand_dims({x}, {axis})", type, lifted, x.bound)
        return self.stretch(x, shape)

    def rearrangement(self, type, shape, depth):
        if shape[-1] > 1 and len(shape) < 3 and self.chance(0.4):
            a, b = (self.number(type, (*shape[:-1], shape[-1] // 2), depth) for _ in range(2))
            return self.define(f"tl.interleave({a}, {b})", a.type, shape, max(a.bound, b.bound))
        if len(shape) < 3 and math.prod(shape) < LARGEST_BLOCK and self.chance(0.4):
            x = self.number(type, (*shape, 2), depth)
            return self.define(f"tl.split({x})[{self.pick(0, 1)}]", x.type, shape, x.bound)
        axis = self.random.randrange(len(shape))
        x, picks = self.number(type, shape, depth), self.value("int32", shape, depth - 1)
        text = f"tl.gather({x}, {picks} & {shape[axis] - 1}, {axis})"
        return self.define(text, x.type, shape, x.bound)

    def factors(self, shape, depth):
        """The two operands of a dot, and the bound of their product."""
        inner = min(self.pick(16, 32, 64), LARGEST_BLOCK * min(shape[-2:]) // math.prod(shape))
        type = self.pick("float16", "bfloat16", "float32")
        shapes = (*shape[:-1], inner), (*shape[:-2], inner, shape[-1])
        a, b = (self.within(self.value(type, s, self.pick(0, depth)), 64) for s in shapes)
        return f"{a}, {b}", a.bound * b.bound * inner

    def dot(self, type, shape, depth):
        factors, bound = self.factors(shape, depth)
        if self.chance(0.5):
            return self.define(f"tl.dot({factors})", "float32", shape, bound)
        addend = self.within(self.value("float32", shape, depth - 1), 2**23)
        return self.define(f"tl.dot({factors}, {addend})", "float32", shape, bound + addend.bound)
