// Writes a custom kernel as CUDA C++. It needs no GPU.
#pragma once

#include "device/custom.h"

typedef struct {
    int capability;       // 90 for Hopper
    int64_t shared_limit; // bytes in a block
} CustomTarget;

#define CUSTOM_TARGET_H100 ((CustomTarget){90, 227 * 1024})

// See CustomOps. The source is compiled as CUDA_HANDWRITTEN, and defines `tile_kernel`.
bool cuda_emit_custom(CustomTarget target, const TileKernel *kernel, CustomOptions options,
                      Buffer *source, CustomNeeds *needs, Error *error);
