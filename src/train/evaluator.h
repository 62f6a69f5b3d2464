// The loss on a whole data set, with the weights that the runtime holds at that moment.
#pragma once

#include <stdatomic.h>

#include "train/figures.h"
#include "train/micro_batches.h"

// A zeroed Evaluator can be freed.
typedef struct {
    Batcher *batcher;
    MicroBatches micro;
    const Reporter *reporter;
} Evaluator;

// The data set must outlive the evaluator.
bool evaluator_load(Evaluator *evaluator, const Job *job, const Dataset *dataset,
                    StepSettings settings, Error *error);
void evaluator_free(Evaluator *evaluator);

typedef struct {
    double loss;    // the mean over supervised tokens, or over pairs
    int64_t tokens; // supervised ones
    bool is_whole;  // false if it was stopped
    PairRewards rewards;
    Figures figures; // borrowed
} MeanLoss;

// Ends early once `*stop` is not 0 on some rank. `stop` may be NULL.
bool evaluator_run(Evaluator *evaluator, const atomic_int *stop, MeanLoss *evaluation,
                   Error *error);
