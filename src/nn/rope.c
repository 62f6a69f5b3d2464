#include "nn/rope.h"

// [tokens, 1, 1, half], or if interleaved [tokens, 1, half, 1]. Equal nodes are one node, so all
// layers share it.
static Value angles(const Network *network, Rope rope, int64_t half) {
    Graph *graph = network->graph;
    Value positions = graph_cast(graph, network->positions, DTYPE_F32);
    Shape shape = rope.is_interleaved ? SHAPE(half, 1) : SHAPE(half);
    return graph_multiply(graph, graph_reshape_rows(graph, positions, SHAPE(1, 1, 1)),
                          graph_table(graph, rope.frequencies, shape));
}

// All of x's elements turn, forward if `direction` is 1 and back if it is -1.
static Value turn_by(Graph *graph, Value x, Turns turns, bool is_interleaved, double direction) {
    Shape shape = graph_shape(graph, x);
    int64_t half = shape.dims[2] / 2;

    // (a, b) becomes (a cos - b sin, b cos + a sin), which is (a, b) cos + (b, a) (-1, 1) sin.
    Value pairs = graph_cast(graph, x, DTYPE_F32);
    pairs = graph_reshape_rows(graph, pairs,
                               is_interleaved ? SHAPE(shape.dims[1], half, 2)
                                              : SHAPE(shape.dims[1], 2, half));
    Value side =
        graph_reshape(graph, graph_iota(graph, 2), is_interleaved ? SHAPE(2) : SHAPE(2, 1));
    side = graph_scale(graph, graph_cast(graph, side, DTYPE_F32), 2 * direction);
    Value sign = graph_shift(graph, side, -direction);
    Value swapped =
        graph_multiply(graph, graph_reverse(graph, pairs, is_interleaved ? 3 : 2), sign);
    Value y = graph_add(graph, graph_multiply(graph, pairs, turns.cos),
                        graph_multiply(graph, swapped, turns.sin));
    return graph_cast(graph, graph_reshape(graph, y, shape), graph_dtype(graph, x));
}

static Value turn(const Network *network, Value x, Rope rope, double direction) {
    Graph *graph = network->graph;
    Value angle = angles(network, rope, graph_size(graph, x, 2) / 2);
    Value cos = graph_scale(graph, graph_unary(graph, OP_COS, angle), rope.magnitude);
    Value sin = graph_scale(graph, graph_unary(graph, OP_SIN, angle), rope.magnitude);
    return turn_by(graph, x, (Turns){cos, sin}, rope.is_interleaved, direction);
}

static Value turn_part(const Network *network, Value x, Rope rope, double direction) {
    Graph *graph = network->graph;
    const char *outer = graph_enter(graph, "rope");
    int64_t size = rope.size != 0 ? rope.size : graph_size(graph, x, 2);
    int64_t rest = graph_size(graph, x, 2) - size;
    Value y =
        turn(network, graph_slice(graph, x, 2, rope.is_last ? rest : 0, size), rope, direction);
    if (rest > 0) {
        Value still = graph_slice(graph, x, 2, rope.is_last ? 0 : size, rest);
        Value pieces[] = {rope.is_last ? still : y, rope.is_last ? y : still};
        y = graph_concatenate(graph, pieces, 2, 2);
    }
    graph_leave(graph, outer);
    return y;
}

Value nn_rope(const Network *network, Value x, Rope rope) {
    return turn_part(network, x, rope, 1);
}

Value nn_rope_back(const Network *network, Value x, Rope rope) {
    return turn_part(network, x, rope, -1);
}

Value nn_rope_by(Graph *graph, Value x, Turns turns) {
    const char *outer = graph_enter(graph, "rope");
    Shape row = SHAPE(1, graph_size(graph, turns.cos, 1), 1);
    turns.cos = graph_reshape_rows(graph, turns.cos, row);
    turns.sin = graph_reshape_rows(graph, turns.sin, row);
    Value y = turn_by(graph, x, turns, true, 1);
    graph_leave(graph, outer);
    return y;
}
