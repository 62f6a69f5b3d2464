#include "compiler/space.h"

#include "base/integer.h"

enum {
    ENOUGH_COLUMNS = 256, // to fill vectors and warps
    FOLDED_COLUMNS = 2048,
};

// A tall, narrow matrix would be one long row, which a single program has to sum.
static int64_t fold(Shape shape) {
    int64_t columns = greatest_common_divisor(shape_count(shape), FOLDED_COLUMNS);
    bool gains = shape_count(shape) > ELEMENTS_PER_PART && columns >= ENOUGH_COLUMNS;
    return gains && shape.rank > 1 ? columns : shape_count(shape);
}

Space space_of_shape(Shape shape) {
    int first_column_axis = shape.rank;
    int lowest = shape.token_axis != 0;
    while (first_column_axis > lowest &&
           shape_product(shape, first_column_axis, shape.rank) < ENOUGH_COLUMNS) {
        first_column_axis--;
    }
    int64_t columns =
        first_column_axis == 0 ? fold(shape) : shape_product(shape, first_column_axis, shape.rank);
    return (Space){shape_count(shape) / columns, columns, 1, shape.token_axis, false};
}

Space space_of_node(const Graph *graph, const Node *node) {
    if (node->attributes.is_column_major) {
        return (Space){node->shape.dims[0], node->shape.dims[1], 1, node->shape.token_axis, true};
    }
    if (node_kind(node) != KIND_REDUCTION) {
        return space_of_shape(node->shape);
    }
    Shape source = graph_operand(graph, node, 0)->shape;
    int end = node->attributes.end_axis;
    int64_t reduced = shape_product(source, node->attributes.axis, end);
    int64_t inner = shape_product(source, end, source.rank);
    if (node->op != OP_PARTIAL) {
        return (Space){shape_count(source) / reduced, reduced, inner, source.token_axis, true};
    }
    return inner == 1 ? space_of_shape(source)
                      : (Space){reduced, inner, 1, source.token_axis, true};
}

Level space_level(Space space, const Node *node) {
    if (node->op == OP_PARTIAL) {
        return LEVEL_PARTIAL;
    }
    return shape_count(node->shape) == space.rows * space.columns ? LEVEL_ELEMENT : LEVEL_ROW;
}

Index space_index(IndexPool *pool, Space space, Level level) {
    Index row = index_variable(pool, ATOM_ROW, space.rows);
    if (level == LEVEL_ROW) {
        return row;
    }
    Index column = index_variable(pool, ATOM_COLUMN, space.columns);
    Index row_start = index_restride(pool, row, space.inner, space.columns * space.inner);
    return index_combine(pool, column, space.inner, row_start);
}
