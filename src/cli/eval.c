#include <inttypes.h>
#include <math.h>
#include <time.h>

#include "cli/command.h"
#include "cli/images.h"
#include "formats/json.h"
#include "rl/assessment.h"
#include "train/evaluator.h"
#include "train/plan/plan.h"
#include "train/reference.h"

// --- The loss on given answers ---

static bool print_evaluation(MeanLoss evaluation, bool json, Error *error) {
    if (!isfinite(evaluation.loss)) {
        return error_set(error, ERROR_RUNTIME, "the loss is not finite: the model overflows");
    }
    Buffer text = {0};
    PairRewards rewards = evaluation.rewards;
    if (json) {
        buffer_append_string(&text, "{\"loss\": ");
        json_append_number(&text, evaluation.loss);
        buffer_format(&text, ", \"tokens\": %" PRId64, evaluation.tokens);
        if (rewards.pairs > 0) {
            buffer_format(&text, ", \"pairs\": %" PRId64, rewards.pairs);
        }
        pair_rewards_append_json(rewards, "", &text);
        buffer_append_string(&text, "}\n");
    } else if (rewards.pairs > 0) {
        buffer_format(&text, "loss %.4f", evaluation.loss);
        pair_rewards_append_text(rewards, &text);
        buffer_format(&text, "  over %" PRId64 " pairs\n", rewards.pairs);
    } else {
        buffer_format(&text, "loss %.4f (perplexity %.2f) over %" PRId64 " tokens\n",
                      evaluation.loss, exp(evaluation.loss), evaluation.tokens);
    }
    bool ok = terminal_print(&text, error);
    buffer_free(&text);
    return ok;
}

static bool evaluate(Job *job, const Reference *reference, bool json, Error *error) {
    dataset_report(job->dataset, "dataset", job->reporter);
    const Dataset *held_out = dataset_held_out(job->dataset);
    const Dataset *dataset = held_out != NULL ? held_out : job->dataset;
    Workload workload = {.evaluation = workload_evaluation(job->recipe, dataset)};
    Plan plan;
    Evaluator evaluator = {0};
    MeanLoss evaluation;
    bool ok = plan_make(&plan, job, workload, NULL, error) && plan_check(&plan, job, error) &&
              job_fetch_weights(job, error) &&
              evaluator_load(&evaluator, job, dataset, plan.finding.evaluation, error) &&
              job_fill_weights(job, error) && reference_fill_weights(reference, job, error) &&
              evaluator_run(&evaluator, NULL, &evaluation, error) &&
              print_evaluation(evaluation, json, error);
    evaluator_free(&evaluator);
    return ok;
}

// --- The rewards of the model's own answers ---

static void format_assessment_json(const Job *job, const Harvest *harvest, const Figures *figures,
                                   Buffer *text) {
    buffer_append_string(text, "{\"loss\": ");
    json_append_number(text, held_out_loss(harvest));
    buffer_format(text, ", \"prompts\": %" PRId64 "%s}\n", job->eval_problems.list.count,
                  buffer_string(&figures->members));
}

static void format_accuracy(const Job *job, const Harvest *harvest, Buffer *text) {
    if (harvest->correct.count == 0) {
        buffer_append_string(text, "no accuracy, as the first reward judged no completion\n");
        return;
    }
    int64_t attempts = recipe_eval_generations(job->recipe);
    buffer_format(text, "accuracy %.1f%%", 100 * mean_value(harvest->correct));
    if (attempts > 1) {
        buffer_format(text, "  pass@%" PRId64 " %.1f%%", attempts,
                      100 * mean_value(harvest->any_correct));
    }
    buffer_format(text, "  over %" PRId64 " prompts\n", harvest->any_correct.count);
}

static void format_assessment(const Job *job, const Harvest *harvest, Buffer *text) {
    format_accuracy(job, harvest, text);
    buffer_format(text, "reward %.4f", mean_value(harvest->reward));
    int64_t parts = rewards_count(harvest->rewards);
    for (int64_t part = 0; parts > 1 && part < parts; part++) {
        if (harvest->parts[part].count > 0) {
            buffer_format(text, "  %s %.4f", rewards_label(harvest->rewards, part),
                          mean_value(harvest->parts[part]));
        }
    }
    buffer_format(text,
                  "\nlength %.1f tokens on average and %" PRId64 " at most; %.1f%% cut off%s\n",
                  mean_value(harvest->length), harvest->longest, 100 * mean_value(harvest->cut_off),
                  job_has_turns(job) ? "" : " at max_new_tokens");
    if (job_has_turns(job)) {
        buffer_format(text, "%.2f turns and %.2f tool calls on average\n",
                      mean_value(harvest->turns), mean_value(harvest->calls));
    }
}

static bool print_assessment(const Job *job, const Harvest *harvest, bool json, Error *error) {
    Figures figures = {0};
    held_out_report(job, harvest, "", &figures);
    Buffer text = {0};
    if (json) {
        format_assessment_json(job, harvest, &figures, &text);
    } else {
        format_assessment(job, harvest, &text);
    }
    bool ok = terminal_print(&text, error);
    buffer_free(&text);
    figures_free(&figures);
    return ok;
}

static bool assess(Job *job, bool json, Error *error) {
    Assessment assessment;
    bool ok = assessment_make(&assessment, job, error) &&
              print_assessment(job, &assessment.harvest, json, error);
    assessment_free(&assessment);
    return ok;
}

static bool measure(Job *job, const Reference *reference, bool json, Error *error) {
    if (model_draws_images(job->model)) {
        return images_evaluate(job, json, error);
    }
    return recipe_is_reinforcement(job->recipe) ? assess(job, json, error)
                                                : evaluate(job, reference, json, error);
}

static bool run(const Invocation *invocation, Error *error) {
    Job job = {invocation->recipe, invocation->reporter, time(NULL)};
    Reference reference = {0};
    bool ok = job_open(&job, JOB_DATASET, error) && reference_open(&reference, &job, error) &&
              job_read_and_open_device(&job, JOB_DATASET, error) &&
              measure(&job, &reference, invocation->json, error);
    job_close(&job);
    reference_close(&reference);
    return ok;
}

const Command COMMAND_EVAL = {
    .name = "eval",
    .summary = "Measure a model's loss or its rewards on a data set",
    .usage = "model=MODEL dataset=FILE",
    .details = "Prints the mean loss over the tokens that train would learn from.\n"
               "With validation_split, that is the loss on the rows that are held out.\n"
               "With task=dpo, it is the mean over pairs, against reference_model.\n"
               "With task=grpo or dapo, it samples and scores completions as a run's evaluation\n"
               "does, and prints accuracy, pass@k, reward and lengths; temperature=0 is greedy.\n"
               "With task=flow_matching or flow_grpo, it does as that task's evaluation does.\n"
               "With --json: one line with those figures.",
    .keys = DATA_KEYS
    " " MACHINE_KEYS " batch_size micro_batch_size device_memory head_chunks dpo_beta "
    "reference_model reward max_new_tokens temperature top_p top_k "
    "stop_strings num_generations eval_generations speculate environment " TURN_KEYS " " IMAGE_KEYS,
    .run = run,
};
