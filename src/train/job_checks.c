#include "train/job_checks.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "models/adapter.h"
#include "models/pipeline.h"
#include "train/checkpoint.h"

// --- The keys ---

static bool check_readable(const char *key, const char *path, Error *error) {
    return access(path, R_OK) == 0 ||
           error_set(error, ERROR_INPUT, "%s: %s: cannot read: %s", key, path, strerror(errno));
}

static bool check_prompt_keys(const Recipe *recipe, Error *error) {
    if (recipe->prompt != NULL) {
        const char *origin = recipe_origin(recipe, "dataset");
        bool has_both = recipe->dataset.count > 0 && strcmp(origin, "command line") == 0;
        return !has_both || error_set(error, ERROR_INPUT, "give prompt or dataset, not both");
    }
    if (recipe->dataset.count == 0 || recipe_list_is_random(recipe->dataset)) {
        return error_set(error, ERROR_INPUT, "no prompts: give prompt=TEXT or dataset=FILE");
    }
    return true;
}

static bool check_data_keys(const Recipe *recipe, JobData data, Error *error) {
    double split = recipe->validation_split;
    if (recipe->dataset.count == 0) {
        return error_set(error, ERROR_INPUT, "dataset is not set: give dataset=FILE");
    }
    if (split > 0 && recipe_list_is_random(recipe->dataset)) {
        return error_set(error, ERROR_INPUT,
                         "validation_split needs rows to hold out; give eval_dataset=random");
    }
    if (split > 0 && data == JOB_BOTH_DATASETS && recipe->eval_dataset.count > 0) {
        return error_set(error, ERROR_INPUT, "give validation_split or eval_dataset, not both");
    }
    return split <= 1 || split == floor(split) ||
           error_set(error, ERROR_INPUT,
                     "validation_split=%g is neither a share below 1 nor a count of rows", split);
}

static bool check_masking(const Recipe *recipe, Error *error) {
    return recipe->document_masking || recipe->task == RECIPE_TASK_PRETRAIN ||
           error_set(error, ERROR_INPUT,
                     "document_masking=false needs task=pretrain: in task=sft, rows never see each "
                     "other");
}

bool job_check_keys(const Recipe *recipe, JobData data, Error *error) {
    if (recipe->model == NULL) {
        return error_set(error, ERROR_INPUT, "model is not set: give model=FOLDER or model=HUB_ID");
    }
    if (recipe->chat_template != NULL &&
        !check_readable("chat_template", recipe->chat_template, error)) {
        return false;
    }
    if (job_data_comes_later(data)) {
        return true;
    }
    if (data == JOB_PROMPTS) {
        return check_prompt_keys(recipe, error);
    }
    return (data == JOB_NO_DATA || check_data_keys(recipe, data, error)) &&
           check_masking(recipe, error);
}

bool job_check_own_reference(const Recipe *recipe, Error *error) {
    return recipe->reference_model == NULL ||
           error_set(error, ERROR_INPUT,
                     "%s: reference_model is for eval; a run's reference is its model",
                     recipe_origin(recipe, "reference_model"));
}

// --- The model's path ---

static bool holds_model(Arena *arena, const char *folder) {
    return file_exists(arena_format(arena, "%s/config.json", folder)) || adapter_is_in(folder) ||
           pipeline_is_in(folder);
}

// The folders of a run are easily mistaken for its model.
static bool check_model_folder(Arena *arena, const char *folder, Error *error) {
    if (holds_model(arena, folder)) {
        return true;
    }
    if (holds_model(arena, arena_format(arena, "%s/model", folder))) {
        return error_set(error, ERROR_INPUT,
                         "%s has no config.json, but its folder model/ has: give that", folder);
    }
    if (file_exists(arena_format(arena, "%s/" CHECKPOINT_MANIFEST, folder))) {
        return error_set(error, ERROR_INPUT,
                         "%s is a checkpoint, which serves only to resume its run: a run leaves "
                         "its model in output_dir/model when it finishes; `ingot export model=%s "
                         "output_dir=FOLDER` makes a model of it",
                         folder, folder);
    }
    return true;
}

// Comes before the hub is asked, as "out/model" also has the form of a hub id.
static bool check_run_finished(Arena *arena, const char *model, Error *error) {
    const char *name = basename(model);
    bool is_inside = name > model && strcmp(name, "model") == 0 && !folder_exists(model);
    const char *run = is_inside ? arena_copy(arena, model, name - model - 1) : model;
    bool is_unfinished = file_exists(arena_format(arena, "%s/run.json", run)) &&
                         !holds_model(arena, run) &&
                         !folder_exists(arena_format(arena, "%s/model", run));
    return !is_unfinished ||
           error_set(error, ERROR_INPUT,
                     "the run in %s has no model: it has not finished, or it had save=false", run);
}

bool job_check_model_path(const char *model, Error *error) {
    Arena arena = {0};
    bool ok = check_run_finished(&arena, model, error) && check_model_folder(&arena, model, error);
    arena_free(&arena);
    return ok;
}
