"""Activations and norms for training: `ingot train ... kernels=examples/triton/training_ops.py`.

A program has one row, but in a norm's backward kernel, where each sums the weights' gradients over
its share of the rows. An operand whose stride is asked for is passed where it lies.
"""

import ingot.triton as triton
import ingot.triton.language as tl

GELU_SLOPE = tl.constexpr(1.5957691216057308)  # twice the root of 2 / pi
GELU_CUBIC = tl.constexpr(0.044715)


@triton.jit
def load_row(start, columns, BLOCK: tl.constexpr):
    places = tl.arange(0, BLOCK)
    return tl.load(start + places, mask=places < columns, other=0.0).to(tl.float32)


@triton.jit
def store_row(start, values, columns, BLOCK: tl.constexpr):
    places = tl.arange(0, BLOCK)
    tl.store(start + places, values, mask=places < columns)


@triton.jit
def swiglu_forward(gate, up, out, gate_stride, up_stride, columns, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    gates = load_row(gate + row * gate_stride, columns, BLOCK)
    ups = load_row(up + row * up_stride, columns, BLOCK)
    store_row(out + row * columns, gates * tl.sigmoid(gates) * ups, columns, BLOCK)


@triton.jit
def swiglu_backward(
    gate, up, d_out, d_gate, d_up, gate_stride, up_stride, columns, BLOCK: tl.constexpr
):
    row = tl.program_id(0)
    gates = load_row(gate + row * gate_stride, columns, BLOCK)
    ups = load_row(up + row * up_stride, columns, BLOCK)
    gradient = load_row(d_out + row * columns, columns, BLOCK)
    opening = tl.sigmoid(gates)
    slope = opening * (1 + gates * (1 - opening))
    store_row(d_gate + row * columns, gradient * ups * slope, columns, BLOCK)
    store_row(d_up + row * columns, gradient * gates * opening, columns, BLOCK)


@triton.jit
def gelu_opening(values):
    """(1 + tanh u) / 2, which is sigmoid(2u)."""
    return tl.sigmoid(GELU_SLOPE * values * (1 + GELU_CUBIC * values * values))


@triton.jit
def gelu_forward(x, out, columns, BLOCK: tl.constexpr):
    start = tl.program_id(0) * columns
    values = load_row(x + start, columns, BLOCK)
    store_row(out + start, values * gelu_opening(values), columns, BLOCK)


@triton.jit
def gelu_backward(x, d_out, d_x, columns, BLOCK: tl.constexpr):
    start = tl.program_id(0) * columns
    values = load_row(x + start, columns, BLOCK)
    opening = gelu_opening(values)
    inner_slope = GELU_SLOPE * (1 + 3 * GELU_CUBIC * values * values)
    slope = opening * (1 + values * (1 - opening) * inner_slope)
    store_row(d_x + start, load_row(d_out + start, columns, BLOCK) * slope, columns, BLOCK)


@triton.jit
def inverse_rms(values, columns, epsilon):
    return tl.rsqrt(tl.sum(values * values, axis=0) / columns + epsilon)


@triton.jit
def rms_norm_forward(x, weight, out, columns, epsilon, BLOCK: tl.constexpr):
    start = tl.program_id(0) * columns
    values = load_row(x + start, columns, BLOCK)
    normal = values * inverse_rms(values, columns, epsilon)
    store_row(out + start, normal * load_row(weight, columns, BLOCK), columns, BLOCK)


@triton.jit
def rms_norm_backward(x, weight, d_out, d_x, d_weight, rows, columns, epsilon, BLOCK: tl.constexpr):
    gain = load_row(weight, columns, BLOCK)
    gain_total = tl.zeros([BLOCK], tl.float32)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        values = load_row(x + row * columns, columns, BLOCK)
        gradient = load_row(d_out + row * columns, columns, BLOCK)
        scale = inverse_rms(values, columns, epsilon)
        normal = values * scale
        d_normal = gradient * gain
        slope = tl.sum(d_normal * normal, axis=0) / columns
        store_row(d_x + row * columns, (d_normal - normal * slope) * scale, columns, BLOCK)
        gain_total += gradient * normal
    store_row(d_weight + tl.program_id(0) * columns, gain_total, columns, BLOCK)


@triton.jit
def load_centred(start, columns, BLOCK: tl.constexpr):
    values = load_row(start, columns, BLOCK)
    return tl.where(tl.arange(0, BLOCK) < columns, values - tl.sum(values, axis=0) / columns, 0.0)


@triton.jit
def layer_norm_forward(x, weight, bias, out, columns, epsilon, BLOCK: tl.constexpr):
    start = tl.program_id(0) * columns
    centred = load_centred(x + start, columns, BLOCK)
    normal = centred * inverse_rms(centred, columns, epsilon)
    result = normal * load_row(weight, columns, BLOCK) + load_row(bias, columns, BLOCK)
    store_row(out + start, result, columns, BLOCK)


@triton.jit
def layer_norm_backward(
    x, weight, bias, d_out, d_x, d_weight, d_bias, rows, columns, epsilon, BLOCK: tl.constexpr
):
    gain = load_row(weight, columns, BLOCK)
    gain_total = tl.zeros([BLOCK], tl.float32)
    bias_total = tl.zeros([BLOCK], tl.float32)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        centred = load_centred(x + row * columns, columns, BLOCK)
        gradient = load_row(d_out + row * columns, columns, BLOCK)
        scale = inverse_rms(centred, columns, epsilon)
        normal = centred * scale
        d_normal = gradient * gain
        slope = tl.sum(d_normal * normal, axis=0) / columns
        level = tl.sum(d_normal, axis=0) / columns
        store_row(d_x + row * columns, (d_normal - normal * slope - level) * scale, columns, BLOCK)
        gain_total += gradient * normal
        bias_total += gradient
    store_row(d_weight + tl.program_id(0) * columns, gain_total, columns, BLOCK)
    store_row(d_bias + tl.program_id(0) * columns, bias_total, columns, BLOCK)
