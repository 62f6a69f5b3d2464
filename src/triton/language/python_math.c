// Python's `math`, of constants, and Triton's helpers of that kind.

#include <math.h>

#include "base/memory.h"
#include "triton/language/builtin.h"

static const struct {
    const char *name;
    double (*function)(double);
} REAL_FUNCTIONS[] = {
    {"math.exp", exp},   {"math.exp2", exp2},   {"math.expm1", expm1}, {"math.log", log},
    {"math.log2", log2}, {"math.log10", log10}, {"math.log1p", log1p}, {"math.sqrt", sqrt},
    {"math.sin", sin},   {"math.cos", cos},     {"math.tan", tan},     {"math.atan", atan},
    {"math.tanh", tanh}, {"math.erf", erf},     {"math.fabs", fabs},   {"math.floor", floor},
    {"math.ceil", ceil}, {"math.trunc", trunc},
};

static double real_argument(Lowering *self, const Call *call, int index) {
    if (!tl_is_number(call->arguments[index])) {
        tl_refuse_argument(self, call, index, "a constant number");
    }
    return tl_as_real(call->arguments[index]);
}

static Object of_real(Lowering *self, const Call *call) {
    double x = real_argument(self, call, 0);
    double result = NAN;
    for (int index = 0; index < COUNT_OF(REAL_FUNCTIONS); index++) {
        if (strcmp(REAL_FUNCTIONS[index].name, call->builtin->name) == 0) {
            result = REAL_FUNCTIONS[index].function(x);
        }
    }
    if (isfinite(x) && !isfinite(result)) {
        tl_refuse_argument(self, call, 0, "within its domain");
    }
    return tl_real(result);
}

static Object to_whole(Lowering *self, const Call *call) {
    Object x = call->arguments[0];
    return tl_truncate(self, tl_is_whole(x) ? x : of_real(self, call));
}

static Object logarithm(Lowering *self, const Call *call) {
    Object natural = of_real(self, call);
    if (!tl_has_argument(call, 1)) {
        return natural;
    }
    Call of_base = {call->builtin, {call->arguments[1]}};
    return tl_binary(self, AST_DIVIDE, natural, of_real(self, &of_base));
}

static Object power(Lowering *self, const Call *call) {
    Object base = tl_real(real_argument(self, call, 0));
    return tl_binary(self, AST_POWER, base, tl_real(real_argument(self, call, 1)));
}

// The variant compares its magnitude with infinity.
static Object classify(Lowering *self, const Call *call) {
    Object size = tl_real(fabs(real_argument(self, call, 0)));
    return tl_binary(self, (AstOperator)call->builtin->variant, size, tl_real(INFINITY));
}

static Object is_nan(Lowering *self, const Call *call) {
    return tl_bool(isnan(real_argument(self, call, 0)));
}

static Object common_divisor(Lowering *self, const Call *call) {
    Integer a = tl_integer_argument(self, call, 0);
    Integer b = tl_integer_argument(self, call, 1);
    while (b != 0) {
        Integer rest = a % b;
        a = b;
        b = rest;
    }
    return tl_integer(a < 0 ? -a : a);
}

static Object product(Lowering *self, const Call *call) {
    Object items = tl_iterate(self, call->arguments[0]);
    Object total = tl_integer(1);
    for (int32_t index = 0; index < items.count; index++) {
        tl_spend(self, 1);
        total = tl_binary(self, AST_MULTIPLY, total, items.items[index]);
    }
    return total;
}

static Object next_power_of_two(Lowering *self, const Call *call) {
    Integer least = tl_integer_argument(self, call, 0);
    Integer result = least > 0;
    while (result < least) {
        result *= 2;
    }
    return tl_truncate(self, tl_integer(result));
}

const Builtin TL_PYTHON_MATH[] = {
    {"math.exp", "x", of_real},
    {"math.exp2", "x", of_real},
    {"math.expm1", "x", of_real},
    {"math.log", "x base?", logarithm},
    {"math.log2", "x", of_real},
    {"math.log10", "x", of_real},
    {"math.log1p", "x", of_real},
    {"math.sqrt", "x", of_real},
    {"math.sin", "x", of_real},
    {"math.cos", "x", of_real},
    {"math.tan", "x", of_real},
    {"math.atan", "x", of_real},
    {"math.tanh", "x", of_real},
    {"math.erf", "x", of_real},
    {"math.fabs", "x", of_real},
    {"math.floor", "x", to_whole},
    {"math.ceil", "x", to_whole},
    {"math.trunc", "x", to_whole},
    {"math.pow", "x y", power},
    {"math.isinf", "x", classify, AST_EQUAL},
    {"math.isfinite", "x", classify, AST_LESS},
    {"math.isnan", "x", is_nan},
    {"math.gcd", "a b", common_divisor},
    {"math.prod", "iterable", product},
    {"triton.next_power_of_2", "n", next_power_of_two},
    {0},
};
