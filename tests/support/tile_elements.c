#include "support/tile_elements.h"

#include <math.h>

static Element integer(uint64_t value) {
    return (Element){.integer = (int64_t)value};
}

static Element real(double value) {
    return (Element){.real = value};
}

Element element_fit(DType dtype, Element element) {
    if (dtype_is_float(dtype)) {
        return real(dtype == DTYPE_F32 ? (float)element.real : element.real);
    }
    return integer(dtype == DTYPE_I32 ? (int32_t)element.integer : element.integer);
}

Element element_load(DType stored, const void *address) {
    if (stored == DTYPE_I64) {
        Element element = {0};
        memcpy(&element.integer, address, sizeof element.integer);
        return element;
    }
    double value = dtype_load(stored, address, 0);
    return dtype_is_float(stored) || dtype_is_code(stored) ? real(value) : integer((int64_t)value);
}

void element_store(DType stored, void *address, Element element) {
    if (dtype_is_float(stored) || dtype_is_code(stored)) {
        dtype_store(stored, address, 0, element.real);
    } else {
        memcpy(address, &element.integer, (size_t)dtype_size(stored));
    }
}

Element element_atomic(TileAtomic atomic, Element old, Element value, Element expected) {
    uint64_t a = old.integer;
    uint64_t b = value.integer;
    const Element RESULTS[] = {
        [ATOMIC_ADD] = {(int64_t)(a + b), old.real + value.real},
        [ATOMIC_MAXIMUM] = old.integer > value.integer ? old : value,
        [ATOMIC_MINIMUM] = old.integer < value.integer ? old : value,
        [ATOMIC_MAXIMUM_UNSIGNED] = a > b ? old : value,
        [ATOMIC_MINIMUM_UNSIGNED] = a < b ? old : value,
        [ATOMIC_AND] = integer(a & b),
        [ATOMIC_OR] = integer(a | b),
        [ATOMIC_XOR] = integer(a ^ b),
        [ATOMIC_EXCHANGE] = value,
        [ATOMIC_COMPARE_EXCHANGE] = old.integer == expected.integer ? value : old,
    };
    return RESULTS[atomic];
}

Element element_pointwise(Op op, DType dtype, const Element *operands) {
    Element a = operands[0];
    Element b = operands[1];
    uint64_t bits = a.integer;
    bool is_less = dtype_is_float(dtype) ? a.real < b.real : a.integer < b.integer;
    switch (op) {
    case OP_COPY:
        return a;
    case OP_NEGATE:
        return (Element){(int64_t)-bits, -a.real};
    case OP_ABS:
        return (Element){(int64_t)(a.integer < 0 ? -bits : bits), fabs(a.real)};
    case OP_ADD:
        return (Element){(int64_t)(bits + b.integer), a.real + b.real};
    case OP_SUBTRACT:
        return (Element){(int64_t)(bits - b.integer), a.real - b.real};
    case OP_MULTIPLY:
        return (Element){(int64_t)(bits * b.integer), a.real * b.real};
    case OP_MAXIMUM:
        return is_less || isnan(a.real) ? b : a;
    case OP_MINIMUM:
        return is_less || isnan(b.real) ? a : b;
    case OP_EQUAL:
        return integer(a.integer == b.integer && a.real == b.real);
    case OP_LESS:
        return integer(is_less);
    case OP_AND:
        return integer(bits & b.integer);
    case OP_SELECT:
        return a.integer ? b : operands[2];
    default:
        return real(op_info(op)->scalar((double[]){a.real, b.real}));
    }
}

static Element of_integers(TileFunction function, DType dtype, int64_t a, int64_t b) {
    int width = 8 * (int)dtype_size(dtype);
    uint64_t bare_a = dtype == DTYPE_I32 ? (uint32_t)a : (uint64_t)a;
    uint64_t bare_b = dtype == DTYPE_I32 ? (uint32_t)b : (uint64_t)b;
    switch (function) {
    case FUNCTION_OR:
        return integer(a | b);
    case FUNCTION_XOR:
        return integer(a ^ b);
    case FUNCTION_SHIFT_LEFT:
        return integer(bare_a << b);
    case FUNCTION_SHIFT_RIGHT:
        return integer(a >> b);
    case FUNCTION_SHIFT_RIGHT_UNSIGNED:
        return integer(bare_a >> b);
    case FUNCTION_QUOTIENT:
        return integer(b ? a / b : 0);
    case FUNCTION_REMAINDER:
        return integer(b ? a % b : 0);
    case FUNCTION_QUOTIENT_UNSIGNED:
        return integer(b ? bare_a / bare_b : 0);
    case FUNCTION_REMAINDER_UNSIGNED:
        return integer(b ? bare_a % bare_b : 0);
    default:
        return integer((uint64_t)((__uint128_t)bare_a * bare_b >> width));
    }
}

static Element of_reals(TileFunction function, double a, double b, double c) {
    static double (*const OF_ONE[FUNCTION_COUNT])(double) = {
        [FUNCTION_SQRT_EXACTLY] = sqrt, [FUNCTION_FLOOR] = floor, [FUNCTION_CEIL] = ceil,
        [FUNCTION_TRUNC] = trunc,       [FUNCTION_RINT] = rint,   [FUNCTION_ROUND] = round,
        [FUNCTION_EXP2] = exp2,         [FUNCTION_EXPM1] = expm1, [FUNCTION_LOG2] = log2,
        [FUNCTION_LOG10] = log10,       [FUNCTION_LOG1P] = log1p, [FUNCTION_ERF] = erf,
        [FUNCTION_TAN] = tan,           [FUNCTION_ASIN] = asin,   [FUNCTION_ACOS] = acos,
        [FUNCTION_ATAN] = atan,         [FUNCTION_SINH] = sinh,   [FUNCTION_COSH] = cosh,
    };
    switch (function) {
    case FUNCTION_DIVIDE_EXACTLY:
        return real(a / b);
    case FUNCTION_FMA:
        return real(fma(a, b, c));
    case FUNCTION_FMOD:
        return real(fmod(a, b));
    case FUNCTION_POW:
        return real(pow(a, b));
    case FUNCTION_ATAN2:
        return real(atan2(a, b));
    default:
        return real(OF_ONE[function](a));
    }
}

static Element reinterpret(DType from, DType to, Element element) {
    int64_t bits = 0;
    element_store(from, &bits, element);
    return element_load(to, &bits);
}

static Element of_function(const TileInstruction *instruction, DType dtype, const Element *x) {
    if (instruction->function == FUNCTION_LESS_OR_EQUAL) {
        return integer(x[0].integer <= x[1].integer && x[0].real <= x[1].real);
    }
    if (instruction->function == FUNCTION_BITCAST) {
        return reinterpret(dtype, instruction->dtype, x[0]);
    }
    return dtype_is_float(dtype)
               ? of_reals(instruction->function, x[0].real, x[1].real, x[2].real)
               : of_integers(instruction->function, dtype, x[0].integer, x[1].integer);
}

static Element cast(DType from, DType to, Element x) {
    if (to == DTYPE_BOOL) {
        return integer(x.integer != 0 || x.real != 0);
    }
    if (dtype_is_float(from) == dtype_is_float(to)) {
        return x;
    }
    return dtype_is_float(to) ? real((double)x.integer) : integer((int64_t)x.real);
}

Element element_apply(const TileInstruction *instruction, DType dtype, const Element *operands) {
    DType format = (DType)instruction->integer;
    switch (instruction->code) {
    case TILE_POINTWISE:
        return instruction->op == OP_CAST ? cast(dtype, instruction->dtype, operands[0])
                                          : element_pointwise(instruction->op, dtype, operands);
    case TILE_FUNCTION:
        return of_function(instruction, dtype, operands);
    case TILE_ROUND:
        return reinterpret(format, format, operands[0]);
    case TILE_ENCODE:
        return reinterpret(format, DTYPE_I32, operands[0]);
    case TILE_DECODE:
        return reinterpret(DTYPE_I32, format, operands[0]);
    default:
        return operands[0];
    }
}
