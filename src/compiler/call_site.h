// A step of a program in one run, for the files that turn steps into calls.
#pragma once

#include "compiler/program.h"

typedef struct {
    const Program *program;
    const Frame *frame;
    const Node *node;
    const CoarsePlaces *places;
} Site;

// A frame without addresses gives ones that are aligned as the real ones will be.
static inline void *address_of(const Frame *frame, int32_t storage, int64_t offset) {
    if (frame->storages == NULL) {
        return (void *)(uintptr_t)(STORAGE_ALIGNMENT + offset); // NOLINT(performance-no-int-to-ptr)
    }
    return frame->storages[storage] + offset;
}

static inline Rows rows_at(const Frame *frame, Place place, DType dtype) {
    return (Rows){address_of(frame, place.storage, place.offset * dtype_size(dtype)), place.stride};
}

static inline Rows operand_rows(const Site *site, int operand) {
    Value value = site->node->operands[operand];
    return rows_at(site->frame, site->program->memory.places[value],
                   graph_dtype(site->program->graph, value));
}

static inline Rows result_rows(const Site *site, int result) {
    return rows_at(site->frame, site->places->results[result], site->node->dtype);
}

// For a result of another type than the node's, which always has a storage to itself.
static inline void *result_data(const Site *site, int result) {
    return address_of(site->frame, site->places->results[result].storage, 0);
}

static inline const int32_t *live_rows_of(const Site *site, Shape shape) {
    bool is_counted = shape.token_axis != 0 && site->frame->live_counts != NULL;
    return is_counted ? site->frame->live_counts + shape.token_axis : NULL;
}

// The shape with its token axis at the frame's count.
static inline Shape current(const Frame *frame, Shape shape) {
    if (shape.token_axis != 0) {
        shape.dims[0] = frame->counts[shape.token_axis];
    }
    return shape;
}

static inline Shape operand_shape(const Site *site, int operand) {
    return current(site->frame, graph_operand(site->program->graph, site->node, operand)->shape);
}

static inline Site site_of(const Program *program, int32_t step, const Frame *frame) {
    Value value = program->schedule.steps.items[step].members.items[0];
    return (Site){program, frame, graph_node(program->graph, value), &program->memory.coarse[step]};
}
