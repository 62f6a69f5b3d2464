// Writes a custom kernel as a statement for each element that a thread holds.
//
// Elementwise values are computed when they are asked for, and in the spread that is asked for.
// Their statements go to the scope that defines them, so one that a loop does not change lands
// before it.
#pragma once

#include "base/arena.h"
#include "device/cuda/custom/plan.h"

// Up to 16 bytes: `width` neighbours along an axis, from `first` on.
typedef struct {
    DType format;
    int axis;
    int32_t width;
    Place first;
} Vector;

// The vectors from which a block's elements are decoded.
typedef struct {
    Vector like;
    const char **words; // as the block's names, where a vector starts
} Encoding;

// A thread's part of a block.
typedef struct {
    Place bits;
    Spread spread;
    DType dtype;
    const char **names; // by place_number() among block_own_bits()
    Encoding *encoding;
} Block;

// A block's memory among what the program's threads share.
typedef struct {
    DType format;
    int32_t offsets[PLACE_BITS]; // what each bit of a place adds, in bytes and before the swizzle
    int minor_axis;
    int32_t row_bytes; // 16-byte chunks are swizzled within rows of this size
    int64_t bytes;
    int64_t start;
    const char *base; // `start`, or in a pipeline that of the stage at hand
} SharedTile;

typedef struct {
    int64_t start;
    int64_t end;
} SharedRange;

// A C block that is still open.
typedef struct Scope {
    Buffer text;
    int depth;
    Map blocks; // a value and a spread, to a place in the writer's `blocks`
    struct Scope *parent;
} Scope;

typedef struct {
    const Plan *plan;
    const TileKernel *kernel;
    Arena words;
    Scope *scope;   // where statements go
    Scope **scopes; // by region
    ARRAY(Block) blocks;
    int64_t name_count;

    SharedTile *staged; // by staging
    ARRAY(SharedRange) taken;
    int64_t shared_bytes;

    TileValue unfetched; // a pipelined loop whose round has yet to start its copies
    Buffer instructions; // the definitions of the wgmma forms that are used
    Map defined;
} Writer;

#define WORDS(writer, ...) arena_format(&(writer)->words, __VA_ARGS__)

PRINTF_LIKE(2) void write_line(Writer *writer, const char *format, ...);

// Declares a variable, and returns its name.
PRINTF_LIKE(3)
const char *write_variable(Writer *writer, const char *type, const char *format, ...);

// A scope's text joins its parent's when it is closed. `header` may be empty.
void writer_open(Writer *writer, Scope *scope, const char *header);
void writer_close(Writer *writer);

// Integers are held unsigned, so that they wrap around.
const char *held_type(DType dtype);

// The sum of weights[i] over the bits i that are set in the thread's number.
const char *thread_sum(Writer *writer, const int64_t weights[MOST_THREAD_BITS]);

// Whether this thread is the first of those that hold the same elements, and `condition` holds.
const char *owner_condition(Writer *writer, Spread spread, const char *condition);

// "if (it is the first) ", or nothing where all are.
const char *owner_prefix(Writer *writer, Spread spread);

// --- Blocks ---

Block block_create(Writer *writer, Place bits, Spread spread, DType dtype);

static inline Place block_own_bits(const Block *block) {
    return block->bits & ~spread_held(block->spread);
}

// Other bits of `place` than the thread's own are ignored.
static inline const char **block_at(const Block *block, Place place) {
    return &block->names[place_number(place, block_own_bits(block))];
}

// Says what a value is in the block's spread.
void writer_define(Writer *writer, TileValue value, Block block);
void writer_define_scalar(Writer *writer, TileValue value, const char *name);

// The names to assign to.
Block writer_variable(Writer *writer, TileValue variable);

// `spread` and `place` may be of a block to which the value broadcasts.
const char *writer_element(Writer *writer, TileValue value, Spread spread, Place place);
const char *writer_scalar(Writer *writer, TileValue value);
Block writer_block(Writer *writer, TileValue value, Spread spread);

// The same for one that is about to be encoded, which makes a rounding to that format needless.
Block writer_block_to_encode(Writer *writer, TileValue value, Spread spread, DType format);
