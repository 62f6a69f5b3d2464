// Seeded custom kernels that move blocks of many shapes through loops, variables and memory. Their
// arithmetic is on integers, so every device must give the same bits.
#pragma once

#include "tile/custom.h"

enum {
    RANDOM_KERNEL_ARRAYS = 3,       // its first parameters, which are separate arrays of i32
    RANDOM_KERNEL_LENGTH = 1 << 16, // of each. The last parameter is any number from 0 to 64
};

// For one program.
TileKernel random_tile_kernel(uint64_t seed, int statements);
