"""Small calls of liger-kernel's ops, forward and backward, which between them launch its kernels.

Each is listed under the module that it is given. That may be a port's, with the same functions.
"""

from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch import Tensor

Call = Callable[[Any], Any]

ROWS, COLUMNS, VOCABULARY = 24, 96, 200


def real(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def single(*shape: int) -> Tensor:
    return real(*shape, dtype=torch.float32)


def rows() -> Tensor:
    return real(ROWS, COLUMNS)


def logits() -> Tensor:
    return real(ROWS, VOCABULARY)


def shares() -> Tensor:
    return logits().float().softmax(-1)


def ids(*shape: int) -> Tensor:
    return torch.randint(VOCABULARY, shape)


def heads() -> tuple[Tensor, Tensor]:
    """Queries and keys: batch, head, position, feature."""
    return real(2, 4, 8, 32), real(2, 2, 8, 32)


def turns(*leading: int) -> tuple[Tensor, Tensor]:
    return real(*leading, 8, 32).detach(), real(*leading, 8, 32).detach()


def op(name: str, arguments: Callable[[], tuple[Any, ...]]) -> Call:
    def call(module: Any) -> None:
        result = getattr(module, name).apply(*arguments())
        outputs = result if isinstance(result, tuple) else (result,)
        wanted = [x for x in outputs if isinstance(x, Tensor) and x.requires_grad]
        torch.autograd.backward(wanted, [torch.rand_like(x) for x in wanted])

    return call


def told(name: str, answer: Any, call: Call) -> Call:
    """Takes the path that the op has for another machine, by answering its question."""

    def told_call(module: Any) -> None:
        with mock.patch.object(module, name, lambda *_: answer, create=True):
            call(module)

    return told_call


def grpo(level: str) -> Call:
    def arguments() -> tuple[Any, ...]:
        old, reference = -torch.rand(2, 8), -torch.rand(2, 8)
        batch = (ids(2, 8), torch.randn(2), torch.ones(2, 8, dtype=torch.int32))
        settings = (0.9, 0.04, 0.2, 0.2, False, "grpo", None, True, level)
        return real(2, 9, VOCABULARY), old, reference, *batch, *settings

    return op("GrpoLossFunction", arguments)


def score_centering() -> tuple[Any, ...]:
    sampled = (ids(2, 8), torch.ones(2, 8), torch.randn(2), -torch.rand(2, 8))
    head = (torch.arange(4).expand(2, 8, 4).contiguous(), -2 - torch.rand(2, 8, 4))
    return real(2, 8, COLUMNS), real(VOCABULARY, COLUMNS), *sampled, *head


def experts() -> tuple[Any, ...]:
    chosen = torch.rand(ROWS, 4).topk(2).indices.int()
    return real(ROWS, 128), real(4, 256, 128), real(4, 128, 128), chosen, real(ROWS, 2)


def mixing() -> tuple[Any, ...]:
    learned = (real(4 * 32, 24), single(24), single(), single(), single())
    return real(ROWS, 4, 32), *learned, False, 4, 1e-6, 0.0, 1e-6, 2.0


def sinkhorn_without_history(module: Any) -> None:
    mix, gradient = torch.randn(ROWS, 24), torch.randn(ROWS, 4, 4)
    module.mhc_sinkhorn_bwd(
        mix, torch.randn(24), torch.tensor(1.0), gradient, tmax=4, sinkhorn_eps=1e-6
    )


def mlp(module: Any) -> None:
    """Its autograd function insists on a GPU, which the steps inside it do not need."""
    x, gate, up = (real(*shape).detach() for shape in ((2, 128, 128), (256, 128), (256, 128)))
    module.gemm_swiglu(x, gate, up, 1.0, False)
    with mock.patch.object(Tensor, "is_cuda", True):
        op("LigerMLPFunction", lambda: (x.requires_grad_(), gate, up, real(128, 256)))(module)


def packed_product(module: Any) -> None:
    codes = torch.randint(255, (128, 64), dtype=torch.uint8)
    module.matmul(torch.randint(9, (32, 512), dtype=torch.int8), codes)


def cross_entropy(reduction: str) -> Call:
    settings = (None, -100, 0.0, 0.0, reduction)
    return op("LigerCrossEntropyFunction", lambda: (logits(), ids(ROWS), *settings))


def head() -> tuple[Tensor, Tensor]:
    return rows(), real(VOCABULARY, COLUMNS)


DYT = op("LigerDyTFunction", lambda: (rows(), real(1), real(COLUMNS), real(COLUMNS)))
KL = op("LigerKLDivLossFunction", lambda: (shares().log(), shares().detach()))
SWIGLU = op("LigerSiLUMulFunction", lambda: (rows(), rows()))

CALLS: dict[str, list[Call]] = {
    "attn_res": [
        op("LigerAttnResFunction", lambda: (real(4, 2, 8, 96), real(96), real(96), 1e-6)),
    ],
    "cross_entropy": [cross_entropy("mean"), cross_entropy("none")],
    "dyt": [told("infer_device", "npu", DYT)],
    "embedding": [op("LigerEmbeddingFunction", lambda: (single(VOCABULARY, COLUMNS), ids(ROWS)))],
    "fused_add_rms_norm": [
        op("LigerFusedAddRMSNormFunction", lambda: (rows(), rows(), real(COLUMNS), 1e-6)),
    ],
    "fused_ce_tvd": [
        op("LigerFusedCETVDFunction", lambda: (logits(), logits().detach(), ids(ROWS))),
    ],
    "fused_linear_jsd": [op("LigerFusedLinearJSDFunction", lambda: (*head(), *head()))],
    "fused_linear_kl_div": [
        op("LigerFusedLinearKLDivFunction", lambda: (*head(), shares().detach())),
    ],
    "fused_linear_score_centering": [op("LigerFusedLinearScoreCenteringFunction", score_centering)],
    "fused_moe": [op("LigerFusedMoEFunction", experts)],
    "fused_neighborhood_attention": [
        op(
            "LigerFusedNeighborhoodAttentionFunction",
            lambda: tuple(single(1, 2, 32, 32) for _ in range(3)),
        ),
    ],
    "geglu": [op("LigerGELUMulFunction", lambda: (rows(), rows()))],
    "group_norm": [
        op("LigerGroupNormFunction", lambda: (real(2, 8, 48), real(8), real(8), 8, 2, 1e-6)),
    ],
    "grpo_loss": [
        grpo("token"),
        grpo("sequence"),
        lambda module: module.fused_selective_log_softmax(real(2, 9, VOCABULARY), ids(2, 8)),
    ],
    "jsd": [op("LigerJSDFunction", lambda: (shares().log(), shares().log().detach()))],
    "kl_div": [KL, told("infer_device", "cuda", KL)],
    "layer_norm": [
        op("LigerLayerNormFunction", lambda: (rows(), real(COLUMNS), real(COLUMNS), 1e-6)),
    ],
    "llama4_rope": [
        op(
            "LigerLlama4RopeFunction",
            lambda: (real(2, 8, 4, 32), real(2, 8, 2, 32), torch.randn(8, 16, dtype=torch.cfloat)),
        ),
    ],
    "mhc": [
        op("LigerMHCCoeffsFunction", mixing),
        op("LigerMHCPreFunction", lambda: (real(ROWS, 4, 32), single(ROWS, 4))),
        op(
            "LigerMHCPostResFunction",
            lambda: (real(ROWS, 4, 32), real(ROWS, 32), single(ROWS, 4), single(ROWS, 4, 4)),
        ),
        sinkhorn_without_history,
    ],
    "mlp": [mlp],
    "mm_int8int2": [packed_product],
    "modulated_rms_norm": [
        op("LigerModulatedRMSNormFunction", lambda: (rows(), real(COLUMNS), rows(), rows(), 1e-6)),
    ],
    "multi_token_attention": [
        op("LigerMultiTokenAttentionFunction", lambda: (single(2, 2, 16, 16), single(2, 2, 1, 1))),
    ],
    "poly_norm": [op("LigerPolyNormFunction", lambda: (rows(), real(3), real()))],
    "qwen2vl_mrope": [op("LigerQwen2VLMRopeFunction", lambda: (*heads(), *turns(3, 2), [4, 6, 6]))],
    "relu_squared": [op("LigerReLUSquaredFunction", lambda: (rows(),))],
    "rms_norm": [
        op("LigerRMSNormFunction", lambda: (rows(), real(COLUMNS), 1e-6)),
        op("LigerRMSNormFunction", lambda: (real(32768, 32), real(32), 1e-6)),
    ],
    "rope": [
        op("LigerRopeFunction", lambda: (*heads(), *turns(1))),
        op(
            "LigerStridedRopeFunction",
            lambda: (real(8, 2, 4, 32), real(8, 2, 2, 32), *turns()),
        ),
    ],
    "softmax": [
        op("LigerSoftmaxFunction", lambda: (rows(),)),
        op("LigerSoftmaxFunction", lambda: (real(2, 70000),)),
    ],
    "sparsemax": [op("LigerSparsemaxFunction", lambda: (rows(), -1))],
    "swiglu": [
        SWIGLU,
        told("_should_tile", True, SWIGLU),
        op("LigerFusedGateUpSiLUMulFunction", lambda: (rows(),)),
    ],
    "tvd": [op("LigerTVDLossFunction", lambda: (shares(), shares().detach()))],
    "vocab_parallel_cross_entropy": [
        op(
            "LigerVocabParallelCEFunction",
            lambda: (real(8, 2, VOCABULARY), ids(8, 2), None, -100, 0.0, "pytorch", "global"),
        ),
    ],
}
