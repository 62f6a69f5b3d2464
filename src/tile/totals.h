#pragma once

#include "tile/tile.h"

// A custom kernel that does the same, but for the order of its sums. Users gather totals in a block
// and reduce that after their loop, since a GPU's reductions are slow. For a CPU it is quicker to
// reduce in each round, and keep no block.
TileKernel tile_reduce_totals_early(const TileKernel *kernel);
