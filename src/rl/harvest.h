// What some groups of completions come to, for the metrics.
#pragma once

#include "rl/completion.h"
#include "train/figures.h"

typedef struct {
    double sum;
    int64_t count;
} Mean;

static inline void mean_add(Mean *mean, double value) {
    mean->sum += value;
    mean->count++;
}

// NaN if there is nothing in it.
static inline double mean_value(Mean mean) {
    return mean.sum / (double)mean.count;
}

// A completion is correct if the recipe's first reward gives it 1 or more.
typedef struct {
    const Rewards *rewards;
    bool is_cut_short; // by a stop
    Mean length;       // over all completions
    Mean cut_off;
    int64_t longest;
    uint64_t digest; // of their tokens, in order
    int64_t failures;
    const char *first_failure;

    Mean turns; // over all completions, if they have turns
    Mean calls;
    Mean given_tokens;
    int64_t erring_calls;

    Mean reward; // over those whose reward did not fail
    Mean *parts;
    Mean correct;

    Mean no_variance; // over groups
    Mean any_correct;
} Harvest;

// The arena must outlive the harvest.
Harvest harvest_start(const Rewards *rewards, Arena *arena);
void harvest_add(Harvest *harvest, const Completion *group, int64_t size, Arena *arena);

// Adds what both steps and evaluations report, with `prefix` before each key.
void harvest_report(const Harvest *harvest, const char *prefix, Figures *figures);
void harvest_report_rewards(const Harvest *harvest, const char *prefix, Figures *figures); // only

void harvest_warn_of_held_out(const Harvest *harvest, const Reporter *reporter);

// Follows the rewards that fail, from step to step. Start from zeros.
typedef struct {
    int64_t unscored_steps; // in a row, in which every reward failed
    uint64_t last_failure;  // a hash of the one that was last reported
} FailureWatch;

// Reports a new kind of failure, and ends a run whose rewards keep failing.
bool failure_watch_check(FailureWatch *watch, const Harvest *harvest, int64_t step,
                         const Reporter *reporter, Error *error);

// Adds `samples`: the group's prompt with its best and its worst completion.
void group_report_samples(const Completion *group, int64_t size, const Tokenizer *tokenizer,
                          Figures *figures);
