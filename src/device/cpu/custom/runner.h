// Emits and runs custom kernels on the CPU: the work of its CustomOps.
#pragma once

#include "device/cpu/engine.h"
#include "device/custom.h"

bool cpu_custom_emit(Device *device, const TileKernel *kernel, CustomOptions options,
                     Buffer *source, CustomNeeds *needs, Error *error);

// The scratch of all threads, which grows as kernels need it. A zeroed one is empty.
typedef struct {
    char *scratch;
    int64_t bytes;
} CustomRunner;

bool cpu_custom_run(CustomRunner *runner, const CpuEngine *engine, const CustomLaunch *launch,
                    Error *error);
void cpu_custom_close(CustomRunner *runner);
