"""ingot_custom() puts a caller's Triton functions in a graph, and gives PyTorch's gradients."""

import ctypes
from typing import NamedTuple

import library_rig
import torch
from ingot import _library
from ingot._library import Handle, library
from ingot.torch._autocast import Arithmetic
from ingot.torch._graph import Limits, Operand, Value
from ingot.torch._program import Program, Signature
from triton_twins import EXAMPLES, OURS, load

TOKENS, WIDTH, EPSILON = 700, 200, 1e-5


class OpWeight(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("initial_mean", ctypes.c_float)]


class Op(ctypes.Structure):
    _fields_ = [
        ("forward", ctypes.c_void_p),
        ("backward", ctypes.c_void_p),
        ("input_count", ctypes.c_int32),
        ("weights", OpWeight * 3),
    ]


CUSTOM = (Handle, ctypes.c_void_p, ctypes.c_char_p, ctypes.POINTER(Op), ctypes.POINTER(Handle))
CUSTOM += (ctypes.c_double, ctypes.c_int)


class GatedNorm(NamedTuple):
    """SwiGLU on the halves of x, and then LayerNorm."""

    kernels: object

    def apply(self, graph, name, inputs, *weights):
        functions = [getattr(self.kernels, f"{name}_{way}") for way in ("forward", "backward")]
        op = Op(*(function.parsed().handle for function in functions), len(inputs))
        for place, weight in enumerate(weights):
            op.weights[place].name = weight
        handles = (Handle * len(inputs))(*inputs)
        return graph.call("custom", name.encode(), op, handles, EPSILON, _library.FLOAT32)

    def build(self, graph):
        x = graph.input("x")
        halves = [graph.call("columns", x.handle, first, WIDTH) for first in (0, WIDTH)]
        gated = self.apply(graph, "swiglu", halves)
        return Value(self.apply(graph, "layer_norm", [gated], b"weight", b"bias"), x.dtype, WIDTH)


def test_the_output_and_the_gradients_are_pytorchs(device):
    _library.declare(library(), {"custom": CUSTOM})
    torch.manual_seed(0)
    shapes = {"x": (TOKENS, 2 * WIDTH), "layer_norm.weight": (WIDTH,), "layer_norm.bias": (WIDTH,)}
    given = {name: torch.randn(shape, device=device) for name, shape in shapes.items()}
    x, weight, bias = leaves = [tensor.double().requires_grad_() for tensor in given.values()]
    gated = torch.nn.functional.silu(x[:, :WIDTH]) * x[:, WIDTH:]
    output = torch.nn.functional.layer_norm(gated, [WIDTH], weight, bias, EPSILON)
    given["output.gradient"] = torch.randn(TOKENS, WIDTH, device=device)
    output.backward(given["output.gradient"].double())
    expected = {f"{name}.gradient": leaf.grad for name, leaf in zip(shapes, leaves, strict=True)}
    expected["output"] = output.detach()

    kernels = load(EXAMPLES / "training_ops.py", OURS)
    operands = tuple(Operand(name, torch.float32, s[-1:], True) for name, s in shapes.items())
    where = given["x"].device
    program = Program(
        Signature(GatedNorm(kernels), operands, Arithmetic(), Limits(1024, 1, 1024), where)
    )
    found = {name: program.empty(name, TOKENS) for name in expected}
    tensors = given | found | {_library.SAVED: program.empty(_library.SAVED, TOKENS)}
    for half in (library().ingot_forward, library().ingot_backward):
        program.run(half, TOKENS, [TOKENS], tensors)
    library_rig.assert_close(found, expected, 1e-5)
