// Questions about types, and ways to make them.

#include "triton/language/builtin.h"

#define ONLY(type) (1 << TRITON_##type)

// Sets of scalar types.
enum {
    SIGNED = ONLY(I8) | ONLY(I16) | ONLY(I32) | ONLY(I64),
    UNSIGNED = ONLY(I1) | ONLY(U8) | ONLY(U16) | ONLY(U32) | ONLY(U64),
    FP8 = ONLY(FP8E4NV) | ONLY(FP8E5),
    STANDARD_FLOATS = ONLY(FP16) | ONLY(BF16) | ONLY(FP32) | ONLY(FP64),
};

enum {
    MOST_INDIRECTION = 4
};

static Object is_among(Lowering *self, const Call *call) {
    (void)self;
    Object type = call->arguments[0];
    bool is_number = type.type.indirection == 0 && type.shape.rank == 0;
    return tl_bool(is_number && (call->builtin->variant >> type.type.scalar & 1));
}

static bool is_block_type(Object type) {
    return type.shape.rank > 0 && !type.type.points_to_block;
}

static Object is_block(Lowering *self, const Call *call) {
    (void)self;
    return tl_bool(is_block_type(call->arguments[0]));
}

static Object is_pointer(Lowering *self, const Call *call) {
    (void)self;
    return tl_bool(call->arguments[0].type.indirection > 0 && !is_block_type(call->arguments[0]));
}

// The variant says whether it is the largest.
static Object integer_bound(Lowering *self, const Call *call) {
    Type type = tl_type_argument(self, call, 0);
    if (!tl_is_integral(type)) {
        tl_refuse_argument(self, call, 0, "a type of integers");
    }
    return tl_integer(call->builtin->variant ? tl_largest(tl_info(type)) : tl_least(tl_info(type)));
}

static Object pointer_type(Lowering *self, const Call *call) {
    Type type = tl_type_argument(self, call, 0);
    if (type.indirection++ == MOST_INDIRECTION) {
        tl_refuse(self, "pointers are nested more than %d deep", MOST_INDIRECTION);
    }
    return tl_type(type);
}

static Object integer_type(Lowering *self, const Call *call) {
    Integer bits = tl_integer_argument(self, call, 0);
    bool is_signed = tl_flag_argument(self, call, 1) && bits > 1;
    for (TritonType type = TRITON_I1; !triton_type_is_float(type); type++) {
        if (triton_type_info(type)->bits == bits &&
            triton_type_info(type)->is_signed == is_signed) {
            return tl_type((Type){type});
        }
    }
    tl_refuse_argument(self, call, 0, "1, 8, 16, 32 or 64");
}

const Builtin TL_TYPES[] = {
    {"tl.pointer_type", "element_ty address_space? const?", pointer_type},
    {"tl.get_int_dtype", "bitwidth signed", integer_type},
    {"dtype.get_int_max_value", "self", integer_bound, true, true},
    {"dtype.get_int_min_value", "self", integer_bound, false, true},
    {"dtype.is_block", "self", is_block, 0, true},
    {"dtype.is_ptr", "self", is_pointer, 0, true},
    {"dtype.is_floating", "self", is_among, FP8 | STANDARD_FLOATS, true},
    {"dtype.is_standard_floating", "self", is_among, STANDARD_FLOATS, true},
    {"dtype.is_int", "self", is_among, SIGNED | UNSIGNED, true},
    {"dtype.is_int_signed", "self", is_among, SIGNED, true},
    {"dtype.is_int_unsigned", "self", is_among, UNSIGNED, true},
    {"dtype.is_bool", "self", is_among, ONLY(I1), true},
    {"dtype.is_int1", "self", is_among, ONLY(I1), true},
    {"dtype.is_int8", "self", is_among, ONLY(I8), true},
    {"dtype.is_int16", "self", is_among, ONLY(I16), true},
    {"dtype.is_int32", "self", is_among, ONLY(I32), true},
    {"dtype.is_int64", "self", is_among, ONLY(I64), true},
    {"dtype.is_uint8", "self", is_among, ONLY(U8), true},
    {"dtype.is_uint16", "self", is_among, ONLY(U16), true},
    {"dtype.is_uint32", "self", is_among, ONLY(U32), true},
    {"dtype.is_uint64", "self", is_among, ONLY(U64), true},
    {"dtype.is_fp8", "self", is_among, FP8, true},
    {"dtype.is_fp8e4nv", "self", is_among, ONLY(FP8E4NV), true},
    {"dtype.is_fp8e5", "self", is_among, ONLY(FP8E5), true},
    {"dtype.is_fp16", "self", is_among, ONLY(FP16), true},
    {"dtype.is_bf16", "self", is_among, ONLY(BF16), true},
    {"dtype.is_fp32", "self", is_among, ONLY(FP32), true},
    {"dtype.is_fp64", "self", is_among, ONLY(FP64), true},
    {0},
};
