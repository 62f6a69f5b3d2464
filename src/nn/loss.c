#include "nn/loss.h"

#include "nn/softmax.h"

Value nn_cross_entropy(Graph *graph, Value logits, Value targets) {
    const char *outer = graph_enter(graph, "loss");
    Value wide = graph_cast(graph, logits, DTYPE_F32);
    SoftmaxParts parts = nn_softmax_parts(graph, wide);
    Value log_total = graph_unary(graph, OP_LOG, parts.total);

    Value is_target = graph_binary(graph, OP_EQUAL, graph_iota(graph, graph_size(graph, wide, -1)),
                                   graph_reshape_rows(graph, targets, SHAPE(1)));
    Value only_target = graph_select(graph, is_target, wide, graph_constant_like(graph, wide, 0));
    Value target_logit = graph_reduce(graph, OP_SUM, only_target, -1);

    Value loss = graph_add(graph, log_total, graph_subtract(graph, parts.peak, target_logit));
    graph_leave(graph, outer);
    return loss;
}

Value nn_entropy(Graph *graph, Value logits) {
    const char *outer = graph_enter(graph, "loss");
    SoftmaxParts parts = nn_softmax_parts(graph, graph_cast(graph, logits, DTYPE_F32));
    Value log_total = graph_unary(graph, OP_LOG, parts.total);
    Value weighted = graph_multiply(graph, parts.weights, parts.shifted);
    Value mean = graph_divide(graph, graph_reduce(graph, OP_SUM, weighted, -1), parts.total);
    Value entropy = graph_subtract(graph, log_total, mean);
    graph_leave(graph, outer);
    return entropy;
}
