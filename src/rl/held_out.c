#include "rl/held_out.h"

#include <inttypes.h>

#include "base/integer.h"

enum {
    COMPLETIONS_AT_A_TIME = 2048, // enough to keep the engine full, and few enough to hold
    RANKS_AT_A_TIME = 8,          // whose engines so many keep full
    EVALUATION_STEP = -1,         // in random keys
};

// Adds `draw.count` problems from `first` on to the harvest, which lives in `lasting`.
static bool harvest_some(Sampler *sampler, Draw draw, int64_t first, Harvest *harvest,
                         Arena *lasting, Error *error) {
    Arena arena = {0};
    const Problem **problems = ARENA_ARRAY(&arena, const Problem *, draw.count);
    for (int64_t index = 0; index < draw.count; index++) {
        problems[index] = &sampler->job->eval_problems.list.items[first + index];
    }
    draw.problems = problems;
    draw.key.sample = first * draw.group_size;
    Completions drawn = {0};
    DrawOutcome outcome = {0};
    bool ok = sampler_draw(sampler, draw, &arena, &drawn, &outcome, error);
    harvest->is_cut_short = outcome.is_stopped;
    for (int64_t group = 0; ok && !outcome.is_stopped && group < draw.count; group++) {
        harvest_add(harvest, drawn.items + group * draw.group_size, draw.group_size, lasting);
    }
    array_free(&drawn);
    arena_free(&arena);
    return ok;
}

bool held_out_harvest(Sampler *sampler, int64_t steps_done, const atomic_int *stop,
                      Harvest *harvest, Arena *arena, Error *error) {
    const Job *job = sampler->job;
    int64_t total = job->eval_problems.list.count;
    int64_t attempts = recipe_eval_generations(job->recipe);
    Draw draw = {.group_size = attempts, .steps_done = steps_done, .stop = stop};
    draw.key = (RandomKey){(uint64_t)job->recipe->seed, EVALUATION_STEP};

    int64_t at_a_time = COMPLETIONS_AT_A_TIME * divide_up(comm_size(job->comm), RANKS_AT_A_TIME);
    *harvest = harvest_start(sampler->rewards, arena);
    for (int64_t done = 0; done < total && !harvest->is_cut_short && !error_failed(error);) {
        draw.count = min64(divide_up(at_a_time, attempts), total - done);
        harvest_some(sampler, draw, done, harvest, arena, error);
        done += draw.count;
        report_progress(job->reporter, done, total, "evaluating: %" PRId64 "%%",
                        100 * done / total);
    }
    return !error_failed(error);
}

void held_out_report(const Job *job, const Harvest *harvest, const char *prefix, Figures *figures) {
    int64_t attempts = recipe_eval_generations(job->recipe);
    double accuracy = mean_value(harvest->correct);
    double solved = mean_value(harvest->any_correct);
    Arena keys = {0};
    figures_add(figures, arena_format(&keys, "%saccuracy", prefix), accuracy);
    figures_add(figures, arena_format(&keys, "%spass_at_k", prefix), solved);
    figures_add_count(figures, arena_format(&keys, "%sk", prefix), attempts);
    arena_free(&keys);
    harvest_report(harvest, prefix, figures);
    if (harvest->correct.count > 0) {
        buffer_format(&figures->headline, "  accuracy %.1f%%  pass@%" PRId64 " %.1f%%",
                      100 * accuracy, attempts, 100 * solved);
    }
    harvest_warn_of_held_out(harvest, job->reporter);
}

bool held_out_evaluate(Sampler *sampler, int64_t steps_done, const atomic_int *stop,
                       Figures *figures, MeanLoss *evaluation, Error *error) {
    Arena arena = {0};
    Harvest harvest;
    bool ok = held_out_harvest(sampler, steps_done, stop, &harvest, &arena, error);
    *evaluation = (MeanLoss){.is_whole = ok && !harvest.is_cut_short};
    if (evaluation->is_whole) {
        held_out_report(sampler->job, &harvest, "eval_", figures);
        evaluation->loss = held_out_loss(&harvest);
        evaluation->figures = *figures;
    }
    arena_free(&arena);
    return ok;
}
