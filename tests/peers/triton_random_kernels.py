"""Random Triton kernels: memory, calls and control flow around random expressions.

Every access is in bounds, every masked load has an `other`, and no two stores meet.
"""

import math
import random
from contextlib import contextmanager
from dataclasses import replace

import torch
from triton_probe import TYPES as TORCH_TYPES
from triton_random_values import EXACT_UP_TO, TYPES, Expressions, along, listed

PROGRAMS = 3
# Multiples of 16, and ones, are compiled apart from other numbers.
SCALARS = {"one": 1, "odd": 7, "even": 12, "sixteen": 16, "wide": 48}
INPUT_SIZE, INPUT_BOUND = 1 << 16, 8
MOST_TURNS = 4
CARRIED_BOUND, TOTAL_BOUND = 30, 2**22


def loaded_bound(type):
    return INPUT_BOUND if type in EXACT_UP_TO else 0


class RandomKernel(Expressions):
    def __init__(self, seed):
        super().__init__(random.Random(seed))
        self.seed = seed
        self.helpers = []
        self.in_helper = False
        self.counters = ["program"]  # small numbers that are not negative
        self.inputs = set()
        self.outputs = {}  # by name, the type and the size
        self.warps = self.pick(1, 2, 4, 4, 8)
        self.write("program = tl.program_id(0)")
        for _ in range(self.random.randint(3, 6)):
            self.statement(nesting=2)
        self.check(self.scope[-1])

    def arguments(self):
        generator = torch.Generator().manual_seed(self.seed)
        arguments = dict(SCALARS)
        for type in sorted(self.inputs):
            bound = INPUT_BOUND if type in EXACT_UP_TO else 2**62
            numbers = torch.randint(-bound, bound + 1, [INPUT_SIZE], generator=generator)
            numbers = numbers > 0 if type == "int1" else numbers.to(TORCH_TYPES[type])
            arguments[f"in_{type}"] = numbers[int(self.chance(0.15)) :]
        for name, (type, size) in self.outputs.items():
            arguments[name] = torch.zeros(size, dtype=TORCH_TYPES[type])
        return arguments

    # --- Memory ---

    def small(self):
        """Below 64."""
        counter = self.pick(*self.counters)
        return self.pick(0, 0, 1, 4, 32, *SCALARS, counter, f"{counter} * {self.pick(2, 8, 16)}")

    def strides(self, shape):
        """As text, such that no two elements meet; and a size that holds them all."""
        axes = list(range(len(shape)))[::-1]
        if self.chance(0.3):
            self.random.shuffle(axes)
        strides, size = [""] * len(shape), self.pick(1, 1, 1, 1, 2)
        for axis in axes:
            name = self.pick("", "", "", *SCALARS)
            padding = SCALARS.get(name, 0) if size >= 16 else 0
            strides[axis] = f"({size} + {name})" if padding else self.pick(size, f"({size} * one)")
            size = (size + padding) * shape[axis]
        return (strides, size) if size < INPUT_SIZE // 2 else self.strides(shape)

    def offsets(self, shape, strides, may_repeat):
        terms = [str(self.small())]
        for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True)):
            index = f"tl.arange(0, {extent})"
            if may_repeat and self.chance(0.25):
                wrapped = f"(({index} + {self.small()}) % {self.pick(extent, *SCALARS)} % {extent})"
                index = self.pick(wrapped, f"({extent - 1} - {index})", f"({index} // 2)")
            index += self.pick("", "", "", ".to(tl.int64)")
            terms.append(f"{index}{along(axis, len(shape))} * {stride}")
        return " + ".join(self.random.sample(terms, len(terms)))

    def mask(self, shape):
        """As an argument, or nothing."""
        terms = []
        for axis, extent in enumerate(shape):
            if self.chance(0.4 if extent > 1 else 0.05):
                # Mostly the edge cuts through the block.
                start = self.pick(0, 0, self.small())
                inner = [name for name, number in SCALARS.items() if number < extent]
                edge = self.pick(extent - 1, extent // 2, f"{extent} - program", *inner)
                edge = self.small() if self.chance(0.1) else f"{start} + {edge}"
                index = f"(tl.arange(0, {extent}) + {start})"
                test = self.pick("<", "<", "<", "<=", ">=", ">")
                terms.append(f"({index}{along(axis, len(shape))} {test} {edge})")
        if self.chance(0.1):
            terms.append(str(self.value("int1", self.pick(shape, ()), 0)))
        return f", mask={self.pick(' & ', ' & ', ' | ').join(terms)}" if terms else ""

    def pointers(self, type, shape):
        self.inputs.add(type)
        if self.chance(0.1):
            return f"in_{type} + ({self.value('int32', shape, 0)} & 1023)"
        offsets = self.offsets(shape, self.strides(shape)[0], may_repeat=True)
        return f"in_{type} + " + self.pick(offsets, f"({offsets})")

    def load(self, pointers, type, shape):
        mask = self.mask(shape)
        other = f", other={self.pick(0, 0, 1)}" if mask else ""
        return self.define(f"tl.load({pointers}{mask}{other})", type, shape, loaded_bound(type))

    def block_pointer_load(self, type, shape):
        self.inputs.add(type)
        edges = [self.pick(extent, extent + 3, self.pick(*SCALARS)) for extent in shape]
        corner = [self.pick(0, 0, 1, -2, "program") if extent > 2 else 0 for extent in shape]
        axes = list(range(len(shape)))
        parts = map(listed, [edges, self.strides(shape)[0], corner, shape, axes[::-1]])
        pointer = f"tl.make_block_ptr(in_{type}, {', '.join(parts)})"
        text = f"tl.load({pointer}, boundary_check={listed(axes)}, padding_option='zero')"
        return self.define(text, type, shape, loaded_bound(type))

    def leaf(self, type, shape):
        if self.in_helper or self.chance(0.15):
            start = self.pick(0, 3, -5) if self.in_helper else f"{self.small()} - 3"
            places = f"places({listed(shape)[1:-1]})" if shape else "tl.full((), 2, tl.int32)"
            return self.convert(self.define(f"{places} + {start}", "int32", shape), type)
        if shape and type != "int1" and self.chance(0.1):
            return self.block_pointer_load(type, shape)
        return self.load(self.pointers(type, shape), type, shape)

    def output(self, type, size):
        name = self.new_name("out")
        self.outputs[name] = type, size
        return name

    def store(self, nesting):
        x = self.anything()
        strides, size = self.strides(x.shape)
        size += 64 + self.pick(0, 0, 1)
        own = f"{self.output(x.type, PROGRAMS * size)} + program * {size}"
        offsets = self.offsets(x.shape, strides, may_repeat=False)
        self.write(f"tl.store({own} + {offsets}, {x}{self.mask(x.shape)})")
        self.write("tl.debug_barrier()")
        if self.chance(0.3):
            shape = (min(math.prod(x.shape), 256),)
            self.check(self.define(f"block({own}, {shape[0]})", x.type, shape, x.bound))
            self.write("tl.debug_barrier()")

    def atomic(self, nesting):
        type, shape = self.pick("int32", "uint64", "float32"), self.shape()
        x = self.within(self.value(type, shape, 2), 30)
        kind = "add" if type == "float32" else self.pick("add", "max", "xor")
        strides, size = self.strides(shape)
        pointers = f"{self.output(type, size + 64)} + {self.offsets(shape, strides, True)}"
        self.write(f"tl.atomic_{kind}({pointers}, {x}{self.mask(shape)})")

    # --- Statements ---

    def anything(self):
        return self.value(self.pick(*TYPES), self.shape(), 3)

    def check(self, x):
        self.write(f"same({x})")

    def result(self, nesting):
        x = self.anything()
        self.check(x)
        if x.type in EXACT_UP_TO and self.chance(0.4):
            function = self.pick("tl.exp({})", "tl.sigmoid({})", "tl.sqrt(tl.abs({}))", "{} / 7")
            self.write(f"near({function.format(f'({self.within(x, 30)}.to(tl.float32) * 0.125)')})")

    def statement(self, nesting):
        kinds = [self.result] * 3 + [self.store] * 2 + [self.atomic]
        if nesting > 0:
            kinds += [self.branch, self.loop, self.loop]
        if nesting == 2 and self.chance(0.3):
            kinds += [self.early_return]
        self.pick(*kinds)(nesting - 1)

    @contextmanager
    def indented(self, header):
        """What is made inside is out of scope afterwards."""
        self.write(header)
        outside = self.indent, list(self.scope), list(self.counters)
        self.indent += "    "
        yield
        self.indent, self.scope, self.counters = outside

    def carried(self):
        """A variable whose bound is kept by `assign`."""
        x = self.within(self.value(self.pick(*TYPES), self.shape(), 1), CARRIED_BOUND)
        return self.define(x, x.type, x.shape, CARRIED_BOUND if x.type in EXACT_UP_TO else 0)

    def assign(self, variables):
        values = [self.within(self.value(x.type, x.shape, 2), x.bound) for x in variables]
        self.write(f"{listed(variables)[1:-1]} = {listed(values)[1:-1]}")

    def condition(self):
        if self.chance(0.6):
            return f"({self.pick(*self.counters)} + odd) % {self.pick(2, 3)} == 1"
        return self.value("int1", (), 2)

    def branch(self, nesting):
        variables = [self.carried() for _ in range(self.pick(1, 2))]
        for header in [f"if {self.condition()}:", "else:"][: self.pick(1, 2)]:
            with self.indented(header):
                if self.chance(0.4):
                    self.statement(nesting)
                self.assign(variables[: self.pick(1, 2)])
        for x in variables:
            self.check(x)

    def early_return(self, nesting):
        with self.indented(f"if program == {self.pick(1, 2)} and {self.condition()}:"):
            self.write("return")
        self.result(nesting)

    @contextmanager
    def repeated(self):
        """Counts up to at most MOST_TURNS, or down from there."""
        counter = self.new_name("turn")
        end = self.pick(MOST_TURNS, 1, "one + 2", "program", "program + 2", "odd // 2")
        if self.chance(0.25):
            self.write(f"{counter} = 0")
            with self.indented(f"while {counter} < {end}:"):
                self.counters.append(counter)
                yield
                self.write(f"{counter} += 1")
            return
        bounds = self.pick(end, end, f"1, {end}, 2", f"{end} - 1, -1, -1")
        with self.indented(f"for {counter}_ in range({bounds}):"):
            self.write(f"{counter} = {counter}_")  # the interpreter's counters are Python's
            self.counters.append(counter)
            yield

    def accumulate(self, total):
        if len(total.shape) > 1 and min(total.shape[-2:]) >= 16:
            factors, _ = self.factors(total.shape, 1)
            form = self.pick("{0} += tl.dot({1})", "{0} = tl.dot({1}, {0})")
            self.write(form.format(total, factors))
        else:
            addend = self.value("float32", self.narrower(total.shape), 2)
            self.write(f"{total} += {self.within(addend, TOTAL_BOUND // MOST_TURNS)}")

    def loop(self, nesting):
        variables = [self.carried() for _ in range(self.pick(1, 1, 2))]
        shape, type, walker = self.shape(), self.pick(*TYPES), self.new_name("walker")
        total = self.define(f"tl.zeros({listed(shape)}, tl.float32)", "float32", shape, TOTAL_BOUND)
        self.write(f"{walker} = {self.pointers(type, variables[0].shape)}")
        with self.repeated():
            self.load(walker, type, variables[0].shape)
            self.accumulate(total)
            if self.chance(0.4):
                self.statement(nesting)
            self.assign(variables)
            self.write(f"{walker} += {self.small()}")
        for x in [*variables, total]:
            self.check(x)

    def call(self, type, shape, depth):
        if self.in_helper:
            return self.arithmetic(type, shape, depth)
        given = [self.value(self.pick(type, *TYPES), s, depth) for s in (shape, self.shape())]
        name = self.new_name("helper")
        caller = self.lines, self.indent, self.scope
        self.lines, self.indent, self.in_helper = ["@triton.jit"], "", True
        self.scope = [replace(x, text=text) for x, text in zip(given, "ab", strict=True)]
        with self.indented(f"def {name}(a, b, flag):"):
            results = [self.value(type, shape, 2)]
            self.write(f"result = {results[0]}")
            # Triton's compiler fails on some helpers that return blocks from two places.
            if self.chance(0.4):
                with self.indented("if flag:"):
                    results.append(self.value(type, shape, 1))
                    self.write(f"result = {results[1]}")
            self.write("return result")
        self.helpers += self.lines
        (self.lines, self.indent, self.scope), self.in_helper = caller, False
        text = f"{name}({given[0]}, {given[1]}, program > 0)"
        return self.define(text, type, shape, max(x.bound for x in results))
