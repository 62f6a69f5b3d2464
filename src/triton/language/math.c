// The functions of tl.math and libdevice. As in Triton, they take fp32 and fp64 alone.

#include <math.h>

#include "triton/language/builtin.h"

static Object float_argument(Lowering *self, const Call *call, int index) {
    Object x = tl_tensor_argument(self, call, index);
    if (!tl_is(x.type, TRITON_FP32) && !tl_is(x.type, TRITON_FP64)) {
        tl_refuse_argument(self, call, index, "of fp32 or fp64");
    }
    return x;
}

static Object of_op(Lowering *self, Op op, Object x) {
    return tl_like(x, tile_binary(self->tile, op, x.tile, 0));
}

static Object of_function(Lowering *self, TileFunction function, Object x) {
    return tl_like(x, tile_function(self->tile, function, x.tile, 0, 0));
}

static Object op(Lowering *self, const Call *call) {
    return of_op(self, (Op)call->builtin->variant, float_argument(self, call, 0));
}

static Object unary(Lowering *self, const Call *call) {
    return of_function(self, (TileFunction)call->builtin->variant, float_argument(self, call, 0));
}

// The second may be an integer, as an exponent.
static void float_pair(Lowering *self, const Call *call, Object *x, Object *y) {
    *x = float_argument(self, call, 0);
    *y = call->arguments[1];
    tl_unify(self, x, y, false);
}

static Object binary(Lowering *self, const Call *call) {
    Object x;
    Object y;
    float_pair(self, call, &x, &y);
    TileFunction function = (TileFunction)call->builtin->variant;
    return tl_like(x, tile_function(self->tile, function, x.tile, y.tile, 0));
}

static Object divide(Lowering *self, const Call *call) {
    Object x = tl_tensor_argument(self, call, 0);
    if (!tl_is_float(x.type)) {
        tl_refuse_argument(self, call, 0, "of floats");
    }
    return tl_binary(self, AST_DIVIDE, x, tl_tensor_argument(self, call, 1));
}

static Object fused_multiply_add(Lowering *self, const Call *call) {
    Object x = tl_tensor_argument(self, call, 0);
    Object y = tl_tensor_argument(self, call, 1);
    Object z = tl_tensor_argument(self, call, 2);
    tl_unify(self, &x, &y, false);
    tl_unify(self, &x, &z, false);
    tl_unify(self, &y, &z, false);
    if (!tl_is_float(x.type)) {
        tl_refuse_argument(self, call, 0, "of floats");
    }
    TileValue result = tile_function(self->tile, FUNCTION_FMA, x.tile, y.tile, z.tile);
    return tl_narrow(self, tl_like(x, result));
}

// --- Functions that are made of others ---

static Object exponential_of_ten(Lowering *self, const Call *call) {
    Object x = float_argument(self, call, 0);
    TileValue ten = tl_constant(self, tl_integer(10), x.type.scalar).tile;
    return tl_like(x, tile_function(self->tile, FUNCTION_POW, ten, x.tile, 0));
}

static Object reciprocal(Lowering *self, const Call *call) {
    Object x = float_argument(self, call, 0);
    TileValue one = tl_constant(self, tl_integer(1), x.type.scalar).tile;
    return tl_like(x, tile_function(self->tile, FUNCTION_DIVIDE_EXACTLY, one, x.tile, 0));
}

static Object saturate(Lowering *self, const Call *call) {
    Object above = tl_extremum(self, OP_MAXIMUM, float_argument(self, call, 0), tl_integer(0));
    return tl_extremum(self, OP_MINIMUM, above, tl_integer(1));
}

static Object to_long(Lowering *self, const Call *call) {
    return tl_cast(self, unary(self, call), (Type){TRITON_I64});
}

static Object to_int(Lowering *self, const Call *call) {
    return tl_cast(self, unary(self, call), (Type){TRITON_I32});
}

static Object reinterpret(Lowering *self, const Call *call) {
    Type type = {(TritonType)call->builtin->variant};
    return tl_bitcast(self, tl_tensor_argument(self, call, 0), type);
}

static Object is_nan(Lowering *self, const Call *call) {
    Object x = float_argument(self, call, 0);
    return tl_binary(self, AST_NOT_EQUAL, x, x);
}

// The variant compares its magnitude with infinity.
static Object classify(Lowering *self, const Call *call) {
    Object size = of_op(self, OP_ABS, float_argument(self, call, 0));
    return tl_binary(self, (AstOperator)call->builtin->variant, size, tl_real(INFINITY));
}

static Object has_sign(Lowering *self, Object x) {
    Type bits = {x.type.scalar == TRITON_FP32 ? TRITON_I32 : TRITON_I64};
    return tl_binary(self, AST_LESS, tl_bitcast(self, x, bits), tl_integer(0));
}

static Object sign_bit(Lowering *self, const Call *call) {
    return tl_cast(self, has_sign(self, float_argument(self, call, 0)), (Type){TRITON_I32});
}

static Object copy_sign(Lowering *self, const Call *call) {
    Object x;
    Object y;
    float_pair(self, call, &x, &y);
    Object size = of_op(self, OP_ABS, x);
    return tl_where(self, has_sign(self, y), of_op(self, OP_NEGATE, size), size);
}

const Builtin TL_MATH[] = {
    {"tl.exp", "x", op, OP_EXP, true},
    {"tl.log", "x", op, OP_LOG, true},
    {"tl.sqrt", "x", op, OP_SQRT, true},
    {"tl.rsqrt", "x", op, OP_RSQRT, true},
    {"tl.sin", "x", op, OP_SIN, true},
    {"tl.cos", "x", op, OP_COS, true},
    {"tl.sigmoid", "x", op, OP_SIGMOID, true},
    {"tl.exp2", "x", unary, FUNCTION_EXP2, true},
    {"tl.log2", "x", unary, FUNCTION_LOG2, true},
    {"tl.sqrt_rn", "x", unary, FUNCTION_SQRT_EXACTLY, true},
    {"tl.erf", "x", unary, FUNCTION_ERF, true},
    {"tl.floor", "x", unary, FUNCTION_FLOOR, true},
    {"tl.ceil", "x", unary, FUNCTION_CEIL, true},
    {"tl.div_rn", "x y", binary, FUNCTION_DIVIDE_EXACTLY},
    {"tl.fdiv", "x y ieee_rounding?", divide},
    {"tl.fma", "x y z", fused_multiply_add},
    {"libdevice.tanh", "arg0", op, OP_TANH},
    {"libdevice.trunc", "arg0", unary, FUNCTION_TRUNC},
    {"libdevice.rint", "arg0", unary, FUNCTION_RINT},
    {"libdevice.nearbyint", "arg0", unary, FUNCTION_RINT},
    {"libdevice.round", "arg0", unary, FUNCTION_ROUND},
    {"libdevice.expm1", "arg0", unary, FUNCTION_EXPM1},
    {"libdevice.log10", "arg0", unary, FUNCTION_LOG10},
    {"libdevice.log1p", "arg0", unary, FUNCTION_LOG1P},
    {"libdevice.tan", "arg0", unary, FUNCTION_TAN},
    {"libdevice.asin", "arg0", unary, FUNCTION_ASIN},
    {"libdevice.acos", "arg0", unary, FUNCTION_ACOS},
    {"libdevice.atan", "arg0", unary, FUNCTION_ATAN},
    {"libdevice.sinh", "arg0", unary, FUNCTION_SINH},
    {"libdevice.cosh", "arg0", unary, FUNCTION_COSH},
    {"libdevice.pow", "arg0 arg1", binary, FUNCTION_POW},
    {"libdevice.fmod", "arg0 arg1", binary, FUNCTION_FMOD},
    {"libdevice.atan2", "arg0 arg1", binary, FUNCTION_ATAN2},
    {"libdevice.fma_rn", "arg0 arg1 arg2", fused_multiply_add},
    {"libdevice.exp10", "arg0", exponential_of_ten},
    {"libdevice.rcp_rn", "arg0", reciprocal},
    {"libdevice.saturatef", "arg0", saturate},
    {"libdevice.llrint", "arg0", to_long, FUNCTION_RINT},
    {"libdevice.llround", "arg0", to_long, FUNCTION_ROUND},
    {"libdevice.float2int_rn", "arg0", to_int, FUNCTION_RINT},
    {"libdevice.float2int_rz", "arg0", to_int, FUNCTION_TRUNC},
    {"libdevice.float2int_rd", "arg0", to_int, FUNCTION_FLOOR},
    {"libdevice.float2int_ru", "arg0", to_int, FUNCTION_CEIL},
    {"libdevice.float_as_int", "arg0", reinterpret, TRITON_I32},
    {"libdevice.float_as_uint", "arg0", reinterpret, TRITON_I32},
    {"libdevice.int_as_float", "arg0", reinterpret, TRITON_FP32},
    {"libdevice.uint_as_float", "arg0", reinterpret, TRITON_FP32},
    {"libdevice.double_as_longlong", "arg0", reinterpret, TRITON_I64},
    {"libdevice.longlong_as_double", "arg0", reinterpret, TRITON_FP64},
    {"libdevice.isnan", "arg0", is_nan},
    {"libdevice.isinf", "arg0", classify, AST_EQUAL},
    {"libdevice.finitef", "arg0", classify, AST_LESS},
    {"libdevice.isfinited", "arg0", classify, AST_LESS},
    {"libdevice.signbit", "arg0", sign_bit},
    {"libdevice.copysign", "arg0 arg1", copy_sign},
    {"libdevice.fast_expf", "arg0", op, OP_EXP},
    {"libdevice.fast_logf", "arg0", op, OP_LOG},
    {"libdevice.fast_sinf", "arg0", op, OP_SIN},
    {"libdevice.fast_cosf", "arg0", op, OP_COS},
    {"libdevice.fast_tanf", "arg0", unary, FUNCTION_TAN},
    {"libdevice.fast_log2f", "arg0", unary, FUNCTION_LOG2},
    {"libdevice.fast_log10f", "arg0", unary, FUNCTION_LOG10},
    {"libdevice.fast_exp10f", "arg0", exponential_of_ten},
    {"libdevice.fast_powf", "arg0 arg1", binary, FUNCTION_POW},
    {"libdevice.fast_dividef", "arg0 arg1", divide},
    {0},
};
