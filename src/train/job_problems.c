#include "train/job_problems.h"

#include <inttypes.h>

#include "base/integer.h"
#include "base/memory.h"
#include "data/split.h"

#define IN_REINFORCEMENT "in reinforcement learning"

static bool has_weights(RecipeList list) {
    return list.count > 0 && list.entries[0].weight != 0;
}

bool job_list_is_plain(RecipeList list) {
    return !recipe_list_is_random(list) && !has_weights(list);
}

bool job_check_rules(const Recipe *recipe, const char *where, const KeyRule *rules, int64_t count,
                     Error *error) {
    for (const KeyRule *rule = rules; rule < rules + count; rule++) {
        if (!rule->holds) {
            const char *origin = recipe_origin(recipe, rule->key);
            return error_set(error, ERROR_INPUT, "%s%s%s, %s must %s", origin != NULL ? origin : "",
                             origin != NULL ? ": " : "", where, rule->key, rule->need);
        }
    }
    return true;
}

static bool has_reward(const Recipe *recipe, const char *name) {
    for (int64_t index = 0; index < recipe->reward.count; index++) {
        if (strcmp(recipe->reward.items[index].name, name) == 0) {
            return true;
        }
    }
    return false;
}

static bool check_learning(const Recipe *recipe, Error *error) {
    const KeyRule rules[] = {
        {"num_generations", recipe->num_generations > 1,
         "be at least 2, as a prompt's completions are judged against each other"},
        {"temperature", recipe->temperature > 0, "be above 0, or all completions are the same"},
        {"top_k", recipe->top_k != 1, "not be 1, or all completions are the same"},
        {"eval_dataset", job_list_is_plain(recipe->eval_dataset),
         "name files of prompts, without weights"},
        {"dual_clip", recipe->dual_clip == 0 || recipe->dual_clip > 1, "be above 1, or 0 for none"},
        {"overlong_buffer", recipe->overlong_buffer <= recipe->max_new_tokens,
         "be at most max_new_tokens"},
    };
    return job_check_rules(recipe, IN_REINFORCEMENT, rules, COUNT_OF(rules), error);
}

bool job_check_reinforcement(const Recipe *recipe, JobData data, Error *error) {
    const KeyRule rules[] = {
        {"packing", !recipe->packing, "be false, as batch_size counts prompts"},
        {"eos_token", recipe->eos_token == NULL,
         "be unset: the model's own tokens end a completion"},
        {"dataset", job_list_is_plain(recipe->dataset), "name files of prompts, without weights"},
        {"environment", recipe->environment != NULL || !has_reward(recipe, "environment"),
         "be set, for reward=environment"},
        {"batch_size", recipe_prompts_per_step(recipe) * recipe->num_generations <= 1 << 24,
         "be lower: a step may have 16777216 completions at most"},
    };
    bool learns = data != JOB_DATASET;
    if ((learns && !check_learning(recipe, error)) ||
        !job_check_rules(recipe, IN_REINFORCEMENT, rules, COUNT_OF(rules), error)) {
        return false;
    }
    return recipe->max_new_tokens < recipe->max_length ||
           error_set(error, ERROR_INPUT,
                     "max_new_tokens=%" PRId64 " leaves no room for a prompt in max_length=%" PRId64
                     ", which limits both together",
                     recipe->max_new_tokens, recipe->max_length);
}

static bool read_all(const Recipe *recipe, const DataSources *sources, const TextTools *tools,
                     Problems *problems, Error *error) {
    int64_t longest = recipe->max_length - recipe->max_new_tokens;
    for (int64_t index = 0; index < sources->count; index++) {
        if (!problems_load(problems, &sources->items[index], tools, longest, error)) {
            return false;
        }
    }
    if (problems->list.count == 0 && problems->too_long > 0) {
        return error_set(error, ERROR_INPUT,
                         "%s: every prompt is longer than the %" PRId64
                         " tokens that max_new_tokens leaves of max_length",
                         sources->items[0].name, longest);
    }
    return problems->list.count > 0 ||
           error_set(error, ERROR_INPUT, "%s: every row is bad", sources->items[0].name);
}

bool job_read_problems(Job *job, const TextTools *tools, Error *error) {
    const Recipe *recipe = job->recipe;
    job->stop_id = job->chat != NULL ? chat_end_of_turn(job->chat) : -1;
    if (!read_all(recipe, &job->sources, tools, &job->problems, error)) {
        return false;
    }
    if (job->eval_sources.count > 0) {
        return read_all(recipe, &job->eval_sources, tools, &job->eval_problems, error);
    }
    return job_split_problems(job, error);
}

bool job_split_problems(Job *job, Error *error) {
    const Recipe *recipe = job->recipe;
    DatasetOptions options = {.held_out = recipe->validation_split, .seed = (uint64_t)recipe->seed};
    Split split;
    if (!split_plan(&options, job->problems.list.count, &split, error)) {
        return false;
    }
    problems_hold_out(&job->problems, split.held, split.key, &job->eval_problems);
    return true;
}

void job_evaluate_all_unless_split(Job *job) {
    if (!job_has_held_out_data(job)) {
        problems_hold_out(&job->problems, job->problems.list.count, 0, &job->eval_problems);
    }
}

int64_t job_rollouts_per_epoch(const Job *job) {
    return divide_up(job->problems.list.count, recipe_prompts_per_step(job->recipe));
}

void job_report_problems(const Job *job, const Reporter *reporter) {
    problems_report(&job->problems, "dataset", reporter);
    if (job_has_held_out_data(job) && !job->evaluates_seen_prompts) {
        problems_report(&job->eval_problems, "eval_dataset", reporter);
    }
}
