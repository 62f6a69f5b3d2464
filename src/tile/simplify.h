#pragma once

#include "tile/tile.h"

// A custom kernel that does the same, in the form that the devices' emitters expect:
// - Every value is used, or has an effect.
// - A block of integers to which loops only add scalars, as to a matmul's pointers, is a fixed
//   block plus a scalar variable.
// - `x + dot(a, b)` is a dot with the addend x.
TileKernel tile_simplify(const TileKernel *kernel);
