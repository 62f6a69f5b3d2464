#include "train/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/integer.h"
#include "base/size_text.h"
#include "models/folder.h"
#include "train/job_lora.h"
#include "train/recipe_keys.h"

enum {
    AVERAGED_STEPS = 20
};

static void append_count(Buffer *text, int64_t count, const char *what) {
    double unit = count < 1000000 ? 1e3 : 1e6;
    buffer_format(text, ", %.1f%s %s", (double)count / unit, unit == 1e3 ? "K" : "M", what);
}

static void introduce_model(const Job *job) {
    const Recipe *recipe = job->recipe;
    Buffer counts = {0};
    append_count(&counts, model_count_parameters(job->model), "parameters");
    if (model_facts(job->model)->experts > 0) {
        append_count(&counts, model_count_active_parameters(job->model), "active for a token");
    }
    report_message(job->reporter, "model: %s (%s%s%s)", recipe->model,
                   model_facts(job->model)->family, counts.bytes,
                   recipe->init == RECIPE_INIT_RANDOM ? ", random" : "");
    buffer_free(&counts);
    if (job->lora != NULL) {
        job_introduce_lora(job);
    }
    int threads = thread_pool_size(job->threads);
    Buffer precision = {0};
    recipe_key_format(recipe_key_find("precision"), recipe, &precision);
    report_message(job->reporter, "device: %s, %d thread%s, precision %s, %s of memory",
                   job->device->name, threads, threads == 1 ? "" : "s", precision.bytes,
                   size_text(runtime_peak_bytes(job->runtime)).text);
    buffer_free(&precision);
    precision_introduce(job);
}

void progress_introduce(const Job *job, const Task *task, const RateSchedule *schedule) {
    const Reporter *reporter = job->reporter;
    introduce_model(job);
    task->kind->introduce(task);
    report_message(reporter, "steps: %" PRId64 " (%" PRId64 " in an epoch, %" PRId64 " of warm-up)",
                   schedule->total_steps, task->steps_per_epoch, schedule->warmup_steps);

    int64_t longest = task->workload.training.unit.longest;
    if (!model_draws_images(job->model) && longest > model_facts(job->model)->longest) {
        report_message(reporter,
                       "warning: a row has %" PRId64 " tokens; the model was made for %" PRId64,
                       longest, model_facts(job->model)->longest);
    }
    if (schedule->total_steps == 1 && schedule->warmup_steps > 0) {
        bool is_limited = job->recipe->max_steps != RECIPE_UNSET;
        report_message(reporter,
                       "warning: the only step is warm-up, at a rate of 0, and learns nothing; %s "
                       "warmup_steps=0",
                       is_limited ? "raise max_steps, or set"
                                  : "raise epochs, or set packing=false or");
    }
}

DurationText duration_text(double seconds) {
    int64_t whole = llround(fmin(seconds, 1e15));
    DurationText result;
    if (whole < 60) {
        snprintf(result.text, sizeof result.text, "%" PRId64 "s", whole);
    } else if (whole < 3600) {
        snprintf(result.text, sizeof result.text, "%" PRId64 "m%02" PRId64 "s", whole / 60,
                 whole % 60);
    } else {
        snprintf(result.text, sizeof result.text, "%" PRId64 "h%02" PRId64 "m", whole / 3600,
                 whole / 60 % 60);
    }
    return result;
}

double progress_average(double average, int64_t steps_seen, double value) {
    // The first step pays for set-up, so the second replaces it.
    return average + (value - average) / (double)max64(1, min64(steps_seen, AVERAGED_STEPS));
}

void progress_step(Progress *progress, int64_t step, const StepResult *result, double seconds) {
    int64_t seen = progress->steps_seen;
    progress->seconds = progress_average(progress->seconds, seen, seconds);
    progress->tokens = progress_average(progress->tokens, seen, (double)result->tokens);
    progress->steps_seen++;

    int64_t total = progress->total_steps;
    Buffer line = {0};
    buffer_format(&line, "step %" PRId64 "/%" PRId64 "  loss %.4f", step, total, result->loss);
    pair_rewards_append_text(result->rewards, &line);
    buffer_append_string(&line, buffer_string(&result->figures.headline));
    buffer_format(&line, "  %.0f tokens/s  %s left", progress->tokens / progress->seconds,
                  duration_text(progress->seconds * (double)(total - step)).text);
    if (progress->steps_seen == 1 || step == total) {
        report_message(progress->reporter, "%s", line.bytes);
    } else {
        report_progress(progress->reporter, step, total, "%s", line.bytes);
    }
    buffer_free(&line);
}

void progress_evaluation(const Progress *progress, int64_t step, const MeanLoss *evaluation) {
    Buffer rewards = {0};
    pair_rewards_append_text(evaluation->rewards, &rewards);
    buffer_append_string(&rewards, buffer_string(&evaluation->figures.headline));
    report_message(progress->reporter, "step %" PRId64 ": eval_loss %.4f%s", step, evaluation->loss,
                   buffer_string(&rewards));
    buffer_free(&rewards);
}
