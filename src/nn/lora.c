#include "nn/lora.h"

#include <math.h>

#include "graph/experts.h"

void lora_add(Lora *lora, LoraLayer layer) {
    map_put_string(&lora->numbers, layer.module, lora->layers.count);
    array_push(&lora->layers, layer);
}

void lora_free(Lora *lora) {
    array_free(&lora->layers);
    map_free(&lora->numbers);
}

const LoraLayer *lora_find(const Lora *lora, const char *module) {
    int64_t number = lora != NULL ? map_get_string(&lora->numbers, module, -1) : -1;
    return number >= 0 ? &lora->layers.items[number] : NULL;
}

// --- The layers ---

// Adapters of one rank on one input. They make two products in all: x Aᵀ with their A's stacked,
// and that with their B's on the diagonal of a matrix of zeros.
typedef struct {
    Stack a;
    Stack b;
    double scales[MOST_STACKED];
    Value *shares[MOST_STACKED];
} Group;

// The weights are named after `name`.
static void add_weights(const Network *network, Group *group, int64_t inputs, LoraTarget target,
                        const char *name) {
    Arena *arena = &network->graph->arena;
    const LoraLayer *layer = lora_find(network->lora, target.module);
    group->scales[group->a.count] = layer->scale;
    group->a.weights[group->a.count++] = (Weight){
        .name = arena_format(arena, "%s" LORA_A_SUFFIX, name),
        .shape = SHAPE(layer->rank, inputs),
        .axes = {AXIS_RANK, target.from},
        .initial_deviation = 1 / sqrtf(3 * (float)inputs), // that of PEFT's uniform draws
        .is_frozen = network->freezes_lora,
        .learning = network->learning,
    };
    group->b.weights[group->b.count++] = (Weight){
        .name = arena_format(arena, "%s" LORA_B_SUFFIX, name),
        .shape = SHAPE(target.features, layer->rank),
        .axes = {target.to, AXIS_RANK},
        .sections = target.sections,
        .is_frozen = network->freezes_lora,
        .learning = network->learning,
    };
}

static Value parameter_of(const Network *network, const Stack *stack) {
    return stack_parameter(network->graph, stack_describe(network->graph, stack), network->dtype);
}

static Value scale_in_f32(Graph *graph, Value x, double scale) {
    Value scaled = graph_scale(graph, graph_cast(graph, x, DTYPE_F32), scale);
    return graph_cast(graph, scaled, graph_dtype(graph, x));
}

// The scales go here, where they cost least, and in fp32, as bf16 would round the factor itself.
// b [rows, rank] -> [rows, members × rank]
static Value scaled_diagonal(Graph *graph, const Group *group, Value b) {
    Value row = graph_reshape_rows(graph, graph_iota(graph, graph_size(graph, b, 0)), SHAPE(1));
    Value zero = graph_constant_like(graph, b, 0);
    Value columns[MOST_STACKED];
    double start = 0;
    for (int32_t member = 0; member < group->b.count; member++) {
        Value column = scale_in_f32(graph, b, group->scales[member]);
        double end = start + (double)group->b.weights[member].shape.dims[0];
        if (member > 0) {
            Value is_before = graph_is_below(graph, row, start);
            column = graph_select(graph, is_before, zero, column);
        }
        if (member < group->b.count - 1) {
            Value is_within = graph_is_below(graph, row, end);
            column = graph_select(graph, is_within, column, zero);
        }
        columns[member] = column;
        start = end;
    }
    return graph_concatenate(graph, columns, group->b.count, 1);
}

// Sets each member's share, and returns the tensor of which they are slices.
static Value build_group(const Network *network, const Group *group, Value x) {
    Graph *graph = network->graph;
    const char *outer = graph_enter(graph, "lora_A");
    Value a = parameter_of(network, &group->a);
    Value narrow = graph_matmul(graph, x, false, a, true);
    graph_leave(graph, outer);

    graph_enter(graph, "lora_B");
    Value b = parameter_of(network, &group->b);
    Value wide = graph_matmul(graph, narrow, false, scaled_diagonal(graph, group, b), true);
    int64_t start = 0;
    for (int32_t member = 0; member < group->b.count; member++) {
        int64_t features = group->b.weights[member].shape.dims[0];
        *group->shares[member] = graph_slice(graph, wide, 1, start, features);
        start += features;
    }
    graph_leave(graph, outer);
    return wide;
}

LoraShares nn_lora(const Network *network, Value x, const LoraTarget *targets, int32_t count) {
    int64_t inputs = graph_size(network->graph, x, 1);
    LoraShares shares = {0};
    Group group = {0};
    for (int32_t index = 0; index < count; index++) {
        const LoraLayer *layer = lora_find(network->lora, targets[index].module);
        if (layer == NULL) {
            continue;
        }
        if (group.a.count > 0 && layer->rank != group.a.weights[0].shape.dims[0]) {
            build_group(network, &group, x);
            group = (Group){0};
        }
        group.shares[group.a.count] = &shares.parts[index];
        add_weights(network, &group, inputs, targets[index], targets[index].module);
    }
    Value last = group.a.count > 0 ? build_group(network, &group, x) : 0;
    shares.whole = group.a.count == count ? last : 0;
    return shares;
}

Value nn_lora_change(const Network *network, int64_t inputs, LoraTarget target) {
    if (lora_find(network->lora, target.module) == NULL) {
        return 0;
    }
    Graph *graph = network->graph;
    Group group = {0};
    add_weights(network, &group, inputs, target, target.module);
    Value b = scale_in_f32(graph, parameter_of(network, &group.b), group.scales[0]);
    return graph_matmul(graph, b, false, parameter_of(network, &group.a), false);
}

Value nn_lora_of_experts(const Network *network, const char *name, ExpertRows rows,
                         int64_t features) {
    Graph *graph = network->graph;
    const char *first = arena_format(&graph->arena, "%s.0.%s", graph->scope, name);
    if (lora_find(network->lora, first) == NULL) {
        return 0;
    }
    Group group = {0};
    LoraTarget target = {first, features, AXIS_OTHER, AXIS_OTHER};
    add_weights(network, &group, graph_size(graph, rows.x, 1), target, name);
    int32_t experts = (int32_t)graph_size(graph, rows.offsets, 0) - 1;
    Value a = stack_parameter(graph, stack_describe_experts(graph, &group.a, experts, rows.order),
                              network->dtype);
    Value b = stack_parameter(graph, stack_describe_experts(graph, &group.b, experts, rows.order),
                              network->dtype);
    Value narrow = graph_grouped_matmul(graph, rows.x, false, a, true, rows.offsets);
    narrow = scale_in_f32(graph, narrow, group.scales[0]);
    return graph_grouped_matmul(graph, narrow, false, b, true, rows.offsets);
}
