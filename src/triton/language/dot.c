// tl.dot.

#include "triton/language/builtin.h"

enum {
    LEFT,
    RIGHT,
    ADDEND,
    PRECISION,
    ALLOWS_TF32,
    IMPRECISE_TERMS,
    RESULT_TYPE,
};

// An f32 holds any sum of this many products of two int8.
#define EXACT_INT8_TERMS 1024

static bool is_fp8(Type type) {
    return tl_is_float(type) && tl_info(type)->bits == 8;
}

static BlockShape product_shape(Lowering *self, Object a, Object b) {
    int rank = a.shape.rank;
    const int32_t *left = a.shape.tile.extent;
    const int32_t *right = b.shape.tile.extent;
    if (rank < 2 || b.shape.rank != rank || left[0] != right[0] || left[2] != right[1]) {
        tl_refuse(self, "tl.dot cannot multiply the shapes %s and %s", tl_shape_text(self, a.shape),
                  tl_shape_text(self, b.shape));
    }
    return tl_with_extent(self, a.shape, rank - 1, right[2]);
}

static Type product_type(Lowering *self, const Call *call, Type a, Type b) {
    if ((!tl_same_type(a, b) && !(is_fp8(a) && is_fp8(b))) ||
        (!tl_is_float(a) && !tl_is(a, TRITON_I8))) {
        tl_refuse(self, "tl.dot takes floats or int8 of one type, not %s and %s",
                  tl_text(self, tl_type(a)), tl_text(self, tl_type(b)));
    }
    Type wanted = {TRITON_FP32};
    wanted =
        tl_has_argument(call, RESULT_TYPE) ? tl_type_argument(self, call, RESULT_TYPE) : wanted;
    if (a.scalar == TRITON_I8 || a.scalar == TRITON_FP64) {
        return (Type){a.scalar == TRITON_I8 ? TRITON_I32 : TRITON_FP64};
    }
    if (!tl_is(wanted, TRITON_FP32) && !tl_is(wanted, TRITON_FP16)) {
        tl_refuse_argument(self, call, RESULT_TYPE, "tl.float32 or tl.float16");
    }
    return a.scalar == TRITON_FP32 || a.scalar == TRITON_BF16 ? (Type){TRITON_FP32} : wanted;
}

static TilePrecision precision_of(Lowering *self, const Call *call, TritonType factor) {
    int choice = tl_choice_argument(self, call, PRECISION, "tf32 ieee tf32x3 bf16x3 bf16x6");
    if (choice >= 0 && tl_has_argument(call, ALLOWS_TF32)) {
        tl_refuse_argument(self, call, ALLOWS_TF32, "left out with `input_precision`");
    }
    bool allows_tf32 = tl_has_argument(call, ALLOWS_TF32)
                           ? tl_flag_argument(self, call, ALLOWS_TF32)
                           : choice <= 0;
    switch (factor) {
    case TRITON_FP64:
        return PRECISION_EXACT;
    case TRITON_FP32:
        return allows_tf32 ? PRECISION_TF32 : PRECISION_EXACT;
    case TRITON_FP16:
        return PRECISION_F16;
    default:
        return PRECISION_BF16;
    }
}

static TileValue integer_product(Lowering *self, Object a, Object b) {
    bool is_short = a.shape.tile.extent[TILE_LAST_AXIS] <= EXACT_INT8_TERMS;
    Type wide = {is_short ? TRITON_FP32 : TRITON_FP64};
    TileValue left = tl_whole(self, tl_cast(self, a, wide));
    TileValue right = tl_whole(self, tl_cast(self, b, wide));
    TileValue zero = tl_constant(self, tl_integer(0), wide.scalar).tile;
    TilePrecision precision = is_short ? PRECISION_BF16 : PRECISION_EXACT;
    return tile_cast(self->tile, tile_dot(self->tile, left, right, zero, precision), DTYPE_I32);
}

static Object dot(Lowering *self, const Call *call) {
    Object a = tl_block_argument(self, call, LEFT);
    Object b = tl_block_argument(self, call, RIGHT);
    BlockShape shape = product_shape(self, a, b);
    Type type = product_type(self, call, a.type, b.type);
    TilePrecision precision = precision_of(self, call, a.type.scalar);
    Object addend = tl_broadcast_to(self, tl_constant(self, tl_integer(0), type.scalar), shape);
    if (tl_has_argument(call, ADDEND)) {
        Object given = tl_tensor_argument(self, call, ADDEND);
        if (!tl_same_type(given.type, type) || !tl_same_shape(given.shape, shape)) {
            tl_refuse_argument(self, call, ADDEND, tl_describe(self, addend));
        }
        addend = given;
    }
    if (tl_is_integral(type)) {
        return tl_binary(self, AST_ADD, addend, tl_like(addend, integer_product(self, a, b)));
    }
    TileValue left = tl_whole(self, a);
    TileValue product = tile_dot(self->tile, left, tl_whole(self, b), addend.tile, precision);
    return tl_narrow(self, tl_like(addend, product));
}

const Builtin TL_DOTS[] = {
    {"tl.dot", "input other acc? input_precision? allow_tf32? max_num_imprecise_acc? out_dtype?",
     dot},
    {0},
};
