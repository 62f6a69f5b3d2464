// Which memory a custom kernel touches.
#pragma once

#include "tile/tile.h"

// The same kernel with one more parameter: the distance from memory to its shadow, a multiple of
// 16. It sets all bits of the shadow of each element that it loads, stores or updates.
TileKernel tile_with_footprint(const TileKernel *kernel);

// Whether the mask of some access is computed from what the kernel has loaded.
bool tile_masks_depend_on_memory(const TileKernel *kernel);
