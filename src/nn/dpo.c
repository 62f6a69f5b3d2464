#include "nn/dpo.h"

Value nn_add_to_answers(Graph *graph, Value sums, Value terms, Value pairs, Value sides) {
    const char *outer = graph_enter(graph, "loss");
    Value is_own = graph_binary(graph, OP_EQUAL, graph_iota(graph, 2),
                                graph_reshape_rows(graph, sides, SHAPE(1)));
    Value placed = graph_select(graph, is_own, terms, graph_constant_like(graph, terms, 0));
    Value added = graph_scatter(graph, OP_SCATTER_ADD, sums, pairs, placed);
    graph_leave(graph, outer);
    return added;
}

Value nn_dpo_rewards(Graph *graph, Value policy, Value reference, double beta) {
    const char *outer = graph_enter(graph, "loss");
    Value fixed = graph_unary(graph, OP_STOP_GRADIENT, reference);
    Value rewards = graph_scale(graph, graph_subtract(graph, fixed, policy), beta);
    graph_leave(graph, outer);
    return rewards;
}

// log(1 + exp(x)), with no exponent above 0. Any shift gives the same value, so none of the
// gradient flows through it. That keeps the gradient exact at x = 0, where every run starts.
static Value softplus(Graph *graph, Value x) {
    Value larger = graph_at_least(graph, x, 0);
    Value peak = graph_unary(graph, OP_STOP_GRADIENT, larger);
    Value one = graph_unary(graph, OP_EXP, graph_unary(graph, OP_NEGATE, peak));
    Value other = graph_unary(graph, OP_EXP, graph_subtract(graph, x, peak));
    return graph_add(graph, peak, graph_unary(graph, OP_LOG, graph_add(graph, one, other)));
}

Value nn_dpo_loss(Graph *graph, Value rewards) {
    const char *outer = graph_enter(graph, "loss");
    Value chosen = graph_slice(graph, rewards, 1, 0, 1);
    Value rejected = graph_slice(graph, rewards, 1, 1, 1);
    Value loss = softplus(graph, graph_subtract(graph, rejected, chosen));
    graph_leave(graph, outer);
    return loss;
}
