#include "device/cuda/dispatch.h"

#include "base/integer.h"
#include "device/cuda/attention.h"
#include "device/cuda/causal_attention.h"
#include "device/cuda/grouped_matmul.h"
#include "device/cuda/listed.h"
#include "device/cuda/matmul_codes.h"
#include "device/cuda/routing.h"
#include "device/cuda/scatter.h"

int64_t cuda_dispatch_scratch_bytes(const CudaDispatch *dispatch, const CoarseCall *call) {
    if (listed_takes(call)) {
        return cuda_listed_scratch_bytes(dispatch->gpu, call);
    }
    switch (call->kind) {
    case COARSE_MATMUL:
        return dtype_is_code(call->matmul.dtype) ? cuda_codes_scratch_bytes(call)
                                                 : cuda_matmul_scratch_bytes(call);
    case COARSE_GROUPED_MATMUL:
        return cuda_grouped_scratch_bytes(dispatch->device, call);
    case COARSE_BATCHED_MATMUL:
        return cuda_matmul_scratch_bytes(call);
    case COARSE_SCATTER:
        return cuda_scatter_scratch_bytes(call);
    case COARSE_ATTENTION:
    case COARSE_ATTENTION_BACKWARD:
        if (causal_attention_takes(dispatch->gpu, call)) {
            return causal_attention_scratch_bytes(call);
        }
        return max64(fused_attention_scratch_bytes(dispatch->fused, call),
                     cuda_attention_scratch_bytes(call));
    default:
        return 0;
    }
}

void cuda_dispatch_prepare(const CudaDispatch *dispatch, const CoarseCall *call) {
    Gpu *gpu = dispatch->gpu;
    if (listed_takes(call)) {
        cuda_listed_prepare(gpu, call);
        return;
    }
    switch (call->kind) {
    case COARSE_MATMUL:
        if (cuda_codes_take(call)) {
            cuda_codes_prepare(dispatch->device, gpu, dispatch->matmul, call);
        } else {
            cuda_matmul_prepare(dispatch->matmul, call);
        }
        break;
    case COARSE_GROUPED_MATMUL:
        cuda_grouped_prepare(dispatch->device, gpu, call);
        break;
    case COARSE_BATCHED_MATMUL:
        cuda_matmul_prepare(dispatch->matmul, call);
        break;
    case COARSE_TOP:
    case COARSE_SORT:
        cuda_routing_prepare(gpu);
        break;
    case COARSE_SCATTER:
        cuda_scatter_prepare(gpu, call);
        break;
    case COARSE_ATTENTION:
    case COARSE_ATTENTION_BACKWARD:
        if (causal_attention_takes(gpu, call)) {
            causal_attention_prepare(gpu, call);
        } else if (!fused_attention_prepare(dispatch->fused, call)) {
            cuda_attention_prepare(gpu, call);
        }
        break;
    default:
        break;
    }
}

void cuda_dispatch_run(const CudaDispatch *dispatch, const CoarseCall *call) {
    Gpu *gpu = dispatch->gpu;
    if (listed_takes(call)) {
        cuda_listed_run(gpu, call);
        return;
    }
    switch (call->kind) {
    case COARSE_MATMUL:
        if (cuda_codes_take(call)) {
            cuda_codes_run(dispatch->device, gpu, dispatch->matmul, call);
        } else {
            cuda_matmul_run(dispatch->matmul, call);
        }
        break;
    case COARSE_GROUPED_MATMUL:
        cuda_grouped_run(dispatch->device, gpu, call);
        break;
    case COARSE_BATCHED_MATMUL:
        cuda_matmul_run(dispatch->matmul, call);
        break;
    case COARSE_TOP:
        cuda_top_run(gpu, &call->top);
        break;
    case COARSE_SORT:
        cuda_sort_run(gpu, &call->sort);
        break;
    case COARSE_SCATTER:
        cuda_scatter_run(gpu, call);
        break;
    case COARSE_ATTENTION:
    case COARSE_ATTENTION_BACKWARD:
        if (causal_attention_takes(gpu, call)) {
            causal_attention_run(gpu, call);
        } else if (!fused_attention_run(dispatch->fused, call)) {
            cuda_attention_run(gpu, call);
        }
        break;
    default:
        error_record(&gpu->failure, ERROR_RUNTIME, "there is no kernel for call %d", call->kind);
    }
}
