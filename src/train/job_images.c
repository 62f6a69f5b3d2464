#include "train/job_images.h"

#include <math.h>

#include "base/integer.h"
#include "data/captions.h"
#include "models/pipeline.h"
#include "train/job_problems.h"

#define FOR_IMAGES "for a model that draws images"

enum {
    USUAL_PROMPT_TOKENS = 512, // the default of max_length, under any task
};

bool job_check_medium(const Job *job, JobData data, Error *error) {
    const Recipe *recipe = job->recipe;
    if (!model_draws_images(job->model)) {
        return !recipe_is_flow(recipe) ||
               error_set(error, ERROR_INPUT,
                         "%s: this task is " FOR_IMAGES ", and %s is a language model",
                         recipe_origin(recipe, "task"), recipe->model);
    }
    if (job_data_comes_later(data)) {
        return error_set(error, ERROR_INPUT,
                         "%s draws images, and answers no text: use `ingot generate`",
                         recipe->model);
    }
    return data == JOB_PROMPTS || recipe_is_flow(recipe) ||
           error_set(error, ERROR_INPUT,
                     "%s draws images: give task=flow_matching or task=flow_grpo", recipe->model);
}

static bool check_text_keys(const Recipe *recipe, Error *error) {
    static const char UNSET[] = "be left out, as it is for text";
    const KeyRule rules[] = {
        {"chat_template", recipe->chat_template == NULL, UNSET},
        {"eos_token", recipe->eos_token == NULL, UNSET},
        {"tools", recipe->tools.count == 0, UNSET},
        {"environment", recipe->environment == NULL, UNSET},
        {"stop_strings", recipe->stop_strings.count == 0, UNSET},
        {"temperature", recipe->temperature == 1, UNSET},
        {"top_p", recipe->top_p == 1, UNSET},
        {"top_k", recipe->top_k == 0, UNSET},
    };
    return job_check_rules(recipe, FOR_IMAGES, rules, COUNT_OF(rules), error);
}

static bool check_training_keys(const Recipe *recipe, Error *error) {
    static const char PLAIN[] = "name files of captions, without weights";
    bool matches = recipe->task == RECIPE_TASK_FLOW_MATCHING;
    const KeyRule rules[] = {
        {"packing", !recipe->packing, "be false, as batch_size counts prompts"},
        {"dataset", job_list_is_plain(recipe->dataset), PLAIN},
        {"eval_dataset", job_list_is_plain(recipe->eval_dataset), PLAIN},
        {"batches_per_rollout", !matches || recipe->batches_per_rollout == 1,
         "be 1, unless task=flow_grpo"},
        {"batch_size", recipe_prompts_per_step(recipe) * recipe->num_generations <= 1 << 16,
         "be lower: a step may have 65536 images at most"},
    };
    return job_check_rules(recipe, FOR_IMAGES, rules, COUNT_OF(rules), error);
}

static bool check_policy_keys(const Recipe *recipe, Error *error) {
    static const char UNSET[] = "be left out, as it is for completions";
    const KeyRule rules[] = {
        {"num_generations", recipe->num_generations > 1,
         "be at least 2, as a prompt's images are judged against each other"},
        {"eta", recipe->eta >= 1e-3, "be at least 0.001, or a prompt's images are all the same"},
        {"sampling_steps", recipe->sampling_steps > 1, "be at least 2, as the last is not trained"},
        {"dual_clip", recipe->dual_clip == 0 || recipe->dual_clip > 1, "be above 1, or 0 for none"},
        {"ratio_level", recipe->ratio_level == RECIPE_LEVEL_TOKEN, UNSET},
        {"dynamic_sampling", !recipe->dynamic_sampling, UNSET},
        {"overlong_penalty", recipe->overlong_penalty == 0, UNSET},
        {"group_by_length", !recipe->group_by_length, UNSET},
    };
    return job_check_rules(recipe, "in task=flow_grpo", rules, COUNT_OF(rules), error);
}

static bool check_keys(const Recipe *recipe, JobData data, Error *error) {
    bool learns = data == JOB_BOTH_DATASETS || data == JOB_NO_DATA;
    return check_text_keys(recipe, error) &&
           (data == JOB_PROMPTS || check_training_keys(recipe, error)) &&
           (!learns || !recipe_is_reinforcement(recipe) || check_policy_keys(recipe, error));
}

static bool needs_pictures(const Job *job, JobData data) {
    return data != JOB_PROMPTS && job->recipe->task == RECIPE_TASK_FLOW_MATCHING;
}

static bool open_autoencoder(Job *job, Error *error) {
    const ModelFacts *facts = model_facts(job->model);
    Autoencoder *autoencoder = &job->autoencoder;
    if (!autoencoder_open(autoencoder, facts->pipeline_folder, (int32_t)job->recipe->width,
                          (int32_t)job->recipe->height, job_dtype(job), error)) {
        return false;
    }
    return autoencoder->patch_size == facts->flow.patch_size ||
           error_set(
               error, ERROR_INPUT,
               "%s: the transformer's \"in_channels\" is not 4 times the VAE's \"latent_channels\"",
               facts->pipeline_folder);
}

// `generate` needs no task, but these defaults of the tasks for images.
static void fit_defaults(Job *job) {
    Recipe *recipe = job->recipe;
    if (!recipe_was_given(recipe, "max_length")) {
        recipe->max_length = USUAL_PROMPT_TOKENS;
    }
    if (!recipe_was_given(recipe, "text_document")) {
        recipe->text_document = DOCUMENT_LINE;
    }
    for (int64_t index = 0; index < job->sources.count; index++) {
        Recipe own = recipe_for_entry(recipe, recipe->dataset.entries[index], &job->arena);
        job->sources.items[index].records.document = own.text_document;
    }
}

bool job_open_images(Job *job, JobData data, Error *error) {
    const Recipe *recipe = job->recipe;
    fit_defaults(job);
    if (!check_keys(recipe, data, error) || !open_autoencoder(job, error)) {
        return false;
    }
    job->prompts = prompts_open(job->model, recipe->max_length, job_dtype(job), error);
    if (job->prompts == NULL) {
        return false;
    }
    prompts_list_encoders(job->prompts, &job->early_parts);
    array_push(&job->lasting_parts, &job->autoencoder.decoder);
    if (needs_pictures(job, data)) {
        array_push(&job->lasting_parts, &job->autoencoder.encoder);
    }
    return true;
}

static bool read_all(const Job *job, JobData data, const DataSources *sources, Problems *problems,
                     Error *error) {
    for (int64_t index = 0; index < sources->count; index++) {
        if (!captions_load(problems, &sources->items[index], needs_pictures(job, data), error)) {
            return false;
        }
    }
    return problems->list.count > 0 ||
           error_set(error, ERROR_INPUT, "%s: every row is bad", sources->items[0].name);
}

// The report needs some prompts to show.
static void evaluate_first_prompts(Job *job) {
    job->evaluates_seen_prompts = true;
    for (int64_t index = 0; index < min64(job->problems.list.count, SHOWN_PROMPTS); index++) {
        array_push(&job->eval_problems.list, job->problems.list.items[index]);
    }
}

bool job_read_captions(Job *job, JobData data, Error *error) {
    if (data == JOB_PROMPTS && job->recipe->prompt != NULL) {
        captions_add_text(&job->problems, job->recipe->prompt);
        return true;
    }
    if (!read_all(job, data, &job->sources, &job->problems, error)) {
        return false;
    }
    if (job->eval_sources.count > 0) {
        return read_all(job, data, &job->eval_sources, &job->eval_problems, error);
    }
    if (data != JOB_PROMPTS && job_split_problems(job, error) && data == JOB_BOTH_DATASETS &&
        !job_has_held_out_data(job)) {
        evaluate_first_prompts(job);
    }
    return !error_failed(error);
}

ImageSizes job_image_sizes(const Job *job) {
    FlowFacts facts = model_facts(job->model)->flow;
    int64_t patches = patch_grid_count(job->autoencoder.grid);
    int64_t tokens = job->recipe->max_length + patches;
    return (ImageSizes){{tokens, 1, 1, tokens},
                        patches * facts.patch_size,
                        job->recipe->max_length * facts.text_size,
                        facts.pooled_size};
}

double job_time_shift(const Job *job) {
    return job->recipe->time_shift != RECIPE_UNSET
               ? job->recipe->time_shift
               : pipeline_time_shift(job->model, patch_grid_count(job->autoencoder.grid));
}

// The last step adds no noise, so it has no probability to learn from.
int64_t job_trained_times(const Job *job) {
    static const double ROUNDING = 1e-9;
    const Recipe *recipe = job->recipe;
    double times = recipe->timestep_share * (double)(recipe->sampling_steps - 1);
    return recipe_is_reinforcement(recipe) ? max64((int64_t)floor(times + ROUNDING), 1) : 1;
}
