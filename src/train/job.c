#include "train/job.h"

#include <inttypes.h>
#include <pthread.h>

#include "comm/collective.h"
#include "comm/session.h"
#include "models/folder.h"
#include "models/open.h"
#include "train/job_checks.h"
#include "train/job_data.h"
#include "train/job_experts.h"
#include "train/job_images.h"
#include "train/job_kernels.h"
#include "train/job_lora.h"
#include "train/job_problems.h"
#include "train/precision.h"

Model *job_open_model(const Recipe *recipe, const Reporter *reporter, Error *error) {
    return job_check_model_path(recipe->model, error)
               ? model_open(recipe->model, recipe->adapter_base, reporter, error)
               : NULL;
}

// A table of learned positions has no row for a later one.
static bool fit_max_length(Job *job, Error *error) {
    Recipe *recipe = job->recipe;
    int64_t limit = model_facts(job->model)->position_limit;
    if (limit == 0 || recipe->max_length <= limit) {
        return true;
    }
    if (recipe_was_given(recipe, "max_length")) {
        return error_set(error, ERROR_INPUT,
                         "%s: max_length=%" PRId64 " is above the %" PRId64
                         " positions that this model has learned",
                         recipe_origin(recipe, "max_length"), recipe->max_length, limit);
    }
    recipe->max_length = limit;
    report_message(job->reporter, "max_length is %" PRId64 ", the most that this model takes",
                   limit);
    return true;
}

bool job_open(Job *job, JobData data, Error *error) {
    const Recipe *recipe = job->recipe;
    if (!job_check_keys(recipe, data, error) ||
        (data != JOB_NO_DATA && !job_find_sources(job, data, error))) {
        return false;
    }
    job->threads =
        thread_pool_create(recipe->threads > 0 ? (int)recipe->threads : comm_cores(job->comm));
    job->model = job_open_model(recipe, job->reporter, error);
    bool is_training = data == JOB_BOTH_DATASETS || data == JOB_NO_DATA;
    if (job->model == NULL || !job_check_medium(job, data, error) ||
        !job_choose_lora(job, is_training, error) ||
        (is_training && !job_choose_extra(job, error)) || !precision_choose_layers(job, error) ||
        !job_open_kernels(job, error)) {
        return false;
    }
    if (data == JOB_BOTH_DATASETS && model_facts(job->model)->caveat != NULL) {
        report_message(job->reporter, "%s", model_facts(job->model)->caveat);
    }
    if (model_draws_images(job->model)) {
        return job_open_images(job, data, error);
    }
    if (job_data_comes_later(data)) {
        return fit_max_length(job, error);
    }
    return data == JOB_PROMPTS ||
           (fit_max_length(job, error) &&
            (!recipe_is_reinforcement(recipe) || job_check_reinforcement(recipe, data, error)));
}

// Muon's update multiplies matrices. If ranks chose their own ways to, their weights would drift.
static bool is_tuned(const Job *job) {
    const Recipe *recipe = job->recipe;
    bool must_agree = comm_size(job->comm) > 1 && recipe->optimizer == RECIPE_OPTIMIZER_MUON;
    return recipe->tune && !recipe->deterministic && !must_agree;
}

DeviceKind job_device_kind(RecipeDevice device) {
    static const DeviceKind KINDS[] = {
        [RECIPE_DEVICE_AUTO] = DEVICE_AUTO,
        [RECIPE_DEVICE_CPU] = DEVICE_CPU,
        [RECIPE_DEVICE_CUDA] = DEVICE_CUDA,
    };
    return KINDS[device];
}

bool job_open_device(Job *job, Error *error) {
    DeviceOptions options = {
        .kind = job_device_kind(job->recipe->device),
        .deterministic = job->recipe->deterministic,
        .local_rank = comm_local_rank(job->comm),
        .threads = job->threads,
        .reporter = job->reporter,
    };
    job->device = device_open(&options, error);
    job->runtime = job->device != NULL ? runtime_create(job->device) : NULL;
    if (job->runtime != NULL && is_tuned(job)) {
        runtime_set_tune_mode(job->runtime, TUNE_MEASURE, 0);
    }
    return comm_attach(job->comm, job->device, error);
}

typedef struct {
    Job *job;
    JobData data;
    Error error;
} Reading;

static void *read_in_background(void *argument) {
    Reading *reading = argument;
    job_read(reading->job, reading->data, &reading->error);
    return NULL;
}

// The device stays on the calling thread, to which a GPU's context is bound.
bool job_read_and_open_device(Job *job, JobData data, Error *error) {
    Reading reading = {job, data};
    pthread_t reader;
    bool has_thread = pthread_create(&reader, NULL, read_in_background, &reading) == 0;
    job_open_device(job, error);
    if (has_thread) {
        pthread_join(reader, NULL);
    } else {
        read_in_background(&reading);
    }
    if (!error_failed(error)) {
        *error = reading.error;
    }
    return !error_failed(error);
}

void job_drop_tokenizer(Job *job) {
    job->has_dropped_tokenizer = job->tokenizer != NULL;
    tokenizer_free(job->tokenizer);
    job->tokenizer = NULL;
}

FrozenOptions job_frozen_options(const Job *job) {
    return (FrozenOptions){job->device, job->recipe->init == RECIPE_INIT_RANDOM, job->reporter};
}

static bool check_parts(const Job *job, FrozenList parts, Error *error) {
    for (int64_t index = 0; index < parts.count && !error_failed(error); index++) {
        frozen_check(parts.items[index], job_frozen_options(job), error);
    }
    return !error_failed(error);
}

bool job_fetch_weights(Job *job, Error *error) {
    bool is_fetched = job->recipe->init == RECIPE_INIT_RANDOM
                          ? model_fetch_frozen(job->model, job->reporter, error)
                          : model_fetch_weights(job->model, job->reporter, error);
    return is_fetched && check_parts(job, job->early_parts, error) &&
           check_parts(job, job->lasting_parts, error);
}

static bool fill_weights(Job *job, bool only_frozen, Error *error) {
    const Recipe *recipe = job->recipe;
    WeightOrigin origin = {recipe->init == RECIPE_INIT_RANDOM, (uint64_t)recipe->seed, only_frozen,
                           job->reporter};
    return model_fill_weights(job->model, job->runtime, origin, error);
}

bool job_fill_weights(Job *job, Error *error) {
    return fill_weights(job, false, error);
}

bool job_fill_frozen_weights(Job *job, Error *error) {
    return fill_weights(job, true, error);
}

Batcher *job_batcher(const Job *job) {
    const Recipe *recipe = job->recipe;
    BatcherOptions options = {
        .batch_size = recipe->batch_size,
        .packing = recipe->packing,
        .shuffle = recipe->shuffle,
        .seed = (uint64_t)recipe->seed,
    };
    return batcher_create(job->dataset, &options);
}

Network job_network(const Job *job, Graph *graph) {
    return (Network){
        .graph = graph,
        .dtype = job_dtype(job),
        .initial_deviation = model_facts(job->model)->initial_deviation,
        .lora = job->lora,
        .freezes_model = job->lora != NULL,
        .quantizes = job->recipe->quantize == RECIPE_QUANTIZE_NF4,
        .expert_order = job->expert_order,
        .replacements = job->replacements,
    };
}

void job_close(Job *job) {
    if (job->runtime != NULL) {
        runtime_destroy(job->runtime);
    }
    array_free(&job->lasting_parts);
    array_free(&job->early_parts);
    prompts_close(job->prompts);
    autoencoder_free(&job->autoencoder);
    comm_detach(job->comm);
    device_close(job->device);
    problems_free(&job->eval_problems);
    problems_free(&job->problems);
    environment_close(job->environment);
    toolbox_close(job->toolbox);
    dataset_free(job->own_eval_dataset);
    dataset_free(job->dataset);
    job_free_sources(job);
    chat_free(job->chat);
    tokenizer_free(job->tokenizer);
    expert_loads_free(&job->measured_loads);
    triton_module_free(job->kernels);
    lora_free(&job->own_lora);
    model_free(job->model);
    thread_pool_destroy(job->threads);
    arena_free(&job->arena);
    *job = (Job){0};
}
