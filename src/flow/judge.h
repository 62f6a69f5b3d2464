// Rewards for images. All ranks make each call.
#pragma once

#include "flow/studio.h"
#include "rl/harvest.h"
#include "train/evaluator.h"

typedef struct {
    Studio *studio;
    Rewards *rewards;
    int64_t total_steps; // for the rewards to see
} Judge;

// Images that have been drawn and scored. They live in the arena.
typedef struct {
    const Path *paths;
    Completion *completions; // one for each, with its problem and its verdict
    int64_t count;           // 0 after a failure, or if any rank was asked to stop
} Judged;

// Each rank decodes and scores an even share of the images, so a group may lie on several.
Judged judge_draw(const Judge *judge, PathOrder order, int64_t steps_done, Arena *arena,
                  Error *error);

// Scores the job's `eval_problems`, as users would draw them: with no noise on the way. It always
// starts from the same noise, so two evaluations differ by the weights alone.
bool judge_evaluate(const Judge *judge, int64_t steps_done, const atomic_int *stop,
                    Figures *figures, MeanLoss *evaluation, Error *error);
