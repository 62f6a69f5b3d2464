// What is known of a custom kernel's values along each axis. This is what proves an access
// contiguous and aligned, and a mask the same for a whole vector.
//
// As Triton does, it assumes that indices do not overflow. It also takes a quotient to have its
// dividend's sign.
#pragma once

#include "tile/tile.h"

#define RUN_UNLIMITED (1 << 30)

// An axis is cut into runs of one length, each of which starts at a multiple of that.
typedef struct {
    int32_t length;  // a power of two; RUN_UNLIMITED where the value broadcasts
    int64_t step;    // from each element of a run to the next; 0 for floats and bools
    int64_t divisor; // a power of two that divides the first element of each run
} Run;

typedef struct {
    Run along[TILE_RANK];
    bool is_known; // all of its elements are the integer `constant`
    int64_t constant;
    bool may_be_negative;
} RunFacts;

// By value; those of value 0 are of a mask that is all true. Release with free().
RunFacts *tile_analyze_runs(const TileKernel *kernel);

// How many neighbours along an axis have this step between them.
static inline int32_t run_length_with(Run run, int64_t step) {
    return run.step == step ? run.length : 1;
}
