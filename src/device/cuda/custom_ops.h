#pragma once

#include "device/custom.h"

extern const CustomOps CUDA_CUSTOM_OPS;
