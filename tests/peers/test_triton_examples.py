"""Holds the kernels of examples/triton to real Triton on the same source, and to PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from triton_twins import EXAMPLES, twins

FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
# In the L2 norm. A 16-bit result is rounded once or twice on its way.
TOLERANCES = {FP32: 2e-6, FP16: torch.finfo(FP16).eps, BF16: torch.finfo(BF16).eps}
TF32_TOLERANCE = 4e-3


@pytest.fixture
def normal(device):
    generator = torch.Generator().manual_seed(0)
    return lambda *shape, dtype=FP32: torch.randn(shape, generator=generator).to(device, dtype)


def assert_agree(ours, theirs, exact, tolerance):
    """Each is a list of tensors: ingot's, Triton's, and PyTorch's in fp64."""
    for index, (actual, peer, truth) in enumerate(zip(ours, theirs, exact, strict=True)):
        assert (actual.dtype, actual.shape) == (peer.dtype, truth.shape)
        for name, expected in {"Triton": peer.double(), "PyTorch": truth}.items():
            distance = ((actual.double() - expected).norm() / expected.norm()).item()
            assert distance < tolerance, f"result {index} is {distance:.2g} from {name}'s"


def result_and_gradients(function, inputs, d_out):
    inputs = [x.double().requires_grad_() for x in inputs]
    out = function(*inputs)
    return [out.detach(), *torch.autograd.grad(out, inputs, d_out.double())]


@pytest.mark.parametrize(("count", "skipped", "dtype"), [(98432, 0, FP32), (2051, 1, BF16)])
def test_addition_is_exact(normal, count, skipped, dtype):
    x, y = normal(count, dtype=dtype)[skipped:], normal(count, dtype=dtype)[skipped:]
    ours, theirs = (side.add(x, y) for side in twins(EXAMPLES / "add.py"))
    assert (ours - theirs).abs().max().item() == 0.0
    assert (ours - (x + y)).abs().max().item() == 0.0


@pytest.mark.parametrize(
    ("width", "stride", "dtype"), [(781, 781, FP32), (4096, 4112, BF16), (5, 16, FP16)]
)
def test_softmax(normal, width, stride, dtype):
    x = (4 * normal(7, stride, dtype=dtype))[:, :width]
    ours, theirs = ([side.softmax(x)] for side in twins(EXAMPLES / "softmax.py"))
    assert_agree(ours, theirs, [x.double().softmax(1)], TOLERANCES[dtype])


@pytest.mark.parametrize(("rows", "width", "dtype"), [(37, 333, FP32), (16, 2048, BF16)])
def test_layer_norm_and_its_gradients(normal, rows, width, dtype):
    x, d_out = normal(rows, width, dtype=dtype) + 2, normal(rows, width, dtype=dtype)
    weight, bias = normal(width, dtype=dtype), normal(width, dtype=dtype)

    def run(side):
        out, means, scales = side.forward(x, weight, bias)
        return [out, *side.backward(d_out, x, weight, means, scales)]

    exact = result_and_gradients(
        lambda x, *weights: F.layer_norm(x, [width], *weights), [x, weight, bias], d_out
    )
    assert_agree(*map(run, twins(EXAMPLES / "layer_norm.py")), exact, TOLERANCES[dtype])


@pytest.mark.parametrize(("count", "seed", "dtype"), [(8192, 123, FP32), (5001, 2**40 + 7, FP16)])
def test_dropout_drops_what_triton_drops(normal, count, seed, dtype):
    x = normal(count, dtype=dtype).abs() + 1
    ours, theirs = (side.dropout(x, 0.3, seed) for side in twins(EXAMPLES / "dropout.py"))
    assert torch.equal(ours == 0, theirs == 0)
    assert (ours == 0).float().mean().item() == pytest.approx(0.3, abs=0.02)
    assert_agree([ours], [theirs], [x.double() * (theirs != 0) / 0.7], TOLERANCES[dtype])


@pytest.mark.parametrize(
    ("m", "n", "k", "dtype", "transposed", "config"),
    [
        (256, 256, 320, FP16, "", 0),
        (144, 160, 208, BF16, "b", 1),
        (128, 144, 80, FP16, "a", 2),
        (577, 67, 45, BF16, "", 3),  # a whole group of blocks, and a short one
        (70, 96, 100, FP32, "b", 3),
    ],
)
def test_matmul(normal, m, n, k, dtype, transposed, config):
    a = normal(k, m, dtype=dtype).T if "a" in transposed else normal(m, k, dtype=dtype)
    b = normal(n, k, dtype=dtype).T if "b" in transposed else normal(k, n, dtype=dtype)
    sides = twins(EXAMPLES / "matmul.py")
    ours, theirs = ([side.matmul(a, b, side.CONFIGS[config])] for side in sides)
    assert_agree(ours, theirs, [a.double() @ b.double()], TOLERANCES[dtype])


def test_matmul_tunes_itself(normal):
    a, b = normal(48, 80, dtype=FP16), normal(80, 32, dtype=FP16)
    ours, theirs = twins(EXAMPLES / "matmul.py")
    expected = theirs.matmul(a, b, theirs.CONFIGS[0])  # the interpreter cannot tune
    assert_agree([ours.matmul(a, b)], [expected], [a.double() @ b.double()], TOLERANCES[FP16])


@pytest.mark.parametrize(
    ("length", "head", "dtype", "causal"),
    [(256, 64, FP16, True), (150, 128, BF16, False), (77, 16, FP32, True)],
)
def test_attention_and_its_gradients(normal, length, head, dtype, causal):
    q, k, v, d_out = (normal(1, 2, length, head, dtype=dtype) for _ in range(4))

    def run(side):
        out, log_sums = side.forward(q, k, v, causal)
        return [out, *side.backward(d_out, q, k, v, out, log_sums, causal)]

    exact = result_and_gradients(
        lambda *inputs: F.scaled_dot_product_attention(*inputs, is_causal=causal), [q, k, v], d_out
    )
    tolerance = TF32_TOLERANCE if dtype == FP32 else TOLERANCES[dtype]
    assert_agree(*map(run, twins(EXAMPLES / "attention.py")), exact, tolerance)
