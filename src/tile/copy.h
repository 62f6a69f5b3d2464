// Passes over a custom kernel build another, instruction by instruction.
#pragma once

#include "tile/tile.h"

typedef struct {
    const TileKernel *old;
    TileKernel kernel;
    TileValue *copies; // by old value
} TileCopy;

// Adds what stands for an old value, and returns that. `renamed` is its instruction with new
// operands.
typedef TileValue TileCopyRule(void *context, TileValue value, TileInstruction renamed);

// With the same parameters, and no instructions yet.
TileCopy tile_copy_start(const TileKernel *old);

// Goes through the instructions in order, or those that `is_needed` has, if it is not NULL. Loops
// and branches are copied as they are; so is all else, if there is no rule.
TileKernel tile_copy_finish(TileCopy *copy, const bool *is_needed, TileCopyRule *rule,
                            void *context);

// For a rule that changes nothing.
TileValue tile_copy_plainly(TileCopy *copy, TileInstruction renamed);
