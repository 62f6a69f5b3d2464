#include "nn/activation.h"

#include <math.h>

static Value wide_silu(Graph *graph, Value x) {
    Value wide = graph_cast(graph, x, DTYPE_F32);
    return graph_multiply(graph, wide, graph_unary(graph, OP_SIGMOID, wide));
}

Value nn_silu(Graph *graph, Value x) {
    return graph_cast(graph, wide_silu(graph, x), graph_dtype(graph, x));
}

static Value swiglu(Graph *graph, const Value *operands, double epsilon) {
    (void)epsilon;
    Value gate = operands[0];
    Value up = operands[1];
    Value silu = wide_silu(graph, gate);
    Value product = graph_multiply(graph, silu, graph_cast(graph, up, DTYPE_F32));
    return graph_cast(graph, product, graph_dtype(graph, gate));
}

const CustomOp NN_SWIGLU = {"swiglu", .inputs = 2, .is_pointwise = true, .formula = swiglu};

Value nn_swiglu(const Network *network, Value gate, Value up) {
    return nn_part(network, &NN_SWIGLU, (Value[]){gate, up}, 0);
}

Value nn_clamped_swiglu(const Network *network, Value gate, Value up, double limit) {
    if (limit == 0) {
        return nn_swiglu(network, gate, up);
    }
    Graph *graph = network->graph;
    Value bounded_up = graph_at_least(graph, graph_at_most(graph, up, limit), -limit);
    return nn_swiglu(network, graph_at_most(graph, gate, limit), bounded_up);
}

// log(1 + e) loses the digits of a small e, so there its series serves.
Value nn_softplus(Graph *graph, Value x) {
    Value bounded = graph_at_most(graph, graph_at_least(graph, x, -80), 20);
    Value e = graph_unary(graph, OP_EXP, bounded);
    Value tail = graph_multiply(graph, e, graph_shift(graph, graph_scale(graph, e, 1.0 / 3), -0.5));
    Value series = graph_multiply(graph, e, graph_shift(graph, tail, 1));
    Value plain = graph_unary(graph, OP_LOG, graph_shift(graph, e, 1));
    Value y = graph_select(graph, graph_is_below(graph, x, -4), series, plain);
    return graph_select(graph, graph_is_below(graph, x, 20), y, x);
}

// x (1 + tanh u) / 2 is x sigmoid(2u), which loses no digits where tanh u is near -1.
static Value gelu(Graph *graph, const Value *operands, double epsilon) {
    (void)epsilon;
    Value x = operands[0];
    Value wide = graph_cast(graph, x, DTYPE_F32);
    double slope = 2 * sqrt(2 / M_PI);
    Value square = graph_multiply(graph, wide, wide);
    Value factor = graph_shift(graph, graph_scale(graph, square, 0.044715 * slope), slope);
    Value gate = graph_unary(graph, OP_SIGMOID, graph_multiply(graph, wide, factor));
    return graph_cast(graph, graph_multiply(graph, wide, gate), graph_dtype(graph, x));
}

const CustomOp NN_GELU = {"gelu", .inputs = 1, .is_pointwise = true, .formula = gelu};

Value nn_gelu(const Network *network, Value x) {
    return nn_part(network, &NN_GELU, &x, 0);
}
