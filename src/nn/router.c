#include "nn/router.h"

#include <math.h>

#include "graph/experts.h"
#include "nn/activation.h"
#include "nn/auxiliary.h"
#include "nn/linear.h"
#include "nn/softmax.h"

#define LEAST_TOTAL 1e-20

static Value score(const Network *network, Value x, const RouterOptions *options) {
    Graph *graph = network->graph;
    Value logits = nn_scores(network, "weight", x, options->experts);
    switch (options->scoring) {
    case SCORING_SOFTMAX:
        return nn_softmax(graph, logits);
    case SCORING_SIGMOID:
        return graph_unary(graph, OP_SIGMOID, logits);
    default:
        return graph_unary(graph, OP_SQRT, nn_softplus(graph, logits));
    }
}

static Value with_axis_at(Graph *graph, Value x, int axis) {
    Shape shape = graph_shape(graph, x);
    for (int later = shape.rank++; later > axis; later--) {
        shape.dims[later] = shape.dims[later - 1];
    }
    shape.dims[axis] = 1;
    return graph_reshape(graph, x, shape);
}

// choices […, k] -> […, k, count] bool
static Value one_hot(Graph *graph, Value choices, int64_t count) {
    Value column = with_axis_at(graph, choices, graph_shape(graph, choices).rank);
    return graph_binary(graph, OP_EQUAL, column, graph_iota(graph, count));
}

// scores […, n], choices […, k] -> […, k]
static Value chosen_scores(Graph *graph, Value scores, Value choices) {
    Value is_chosen = one_hot(graph, choices, graph_size(graph, scores, -1));
    Value row = with_axis_at(graph, scores, graph_shape(graph, scores).rank - 1);
    Value sums = graph_reduce(graph, OP_SUM, graph_where(graph, is_chosen, row, 0), -1);
    return graph_reshape(graph, sums, graph_shape(graph, choices));
}

// choices [tokens, k] -> [tokens, count] fp32: how often each is among them
static Value count_choices(Graph *graph, Value choices, int64_t count) {
    Value marks = graph_cast(graph, one_hot(graph, choices, count), DTYPE_F32);
    return graph_reshape_rows(graph, graph_reduce(graph, OP_SUM, marks, 1), SHAPE(count));
}

static Value normalize(Graph *graph, Value x) {
    return graph_divide(graph, x,
                        graph_shift(graph, graph_reduce(graph, OP_SUM, x, -1), LEAST_TOTAL));
}

static Value within_best_groups(Graph *graph, Value scores, const RouterOptions *options) {
    int64_t groups = options->groups;
    Value grouped = graph_reshape_rows(graph, scores, SHAPE(groups, options->experts / groups));
    Value best_two = chosen_scores(graph, grouped, graph_top(graph, grouped, 2));
    Value merits =
        graph_reshape_rows(graph, graph_reduce(graph, OP_SUM, best_two, 2), SHAPE(groups));
    Value marks = count_choices(graph, graph_top(graph, merits, options->chosen_groups), groups);
    Value is_out = graph_is_below(graph, with_axis_at(graph, marks, 2), 1);
    Value left =
        graph_select(graph, is_out, graph_constant_like(graph, scores, -INFINITY), grouped);
    return graph_reshape(graph, left, graph_shape(graph, scores));
}

static Routing weigh(Graph *graph, Value scores, Value choices, const RouterOptions *options) {
    Value weights = chosen_scores(graph, scores, choices);
    weights = options->normalizes ? normalize(graph, weights) : weights;
    return (Routing){choices, graph_scale(graph, weights, options->scale)};
}

// --- Balance ---

// Returns [1, experts].
static Value note_load(const Network *network, Value choices, int64_t experts) {
    Graph *graph = network->graph;
    Value load = graph_reduce(graph, OP_SUM, count_choices(graph, choices, experts), 0);
    network->auxiliary->loads[graph_layer_of(graph, graph->scope)] = load;
    return load;
}

static Value sum_by_sequence(Graph *graph, const Auxiliary *auxiliary, Value x) {
    Shape shape = shape_with_rows(auxiliary->per_sequence, SHAPE(graph_size(graph, x, 1)));
    Value zeros = graph_zeros(graph, DTYPE_F32, shape);
    return graph_scatter(graph, OP_SCATTER_ADD, zeros, auxiliary->sequences, x);
}

// Each sequence's experts / chosen × Σ (load / length) (share of the scores / length), times its
// length (arXiv 2412.19437).
static Value balance_of_sequences(const Network *network, Value scores, Value choices) {
    Graph *graph = network->graph;
    int64_t experts = graph_size(graph, scores, 1);
    Value loads =
        sum_by_sequence(graph, network->auxiliary, count_choices(graph, choices, experts));
    Value shares = sum_by_sequence(graph, network->auxiliary, normalize(graph, scores));
    Value terms = graph_multiply(graph, normalize(graph, loads), shares);
    return graph_scale(graph, graph_total(graph, terms), (double)experts);
}

static void note_balance(const Network *network, Value scores, Value choices, Value load,
                         const RouterOptions *options) {
    Graph *graph = network->graph;
    Auxiliary *auxiliary = network->auxiliary;
    if (options->balances_sequences) {
        auxiliary_add(graph, &auxiliary->balance_of_sequences,
                      balance_of_sequences(network, scores, choices));
        return;
    }
    auxiliary_add(graph, &auxiliary->pooled_loads, load);
    auxiliary_add(graph, &auxiliary->pooled_scores, graph_reduce(graph, OP_SUM, scores, 0));
    auxiliary->pooled_layers++;
    auxiliary->pooled_choices += options->chosen;
}

// --- The routers ---

static bool moves_biases(const Network *network) {
    return network->auxiliary != NULL && network->auxiliary->moves_biases;
}

static Value read_bias(const Network *network, int64_t experts) {
    Network own = *network;
    own.learning = moves_biases(network) ? LEARNS_BY_LOAD : LEARNS_NOTHING;
    Weight weight = {"e_score_correction_bias", SHAPE(experts), {AXIS_SCORES}, .is_wide = true};
    return nn_weight(&own, weight);
}

Routing nn_route(const Network *network, const char *name, Value x, const RouterOptions *options) {
    Graph *graph = network->graph;
    const char *outer = graph_enter(graph, "%s", name);
    Value scores = score(network, x, options);
    Value bias = options->has_bias ? read_bias(network, options->experts) : 0;
    Value merits = bias != 0 ? graph_add(graph, scores, bias) : scores;
    merits = options->groups > 1 ? within_best_groups(graph, merits, options) : merits;
    Routing routing = weigh(graph, scores, graph_top(graph, merits, options->chosen), options);

    Auxiliary *auxiliary = network->auxiliary;
    Value load = auxiliary != NULL ? note_load(network, routing.choices, options->experts) : 0;
    if (auxiliary != NULL && auxiliary->wants_balance_loss) {
        note_balance(network, scores, routing.choices, load, options);
    }
    if (bias != 0 && moves_biases(network)) {
        auxiliary_add(graph, &auxiliary->bias_term,
                      graph_total(graph, graph_multiply(graph, load, bias)));
    }
    graph_leave(graph, outer);
    return routing;
}

Routing nn_route_by_token(const Network *network, const char *name, Value x,
                          const RouterOptions *options, int64_t vocabulary) {
    Graph *graph = network->graph;
    const char *outer = graph_enter(graph, "%s", name);
    Network fixed = *network;
    fixed.learning = LEARNS_NOTHING;
    Weight table = {"tid2eid",
                    SHAPE(vocabulary, options->chosen),
                    {AXIS_OTHER, AXIS_OTHER},
                    .is_wide = true,
                    .choices = (int32_t)options->experts};
    Value choices = graph_gather(graph, nn_weight(&fixed, table), network->tokens);
    choices = graph_cast(graph, choices, DTYPE_I32);
    Routing routing = weigh(graph, score(network, x, options), choices, options);
    if (network->auxiliary != NULL) {
        note_load(network, choices, options->experts);
    }
    graph_leave(graph, outer);
    return routing;
}
