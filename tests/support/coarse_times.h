// Times the products of a training step of Qwen3-1.7B's layers, in bf16 and in each 8-bit mode.
#pragma once

#include "device/device.h"

// Prints a line for each mode. `tokens` is a multiple of 128.
bool coarse_times_print(Device *device, int64_t tokens, Error *error);

// The same for DeepSeek's sparse attention and indexer.
bool coarse_times_print_listed(Device *device, int64_t tokens, Error *error);

// For DeepSeek-V3's causal attention.
bool coarse_times_print_attention(Device *device, int64_t tokens, Error *error);

// And for the calls of mixtures of experts, on a device that records.
bool coarse_times_print_experts(Device *device, Error *error);

// Fills at least 64 KiB with normal numbers.
void coarse_times_fill(Device *device, char *start, int64_t bytes, DType dtype, int seed);

// In seconds; NaN after a failure.
double coarse_times_measure(Device *device, const CoarseCall *call, Error *error);
