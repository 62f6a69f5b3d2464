// Operators on constants, as Python means them.

#include <math.h>

#include "base/prefix.h"
#include "triton/evaluate/lowering.h"

void tl_refuse_operands(Lowering *self, AstOperator op, Object a, Object b) {
    tl_refuse(self, "`%s` does not take %s and %s", ast_operator_text(op), tl_describe(self, a),
              tl_describe(self, b));
}

// What only Python could evaluate must not quietly compare as unequal. Triton's other kinds of fp8
// are rightly unequal to all of ours.
static void check_known(Lowering *self, Object value) {
    bool is_unknown = value.kind == OBJECT_IMPORTED &&
                      !has_prefix(value.text, "triton.language.float8") &&
                      !has_prefix(value.text, "triton.language.PropagateNan.");
    if (is_unknown || value.kind == OBJECT_CALL) {
        tl_refuse(self, "%s is not supported", tl_text(self, value));
    }
}

// Takes an estimate of a result, before that is computed.
static void check_magnitude(Lowering *self, double estimate) {
    if (!(fabs(estimate) < ldexp(1, TL_MAX_INTEGER_BITS))) {
        tl_refuse(self, "this is not an integer of at most %d bits", TL_MAX_INTEGER_BITS);
    }
}

Object tl_truncate(Lowering *self, Object number) {
    check_magnitude(self, tl_as_real(number));
    return tl_integer(tl_is_whole(number) ? number.integer : (Integer)number.real);
}

static Integer power(Lowering *self, Integer base, Integer exponent) {
    check_magnitude(self, pow((double)base, (double)exponent));
    // Only the powers of 0, 1 and -1 can have a larger exponent, and they repeat.
    exponent = exponent > 128 ? 128 + exponent % 2 : exponent;
    Integer result = 1;
    for (; exponent > 0; exponent--) {
        result *= base;
    }
    return result;
}

static Integer shift(Lowering *self, AstOperator op, Integer x, Integer count) {
    if (count < 0) {
        tl_refuse(self, "a shift by a negative count");
    }
    count = count > TL_MAX_INTEGER_BITS ? TL_MAX_INTEGER_BITS : count;
    if (op == AST_SHIFT_RIGHT) {
        return x >> count;
    }
    check_magnitude(self, ldexp((double)x, (int)count));
    return x * ((Integer)1 << count);
}

static Integer floored_remainder(Integer a, Integer b) {
    Integer rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static Integer of_integers(Lowering *self, AstOperator op, Integer a, Integer b) {
    switch (op) {
    case AST_ADD:
        return a + b;
    case AST_SUBTRACT:
        return a - b;
    case AST_MULTIPLY:
        check_magnitude(self, (double)a * (double)b);
        return a * b;
    case AST_FLOOR_DIVIDE:
        return (a - floored_remainder(a, b)) / b;
    case AST_MODULO:
        return floored_remainder(a, b);
    case AST_POWER:
        return power(self, a, b);
    case AST_BIT_AND:
        return a & b;
    case AST_BIT_OR:
        return a | b;
    case AST_BIT_XOR:
        return a ^ b;
    default:
        return shift(self, op, a, b);
    }
}

static double real_remainder(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double real_power(Lowering *self, double a, double b) {
    double result = pow(a, b);
    if (!isfinite(result) && isfinite(a) && isfinite(b)) {
        tl_refuse(self, "this power is not a finite real number");
    }
    return result;
}

static double of_reals(Lowering *self, AstOperator op, Object left, Object right) {
    double a = tl_as_real(left);
    double b = tl_as_real(right);
    switch (op) {
    case AST_ADD:
        return a + b;
    case AST_SUBTRACT:
        return a - b;
    case AST_MULTIPLY:
        return a * b;
    case AST_DIVIDE:
        return a / b;
    case AST_FLOOR_DIVIDE:
        return round((a - real_remainder(a, b)) / b);
    case AST_MODULO:
        return real_remainder(a, b);
    case AST_POWER:
        return real_power(self, a, b);
    default:
        tl_refuse_operands(self, op, left, right);
    }
}

static Object of_numbers(Lowering *self, AstOperator op, Object a, Object b) {
    bool divides = op == AST_DIVIDE || op == AST_FLOOR_DIVIDE || op == AST_MODULO;
    if (divides && tl_as_real(b) == 0) {
        tl_refuse(self, "a division by zero");
    }
    if (!tl_is_whole(a) || !tl_is_whole(b) || op == AST_DIVIDE || op == AST_MATMUL ||
        (op == AST_POWER && b.integer < 0)) {
        return tl_real(of_reals(self, op, a, b));
    }
    Integer result = of_integers(self, op, a.integer, b.integer);
    check_magnitude(self, (double)result);
    bool stays_bool = a.kind == OBJECT_BOOL && b.kind == OBJECT_BOOL && op >= AST_BIT_AND;
    return stays_bool ? tl_bool(result != 0) : tl_integer(result);
}

static void append_all(Lowering *self, ObjectList *list, Object tuple) {
    for (int32_t index = 0; index < tuple.count; index++) {
        tl_append(self, list, tuple.items[index]);
    }
}

static Object of_sequences(Lowering *self, AstOperator op, Object a, Object b) {
    ObjectList list = {0};
    if (op == AST_ADD && a.kind == OBJECT_STRING && b.kind == OBJECT_STRING) {
        return tl_string(tl_format(self, "%s%s", a.text, b.text));
    }
    if (op == AST_MULTIPLY && tl_is_whole(a) && b.kind == OBJECT_TUPLE) {
        return of_sequences(self, op, b, a);
    }
    if (op == AST_ADD && a.kind == OBJECT_TUPLE && b.kind == OBJECT_TUPLE) {
        append_all(self, &list, a);
        append_all(self, &list, b);
    } else if (op == AST_MULTIPLY && a.kind == OBJECT_TUPLE && tl_is_whole(b)) {
        for (Integer copy = 0; copy < b.integer && a.count > 0; copy++) {
            append_all(self, &list, a);
        }
    } else {
        tl_refuse_operands(self, op, a, b);
    }
    return tl_collect(self, OBJECT_TUPLE, list.items, list.count);
}

static bool is_less(Lowering *self, AstOperator op, Object a, Object b) {
    if (tl_is_whole(a) && tl_is_whole(b)) {
        return a.integer < b.integer;
    }
    if (tl_is_number(a) && tl_is_number(b)) {
        return tl_as_real(a) < tl_as_real(b);
    }
    if (a.kind != OBJECT_TUPLE || b.kind != OBJECT_TUPLE) {
        tl_refuse_operands(self, op, a, b);
    }
    for (int32_t index = 0; index < a.count && index < b.count; index++) {
        tl_spend(self, 1);
        if (!tl_equal(self, a.items[index], b.items[index])) {
            return is_less(self, op, a.items[index], b.items[index]);
        }
    }
    return a.count < b.count;
}

static bool contains(Lowering *self, Object whole, Object part) {
    if (whole.kind == OBJECT_STRING && part.kind == OBJECT_STRING) {
        tl_spend(self, (int64_t)strlen(whole.text) / 64);
        return strstr(whole.text, part.text) != NULL;
    }
    Object items = tl_iterate(self, whole);
    tl_spend(self, items.count);
    bool is_found = false;
    for (int32_t index = 0; index < items.count && !is_found; index++) {
        if (part.kind == OBJECT_TENSOR || items.items[index].kind == OBJECT_TENSOR) {
            tl_refuse(self, "`in` takes constants alone");
        }
        check_known(self, items.items[index]);
        is_found = tl_equal(self, items.items[index], part);
    }
    return is_found;
}

static bool holds(Lowering *self, AstOperator op, Object a, Object b) {
    switch (op) {
    case AST_EQUAL:
    case AST_NOT_EQUAL:
        return tl_equal(self, a, b) == (op == AST_EQUAL);
    case AST_IS:
    case AST_IS_NOT:
        return tl_identical(self, a, b) == (op == AST_IS);
    case AST_IN:
    case AST_NOT_IN:
        return contains(self, b, a) == (op == AST_IN);
    case AST_LESS:
    case AST_LESS_EQUAL:
        return is_less(self, op, a, b) || (op == AST_LESS_EQUAL && tl_equal(self, a, b));
    default:
        return is_less(self, op, b, a) || (op == AST_GREATER_EQUAL && tl_equal(self, a, b));
    }
}

Object tl_python_binary(Lowering *self, AstOperator op, Object a, Object b) {
    check_known(self, a);
    check_known(self, b);
    if (op >= AST_EQUAL) {
        return tl_bool(holds(self, op, a, b));
    }
    return tl_is_number(a) && tl_is_number(b) ? of_numbers(self, op, a, b)
                                              : of_sequences(self, op, a, b);
}

Object tl_python_unary(Lowering *self, AstOperator op, Object x) {
    if (op == AST_NOT) {
        return tl_bool(!tl_is_true(self, x));
    }
    if (x.kind == OBJECT_REAL && op != AST_INVERT) {
        return tl_real(op == AST_MINUS ? -x.real : x.real);
    }
    if (!tl_is_whole(x)) {
        tl_refuse(self, "`%s` does not take %s", ast_operator_text(op), tl_describe(self, x));
    }
    if (op == AST_INVERT) {
        return tl_integer(~x.integer);
    }
    return tl_integer(op == AST_MINUS ? -x.integer : x.integer);
}
