#include "compiler/memory_layout.h"

#include "base/integer.h"
#include "compiler/overlap.h"

void memory_layout_free(MemoryLayout *layout) {
    array_free(&layout->storages);
    free(layout->places);
    free(layout->coarse);
    array_free(&layout->side_copies);
    array_free(&layout->exchanges);
    free(layout->streams);
}

static int32_t add_storage(MemoryLayout *layout, Storage storage) {
    array_push(&layout->storages, storage);
    return (int32_t)layout->storages.count - 1;
}

int32_t memory_add_storage(MemoryLayout *layout, int64_t bytes, StepSpan life) {
    return add_storage(layout, (Storage){-1, bytes, .lives = {life}, .life_count = 1});
}

// Steps come here in order. One that replaces all that the storage holds begins a new life. Pieces
// are replayed once, and the first does so for all.
static void use_storage(MemoryLayout *layout, int32_t number, int32_t step, bool is_replaced) {
    Storage *storage = &layout->storages.items[number];
    int32_t most_lives = storage->has_pieces ? 2 : MOST_LIVES;
    if (storage->life_count == 0 || (is_replaced && storage->life_count < most_lives)) {
        storage->lives[storage->life_count++] = (StepSpan){step, step};
    }
    StepSpan *life = &storage->lives[storage->life_count - 1];
    if (step - life->last > storage->longest_wait.last - storage->longest_wait.first) {
        storage->longest_wait = (StepSpan){life->last, step};
    }
    life->last = step;
}

static Place new_place(MemoryLayout *layout, int32_t binding, DType dtype, Shape shape) {
    int64_t width = shape_product(shape, 1, shape.rank);
    Storage storage = {binding, shape_count(shape) * dtype_size(dtype),
                       .token_axis = shape.token_axis};
    return (Place){add_storage(layout, storage), 0, width, width};
}

static Place place_for(MemoryLayout *layout, int32_t binding, const Graph *graph, Value value) {
    const Node *node = graph_node(graph, value);
    Place place = new_place(layout, binding, node->dtype, node->shape);
    if (graph_is_column_major(graph, value)) {
        place.stride = node->shape.dims[0];
        layout->storages.items[place.storage].is_column_major = true;
    }
    return place;
}

// --- Places that the graph dictates ---

static void place_bindings(MemoryLayout *layout, const Graph *graph) {
    for (int32_t number = 0; number < graph->bindings.count; number++) {
        const Binding *binding = &graph->bindings.items[number];
        if (binding->read != 0 || binding->written != 0) {
            Place place =
                place_for(layout, number, graph, binding->read ? binding->read : binding->written);
            layout->places[binding->read] = place;
            layout->places[binding->written] = place;
        }
    }
}

static void place_concatenation(MemoryLayout *layout, const Graph *graph, Value value) {
    const Node *node = graph_node(graph, value);
    int axis = node->attributes.axis;
    layout->places[value] = place_for(layout, -1, graph, value);
    Place place = layout->places[value];
    layout->storages.items[place.storage].has_pieces = node->shape.token_axis != 0;
    bool is_column_major = node->attributes.is_column_major;
    place.stride =
        is_column_major ? place.stride : shape_product(node->shape, axis, node->shape.rank);
    for (int operand = 0; operand < node->operand_count; operand++) {
        place.width =
            shape_product(graph_operand(graph, node, operand)->shape, axis, node->shape.rank);
        layout->places[graph_view_base(graph, node->operands[operand])] = place;
        place.offset += is_column_major ? place.width * place.stride : place.width;
    }
}

// A piece that is also read by itself shares its memory with the whole, so neither gives that up.
static void keep_shared_pieces(const Graph *graph, int32_t *last_reader) {
    for (Value whole = 1; whole < graph->nodes.count; whole++) {
        const Node *node = graph_node(graph, whole);
        for (int operand = 0; node->op == OP_CONCATENATE && operand < node->operand_count;
             operand++) {
            Value piece = graph_view_base(graph, node->operands[operand]);
            if (last_reader[piece] >= 0) {
                last_reader[piece] = INT32_MAX;
                last_reader[whole] = INT32_MAX;
            }
        }
    }
}

// By value: the last step that reads it from memory, or -1. A replay that stores it again counts.
// What a collective reads beside the steps has no last one, nor has what is read by its elements.
static int32_t *find_last_readers(const Schedule *schedule) {
    int32_t *last_reader = NEW_ARRAY(int32_t, schedule->graph->nodes.count);
    memset(last_reader, -1, (size_t)schedule->graph->nodes.count * sizeof *last_reader);
    for (int32_t number = 0; number < schedule->steps.count; number++) {
        const Step *step = &schedule->steps.items[number];
        for (int64_t index = 0; index < step->reads.count; index++) {
            Value leaf = step->reads.items[index].value;
            const Node *node = graph_node(schedule->graph, leaf);
            bool is_element = node->op == OP_ELEMENT;
            int32_t *reader = &last_reader[is_element ? node->operands[0] : leaf];
            *reader = is_element || schedule_is_overlapped(schedule, number)
                          ? INT32_MAX
                          : (int32_t)max64(*reader, number);
        }
        for (int64_t index = 0; step->is_replay && index < step->members.count; index++) {
            int32_t *reader = &last_reader[step->members.items[index]];
            *reader = *reader >= 0 ? number : -1;
        }
    }
    keep_shared_pieces(schedule->graph, last_reader);
    return last_reader;
}

// --- Step by step ---

typedef struct {
    MemoryLayout layout;
    Schedule *schedule;
    int32_t *last_reader;
    Value (*results)[MOST_RESULTS]; // by the first step that makes them
} Assigner;

// An epilogue runs while the matmul before it is still reading.
static bool is_multiplied(const Step *step, Value value) {
    return step->product != 0 && step_find_read(step - 1, value) != NULL;
}

// The place of an operand that the kernel can overwrite with `result`, which then no other may
// take.
static Place take_dying_operand(Assigner *assigner, int32_t number, const Node *result) {
    const Step *step = &assigner->schedule->steps.items[number];
    if (space_level(step->space, result) != LEVEL_ELEMENT || result->attributes.is_column_major) {
        return (Place){0};
    }
    for (int64_t index = 0; index < step->reads.count; index++) {
        StepRead read = step->reads.items[index];
        const Node *operand = graph_node(assigner->schedule->graph, read.value);
        int32_t storage = assigner->layout.places[read.value].storage;
        if (read.is_aligned && assigner->last_reader[read.value] == number &&
            !is_multiplied(step, read.value) &&
            assigner->layout.storages.items[storage].binding < 0 &&
            dtype_size(operand->dtype) == dtype_size(result->dtype) &&
            node_bytes(operand) == node_bytes(result)) {
            assigner->last_reader[read.value] = -1;
            int64_t width = shape_product(result->shape, 1, result->shape.rank);
            return (Place){storage, 0, width, width};
        }
    }
    return (Place){0};
}

static void place_kernel_results(Assigner *assigner, int32_t number) {
    const Step *step = &assigner->schedule->steps.items[number];
    for (int64_t index = 0; index < step->members.count; index++) {
        Value member = step->members.items[index];
        const Node *node = graph_node(assigner->schedule->graph, member);
        Place *place = &assigner->layout.places[member];
        if (place->storage == 0 && assigner->last_reader[member] >= 0) {
            *place = take_dying_operand(assigner, number, node);
            if (place->storage == 0) {
                *place = place_for(&assigner->layout, -1, assigner->schedule->graph, member);
            }
        }
        use_storage(&assigner->layout, place->storage, number, step->is_replay);
    }
}

static void place_coarse_operands(Assigner *assigner, const Node *node) {
    const Graph *graph = assigner->schedule->graph;
    for (int operand = 0; operand < node->operand_count; operand++) {
        Value view = node->operands[operand];
        Value base = graph_view_base(graph, view);
        RowPattern rows;
        if (view != base && index_match_rows(&assigner->schedule->indices, graph, view, &rows)) {
            Shape shape = graph_shape(graph, view);
            assigner->layout.places[view] =
                (Place){assigner->layout.places[base].storage, rows.offset,
                        shape_product(shape, 1, shape.rank), rows.stride};
        }
    }
}

// The type and shape of a coarse op's result, which may have no node.
static Node describe_result(const Graph *graph, const Node *node, int index) {
    return index > 0 ? op_info(node->op)->result(graph, node, index) : *node;
}

static void place_coarse_results(Assigner *assigner, int32_t number, Value value) {
    MemoryLayout *layout = &assigner->layout;
    const Node *node = graph_node(assigner->schedule->graph, value);
    if (node_overwritten_operand(node) >= 0) {
        layout->places[value] = layout->places[node->operands[node_overwritten_operand(node)]];
    }
    for (int index = 0; index <= node_further_results(node); index++) {
        Value result =
            index == 0 ? value : assigner->results[assigner->schedule->step_of[value]][index];
        Place place = result != 0 ? layout->places[result] : (Place){0};
        if (place.storage == 0) {
            Node described = describe_result(assigner->schedule->graph, node, index);
            place = new_place(layout, -1, described.dtype, described.shape);
        }
        layout->places[result] = place;
        layout->coarse[number].results[index] = place;
        use_storage(layout, place.storage, number,
                    index == 0 && assigner->schedule->steps.items[number].is_replay);
    }
}

static void use_reads(Assigner *assigner, const Step *step, int32_t number) {
    Place *places = assigner->layout.places;
    for (int64_t index = 0; index < step->reads.count; index++) {
        Value leaf = step->reads.items[index].value;
        const Node *node = graph_node(assigner->schedule->graph, leaf);
        if (node->op == OP_ELEMENT) {
            places[leaf] = (Place){places[node->operands[0]].storage, node->attributes.start, 1, 1};
        }
        use_storage(&assigner->layout, places[leaf].storage, number, false);
    }
}

static void place_step(Assigner *assigner, int32_t number) {
    const Step *step = &assigner->schedule->steps.items[number];
    use_reads(assigner, step, number);
    if (step->product != 0) {
        use_reads(assigner, step - 1, number);
    }
    if (step->is_coarse) {
        place_coarse_operands(assigner,
                              graph_node(assigner->schedule->graph, step->members.items[0]));
        place_coarse_results(assigner, number, step->members.items[0]);
    } else {
        place_kernel_results(assigner, number);
    }
}

MemoryLayout memory_assign(Schedule *schedule) {
    const Graph *graph = schedule->graph;
    Assigner assigner = {
        .layout.places = NEW_ARRAY(Place, graph->nodes.count),
        .layout.coarse = NEW_ARRAY(CoarsePlaces, schedule->steps.count),
        .layout.streams = NEW_ARRAY(Stream, schedule->steps.count),
        .layout.steps = (int32_t)schedule->steps.count,
        .schedule = schedule,
        .last_reader = find_last_readers(schedule),
        .results = memory_allocate(schedule->steps.count, sizeof *assigner.results),
    };
    add_storage(&assigner.layout, (Storage){.binding = -1});
    place_bindings(&assigner.layout, graph);
    for (Value value = 1; value < graph->nodes.count; value++) {
        const Node *node = graph_node(graph, value);
        if (node->op == OP_CONCATENATE) {
            place_concatenation(&assigner.layout, graph, value);
        } else if (node->op == OP_RESULT) {
            assigner.results[schedule->step_of[node->operands[0]]][node->attributes.index] = value;
        }
    }
    for (int32_t number = 0; number < schedule->steps.count; number++) {
        place_step(&assigner, number);
    }
    free(assigner.last_reader);
    free(assigner.results);
    return assigner.layout;
}
