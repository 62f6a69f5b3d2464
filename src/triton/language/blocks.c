// The grid, ranges, and making and reshaping blocks.

#include "triton/language/builtin.h"

// --- The grid ---

static int grid_axis(Lowering *self, const Call *call) {
    Integer axis = tl_integer_argument(self, call, 0);
    if (axis < 0 || axis > 2) {
        tl_refuse_argument(self, call, 0, "0, 1 or 2");
    }
    return (int)axis;
}

static TileValue programs_along(Lowering *self, int axis) {
    return axis < self->grid_rank
               ? tile_argument(self->tile, DTYPE_I32, self->grid_parameter + axis)
               : tile_integer(self->tile, DTYPE_I32, 1);
}

static Object num_programs(Lowering *self, const Call *call) {
    return tl_scalar(TRITON_I32, programs_along(self, grid_axis(self, call)));
}

static Object program_id(Lowering *self, const Call *call) {
    TileKernel *tile = self->tile;
    int axis = grid_axis(self, call);
    if (axis >= self->grid_rank) {
        return tl_constant(self, tl_integer(0), TRITON_I32);
    }
    TileValue id = tile_program_id(tile, DTYPE_I32, 0);
    for (int faster = 0; faster < axis; faster++) {
        id = tile_function(tile, FUNCTION_QUOTIENT_UNSIGNED, id, programs_along(self, faster), 0);
    }
    if (axis < self->grid_rank - 1) {
        id = tile_function(tile, FUNCTION_REMAINDER_UNSIGNED, id, programs_along(self, axis), 0);
    }
    return tl_scalar(TRITON_I32, id);
}

// What a `for` goes through. The variant says whether it is unrolled.
static Object range(Lowering *self, const Call *call) {
    const Object *given = call->arguments;
    bool has_start = tl_has_argument(call, 1);
    Object items[] = {
        has_start ? given[0] : tl_integer(0),
        given[has_start],
        tl_has_argument(call, 2) ? given[2] : tl_integer(1),
        tl_bool(call->builtin->variant),
    };
    if (tl_is_whole(items[2]) && items[2].integer == 0) {
        tl_refuse(self, "a range's step cannot be zero");
    }
    return tl_collect(self, OBJECT_RANGE, items, 4);
}

// --- New blocks ---

static Object arange(Lowering *self, const Call *call) {
    Integer start = tl_integer_argument(self, call, 0);
    Integer end = tl_integer_argument(self, call, 1);
    if (start < 0 || end <= start || end > INT32_MAX) {
        tl_refuse(self, "tl.arange needs 0 <= start < end < 2**31, and got %s and %s",
                  tl_text(self, call->arguments[0]), tl_text(self, call->arguments[1]));
    }
    Integer extent = end - start;
    Object indices = tl_indices(self, tl_shape_of(self, &extent, 1), 0);
    return tl_binary(self, AST_ADD, indices, tl_integer(start));
}

static Object filled(Lowering *self, BlockShape shape, Object value, Type type) {
    if (tl_is_number(value) && type.indirection == 0) {
        value = tl_constant(self, value, type.scalar);
    }
    value = tl_cast(self, tl_to_tensor(self, value), type);
    value.shape = shape;
    return value;
}

static Object full(Lowering *self, const Call *call) {
    BlockShape shape = tl_shape_argument(self, call, 0);
    if (tile_shape_size(tl_tensor_argument(self, call, 1).shape.tile) > 1) {
        tl_refuse_argument(self, call, 1, "a scalar");
    }
    return filled(self, shape, call->arguments[1], tl_type_argument(self, call, 2));
}

static Object zeros(Lowering *self, const Call *call) {
    BlockShape shape = tl_shape_argument(self, call, 0);
    return filled(self, shape, tl_integer(0), tl_type_argument(self, call, 1));
}

static Object zeros_like(Lowering *self, const Call *call) {
    Object input = tl_tensor_argument(self, call, 0);
    return filled(self, input.shape, tl_integer(0), input.type);
}

// --- Shapes ---

static Object broadcast(Lowering *self, const Call *call) {
    Object pair[] = {tl_tensor_argument(self, call, 0), tl_tensor_argument(self, call, 1)};
    pair[0].shape = tl_common_shape(self, pair[0].shape, pair[1].shape);
    pair[1].shape = pair[0].shape;
    return tl_collect(self, OBJECT_TUPLE, pair, 2);
}

static Object broadcast_to(Lowering *self, const Call *call) {
    Object input = tl_tensor_argument(self, call, 0);
    return tl_broadcast_to(self, input, tl_shape_argument(self, call, 1));
}

static Object reshape(Lowering *self, const Call *call) {
    Object input = tl_tensor_argument(self, call, 0);
    return tl_reshape(self, input, tl_shape_argument(self, call, 1));
}

static Object ravel(Lowering *self, const Call *call) {
    Object input = tl_tensor_argument(self, call, 0);
    Integer size = tile_shape_size(input.shape.tile);
    return tl_reshape(self, input, tl_shape_of(self, &size, 1));
}

static Object item(Lowering *self, const Call *call) {
    return tl_reshape(self, tl_tensor_argument(self, call, 0), SCALAR_SHAPE);
}

// A bit for each of the axes, which may count from the end, and must differ.
static unsigned axis_set(Lowering *self, const Call *call, Integer *axes, int count, int rank) {
    unsigned set = 0;
    for (int index = 0; index < count; index++) {
        axes[index] += axes[index] < 0 ? rank : 0;
        if (axes[index] < 0 || axes[index] >= rank || (set >> axes[index] & 1)) {
            tl_refuse_argument(self, call, 1, tl_format(self, "different ones of %d axes", rank));
        }
        set |= 1U << axes[index];
    }
    return set;
}

static Object expand_dims(Lowering *self, const Call *call) {
    Object input = tl_tensor_argument(self, call, 0);
    Integer axes[TILE_RANK];
    int count = tl_integers_argument(self, call, 1, axes);
    int rank = input.shape.rank + count;
    unsigned added = axis_set(self, call, axes, count, rank);
    for (int axis = 0; axis < rank; axis++) {
        input = added >> axis & 1 ? tl_insert_axis(self, input, axis) : input;
    }
    return input;
}

static Object squeeze(Lowering *self, const Call *call) {
    Object input = tl_block_argument(self, call, 0);
    return tl_remove_axis(self, input, tl_axis_argument(self, call, 1, input.shape.rank));
}

// With no axes given, the last two swap.
static Object permute(Lowering *self, const Call *call) {
    Object input = tl_block_argument(self, call, 0);
    BlockShape shape = input.shape;
    Integer axes[TILE_RANK] = {0};
    int count = tl_integers_argument(self, call, 1, axes);
    if (count == 0 && shape.rank >= 2) {
        count = shape.rank;
        axes[count - 2] = count - 1;
        axes[count - 1] = count - 2;
    }
    if (count != shape.rank) {
        tl_refuse(self, "%s needs an order for each axis of %s", call->builtin->name,
                  tl_describe(self, input));
    }
    axis_set(self, call, axes, count, count);
    int sources[TILE_RANK] = {0, 1, 2};
    for (int axis = 0; axis < count; axis++) {
        int target = tl_tile_axis(shape, axis);
        sources[target] = tl_tile_axis(shape, (int)axes[axis]);
        input.shape.tile.extent[target] = shape.tile.extent[sources[target]];
    }
    return tl_like(input, tile_permute(self->tile, input.tile, sources));
}

const Builtin TL_BLOCKS[] = {
    {"tl.program_id", "axis", program_id},
    {"tl.num_programs", "axis", num_programs},
    {"range", "start end? step?", range},
    {"tl.range",
     "arg1 arg2? step? num_stages? loop_unroll_factor? disallow_acc_multi_buffer? flatten? "
     "warp_specialize? disable_licm?",
     range},
    {"tl.static_range", "arg1 arg2? step?", range, true},
    {"tl.arange", "start end", arange},
    {"tl.full", "shape value dtype", full},
    {"tl.zeros", "shape dtype", zeros},
    {"tl.zeros_like", "input", zeros_like},
    {"tl.broadcast", "input other", broadcast},
    {"tl.broadcast_to", "input *shape", broadcast_to, .is_method = true},
    {"tl.reshape", "input *shape can_reorder?", reshape, .is_method = true},
    {"tl.view", "input *shape", reshape, .is_method = true},
    {"tl.ravel", "x can_reorder?", ravel, .is_method = true},
    {"tl.item", "input", item, .is_method = true},
    {"tl.expand_dims", "input axis", expand_dims, .is_method = true},
    {"tl.unsqueeze", "x dim", expand_dims},
    {"tl.squeeze", "x dim", squeeze},
    {"tl.permute", "input *dims", permute, .is_method = true},
    {"tl.trans", "input *dims", permute, .is_method = true},
    {0},
};
