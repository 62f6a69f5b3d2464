#pragma once

#include "device/custom.h"

// Simplifies and builds a kernel, and queues it.
bool custom_run(Device *device, const TileKernel *kernel, CustomOptions options,
                CustomLaunch launch, Error *error);

// Holds a device to the interpreter on a random custom kernel. The seed also chooses the warps, and
// whether the arrays are known to be aligned.
bool custom_trial(Device *device, uint64_t seed, Error *error);
