#include "tile/custom.h"

#include "base/memory.h"
#include "tile/builder.h"

static const char *const FUNCTION_NAMES[FUNCTION_COUNT] = {
    [FUNCTION_OR] = "or",
    [FUNCTION_XOR] = "xor",
    [FUNCTION_SHIFT_LEFT] = "shift_left",
    [FUNCTION_SHIFT_RIGHT] = "shift_right",
    [FUNCTION_SHIFT_RIGHT_UNSIGNED] = "shift_right_unsigned",
    [FUNCTION_QUOTIENT] = "quotient",
    [FUNCTION_REMAINDER] = "remainder",
    [FUNCTION_QUOTIENT_UNSIGNED] = "quotient_unsigned",
    [FUNCTION_REMAINDER_UNSIGNED] = "remainder_unsigned",
    [FUNCTION_MULTIPLY_HIGH_UNSIGNED] = "multiply_high_unsigned",
    [FUNCTION_LESS_OR_EQUAL] = "less_or_equal",
    [FUNCTION_BITCAST] = "bitcast",
    [FUNCTION_DIVIDE_EXACTLY] = "divide_exactly",
    [FUNCTION_SQRT_EXACTLY] = "sqrt_exactly",
    [FUNCTION_FMA] = "fma",
    [FUNCTION_FMOD] = "fmod",
    [FUNCTION_FLOOR] = "floor",
    [FUNCTION_CEIL] = "ceil",
    [FUNCTION_TRUNC] = "trunc",
    [FUNCTION_RINT] = "rint",
    [FUNCTION_ROUND] = "round",
    [FUNCTION_EXP2] = "exp2",
    [FUNCTION_EXPM1] = "expm1",
    [FUNCTION_LOG2] = "log2",
    [FUNCTION_LOG10] = "log10",
    [FUNCTION_LOG1P] = "log1p",
    [FUNCTION_POW] = "pow",
    [FUNCTION_ERF] = "erf",
    [FUNCTION_TAN] = "tan",
    [FUNCTION_ASIN] = "asin",
    [FUNCTION_ACOS] = "acos",
    [FUNCTION_ATAN] = "atan",
    [FUNCTION_ATAN2] = "atan2",
    [FUNCTION_SINH] = "sinh",
    [FUNCTION_COSH] = "cosh",
};

TileKernel tile_custom_create(void) {
    return tile_kernel_create((TileLayout){{0}});
}

const char *tile_function_name(TileFunction function) {
    return FUNCTION_NAMES[function];
}

// An instruction of the type and shape of its first operand.
static TileInstruction like(const TileKernel *kernel, TileCode code, TileValue x) {
    return tile_over(kernel, code, tile_at(kernel, x)->dtype, x, 0, 0);
}

TileValue tile_constant(TileKernel *kernel, DType dtype, double real) {
    if (dtype == DTYPE_F32) {
        return tile_real(kernel, real);
    }
    return tile_add_pure(kernel,
                         (TileInstruction){TILE_CONSTANT, dtype, TILE_SCALAR, .real = real});
}

static DType function_type(TileFunction function, DType operand) {
    static const DType SAME_BITS[DTYPE_COUNT] = {
        [DTYPE_F32] = DTYPE_I32,
        [DTYPE_I32] = DTYPE_F32,
        [DTYPE_F64] = DTYPE_I64,
        [DTYPE_I64] = DTYPE_F64,
    };
    if (function == FUNCTION_BITCAST) {
        return SAME_BITS[operand];
    }
    return function == FUNCTION_LESS_OR_EQUAL ? DTYPE_BOOL : operand;
}

TileValue tile_function(TileKernel *kernel, TileFunction function, TileValue a, TileValue b,
                        TileValue c) {
    DType dtype = function_type(function, tile_at(kernel, a)->dtype);
    TileInstruction instruction = tile_over(kernel, TILE_FUNCTION, dtype, a, b, c);
    instruction.function = function;
    return tile_add_pure(kernel, instruction);
}

TileValue tile_hint(TileKernel *kernel, TileValue x, TileHint hint, int axis, int64_t amount) {
    TileInstruction instruction = like(kernel, TILE_HINT, x);
    instruction.function = hint;
    instruction.axis = axis;
    instruction.integer = amount;
    return tile_add_pure(kernel, instruction);
}

bool tile_match_axes(TileShape from, TileShape to, int sources[TILE_RANK]) {
    int next[2] = {0, 0}; // where to look for an axis of extent 1, and for a longer one
    for (int axis = 0; axis < TILE_RANK; axis++) {
        bool is_long = to.extent[axis] > 1;
        while (next[is_long] < TILE_RANK && (from.extent[next[is_long]] > 1) != is_long) {
            next[is_long]++;
        }
        if (next[is_long] == TILE_RANK || from.extent[next[is_long]] != to.extent[axis]) {
            return false;
        }
        sources[axis] = next[is_long]++;
    }
    return true;
}

TileValue tile_reshape(TileKernel *kernel, TileValue x, TileShape shape) {
    int sources[TILE_RANK];
    if (tile_match_axes(tile_at(kernel, x)->shape, shape, sources)) {
        return tile_permute(kernel, x, sources);
    }
    TileInstruction instruction = like(kernel, TILE_RESHAPE, x);
    instruction.shape = shape;
    return tile_add_pure(kernel, instruction);
}

static TileValue permute_source(TileKernel *kernel, TileValue permuted,
                                const int sources[TILE_RANK]) {
    const TileInstruction *inner = tile_at(kernel, permuted);
    int composed[TILE_RANK];
    for (int axis = 0; axis < TILE_RANK; axis++) {
        composed[axis] = tile_source_axis(inner, sources[axis]);
    }
    return tile_permute(kernel, inner->operands[0], composed);
}

TileValue tile_permute(TileKernel *kernel, TileValue x, const int sources[TILE_RANK]) {
    TileInstruction source = *tile_at(kernel, x);
    if (source.code == TILE_PERMUTE) {
        return permute_source(kernel, x, sources);
    }
    TileInstruction instruction = like(kernel, TILE_PERMUTE, x);
    int moved = -1;
    for (int axis = 0; axis < TILE_RANK; axis++) {
        instruction.shape.extent[axis] = source.shape.extent[sources[axis]];
        instruction.integer |= sources[axis] << (2 * axis);
        moved = sources[axis] != axis && instruction.shape.extent[axis] > 1 ? axis : moved;
    }
    if (moved < 0) {
        return x;
    }
    if (source.code == TILE_RANGE) {
        return tile_range(kernel, source.dtype, moved, instruction.shape.extent[moved]);
    }
    return tile_add_pure(kernel, instruction);
}

TileValue tile_take(TileKernel *kernel, TileValue x, TileValue indices, int axis) {
    TileInstruction instruction =
        tile_over(kernel, TILE_TAKE, tile_at(kernel, x)->dtype, x, indices, 0);
    instruction.shape.extent[axis] = tile_at(kernel, indices)->shape.extent[axis];
    instruction.axis = axis;
    return tile_add_pure(kernel, instruction);
}

TileValue tile_scan(TileKernel *kernel, Op op, TileValue x, int axis, bool from_end) {
    TileInstruction instruction = like(kernel, TILE_SCAN, x);
    if (instruction.shape.extent[axis] == 1) {
        return x;
    }
    instruction.op = op;
    instruction.axis = axis;
    instruction.integer = from_end;
    return tile_add_pure(kernel, instruction);
}

TileValue tile_dot(TileKernel *kernel, TileValue a, TileValue b, TileValue addend,
                   TilePrecision precision) {
    TileInstruction instruction = {
        TILE_DOT, tile_at(kernel, addend)->dtype, tile_at(kernel, a)->shape, {a, b, addend}};
    instruction.shape.extent[TILE_LAST_AXIS] = tile_at(kernel, b)->shape.extent[TILE_LAST_AXIS];
    instruction.function = precision;
    return tile_add_pure(kernel, instruction);
}

static TileInstruction accessing(const TileKernel *kernel, TileCode code, TileAccess access,
                                 TileValue value) {
    DType dtype = tile_access_value_type(access.dtype);
    TileInstruction instruction =
        tile_over(kernel, code, dtype, access.addresses, access.mask, value);
    instruction.integer = access.dtype;
    return instruction;
}

TileValue tile_load_at(TileKernel *kernel, TileAccess access) {
    return tile_add_pinned(kernel, accessing(kernel, TILE_LOAD_AT, access, 0));
}

void tile_store_at(TileKernel *kernel, TileAccess access, TileValue value) {
    tile_add_pinned(kernel, accessing(kernel, TILE_STORE_AT, access, value));
}

TileValue tile_atomic(TileKernel *kernel, TileAtomic atomic, TileAccess access, TileValue value,
                      TileValue expected, bool is_relaxed) {
    TileInstruction instruction = accessing(kernel, TILE_ATOMIC, access, value);
    instruction.shape = tile_widest(instruction.shape, tile_at(kernel, expected)->shape);
    instruction.operands[3] = expected;
    instruction.function = atomic;
    instruction.axis = is_relaxed;
    return tile_add_pinned(kernel, instruction);
}

static TileInstruction statement(TileCode code, TileValue condition) {
    return (TileInstruction){code, DTYPE_BOOL, TILE_SCALAR, {condition}};
}

void tile_barrier(TileKernel *kernel) {
    tile_add_pinned(kernel, statement(TILE_BARRIER, 0));
}

void tile_if(TileKernel *kernel, TileValue condition) {
    tile_open(kernel, statement(TILE_IF, condition));
}

void tile_loop(TileKernel *kernel) {
    tile_open(kernel, statement(TILE_LOOP, 0));
}

void tile_break(TileKernel *kernel, TileValue condition) {
    tile_add_pinned(kernel, statement(TILE_BREAK, condition));
}

void tile_return(TileKernel *kernel) {
    tile_add_pinned(kernel, statement(TILE_RETURN, 0));
}

bool tile_is_pure(TileCode code) {
    return code <= TILE_REDUCE || (code >= TILE_FUNCTION && code <= TILE_DOT);
}

bool tile_is_elementwise(TileCode code) {
    return (code >= TILE_POINTWISE && code < TILE_REDUCE) || code == TILE_FUNCTION ||
           code == TILE_HINT;
}

bool tile_has_body(TileCode code) {
    return code == TILE_FOR || code == TILE_IF || code == TILE_LOOP;
}

bool tile_is_zero(const TileKernel *kernel, TileValue value) {
    const TileInstruction *instruction = tile_at(kernel, value);
    if (instruction->code == TILE_POINTWISE && instruction->op == OP_COPY) {
        return tile_is_zero(kernel, instruction->operands[0]);
    }
    return instruction->code == TILE_CONSTANT && instruction->integer == 0 &&
           instruction->real == 0;
}

bool tile_contains(const TileKernel *kernel, TileCode code) {
    bool has = false;
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        has |= tile_at(kernel, value)->code == code;
    }
    return has;
}

int32_t *tile_count_uses(const TileKernel *kernel) {
    int32_t *uses = NEW_ARRAY(int32_t, kernel->instructions.count);
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        const TileInstruction *instruction = tile_at(kernel, value);
        for (int operand = 0; operand < COUNT_OF(instruction->operands); operand++) {
            uses[instruction->operands[operand]]++;
        }
    }
    return uses;
}
