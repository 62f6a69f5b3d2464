#include "models/adapter_write.h"

#include <inttypes.h>

#include "formats/adapter_format.h"
#include "models/adapter_diffusers.h"
#include "models/linear_layers.h"
#include "models/model_parts.h"

// A kind of layer that is adapted throughout goes by its short name, and any other by whole names,
// which for experts have no number.
static json_object *describe_targets(LinearLayers layers, const Lora *lora, Arena *arena) {
    Map is_partial = {0};
    for (int64_t index = 0; index < layers.count; index++) {
        if (lora_find(lora, layers.items[index].module) == NULL) {
            map_put_string(&is_partial, layers.items[index].kind, true);
        }
    }
    Map is_listed = {0};
    json_object *targets = json_object_new_array();
    for (int64_t index = 0; index < layers.count; index++) {
        const char *module = layers.items[index].module;
        const char *kind = layers.items[index].kind;
        const char *all = module_of_all_experts(module, arena);
        const char *whole = all != NULL ? all : module;
        const char *name = map_get_string(&is_partial, kind, false) ? whole : kind;
        if (lora_find(lora, module) != NULL && !map_get_string(&is_listed, name, false)) {
            map_put_string(&is_listed, name, true);
            json_object_array_add(targets, json_object_new_string(name));
        }
    }
    map_free(&is_listed);
    map_free(&is_partial);
    return targets;
}

// FLUX's last layer is named "proj_out", which as a target stands for that of each block too.
static void exclude_namesakes(LinearLayers layers, const Lora *lora, json_object *config) {
    json_object *excluded = json_object_new_array();
    for (int64_t index = 0; index < layers.count; index++) {
        const LinearLayer *layer = &layers.items[index];
        if (lora_find(lora, layer->module) == NULL && lora_find(lora, layer->kind) != NULL) {
            json_object_array_add(excluded, json_object_new_string(layer->module));
        }
    }
    if (json_count(excluded) > 0) {
        json_object_object_add(config, "exclude_modules", json_object_get(excluded));
    }
    json_object_put(excluded);
}

static void add_string(json_object *config, const char *key, const char *text) {
    json_object_object_add(config, key, text != NULL ? json_object_new_string(text) : NULL);
}

// Only keys that every version of PEFT knows. Some servers need alpha to be an integer.
static json_object *new_config(const Model *model, TrainedAdapter trained, Arena *arena) {
    LinearLayers layers = model_linear_layers(model, arena);
    json_object *config = json_object_new_object();
    add_string(config, "peft_type", "LORA");
    add_string(config, "task_type", model_draws_images(model) ? NULL : "CAUSAL_LM");
    json_object_object_add(config, "r", json_object_new_int64(trained.lora->layers.items[0].rank));
    bool is_whole = trained.alpha < INT32_MAX && trained.alpha == (int32_t)trained.alpha;
    json_object_object_add(config, "lora_alpha",
                           is_whole ? json_object_new_int((int32_t)trained.alpha)
                                    : json_new_number(trained.alpha));
    json_object_object_add(config, "target_modules", describe_targets(layers, trained.lora, arena));
    exclude_namesakes(layers, trained.lora, config);
    json_object_object_add(config, "fan_in_fan_out",
                           json_object_new_boolean(layers.items[0].is_transposed));
    add_string(config, "bias", "none");
    json_object_object_add(config, "inference_mode", json_object_new_boolean(true));
    return config;
}

static json_object *describe_adapter(const Model *model, TrainedAdapter trained, Arena *arena) {
    json_object *config = model->adapter != NULL ? json_copy_members(model->adapter->config.file)
                                                 : new_config(model, trained, arena);
    json_object_object_add(config, "lora_dropout", json_new_number(0));
    add_string(config, "base_model_name_or_path", model->base_name);
    add_string(config, "revision", model->base_commit);
    return config;
}

// PEFT's file of weights, or diffusers'.
typedef struct {
    const char *path;
    const char *prefix; // of the tensors' names
    const char *config; // for the metadata; or NULL
} WeightsFile;

// Keys and values in turn, up to a NULL.
static const char *const *list_metadata(TrainedAdapter trained, WeightsFile file, Arena *arena) {
    const char **metadata = ARENA_ARRAY(arena, const char *, 7);
    const char **next = metadata;
    if (file.config != NULL) {
        *next++ = DIFFUSERS_LORA_CONFIG_KEY;
        *next++ = file.config;
    }
    if (trained.is_quantized) {
        *next++ = ADAPTER_QUANTIZE_KEY;
        *next++ = "nf4";
    }
    if (trained.base_seed >= 0) {
        *next++ = ADAPTER_SEED_KEY;
        *next = arena_format(arena, "%" PRId64, trained.base_seed);
    }
    return metadata;
}

// Whole weights that the model's adapter came with are carried over as they are.
static bool write_weights(const Model *model, TrainedAdapter trained, TrainedWeights weights,
                          WeightsFile file, Arena *arena, Error *error) {
    SavedTensorArray tensors = trained_weights_list(weights, DTYPE_F32);
    for (int64_t index = 0; index < tensors.count; index++) {
        SafetensorsEntry *entry = &tensors.items[index].entry;
        entry->name = arena_format(arena, "%s%s", file.prefix, entry->name);
    }
    int64_t saved_count = model->adapter != NULL ? model->adapter->saved.count : 0;
    for (int64_t index = 0; index < saved_count; index++) {
        const StoredTensor *tensor = model->adapter->saved.items[index].tensor;
        array_push(&tensors, saved_tensor_from(tensor, tensor->dtype));
    }
    bool written =
        weights_save_file(weights, tensors, file.path, list_metadata(trained, file, arena), error);
    array_free(&tensors);
    return written;
}

bool adapter_write(const Model *model, TrainedAdapter trained, TrainedWeights weights,
                   const char *folder, Error *error) {
    Arena arena = {0};
    json_object *config = describe_adapter(model, trained, &arena);
    WeightsFile file = {arena_format(&arena, "%s/" ADAPTER_WEIGHTS_NAME, folder),
                        ADAPTER_TENSOR_PREFIX};
    bool written =
        json_write_file(arena_format(&arena, "%s/" ADAPTER_CONFIG_NAME, folder), config, error) &&
        write_weights(model, trained, weights, file, &arena, error);
    if (written && model_draws_images(model)) {
        file = (WeightsFile){arena_format(&arena, "%s/" DIFFUSERS_LORA_NAME, folder),
                             DIFFUSERS_LORA_PREFIX, diffusers_lora_metadata(config, &arena)};
        written = write_weights(model, trained, weights, file, &arena, error);
    }
    json_object_put(config);
    arena_free(&arena);
    return written;
}
