#include "models/adapter_diffusers.h"

#include "base/prefix.h"
#include "formats/adapter_format.h"

bool diffusers_lora_check_names(const Safetensors *tensors, Error *error) {
    for (int64_t index = 0; index < safetensors_count(tensors); index++) {
        const StoredTensor *tensor = safetensors_at(tensors, index);
        if (has_prefix(tensor->name, "text_encoder")) {
            return error_set(error, ERROR_INPUT,
                             "%s: tensor %s adapts a text encoder, and ingot adapts only the "
                             "transformer",
                             tensor->path, tensor->name);
        }
        if (!has_prefix(tensor->name, DIFFUSERS_LORA_PREFIX) ||
            (strstr(tensor->name, LORA_A_SUFFIX) == NULL &&
             strstr(tensor->name, LORA_B_SUFFIX) == NULL)) {
            return error_set(error, ERROR_INPUT,
                             "%s: tensor %s is not named as in diffusers' plain LoRA, such "
                             "as " DIFFUSERS_LORA_PREFIX "proj_out" LORA_A_SUFFIX
                             "; with load_lora_weights() and fuse_lora(), diffusers makes a whole "
                             "model of other kinds",
                             tensor->path, tensor->name);
        }
    }
    return true;
}

// A layer of another rank than the first has a rule of its own, which is its alpha too.
static void describe_layers(const Lora *lora, json_object *config) {
    int64_t rank = lora->layers.items[0].rank;
    json_object *targets = json_object_new_array();
    json_object *rules = json_object_new_object();
    Arena arena = {0};
    for (int64_t index = 0; index < lora->layers.count; index++) {
        const LoraLayer *layer = &lora->layers.items[index];
        json_object_array_add(targets, json_object_new_string(layer->module));
        if (layer->rank != rank) {
            json_object_object_add(rules, arena_format(&arena, "^%s", layer->module),
                                   json_object_new_int64(layer->rank));
        }
    }
    arena_free(&arena);
    json_object_object_add(config, "r", json_object_new_int64(rank));
    json_object_object_add(config, "lora_alpha", json_object_new_int64(rank));
    json_object_object_add(config, "target_modules", targets);
    json_object_object_add(config, "rank_pattern", rules);
    json_object_object_add(config, "alpha_pattern", json_object_get(rules));
}

static bool take_metadata(const char *text, json_object *config, Error *error) {
    json_object *metadata = NULL;
    if (json_parse(text, (int64_t)strlen(text), 1, &metadata, error) &&
        !json_object_is_type(metadata, json_type_object)) {
        json_mismatch(NULL, "an object", metadata, error);
    }
    if (!error_failed(error)) {
        json_object_iter pair;
        json_object_object_foreachC(metadata, pair) {
            if (has_prefix(pair.key, DIFFUSERS_LORA_PREFIX)) {
                json_object_object_add(config, pair.key + strlen(DIFFUSERS_LORA_PREFIX),
                                       json_object_get(pair.val));
            }
        }
    }
    json_object_put(metadata);
    return !error_failed(error);
}

json_object *diffusers_lora_config(const Safetensors *tensors, const Lora *lora, Error *error) {
    json_object *config = json_object_new_object();
    json_object_object_add(config, "peft_type", json_object_new_string("LORA"));
    const char *text = safetensors_metadata(tensors, DIFFUSERS_LORA_CONFIG_KEY);
    if (text == NULL || text[0] == '\0') {
        describe_layers(lora, config);
    } else if (!take_metadata(text, config, error)) {
        json_object_put(config);
        return NULL;
    }
    return config;
}

const char *diffusers_lora_metadata(json_object *config, Arena *arena) {
    json_object *metadata = json_object_new_object();
    json_object_iter pair;
    json_object_object_foreachC(config, pair) {
        json_object_object_add(metadata, arena_format(arena, DIFFUSERS_LORA_PREFIX "%s", pair.key),
                               json_object_get(pair.val));
    }
    const char *text = arena_string(
        arena, json_object_to_json_string_ext(metadata, JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(metadata);
    return text;
}
