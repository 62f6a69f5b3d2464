#pragma once

#include "device/custom.h"

// For a CPU's `custom`. It runs kernels as a GPU would: from their CUDA source, which the C++
// compiler builds on simulator/machine.cuh. INGOT_SIMULATED_CAPABILITY names another GPU than
// Hopper.
extern const CustomOps SIMULATED_GPU;
