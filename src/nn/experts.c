#include "nn/experts.h"

#include "graph/experts.h"
#include "nn/activation.h"
#include "nn/lora.h"
#include "nn/quantized.h"

static const int32_t *order_of_layer(const Network *network, int64_t experts) {
    const int32_t *orders = network->expert_order;
    return orders != NULL ? orders + graph_layer_of(network->graph, network->graph->scope) * experts
                          : NULL;
}

// The place at which each chosen expert lies.
static Value places_of(Graph *graph, Value choices, const int32_t *order, int64_t experts) {
    if (order == NULL) {
        return choices;
    }
    float *places = NEW_ARRAY(float, experts);
    for (int64_t place = 0; place < experts; place++) {
        places[order[place]] = (float)place;
    }
    Value table = graph_table(graph, places, SHAPE(experts));
    free(places);
    Value found = graph_gather(graph, table, graph_merge_rows(graph, choices));
    return graph_reshape(graph, graph_cast(graph, found, DTYPE_I32), graph_shape(graph, choices));
}

static Stack describe_layers(const Network *network, const char *const *names, int32_t count,
                             Shape shape) {
    Stack stack = {.count = count};
    for (int32_t index = 0; index < count; index++) {
        stack.weights[index] = (Weight){
            .name = arena_format(&network->graph->arena, "%s.weight", names[index]),
            .shape = shape,
            .axes = {AXIS_OTHER, AXIS_OTHER},
            .initial_deviation = network->initial_deviation,
            .is_frozen = network->freezes_model || network->quantizes,
        };
    }
    return stack;
}

// The layers of those names, which make one product. Each output is [rows, features].
static void project(const Network *network, ExpertRows rows, const char *const *names,
                    int32_t count, int64_t features, Value *outputs) {
    Graph *graph = network->graph;
    Stack stack =
        describe_layers(network, names, count, SHAPE(features, graph_size(graph, rows.x, 1)));
    int32_t experts = (int32_t)graph_size(graph, rows.offsets, 0) - 1;
    Binding described = stack_describe_experts(graph, &stack, experts, rows.order);
    const char *outer =
        graph_enter(graph, "%s%s%s", names[0], count > 1 ? "+" : "", count > 1 ? names[1] : "");
    Value weights = nn_linear_weights(network, described);
    Value product = graph_grouped_matmul(graph, rows.x, false, weights, true, rows.offsets);
    graph_leave(graph, outer);
    for (int32_t index = 0; index < count; index++) {
        Value y = graph_slice(graph, product, 1, index * features, features);
        Value share = nn_lora_of_experts(network, names[index], rows, features);
        outputs[index] = share != 0 ? graph_add(graph, y, share) : y;
    }
}

// Each token once for each of its choices: [tokens, hidden] -> [tokens × chosen, hidden]
static Value dispatch(Graph *graph, Value x, int64_t chosen, Sorting sorting) {
    Value single = graph_reshape_rows(graph, x, SHAPE(1, graph_size(graph, x, 1)));
    Value copies =
        graph_broadcast(graph, single, shape_resized(graph_shape(graph, single), 1, chosen));
    return graph_to_sorted(graph, copies, sorting);
}

// In fp32. A user's kernel takes the products as they lie, since wider copies would be stored.
static Value activate(const Network *network, Value gate, Value up, double limit) {
    Graph *graph = network->graph;
    if (nn_replacement(network, &NN_SWIGLU) == NULL) {
        gate = graph_cast(graph, gate, DTYPE_F32);
        up = graph_cast(graph, up, DTYPE_F32);
    }
    return graph_cast(graph, nn_clamped_swiglu(network, gate, up, limit), DTYPE_F32);
}

// The weights go in before the last product, where rows are narrowest. Backward then needs none of
// the experts' outputs.
Value nn_experts(const Network *network, const char *name, Value x, Routing routing,
                 ExpertOptions options) {
    Graph *graph = network->graph;
    const char *outer = graph_enter(graph, "%s", name);
    int64_t chosen = graph_size(graph, routing.choices, 1);
    const int32_t *order = order_of_layer(network, options.count);
    Sorting sorting =
        graph_sort(graph, places_of(graph, routing.choices, order, options.count), options.count);
    ExpertRows rows = {dispatch(graph, x, chosen, sorting), sorting.offsets, order};
    Value weights = graph_reshape_rows(graph, routing.weights, SHAPE(chosen, 1));
    weights = graph_to_sorted(graph, weights, sorting);

    Value wide[2];
    project(network, rows, (const char *[]){"gate_proj", "up_proj"}, 2, options.intermediate, wide);
    Value active = activate(network, wide[0], wide[1], options.limit);
    rows.x = graph_cast(graph, graph_multiply(graph, active, weights), graph_dtype(graph, x));
    Value y = 0;
    project(network, rows, (const char *[]){"down_proj"}, 1, graph_size(graph, x, 1), &y);

    y = graph_cast(graph, graph_from_sorted(graph, y, sorting), DTYPE_F32);
    y = graph_reshape(graph, graph_reduce(graph, OP_SUM, y, 1), graph_shape(graph, x));
    graph_leave(graph, outer);
    return y;
}
