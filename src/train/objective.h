// What a run lowers: the model and its task's loss on a batch, and the inputs that hold the batch.
#pragma once

#include "data/batch.h"
#include "runtime/executable.h"
#include "train/figures.h"
#include "train/job.h"
#include "train/pair_rewards.h"

// Token axes are padded to a multiple of this.
#define TOKEN_GRANULE 128

typedef enum {
    OBJECTIVE_TRAINED,
    OBJECTIVE_MEASURED,
    OBJECTIVE_UNUSED, // the program reads no batch, and needs the model only for its parameters
} ObjectiveUse;

// Scalars that are sums over a batch. Training lowers the total of the last three, each times its
// scale; the last two may be 0.
typedef struct {
    Value loss_sum; // the task's own
    Value per_term; // that, with the extra losses that count the same terms
    Value per_token;
    Value unscaled;
} Objective;

// One over the terms and the tokens of the whole step, so that dividing it up changes nothing.
typedef struct {
    float term;
    float token;
} LossScales;

LossScales objective_scales(const Recipe *recipe, BatchSize step);

// For a batch of up to `capacity`. The output head takes the targets in `head_chunks` parts, or
// fewer if they would be shorter than a granule. It may add outputs, for objective_read().
Objective objective_build(Graph *graph, const Job *job, ObjectiveUse use, BatchSize capacity,
                          int64_t head_chunks);

// Writes the next run's batch. `spans` is scratch memory, which the caller keeps between calls.
void objective_feed(Executable *executable, const Batch *batch, Int32Array *spans);

// Over sampled targets, unweighted.
typedef struct {
    double entropy;
    double divergence; // from the reference model, if there is one
    double clipped;    // how many were
} PolicySums;

typedef struct {
    double loss;
    PairRewards rewards;
    PolicySums policy;
    double extra[EXTRA_LOSS_COUNT]; // unweighted
    ExpertLoads loads; // borrowed; zeroed where they are not wanted, as when nothing is trained
} LossSums;

// Adds every rank's `own` to `sums`.
void loss_sums_add_ranks(LossSums *sums, LossSums own, Comm *comm);

// Adds what the task has found out about the batch that has just run, besides its loss.
bool objective_read(Executable *executable, Batch *batch, LossSums *sums, Error *error);

// Adds the means of the job's extra losses over a step of that size.
void objective_report_extra(const Job *job, const LossSums *sums, BatchSize size, Figures *figures);

// How many terms the loss of such a batch sums: its targets, its sequences or its pairs.
int64_t objective_terms(const Recipe *recipe, BatchSize size);
