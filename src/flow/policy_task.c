// task=flow_grpo (DanceGRPO, arXiv 2505.07818): each step of an image's path is an action, whose
// advantage is the image's within its group.
#include <inttypes.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/integer.h"
#include "base/random.h"
#include "data/shuffle.h"
#include "flow/dump.h"
#include "flow/judge.h"
#include "flow/tasks.h"
#include "rl/advantages.h"
#include "rl/job_rewards.h"
#include "train/job_images.h"

typedef struct {
    Task task;
    Studio studio;
    Judge judge;
    Stepper stepper;
    FailureWatch failures;
    bool has_warned_of_gap;
    Figures figures;
} FlowPolicy;

static void close_task(Task *task) {
    FlowPolicy *self = (FlowPolicy *)task;
    stepper_free(&self->stepper);
    studio_free(&self->studio);
    rewards_close(self->judge.rewards);
    figures_free(&self->figures);
    free(self);
}

static Task *open_task(Job *job, Error *error) {
    Rewards *rewards = job_open_rewards(job, error);
    if (rewards == NULL) {
        return NULL;
    }
    rewards_list_frozen(rewards, &job->lasting_parts);
    FlowPolicy *self = NEW(FlowPolicy);
    self->task = (Task){&FLOW_POLICY_TASK, job_rollouts_per_epoch(job),
                        recipe_updates_per_step(job->recipe), workload_of_images(job)};
    self->studio.job = job;
    self->judge = (Judge){&self->studio, rewards, self->task.workload.steps};
    return &self->task;
}

static bool load(Task *task, const Finding *finding, Error *error) {
    FlowPolicy *self = (FlowPolicy *)task;
    const Job *job = self->studio.job;
    Units training = task->workload.training;
    return studio_load(&self->studio, &task->workload, finding, error) &&
           rewards_load(self->judge.rewards, job_frozen_options(job), error) &&
           (training.units == 0 ||
            stepper_load(&self->stepper, job, training, finding->training, error));
}

static void introduce(const Task *task) {
    const Studio *studio = &((const FlowPolicy *)task)->studio;
    const Job *job = studio->job;
    const Recipe *recipe = job->recipe;
    studio_introduce(studio);
    report_message(job->reporter,
                   "a step: %" PRId64 " prompts x %" PRId64 " images, trained on %" PRId64
                   " of their %" PRId64 " sampling steps, in %" PRId64 " update%s",
                   min64(recipe_prompts_per_step(recipe), job->problems.list.count),
                   recipe->num_generations, job_trained_times(job), recipe->sampling_steps,
                   task->updates_per_step, task->updates_per_step == 1 ? "" : "s");
}

// --- Actions ---

// The actions of one update.
typedef struct {
    FlowUnit *items;
    int64_t count;
} Actions;

// What a step has drawn and learned.
typedef struct {
    StepOrder order;
    uint64_t key;
    Judged judged;
    Harvest harvest;
    float *advantages; // see dump_paths()
    Actions *batches;  // those that are not empty
    int64_t batch_count;

    int64_t updates;
    int64_t actions; // over the updates, as the next three are
    double loss;     // a mean for each
    double gradient_norm;
    PolicySums policy;
    Mean gap; // between the sampler's log-probabilities and training's, for the same weights
    Arena arena;
} Round;

// Each image is trained on steps of its own choice.
static void add_actions(const Job *job, Round *round, int64_t image, Actions *actions) {
    int64_t steps = job->recipe->sampling_steps;
    const Path *path = &round->judged.paths[image];
    float advantage = (float)round->judged.completions[image].advantage;
    uint64_t key = random_bits(hash_string("trained steps", round->key), (uint64_t)image);
    for (int64_t place = 0; place < job_trained_times(job); place++) {
        int64_t step = shuffle_at(key, steps - 1, place);
        float drawn = path->log_probabilities[step];
        FlowUnit unit = path_step(job, path, step, job->recipe->eta);
        unit.sampled = (SampledTarget){advantage, 1, drawn, drawn};
        actions->items[actions->count++] = unit;
        round->advantages[image * steps + step] = advantage;
    }
}

static void choose_actions(const Job *job, Round *round) {
    const Recipe *recipe = job->recipe;
    int64_t images = round->judged.count;
    int64_t each = recipe->batch_size * recipe->num_generations;
    round->advantages = ARENA_ARRAY(&round->arena, float, images * recipe->sampling_steps);
    for (int64_t index = 0; index < images * recipe->sampling_steps; index++) {
        round->advantages[index] = NAN;
    }
    round->batches = ARENA_ARRAY(&round->arena, Actions, divide_up(images, each));
    for (int64_t first = 0; first < images; first += each) {
        int64_t end = min64(first + each, images);
        Actions actions = {
            ARENA_ARRAY(&round->arena, FlowUnit, (end - first) * job_trained_times(job))};
        for (int64_t image = first; image < end; image++) {
            if (round->judged.completions[image].is_trained) {
                add_actions(job, round, image, &actions);
            }
        }
        if (actions.count > 0) {
            round->batches[round->batch_count++] = actions;
        }
    }
}

// --- A step ---

// Returns false after a failure or a stop.
static bool draw(FlowPolicy *self, Round *round, Error *error) {
    const Job *job = self->studio.job;
    int64_t step = round->order.position->steps;
    PathOrder order = studio_step_order(&self->studio, step, &round->arena);
    order.group_size = job->recipe->num_generations;
    order.eta = job->recipe->eta;
    order.shares_noise = true;
    order.stop = round->order.stop;
    round->key = order.key;
    round->judged = judge_draw(&self->judge, order, step, &round->arena, error);
    round->harvest = harvest_start(self->judge.rewards, &round->arena);
    for (int64_t first = 0; first < round->judged.count; first += order.group_size) {
        Completion *group = &round->judged.completions[first];
        harvest_add(&round->harvest, group, order.group_size, &round->arena);
        group_assign_advantages(group, order.group_size, job->recipe);
    }
    return round->judged.count > 0 &&
           failure_watch_check(&self->failures, &round->harvest, step + 1, job->reporter, error);
}

// The first update has the weights that drew the images, so it finds its own old log-probabilities,
// and its ratios are exactly 1. The other batches keep the sampler's.
static bool update(Stepper *stepper, Round *round, Actions actions, Error *error) {
    StepOrder order = round->order;
    bool is_first = round->updates == 0;
    for (int64_t index = 0; index < actions.count; index++) {
        actions.items[index].sampled.is_on_policy = is_first;
    }
    LossSums sums = {.policy = round->policy};
    double norm = 0;
    if (!stepper_begin_update(stepper, *order.position, order.learning_rate, order.profile,
                              error) ||
        !flow_units_run(&stepper->gradients, actions.items, actions.count, &sums, error) ||
        !stepper_end_update(stepper, order.position, &norm, error)) {
        return false;
    }
    for (FlowUnit *unit = actions.items; is_first && unit < actions.items + actions.count; unit++) {
        mean_add(&round->gap, fabsf(unit->log_probability - unit->sampled.drawn_log_probability));
        unit->sampled.old_log_probability = unit->log_probability;
    }
    round->updates++;
    round->actions += actions.count;
    round->loss += sums.loss / (double)actions.count;
    round->gradient_norm += norm;
    round->policy = sums.policy;
    return true;
}

static bool learn(FlowPolicy *self, Round *round, Error *error) {
    const Job *job = self->studio.job;
    choose_actions(job, round);
    dump_paths(job, round->order.position->steps + 1, round->judged.paths, round->judged.count,
               round->advantages, error);
    int64_t updates = job->recipe->num_iterations * round->batch_count;
    for (int64_t index = 0; index < updates && !error_failed(error); index++) {
        update(&self->stepper, round, round->batches[index % round->batch_count], error);
    }
    return !error_failed(error);
}

// Later batches measure their ratios from the sampler's log-probabilities, and the clip is so small
// that rounding alone can pass it, as in 8 bits.
static void warn_of_gap(FlowPolicy *self, const Round *round) {
    const Job *job = self->studio.job;
    double gap = mean_value(round->gap);
    double clip = fmin(job->recipe->clip_low, job->recipe->clip_high);
    if (round->batch_count > 1 && gap > clip && !self->has_warned_of_gap) {
        report_message(job->reporter,
                       "warning: sampler_gap is %.2g, above the clip of %g, so later batches are "
                       "clipped for rounding alone; give batches_per_rollout=1, or raise clip_low "
                       "and clip_high",
                       gap, clip);
        self->has_warned_of_gap = true;
    }
}

static StepResult report_step(FlowPolicy *self, const Round *round) {
    const Harvest *harvest = &round->harvest;
    Figures *figures = &self->figures;
    harvest_report_rewards(harvest, "", figures);
    figures_add(figures, "no_variance_share", mean_value(harvest->no_variance));
    if (self->studio.job->recipe->kl_coefficient > 0) {
        figures_add(figures, "kl", round->policy.divergence / (double)round->actions);
    }
    figures_add(figures, "clip_share", round->policy.clipped / (double)round->actions);
    figures_add(figures, "sampler_gap", mean_value(round->gap));
    if (harvest->reward.count > 0) {
        buffer_format(&figures->headline, "  reward %.3f", mean_value(harvest->reward));
    }
    double updates = round->updates > 0 ? (double)round->updates : NAN;
    return (StepResult){
        .loss = round->loss / updates,
        .gradient_norm = round->gradient_norm / updates,
        .tokens = round->actions * self->task.workload.training.unit.tokens,
        .why_empty = round->updates == 0 ? "every reward failed" : NULL,
        .lost = round->updates > 0 ? self->stepper.lost : (LostShares){0},
        .figures = *figures,
    };
}

// A stop may have cut the sampling or the scoring short, so the step is given up.
static bool step(Task *task, StepOrder order, StepResult *result, Error *error) {
    FlowPolicy *self = (FlowPolicy *)task;
    Round round = {order};
    figures_clear(&self->figures);
    double start = clock_seconds();
    bool is_drawn = draw(self, &round, error);
    figures_add_milliseconds(&self->figures, "rollout_ms", clock_seconds() - start);
    if (is_drawn && learn(self, &round, error)) {
        warn_of_gap(self, &round);
        *result = report_step(self, &round);
        order.position->steps++;
    }
    arena_free(&round.arena);
    return !error_failed(error);
}

static bool evaluate(Task *task, int64_t steps_done, const atomic_int *stop, MeanLoss *evaluation,
                     Error *error) {
    FlowPolicy *self = (FlowPolicy *)task;
    figures_clear(&self->figures);
    return judge_evaluate(&self->judge, steps_done, stop, &self->figures, evaluation, error);
}

const TaskKind FLOW_POLICY_TASK = {open_task, close_task, load, introduce, step, evaluate};
