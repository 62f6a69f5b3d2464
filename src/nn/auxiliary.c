#include "nn/auxiliary.h"

#include <math.h>

// Loads come scaled and summed in fp32, so one that equals the mean does so only within this share.
#define EVEN_SHARE 2e-6

void auxiliary_add(Graph *graph, Value *sum, Value term) {
    *sum = *sum != 0 ? graph_add(graph, *sum, term) : term;
}

// experts × Σ (load / rows) (score / rows), where each layer of each token is a row.
Value auxiliary_balance_loss(Graph *graph, const Auxiliary *auxiliary) {
    Value loads = auxiliary->pooled_loads;
    if (loads == 0) {
        return auxiliary->balance_of_sequences;
    }
    double layers = (double)auxiliary->pooled_layers;
    double factor = (double)graph_size(graph, loads, 1) / (layers * layers);
    Value tokens =
        graph_scale(graph, graph_total(graph, loads), 1.0 / (double)auxiliary->pooled_choices);
    Value sum = graph_total(graph, graph_multiply(graph, loads, auxiliary->pooled_scores));
    return graph_divide(graph, graph_scale(graph, sum, factor), graph_at_least(graph, tokens, 1));
}

Value auxiliary_loads(Graph *graph, const Auxiliary *auxiliary) {
    Int32Array rows = {0};
    for (int layer = 0; layer < MOST_LAYERS_WITH_LOADS; layer++) {
        if (auxiliary->loads[layer] != 0) {
            array_push(&rows, auxiliary->loads[layer]);
        }
    }
    Value loads = rows.count > 0 ? graph_concatenate(graph, rows.items, (int)rows.count, 0) : 0;
    array_free(&rows);
    return loads;
}

GradientArray nn_take_loads(const Graph *graph, GradientArray *gradients) {
    GradientArray loads = {0};
    int64_t kept = 0;
    for (int64_t index = 0; index < gradients->count; index++) {
        Gradient pair = gradients->items[index];
        if (graph_binding_read_by(graph, pair.parameter)->weights[0].learning == LEARNS_BY_LOAD) {
            array_push(&loads, pair);
        } else {
            gradients->items[kept++] = pair;
        }
    }
    gradients->count = kept;
    return loads;
}

// 1 where a is clearly less than b, and 0 elsewhere.
static Value is_clearly_less(Graph *graph, Value a, Value b) {
    Value less = graph_binary(graph, OP_LESS, graph_scale(graph, a, 1 + EVEN_SHARE), b);
    return graph_cast(graph, less, DTYPE_F32);
}

void nn_move_biases(Graph *graph, const GradientArray *loads, Value norm, double rate) {
    const char *outer = graph_enter(graph, "balance");
    for (int64_t index = 0; index < loads->count; index++) {
        Value bias = loads->items[index].parameter;
        Value load = loads->items[index].gradient;
        Value mean =
            graph_scale(graph, graph_total(graph, load), 1.0 / (double)graph_size(graph, load, 0));
        Value sign = graph_subtract(graph, is_clearly_less(graph, load, mean),
                                    is_clearly_less(graph, mean, load));
        Value moved = graph_add(graph, bias, graph_scale(graph, sign, rate));
        graph_update(graph, bias,
                     graph_select(graph, graph_is_below(graph, norm, INFINITY), moved, bias));
    }
    graph_leave(graph, outer);
}
