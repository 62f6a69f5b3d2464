#include "compiler/ledger.h"

#include <float.h>

#include "compiler/passes.h"
#include "graph/collectives.h"

#define NOTED_PEAKS "scaling.peaks"   // [slots, 1]
#define NOTED_COUNTS "scaling.counts" // [3]: clipped, vanished and all

// Taken for a tensor with no history. E5M2 spans so much that its guess hardly matters.
static const float FIRST_PEAKS[TENSOR_ROLES] = {
    [TENSOR_INPUT] = 448, [TENSOR_WEIGHT] = 14, [TENSOR_GRADIENT] = 1};

CodeFormat code_format(Scaling scaling, TensorRole role) {
    bool is_gradient = role == TENSOR_GRADIENT;
    if (scaling == SCALING_HIF8) {
        return (CodeFormat){DTYPE_HIF8, is_gradient ? 224 : 15, 40960, 0x1p-23};
    }
    if (is_gradient && (scaling == SCALING_CURRENT || scaling == SCALING_DELAYED)) {
        return (CodeFormat){DTYPE_E5M2, 57344, 61440, 0x1p-17};
    }
    return (CodeFormat){DTYPE_E4M3, 448, 464, 0x1p-10};
}

// --- Slots ---

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool is_own_matrix(const Weight *weight) {
    return weight->shape.rank == 2 && weight->axes[0] != AXIS_RANK && weight->axes[1] != AXIS_RANK;
}

// All experts of a parameter have one slot, in whatever order they lie.
static const char *name_of_matrix(const Binding *binding, int32_t number) {
    const char *name = binding->weights[number].name;
    for (int32_t other = 0; binding->experts != 0 && other < binding->weight_count; other++) {
        name = strcmp(binding->weights[other].name, name) < 0 ? binding->weights[other].name : name;
    }
    return name;
}

// A graph keeps every binding, also those of other stages and those that were merged.
static void list_matrices(Ledger *ledger) {
    const Graph *graph = ledger->graph;
    Map known = {0};
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        const Binding *binding = &graph->bindings.items[index];
        for (int32_t number = 0; number < (binding->experts != 0 ? 1 : binding->weight_count);
             number++) {
            const char *name = name_of_matrix(binding, number);
            if (is_own_matrix(&binding->weights[number]) && !map_get_string(&known, name, false)) {
                map_put_string(&known, name, true);
                array_push(&ledger->matrices, name);
            }
        }
    }
    map_free(&known);
    if (ledger->matrices.count > 0) {
        qsort(ledger->matrices.items, (size_t)ledger->matrices.count, sizeof(char *),
              compare_names);
    }
}

Ledger ledger_open(Graph *graph, const CompileOptions *options) {
    Ledger ledger = {graph, &options->low_precision, count_loose_parts(options->device)};
    ledger.widths = NEW_ARRAY(double, graph->token_axes.count);
    list_matrices(&ledger);
    return ledger;
}

int32_t ledger_slot(const Ledger *ledger, const Binding *parameter, TensorRole role) {
    if (!is_own_matrix(parameter->weights)) {
        return -1;
    }
    const char *name = name_of_matrix(parameter, 0);
    const char **found = bsearch(&name, ledger->matrices.items, (size_t)ledger->matrices.count,
                                 sizeof(char *), compare_names);
    return (int32_t)(found - ledger->matrices.items) * TENSOR_ROLES + (int32_t)role;
}

static int64_t count_slots(const Ledger *ledger) {
    return ledger->matrices.count * TENSOR_ROLES;
}

// --- Recalling ---

static Value read_history(const Ledger *ledger) {
    return graph_state(ledger->graph, SCALING_HISTORY, DTYPE_F32,
                       SHAPE(count_slots(ledger), SCALING_HISTORY_STEPS));
}

// [slots, 1], from a number for each role.
static Value by_slot(const Ledger *ledger, const float *by_role) {
    Graph *graph = ledger->graph;
    Value all = graph_broadcast(graph, graph_table(graph, by_role, SHAPE(TENSOR_ROLES)),
                                SHAPE(ledger->matrices.count, TENSOR_ROLES));
    return graph_reshape(graph, all, SHAPE(count_slots(ledger), 1));
}

// [slots, 1]: what the history's peaks are multiples of in this run.
static Value units_of(const Ledger *ledger) {
    Graph *graph = ledger->graph;
    Value one = graph_constant(graph, DTYPE_F32, 1);
    if (ledger->options->loss_scale == NULL) {
        return one;
    }
    Value marks = by_slot(ledger, (const float[TENSOR_ROLES]){[TENSOR_GRADIENT] = 1});
    Value scale = graph_input(graph, ledger->options->loss_scale, DTYPE_F32, SCALAR_SHAPE);
    return graph_select(graph, graph_binary(graph, OP_EQUAL, marks, one), scale, one);
}

static void derive_factors(Ledger *ledger) {
    Graph *graph = ledger->graph;
    const char *outer = graph->scope;
    graph->scope = "scaling";
    float targets[TENSOR_ROLES];
    for (TensorRole role = 0; role < TENSOR_ROLES; role++) {
        targets[role] = (float)code_format(SCALING_DELAYED, role).target;
    }
    Value peaks = graph_reduce(graph, OP_MAX, read_history(ledger), 1);
    peaks = graph_multiply(graph, peaks, units_of(ledger));
    Value is_known =
        graph_binary(graph, OP_LESS, graph_constant_like(graph, peaks, LEAST_PEAK), peaks);
    peaks = graph_select(graph, is_known, peaks, by_slot(ledger, FIRST_PEAKS));
    ledger->factors = graph_divide(graph, by_slot(ledger, targets), peaks);
    ledger->scales = graph_divide(graph, graph_constant_like(graph, peaks, 1), ledger->factors);
    graph->scope = outer;
}

static Value element(Graph *graph, Value tensor, int64_t index) {
    return graph_add_node(graph,
                          (Node){OP_ELEMENT, DTYPE_F32, SHAPE(1, 1), 1, &tensor, {.start = index}});
}

void ledger_recall(Ledger *ledger, int32_t slot, Value *factor, Value *scale) {
    if (ledger->factors == 0) {
        derive_factors(ledger);
    }
    *factor = element(ledger->graph, ledger->factors, slot);
    *scale = element(ledger->graph, ledger->scales, slot);
}

// --- Noting ---

// Each goes into a concatenation, so no two may become one node.
Value ledger_partial(const Ledger *ledger, Op op, Value x) {
    Attributes attributes = {.end_axis = 2, .reduction = op, .is_loose = true};
    attributes.index = (int32_t)ledger->graph->nodes.count;
    return graph_add_node(
        ledger->graph, (Node){OP_PARTIAL, DTYPE_F32, SHAPE(ledger->parts, 1), 1, &x, attributes});
}

static Value count_where(const Ledger *ledger, Value condition) {
    Graph *graph = ledger->graph;
    Value ones = graph_select(graph, condition, graph_constant(graph, DTYPE_F32, 1),
                              graph_constant(graph, DTYPE_F32, 0));
    return ledger_partial(ledger, OP_SUM, ones);
}

static void count_losses(Ledger *ledger, CodeFormat format, Value magnitudes, Value scaled) {
    Graph *graph = ledger->graph;
    if (ledger->options->scaling == SCALING_DELAYED) {
        Value clips = graph_constant_like(graph, scaled, format.clips);
        array_push(&ledger->clipped,
                   count_where(ledger, graph_binary(graph, OP_LESS, clips, scaled)));
    }
    Value is_small = graph_is_below(graph, scaled, format.vanishes);
    Value is_not_zero =
        graph_binary(graph, OP_LESS, graph_constant_like(graph, scaled, 0), magnitudes);
    array_push(&ledger->vanished,
               count_where(ledger, graph_binary(graph, OP_AND, is_small, is_not_zero)));
    Shape shape = graph_shape(graph, magnitudes);
    ledger->widths[shape.token_axis] += (double)shape_product(shape, shape.token_axis != 0, 2);
}

void ledger_note(Ledger *ledger, int32_t slot, Value magnitudes, Value scaled) {
    if (!ledger->options->records) {
        return;
    }
    Scaling scaling = ledger->options->scaling;
    if (scaling == SCALING_DELAYED) {
        array_push(&ledger->peaks, ledger_partial(ledger, OP_MAX, magnitudes));
        array_push(&ledger->slots, (float)slot);
    }
    TensorRole role = (TensorRole)(slot % TENSOR_ROLES);
    if (role != TENSOR_WEIGHT) {
        count_losses(ledger, code_format(scaling, role), magnitudes, scaled);
    }
}

// --- The program's end ---

// [partials, 1]
static Value finish_partials(const Ledger *ledger, Op op, const Int32Array *partials) {
    Graph *graph = ledger->graph;
    Value all = graph_concatenate(graph, partials->items, (int)partials->count, 0);
    return graph_reduce(graph, op, graph_reshape(graph, all, SHAPE(partials->count, ledger->parts)),
                        1);
}

// A peak that is not finite would spoil a thousand steps, and its own step is skipped anyway.
static Value with_new_peaks(const Ledger *ledger, Value noted) {
    Graph *graph = ledger->graph;
    Shape row = SHAPE(1, ledger->peaks.count);
    Value peaks = graph_reshape(graph, finish_partials(ledger, OP_MAX, &ledger->peaks), row);
    peaks = graph_divide(graph, peaks, units_of(ledger));
    Value slots = graph_cast(graph, graph_iota(graph, count_slots(ledger)), DTYPE_F32);
    Value is_own = graph_binary(graph, OP_EQUAL, graph_reshape_rows(graph, slots, SHAPE(1)),
                                graph_table(graph, ledger->slots.items, row));
    Value is_finite = graph_is_below(graph, peaks, FLT_MAX);
    Value own = graph_select(graph, graph_binary(graph, OP_AND, is_own, is_finite), peaks,
                             graph_constant_like(graph, peaks, 0));
    return graph_binary(graph, OP_MAXIMUM, noted, graph_reduce(graph, OP_MAX, own, 1));
}

static void close_peaks(const Ledger *ledger) {
    Graph *graph = ledger->graph;
    Value noted = graph_state(graph, NOTED_PEAKS, DTYPE_F32, SHAPE(count_slots(ledger), 1));
    Value peaks = ledger->peaks.count > 0 ? with_new_peaks(ledger, noted) : noted;
    if (ledger->options->ends_step) {
        Value history = read_history(ledger);
        Value steps[] = {graph_all_reduce(graph, OP_MAX, peaks, MESH_ALL),
                         graph_slice(graph, history, 1, 0, SCALING_HISTORY_STEPS - 1)};
        graph_update(graph, history, graph_concatenate(graph, steps, COUNT_OF(steps), 1));
        peaks = graph_zeros(graph, DTYPE_F32, graph_shape(graph, noted));
    }
    if (peaks != noted) {
        graph_update(graph, noted, peaks);
    }
}

// [1]
static Value total_of(const Ledger *ledger, const Int32Array *partials) {
    Graph *graph = ledger->graph;
    Value total = partials->count > 0
                      ? graph_total(graph, finish_partials(ledger, OP_SUM, partials))
                      : graph_constant(graph, DTYPE_F32, 0);
    return graph_reshape(graph, total, SHAPE(1));
}

// [1]
static Value count_elements(const Ledger *ledger) {
    Graph *graph = ledger->graph;
    Value total = graph_constant(graph, DTYPE_F32, ledger->widths[0]);
    for (int32_t axis = 1; axis < graph->token_axes.count; axis++) {
        if (ledger->widths[axis] > 0) {
            Shape tokens = SHAPE(graph->token_axes.items[axis].capacity);
            tokens.token_axis = axis;
            Value width = graph_constant(graph, DTYPE_F32, ledger->widths[axis]);
            total =
                graph_add(graph, total, graph_total(graph, graph_broadcast(graph, width, tokens)));
        }
    }
    return graph_reshape(graph, total, SHAPE(1));
}

static void close_counts(const Ledger *ledger) {
    Graph *graph = ledger->graph;
    Value noted = graph_state(graph, NOTED_COUNTS, DTYPE_F32, SHAPE(3));
    Value counts = noted;
    if (ledger->vanished.count > 0) {
        Value found[] = {total_of(ledger, &ledger->clipped), total_of(ledger, &ledger->vanished),
                         count_elements(ledger)};
        counts = graph_add(graph, noted, graph_concatenate(graph, found, COUNT_OF(found), 0));
    }
    if (ledger->options->ends_step) {
        counts = graph_all_reduce(graph, OP_SUM, counts, MESH_ALL);
        Value all = graph_at_least(graph, graph_slice(graph, counts, 0, 2, 1), 1);
        graph_output(graph, SCALING_LOST_SHARES,
                     graph_divide(graph, graph_slice(graph, counts, 0, 0, 2), all));
        counts = graph_zeros(graph, DTYPE_F32, SHAPE(3));
    }
    if (counts != noted) {
        graph_update(graph, noted, counts);
    }
}

void ledger_close(Ledger *ledger) {
    Graph *graph = ledger->graph;
    graph->scope = "scaling";
    graph->phase = PHASE_UPDATE;
    if (ledger->options->scaling == SCALING_DELAYED && ledger->matrices.count > 0) {
        close_peaks(ledger);
    }
    close_counts(ledger);
    array_free(&ledger->matrices);
    array_free(&ledger->peaks);
    array_free(&ledger->clipped);
    array_free(&ledger->vanished);
    array_free(&ledger->slots);
    free(ledger->widths);
}
