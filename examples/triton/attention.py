"""Flash attention, causal or not, on contiguous tensors of [batch, heads, length, head size].

Scores are kept in base 2. Each loop comes twice: for the blocks that need no mask, and for those on
the diagonal or at the ragged end. A program holds OWN rows, and walks the others STEP at a time.
"""

import ingot.triton as triton
import ingot.triton.language as tl
import torch
from torch import Tensor

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def is_visible(queries, keys, length, CAUSAL: tl.constexpr):
    return keys <= queries if CAUSAL else keys < length


@triton.jit
def key_bounds(first, length, OWN: tl.constexpr, STEP: tl.constexpr, CAUSAL: tl.constexpr):
    """For the queries from `first`: where the keys start to need a mask, and where they end."""
    if CAUSAL:
        return first, tl.minimum(first + OWN, length)
    else:
        return length // STEP * STEP, length


@triton.jit
def rows_at(matrix, first, length, ROWS: tl.constexpr, HEAD: tl.constexpr):
    return tl.make_block_ptr(matrix, (length, HEAD), (HEAD, 1), (first, 0), (ROWS, HEAD), (1, 0))


@triton.jit
def load_rows(block, MASKED: tl.constexpr):
    if MASKED:
        return tl.load(block, boundary_check=(0,), padding_option="zero")
    else:
        return tl.load(block)


@triton.jit
def store_rows(block, values, like):
    tl.store(block, values.to(like.dtype), boundary_check=(0,))


@triton.jit
def forward_kernel(
    q,
    k,
    v,
    out,
    log_sums,
    length,
    scale,
    HEAD: tl.constexpr,
    CAUSAL: tl.constexpr,
    OWN: tl.constexpr,
    STEP: tl.constexpr,
):
    first = tl.program_id(0) * OWN
    head_row = tl.program_id(1).to(tl.int64) * length
    base = head_row * HEAD
    queries = first + tl.arange(0, OWN)
    query = load_rows(rows_at(q + base, first, length, OWN, HEAD), True)
    highest = tl.full([OWN], -float("inf"), tl.float32)
    weight_sum = tl.zeros([OWN], tl.float32)
    mixed = tl.zeros([OWN, HEAD], tl.float32)

    edge, end = key_bounds(first, length, OWN, STEP, CAUSAL)
    for masked in tl.static_range(2):
        begin = edge if masked else 0
        key_block = rows_at(k + base, begin, length, STEP, HEAD)
        value_block = rows_at(v + base, begin, length, STEP, HEAD)
        for start in range(begin, end if masked else edge, STEP):
            scores = tl.dot(query, tl.trans(load_rows(key_block, masked))) * (scale * LOG2_E)
            if masked:
                keys = start + tl.arange(0, STEP)
                visible = is_visible(queries[:, None], keys[None, :], length, CAUSAL)
                scores = tl.where(visible, scores, -float("inf"))
            new_highest = tl.maximum(highest, tl.max(scores, axis=1))
            weights = tl.exp2(scores - new_highest[:, None])
            decay = tl.exp2(highest - new_highest)
            weight_sum = weight_sum * decay + tl.sum(weights, axis=1)
            value = load_rows(value_block, masked)
            mixed = tl.dot(weights.to(value.dtype), value, mixed * decay[:, None])
            highest = new_highest
            key_block = tl.advance(key_block, (STEP, 0))
            value_block = tl.advance(value_block, (STEP, 0))

    tl.store(log_sums + head_row + queries, highest + tl.log2(weight_sum), mask=queries < length)
    store_rows(rows_at(out + base, first, length, OWN, HEAD), mixed / weight_sum[:, None], query)


@triton.jit
def query_gradient_kernel(
    q,
    k,
    v,
    out,
    d_out,
    log_sums,
    levels,
    d_q,
    length,
    scale,
    HEAD: tl.constexpr,
    CAUSAL: tl.constexpr,
    OWN: tl.constexpr,
    STEP: tl.constexpr,
):
    """Also writes `levels`: for each query, the weighted mean of its weights' gradients."""
    first = tl.program_id(0) * OWN
    head_row = tl.program_id(1).to(tl.int64) * length
    base = head_row * HEAD
    queries = first + tl.arange(0, OWN)
    query = load_rows(rows_at(q + base, first, length, OWN, HEAD), True)
    gradient = load_rows(rows_at(d_out + base, first, length, OWN, HEAD), True)
    result = load_rows(rows_at(out + base, first, length, OWN, HEAD), True)
    level = tl.sum(result.to(tl.float32) * gradient.to(tl.float32), axis=1)
    tl.store(levels + head_row + queries, level, mask=queries < length)
    log_sum = tl.load(log_sums + head_row + queries, mask=queries < length, other=0.0)
    d_query = tl.zeros([OWN, HEAD], tl.float32)

    edge, end = key_bounds(first, length, OWN, STEP, CAUSAL)
    for masked in tl.static_range(2):
        for start in range(edge if masked else 0, end if masked else edge, STEP):
            key = load_rows(rows_at(k + base, start, length, STEP, HEAD), masked)
            value = load_rows(rows_at(v + base, start, length, STEP, HEAD), masked)
            weights = tl.exp2(tl.dot(query, tl.trans(key)) * (scale * LOG2_E) - log_sum[:, None])
            if masked:
                keys = start + tl.arange(0, STEP)
                visible = is_visible(queries[:, None], keys[None, :], length, CAUSAL)
                weights = tl.where(visible, weights, 0.0)
            d_scores = weights * (tl.dot(gradient, tl.trans(value)) - level[:, None])
            d_query = tl.dot(d_scores.to(key.dtype), key, d_query)

    store_rows(rows_at(d_q + base, first, length, OWN, HEAD), d_query * scale, query)


@triton.jit
def key_gradient_kernel(
    q,
    k,
    v,
    d_out,
    log_sums,
    levels,
    d_k,
    d_v,
    length,
    scale,
    HEAD: tl.constexpr,
    CAUSAL: tl.constexpr,
    OWN: tl.constexpr,
    STEP: tl.constexpr,
):
    """Its scores are [keys, queries]. Queries past the end load as zeros, and so add nothing."""
    first = tl.program_id(0) * OWN
    head_row = tl.program_id(1).to(tl.int64) * length
    base = head_row * HEAD
    keys = first + tl.arange(0, OWN)
    key = load_rows(rows_at(k + base, first, length, OWN, HEAD), True)
    value = load_rows(rows_at(v + base, first, length, OWN, HEAD), True)
    d_key = tl.zeros([OWN, HEAD], tl.float32)
    d_value = tl.zeros([OWN, HEAD], tl.float32)

    edge = tl.minimum(first + OWN, length) if CAUSAL else 0
    for masked in tl.static_range(2 if CAUSAL else 1):
        for start in range(first if masked else edge, edge if masked else length, STEP):
            queries = start + tl.arange(0, STEP)
            inside = queries < length
            places = base + queries[:, None] * HEAD + tl.arange(0, HEAD)[None, :]
            query = tl.load(q + places, mask=inside[:, None], other=0.0)
            gradient = tl.load(d_out + places, mask=inside[:, None], other=0.0)
            log_sum = tl.load(log_sums + head_row + queries, mask=inside, other=0.0)
            level = tl.load(levels + head_row + queries, mask=inside, other=0.0)
            weights = tl.exp2(tl.dot(key, tl.trans(query)) * (scale * LOG2_E) - log_sum[None, :])
            if masked:
                weights = tl.where(keys[:, None] <= queries[None, :], weights, 0.0)
            d_value = tl.dot(weights.to(gradient.dtype), gradient, d_value)
            d_scores = weights * (tl.dot(value, tl.trans(gradient)) - level[None, :])
            d_key = tl.dot(d_scores.to(query.dtype), query, d_key)

    store_rows(rows_at(d_k + base, first, length, OWN, HEAD), d_key * scale, key)
    store_rows(rows_at(d_v + base, first, length, OWN, HEAD), d_value, value)


def launch(kernel: triton.JITFunction, *tensors: Tensor, causal: bool) -> None:
    batch, heads, length, head = tensors[0].shape
    own, step, warps = (128, 64, 8) if tensors[0].element_size() == 2 else (64, 32, 4)
    kernel[triton.cdiv(length, own), batch * heads](
        *tensors, length, head**-0.5, head, causal, own, step, num_warps=warps, num_stages=3
    )


def forward(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> tuple[Tensor, Tensor]:
    """The result, and the logarithm of each softmax's divisor, which `backward` needs."""
    out = torch.empty_like(q)
    log_sums = q.new_empty(q.shape[:-1], dtype=torch.float32)
    launch(forward_kernel, q, k, v, out, log_sums, causal=causal)
    return out, log_sums


def backward(
    d_out: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, log_sums: Tensor, causal: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of q, k and v."""
    d_q, d_k, d_v = (torch.empty_like(x) for x in (q, k, v))
    levels = torch.empty_like(log_sums)
    launch(query_gradient_kernel, q, k, v, out, d_out, log_sums, levels, d_q, causal=causal)
    launch(key_gradient_kernel, q, k, v, d_out, log_sums, levels, d_k, d_v, causal=causal)
    return d_q, d_k, d_v
