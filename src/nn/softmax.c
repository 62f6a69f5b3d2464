#include "nn/softmax.h"

// Any shift gives the same distribution, so none of the gradient flows through it.
SoftmaxParts nn_softmax_parts(Graph *graph, Value x) {
    SoftmaxParts parts = {graph_unary(graph, OP_STOP_GRADIENT, graph_reduce(graph, OP_MAX, x, -1))};
    parts.shifted = graph_subtract(graph, x, parts.peak);
    parts.weights = graph_unary(graph, OP_EXP, parts.shifted);
    parts.total = graph_reduce(graph, OP_SUM, parts.weights, -1);
    return parts;
}

Value nn_softmax(Graph *graph, Value x) {
    SoftmaxParts parts = nn_softmax_parts(graph, x);
    return graph_divide(graph, parts.weights, parts.total);
}

Value nn_log_softmax(Graph *graph, Value x) {
    SoftmaxParts parts = nn_softmax_parts(graph, x);
    return graph_subtract(graph, parts.shifted, graph_unary(graph, OP_LOG, parts.total));
}
