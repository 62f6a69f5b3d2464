#include <inttypes.h>

#include "models/flux.h"

enum {
    FEED_FORWARD_RATIO = 4,
    PIXELS_IN_A_PATCH = 4,
};

static void read_rope_sizes(Flux *flux, const json_object *json, Error *error) {
    static const char KEY[] = "axes_dims_rope";
    static const int64_t DEFAULTS[FLUX_ROPE_AXES] = {16, 56, 56};
    json_object *sizes = json_array_or_null(json, KEY, error);
    if (sizes != NULL && json_count(sizes) != FLUX_ROPE_AXES) {
        json_mismatch(KEY, "three sizes", sizes, error);
        return;
    }
    int64_t total = 0;
    for (int axis = 0; axis < FLUX_ROPE_AXES; axis++) {
        json_object *item = json_item(sizes, axis);
        int64_t size = sizes != NULL ? json_object_get_int64(item) : DEFAULTS[axis];
        if (sizes != NULL && (!json_object_is_type(item, json_type_int) || size < 0 ||
                              size > LARGEST_HEAD || size % 2 != 0)) {
            json_mismatch(KEY, "even sizes", item, error);
            return;
        }
        flux->rope_sizes[axis] = size;
        total += size;
    }
    if (total != flux->config.head_size) {
        error_record(error, ERROR_INPUT,
                     "\"%s\" adds up to %" PRId64 ", but \"attention_head_dim\" is %" PRId64, KEY,
                     total, flux->config.head_size);
    }
}

static FlowFacts read_flow(const json_object *json, Error *error) {
    FlowFacts flow = {.patch_size = config_size(json, "in_channels", 64, error)};
    flow.text_size = config_size(json, "joint_attention_dim", 4096, error);
    flow.pooled_size = config_size(json, "pooled_projection_dim", 768, error);
    flow.takes_guidance = json_boolean_or(json, "guidance_embeds", false, error);
    json_integer_or(json, "patch_size", 1, 1, 1, error);
    if (flow.patch_size % PIXELS_IN_A_PATCH != 0) {
        json_mismatch("in_channels", "a multiple of 4", json_member(json, "in_channels"), error);
    }
    if (config_size(json, "out_channels", flow.patch_size, error) != flow.patch_size) {
        error_record(error, ERROR_INPUT,
                     "\"out_channels\" differs from \"in_channels\": models that are given an "
                     "image, as for filling or control, are not supported");
    }
    return flow;
}

const Config *flux_read(const json_object *json, Arena *arena, Error *error) {
    Flux *flux = ARENA_NEW(arena, Flux);
    Config *config = &flux->config;
    flux->double_layers = json_integer_or(json, "num_layers", 1, MOST_LAYERS / 2, 19, error);
    config->layers = flux->double_layers +
                     json_integer_or(json, "num_single_layers", 1, MOST_LAYERS / 2, 38, error);
    config->heads = json_integer_or(json, "num_attention_heads", 1, MOST_HEADS, 24, error);
    config->key_heads = config->heads;
    config->head_size = json_integer_or(json, "attention_head_dim", 2, LARGEST_HEAD, 128, error);
    config->hidden = config->heads * config->head_size;
    config->intermediate = FEED_FORWARD_RATIO * config->hidden;
    config->padding_token = -1;
    config->norm_epsilon = 1e-6;
    config->initial_deviation = 0.02;
    config->flow = read_flow(json, error);
    read_rope_sizes(flux, json, error);
    return config;
}
