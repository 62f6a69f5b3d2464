// Causal attention on Hopper, for DeepSeek-V3's heads in bf16. A deterministic device does not take
// it: the queries' gradient is summed in no fixed order, and where tiles fall depends on the batch.
#pragma once

#include "device/cuda/gpu.h"

// The answer is the same for the call with fewer rows or sequences, if it has any.
bool causal_attention_takes(const Gpu *gpu, const CoarseCall *call);

int64_t causal_attention_scratch_bytes(const CoarseCall *call);
void causal_attention_prepare(Gpu *gpu, const CoarseCall *call);
void causal_attention_run(Gpu *gpu, const CoarseCall *call);
