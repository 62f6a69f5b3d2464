#pragma once

#include "base/buffer.h"
#include "tile/tile.h"

// A custom kernel, for people: an instruction on each line.
void tile_print(const TileKernel *kernel, Buffer *text);
