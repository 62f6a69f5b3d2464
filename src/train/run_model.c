#include "train/run_model.h"

#include "models/adapter_write.h"
#include "models/pipeline_write.h"
#include "models/save.h"
#include "train/checkpoint.h"

static bool write_adapter(const Job *job, TrainedWeights weights, const char *folder,
                          Error *error) {
    const Recipe *recipe = job->recipe;
    TrainedAdapter trained = {job->lora, recipe->lora_alpha,
                              recipe->quantize == RECIPE_QUANTIZE_NF4,
                              recipe->init == RECIPE_INIT_RANDOM ? recipe->seed : -1};
    return adapter_write(job->model, trained, weights, folder, error);
}

static bool write_model(const Job *job, TrainedWeights weights, const char *folder, Error *error) {
    ExportOptions options = {
        .dtype = job_dtype(job),
        .end_of_turn = job->stop_id,
        .is_adapter = job->lora != NULL,
        .reporter = job->reporter,
    };
    if (job->chat != NULL) {
        options.chat_template = chat_template_source(job->chat);
        options.tool_template = chat_tool_template_source(job->chat);
    }
    if (job->lora != NULL) {
        return model_export(job->model, folder, &options, error) &&
               write_adapter(job, weights, folder, error);
    }
    WeightOrigin origin = {job->recipe->init == RECIPE_INIT_RANDOM, .reporter = job->reporter};
    return model_save(job->model, weights, origin, folder, options, error);
}

// A pipeline's adapter is written in two forms.
int64_t run_model_bytes(const Job *job, int64_t trained_parameters) {
    bool is_pipeline = model_draws_images(job->model);
    if (job->lora != NULL) {
        return trained_parameters * dtype_size(DTYPE_F32) * (is_pipeline ? 2 : 1);
    }
    const char *folder = job->recipe->output_dir != NULL ? job->recipe->output_dir : ".";
    return trained_parameters * dtype_size(job_dtype(job)) +
           (is_pipeline ? pipeline_carried_bytes(job->model, folder) : 0);
}

bool run_model_write(const Job *job, const char *checkpoint, const char *folder, Error *error) {
    if (comm_size(job->comm) == 1) {
        return write_model(job, (TrainedWeights){job->runtime}, folder, error);
    }
    Checkpoint *last = checkpoint_open_weights(checkpoint, error);
    if (last != NULL) {
        write_model(job, (TrainedWeights){.stored = checkpoint_weights(last)}, folder, error);
    }
    checkpoint_close(last);
    return !error_failed(error);
}
