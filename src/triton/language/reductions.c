// Sums, extremes and running totals.

#include "triton/language/builtin.h"

// The axis stays, with extent 1. The type must have 32 bits or more.
static Object reduce_axis(Lowering *self, Op op, Object block, int axis) {
    int tile_axis = tl_tile_axis(block.shape, axis);
    TileShape along = TILE_SCALAR;
    along.extent[tile_axis] = tl_extent(block.shape, axis);
    TileValue x =
        op == OP_ADD ? tile_broadcast(self->tile, block.tile, along) : tl_signed_order(self, block);
    block.shape.tile.extent[tile_axis] = 1;
    block.tile = tile_reduce(self->tile, op, x, tile_axis);
    return op == OP_ADD ? block : tl_like(block, tl_signed_order(self, block));
}

// The axes from `first` up to `end`.
typedef struct {
    int first;
    int end;
} Axes;

// None is all of them.
static Axes axes_argument(Lowering *self, const Call *call, Object block) {
    if (!tl_has_argument(call, 1)) {
        return (Axes){0, block.shape.rank};
    }
    int axis = tl_axis_argument(self, call, 1, block.shape.rank);
    return (Axes){axis, axis + 1};
}

static Object reduce_axes(Lowering *self, Op op, Object block, Axes axes) {
    for (int axis = axes.first; axis < axes.end; axis++) {
        block = reduce_axis(self, op, block, axis);
    }
    return block;
}

static Object drop_axes(Lowering *self, Object block, Axes axes, bool keeps) {
    for (int axis = axes.first; axis < axes.end && !keeps; axis++) {
        block = tl_remove_axis(self, block, axes.first);
    }
    return block;
}

static Object numbers_argument(Lowering *self, const Call *call) {
    Object input = tl_tensor_argument(self, call, 0);
    if (input.type.indirection > 0) {
        tl_refuse_argument(self, call, 0, "of numbers");
    }
    return input;
}

// A narrow type's totals are made in the one that holds it.
static Object widened(Lowering *self, Object x) {
    if (tl_info(x.type)->bits >= 32) {
        return x;
    }
    return tl_cast(self, x, (Type){tl_is_float(x.type) ? TRITON_FP32 : TRITON_I32});
}

// Unless a type is given, narrow integers are summed in 32 bits.
static Object summands(Lowering *self, const Call *call, Object input, int type_index) {
    if (tl_has_argument(call, type_index)) {
        Type type = tl_type_argument(self, call, type_index);
        if (type.indirection > 0) {
            tl_refuse_argument(self, call, type_index, "a type of numbers");
        }
        return tl_cast(self, input, type);
    }
    const TritonTypeInfo *info = tl_info(input.type);
    if (tl_is_float(input.type) || info->bits >= 32) {
        return input;
    }
    return tl_cast(self, input, (Type){info->is_signed ? TRITON_I32 : TRITON_U32});
}

static Object sum(Lowering *self, const Call *call) {
    enum {
        KEEPS = 2,
        TYPE
    };
    Object input = summands(self, call, numbers_argument(self, call), TYPE);
    Axes axes = axes_argument(self, call, input);
    Object total = tl_cast(self, reduce_axes(self, OP_ADD, widened(self, input), axes), input.type);
    return drop_axes(self, total, axes, tl_flag_argument(self, call, KEEPS));
}

// The extremes, and the index of the first of each. With all axes, it counts through the block.
static Object extremes_and_indices(Lowering *self, const Call *call, bool keeps) {
    Object input = numbers_argument(self, call);
    Axes axes = axes_argument(self, call, input);
    Object wide = widened(self, input);
    Object best = reduce_axes(self, (Op)call->builtin->variant, wide, axes);
    Object index = tl_constant(self, tl_integer(0), TRITON_I32);
    Integer count = 1;
    for (int axis = axes.end - 1; axis >= axes.first; axis--) {
        Object steps = tl_indices(self, input.shape, axis);
        index = tl_binary(self, AST_ADD, index,
                          tl_binary(self, AST_MULTIPLY, steps, tl_integer(count)));
        count *= tl_extent(input.shape, axis);
    }
    index = tl_where(self, tl_binary(self, AST_EQUAL, wide, best), index, tl_integer(count - 1));
    best = tl_is(input.type, TRITON_BF16) ? best : tl_cast(self, best, input.type);
    Object pair[2];
    pair[0] = drop_axes(self, best, axes, keeps);
    pair[1] = drop_axes(self, reduce_axes(self, OP_MINIMUM, index, axes), axes, keeps);
    return tl_collect(self, OBJECT_TUPLE, pair, 2);
}

static Object extreme(Lowering *self, const Call *call) {
    enum {
        WITH_INDICES = 2,
        KEEPS = 4
    };
    bool keeps = tl_flag_argument(self, call, KEEPS);
    if (tl_flag_argument(self, call, WITH_INDICES)) {
        return extremes_and_indices(self, call, keeps);
    }
    Object input = widened(self, numbers_argument(self, call));
    Axes axes = axes_argument(self, call, input);
    return drop_axes(self, reduce_axes(self, (Op)call->builtin->variant, input, axes), axes, keeps);
}

static Object extreme_index(Lowering *self, const Call *call) {
    return extremes_and_indices(self, call, tl_flag_argument(self, call, 3)).items[1];
}

static Object bitwise(Lowering *self, const Call *call) {
    Object input = tl_tensor_argument(self, call, 0);
    if (!tl_is_integral(input.type)) {
        tl_refuse_argument(self, call, 0, "of integers");
    }
    Axes axes = axes_argument(self, call, input);
    Object blocks = tl_collect(self, OBJECT_TUPLE, &input, 1);
    for (int axis = axes.first; axis < axes.end; axis++) {
        blocks = tl_reduce_with(self, blocks, axis, tl_integer(call->builtin->variant));
    }
    return drop_axes(self, blocks.items[0], axes, tl_flag_argument(self, call, 2));
}

// As in Triton, the axis is the first unless one is given, and the totals broadcast as they come.
static Object softmax(Lowering *self, const Call *call) {
    Object x = widened(self, tl_block_argument(self, call, 0));
    int axis = tl_has_argument(call, 1) ? tl_axis_argument(self, call, 1, x.shape.rank) : 0;
    if (!tl_is_float(x.type)) {
        tl_refuse_argument(self, call, 0, "of floats");
    }
    Axes axes = {axis, axis + 1};
    bool keeps = tl_flag_argument(self, call, 2);
    Object peak = drop_axes(self, reduce_axis(self, OP_MAXIMUM, x, axis), axes, keeps);
    Object powers = tl_apply(self, "exp", tl_binary(self, AST_SUBTRACT, x, peak));
    Object total = drop_axes(self, reduce_axis(self, OP_ADD, powers, axis), axes, keeps);
    return tl_binary(self, AST_DIVIDE, powers, total);
}

static Object running_total(Lowering *self, const Call *call) {
    enum {
        AXIS = 1,
        REVERSES,
        TYPE
    };
    Op op = (Op)call->builtin->variant;
    tl_block_argument(self, call, 0);
    Object input = numbers_argument(self, call);
    int axis =
        tl_has_argument(call, AXIS) ? tl_axis_argument(self, call, AXIS, input.shape.rank) : 0;
    input = tl_is(input.type, TRITON_BF16) ? widened(self, input) : input;
    input = op == OP_ADD ? summands(self, call, input, TYPE) : input;
    Object totals = widened(self, input);
    totals.tile = tile_scan(self->tile, op, tl_whole(self, totals), tl_tile_axis(input.shape, axis),
                            tl_flag_argument(self, call, REVERSES));
    return tl_cast(self, totals, input.type);
}

static Object histogram(Lowering *self, const Call *call) {
    Object input = tl_block_argument(self, call, 0);
    if (input.shape.rank != 1 || !tl_is_integral(input.type)) {
        tl_refuse_argument(self, call, 0, "integers along one axis");
    }
    Integer count = tl_integer_argument(self, call, 1);
    Object bins = tl_insert_axis(self, tl_indices(self, tl_shape_of(self, &count, 1), 0), 1);
    Object mask = tl_broadcast_to(self, tl_mask_argument(self, call, 2), input.shape);
    Object hits = tl_binary(self, AST_AND, tl_binary(self, AST_EQUAL, bins, input), mask);
    return tl_remove_axis(self, reduce_axis(self, OP_ADD, widened(self, hits), 1), 1);
}

#define EXTREME "input axis? return_indices? return_indices_tie_break_left? keep_dims?"

const Builtin TL_REDUCTIONS[] = {
    {"tl.sum", "input axis? keep_dims? dtype?", sum, .is_method = true},
    {"tl.max", EXTREME, extreme, OP_MAXIMUM, true},
    {"tl.min", EXTREME, extreme, OP_MINIMUM, true},
    {"tl.argmax", "input axis tie_break_left? keep_dims?", extreme_index, OP_MAXIMUM, true},
    {"tl.argmin", "input axis tie_break_left? keep_dims?", extreme_index, OP_MINIMUM, true},
    {"tl.xor_sum", "input axis? keep_dims?", bitwise, AST_BIT_XOR, true},
    {"tl.reduce_or", "input axis keep_dims?", bitwise, AST_BIT_OR, true},
    {"tl.softmax", "x dim? keep_dims? ieee_rounding?", softmax, .is_method = true},
    {"tl.cumsum", "input axis? reverse? dtype?", running_total, OP_ADD, true},
    {"tl.cumprod", "input axis? reverse?", running_total, OP_MULTIPLY, true},
    {"tl.histogram", "input num_bins mask?", histogram, .is_method = true},
    {0},
};
