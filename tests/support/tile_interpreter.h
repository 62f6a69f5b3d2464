// The meaning of a custom kernel: its instructions one after another, element by element.
#pragma once

#include "device/device.h"
#include "tile/custom.h"

// Runs the programs in order, on the host's memory.
void tile_interpret(const TileKernel *kernel, const KernelArgument *arguments, int64_t programs);
