#include <criterion/criterion.h>

#include "base/file.h"
#include "formats/pipeline_format.h"
#include "models/folder.h"
#include "models/linear_layers.h"
#include "models/pipeline.h"
#include "support/scratch.h"

// Absent keys have FLUX.1's sizes.
static Model *load_with(const char *scheduler) {
    Error error = {0};
    folder_create(scratch_path("scheduler"), &error);
    folder_create(scratch_path("transformer"), &error);
    scratch_file(PIPELINE_SCHEDULER_CONFIG, scheduler);
    scratch_file("transformer/config.json", "{\"guidance_embeds\": true}");
    Buffer index = {0};
    buffer_append_string(&index, "{\"_class_name\": \"FluxPipeline\"");
    for (int part = 0; part < PIPELINE_PART_COUNT; part++) {
        buffer_format(&index, ", \"%s\": [\"\", \"%s\"]", PIPELINE_PARTS[part].name,
                      PIPELINE_PARTS[part].class);
    }
    buffer_append_byte(&index, '}');
    scratch_file(PIPELINE_INDEX_NAME, buffer_string(&index));
    buffer_free(&index);
    Model *model = model_load(scratch_path("."), &error);
    cr_assert_not_null(model, "%s", error.message);
    return model;
}

// The expected values in this file are those of diffusers.
Test(pipeline, the_shift_is_the_schedulers) {
    Model *model = load_with("{\"shift\": 3}");
    cr_assert_eq(pipeline_time_shift(model, 1024), 3);
    model_free(model);

    model = load_with("{\"shift\": 3, \"use_dynamic_shifting\": true}");
    cr_assert_float_eq(pipeline_time_shift(model, 64), 1.5959992036, 1e-9);
    cr_assert_float_eq(pipeline_time_shift(model, 1024), 1.8776105793, 1e-9);
    cr_assert_float_eq(pipeline_time_shift(model, 16384), 25.2796569710, 1e-9);
    model_free(model);
}

static int64_t count_adapted(const Model *model, const char *target) {
    Arena arena = {0};
    Lora lora = {0};
    LoraOptions options = {&target, target != NULL, .rank = 1, .alpha = 1};
    cr_assert(model_choose_lora(model, &options, &arena, &lora, &(Error){0}));
    int64_t count = lora.layers.count;
    lora_free(&lora);
    arena_free(&arena);
    return count;
}

Test(pipeline, flux_dev_has_its_weights_and_layers) {
    Model *model = load_with("{}");
    cr_assert_eq(model_count_parameters(model), 11901408320);
    cr_assert_eq(count_adapted(model, "all-linear"), 504);
    cr_assert_eq(count_adapted(model, NULL), 19 * 12 + 38 * 5);
    cr_assert_eq(count_adapted(model, "proj_out"), 38 + 1);
    cr_assert_eq(count_adapted(model, "^proj_out"), 1);
    cr_assert_eq(count_adapted(model, "norm1.linear"), 19);
    model_free(model);
}
