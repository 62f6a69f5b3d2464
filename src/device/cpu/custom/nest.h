// Writes the C of one step. In a nest, `i0`, `i1` and `i2` count along the axes. The innermost loop
// goes over the pieces of a row, and what is the same for all of them is computed before it.
//
// Masks that bound a row's indices split that loop. Its first part stays inside all of the bounds,
// and has no such masks.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "device/cpu/custom/plan.h"

typedef struct {
    Buffer *buffer;
    int depth;
} Lines;

// A line that starts with a closing brace or ends with an opening one changes the depth.
PRINTF_LIKE(2) void lines_add(Lines *lines, const char *format, ...);

// A value as a nest sees it.
typedef struct {
    TileValue value;
    // The nest's axis for each of the value's, or NO_AXIS where its extent is 1.
    int32_t loops[TILE_RANK];
} Use;

enum {
    NO_AXIS = -1
};

// Which of a value's elements are wanted.
typedef enum {
    PART_ORIGIN, // the first of the row, before its loop
    PART_FIRST,  // the first of the piece
    PART_PIECE,  // as a vector
} Part;

typedef struct {
    const LoopPlan *plan;
    const TileKernel *kernel;
    int32_t step;
    int axis;
    int32_t extent; // of a row
    int32_t width;  // the lanes of a piece that exist; the others hold anything
    Arena arena;
    Lines row;
    Lines piece;
    ARRAY(const char *) names;
    Map row_names; // from a use and a part to an index into `names`
    Map piece_names;
    ARRAY(Use) bounds;
    bool is_inside; // all of the bounds hold
} Nest;

void nest_write_scalars(const LoopPlan *plan, int32_t step, Lines *lines);
void nest_write(const LoopPlan *plan, int32_t index, Lines *lines);

// --- values.c ---

// A member, or another value whose axes are the nest's.
Use nest_use(const Nest *nest, TileValue value);
Use nest_operand(const Nest *nest, Use use, int operand);

// Along the row.
Run nest_run(const Nest *nest, Use use);
bool nest_varies(const Nest *nest, Use use);

// Whether its row is known before the loop over the pieces.
bool nest_is_settled(const Nest *nest, Use use);

// The name of a C variable, which it declares if it is the first to ask.
const char *nest_value(Nest *nest, Use use, Part part);

// Computes a member at this point.
void nest_define(Nest *nest, TileValue member);

// The C expression for an instruction, of the names of its operands.
const char *nest_compute(Nest *nest, Use use, Part part);

// A pointer to the element of a stored value at which a part starts.
const char *nest_cell(Nest *nest, Use use, Part part);

// --- accesses.c ---

// The expression for a load, a store or an atomic.
const char *nest_access(Nest *nest, Use access, Part part);

// Finds the bounds. Returns how much of the row is inside them, in whole pieces, or NULL if none.
const char *nest_find_bounds(Nest *nest);

// Of a row that goes up by one and is compared with a constant, how much is below that.
const char *nest_count_true(Nest *nest, Use bound);

// Whether a condition is true for all of the piece, as it is made of the bounds.
bool nest_holds(const Nest *nest, Use condition);

// --- prefetch.c ---

// Before a row's loops, and in the first of them.
void nest_follow_trails(Nest *nest);
void nest_prefetch(Nest *nest);

// The last two fields of a DotCall.
const char *nest_list_streams(Nest *nest, TileValue dot);
