// Constants, and conversions between types.

#include <float.h>
#include <math.h>

#include "triton/language/tensor.h"

static DType held_type(TritonType type) {
    return tile_access_value_type(triton_type_dtype(type));
}

TritonType tl_natural_type(Lowering *self, Object number) {
    if (number.kind == OBJECT_BOOL) {
        return TRITON_I1;
    }
    if (number.kind == OBJECT_REAL) {
        double size = fabs(number.real);
        bool needs_fp64 = isfinite(size) && size != 0 && (size < FLT_MIN || size > FLT_MAX);
        return needs_fp64 ? TRITON_FP64 : TRITON_FP32;
    }
    Integer integer = number.integer;
    if (integer >= INT32_MIN && integer <= UINT32_MAX) {
        return integer <= INT32_MAX ? TRITON_I32 : TRITON_U32;
    }
    if (integer < INT64_MIN || integer > UINT64_MAX) {
        tl_refuse(self, "%s does not fit in 64 bits", tl_describe(self, number));
    }
    return integer <= INT64_MAX ? TRITON_I64 : TRITON_U64;
}

static Integer wrapped(Integer integer, int bits, bool is_signed) {
    Integer period = (Integer)1 << bits;
    Integer rest = integer & (period - 1);
    return is_signed && rest >= period / 2 ? rest - period : rest;
}

static double nearest_real(Object number, TritonType type) {
    if (type == TRITON_FP64) {
        return tl_as_real(number);
    }
    float single = tl_is_whole(number) ? (float)number.integer : (float)number.real;
    return dtype_round(triton_type_dtype(type), single);
}

Object tl_constant(Lowering *self, Object number, TritonType type) {
    const TritonTypeInfo *info = triton_type_info(type);
    if (triton_type_is_float(type)) {
        // Triton has no constant -0.0.
        double real = tl_as_real(number) == 0 ? 0 : nearest_real(number, type);
        return tl_scalar(type, tile_constant(self->tile, held_type(type), real));
    }
    Integer integer = type == TRITON_I1 ? tl_as_real(number) != 0
                                        : wrapped(tl_truncate(self, number).integer, info->bits,
                                                  info->is_signed || info->bits >= 32);
    return tl_scalar(type, tile_integer(self->tile, held_type(type), (int64_t)integer));
}

Object tl_to_tensor(Lowering *self, Object value) {
    if (tl_is_number(value)) {
        return tl_constant(self, value, tl_natural_type(self, value));
    }
    if (value.kind == OBJECT_IMPORTED) {
        tl_refuse(self, "%s is not supported", value.text);
    }
    if (value.kind != OBJECT_TENSOR) {
        tl_refuse(self, "expected a tensor or a number, and got %s", tl_describe(self, value));
    }
    return value;
}

bool tl_known_integer(const Lowering *self, Object tensor, int64_t *integer) {
    const TileInstruction *instruction = tile_at(self->tile, tensor.tile);
    *integer = instruction->integer;
    return instruction->code == TILE_CONSTANT && tl_is_integral(tensor.type);
}

static TileValue with_constant(Lowering *self, TileFunction function, TileValue x, int64_t other) {
    TileValue constant = tile_integer(self->tile, tile_at(self->tile, x)->dtype, other);
    return tile_function(self->tile, function, x, constant, 0);
}

static TileValue low_bits(Lowering *self, TileValue x, int bits) {
    DType dtype = tile_at(self->tile, x)->dtype;
    TileValue mask = tile_integer(self->tile, dtype, (INT64_C(1) << bits) - 1);
    return tile_binary(self->tile, OP_AND, x, mask);
}

static bool is_rounded_to(const TileKernel *tile, TileValue x, DType format) {
    const TileInstruction *instruction = tile_at(tile, x);
    TileCode code = instruction->code;
    return (code == TILE_LOAD_AT || code == TILE_ROUND || code == TILE_DECODE) &&
           instruction->integer == format;
}

Object tl_narrow(Lowering *self, Object tensor) {
    const TritonTypeInfo *info = tl_info(tensor.type);
    TileValue x = tensor.tile;
    if (info->bits >= 32 || info->bits == 1) {
        return tensor;
    }
    if (info->mantissa_bits > 0) {
        bool is_exact = is_rounded_to(self->tile, x, info->dtype);
        return is_exact ? tensor : tl_like(tensor, tile_round_to(self->tile, x, info->dtype));
    }
    if (!info->is_signed) {
        return tl_like(tensor, low_bits(self, x, info->bits));
    }
    x = with_constant(self, FUNCTION_SHIFT_LEFT, x, 32 - info->bits);
    return tl_like(tensor, with_constant(self, FUNCTION_SHIFT_RIGHT, x, 32 - info->bits));
}

// Halves those with the top bit, and keeps the lost bit where it still decides the rounding.
static TileValue u64_to_float(Lowering *self, TileValue x, DType to) {
    TileKernel *tile = self->tile;
    TileValue half = with_constant(self, FUNCTION_SHIFT_RIGHT_UNSIGNED, x, 1);
    half = tile_cast(tile, tile_function(tile, FUNCTION_OR, half, low_bits(self, x, 1), 0), to);
    TileValue is_large = tile_binary(tile, OP_LESS, x, tile_integer(tile, DTYPE_I64, 0));
    return tl_select(self, is_large, tile_binary(tile, OP_ADD, half, half), tile_cast(tile, x, to));
}

static TileValue float_to_u64(Lowering *self, TileValue x) {
    TileKernel *tile = self->tile;
    TileValue half = tile_constant(tile, tile_at(tile, x)->dtype, 0x1p63);
    TileValue rest = tile_cast(tile, tile_binary(tile, OP_SUBTRACT, x, half), DTYPE_I64);
    return tl_select(self, tile_binary(tile, OP_LESS, x, half), tile_cast(tile, x, DTYPE_I64),
                     with_constant(self, FUNCTION_XOR, rest, INT64_MIN));
}

// Between the types that hold them, with no narrowing. `to` is not a bool.
static TileValue convert(Lowering *self, TileValue x, TritonType from, TritonType to) {
    TileKernel *tile = self->tile;
    DType held = held_type(to);
    if (from == TRITON_I1) {
        return tl_select(self, x, tl_constant(self, tl_integer(1), to).tile,
                         tl_constant(self, tl_integer(0), to).tile);
    }
    if (from == TRITON_U32 && held != DTYPE_I32) {
        x = low_bits(self, tile_cast(tile, x, DTYPE_I64), 32);
    }
    if (from == TRITON_U64 && triton_type_is_float(to)) {
        return u64_to_float(self, x, held);
    }
    if (triton_type_is_float(from) && to == TRITON_U64) {
        return float_to_u64(self, x);
    }
    if (triton_type_is_float(from) && to == TRITON_U32) {
        x = tile_cast(tile, x, DTYPE_I64);
    }
    return tile_cast(tile, x, held);
}

// Whether each number of the one type is also of the other.
static bool is_subset(TritonType from, TritonType to) {
    const TritonTypeInfo *a = triton_type_info(from);
    const TritonTypeInfo *b = triton_type_info(to);
    bool keeps_sign = b->is_signed || !a->is_signed || b->mantissa_bits > 0;
    bool keeps_kind = b->mantissa_bits > 0 || a->mantissa_bits == 0;
    return a->bits < b->bits && keeps_sign && keeps_kind &&
           (b->mantissa_bits == 0 || a->mantissa_bits > 0 || a->bits <= b->mantissa_bits + 1);
}

static Object cast_number(Lowering *self, Object tensor, TritonType to) {
    TritonType from = tensor.type.scalar;
    const TritonTypeInfo *info = triton_type_info(from);
    TileInstruction instruction = *tile_at(self->tile, tensor.tile);
    Object result = tl_tensor((Type){to}, tensor.shape, 0);
    if (instruction.code == TILE_CONSTANT && info->mantissa_bits == 0) {
        Object number = tl_integer(wrapped(instruction.integer, info->bits, info->is_signed));
        return tl_like(result, tl_constant(self, number, to).tile);
    }
    if (instruction.code == TILE_CONSTANT && triton_type_is_float(to)) {
        return tl_like(result, tl_constant(self, tl_real(instruction.real), to).tile);
    }
    if (to == TRITON_I1) {
        return tl_binary(self, AST_NOT_EQUAL, tensor, tl_constant(self, tl_integer(0), from));
    }
    result.tile = convert(self, tensor.tile, from, to);
    return is_subset(from, to) ? result : tl_narrow(self, result);
}

static _Noreturn void refuse_cast(Lowering *self, Object tensor, Type type, const char *why) {
    tl_refuse(self, "%s cannot be cast to %s%s", tl_describe(self, tensor),
              tl_text(self, tl_type(type)), why);
}

static Object cast_pointer(Lowering *self, Object tensor, Type type) {
    if (tl_is_float(tensor.type) || type.points_to_block) {
        refuse_cast(self, tensor, type, "");
    }
    if (tensor.type.indirection == 0) {
        tensor = tl_cast(self, tensor, (Type){TRITON_I64});
        tensor.origins = ANY_ORIGIN;
    } else if (type.indirection == 0) {
        if (tl_is_float(type) || (tl_info(type)->bits != 64 && type.scalar != TRITON_I1)) {
            refuse_cast(self, tensor, type, "");
        }
        return tl_cast(self, tl_tensor((Type){TRITON_I64}, tensor.shape, tensor.tile), type);
    }
    tensor.type = type;
    return tensor;
}

Object tl_cast(Lowering *self, Object tensor, Type type) {
    if (tl_same_type(tensor.type, type)) {
        return tensor;
    }
    bool has_pointer = tensor.type.indirection > 0 || type.indirection > 0;
    return has_pointer ? cast_pointer(self, tensor, type) : cast_number(self, tensor, type.scalar);
}

static TritonType integer_of_width(int bits) {
    TritonType type = TRITON_U8;
    while (triton_type_info(type)->bits < bits) {
        type++;
    }
    return type;
}

Object tl_bitcast(Lowering *self, Object tensor, Type type) {
    TileKernel *tile = self->tile;
    const TritonTypeInfo *from = tl_info(tensor.type);
    const TritonTypeInfo *to = tl_info(type);
    if (tl_same_type(tensor.type, type) || tensor.type.indirection > 0 || type.indirection > 0) {
        return tl_cast(self, tensor, type);
    }
    if (from->bits != to->bits) {
        refuse_cast(self, tensor, type, " by its bits, as their widths differ");
    }
    TileValue x = tensor.tile;
    if (from->mantissa_bits > 0) {
        x = from->bits < 32 ? tile_encode(tile, x, from->dtype)
                            : tile_function(tile, FUNCTION_BITCAST, x, 0, 0);
    }
    if (to->mantissa_bits == 0) {
        return tl_narrow(self, tl_tensor(type, tensor.shape, x));
    }
    x = to->bits < 32 ? tile_decode(tile, low_bits(self, x, to->bits), to->dtype)
                      : tile_function(tile, FUNCTION_BITCAST, x, 0, 0);
    return tl_tensor(type, tensor.shape, x);
}

// Where the nearest number is further from zero, it takes the one whose bits are one less.
Object tl_cast_toward_zero(Lowering *self, Object tensor, Type type) {
    TileKernel *tile = self->tile;
    Object nearest = tl_cast(self, tensor, type);
    TileValue back = tl_cast(self, nearest, tensor.type).tile;
    TileValue is_further = tile_binary(tile, OP_LESS, tile_binary(tile, OP_ABS, tensor.tile, 0),
                                       tile_binary(tile, OP_ABS, back, 0));
    Object bits = tl_bitcast(self, nearest, (Type){integer_of_width(tl_info(type)->bits)});
    Object nearer = tl_bitcast(self, tl_binary(self, AST_SUBTRACT, bits, tl_integer(1)), type);
    return tl_like(nearest, tl_select(self, is_further, nearer.tile, nearest.tile));
}
