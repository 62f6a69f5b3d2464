#include "rl/policy_task.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/integer.h"
#include "base/memory.h"
#include "rl/advantages.h"
#include "rl/harvest.h"
#include "rl/held_out.h"
#include "rl/learner.h"
#include "rl/problem_order.h"

enum {
    STEPS_BETWEEN_SAMPLES = 10
};

typedef struct {
    Task task;
    const Job *job;
    Sampler sampler;
    Learner learner;
    ProblemHistory history;
    ProblemOrder order;
    Figures figures;
    FailureWatch failures;
} PolicyTask;

static void close_task(Task *task) {
    PolicyTask *self = (PolicyTask *)task;
    sampler_free(&self->sampler);
    learner_free(&self->learner);
    problem_history_free(&self->history);
    problem_order_free(&self->order);
    figures_free(&self->figures);
    free(self);
}

static Task *open_task(Job *job, Error *error) {
    PolicyTask *self = NEW(PolicyTask);
    self->job = job;
    if (!sampler_open(&self->sampler, job, error)) {
        close_task(&self->task);
        return NULL;
    }
    self->task = (Task){&POLICY_TASK, job_rollouts_per_epoch(job),
                        recipe_updates_per_step(job->recipe), workload_of_problems(job)};
    self->history = problem_history_create(&job->problems, self->task.workload.rollouts.draft_room);
    self->order = (ProblemOrder){job};
    return &self->task;
}

static bool load(Task *task, const Finding *finding, Error *error) {
    PolicyTask *self = (PolicyTask *)task;
    return learner_load(&self->learner, self->job, &task->workload, finding, error) &&
           sampler_load(&self->sampler, &task->workload, finding, error);
}

static void introduce(const Task *task) {
    const Job *job = ((const PolicyTask *)task)->job;
    const Recipe *recipe = job->recipe;
    job_report_problems(job, job->reporter);
    report_message(job->reporter,
                   "a step: %" PRId64 " prompts x %" PRId64 " completions of up to %" PRId64
                   " tokens, and %" PRId64 " update%s",
                   min64(recipe_prompts_per_step(recipe), job->problems.list.count),
                   recipe->num_generations, recipe->max_new_tokens, task->updates_per_step,
                   task->updates_per_step == 1 ? "" : "s");
}

// --- Sampling ---

// What a step has drawn so far.
typedef struct {
    StepOrder order;
    int64_t wanted_groups;
    int64_t rounds;
    Completions drawn;
    Harvest harvest; // of those
    Completions kept;
    DrawOutcome outcome;
    Arena arena;
} Rollout;

static bool is_full(const Rollout *rollout, const Recipe *recipe) {
    return rollout->kept.count == rollout->wanted_groups * recipe->num_generations;
}

static void take_group(PolicyTask *self, Rollout *rollout, Completion *group) {
    const Recipe *recipe = self->job->recipe;
    int64_t size = recipe->num_generations;
    int64_t steps = rollout->order.position->steps;
    bool is_shown = steps == 0 || (steps + 1) % STEPS_BETWEEN_SAMPLES == 0 ||
                    steps + 1 == self->task.workload.steps;
    if (is_shown && rollout->harvest.length.count == 0) {
        group_report_samples(group, size, self->job->tokenizer, &self->figures);
    }
    harvest_add(&rollout->harvest, group, size, &rollout->arena);
    if (is_full(rollout, recipe) ||
        (recipe->dynamic_sampling && !group_has_variance(group, size))) {
        return;
    }
    group_assign_advantages(group, size, recipe);
    for (int64_t index = 0; index < size; index++) {
        array_push(&rollout->kept, group[index]);
    }
}

static bool draw_round(PolicyTask *self, Rollout *rollout, Error *error) {
    const Recipe *recipe = self->job->recipe;
    int64_t step = rollout->order.position->steps;
    Draw draw = {
        .problems = problem_order_choose(&self->order, step, rollout->rounds, &rollout->arena),
        .count = rollout->wanted_groups,
        .group_size = recipe->num_generations,
        .key = {(uint64_t)recipe->seed, step, rollout->drawn.count},
        .steps_done = step,
        .stop = rollout->order.stop,
        .history = &self->history,
    };
    int64_t first = rollout->drawn.count;
    bool ok = sampler_draw(&self->sampler, draw, &rollout->arena, &rollout->drawn,
                           &rollout->outcome, error);
    for (int64_t group = 0; ok && !rollout->outcome.is_stopped && group < draw.count; group++) {
        take_group(self, rollout, rollout->drawn.items + first + group * draw.group_size);
    }
    rollout->rounds++;
    return ok;
}

// Without dynamic sampling, the first round fills it.
static bool draw_rollout(PolicyTask *self, Rollout *rollout, Error *error) {
    const Recipe *recipe = self->job->recipe;
    rollout->wanted_groups =
        problem_order_begin_step(&self->order, &self->history, rollout->order.position->steps);
    rollout->harvest = harvest_start(self->sampler.rewards, &rollout->arena);
    while (!is_full(rollout, recipe) && rollout->rounds < recipe->max_sampling_rounds &&
           !rollout->outcome.is_stopped) {
        if (!draw_round(self, rollout, error)) {
            return false;
        }
    }
    return true;
}

// --- Reporting ---

// Between the sampler's log-probabilities and training's, for the same weights.
static double mean_gap(Completions completions) {
    Mean gap = {0};
    for (int64_t index = 0; index < completions.count; index++) {
        const Completion *completion = &completions.items[index];
        const float *old = completion->old_log_probabilities;
        for (int64_t place = 0; completion->is_trained && place < completion->length; place++) {
            if (was_drawn(completion->drawn_log_probabilities[place])) {
                mean_add(&gap, fabsf(*old++ - completion->drawn_log_probabilities[place]));
            }
        }
    }
    return mean_value(gap);
}

static void report_outcome(const Job *job, const DrawOutcome *outcome, Figures *figures) {
    if (job->recipe->speculate != RECIPE_SPECULATE_NONE) {
        figures_add_count(figures, "drafted_tokens", outcome->drafted_tokens);
        figures_add_count(figures, "accepted_tokens", outcome->accepted_tokens);
    }
    if (comm_size(job->comm) > 1) {
        figures_add_count(figures, "moved_sequences", outcome->moved_sequences);
        figures_add_count(figures, "moved_running", outcome->moved_running);
        figures_add_count(figures, "busiest_passes", outcome->busiest_passes);
        figures_add_count(figures, "busiest_tokens", outcome->busiest_tokens);
    }
}

static void report_step(PolicyTask *self, const Rollout *rollout, const Lesson *lesson) {
    const Recipe *recipe = self->job->recipe;
    const Harvest *harvest = &rollout->harvest;
    Figures *figures = &self->figures;
    harvest_report(harvest, "", figures);
    figures_add(figures, "no_variance_share", mean_value(harvest->no_variance));
    if (recipe->dynamic_sampling) {
        figures_add_count(figures, "sampling_rounds", rollout->rounds);
        figures_add_count(figures, "kept_groups", rollout->kept.count / recipe->num_generations);
    }
    report_outcome(self->job, &rollout->outcome, figures);
    double targets = (double)lesson->size.targets;
    figures_add(figures, "entropy", lesson->policy.entropy / targets);
    if (recipe->kl_coefficient > 0) {
        figures_add(figures, "kl", lesson->policy.divergence / targets);
    }
    figures_add(figures, "clip_share", lesson->policy.clipped / targets);
    figures_add(figures, "sampler_gap", mean_gap(rollout->kept));
    if (harvest->reward.count > 0) {
        buffer_format(&figures->headline, "  reward %.3f", mean_value(harvest->reward));
    }
    buffer_format(&figures->headline, "  length %.0f", mean_value(harvest->length));
}

static const char *why_empty(const Rollout *rollout) {
    if (rollout->harvest.reward.count == 0) {
        return "every reward failed";
    }
    return rollout->kept.count == 0 ? "no group's rewards differ, in max_sampling_rounds"
                                    : "every scored completion was cut off";
}

// Only a step that is not given up may leave a trace, as it is taken again on resuming.
static void remember(PolicyTask *self, Completions drawn) {
    int64_t size = self->job->recipe->num_generations;
    for (int64_t first = 0; first < drawn.count; first += size) {
        problem_history_add(&self->history, drawn.items + first, size);
    }
}

static bool learn(PolicyTask *self, Rollout *rollout, StepResult *result, Error *error) {
    Lesson lesson;
    if (!learner_learn(&self->learner, rollout->kept, rollout->order, &rollout->arena, &lesson,
                       error)) {
        return false;
    }
    remember(self, rollout->drawn);
    report_step(self, rollout, &lesson);
    double updates = lesson.updates > 0 ? (double)lesson.updates : NAN;
    *result = (StepResult){
        .loss = lesson.loss / updates,
        .gradient_norm = lesson.gradient_norm / updates,
        .tokens = lesson.size.tokens,
        .why_empty = lesson.updates == 0 ? why_empty(rollout) : NULL,
        .lost = lesson.updates > 0 ? self->learner.stepper.lost : (LostShares){0},
        .figures = self->figures,
    };
    rollout->order.position->steps++;
    return true;
}

// A stop may have cut the sampling or the scoring short, so the step is given up.
static bool step(Task *task, StepOrder order, StepResult *result, Error *error) {
    PolicyTask *self = (PolicyTask *)task;
    Rollout rollout = {order};
    figures_clear(&self->figures);
    double start = clock_seconds();
    if (draw_rollout(self, &rollout, error) && !rollout.outcome.is_stopped &&
        failure_watch_check(&self->failures, &rollout.harvest, order.position->steps + 1,
                            self->job->reporter, error)) {
        figures_add_milliseconds(&self->figures, "rollout_ms", clock_seconds() - start);
        learn(self, &rollout, result, error);
    }
    array_free(&rollout.drawn);
    array_free(&rollout.kept);
    arena_free(&rollout.arena);
    return !error_failed(error);
}

static bool evaluate(Task *task, int64_t steps_done, const atomic_int *stop, MeanLoss *evaluation,
                     Error *error) {
    PolicyTask *self = (PolicyTask *)task;
    figures_clear(&self->figures);
    return held_out_evaluate(&self->sampler, steps_done, stop, &self->figures, evaluation, error);
}

static void save(const Task *task, TaskState *state) {
    const PolicyTask *self = (const PolicyTask *)task;
    problem_history_save(&self->history, state);
    problem_order_save(&self->order, state);
}

static bool restore(Task *task, const Safetensors *saved, Error *error) {
    PolicyTask *self = (PolicyTask *)task;
    return problem_history_restore(&self->history, saved, error) &&
           problem_order_restore(&self->order, saved, error);
}

const TaskKind POLICY_TASK = {open_task, close_task, load, introduce,
                              step,      evaluate,   save, restore};
