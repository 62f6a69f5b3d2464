// Operators on tensors.

#include "triton/language/tensor.h"

TileValue tl_not(Lowering *self, TileValue truth) {
    TileValue always = tile_integer(self->tile, DTYPE_BOOL, 1);
    return tile_function(self->tile, FUNCTION_XOR, truth, always, 0);
}

TileValue tl_select(Lowering *self, TileValue condition, TileValue a, TileValue b) {
    return tile_pointwise(self->tile, OP_SELECT, condition, a, b);
}

// --- Comparisons ---

TileValue tl_signed_order(Lowering *self, Object tensor) {
    if (!tl_is(tensor.type, TRITON_U32) && !tl_is(tensor.type, TRITON_U64)) {
        return tensor.tile;
    }
    Object top_bit = tl_integer((Integer)1 << (tl_info(tensor.type)->bits - 1));
    return tl_binary(self, AST_BIT_XOR, tensor, top_bit).tile;
}

static Object bool_as_integer(Lowering *self, Object tensor) {
    return tl_is(tensor.type, TRITON_I1) ? tl_cast(self, tensor, (Type){TRITON_I32}) : tensor;
}

static TileValue compare_unified(Lowering *self, AstOperator op, Object a, Object b) {
    TileKernel *tile = self->tile;
    switch (op) {
    case AST_EQUAL:
        return tile_binary(tile, OP_EQUAL, a.tile, b.tile);
    case AST_NOT_EQUAL:
        return tl_not(self, tile_binary(tile, OP_EQUAL, a.tile, b.tile));
    case AST_GREATER:
        return compare_unified(self, AST_LESS, b, a);
    case AST_GREATER_EQUAL:
        return compare_unified(self, AST_LESS_EQUAL, b, a);
    default:
        break;
    }
    TileValue left = tl_signed_order(self, a);
    TileValue right = tl_signed_order(self, b);
    return op == AST_LESS ? tile_binary(tile, OP_LESS, left, right)
                          : tile_function(tile, FUNCTION_LESS_OR_EQUAL, left, right, 0);
}

// Here a Python number keeps its natural type.
static Object compare(Lowering *self, AstOperator op, Object a, Object b) {
    a = tl_to_tensor(self, a);
    b = tl_to_tensor(self, b);
    tl_unify(self, &a, &b, false);
    a = bool_as_integer(self, a);
    b = bool_as_integer(self, b);
    return tl_tensor((Type){TRITON_I1}, a.shape, compare_unified(self, op, a, b));
}

// --- Numbers ---

static Object of_floats(Lowering *self, AstOperator op, Object a, Object b) {
    static const Op OPS[] = {
        [AST_ADD] = OP_ADD,
        [AST_SUBTRACT] = OP_SUBTRACT,
        [AST_MULTIPLY] = OP_MULTIPLY,
        [AST_DIVIDE] = OP_DIVIDE,
    };
    if (op > AST_DIVIDE && op != AST_MODULO) {
        tl_refuse_operands(self, op, a, b);
    }
    TileValue result = op == AST_MODULO
                           ? tile_function(self->tile, FUNCTION_FMOD, a.tile, b.tile, 0)
                           : tile_binary(self->tile, OPS[op], a.tile, b.tile);
    return tl_narrow(self, tl_like(a, result));
}

static TileFunction integer_function(AstOperator op, bool is_signed) {
    switch (op) {
    case AST_FLOOR_DIVIDE:
        return is_signed ? FUNCTION_QUOTIENT : FUNCTION_QUOTIENT_UNSIGNED;
    case AST_MODULO:
        return is_signed ? FUNCTION_REMAINDER : FUNCTION_REMAINDER_UNSIGNED;
    case AST_SHIFT_LEFT:
        return FUNCTION_SHIFT_LEFT;
    case AST_SHIFT_RIGHT:
        return is_signed ? FUNCTION_SHIFT_RIGHT : FUNCTION_SHIFT_RIGHT_UNSIGNED;
    case AST_BIT_OR:
        return FUNCTION_OR;
    default:
        return FUNCTION_XOR;
    }
}

// The result of a sum or a product of constants or of a factor of 1, or else 0.
static TileValue folded(Lowering *self, AstOperator op, Object a, Object b) {
    int64_t first;
    int64_t second;
    bool knows_first = tl_known_integer(self, a, &first);
    bool knows_second = tl_known_integer(self, b, &second);
    if (knows_first && knows_second && op <= AST_MULTIPLY) {
        Integer sum = op == AST_ADD ? (Integer)first + second : (Integer)first - second;
        Integer result = op == AST_MULTIPLY ? (uint64_t)first * (uint64_t)second : sum;
        return tl_constant(self, tl_integer(result), a.type.scalar).tile;
    }
    if ((op == AST_MULTIPLY || op == AST_FLOOR_DIVIDE) && knows_second && second == 1) {
        return a.tile;
    }
    return op == AST_MULTIPLY && knows_first && first == 1 ? b.tile : 0;
}

static Object of_integers(Lowering *self, AstOperator op, Object a, Object b, bool is_signed) {
    TileKernel *tile = self->tile;
    TileValue result = folded(self, op, a, b);
    if (result != 0) {
        return tl_like(a, result);
    }
    if (op <= AST_MULTIPLY) {
        Op sum = op == AST_ADD ? OP_ADD : OP_SUBTRACT;
        result = tile_binary(tile, op == AST_MULTIPLY ? OP_MULTIPLY : sum, a.tile, b.tile);
    } else if (op == AST_BIT_AND) {
        result = tile_binary(tile, OP_AND, a.tile, b.tile);
    } else {
        result = tile_function(tile, integer_function(op, is_signed), a.tile, b.tile, 0);
    }
    return op >= AST_BIT_AND ? tl_like(a, result) : tl_narrow(self, tl_like(a, result));
}

// Arithmetic on bools wraps, as on integers of one bit.
static Object of_bools(Lowering *self, AstOperator op, Object a, Object b) {
    a = bool_as_integer(self, a);
    Object result = of_integers(self, op, a, bool_as_integer(self, b), false);
    return tl_cast(self, tl_binary(self, AST_BIT_AND, result, tl_integer(1)), (Type){TRITON_I1});
}

// A narrow unsigned integer, held with its top bit extended as if that were a sign.
static Object sign_extended(Lowering *self, Object x) {
    if (!tl_is(x.type, TRITON_U8) && !tl_is(x.type, TRITON_U16)) {
        return x;
    }
    Type with_sign = {tl_is(x.type, TRITON_U8) ? TRITON_I8 : TRITON_I16};
    return tl_like(x, tl_cast(self, x, with_sign).tile);
}

static Object of_numbers(Lowering *self, AstOperator op, Object a, Object b) {
    // A shift goes by the sign of the first operand that is a tensor, before any promotion.
    Type shifted = a.kind == OBJECT_TENSOR ? a.type : b.type;
    tl_unify(self, &a, &b, op >= AST_DIVIDE && op <= AST_MODULO);
    if (op == AST_DIVIDE && tl_is_integral(a.type)) {
        a = tl_cast(self, a, (Type){TRITON_FP32});
        b = tl_cast(self, b, (Type){TRITON_FP32});
    }
    if (tl_is_float(a.type)) {
        return of_floats(self, op, a, b);
    }
    if (tl_is(a.type, TRITON_I1) && op < AST_BIT_AND) {
        return of_bools(self, op, a, b);
    }
    bool is_signed = tl_info(op == AST_SHIFT_RIGHT ? shifted : a.type)->is_signed;
    return of_integers(self, op, is_signed ? sign_extended(self, a) : a, b, is_signed);
}

// --- Pointers ---

static Object move_pointer(Lowering *self, AstOperator op, Object pointer, Object offset) {
    if ((op != AST_ADD && op != AST_SUBTRACT) || !tl_is_integral(tl_to_tensor(self, offset).type)) {
        tl_refuse_operands(self, op, pointer, offset);
    }
    offset = tl_to_tensor(self, offset);
    offset = op == AST_SUBTRACT ? tl_unary(self, AST_MINUS, offset) : offset;
    Object size = tl_integer(dtype_size(tl_info(tl_element_type(pointer))->dtype));
    Object bytes = tl_binary(self, AST_MULTIPLY, tl_cast(self, offset, (Type){TRITON_I64}), size);
    pointer.shape = tl_common_shape(self, pointer.shape, offset.shape);
    return tl_like(pointer, tile_binary(self->tile, OP_ADD, pointer.tile, bytes.tile));
}

// --- Any operands ---

static void check_truth(Lowering *self, AstOperator op, Object operand) {
    if (!tl_is(operand.type, TRITON_I1)) {
        tl_refuse(self, "`%s` takes tensors of int1, not %s", ast_operator_text(op),
                  tl_describe(self, operand));
    }
}

Object tl_binary(Lowering *self, AstOperator op, Object a, Object b) {
    if (op == AST_AND || op == AST_OR) {
        check_truth(self, op, a);
        check_truth(self, op, b);
        return of_numbers(self, op == AST_AND ? AST_BIT_AND : AST_BIT_OR, a, b);
    }
    if ((a.kind != OBJECT_TENSOR && b.kind != OBJECT_TENSOR) || op >= AST_IS) {
        return tl_python_binary(self, op, a, b);
    }
    if (op == AST_POWER || op == AST_MATMUL) {
        tl_refuse(self, "`%s` does not take tensors: use %s", ast_operator_text(op),
                  op == AST_POWER ? "libdevice.pow" : "tl.dot");
    }
    if (op >= AST_EQUAL) {
        return compare(self, op, a, b);
    }
    if (tl_is_pointer(a)) {
        return move_pointer(self, op, a, b);
    }
    return op == AST_ADD && tl_is_pointer(b) ? move_pointer(self, op, b, a)
                                             : of_numbers(self, op, a, b);
}

Object tl_unary(Lowering *self, AstOperator op, Object x) {
    if (x.kind != OBJECT_TENSOR) {
        return tl_python_unary(self, op, x);
    }
    if (op == AST_NOT) {
        check_truth(self, op, x);
    }
    if (tl_is_pointer(x) || (op == AST_INVERT && tl_is_float(x.type))) {
        tl_refuse(self, "`%s` does not take %s", ast_operator_text(op), tl_describe(self, x));
    }
    if (op == AST_MINUS) {
        return tl_binary(self, AST_SUBTRACT, tl_constant(self, tl_integer(0), x.type.scalar), x);
    }
    Object ones = tl_constant(self, tl_integer(-1), x.type.scalar);
    return op == AST_PLUS ? x : tl_binary(self, AST_BIT_XOR, x, ones);
}

Object tl_where(Lowering *self, Object condition, Object a, Object b) {
    condition = tl_cast(self, tl_to_tensor(self, condition), (Type){TRITON_I1});
    if (tl_is_pointer(a) && tl_is_pointer(b) && tl_same_type(a.type, b.type)) {
        a.shape = tl_common_shape(self, a.shape, b.shape);
        a.origins |= b.origins;
    } else {
        tl_unify(self, &a, &b, false);
    }
    a.shape = tl_common_shape(self, condition.shape, a.shape);
    int64_t known;
    if (tl_known_integer(self, condition, &known)) {
        return tl_like(a, known ? a.tile : b.tile);
    }
    return tl_like(a, tl_select(self, condition.tile, a.tile, b.tile));
}

Object tl_extremum(Lowering *self, Op op, Object a, Object b) {
    tl_unify(self, &a, &b, false);
    if (tl_is_integral(a.type) && !tl_info(a.type)->is_signed) {
        return tl_where(self, compare(self, op == OP_MAXIMUM ? AST_GREATER : AST_LESS, a, b), a, b);
    }
    return tl_like(a, tile_binary(self->tile, op, a.tile, b.tile));
}
