// The source of a custom kernel for the CPU.
#pragma once

#include "base/buffer.h"
#include "tile/tile.h"

// Appends it, and returns how many bytes of scratch a thread needs to run it.
int64_t cpu_custom_write(const TileKernel *kernel, int32_t lanes, Buffer *source);
