"""The work that triton_speed.py times: examples/triton, and four of Liger's operations."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType

import torch
import torch.nn.functional as F
from sides import ROOT
from torch import Tensor

sys.path.append(str(ROOT / "tests" / "peers"))
from triton_twins import EXAMPLES, load  # noqa: E402

Call = Callable[[], Tensor | Sequence[Tensor]]
Sizes = tuple[int, ...]


class Side:
    """One package's kernels, on inputs that are the same for both packages."""

    def __init__(self, package: str, device: str, dtype: torch.dtype) -> None:
        self.package = package
        self.device = device
        self.dtype = dtype
        self.generator = torch.Generator(device).manual_seed(0)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device, dtype=self.dtype)

    def example(self, name: str) -> ModuleType:
        return load(EXAMPLES / f"{name}.py", self.package)

    def liger(self, name: str) -> ModuleType:
        folder = liger_folder()
        assert folder is not None
        # It has jit functions too, which must come from the same package as their callers.
        sys.modules["liger_kernel.ops.utils"] = load(folder / "utils.py", self.package)
        return load(folder / f"{name}.py", self.package)


@dataclass
class Work:
    calls: dict[str, Call]  # by configuration, of which the fastest counts
    pytorch: Call | None = None
    rates: dict[str, float] = field(default_factory=dict)  # by unit, the rate if it took a second


def liger_folder() -> Path | None:
    found = importlib.util.find_spec("liger_kernel")
    return Path(found.origin).parent / "ops" if found and found.origin else None


def moving(call: Call, x: Tensor, passes: float, pytorch: Call | None = None) -> Work:
    """Work that must read or write the bytes of `x` so many times."""
    return Work({"": call}, pytorch, {"GB/s": passes * x.nbytes / 1e9})


def add(side: Side, count: int) -> Work:
    x, y = side.normal(count), side.normal(count)
    return moving(partial(side.example("add").add, x, y), x, 3)


def dropout(side: Side, count: int) -> Work:
    x = side.normal(count)
    return moving(partial(side.example("dropout").dropout, x, 0.1, 123), x, 2)


def softmax(side: Side, rows: int, width: int) -> Work:
    x = side.normal(rows, width)
    return moving(partial(side.example("softmax").softmax, x), x, 2, partial(torch.softmax, x, 1))


def layer_norm(side: Side, rows: int, width: int) -> Work:
    x, weight, bias = side.normal(rows, width), side.normal(width), side.normal(width)
    call = partial(side.example("layer_norm").forward, x, weight, bias)
    return moving(call, x, 2, partial(F.layer_norm, x, [width], weight, bias))


def layer_norm_backward(side: Side, rows: int, width: int) -> Work:
    x, d_out = side.normal(rows, width), side.normal(rows, width)
    weight, bias = side.normal(width), side.normal(width)
    _, means, scales = torch.native_layer_norm(x, [width], weight, bias, 1e-5)
    call = partial(side.example("layer_norm").backward, d_out, x, weight, means, scales)
    arguments = (d_out, x, [width], means, scales, weight, bias, [True] * 3)
    return moving(call, x, 3, partial(torch.ops.aten.native_layer_norm_backward, *arguments))


def matmul(side: Side, size: int, transposed: bool = False) -> Work:
    module = side.example("matmul")
    a, b = side.normal(size, size), side.normal(size, size)
    work = Work({}, rates={"TFLOP/s": 2 * size**3 / 1e12})
    for config in module.CONFIGS:
        name = f"{'x'.join(map(str, config.kwargs.values()))}, {config.num_warps} warps"
        work.calls[name] = partial(module.matmul, a, b.T if transposed else b, config)
    return work


def attention(side: Side, *shape: int, causal: bool, backward: bool = False) -> Work:
    module = side.example("attention")
    q, k, v, d_out = (side.normal(*shape) for _ in range(4))
    call = partial(module.forward, q, k, v, causal)
    if backward:
        call = partial(module.backward, d_out, q, k, v, *call(), causal)
    products = (5 if backward else 2) / (2 if causal else 1)
    return Work({"": call}, rates={"TFLOP/s": products * 2 * q.numel() * shape[2] / 1e12})


def liger_rms_norm(side: Side, rows: int, width: int) -> Work:
    module = side.liger("rms_norm")
    x, d_out, weight = side.normal(rows, width), side.normal(rows, width), side.normal(width)

    def both_ways() -> list[Tensor]:
        out, _, scales, block, warps, mode = module.rms_norm_forward(
            x, weight, 1e-6, 0.0, "llama", None
        )
        settings = (0.0, mode, block, warps, False, None)
        return [out, *module.rms_norm_backward(d_out, x, weight, scales, *settings)]

    return moving(both_ways, x, 5)


def liger_swiglu(side: Side, rows: int, width: int) -> Work:
    module = side.liger("swiglu")
    gate, up, d_out = (side.normal(rows, width) for _ in range(3))

    def both_ways() -> list[Tensor]:
        return [module.swiglu_forward(gate, up)[2], *module.swiglu_backward(gate, up, d_out)]

    return moving(both_ways, gate, 8)


def liger_rope(side: Side, length: int, heads: int, head: int) -> Work:
    module = side.liger("rope")
    q, k, d_q, d_k = (side.normal(1, length, heads // n, head).transpose(1, 2) for n in [1, 4] * 2)
    angles = side.normal(1, length, head // 2).repeat(1, 1, 2)
    turns = angles.cos(), angles.sin()

    def both_ways() -> list[Tensor]:
        return [*module.rope_forward(q, k, *turns)[:2], *module.rope_backward(d_q, d_k, *turns)]

    return moving(both_ways, q, 5)


def liger_cross_entropy(side: Side, rows: int, vocabulary: int) -> Work:
    module = side.liger("cross_entropy")
    logits = side.normal(rows, vocabulary).requires_grad_()
    labels = torch.randint(vocabulary, [rows], generator=side.generator, device=side.device)

    def both_ways() -> list[Tensor]:
        settings = (None, -100, 0.0, 0.0, "mean", None, False)
        loss, *_, gradient = module.cross_entropy_forward(logits, labels, *settings)
        return [loss, gradient.detach()]

    return moving(both_ways, logits, 2)


@dataclass
class Case:
    make: Callable[..., Work]
    gpu: Sizes
    cpu: Sizes | None  # in fp32
    smoke: Sizes
    gpu_dtype: torch.dtype = torch.bfloat16


ROWS = (16384, 4096), (1024, 2048), (3, 64)
RAGGED_ROWS = (65536, 781), (1024, 781), (3, 37)
HEADS = (4, 16, 4096, 128), (1, 4, 1024, 64), (1, 1, 32, 16)
CASES = {
    "add": Case(add, (2**26,), (2**21,), (2000,), torch.float32),
    "dropout": Case(dropout, (2**26,), (2**19,), (2000,), torch.float32),
    "softmax": Case(softmax, *ROWS),
    "softmax_ragged": Case(softmax, *RAGGED_ROWS, torch.float32),
    "layer_norm": Case(layer_norm, *ROWS),
    "layer_norm_ragged": Case(layer_norm, *RAGGED_ROWS, torch.float32),
    "layer_norm_backward": Case(layer_norm_backward, *ROWS),
    "matmul": Case(matmul, (4096,), (1024,), (32,)),
    "matmul_fp16": Case(matmul, (4096,), None, (32,), torch.float16),
    "matmul_transposed": Case(partial(matmul, transposed=True), (4096,), (1024,), (32,)),
    "attention": Case(partial(attention, causal=False), *HEADS),
    "attention_causal": Case(partial(attention, causal=True), *HEADS),
    "attention_backward": Case(partial(attention, causal=True, backward=True), *HEADS),
    "liger_rms_norm": Case(liger_rms_norm, (16384, 4096), (512, 2048), (3, 64)),
    "liger_swiglu": Case(liger_swiglu, (4096, 14336), (512, 2048), (3, 64)),
    "liger_rope": Case(liger_rope, (16384, 32, 128), (512, 16, 128), (3, 4, 16)),
    "liger_cross_entropy": Case(liger_cross_entropy, (2048, 128256), (128, 32000), (3, 100)),
}
