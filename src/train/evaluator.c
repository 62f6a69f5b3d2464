#include "train/evaluator.h"

#include "train/ranks.h"

#include <inttypes.h>

#include "base/integer.h"

bool evaluator_load(Evaluator *evaluator, const Job *job, const Dataset *dataset,
                    StepSettings settings, Error *error) {
    Batcher *batcher = batcher_create(dataset, &(BatcherOptions){1, job->recipe->packing});
    *evaluator = (Evaluator){.batcher = batcher, .reporter = job->reporter};
    Units all = {batcher_unit_bounds(batcher), batcher_units_per_epoch(batcher)};
    return micro_batches_load(&evaluator->micro, job, all, STEP_EVALUATE, settings, error);
}

void evaluator_free(Evaluator *evaluator) {
    micro_batches_free(&evaluator->micro);
    batcher_free(evaluator->batcher);
    *evaluator = (Evaluator){0};
}

// A pipeline fills and drains once for every so many micro-batches for each of its stages.
#define MICRO_BATCHES_FOR_A_STAGE 4

static int64_t units_at_a_time(const MicroBatches *micro) {
    const Mesh *mesh = &micro->job->mesh;
    int64_t rounds = 1 + MICRO_BATCHES_FOR_A_STAGE * (mesh_size(mesh, MESH_STAGE) - 1);
    return micro->room.units * mesh_size(mesh, MESH_DATA) * rounds;
}

bool evaluator_run(Evaluator *evaluator, const atomic_int *stop, MeanLoss *evaluation,
                   Error *error) {
    MicroBatches *micro = &evaluator->micro;
    int64_t total = batcher_units_per_epoch(evaluator->batcher);
    int64_t done = 0;
    LossSums sums = {0};
    *evaluation = (MeanLoss){0};
    while (done < total && !ranks_must_stop(micro->job->comm, stop)) {
        UnitRange units = {done, min64(units_at_a_time(micro), total - done)};
        if (!micro_batches_run_range(micro, evaluator->batcher, units, (LossScales){0}, &sums,
                                     error)) {
            return false;
        }
        done += units.count;
        evaluation->tokens += batcher_measure(evaluator->batcher, units).targets;
        evaluation->rewards = sums.rewards;
        int64_t terms = sums.rewards.pairs > 0 ? sums.rewards.pairs : evaluation->tokens;
        evaluation->loss = sums.loss / (double)terms;
        report_progress(evaluator->reporter, done, total, "evaluating: %" PRId64 "%%  loss %.4f",
                        100 * done / total, evaluation->loss);
    }
    evaluation->is_whole = done == total;
    return true;
}
