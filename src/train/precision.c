#include "train/precision.h"

#include <inttypes.h>

#include "models/linear_layers.h"

#define NO_LAYER "none"

static Scaling scaling_of(const Recipe *recipe) {
    static const Scaling SCALINGS[] = {
        [RECIPE_PRECISION_FP8] = SCALING_CURRENT,
        [RECIPE_PRECISION_FP8_DELAYED] = SCALING_DELAYED,
        [RECIPE_PRECISION_FP8_BLOCK] = SCALING_BLOCK,
        [RECIPE_PRECISION_MXFP8] = SCALING_MX,
        [RECIPE_PRECISION_HIF8] = SCALING_HIF8,
    };
    return SCALINGS[recipe->precision];
}

static bool mark_kept(RecipeList names, LinearLayers layers, bool *is_kept, Error *error) {
    for (int64_t index = 0; names.count == 0 && index < layers.count; index++) {
        is_kept[index] = layers.items[index].is_head;
    }
    for (int64_t index = 0; index < names.count && !error_failed(error); index++) {
        if (strcmp(names.items[index], NO_LAYER) != 0) {
            linear_layers_mark(layers, names.items[index], is_kept, error);
        }
    }
    return !error_failed(error);
}

bool precision_choose_layers(Job *job, Error *error) {
    const Recipe *recipe = job->recipe;
    if (scaling_of(recipe) == SCALING_NONE) {
        return true;
    }
    LinearLayers layers = job->extra.weights[EXTRA_FURTHER] > 0
                              ? model_linear_layers_with_further(job->model, &job->arena)
                              : model_linear_layers(job->model, &job->arena);
    bool *is_kept = ARENA_ARRAY(&job->arena, bool, layers.count);
    if (!mark_kept(recipe->bf16_layers, layers, is_kept, error)) {
        return error_prefix(error, "%s: bf16_layers", recipe_origin(recipe, "bf16_layers"));
    }
    job->bf16_modules = ARENA_ARRAY(&job->arena, const char *, layers.count);
    for (int64_t index = 0; index < layers.count; index++) {
        if (is_kept[index]) {
            job->bf16_modules[job->bf16_module_count++] = layers.items[index].module;
        }
    }
    return true;
}

LowPrecision precision_options(const Job *job) {
    return (LowPrecision){scaling_of(job->recipe), job->bf16_modules, job->bf16_module_count};
}

void precision_introduce(const Job *job) {
    if (scaling_of(job->recipe) == SCALING_NONE) {
        return;
    }
    int32_t kept = job->bf16_module_count;
    Buffer text = {0};
    buffer_format(&text, "8 bits: every linear layer");
    if (kept > 0) {
        buffer_format(&text, " but %s", job->bf16_modules[kept - 1]);
    }
    if (kept > 1) {
        buffer_format(&text, " and %" PRId32 " more that bf16_layers names", kept - 1);
    }
    report_message(job->reporter, "%s, %s", text.bytes,
                   scaling_is_native(scaling_of(job->recipe), job->device) ? "on tensor cores"
                                                                           : EMULATION_NOTICE);
    if (model_draws_images(job->model)) {
        report_message(job->reporter,
                       "never in 8 bits: embedders, modulation and the last projection");
    }
    if (model_facts(job->model)->experts > 0) {
        report_message(job->reporter, "never in 8 bits: routers, indexers' head weights, stream "
                                      "mixers and products that are taken head by head");
    }
    buffer_free(&text);
}

bool precision_has_state(const Job *job) {
    return runtime_find_state(job->runtime, SCALING_HISTORY) != NULL;
}

void precision_save(const Job *job, TaskState *state) {
    const State *history = runtime_find_state(job->runtime, SCALING_HISTORY);
    if (history != NULL) {
        void *copy =
            task_state_add(state, SCALING_HISTORY, DTYPE_F32, shape_count(history->binding.shape));
        job->device->ops->download(job->device, copy, history->data,
                                   binding_bytes(&history->binding));
    }
}

bool precision_restore(const Job *job, const Safetensors *saved, Error *error) {
    const State *history = runtime_find_state(job->runtime, SCALING_HISTORY);
    if (history == NULL) {
        return true;
    }
    Arena arena = {0};
    TaskVector wanted = {SCALING_HISTORY, DTYPE_F32, shape_count(history->binding.shape)};
    const void *peaks = task_state_read(saved, wanted, &arena, error);
    if (peaks != NULL) {
        job->device->ops->upload(job->device, history->data, peaks,
                                 binding_bytes(&history->binding));
    }
    arena_free(&arena);
    return peaks != NULL;
}
