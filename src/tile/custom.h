// Builds custom kernels: those that users write, whose blocks have any shapes.
//
// - Every extent is a power of two, and the device chooses how each block is spread over threads.
// - Every parameter is a PARAMETER_INTEGER. Memory is reached through i64 addresses, in bytes.
// - Programs are numbered along axis 0 alone.
// - Integers wrap around. No operation traps: a division by zero, a shift past the width and a cast
//   of a float that does not fit give some number.
// - OP_MAXIMUM and OP_MINIMUM of a NaN and a number give the number. A multiplication may be
//   contracted with an addition, and on a GPU division, roots and OP_EXP are off by a few last
//   bits.
//
// Of tile.h they use the constants, arguments, ranges, reductions, variables and `for` loops; the
// pointwise ops from OP_COPY to OP_SELECT but for OP_STOP_GRADIENT and OP_QUOTIENT; and rounding,
// encoding and decoding. Operands of a pointwise op have one type, but for a selection's condition.
#pragma once

#include "tile/tile.h"

typedef enum {
    // Of integers; the first two also of bools.
    FUNCTION_OR,
    FUNCTION_XOR,
    FUNCTION_SHIFT_LEFT,
    FUNCTION_SHIFT_RIGHT,
    FUNCTION_SHIFT_RIGHT_UNSIGNED,
    FUNCTION_QUOTIENT,  // toward zero
    FUNCTION_REMAINDER, // with the dividend's sign
    FUNCTION_QUOTIENT_UNSIGNED,
    FUNCTION_REMAINDER_UNSIGNED,
    FUNCTION_MULTIPLY_HIGH_UNSIGNED,
    // Of integers and floats.
    FUNCTION_LESS_OR_EQUAL,
    FUNCTION_BITCAST, // between i32 and f32, or i64 and f64
    // Of floats.
    FUNCTION_DIVIDE_EXACTLY, // rounded to nearest, as is the next
    FUNCTION_SQRT_EXACTLY,
    // From here on, each has the name and the meaning that it has in C's math.h.
    FUNCTION_FMA,
    FUNCTION_FMOD,
    FUNCTION_FLOOR,
    FUNCTION_CEIL,
    FUNCTION_TRUNC,
    FUNCTION_RINT,
    FUNCTION_ROUND,
    FUNCTION_EXP2,
    FUNCTION_EXPM1,
    FUNCTION_LOG2,
    FUNCTION_LOG10,
    FUNCTION_LOG1P,
    FUNCTION_POW,
    FUNCTION_ERF,
    FUNCTION_TAN,
    FUNCTION_ASIN,
    FUNCTION_ACOS,
    FUNCTION_ATAN,
    FUNCTION_ATAN2,
    FUNCTION_SINH,
    FUNCTION_COSH,
    FUNCTION_COUNT,
} TileFunction;

// What a user promises of integers along an axis.
typedef enum {
    HINT_CONSECUTIVE, // in each aligned run of so many, they go up by one
    HINT_CONSTANT,    // in each aligned run of so many, they are equal
    HINT_MULTIPLE,    // the first of each run that goes up is a multiple of this; with no runs, all
} TileHint;

// A type that holds both factors of a dot exactly. Sums have the addend's type.
typedef enum {
    PRECISION_EXACT, // the values' own: f32 or f64
    PRECISION_TF32,  // f32, which a GPU may cut to 10 bits of fraction
    PRECISION_F16,
    PRECISION_BF16,
} TilePrecision;

typedef enum {
    ATOMIC_ADD, // also of f16, bf16, f32 and f64; the others are of i32 and i64 alone
    ATOMIC_MAXIMUM,
    ATOMIC_MINIMUM,
    ATOMIC_MAXIMUM_UNSIGNED,
    ATOMIC_MINIMUM_UNSIGNED,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_EXCHANGE,
    ATOMIC_COMPARE_EXCHANGE,
} TileAtomic;

// Memory of one type. Values of f16, bf16, e4m3 and e5m2 are the f32 that they stand for; those of
// i8 and i16 are i32, sign-extended when loaded and cut when stored.
typedef struct {
    DType dtype;
    TileValue addresses; // multiples of the type's size
    TileValue mask;      // or 0
} TileAccess;

// The type of the values that such memory gives and takes.
static inline DType tile_access_value_type(DType dtype) {
    return dtype_is_code(dtype) ? DTYPE_F32 : tile_value_type(dtype);
}

TileKernel tile_custom_create(void);

// In lower case, such as "shift_left" and "exp2".
const char *tile_function_name(TileFunction function);

TileValue tile_constant(TileKernel *kernel, DType dtype, double real); // f32 or f64

// Unused operands are 0.
TileValue tile_function(TileKernel *kernel, TileFunction function, TileValue a, TileValue b,
                        TileValue c);
TileValue tile_hint(TileKernel *kernel, TileValue x, TileHint hint, int axis, int64_t amount);

// Whether two shapes differ only in where their axes of extent 1 are. If so, `sources` is the
// permutation that leads from the one to the other.
bool tile_match_axes(TileShape from, TileShape to, int sources[TILE_RANK]);

// The same elements in the same order. A move of extents among axes becomes a TILE_PERMUTE.
TileValue tile_reshape(TileKernel *kernel, TileValue x, TileShape shape);

// Axis i of the result is axis sources[i] of x.
TileValue tile_permute(TileKernel *kernel, TileValue x, const int sources[TILE_RANK]);

static inline int tile_source_axis(const TileInstruction *permute, int axis) {
    return (int)(permute->integer >> (2 * axis)) & 3;
}

// The elements of x at the i32 `indices` along an axis, which are taken modulo its extent. Along
// the other axes the two broadcast.
TileValue tile_take(TileKernel *kernel, TileValue x, TileValue indices, int axis);

// Running totals of OP_ADD or OP_MULTIPLY, each with its own element.
TileValue tile_scan(TileKernel *kernel, Op op, TileValue x, int axis, bool from_end);

// addend + a [batch, m, k] × b [batch, k, n]. The addend may broadcast, and the factors may not.
TileValue tile_dot(TileKernel *kernel, TileValue a, TileValue b, TileValue addend,
                   TilePrecision precision);

// Zero where the mask is false.
TileValue tile_load_at(TileKernel *kernel, TileAccess access);

// The memory's type must hold a float exactly.
void tile_store_at(TileKernel *kernel, TileAccess access, TileValue value);

// Gives what was there, or zero where the mask is false. `expected` is 0 but for
// ATOMIC_COMPARE_EXCHANGE. Unless it is relaxed, it acquires and releases all of the program's
// accesses.
TileValue tile_atomic(TileKernel *kernel, TileAtomic atomic, TileAccess access, TileValue value,
                      TileValue expected, bool is_relaxed);

static inline bool tile_is_relaxed(const TileInstruction *atomic) {
    return atomic->axis != 0;
}

// All of the program's accesses so far come before all later ones.
void tile_barrier(TileKernel *kernel);

// Conditions are scalars. tile_end() closes the first two, after which the values that were made
// inside are gone: variables carry them out. An `else` is a second `if`.
void tile_if(TileKernel *kernel, TileValue condition);
void tile_loop(TileKernel *kernel);
void tile_break(TileKernel *kernel, TileValue condition); // stands directly in a tile_loop()
void tile_return(TileKernel *kernel);

// Whether a value is a function of its operands, and of nothing else.
bool tile_is_pure(TileCode code);

// Whether each element is a function of the same element of each operand.
bool tile_is_elementwise(TileCode code);

bool tile_has_body(TileCode code);

static inline bool tile_is_access(TileCode code) {
    return code == TILE_LOAD_AT || code == TILE_STORE_AT || code == TILE_ATOMIC;
}

// Whether it is the constant 0, or a broadcast of that.
bool tile_is_zero(const TileKernel *kernel, TileValue value);

// Whether the kernel has such an instruction.
bool tile_contains(const TileKernel *kernel, TileCode code);

// By value, how many operands name it. Release with free().
int32_t *tile_count_uses(const TileKernel *kernel);
