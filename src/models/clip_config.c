#include <inttypes.h>

#include "formats/image.h"
#include "models/clip.h"
#include "models/config.h"

enum {
    MOST_POSITIONS = 1 << 14,
    LARGEST_SIDE = 1 << 12,
};

static ClipTower read_tower(const json_object *json, ClipTower defaults, Error *error) {
    static const char *const ACTIVATIONS[] = {"quick_gelu", "gelu", NULL};
    config_refuse_variants(json, error);
    ClipTower tower = {
        .hidden = config_size(json, "hidden_size", defaults.hidden, error),
        .intermediate = config_size(json, "intermediate_size", defaults.intermediate, error),
        .layers = json_integer_or(json, "num_hidden_layers", 1, MOST_LAYERS, 12, error),
        .heads = json_integer_or(json, "num_attention_heads", 1, MOST_HEADS, defaults.heads, error),
        .norm_epsilon = config_fraction(json, "layer_norm_eps", 1e-5, error),
        .has_exact_gelu = config_choice(json, "hidden_act", ACTIVATIONS, error) == 1,
    };
    Config sizes = {.hidden = tower.hidden, .heads = tower.heads};
    config_share_of_head(&sizes, "hidden_size", "num_attention_heads", error);
    return tower;
}

ClipText clip_text_read(const json_object *json, Error *error) {
    config_choice(json, "model_type", (const char *[]){"clip_text_model", NULL}, error);
    ClipTower defaults = {.hidden = 512, .intermediate = 2048, .heads = 8};
    return (ClipText){
        .tower = read_tower(json, defaults, error),
        .vocabulary = json_integer_or(json, "vocab_size", 1, MOST_TOKENS, 49408, error),
        .positions = json_integer_or(json, "max_position_embeddings", 2, MOST_POSITIONS, 77, error),
        .end_token = json_integer_or(json, "eos_token_id", 0, MOST_TOKENS, 49407, error),
    };
}

static ClipVision read_vision(const json_object *json, Error *error) {
    json_integer_or(json, "num_channels", IMAGE_CHANNELS, IMAGE_CHANNELS, IMAGE_CHANNELS, error);
    ClipTower defaults = {.hidden = 768, .intermediate = 3072, .heads = 12};
    ClipVision vision = {
        .tower = read_tower(json, defaults, error),
        .image_side = json_integer_or(json, "image_size", 1, LARGEST_SIDE, 224, error),
        .patch_side = json_integer_or(json, "patch_size", 1, LARGEST_SIDE, 32, error),
    };
    int64_t patches = clip_patches_shape(&vision).dims[0];
    if (patches < 1 || patches > MOST_POSITIONS) {
        error_record(error, ERROR_INPUT,
                     "\"image_size\" and \"patch_size\" make %" PRId64 " patches, not from 1 to %d",
                     patches, MOST_POSITIONS);
    }
    return vision;
}

// Older files have a second mapping, which transformers takes in place of the first.
static const char *tower_key(const json_object *json, const char *key, const char *older_key) {
    return json_member(json, older_key) != NULL ? older_key : key;
}

Clip clip_read(const json_object *json, Error *error) {
    Clip clip = {0};
    config_choice(json, "model_type", (const char *[]){"clip", NULL}, error);
    clip.projected = config_size(json, "projection_dim", 512, error);
    const char *text_key = tower_key(json, "text_config", "text_config_dict");
    const char *vision_key = tower_key(json, "vision_config", "vision_config_dict");
    const json_object *text = json_mapping_or_null(json, text_key, error);
    const json_object *vision = json_mapping_or_null(json, vision_key, error);
    if (error_failed(error)) {
        return clip;
    }
    clip.text = clip_text_read(text, error);
    if (error_failed(error)) {
        error_add_context(error, "\"%s\"", text_key);
        return clip;
    }
    clip.vision = read_vision(vision, error);
    if (error_failed(error)) {
        error_add_context(error, "\"%s\"", vision_key);
    }
    return clip;
}
