// How a device runs custom kernels: see tile/custom.h.
#pragma once

#include "device/device.h"

// A user's choices for a GPU. The CPU has no use for them.
typedef struct {
    int32_t warps;  // 1, 2, 4, 8, 16 or 32
    int32_t stages; // how many of a loop's tiles may be in shared memory at once
} CustomOptions;

// What each program of an emitted kernel takes.
typedef struct {
    int32_t threads;
    int64_t scratch_bytes; // a GPU's shared memory, or a CPU thread's memory for blocks
} CustomNeeds;

typedef struct {
    DeviceKernel *kernel;
    CustomNeeds needs;
    int64_t programs; // may be 0; below 2^31
    int32_t argument_count;
    const KernelArgument *arguments;
    bool has_stream; // on a GPU it joins the caller's `stream`, and not the device's first queue
    void *stream;    // NULL for the default one
} CustomLaunch;

struct CustomOps {
    // Appends the source of a kernel from tile_simplify(). If the device cannot hold its blocks,
    // that is ERROR_MEMORY.
    bool (*emit)(Device *device, const TileKernel *kernel, CustomOptions options, Buffer *source,
                 CustomNeeds *needs, Error *error);
    // Compiles that, or finds it in the disk cache. Both may be called from several threads at
    // once.
    DeviceKernel *(*build)(Device *device, const char *source, Error *error);
    // Queues it, and can be recorded. Returns false if the device has failed by now.
    bool (*launch)(Device *device, const CustomLaunch *launch, Error *error);
};
