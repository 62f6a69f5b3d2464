// The tensors that `ingot kernel` makes up, and what it says of them afterwards.
#pragma once

#include "cli/kernel_words.h"
#include "jit/call.h"

// Fills them from `key`, the same on every device. Release with kernel_tensor_free().
bool kernel_tensor_create(Device *device, const TensorRequest *request, uint64_t key,
                          JitTensor *tensor, Error *error);
void kernel_tensor_free(Device *device, JitTensor *tensor);

typedef struct {
    double mean; // these three are of the finite elements, and NaN if there are none
    double least;
    double most;
    int64_t not_finite;
} TensorSummary;

TensorSummary kernel_tensor_summarize(Device *device, const TensorRequest *request,
                                      const JitTensor *tensor);
