// The rewards that a recipe lists, applied to batches of completions. docs/rewards.md has their
// meanings. A Rewards is for one thread at a time.
#pragma once

#include <stdatomic.h>

#include "base/reporter.h"
#include "base/wait.h"
#include "imaging/frozen.h"
#include "rl/sample.h"
#include "train/recipe.h"

typedef struct {
    double value;        // NaN if it failed, or if the reward passed the sample over
    const char *failure; // why, or NULL
} Score;

typedef struct {
    Score total;  // the weighted sum. It fails if a part does, or if every part passes
    Score *parts; // unweighted, in the recipe's order
} RewardVerdict;

typedef struct {
    const RewardSample *samples;
    int64_t count;
    int64_t step; // with `total_steps`, for rewards that change over a run; 0 outside one
    int64_t total_steps;
    const atomic_int *stop; // or NULL. Once it is not 0, rewards in other processes fail at once
} SampleBatch;

static inline bool sample_batch_is_stopped(const SampleBatch *batch) {
    return stop_was_asked(batch->stop);
}

typedef struct Rewards Rewards;

// Opens each of the recipe's rewards, and refuses with ERROR_INPUT one that could never work. It
// needs no device. `reporter` hears what users' functions print. It, the recipe and the sandbox's
// strings must outlive the result.
Rewards *rewards_open(const Recipe *recipe, SandboxOptions sandbox, const Reporter *reporter,
                      Error *error);

// Refuses a reward of text if the samples will be images, and the reverse.
bool rewards_check_medium(const Rewards *rewards, bool of_images, Error *error);

// Appends the networks that the rewards run. If there are any, load them before scoring, on a
// device that outlives the rewards.
void rewards_list_frozen(const Rewards *rewards, FrozenList *list);
bool rewards_load(Rewards *rewards, FrozenOptions options, Error *error);

// The path of the Python file that an entry names, or NULL if it is of another kind.
const char *reward_file(Arena *arena, const RecipeReward *entry);

// Ends every process that the rewards started. NULL is ignored.
void rewards_close(Rewards *rewards);

int64_t rewards_count(const Rewards *rewards);

// A part's name in reports, which no other part has.
const char *rewards_label(const Rewards *rewards, int64_t part);

// Refuses a row that lacks a column which a reward needs. It does not look at the completion, so a
// data set can be checked before anything is sampled.
bool rewards_check(const Rewards *rewards, const RewardSample *sample, Error *error);

// A verdict for each sample, in `arena`. Whatever goes wrong is a failure of those that it touches.
RewardVerdict *rewards_score(Rewards *rewards, const SampleBatch *batch, Arena *arena);
