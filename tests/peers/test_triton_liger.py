"""liger-kernel's own autograd functions, unmodified on ingot.triton, against PyTorch."""

import builtins
import importlib

import pytest
import torch
import torch.nn.functional as F
from library_rig import assert_as_exact, assert_close
from triton_rig import triton


@pytest.fixture(scope="module")
def liger():
    """Other tests of the same process import the real Triton, so install() is undone."""
    original = builtins.__import__
    triton.install()
    try:
        ops = importlib.import_module("liger_kernel.ops")
    finally:
        builtins.__import__ = original
        triton.install.cache_clear()
    assert isinstance(ops.rms_norm._rms_norm_forward_kernel, triton.JITFunction)
    return ops


def rms_norm(liger, x, weight):
    if liger:
        return liger.LigerRMSNormFunction.apply(x, weight, 1e-6)
    return weight * F.rms_norm(
        x.to(torch.promote_types(x.dtype, torch.float32)), x.shape[-1:], eps=1e-6
    ).to(x.dtype)


def swiglu(liger, gate, up):
    return liger.LigerSiLUMulFunction.apply(gate, up) if liger else F.silu(gate) * up


def rope(liger, query, key):
    angles = torch.arange(query.shape[2])[None, :, None] * 0.7 ** torch.arange(query.shape[3] // 2)
    cos, sin = (
        turn(angles).repeat(1, 1, 2).bfloat16().to(query) for turn in (torch.cos, torch.sin)
    )
    if liger:
        return torch.cat(liger.LigerRopeFunction.apply(query, key, cos, sin), dim=1)
    both = torch.cat([query, key], dim=1)
    first, second = both.chunk(2, dim=-1)
    return both * cos + torch.cat([-second, first], dim=-1) * sin


def cross_entropy(liger, logits):
    targets = torch.arange(len(logits), device=logits.device) * 37 % logits.shape[1]
    targets[3] = -100
    if liger:
        return liger.LigerCrossEntropyFunction.apply(logits, targets, None)[0].to(logits.dtype)
    return F.cross_entropy(logits, targets)


SHAPES = {
    rms_norm: [(3, 7, 200), (200,)],
    swiglu: [(3, 7, 300), (3, 7, 300)],
    rope: [(2, 6, 9, 48), (2, 2, 9, 48)],
    cross_entropy: [(21, 1003)],
}


def run(op, liger, inputs, dtype):
    """The output and each gradient. Liger's ops write to their inputs, so they get copies."""
    leaves = [x.to(dtype, copy=True).requires_grad_() for x in inputs]
    output = op(liger, *(leaf.clone() for leaf in leaves))
    results = {"output": output.detach().clone()}
    upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    output.backward(upstream.bfloat16().to(output))
    return results | {f"gradient {number}": leaf.grad for number, leaf in enumerate(leaves)}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["fp32", "bf16"])
@pytest.mark.parametrize("op", SHAPES, ids=lambda op: op.__name__)
def test_forward_and_backward_match_pytorch(liger, device, op, dtype):
    torch.manual_seed(0)
    inputs = [torch.randn(shape).to(device, dtype) for shape in SHAPES[op]]
    actual, exact = run(op, liger, inputs, dtype), run(op, None, inputs, torch.float64)
    if dtype == torch.float32:
        assert_close(actual, exact, 2e-6)
    else:
        assert_as_exact(actual, run(op, None, inputs, dtype), exact)
