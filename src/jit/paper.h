// An H100 on paper, for which Triton functions are emitted and compiled, but not launched. It needs
// NVRTC and no GPU. Of its DeviceOps it has only `close`.
#pragma once

#include "device/device.h"

Device *jit_paper_gpu_open(ThreadPool *threads, const Reporter *reporter, Error *error);
