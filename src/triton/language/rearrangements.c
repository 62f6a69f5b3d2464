// What moves elements along an axis: gathering, joining, splitting and sorting.

#include "triton/language/builtin.h"

static Object with_integer(Lowering *self, AstOperator op, Object x, Integer integer) {
    return tl_binary(self, op, x, tl_integer(integer));
}

// The last axis, unless one is given.
static int axis_or_last(Lowering *self, const Call *call, int index, Object block) {
    int rank = block.shape.rank;
    return tl_has_argument(call, index) ? tl_axis_argument(self, call, index, rank) : rank - 1;
}

static bool agree_elsewhere(BlockShape a, BlockShape b, int axis) {
    a.tile.extent[tl_tile_axis(b, axis)] = tl_extent(b, axis);
    return tl_same_shape(a, b);
}

static Object gather(Lowering *self, const Call *call) {
    Object source = tl_block_argument(self, call, 0);
    Object indices = tl_block_argument(self, call, 1);
    int axis = tl_axis_argument(self, call, 2, source.shape.rank);
    if (!tl_is_integral(indices.type) || !agree_elsewhere(indices.shape, source.shape, axis)) {
        tl_refuse_argument(self, call, 1, "integers, with the source's other axes");
    }
    return tl_take(self, source, tl_cast(self, indices, (Type){TRITON_I32}), axis);
}

static Object flip(Lowering *self, const Call *call) {
    Object x = tl_block_argument(self, call, 0);
    int axis = axis_or_last(self, call, 1, x);
    Object last = tl_integer(tl_extent(x.shape, axis) - 1);
    return tl_take(self, x, tl_binary(self, AST_SUBTRACT, last, tl_indices(self, x.shape, axis)),
                   axis);
}

// --- Pairs ---

static void pair_arguments(Lowering *self, const Call *call, Object *a, Object *b) {
    *a = tl_tensor_argument(self, call, 0);
    *b = tl_tensor_argument(self, call, 1);
    if (!tl_same_type(a->type, b->type)) {
        tl_refuse_argument(self, call, 1,
                           tl_format(self, "of %s", tl_text(self, tl_type(a->type))));
    }
    a->shape = tl_common_shape(self, a->shape, b->shape);
    b->shape = a->shape;
}

static Object doubled_indices(Lowering *self, BlockShape shape, int axis) {
    Integer extent = tl_extent(shape, axis);
    return tl_indices(self, tl_with_extent(self, shape, axis, 2 * extent), axis);
}

static Object alternate(Lowering *self, Object a, Object b) {
    int axis = a.shape.rank - 1;
    Object indices = doubled_indices(self, a.shape, axis);
    Object sources = with_integer(self, AST_SHIFT_RIGHT, indices, 1);
    a = tl_take(self, a, sources, axis);
    b = tl_take(self, b, sources, axis);
    return tl_where(self, with_integer(self, AST_BIT_AND, indices, 1), b, a);
}

// The variant says whether the pairs get an axis of their own.
static Object join(Lowering *self, const Call *call) {
    Object a;
    Object b;
    pair_arguments(self, call, &a, &b);
    if (call->builtin->variant || a.shape.rank == 0) {
        a = tl_insert_axis(self, a, a.shape.rank);
        b = tl_insert_axis(self, b, b.shape.rank);
    }
    return alternate(self, a, b);
}

static Object split(Lowering *self, const Call *call) {
    Object pairs = tl_block_argument(self, call, 0);
    int axis = pairs.shape.rank - 1;
    if (tl_extent(pairs.shape, axis) != 2) {
        tl_refuse_argument(self, call, 0, "a block whose last extent is 2");
    }
    Object halves[2];
    for (int half = 0; half < 2; half++) {
        Object taken = tl_take(self, pairs, tl_to_tensor(self, tl_integer(half)), axis);
        halves[half] = tl_remove_axis(self, taken, axis);
    }
    return tl_collect(self, OBJECT_TUPLE, halves, 2);
}

static Object concatenate(Lowering *self, const Call *call) {
    BlockShape shape = tl_block_argument(self, call, 0).shape;
    if (!tl_same_shape(shape, tl_block_argument(self, call, 1).shape)) {
        tl_refuse_argument(self, call, 1,
                           tl_format(self, "of the shape %s", tl_shape_text(self, shape)));
    }
    Object a;
    Object b;
    pair_arguments(self, call, &a, &b);
    int axis = tl_has_argument(call, 3) ? tl_axis_argument(self, call, 3, shape.rank) : 0;
    Object indices = doubled_indices(self, shape, axis);
    a = tl_take(self, a, indices, axis);
    b = tl_take(self, b, indices, axis);
    return tl_where(self, with_integer(self, AST_LESS, indices, tl_extent(shape, axis)), a, b);
}

// --- Sorting ---

// Makes runs of `length`, each of which rises and then falls, monotonic. Neighbouring runs go
// opposite ways, so that they make one such run of twice the length.
static Object merge_runs(Lowering *self, Object x, int axis, int32_t length, bool descends) {
    Object indices = tl_indices(self, x.shape, axis);
    Type truth = {TRITON_I1};
    Object falls = tl_cast(self, with_integer(self, AST_BIT_AND, indices, length), truth);
    falls = descends ? tl_unary(self, AST_NOT, falls) : falls;
    for (int32_t distance = length / 2; distance >= 1; distance /= 2) {
        Object partner = tl_take(self, x, with_integer(self, AST_BIT_XOR, indices, distance), axis);
        Object is_second = tl_cast(self, with_integer(self, AST_BIT_AND, indices, distance), truth);
        Object wants_larger = tl_binary(self, AST_BIT_XOR, is_second, falls);
        Object is_less = tl_binary(self, AST_LESS, x, partner);
        Object is_greater = tl_binary(self, AST_GREATER, x, partner);
        x = tl_where(self, tl_where(self, wants_larger, is_less, is_greater), partner, x);
    }
    return x;
}

// A bitonic sort.
static Object sorted(Lowering *self, Object x, int axis, bool descends) {
    for (int32_t length = 2; length <= tl_extent(x.shape, axis); length *= 2) {
        x = merge_runs(self, x, axis, length, descends);
    }
    return x;
}

static Object sort(Lowering *self, const Call *call) {
    Object x = tl_block_argument(self, call, 0);
    return sorted(self, x, axis_or_last(self, call, 1, x), tl_flag_argument(self, call, 2));
}

static Object bitonic_merge(Lowering *self, const Call *call) {
    Object x = tl_block_argument(self, call, 0);
    int axis = axis_or_last(self, call, 1, x);
    return merge_runs(self, x, axis, tl_extent(x.shape, axis), tl_flag_argument(self, call, 2));
}

static Object top(Lowering *self, const Call *call) {
    Object x = tl_block_argument(self, call, 0);
    int axis = axis_or_last(self, call, 2, x);
    Integer count = tl_integer_argument(self, call, 1);
    if (count > tl_extent(x.shape, axis)) {
        tl_refuse_argument(self, call, 1, "at most the axis's extent");
    }
    Object firsts = tl_indices(self, tl_with_extent(self, x.shape, axis, count), axis);
    return tl_take(self, sorted(self, x, axis, true), firsts, axis);
}

const Builtin TL_REARRANGEMENTS[] = {
    {"tl.gather", "src index axis", gather, .is_method = true},
    {"tl.flip", "x dim?", flip, .is_method = true},
    {"tl.join", "a b", join, true},
    {"tl.interleave", "a b", join},
    {"tl.split", "a", split, .is_method = true},
    {"tl.cat", "input other can_reorder? dim?", concatenate},
    {"tl.sort", "x dim? descending?", sort, .is_method = true},
    {"tl.bitonic_merge", "x dim? descending?", bitonic_merge},
    {"tl.topk", "x k dim?", top},
    {0},
};
