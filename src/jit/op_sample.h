// Seeded operands for an op's kernel, and the results that the op's formula gives for them.
#pragma once

#include "jit/op_contract.h"

typedef struct {
    OpCall call; // its tensors are the host's; the results' are NaN
    // For each result: its rows, or the one row that a weight's parts add up to.
    float *expected[OP_MOST_TENSORS];
    Arena arena;
} OpSample;

// Has the strides of `like`, and so many rows. The formula is computed on the first `live_rows`.
void op_sample_make(OpSample *sample, const OpCall *like, int64_t rows, int64_t live_rows,
                    ThreadPool *threads);
void op_sample_free(OpSample *sample);
