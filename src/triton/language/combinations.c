// Reductions, scans and maps with a user's function of scalars, which runs on whole blocks.

#include "triton/language/builtin.h"

static Object as_tuple(Lowering *self, Object value) {
    return value.kind == OBJECT_TUPLE ? value : tl_collect(self, OBJECT_TUPLE, &value, 1);
}

// The blocks have one shape, as do the results.
static Object call_on_elements(Lowering *self, Object function, Object blocks) {
    BlockShape shape = blocks.items[0].shape;
    Arguments arguments = {0};
    for (int32_t index = 0; index < blocks.count; index++) {
        Object element = blocks.items[index];
        element.shape = SCALAR_SHAPE;
        tl_append(self, &arguments.positional, element);
    }
    if (self->is_elementwise) {
        tl_refuse(self, "a function that is applied to elements cannot apply another");
    }
    self->is_elementwise = true;
    self->lanes = shape.tile;
    Object returned = as_tuple(self, tl_call(self, function, &arguments));
    self->is_elementwise = false;
    self->lanes = TILE_SCALAR;
    ObjectList results = {0};
    for (int32_t index = 0; index < returned.count; index++) {
        Object result = tl_to_tensor(self, returned.items[index]);
        tl_append(self, &results, tl_broadcast_to(self, result, shape));
    }
    return tl_collect(self, OBJECT_TUPLE, results.items, results.count);
}

// Of tuples of blocks.
static Object combine(Lowering *self, Object function, Object left, Object right) {
    if (function.kind == OBJECT_INTEGER) {
        AstOperator op = (AstOperator)function.integer;
        return as_tuple(self, tl_binary(self, op, left.items[0], right.items[0]));
    }
    Object results = call_on_elements(self, function, tl_binary(self, AST_ADD, left, right));
    if (results.count != left.count) {
        tl_refuse(self, "%s must return %d values, not %d", tl_text(self, function), left.count,
                  results.count);
    }
    for (int32_t index = 0; index < results.count; index++) {
        if (!tl_same_type(results.items[index].type, left.items[index].type)) {
            tl_refuse(self, "%s must return %s, not %s", tl_text(self, function),
                      tl_text(self, tl_type(left.items[index].type)),
                      tl_text(self, tl_type(results.items[index].type)));
        }
    }
    return results;
}

static Object take_each(Lowering *self, Object blocks, Object indices, int axis) {
    ObjectList taken = {0};
    for (int32_t index = 0; index < blocks.count; index++) {
        tl_append(self, &taken, tl_take(self, blocks.items[index], indices, axis));
    }
    return tl_collect(self, OBJECT_TUPLE, taken.items, taken.count);
}

// Each round combines neighbours, so the function need not be commutative.
Object tl_reduce_with(Lowering *self, Object blocks, int axis, Object function) {
    BlockShape shape = blocks.items[0].shape;
    for (int32_t extent = tl_extent(shape, axis) / 2; extent >= 1; extent /= 2) {
        Object halves = tl_indices(self, tl_with_extent(self, shape, axis, extent), axis);
        Object evens = tl_binary(self, AST_MULTIPLY, halves, tl_integer(2));
        Object odds = tl_binary(self, AST_ADD, evens, tl_integer(1));
        Object left = take_each(self, blocks, evens, axis);
        blocks = combine(self, function, left, take_each(self, blocks, odds, axis));
    }
    return blocks;
}

static Object blocks_argument(Lowering *self, const Call *call) {
    Object blocks = as_tuple(self, call->arguments[0]);
    bool are_alike = blocks.count > 0;
    for (int32_t index = 0; index < blocks.count; index++) {
        Object block = blocks.items[index];
        are_alike &= block.kind == OBJECT_TENSOR && block.shape.rank > 0 &&
                     tl_same_shape(block.shape, blocks.items[0].shape);
    }
    if (!are_alike) {
        tl_refuse_argument(self, call, 0, "blocks of one shape");
    }
    return blocks;
}

static Object function_argument(Lowering *self, const Call *call, int index) {
    if (call->arguments[index].kind != OBJECT_FUNCTION) {
        tl_refuse_argument(self, call, index, "a @triton.jit function");
    }
    return call->arguments[index];
}

static Object like_input(const Call *call, Object blocks) {
    return call->arguments[0].kind == OBJECT_TUPLE ? blocks : blocks.items[0];
}

static Object reduce(Lowering *self, const Call *call) {
    Object blocks = blocks_argument(self, call);
    int rank = blocks.items[0].shape.rank;
    int first = tl_has_argument(call, 1) ? tl_axis_argument(self, call, 1, rank) : 0;
    int last = tl_has_argument(call, 1) ? first : rank - 1;
    for (int axis = last; axis >= first; axis--) {
        blocks = tl_reduce_with(self, blocks, axis, function_argument(self, call, 2));
    }
    ObjectList results = {0};
    for (int32_t index = 0; index < blocks.count; index++) {
        Object result = blocks.items[index];
        for (int axis = last; axis >= first && !tl_flag_argument(self, call, 3); axis--) {
            result = tl_remove_axis(self, result, axis);
        }
        tl_append(self, &results, result);
    }
    return like_input(call, tl_collect(self, OBJECT_TUPLE, results.items, results.count));
}

// Each element takes in the total that lies `distance` before it, if there is one.
static Object scan_round(Lowering *self, Object blocks, int axis, Object function,
                         int32_t distance) {
    BlockShape shape = blocks.items[0].shape;
    Object indices = tl_indices(self, shape, axis);
    Object sources = tl_binary(self, AST_SUBTRACT, indices, tl_integer(distance));
    Object wrapped = tl_binary(self, AST_BIT_AND, sources, tl_integer(tl_extent(shape, axis) - 1));
    Object exists = tl_binary(self, AST_EQUAL, sources, wrapped);
    Object combined = combine(self, function, take_each(self, blocks, wrapped, axis), blocks);
    ObjectList totals = {0};
    for (int32_t index = 0; index < blocks.count; index++) {
        tl_append(self, &totals,
                  tl_where(self, exists, combined.items[index], blocks.items[index]));
    }
    return tl_collect(self, OBJECT_TUPLE, totals.items, totals.count);
}

static Object scan(Lowering *self, const Call *call) {
    Object blocks = blocks_argument(self, call);
    BlockShape shape = blocks.items[0].shape;
    int axis = tl_axis_argument(self, call, 1, shape.rank);
    Object function = function_argument(self, call, 2);
    int32_t direction = tl_flag_argument(self, call, 3) ? -1 : 1;
    for (int32_t distance = 1; distance < tl_extent(shape, axis); distance *= 2) {
        blocks = scan_round(self, blocks, axis, function, direction * distance);
    }
    return like_input(call, blocks);
}

static Object map_elementwise(Lowering *self, const Call *call) {
    Object given = call->arguments[1];
    if (given.count == 0) {
        tl_refuse_argument(self, call, 1, "at least one tensor");
    }
    if (tl_has_argument(call, 2) && tl_integer_argument(self, call, 2) != 1) {
        tl_refuse_argument(self, call, 2, "1");
    }
    BlockShape shape = SCALAR_SHAPE;
    for (int32_t index = 0; index < given.count; index++) {
        shape = tl_common_shape(self, shape, tl_to_tensor(self, given.items[index]).shape);
    }
    ObjectList blocks = {0};
    for (int32_t index = 0; index < given.count; index++) {
        Object block = tl_to_tensor(self, given.items[index]);
        tl_append(self, &blocks, tl_broadcast_to(self, block, shape));
    }
    Object function = function_argument(self, call, 0);
    Object results = call_on_elements(self, function,
                                      tl_collect(self, OBJECT_TUPLE, blocks.items, blocks.count));
    return results.count == 1 ? results.items[0] : results;
}

const Builtin TL_COMBINATIONS[] = {
    {"tl.reduce", "input axis combine_fn keep_dims?", reduce, .is_method = true},
    {"tl.associative_scan", "input axis combine_fn reverse?", scan, .is_method = true},
    {"tl.map_elementwise", "scalar_fn *args pack?", map_elementwise},
    {0},
};
