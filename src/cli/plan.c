#include <time.h>

#include "cli/command.h"
#include "rl/rewards.h"
#include "train/plan/describe.h"

// A plan can do without the data, so data that cannot be read is only a warning.
static bool open_job(Job *job, Error *error) {
    Job blank = *job;
    Error cause = {0};
    if (job->recipe->dataset.count > 0 && job_open(job, JOB_BOTH_DATASETS, &cause) &&
        job_read(job, JOB_BOTH_DATASETS, &cause)) {
        if (!recipe_is_reinforcement(job->recipe)) {
            job_drop_tokenizer(job);
        }
        return true;
    }
    job_close(job);
    *job = blank;
    if (!job_open(job, JOB_NO_DATA, error)) {
        return false;
    }
    if (error_failed(&cause)) {
        report_message(job->reporter, "warning: %s", cause.message);
    }
    report_message(job->reporter, "planning without the data, for rows that all fill max_length");
    return true;
}

static Workload find_workload(const Job *job) {
    if (model_draws_images(job->model)) {
        return workload_of_images(job);
    }
    if (recipe_is_reinforcement(job->recipe)) {
        return workload_of_problems(job);
    }
    if (job->dataset == NULL) {
        return workload_of_recipe(job->recipe);
    }
    Batcher *batcher = job_batcher(job);
    Workload workload = workload_of_data(job, batcher);
    batcher_free(batcher);
    return workload;
}

// Leaves the job without a device if `card` or `device_memory` describes one that is not here.
static bool open_device(Job *job, Error *error) {
    const Recipe *recipe = job->recipe;
    if (recipe->card != RECIPE_CARD_NONE) {
        return recipe->device != RECIPE_DEVICE_CPU ||
               error_set(error, ERROR_INPUT, "give card or device=cpu, not both");
    }
    bool may_describe = recipe->device_memory != RECIPE_AUTO && recipe->device != RECIPE_DEVICE_CPU;
    if (may_describe && recipe->device_memory > device_gpu_bytes()) {
        return true;
    }
    return job_open_device(job, error) ||
           (recipe->device == RECIPE_DEVICE_CUDA && !may_describe &&
            error_prefix(error, "to plan for a card that is not here, give device_memory or card"));
}

static bool print_plan(const Job *job, bool json, Error *error) {
    Plan plan;
    if (!plan_foresee(&plan, job, find_workload(job), error)) {
        return false;
    }
    Buffer text = {0};
    (json ? plan_describe_json : plan_describe)(&plan, job, &text);
    bool ok = terminal_print(&text, error) && plan_check(&plan, job, error);
    buffer_free(&text);
    return ok;
}

// A reward for images may have a network, which stays on the device. Returns NULL if none is
// opened.
static Rewards *count_rewards(Job *job) {
    if (job->recipe->task != RECIPE_TASK_FLOW_GRPO || job->recipe->reward.count == 0) {
        return NULL;
    }
    Error cause = {0};
    Rewards *rewards =
        rewards_open(job->recipe, recipe_sandbox(job->recipe), job->reporter, &cause);
    if (rewards != NULL) {
        rewards_list_frozen(rewards, &job->lasting_parts);
    } else {
        report_message(job->reporter, "warning: planning without the rewards' memory: %s",
                       cause.message);
    }
    return rewards;
}

static bool run(const Invocation *invocation, Error *error) {
    Job job = {invocation->recipe, invocation->reporter, time(NULL), .only_looks = true};
    bool ok = job_check_own_reference(job.recipe, error) && open_job(&job, error) &&
              open_device(&job, error);
    Rewards *rewards = ok ? count_rewards(&job) : NULL;
    ok = ok && print_plan(&job, invocation->json, error);
    rewards_close(rewards);
    job_close(&job);
    return ok;
}

const Command COMMAND_PLAN = {
    .name = "plan",
    .summary = "Say whether a run fits in memory, and with which settings",
    .usage = "model=MODEL [device_memory=24GiB] [card=h100] [devices=8]",
    .details =
        "Makes the plan that train would, from the model's config.json alone. Where there is\n"
        "no such GPU, device_memory or card describes one. With devices, it chooses a layout for\n"
        "so many ranks. Exits with 3 if the run does not fit.",
    .keys = DATA_KEYS
    " " MACHINE_KEYS " " MEMORY_KEYS " eval_dataset batch_size micro_batch_size"
    " max_steps epochs save save_steps save_total_limit optimizer " PARALLEL_KEYS
    " card devices_per_machine balance_loss_coef indexer_loss_coef mtp_loss_coef " ROLLOUT_KEYS
    " width height sampling_steps timestep_share reward",
    .run = run,
};
