#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/integer.h"
#include "train/job_experts.h"
#include "train/profiling.h"
#include "train/progress.h"
#include "train/ranks.h"
#include "train/retry.h"
#include "train/trainer_state.h"

enum {
    MOST_SKIPS_IN_A_ROW = 5
};

typedef struct {
    Trainer *trainer;
    const Reporter *reporter;
    const atomic_int *stop; // the rank's own
    Progress progress;
    Profiling profiling;
    int64_t skips_in_a_row;
    bool save_is_due;
    double step_start; // steps' times add up to the run's, less evaluations and saves
} Loop;

static bool is_multiple(int64_t step, int64_t interval) {
    return interval > 0 && step % interval == 0;
}

static bool must_stop(const Loop *loop) {
    return ranks_must_stop(loop->trainer->job.comm, loop->stop);
}

static bool lacks_evaluation(const Trainer *trainer) {
    bool has_one = trainer_keeps_folder(trainer) &&
                   metrics_has_evaluation(trainer->metrics, trainer->position.steps);
    return !ranks_follow_flag(trainer->job.comm, has_one);
}

static bool evaluation_is_due(const Trainer *trainer) {
    int64_t step = trainer->position.steps;
    return job_has_held_out_data(&trainer->job) &&
           (step == 0 || trainer_is_at_end(trainer) ||
            is_multiple(step, trainer->recipe->eval_steps)) &&
           lacks_evaluation(trainer);
}

static Retry begin_retry(const Loop *loop) {
    return retry_begin(loop->reporter, NULL, checkpoint_saver_unsaved_since(loop->trainer->saver));
}

// Waits for room after a line has failed, and cuts off what there is of it.
static bool mend_metrics(Loop *loop, Retry *retry, int64_t steps, Error *error) {
    while (retry_wait(retry, error)) {
        if (trainer_open_metrics(loop->trainer, steps, error)) {
            return true;
        }
    }
    return false;
}

static bool record_evaluation(Loop *loop, const MeanLoss *evaluation, Error *error) {
    int64_t step = loop->trainer->position.steps;
    Retry retry = begin_retry(loop);
    while (!metrics_add_evaluation(loop->trainer->metrics, step, evaluation, error)) {
        if (!mend_metrics(loop, &retry, step, error)) {
            return false;
        }
    }
    return true;
}

// At the first step there is nothing to lose, and mending would drop the first evaluation.
static bool record_step(Loop *loop, const StepResult *result, double seconds, int64_t peak_bytes,
                        Error *error) {
    int64_t step = loop->trainer->position.steps;
    Retry retry = begin_retry(loop);
    while (!metrics_add_step(loop->trainer->metrics, step, result, seconds, peak_bytes, error)) {
        if (step == 1 || !mend_metrics(loop, &retry, step - 1, error)) {
            return false;
        }
        loop->step_start = clock_seconds();
    }
    return true;
}

static bool sync_records(Trainer *trainer, Error *error) {
    const char *loads_path = run_folder_entry(&trainer->folder, RUN_LOADS_FILE);
    return metrics_sync(trainer->metrics, error) &&
           expert_loads_write(&trainer->loads, loads_path, error);
}

// The lines must be on the disk before a checkpoint is, but are not worth losing one for.
static void sync_metrics(const Loop *loop) {
    Error error = {0};
    if (trainer_keeps_folder(loop->trainer) && !sync_records(loop->trainer, &error)) {
        report_message(loop->reporter, "warning: %s", error.message);
    }
}

// One that is stopped leaves no line, so the resumed run makes it.
static bool evaluate_if_due(Loop *loop, Error *error) {
    Trainer *trainer = loop->trainer;
    if (!evaluation_is_due(trainer)) {
        return true;
    }
    MeanLoss evaluation;
    Task *task = trainer->task;
    if (!task->kind->evaluate(task, trainer->position.steps, loop->stop, &evaluation, error)) {
        return false;
    }
    if (evaluation.is_whole && trainer_keeps_folder(trainer)) {
        progress_evaluation(&loop->progress, trainer->position.steps, &evaluation);
        record_evaluation(loop, &evaluation, error);
    }
    loop->step_start = clock_seconds();
    return comm_agree(trainer->job.comm, error);
}

// The time that a save holds up is no part of the next step's.
static bool save_if_due(Loop *loop, Error *error) {
    Trainer *trainer = loop->trainer;
    double start = clock_seconds();
    bool ok = checkpoint_saver_poll(trainer->saver, error);
    // Saving after a skipped step would push out checkpoints from before the trouble.
    if (ok && loop->save_is_due && loop->skips_in_a_row == 0) {
        loop->save_is_due = false;
        sync_metrics(loop);
        ok = checkpoint_saver_start(trainer->saver, trainer->position, error);
    }
    loop->step_start += clock_seconds() - start;
    return ok;
}

static bool save_last(Loop *loop, Error *error) {
    Trainer *trainer = loop->trainer;
    if (!trainer->recipe->save) {
        return true;
    }
    if (must_stop(loop)) {
        report_message(loop->reporter, "saving before the stop; another signal gives that up");
    }
    sync_metrics(loop);
    return checkpoint_saver_finish(trainer->saver, trainer->position, error);
}

static bool note_skip(Loop *loop, Error *error) {
    const Trainer *trainer = loop->trainer;
    loop->skips_in_a_row++;
    report_message(loop->reporter, "step %" PRId64 ": skipped, as the gradient is not finite",
                   trainer->position.steps);
    bool learned_nothing = trainer_is_at_end(trainer) && trainer->position.updates == 0;
    if (loop->skips_in_a_row < MOST_SKIPS_IN_A_ROW && !learned_nothing) {
        return true;
    }
    Error failure = {0};
    if (!checkpoint_saver_wait(trainer->saver, &failure)) {
        report_message(loop->reporter, "warning: %s", failure.message);
    }
    return error_set(error, ERROR_RUNTIME,
                     "the gradient was not finite in %" PRId64 " steps in a row, so the run has "
                     "stopped; try a lower learning_rate or more warmup_steps, in a new output_dir",
                     loop->skips_in_a_row);
}

static bool note_outcome(Loop *loop, const StepResult *result, Error *error) {
    if (result->why_empty != NULL) {
        report_message(loop->reporter, "step %" PRId64 ": skipped, as %s",
                       loop->trainer->position.steps, result->why_empty);
        return true;
    }
    if (!isfinite(result->gradient_norm)) {
        return note_skip(loop, error);
    }
    loop->skips_in_a_row = 0;
    return true;
}

static bool finish_profile(Loop *loop, Error *error) {
    Trainer *trainer = loop->trainer;
    profiling_finish(&loop->profiling, &trainer->job, &trainer->folder, error);
    loop->step_start = clock_seconds();
    return comm_agree(trainer->job.comm, error);
}

// The loads of a step that is skipped may come from scores that are not finite.
static bool ask_for_step(Trainer *trainer, StepOrder order, StepResult *result, Error *error) {
    order.loads = job_expert_loads(&trainer->job);
    *result = (StepResult){0};
    bool ok = trainer->task->kind->step(trainer->task, order, result, error);
    result->balance = expert_loads_balance(&order.loads);
    if (ok && isfinite(result->gradient_norm)) {
        expert_loads_add(&trainer->loads, &order.loads);
    }
    expert_loads_free(&order.loads);
    return ok;
}

static bool take_step(Loop *loop, Error *error) {
    Trainer *trainer = loop->trainer;
    double rate = rate_schedule_at(&trainer->schedule, trainer->position.steps);
    Profile *profile = profiling_begin_step(&loop->profiling, trainer->position.steps);
    int64_t step = trainer->position.steps + 1;
    StepOrder order = {&trainer->position, rate, loop->stop, profile};
    StepResult result;
    if (!ask_for_step(trainer, order, &result, error)) {
        return false;
    }
    if (trainer->position.steps < step) {
        return true; // it was given up for a stop
    }
    result.learning_rate = rate;
    result.profiled = profile != NULL;
    double seconds = clock_seconds() - loop->step_start;
    loop->step_start += seconds;

    double usual_seconds = profile != NULL ? profile_end_step(profile, step) : seconds;
    progress_step(&loop->progress, step, &result, usual_seconds);
    Comm *comm = trainer->job.comm;
    int64_t peak_bytes = ranks_most(comm, runtime_peak_bytes(trainer->job.runtime));
    if (trainer_keeps_folder(trainer)) {
        record_step(loop, &result, seconds, peak_bytes, error);
    }
    if (!comm_agree(comm, error)) {
        return false;
    }
    if (profiling_has_enough(&loop->profiling) && !finish_profile(loop, error)) {
        return false;
    }
    loop->save_is_due |= trainer->recipe->save && is_multiple(step, trainer->recipe->save_steps);
    note_outcome(loop, &result, error);
    return comm_agree(comm, error);
}

// The last step's save has nothing to overlap with, so it is left to save_last().
static bool take_steps(Loop *loop, Error *error) {
    loop->step_start = clock_seconds();
    while (!trainer_is_at_end(loop->trainer) && !must_stop(loop)) {
        if (!save_if_due(loop, error) || !evaluate_if_due(loop, error) ||
            (!must_stop(loop) && !take_step(loop, error))) {
            return false;
        }
    }
    return save_last(loop, error) && finish_profile(loop, error) &&
           (must_stop(loop) || evaluate_if_due(loop, error));
}

static void report_stop(const Loop *loop) {
    const Trainer *trainer = loop->trainer;
    report_message(loop->reporter, "stopped after step %" PRId64 "; %s", trainer->position.steps,
                   trainer->recipe->save ? "run the same command to resume"
                                         : "save=false, so it was not saved");
}

// An epoch's last rollout may have fewer batches than the others.
static int64_t planned_updates(const Trainer *trainer) {
    const Recipe *recipe = trainer->recipe;
    const Task *task = trainer->task;
    int64_t steps = trainer->position.steps;
    if (!recipe_is_reinforcement(recipe)) {
        return steps;
    }
    int64_t batches = divide_up(trainer->job.problems.list.count, recipe->batch_size);
    return steps / task->steps_per_epoch * batches * recipe->num_iterations +
           steps % task->steps_per_epoch * task->updates_per_step;
}

static bool finish(Trainer *trainer, double seconds, Error *error) {
    const Reporter *reporter = trainer->job.reporter;
    RunFolder *folder = &trainer->folder;
    if (trainer_keeps_folder(trainer) && sync_records(trainer, error)) {
        run_folder_finish(folder, &trainer->job, trainer->position.steps, error);
    }
    if (!comm_agree(trainer->job.comm, error)) {
        return false;
    }
    int64_t each = trainer->task->updates_per_step;
    int64_t skipped = planned_updates(trainer) - trainer->position.updates;
    if (skipped > 0) {
        report_message(reporter, "warning: %s skipped in all: %" PRId64,
                       each > 1 ? "updates" : "steps", skipped);
    }
    bool has_model = trainer->recipe->save;
    report_message(reporter, "finished in %s; the %s in %s", duration_text(seconds).text,
                   has_model ? "model is" : "metrics are",
                   run_folder_entry(folder, has_model ? "model" : RUN_METRICS_FILE));
    return true;
}

TrainerOutcome trainer_run(Trainer *trainer, const atomic_int *stop, Error *error) {
    const Reporter *reporter = trainer->job.reporter;
    if (trainer->folder.is_finished) {
        report_message(
            reporter, "the run in %s has already finished; to train again, choose a new output_dir",
            trainer->folder.path);
        return TRAINER_FINISHED;
    }
    double start = clock_seconds();
    Loop loop = {trainer, reporter, stop, {reporter, trainer->schedule.total_steps}};
    if (trainer->recipe->profile) {
        loop.profiling = profiling_plan(&trainer->job, trainer->position.steps,
                                        trainer->schedule.total_steps, trainer->plan.profile_bytes);
    }
    bool has_run = trainer_begin(trainer, error) && take_steps(&loop, error);
    profiling_free(&loop.profiling);
    checkpoint_saver_destroy(trainer->saver);
    trainer->saver = NULL;
    TrainerOutcome outcome = TRAINER_FAILED;
    if (has_run && must_stop(&loop)) {
        report_stop(&loop);
        outcome = TRAINER_STOPPED;
    } else if (has_run && finish(trainer, clock_seconds() - start, error)) {
        outcome = TRAINER_FINISHED;
    }
    metrics_conclude(trainer->metrics, outcome == TRAINER_STOPPED, error);
    return outcome;
}
