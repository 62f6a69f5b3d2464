// The programs of a run. All are built from one graph, of the model and its loss, and differ in
// what becomes of the gradients. They share weights and optimizer state through the runtime.
#pragma once

#include "data/batch.h"
#include "runtime/executable.h"
#include "train/objective.h"

typedef enum {
    STEP_WHOLE,       // a batch's loss, its gradients and the update
    STEP_ACCUMULATE,  // a batch's loss; adds its gradients to the sums
    STEP_SYNCHRONIZE, // adds up the sums of the ranks that hold the same weights; reads no batch
    STEP_UPDATE,      // the update from those sums; reads no batch
    STEP_EVALUATE,    // a batch's loss
    STEP_QUANTIZE,    // in 8 bits, the codes of the weights, that the first two read
} StepKind;

// The outputs, both fp32 scalars: the sum over the batch's targets, and the norm before clipping.
#define STEP_LOSS_SUM "loss_sum"
#define STEP_GRADIENT_NORM "gradient_norm"

// How a step is computed. None of this changes what is learned; the first two change its rounding.
typedef struct {
    int64_t micro_batch_size; // in units: see batcher.h
    int64_t head_chunks;
    RecomputeLevel recompute; // with the next, as in Savings
    int32_t lighter_layers;
    RecipeOffload offload;
} StepSettings;

Savings step_savings(StepSettings settings);

// The least value of the key `recompute` that saves as much memory.
RecipeRecompute step_recompute_bound(StepSettings settings);

// How many micro-batches each data rank takes for so many units.
int64_t step_micro_batches(const Mesh *mesh, int64_t units, StepSettings settings);

// Whether STEP_WHOLE does, in place of the three programs that follow it.
bool step_is_whole(const Mesh *mesh, int64_t units, StepSettings settings);

// Compiles the rank's program for micro-batches whose units hold up to `unit` each.
Program *step_program_compile(const Job *job, StepKind kind, BatchSize unit, StepSettings settings,
                              Error *error);

// Outlines the same for any device, and for each of these stages: see compile_stage_outlines().
// Too many tokens are ERROR_MEMORY.
bool step_program_outlines(const Job *job, Device *device, StepKind kind, BatchSize unit,
                           StepSettings settings, const int32_t *stages, int32_t count,
                           Program **programs, Error *error);

// Writes the next run's batch. `spans` is scratch memory, which the caller keeps between calls.
void step_program_feed(Executable *executable, const Batch *batch, LossScales scales,
                       Int32Array *spans);
