#include "nn/gelu_variants.h"

// With t = 1 / (1 + |x| / 4), Φ(-|x|) is exp(-x² / 2) times a polynomial in t with no constant
// term. These are its coefficients from the highest power down, fitted for the least relative
// error up to |x| = 14, where fp32 ends. That error is 6e-8.
static const double TAIL_COEFFICIENTS[] = {
    0.02572218167, -0.1528052461, 0.2961182872,  -0.2057850016, 0.2017637277,
    0.03292370807, 0.1037482606,  0.09851655091, 0.09979750285,
};

static Value normal_tail(Graph *graph, Value x) {
    Value divisor = graph_shift(graph, graph_scale(graph, graph_unary(graph, OP_ABS, x), 0.25), 1);
    Value t = graph_divide(graph, graph_constant_like(graph, x, 1), divisor);
    Value polynomial = graph_scale(graph, t, TAIL_COEFFICIENTS[0]);
    for (int64_t index = 1; index < COUNT_OF(TAIL_COEFFICIENTS); index++) {
        polynomial = graph_shift(graph, polynomial, TAIL_COEFFICIENTS[index]);
        polynomial = graph_multiply(graph, polynomial, t);
    }
    Value exponent = graph_scale(graph, graph_multiply(graph, x, x), -0.5);
    return graph_multiply(graph, polynomial, graph_unary(graph, OP_EXP, exponent));
}

Value nn_exact_gelu(Graph *graph, Value x) {
    Value wide = graph_cast(graph, x, DTYPE_F32);
    Value tail = normal_tail(graph, wide);
    Value rest = graph_subtract(graph, graph_constant_like(graph, tail, 1), tail);
    Value gate = graph_select(graph, graph_is_below(graph, wide, 0), tail, rest);
    return graph_cast(graph, graph_multiply(graph, wide, gate), graph_dtype(graph, x));
}

Value nn_quick_gelu(Graph *graph, Value x) {
    Value wide = graph_cast(graph, x, DTYPE_F32);
    Value gate = graph_unary(graph, OP_SIGMOID, graph_scale(graph, wide, 1.702));
    return graph_cast(graph, graph_multiply(graph, wide, gate), graph_dtype(graph, x));
}
