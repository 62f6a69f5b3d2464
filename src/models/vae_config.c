#include <inttypes.h>
#include <string.h>

#include "formats/image.h"
#include "models/config.h"
#include "models/vae.h"

enum {
    MOST_CHANNELS = 1 << 14,
    MOST_LAYERS_OF_LEVEL = 64,
};

static void read_channels(const json_object *json, VaeConfig *config, Error *error) {
    const char *key = "block_out_channels";
    const json_object *list = json_array(json, key, error);
    if (json_count(list) < 1 || json_count(list) > VAE_MOST_LEVELS) {
        error_record(error, ERROR_INPUT, "\"%s\": expected 1 to %d sizes, found %" PRId64, key,
                     VAE_MOST_LEVELS, json_count(list));
        return;
    }
    config->levels = json_count(list);
    for (int64_t level = 0; level < config->levels; level++) {
        json_object *item = json_item(list, level);
        int64_t size = json_object_is_type(item, json_type_int) ? json_object_get_int64(item) : 0;
        if (size < 1 || size > MOST_CHANNELS) {
            json_mismatch(key, "sizes from 1 to 16384", item, error);
        } else if (size % config->groups != 0) {
            error_record(error, ERROR_INPUT,
                         "\"%s\": %" PRId64 " is no multiple of \"norm_num_groups\", %" PRId64, key,
                         size, config->groups);
        }
        config->channels[level] = size;
    }
}

// An absent list has one block.
static void require_blocks(const json_object *json, const char *key, const char *block,
                           int64_t levels, Error *error) {
    const json_object *list = json_array_or_null(json, key, error);
    int64_t count = list != NULL ? json_count(list) : 1;
    if (count != levels) {
        error_record(error, ERROR_INPUT,
                     "\"%s\": lists %" PRId64 " blocks, but \"block_out_channels\" has %" PRId64,
                     key, count, levels);
    }
    for (int64_t level = 0; level < json_count(list); level++) {
        json_object *item = json_item(list, level);
        if (item == NULL || strcmp(json_object_get_string(item), block) != 0) {
            json_mismatch(key, block, item, error);
        }
    }
}

static void refuse_unsupported(const json_object *json, Error *error) {
    config_choice(json, "_class_name", (const char *[]){"AutoencoderKL", NULL}, error);
    config_choice(json, "act_fn", (const char *[]){"silu", "swish", NULL}, error);
    json_integer_or(json, "in_channels", IMAGE_CHANNELS, IMAGE_CHANNELS, IMAGE_CHANNELS, error);
    json_integer_or(json, "out_channels", IMAGE_CHANNELS, IMAGE_CHANNELS, IMAGE_CHANNELS, error);
    const char *const keys[] = {"latents_mean", "latents_std", "quantization_config"};
    for (int64_t index = 0; index < COUNT_OF(keys); index++) {
        if (json_member(json, keys[index]) != NULL) {
            error_record(error, ERROR_INPUT, "\"%s\" is not supported", keys[index]);
        }
    }
}

VaeConfig vae_read_config(const json_object *json, Error *error) {
    refuse_unsupported(json, error);
    VaeConfig config = {0};
    config.layers = json_integer_or(json, "layers_per_block", 1, MOST_LAYERS_OF_LEVEL, 1, error);
    config.latent_channels = json_integer_or(json, "latent_channels", 1, MOST_CHANNELS, 4, error);
    config.groups = config_size(json, "norm_num_groups", 32, error);
    config.has_attention = json_boolean_or(json, "mid_block_add_attention", true, error);
    config.has_quant_conv = json_boolean_or(json, "use_quant_conv", true, error);
    config.has_post_quant_conv = json_boolean_or(json, "use_post_quant_conv", true, error);
    config.scaling = json_number_or(json, "scaling_factor", 0.18215, error);
    config.shift = json_number_or(json, "shift_factor", 0, error);
    if (config.scaling <= 0) {
        json_mismatch("scaling_factor", "a number above 0", json_member(json, "scaling_factor"),
                      error);
    }
    read_channels(json, &config, error);
    require_blocks(json, "down_block_types", "DownEncoderBlock2D", config.levels, error);
    require_blocks(json, "up_block_types", "UpDecoderBlock2D", config.levels, error);
    return config;
}
