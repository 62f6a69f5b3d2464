// Tile kernels as C with vector types.
#pragma once

#include "base/buffer.h"
#include "tile/tile.h"

// The layout must have one thread, and the device's lanes.
void cpu_emit(const TileKernel *kernel, Buffer *source);

// Whether cpu_emit() wrote the source.
bool cpu_can_join(const char *source);

// Appends one source with all those kernels, in which each has the name that follows.
void cpu_join(const char *const *sources, int64_t count, Buffer *joined);

typedef struct {
    char text[32];
} EntryName;

EntryName cpu_entry_name(const char *source);
