#include "imaging/clip_processor.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "models/config.h"

enum {
    PIL_BICUBIC = 3
};

static const ClipProcessor USUAL = {.mean = {0.48145466, 0.4578275, 0.40821073},
                                    .deviation = {0.26862954, 0.26130258, 0.27577711}};

// A size is a number in older files, and else a mapping with these keys.
static void require_side(const json_object *json, const char *key, const char *const *sides,
                         int64_t side, Error *error) {
    json_object *size = json_member(json, key);
    bool is_right = true;
    for (; size != NULL && *sides != NULL; sides++) {
        json_object *number =
            json_object_is_type(size, json_type_object) ? json_member(size, *sides) : size;
        is_right &=
            json_object_is_type(number, json_type_int) && json_object_get_int64(number) == side;
    }
    if (!is_right) {
        error_record(error, ERROR_INPUT,
                     "\"%s\": %s is not supported, only the model's \"image_size\", %" PRId64, key,
                     json_object_to_json_string(size), side);
    }
}

static void read_channels(const json_object *json, const char *key, double least, double *numbers,
                          Error *error) {
    json_object *list = json_array_or_null(json, key, error);
    for (int channel = 0; list != NULL && channel < IMAGE_CHANNELS; channel++) {
        json_object *item = json_item(list, channel);
        numbers[channel] = json_object_get_double(item);
        bool is_number =
            json_object_is_type(item, json_type_double) || json_object_is_type(item, json_type_int);
        if (json_count(list) != IMAGE_CHANNELS || !is_number ||
            !(numbers[channel] >= least && numbers[channel] <= 1)) {
            error_record(error, ERROR_INPUT, "\"%s\": expected three numbers from %g to 1", key,
                         least);
        }
    }
}

static void read_settings(ClipProcessor *processor, const json_object *json, Error *error) {
    static const char *const STEPS[] = {"do_resize", "do_center_crop", "do_rescale",
                                        "do_normalize"};
    for (int64_t index = 0; index < COUNT_OF(STEPS); index++) {
        config_require(json, STEPS[index], true, error);
    }
    config_require(json, "use_square_size", false, error);
    config_require(json, "default_to_square", false, error);
    if (json_integer_or(json, "resample", 0, INT32_MAX, PIL_BICUBIC, error) != PIL_BICUBIC) {
        error_record(error, ERROR_INPUT, "\"resample\": only 3, bicubic, is supported");
    }
    if (fabs(json_number_or(json, "rescale_factor", 1.0 / 255, error) * 255 - 1) > 1e-6) {
        error_record(error, ERROR_INPUT, "\"rescale_factor\": only 1 / 255 is supported");
    }
    int64_t side = processor->vision.image_side;
    require_side(json, "size", (const char *[]){"shortest_edge", NULL}, side, error);
    require_side(json, "crop_size", (const char *[]){"height", "width", NULL}, side, error);
    read_channels(json, "image_mean", 0, processor->mean, error);
    read_channels(json, "image_std", 1e-3, processor->deviation, error);
}

// Returns whether the file has the settings: under `key`, or with no key, at its top.
static bool read_file(ClipProcessor *processor, const char *path, const char *key, Error *error) {
    json_object *file = path_is_taken(path) ? json_read_file(path, error) : NULL;
    if (file == NULL) {
        return false;
    }
    json_object *settings = key != NULL ? json_mapping_or_null(file, key, error) : file;
    read_settings(processor, settings, error);
    if (error_failed(error)) {
        error_add_context(error, "%s", path);
    }
    bool has_settings = settings != NULL;
    json_object_put(file);
    return has_settings;
}

bool clip_processor_read(ClipProcessor *processor, const char *folder, const ClipVision *vision,
                         Error *error) {
    *processor = USUAL;
    processor->vision = *vision;
    Arena arena = {0};
    const char *newer = arena_format(&arena, "%s/processor_config.json", folder);
    const char *older = arena_format(&arena, "%s/preprocessor_config.json", folder);
    if (!read_file(processor, newer, "image_processor", error) && !error_failed(error)) {
        read_file(processor, older, NULL, error);
    }
    arena_free(&arena);
    return !error_failed(error);
}

// [channels, side, side], as the convolution's filters lie.
static void write_patch(const ClipProcessor *processor, const Image *image, int64_t top,
                        int64_t left, float *patch) {
    int64_t side = processor->vision.patch_side;
    for (int64_t place = 0; place < side * side; place++) {
        const uint8_t *pixel = image_pixel(image, top + place / side, left + place % side);
        for (int channel = 0; channel < IMAGE_CHANNELS; channel++) {
            double centered = pixel[channel] / 255.0 - processor->mean[channel];
            patch[channel * side * side + place] =
                (float)(centered / processor->deviation[channel]);
        }
    }
}

void clip_processor_apply(const ClipProcessor *processor, const Image *image, float *patches) {
    const ClipVision *vision = &processor->vision;
    Image square = image_cover(image, (int32_t)vision->image_side, (int32_t)vision->image_side);
    Shape shape = clip_patches_shape(vision);
    int64_t across = vision->image_side / vision->patch_side;
    for (int64_t patch = 0; patch < shape.dims[0]; patch++) {
        write_patch(processor, &square, patch / across * vision->patch_side,
                    patch % across * vision->patch_side, patches + patch * shape.dims[1]);
    }
    image_free(&square);
}
