#include "nn/update.h"

#include <math.h>

#include "graph/collectives.h"

// A matrix gives the sum of its squares. A vector gives the squares themselves, which the kernel
// that makes the gradient can write, so it needs no launch of its own.
static Value squares_of(Graph *graph, Value gradient) {
    gradient = graph_cast(graph, gradient, DTYPE_F32);
    Value squares = graph_multiply(graph, gradient, gradient);
    if (graph_shape(graph, squares).rank == 1) {
        return squares;
    }
    return graph_reshape(graph, graph_total(graph, squares), SHAPE(1));
}

// Ranks that hold the same elements each count a share of them.
static Value own_squares(Graph *graph, Gradient pair) {
    Placement placement = graph_binding_read_by(graph, pair.parameter)->placement;
    int32_t copies = mesh_size(&graph->mesh, placement_copies(placement));
    return graph_scale(graph, squares_of(graph, pair.gradient), 1.0 / copies);
}

static Value global_norm(Graph *graph, const GradientArray *gradients) {
    Value *pieces = NEW_ARRAY(Value, gradients->count);
    // Vectors go in front, where no single sum spoils their alignment.
    int64_t front = 0;
    int64_t back = gradients->count;
    for (int64_t index = 0; index < gradients->count; index++) {
        Value piece = own_squares(graph, gradients->items[index]);
        pieces[graph_size(graph, piece, 0) > 1 ? front++ : --back] = piece;
    }
    // A stage of a pipeline may have no adapter.
    Value all = gradients->count > 0 ? graph_concatenate(graph, pieces, (int)gradients->count, 0)
                                     : graph_constant(graph, DTYPE_F32, 0);
    free(pieces);
    Value total = graph_all_reduce(graph, OP_SUM, graph_total(graph, all), MESH_ALL);
    return graph_unary(graph, OP_SQRT, total);
}

static Value clip_factor(Graph *graph, Value norm, double limit) {
    Value one = graph_constant_like(graph, norm, 1);
    if (limit == 0) {
        return one;
    }
    Value ratio = graph_divide(graph, graph_constant_like(graph, norm, limit),
                               graph_shift(graph, norm, 1e-6));
    return graph_binary(graph, OP_MINIMUM, ratio, one);
}

Update update_begin(Graph *graph, const GradientArray *gradients, double max_norm) {
    const char *outer = graph_enter(graph, "gradient_norm");
    Update update = {.norm = global_norm(graph, gradients)};
    update.clip_factor = clip_factor(graph, update.norm, max_norm);
    update.is_finite = graph_is_below(graph, update.norm, INFINITY);
    graph_leave(graph, outer);
    return update;
}

Value update_gradient(Graph *graph, const Update *update, Value gradient) {
    return graph_multiply(graph, graph_cast(graph, gradient, DTYPE_F32), update->clip_factor);
}

static Value read_master(Graph *graph, Value parameter) {
    if (graph_dtype(graph, parameter) == DTYPE_F32) {
        return parameter;
    }
    Value low = graph_companion(graph, parameter, ROLE_LOW_HALF, DTYPE_I16);
    return graph_binary(graph, OP_JOIN_HALVES, parameter, low);
}

static void write_master(Graph *graph, Value parameter, Value master) {
    if (graph_dtype(graph, parameter) == DTYPE_F32) {
        graph_update(graph, parameter, master);
        return;
    }
    Value low = graph_companion(graph, parameter, ROLE_LOW_HALF, DTYPE_I16);
    graph_update(graph, parameter, graph_unary(graph, OP_HIGH_HALF, master));
    graph_update(graph, low, graph_unary(graph, OP_LOW_HALF, master));
}

void update_weight(Graph *graph, const Update *update, Value parameter, Value decay_factor,
                   Value change) {
    Value master = read_master(graph, parameter);
    Value decayed = decay_factor != 0 ? graph_multiply(graph, master, decay_factor) : master;
    Value moved = graph_subtract(graph, decayed, change);
    write_master(graph, parameter, graph_select(graph, update->is_finite, moved, master));
}
