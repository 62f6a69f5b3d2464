// The kernel IR. A kernel is one program, launched many times; a program computes on blocks of
// fixed shape, which it loads and stores through blocks of offsets.
//
// The fuser's kernels spread all their blocks over the threads in one way, which is their layout.
// Custom kernels, which users write, leave that to the device, and have more instructions: see
// custom.h.
//
// Operands broadcast along axes of extent 1. Values are f32, f64, i32, i64 or bool; narrower types
// exist only in memory, and a code is held as its byte's number. The builder makes equal pure
// instructions one, and places each in the outermost loop that has its operands, so a front end can
// ask for a value wherever it needs it.
#pragma once

#include "base/array.h"
#include "base/dtype.h"
#include "base/map.h"
#include "graph/op.h"

#define TILE_RANK 3
#define TILE_LAST_AXIS (TILE_RANK - 1)

typedef int32_t TileValue; // an instruction's number; 0 is no value, and as a mask, all true

// Along each axis, a block has extent 1 or a multiple of what the layout covers at once.
typedef struct {
    int32_t extent[TILE_RANK];
} TileShape;

#define TILE_SCALAR ((TileShape){{1, 1, 1}})

// How blocks are spread: each thread holds pieces of `lanes` neighbours along the last axis.
// All counts are powers of two. Threads are numbered with the last axis running fastest.
typedef struct {
    int32_t threads[TILE_RANK];
    int32_t lanes;
    int32_t blocks; // the thread blocks that share the threads: 1, or a cluster along the last axis
} TileLayout;

typedef enum {
    TILE_NONE,
    TILE_CONSTANT,
    TILE_ARGUMENT,   // an integer parameter
    TILE_PROGRAM_ID, // along `axis` of the grid, from 0
    TILE_RANGE,      // 0, 1, 2, … along `axis`
    TILE_POINTWISE,  // `op`; OP_COPY broadcasts, and OP_CAST converts between numbers
    TILE_ROUND,      // to the nearest number of the DType `integer`
    TILE_ENCODE,     // as a code of the DType `integer`
    TILE_DECODE,
    TILE_QUOTIENT, // of an integer that is not negative, by `integer`
    TILE_REMAINDER,
    // Those above need neither memory nor other threads.
    TILE_REDUCE,    // `op` along `axis`
    TILE_MERGE,     // `op` over the threads, of a scalar that differs among them
    TILE_TRANSPOSE, // of a square block of codes, on a GPU
    TILE_PREFETCH,  // (offsets, mask); a hint that these will be loaded
    TILE_LOAD,      // (offsets, mask); zero where the mask is false
    TILE_STORE,     // (offsets, mask, value); the parameter's type must hold the value exactly
    TILE_VARIABLE,  // (initial value); carries a value around loops
    TILE_READ,      // (variable)
    TILE_ASSIGN,    // (variable, value)
    TILE_FOLD,      // (variable, value, mask); `op` of a scalar and all that the thread holds
    TILE_FOR,       // (start, end), in steps of `integer`; its value is the counter
    // Custom kernels alone have the rest. The builders in custom.h describe them.
    TILE_FUNCTION, // `function` of its operands
    TILE_HINT,     // (x); the TileHint `function` holds of x with `integer`, along `axis`
    TILE_RESHAPE,  // (x)
    TILE_PERMUTE,  // (x); see tile_source_axis()
    TILE_TAKE,     // (x, indices), along `axis`
    TILE_SCAN,     // (x); `op` along `axis`, from its end if `integer`
    TILE_DOT,      // (a, b, addend), in the TilePrecision `function`
    TILE_LOAD_AT,  // (addresses, mask), of the DType `integer`
    TILE_STORE_AT, // (addresses, mask, value), likewise
    TILE_ATOMIC,   // (addresses, mask, value, expected), likewise; the TileAtomic `function`
    TILE_BARRIER,
    TILE_IF,    // (condition); its region is the body
    TILE_LOOP,  // its region repeats until a TILE_BREAK
    TILE_BREAK, // (condition)
    TILE_RETURN,
} TileCode;

typedef struct {
    TileCode code;
    DType dtype;
    TileShape shape;
    TileValue operands[4];
    Op op;
    int32_t axis;
    int32_t parameter;
    int32_t function;
    int32_t region; // where its value exists; for a loop or an `if`, the body
    int64_t integer;
    double real;
} TileInstruction;

typedef enum {
    PARAMETER_INTEGER,
    PARAMETER_INPUT,   // memory that is read before anything overlapping it is stored
    PARAMETER_OUTPUT,  // memory that is stored to, and may be read back
    PARAMETER_PRODUCT, // in a matmul's epilogue, the block of the product
} ParameterKind;

typedef struct {
    ParameterKind kind;
    DType dtype;
    int32_t alignment; // of the pointer, in elements; of an integer, a power of two that divides it
} TileParameter;

// The body of a loop or an `if`, or the whole program.
typedef struct {
    Int32Array instructions;
    TileValue owner;
    int32_t parent;
    int32_t depth;
} TileRegion;

typedef struct {
    TileLayout layout;
    ARRAY(TileParameter) parameters;
    ARRAY(TileInstruction) instructions;
    ARRAY(TileRegion) regions; // region 0 is the program
    int32_t open_region;
    Map pure_instructions;
} TileKernel;

TileKernel tile_kernel_create(TileLayout layout);
void tile_kernel_free(TileKernel *kernel);

// The pointer lasts until the next instruction is added.
static inline const TileInstruction *tile_at(const TileKernel *kernel, TileValue value) {
    return &kernel->instructions.items[value];
}

int32_t tile_thread_count(const TileLayout *layout);

static inline int64_t tile_shape_size(TileShape shape) {
    return (int64_t)shape.extent[0] * shape.extent[1] * shape.extent[2];
}

static inline bool tile_is_scalar(const TileKernel *kernel, TileValue value) {
    return tile_shape_size(tile_at(kernel, value)->shape) == 1;
}

static inline bool tile_same_shape(TileShape a, TileShape b) {
    return a.extent[0] == b.extent[0] && a.extent[1] == b.extent[1] && a.extent[2] == b.extent[2];
}

// The least shape to which both broadcast.
TileShape tile_widest(TileShape a, TileShape b);

// The least shape to which all of the kernel's blocks broadcast.
TileShape tile_largest_shape(const TileKernel *kernel);

// Whether it needs the part of a prelude that has the 8-bit formats.
bool tile_has_codes(const TileKernel *kernel);

// The type in which values of a memory type are held.
DType tile_value_type(DType dtype);

int32_t tile_parameter(TileKernel *kernel, TileParameter parameter);
TileValue tile_argument(TileKernel *kernel, DType dtype, int32_t parameter);
TileValue tile_program_id(TileKernel *kernel, DType dtype, int axis);
TileValue tile_integer(TileKernel *kernel, DType dtype, int64_t integer);
TileValue tile_real(TileKernel *kernel, double real);
TileValue tile_range(TileKernel *kernel, DType dtype, int axis, int32_t extent);

// Unused operands are 0.
TileValue tile_pointwise(TileKernel *kernel, Op op, TileValue a, TileValue b, TileValue c);
TileValue tile_binary(TileKernel *kernel, Op op, TileValue a, TileValue b);
TileValue tile_cast(TileKernel *kernel, TileValue x, DType dtype);
TileValue tile_round(TileKernel *kernel, TileValue x); // to bf16
// In a custom kernel, `format` may also be f16, e4m3 or e5m2; and for the next two, bf16 or f16.
TileValue tile_round_to(TileKernel *kernel, TileValue x, DType format);
TileValue tile_encode(TileKernel *kernel, TileValue x, DType format);
TileValue tile_decode(TileKernel *kernel, TileValue codes, DType format);
TileValue tile_broadcast(TileKernel *kernel, TileValue x, TileShape shape);

// Both masks; either may be 0.
TileValue tile_both(TileKernel *kernel, TileValue a, TileValue b);

// Integer arithmetic with a constant.
TileValue tile_shift(TileKernel *kernel, TileValue x, int64_t addend);
TileValue tile_scale(TileKernel *kernel, TileValue x, int64_t factor);
TileValue tile_quotient(TileKernel *kernel, TileValue x, int64_t divisor);
TileValue tile_remainder(TileKernel *kernel, TileValue x, int64_t divisor);

// OP_ADD or OP_MAXIMUM of f32; in a custom kernel also OP_MINIMUM, and of any type but bool. The
// order of the sum depends on the shape and the layout alone.
TileValue tile_reduce(TileKernel *kernel, Op op, TileValue x, int axis);

// A reduction of whole blocks that takes one register: each thread folds its elements into a scalar
// variable, and at the end the threads merge those.
void tile_fold(TileKernel *kernel, Op op, TileValue variable, TileValue x, TileValue mask);
TileValue tile_merge(TileKernel *kernel, Op op, TileValue folded);

// Swaps the last two axes.
TileValue tile_transpose(TileKernel *kernel, TileValue codes);

TileValue tile_load(TileKernel *kernel, int32_t parameter, TileValue offsets, TileValue mask);
void tile_store(TileKernel *kernel, int32_t parameter, TileValue offsets, TileValue mask,
                TileValue value);

TileValue tile_variable(TileKernel *kernel, TileValue initial, TileShape shape);
TileValue tile_read(TileKernel *kernel, TileValue variable);
void tile_assign(TileKernel *kernel, TileValue variable, TileValue value);

// Opens a loop over scalars, which all threads run together, and returns its counter. The step is
// positive.
TileValue tile_for(TileKernel *kernel, TileValue start, TileValue end, int64_t step);

// Closes the innermost loop or `if`.
void tile_end(TileKernel *kernel);
