// How instructions join a kernel. For the files of this folder alone.
#pragma once

#include "tile/tile.h"

// An instruction whose shape covers its operands'.
TileInstruction tile_over(const TileKernel *kernel, TileCode code, DType dtype, TileValue a,
                          TileValue b, TileValue c);

// Finds an equal instruction, or adds this one as far out as its operands allow.
TileValue tile_add_pure(TileKernel *kernel, TileInstruction instruction);

// For what must happen here and now.
TileValue tile_add_pinned(TileKernel *kernel, TileInstruction instruction);

// Adds a loop or an `if`, and opens its body.
TileValue tile_open(TileKernel *kernel, TileInstruction owner);
