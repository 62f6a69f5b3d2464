// The device for NVIDIA GPUs from Ampere on. NVIDIA's libraries are loaded at run time, so the
// program starts without them. These functions exist only where INGOT_HAVE_CUDA is defined.
#pragma once

#include "device/device.h"

typedef struct Gpu Gpu;

// Whether a driver is installed that shows a GPU, or that fails for another reason than having
// none. If so, a failure of `cuda_open` is worth telling.
bool cuda_is_present(void);

// Of the first GPU, or 0 if that does not answer.
int64_t cuda_total_bytes(void);

// Opens the local rank's GPU. An error says what is missing, and how to get it.
Device *cuda_open(const DeviceOptions *options, Error *error);

// The GPU behind a device that `cuda_open` made, with its context made the calling thread's.
Gpu *cuda_gpu(Device *device);

// The CUstream behind a queue of such a device, likewise.
struct CUstream_st *cuda_stream(Device *device, Queue queue);

// Tells a traced run that something has been queued on that GPU.
void cuda_note_work(Device *device);
