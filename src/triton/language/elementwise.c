// Casts, choices and arithmetic that are called by name.

#include "triton/language/builtin.h"

static Object cast(Lowering *self, const Call *call) {
    enum {
        INPUT,
        TYPE,
        ROUNDING,
        BITCAST
    };
    Object input = tl_tensor_argument(self, call, INPUT);
    Type type = tl_type_argument(self, call, TYPE);
    if (tl_flag_argument(self, call, BITCAST)) {
        return tl_bitcast(self, input, type);
    }
    int rounding = tl_choice_argument(self, call, ROUNDING, "rtne rtz");
    bool narrows = tl_is_float(input.type) && tl_is_float(type) &&
                   tl_info(type)->bits < tl_info(input.type)->bits;
    if (rounding >= 0 && !narrows && !tl_same_type(input.type, type)) {
        tl_refuse_argument(self, call, ROUNDING, "left out unless a float is narrowed");
    }
    return narrows && rounding == 1 ? tl_cast_toward_zero(self, input, type)
                                    : tl_cast(self, input, type);
}

static Object to_tensor(Lowering *self, const Call *call) {
    return tl_tensor_argument(self, call, 0);
}

static Object where(Lowering *self, const Call *call) {
    return tl_where(self, call->arguments[0], call->arguments[1], call->arguments[2]);
}

static Object arithmetic(Lowering *self, const Call *call) {
    Object x = call->arguments[0];
    Object y = call->arguments[1];
    AstOperator op = (AstOperator)call->builtin->variant;
    if (y.kind != OBJECT_TENSOR || op == AST_AND || op == AST_OR) {
        x = tl_tensor_argument(self, call, 0);
    }
    return tl_binary(self, op, x, op == AST_AND || op == AST_OR ? tl_to_tensor(self, y) : y);
}

// --- Extremes ---

static Object without_bf16(Lowering *self, Object value) {
    value = tl_to_tensor(self, value);
    return tl_is(value.type, TRITON_BF16) ? tl_cast(self, value, (Type){TRITON_FP32}) : value;
}

static bool propagates_nan(Lowering *self, const Call *call, int index) {
    Object value = call->arguments[index];
    const char *name = value.kind == OBJECT_IMPORTED ? strstr(value.text, ".PropagateNan.") : NULL;
    bool is_all = name != NULL && strcmp(name, ".PropagateNan.ALL") == 0;
    bool is_none = name != NULL && strcmp(name, ".PropagateNan.NONE") == 0;
    if (value.kind != OBJECT_NONE && !is_all && !is_none) {
        tl_refuse_argument(self, call, index, "tl.PropagateNan.ALL or NONE");
    }
    return is_all;
}

static Object keeping_nan(Lowering *self, Object result, Object x) {
    if (!tl_is_float(x.type)) {
        return result;
    }
    return tl_where(self, tl_binary(self, AST_EQUAL, x, x), result, x);
}

static Object extreme_of(Lowering *self, Op op, Object x, Object y, bool propagates) {
    x = without_bf16(self, x);
    y = without_bf16(self, y);
    Object result = tl_extremum(self, op, x, y);
    return propagates ? keeping_nan(self, keeping_nan(self, result, x), y) : result;
}

static Object extremum(Lowering *self, const Call *call) {
    return extreme_of(self, (Op)call->builtin->variant, call->arguments[0], call->arguments[1],
                      propagates_nan(self, call, 2));
}

// Python's max() and min().
static Object extreme_item(Lowering *self, const Call *call) {
    Op op = (Op)call->builtin->variant;
    Object values = call->arguments[0];
    values = values.count == 1 ? tl_iterate(self, values.items[0]) : values;
    if (values.count == 0) {
        tl_refuse(self, "%s needs at least one value", call->builtin->name);
    }
    Object best = values.items[0];
    for (int32_t index = 1; index < values.count; index++) {
        Object next = values.items[index];
        tl_spend(self, 1);
        if (best.kind == OBJECT_TENSOR || next.kind == OBJECT_TENSOR) {
            best = extreme_of(self, op, best, next, propagates_nan(self, call, 1));
        } else if (tl_binary(self, op == OP_MAXIMUM ? AST_GREATER : AST_LESS, next, best).integer) {
            best = next;
        }
    }
    return best;
}

static Object clamp(Lowering *self, const Call *call) {
    Object x = without_bf16(self, call->arguments[0]);
    Object result = extreme_of(self, OP_MAXIMUM, x, call->arguments[1], false);
    result = extreme_of(self, OP_MINIMUM, result, call->arguments[2], false);
    if (!tl_is_float(result.type)) {
        tl_refuse_argument(self, call, 0, "of floats");
    }
    return propagates_nan(self, call, 3) ? keeping_nan(self, result, x) : result;
}

static Object absolute(Lowering *self, const Call *call) {
    Object x = call->arguments[0];
    if (tl_is_number(x) && call->builtin->variant) {
        return tl_as_real(x) <= 0 ? tl_binary(self, AST_SUBTRACT, tl_integer(0), x) : x;
    }
    x = tl_tensor_argument(self, call, 0);
    if (x.type.indirection > 0) {
        tl_refuse_argument(self, call, 0, "of numbers");
    }
    if (tl_is_integral(x.type) && !tl_info(x.type)->is_signed) {
        return x;
    }
    Object result = tl_like(x, tile_binary(self->tile, OP_ABS, x.tile, 0));
    return tl_is_float(x.type) ? result : tl_narrow(self, result);
}

// --- Integers ---

static Object cdiv(Lowering *self, const Call *call) {
    Object divisor = call->arguments[1];
    Object slack = tl_binary(self, AST_SUBTRACT, divisor, tl_integer(1));
    return tl_binary(self, AST_FLOOR_DIVIDE, tl_binary(self, AST_ADD, call->arguments[0], slack),
                     divisor);
}

static Object umulhi(Lowering *self, const Call *call) {
    Object x = tl_tensor_argument(self, call, 0);
    Object y = tl_tensor_argument(self, call, 1);
    tl_unify(self, &x, &y, false);
    if (!tl_is_integral(x.type) || tl_info(x.type)->bits < 32) {
        tl_refuse_argument(self, call, 0, "of integers with 32 or 64 bits");
    }
    return tl_like(x,
                   tile_function(self->tile, FUNCTION_MULTIPLY_HIGH_UNSIGNED, x.tile, y.tile, 0));
}

// From the order of rows to that of columns within each band of rows.
static Object swizzle2d(Lowering *self, const Call *call) {
    enum {
        ROW,
        COLUMN,
        ROWS,
        COLUMNS,
        BAND
    };
    const Object *given = call->arguments;
    Object row_start =
        tl_binary(self, AST_MULTIPLY, tl_tensor_argument(self, call, ROW), given[COLUMNS]);
    Object number = tl_binary(self, AST_ADD, row_start, given[COLUMN]);
    Object band_size = tl_binary(self, AST_MULTIPLY, given[BAND], given[COLUMNS]);
    Object top = tl_binary(self, AST_MULTIPLY, tl_binary(self, AST_FLOOR_DIVIDE, number, band_size),
                           given[BAND]);
    Object rows_left = tl_binary(self, AST_SUBTRACT, given[ROWS], top);
    Object height = extreme_of(self, OP_MINIMUM, rows_left, given[BAND], false);
    Object within = tl_binary(self, AST_MODULO, number, band_size);
    Object place[2];
    place[0] = tl_binary(self, AST_ADD, top, tl_binary(self, AST_MODULO, within, height));
    place[1] = tl_binary(self, AST_FLOOR_DIVIDE, within, height);
    return tl_collect(self, OBJECT_TUPLE, place, 2);
}

const Builtin TL_ELEMENTWISE[] = {
    {"tl.cast", "input dtype fp_downcast_rounding? bitcast?", cast, .is_method = true},
    {"tl.to_tensor", "x", to_tensor},
    {"tl.where", "condition x y", where},
    {"tl.add", "x y sanitize_overflow?", arithmetic, AST_ADD},
    {"tl.sub", "x y sanitize_overflow?", arithmetic, AST_SUBTRACT},
    {"tl.mul", "x y sanitize_overflow?", arithmetic, AST_MULTIPLY},
    {"tl.logical_and", "x other", arithmetic, AST_AND, true},
    {"tl.logical_or", "x other", arithmetic, AST_OR, true},
    {"tl.maximum", "x y propagate_nan?", extremum, OP_MAXIMUM},
    {"tl.minimum", "x y propagate_nan?", extremum, OP_MINIMUM},
    {"libdevice.max", "x y", extremum, OP_MAXIMUM},
    {"libdevice.min", "x y", extremum, OP_MINIMUM},
    {"max", "*values propagate_nan?", extreme_item, OP_MAXIMUM},
    {"min", "*values propagate_nan?", extreme_item, OP_MINIMUM},
    {"tl.clamp", "x min max propagate_nan?", clamp},
    {"tl.abs", "x", absolute, .is_method = true},
    {"abs", "x", absolute, true},
    {"tl.cdiv", "x div", cdiv, .is_method = true},
    {"triton.cdiv", "x y", cdiv},
    {"tl.umulhi", "x y", umulhi},
    {"tl.swizzle2d", "i j size_i size_j size_g", swizzle2d},
    {0},
};
