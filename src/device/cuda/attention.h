// The general attention kernels: every option, both float types, and always deterministic.
#pragma once

#include "device/cuda/gpu.h"

// In bf16, with the same spans on both sides, and with no window or pages.
bool cuda_attention_is_plain(const AttentionCall *call);

// All but the scratch.
AttentionArguments cuda_attention_arguments(const AttentionCall *call);

int64_t cuda_attention_scratch_bytes(const CoarseCall *call);
void cuda_attention_prepare(Gpu *gpu, const CoarseCall *call);
void cuda_attention_run(Gpu *gpu, const CoarseCall *call);
