// Attention through cuDNN's fused kernels: bf16, with no window, and with the same spans on both
// sides. Where such a call is left to the general kernels all the same, the reporter is told why.
#pragma once

#include "device/cuda/gpu.h"

typedef struct FusedAttention FusedAttention;

// Loads nothing yet. `gpu` is borrowed.
FusedAttention *fused_attention_open(Gpu *gpu);
void fused_attention_close(FusedAttention *fused);

// Also starts to compile the first plan of the call's kind, on another thread.
int64_t fused_attention_scratch_bytes(FusedAttention *fused, const CoarseCall *call);

// Waits for those threads, whose use of the GPU could break a recording.
void fused_attention_settle(FusedAttention *fused);

// Both are false, and do nothing, if the call is for the general kernels.
bool fused_attention_prepare(FusedAttention *fused, const CoarseCall *call);
bool fused_attention_run(FusedAttention *fused, const CoarseCall *call);
