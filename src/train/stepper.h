// Updates the weights: in one program if a batch is one micro-batch, else by accumulating.
#pragma once

#include "train/figures.h"
#include "train/micro_batches.h"
#include "train/plan/workload.h"
#include "train/precision.h"

// A zeroed Stepper can be freed.
typedef struct {
    MicroBatches gradients;
    Executable *synchronize; // NULL if `gradients` updates too, or there is one rank
    Executable *update;      // NULL if `gradients` updates too
    Executable *quantize;    // NULL unless the precision has 8 bits
    LostShares lost;         // in the last update
    const Recipe *recipe;
} Stepper;

bool stepper_load(Stepper *stepper, const Job *job, Units batch, StepSettings settings,
                  Error *error);
void stepper_free(Stepper *stepper);

// How far a run has come. With the weights and moments, this is all of its state.
typedef struct {
    int64_t steps;
    int64_t updates; // those that were not skipped, which AdamW's bias correction counts
} RunPosition;

// Between these two, run `gradients` on the whole batch. The norm is from before clipping. If it is
// not finite, nothing has changed, and the update is not counted.
bool stepper_begin_update(Stepper *stepper, RunPosition position, double learning_rate,
                          Profile *profile, Error *error);
bool stepper_end_update(Stepper *stepper, RunPosition *position, double *gradient_norm,
                        Error *error);

typedef struct {
    double loss;
    double gradient_norm; // before clipping; not finite if an update was skipped
    double learning_rate;
    int64_t tokens;
    const char *why_empty; // set if there was nothing to learn from
    bool profiled;         // so it took longer than others
    LostShares lost;
    ExpertBalance balance;
    PairRewards rewards;
    Figures figures; // borrowed
} StepResult;
