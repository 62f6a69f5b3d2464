// Hands each coarse call to the kernels or the library that take it.
#pragma once

#include "device/cuda/fused_attention.h"
#include "device/cuda/matmul.h"

// It borrows all of these.
typedef struct {
    Device *device;
    Gpu *gpu;
    CudaMatmul *matmul;
    FusedAttention *fused;
} CudaDispatch;

// See DeviceOps. The last two are for a GPU that has not failed.
int64_t cuda_dispatch_scratch_bytes(const CudaDispatch *dispatch, const CoarseCall *call);
void cuda_dispatch_prepare(const CudaDispatch *dispatch, const CoarseCall *call);
void cuda_dispatch_run(const CudaDispatch *dispatch, const CoarseCall *call);
