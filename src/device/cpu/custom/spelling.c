#include "device/cpu/custom/spelling.h"

#include <inttypes.h>
#include <math.h>

const char *spell_type(DType dtype) {
    return dtype == DTYPE_BOOL ? "flag" : dtype_name(dtype);
}

const char *spell_memory_type(DType dtype) {
    return dtype == DTYPE_BOOL ? "byte" : dtype_name(dtype);
}

static const char *spell_integer(Arena *arena, DType dtype, int64_t integer) {
    if (dtype == DTYPE_BOOL) {
        return integer != 0 ? "YES" : "NO";
    }
    if (integer == INT64_MIN) {
        return spell_identity(OP_MAXIMUM, DTYPE_I64);
    }
    return arena_format(arena, "%" PRId64, dtype == DTYPE_I32 ? (int32_t)integer : integer);
}

const char *spell_constant(Arena *arena, const TileInstruction *constant) {
    double real = constant->real;
    if (!dtype_is_float(constant->dtype)) {
        return spell_integer(arena, constant->dtype, constant->integer);
    }
    if (isfinite(real)) {
        return arena_format(arena, "%a", real);
    }
    return arena_format(arena, "%s%s", signbit(real) ? "-" : "",
                        isnan(real) ? "NOT_A_NUMBER" : "INFINITE");
}

const char *spell_combination(Op op) {
    if (op == OP_MAXIMUM || op == OP_MINIMUM) {
        return op == OP_MAXIMUM ? "larger" : "smaller";
    }
    return op_info(op)->name;
}

const char *spell_identity(Op op, DType dtype) {
    if (op == OP_ADD) {
        return "0";
    }
    if (dtype_is_float(dtype)) {
        return "NOT_A_NUMBER";
    }
    if (dtype == DTYPE_I32) {
        return op == OP_MAXIMUM ? "-__INT_MAX__ - 1" : "__INT_MAX__";
    }
    return op == OP_MAXIMUM ? "-__LONG_LONG_MAX__ - 1" : "__LONG_LONG_MAX__";
}

typedef struct {
    Arena *arena;
    const TileInstruction *instruction;
    const char *const *operands;
    DType dtype;   // of the operands
    const char *v; // what follows the names of types
} Application;

static int operand_count(const Application *application) {
    const TileValue *operands = application->instruction->operands;
    return 1 + (operands[1] != 0) + (operands[2] != 0);
}

static const char *call_with(const Application *application, const char *function,
                             const char *const *operands) {
    const char *list = operands[0];
    for (int index = 1; index < operand_count(application); index++) {
        list = arena_format(application->arena, "%s, %s", list, operands[index]);
    }
    return arena_format(application->arena, "%s(%s)", function, list);
}

static const char *typed(const Application *application, const char *name, const char *v) {
    return arena_format(application->arena, "%s_%s%s", name, spell_type(application->dtype), v);
}

// Of a function that the preludes have for vectors too.
static const char *call(const Application *application, const char *name) {
    return call_with(application, typed(application, name, application->v), application->operands);
}

static const char *call_by_lane(const Application *application, const char *function) {
    const char *const *operands = application->operands;
    if (*application->v == '\0') {
        return call_with(application, function, operands);
    }
    int count = operand_count(application);
    return arena_format(application->arena, "BY_LANE(%s, %s, %s, %s, %s)",
                        spell_type(application->dtype),
                        call_with(application, function, (const char *[]){"a", "b", "c"}),
                        operands[0], operands[1 % count], operands[2 % count]);
}

static const char *call_math_library(const Application *application, const char *name) {
    return call_by_lane(application, arena_format(application->arena, "__builtin_%s%s", name,
                                                  application->dtype == DTYPE_F32 ? "f" : ""));
}

// The preludes have these for f32 alone.
static const char *call_renamed(const Application *application, const char *for_f32,
                                const char *name) {
    return application->dtype == DTYPE_F32 ? call(application, for_f32)
                                           : call_math_library(application, name);
}

static const char *call_real(const Application *application, const char *name) {
    return call_renamed(application, name, name);
}

static const char *infix(const Application *application, const char *sign) {
    return arena_format(application->arena, "%s %s %s", application->operands[0], sign,
                        application->operands[1]);
}

static const char *spell_cast(const Application *application) {
    DType to = application->instruction->dtype;
    const char *x = application->operands[0];
    const char *from = spell_type(application->dtype);
    if (to == DTYPE_BOOL) {
        return arena_format(application->arena, "~is_equal_%s%s(%s, (%s%s){0})", from,
                            application->v, x, from, application->v);
    }
    return arena_format(application->arena, "%s(%s%s, %s)",
                        *application->v ? "CAST_VECTOR" : "CAST", spell_type(to), application->v,
                        x);
}

static const char *spell_pointwise(const Application *application) {
    Op op = application->instruction->op;
    switch (op) {
    case OP_CAST:
        return spell_cast(application);
    case OP_AND:
        return infix(application, "&");
    case OP_LOG:
    case OP_SQRT:
    case OP_TANH:
        return call_real(application, op_info(op)->name);
    case OP_EQUAL:
        return call(application, "is_equal");
    case OP_LESS:
        return call(application, "is_less");
    case OP_EXP:
        return call_renamed(application, "natural_exp", "exp");
    case OP_SIN:
        return call_renamed(application, "sine", "sin");
    case OP_COS:
        return call_renamed(application, "cosine", "cos");
    case OP_RSQRT:
    case OP_SIGMOID:
        return application->dtype == DTYPE_F32
                   ? call(application, op_info(op)->name)
                   : call_by_lane(application, typed(application, op_info(op)->name, ""));
    default:
        return call(application, spell_combination(op));
    }
}

static const char *spell_division(const Application *application, const TileInstruction *divisor) {
    TileFunction function = application->instruction->function;
    const char *name = tile_function_name(function);
    if (function == FUNCTION_QUOTIENT || function == FUNCTION_REMAINDER) {
        // The compiler multiplies instead.
        if (divisor->code == TILE_CONSTANT && divisor->integer > 0) {
            return infix(application, function == FUNCTION_QUOTIENT ? "/" : "%");
        }
        if (application->dtype == DTYPE_I32) {
            return call(application, name);
        }
    }
    return call_by_lane(application, typed(application, name, ""));
}

static const char *spell_function(const Application *application, const TileKernel *kernel) {
    const TileInstruction *instruction = application->instruction;
    const char *name = tile_function_name(instruction->function);
    switch (instruction->function) {
    case FUNCTION_OR:
        return infix(application, "|");
    case FUNCTION_XOR:
        return infix(application, "^");
    case FUNCTION_DIVIDE_EXACTLY:
        return infix(application, "/");
    case FUNCTION_SHIFT_LEFT:
    case FUNCTION_SHIFT_RIGHT:
    case FUNCTION_SHIFT_RIGHT_UNSIGNED:
        return call(application, name);
    case FUNCTION_LESS_OR_EQUAL:
        return call(application, "is_less_or_equal");
    case FUNCTION_QUOTIENT:
    case FUNCTION_REMAINDER:
    case FUNCTION_QUOTIENT_UNSIGNED:
    case FUNCTION_REMAINDER_UNSIGNED:
        return spell_division(application, tile_at(kernel, instruction->operands[1]));
    case FUNCTION_MULTIPLY_HIGH_UNSIGNED:
        return application->dtype == DTYPE_I32
                   ? call(application, name)
                   : call_by_lane(application, typed(application, name, ""));
    case FUNCTION_BITCAST:
        return arena_format(application->arena, "BITCAST(%s%s, %s)", spell_type(instruction->dtype),
                            application->v, application->operands[0]);
    case FUNCTION_SQRT_EXACTLY:
        return call_real(application, "sqrt");
    case FUNCTION_FMA:
    case FUNCTION_FLOOR:
    case FUNCTION_CEIL:
    case FUNCTION_TRUNC:
    case FUNCTION_RINT:
    case FUNCTION_EXP2:
    case FUNCTION_LOG2:
    case FUNCTION_LOG1P:
    case FUNCTION_ERF:
        return call_real(application, name);
    default:
        return call_math_library(application, name);
    }
}

const char *spell_elementwise(Arena *arena, const TileKernel *kernel, TileValue value,
                              const char *const operands[3], bool is_vector) {
    const TileInstruction *instruction = tile_at(kernel, value);
    bool is_selection = instruction->code == TILE_POINTWISE && instruction->op == OP_SELECT;
    DType dtype = tile_at(kernel, instruction->operands[is_selection])->dtype;
    Application application = {arena, instruction, operands, dtype, is_vector ? "v" : ""};
    switch (instruction->code) {
    case TILE_POINTWISE:
        return spell_pointwise(&application);
    case TILE_FUNCTION:
        return spell_function(&application, kernel);
    case TILE_ROUND:
        return call(&application,
                    arena_format(arena, "round_to_%s", dtype_name((DType)instruction->integer)));
    case TILE_ENCODE:
    case TILE_DECODE:
        return arena_format(arena, "%s_%s%s(%s)",
                            instruction->code == TILE_ENCODE ? "encode" : "decode",
                            dtype_name((DType)instruction->integer), application.v, operands[0]);
    default:
        return arena_format(arena, "%s %s %" PRId64, operands[0],
                            instruction->code == TILE_QUOTIENT ? "/" : "%", instruction->integer);
    }
}
