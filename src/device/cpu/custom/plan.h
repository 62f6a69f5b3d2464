// Where and when the CPU computes each value of a custom kernel.
//
// A program is a list of steps. Most are nests: loops over the pieces of one shape, a piece being a
// vector of neighbours along one axis. Values pass between a nest's members in registers, and from
// nest to nest through slots in the thread's scratch.
#pragma once

#include "base/arena.h"
#include "tile/custom.h"
#include "tile/runs.h"

typedef enum {
    ROLE_NONE,    // an assignment of a dot that sums in the variable itself
    ROLE_SCALAR,  // a statement before a step
    ROLE_INLINE,  // index arithmetic or a broadcast, which is computed wherever it is used
    ROLE_VIEW,    // another name for what a slot holds
    ROLE_MEMBER,  // of a nest
    ROLE_CONTROL, // a step of its own, which nothing moves past
} Role;

// What an instruction reads, once inline values are looked through.
typedef struct {
    TileValue value;
    bool is_direct; // each element is needed only at its own place, so one nest can hold both
} Source;

typedef ARRAY(Source) Sources;

typedef struct {
    Role role;
    int axis;       // a member's pieces lie along it, and so do neighbours in its slot
    TileValue home; // whose slot or C variable holds it: its own, a variable's or an operand's
    Sources sources;
    int32_t step;
    bool is_stored; // it has a slot
    int64_t offset;
    bool has_tail_read; // where its nest stops early, the rest of the slot must be filled
    int64_t trails;     // where an access leaves them in the scratch; or NO_TRAILS
    Int32Array fetched; // the accesses for which a dot, or the nest of a first member, prefetches
} Placement;

enum {
    NO_TRAILS = -1
};

typedef enum {
    STEP_NEST,
    STEP_CONTROL,
    STEP_END, // of a body, or of the program
} StepKind;

typedef struct {
    StepKind kind;
    Int32Array scalars; // these come first
    Int32Array members;
    TileShape shape;
    int axis;
    TileValue bound;   // the nest stops one piece after this mask ends; or 0
    TileValue control; // of an end, what it closes
} Step;

typedef struct {
    const TileKernel *kernel;
    int32_t lanes;
    RunFacts *facts;
    Int32Array order; // of the program's instructions, with -value at the end of a body
    Placement *places;
    ARRAY(Step) steps;
    int64_t slot_bytes;
} LoopPlan;

LoopPlan loop_plan_create(const TileKernel *kernel, int32_t lanes);
void loop_plan_free(LoopPlan *plan);

// The stages of loop_plan_create(), in their order.
void loop_plan_assign_roles(LoopPlan *plan);
void loop_plan_form_steps(LoopPlan *plan);
void loop_plan_assign_slots(LoopPlan *plan);
void loop_plan_cut_tails(LoopPlan *plan);
void loop_plan_find_streams(LoopPlan *plan);

// Appends the values that give `value` its elements, which are not inline.
void loop_plan_find_sources(const LoopPlan *plan, Source source, Sources *sources);

// Whether an instruction reads what `home` holds. Direct reads count only `or_directly`.
bool loop_plan_reads(const LoopPlan *plan, TileValue value, TileValue home, bool or_directly);

// Whether a block is inline, and made of ranges and smaller blocks alone.
bool loop_plan_is_index(const LoopPlan *plan, TileValue value);

// What a member's nest loops over.
TileShape loop_plan_nest_shape(const LoopPlan *plan, TileValue member);

int64_t loop_plan_row_count(const LoopPlan *plan, TileValue member);

// Whether a member's result is whole only after its nest.
static inline bool is_finished_late(TileCode code) {
    return code == TILE_REDUCE || code == TILE_SCAN || code == TILE_DOT;
}

// Whether it is `<` or `<=`.
static inline bool is_ordering(const TileInstruction *instruction) {
    return (instruction->code == TILE_POINTWISE && instruction->op == OP_LESS) ||
           (instruction->code == TILE_FUNCTION && instruction->function == FUNCTION_LESS_OR_EQUAL);
}

// Whether it only gives its first operand's elements other places.
static inline bool is_rearrangement(const TileInstruction *instruction) {
    return instruction->code == TILE_HINT || instruction->code == TILE_PERMUTE ||
           (instruction->code == TILE_POINTWISE && instruction->op == OP_COPY);
}

// The last one whose extent is above 1, if any.
static inline int innermost_axis(TileShape shape) {
    int axis = TILE_LAST_AXIS;
    while (axis > 0 && shape.extent[axis] == 1) {
        axis--;
    }
    return axis;
}

// A block in scratch.
typedef struct {
    int64_t offset;
    int64_t strides[TILE_RANK]; // in elements
} BlockView;

// Of a value that is stored, a view, or a permutation of either.
BlockView loop_plan_view(const LoopPlan *plan, TileValue value);

// In a slot or a vector, where a bool is as wide as an i32.
static inline int64_t lane_bytes(DType dtype) {
    return dtype == DTYPE_I64 || dtype == DTYPE_F64 ? 8 : 4;
}
