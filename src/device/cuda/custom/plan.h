// All that is decided about a custom kernel before its source is written.
#pragma once

#include "device/cuda/custom/emit.h"
#include "device/cuda/custom/spread.h"
#include "tile/custom.h"
#include "tile/runs.h"

enum {
    VECTOR_BYTES = 16,
    // Half of a program's registers. The assembler can spill mma's sums, but may fail on wgmma's.
    MOST_WGMMA_SUMS = 32 * 1024,
    // The axes of a dot's result, and of its first factor.
    BATCH_AXIS = 0,
    ROW_AXIS = 1,
    COLUMN_AXIS = 2,
};

typedef enum {
    UNIT_THREAD,    // multiply-adds
    UNIT_WARP,      // mma
    UNIT_WARPGROUP, // Hopper's wgmma
} DotUnit;

// A block that dots read from shared memory. It is put there where it is defined.
typedef struct {
    TileValue value;
    DType format;
    int minor_axis;      // along which its elements are neighbours
    bool is_pipelined;   // it is copied there, some rounds of its loop ahead
    TileValue last_user; // the instruction of its own region after which its memory is free
} Staging;

typedef struct {
    Spread home;   // in which it is computed or accessed; any other takes an exchange
    bool is_loose; // it has no such tie, and is computed again in each spread that asks for it
    bool is_eager; // it ends a long chain of elementwise values, which are computed when asked for
    bool follows_barrier;
    uint64_t origins; // of an address: a bit for each argument that it may come from

    DotUnit unit;
    int32_t stagings[2]; // of a dot's factors; -1 for one that stays in registers
    bool is_copied;      // of a staged load: it does not pass through registers

    bool is_pipelined; // of a loop
    bool runs_ahead;   // in such a loop: the copies can compute it for a later round
    // Of such a loop, its dots, and the reads and assignments of their sums: a round's products may
    // still be running in the next one.
    bool overlaps;
} ValuePlan;

typedef struct {
    const TileKernel *kernel;
    CustomTarget target;
    int thread_bits;
    int32_t stages;
    RunFacts *facts;
    int32_t *uses;
    ValuePlan *values;
    ARRAY(Staging) stagings;
} Plan;

// The axis along which an access's elements are neighbours in memory, and how many of them one
// instruction can move.
typedef struct {
    int axis;
    int32_t run;
    int32_t width;
} Contiguity;

static inline bool is_view(TileCode code) {
    return code == TILE_PERMUTE || code == TILE_RESHAPE;
}

static inline Place plan_bits(const Plan *plan, TileValue value) {
    return shape_bits(tile_at(plan->kernel, value)->shape);
}

Contiguity plan_contiguity(const Plan *plan, TileValue access);
Spread plan_spread_for_access(const Plan *plan, TileValue access);

// Where a dot wants its first factor, if that is not read from shared memory by tensor cores.
Spread plan_first_factor(const Plan *plan, TileValue dot);

// Whether a value is defined in a region, or in one inside it.
bool plan_is_within(const Plan *plan, TileValue value, int32_t region);

// The origins of an access, once plan_barriers() has run.
uint64_t plan_memory_of(const Plan *plan, TileValue access);

// The steps, in their order.
void plan_dots(Plan *plan);
void plan_spreads(Plan *plan);
void plan_stagings(Plan *plan);
void plan_barriers(Plan *plan);
void plan_pipelines(Plan *plan);
