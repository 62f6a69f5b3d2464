#include "models/pipeline.h"

#include <math.h>

#include "base/file.h"
#include "formats/pipeline_format.h"
#include "models/model_parts.h"

// The scheduler counts time in these steps, and FLUX takes it in thousandths.
enum {
    TRAINING_STEPS = 1000
};

static const double LARGEST_LOG_SHIFT = 20;

bool pipeline_is_in(const char *folder) {
    Arena arena = {0};
    bool has_index = file_exists(arena_format(&arena, "%s/" PIPELINE_INDEX_NAME, folder));
    arena_free(&arena);
    return has_index;
}

// --- The index ---

// A part is listed as its library and its class.
static void check_part(const json_object *index, const PipelinePart *part, Error *error) {
    json_object *class = json_item(json_array(index, part->name, error), 1);
    if (!json_object_is_type(class, json_type_string)) {
        json_mismatch(part->name, "the name of a class after that of its library", class, error);
        return;
    }
    const char *name = json_object_get_string(class);
    bool is_other = part->other_class != NULL && strcmp(name, part->other_class) == 0;
    if (strcmp(name, part->class) != 0 && !is_other) {
        error_record(error, ERROR_INPUT, "\"%s\": \"%s\" is not supported, only %s", part->name,
                     name, part->class);
    }
}

static bool read_index(Model *model, const char *folder, Error *error) {
    const char *path = arena_format(&model->arena, "%s/" PIPELINE_INDEX_NAME, folder);
    model->index_file = json_read_file(path, error);
    if (model->index_file == NULL) {
        return false;
    }
    const char *class = json_string(model->index_file, "_class_name", error);
    if (strcmp(class, PIPELINE_CLASS) != 0) {
        error_record(error, ERROR_INPUT,
                     "\"_class_name\": \"%s\" is not supported, only " PIPELINE_CLASS, class);
    }
    for (int index = 0; index < PIPELINE_PART_COUNT; index++) {
        check_part(model->index_file, &PIPELINE_PARTS[index], error);
    }
    return !error_failed(error) || error_prefix(error, "%s", path);
}

// --- The scheduler ---

static void refuse_other_schedules(const json_object *json, Error *error) {
    static const char *const SWITCHES[] = {
        "invert_sigmas",          "stochastic_sampling", "use_beta_sigmas",
        "use_exponential_sigmas", "use_flow_sigmas",     "use_karras_sigmas",
    };
    for (int64_t index = 0; index < COUNT_OF(SWITCHES); index++) {
        config_require(json, SWITCHES[index], false, error);
    }
    if (json_number_or(json, "shift_terminal", 0, error) != 0) {
        error_record(error, ERROR_INPUT, "\"shift_terminal\" is not supported");
    }
    json_integer_or(json, "num_train_timesteps", TRAINING_STEPS, TRAINING_STEPS, TRAINING_STEPS,
                    error);
}

static double read_log_shift(const json_object *json, const char *key, double fallback,
                             Error *error) {
    double value = json_number_or(json, key, fallback, error);
    if (fabs(value) > LARGEST_LOG_SHIFT) {
        json_mismatch(key, "a number from -20 to 20", json_member(json, key), error);
    }
    return value;
}

static TimeShift read_static_shift(const json_object *json, Error *error) {
    double shift = json_number_or(json, "shift", 1, error);
    if (shift <= 0 || fabs(log(shift)) > LARGEST_LOG_SHIFT) {
        json_mismatch("shift", "a positive number, such as 3", json_member(json, "shift"), error);
    }
    return (TimeShift){.base = shift};
}

// The config gives the shift's logarithm for two sizes, and it is linear in the size.
static TimeShift read_dynamic_shift(const json_object *json, Error *error) {
    config_choice(json, "time_shift_type", (const char *const[]){"exponential", NULL}, error);
    int64_t few = json_integer_or(json, "base_image_seq_len", 0, MOST_TOKENS - 1, 256, error);
    int64_t many = json_integer_or(json, "max_image_seq_len", 1, MOST_TOKENS, 4096, error);
    double low = read_log_shift(json, "base_shift", 0.5, error);
    double high = read_log_shift(json, "max_shift", 1.15, error);
    if (many <= few) {
        error_record(error, ERROR_INPUT,
                     "\"max_image_seq_len\" must be above \"base_image_seq_len\"");
        return (TimeShift){0};
    }
    return (TimeShift){exp(low), few, (high - low) / (double)(many - few)};
}

static bool read_scheduler(Model *model, const char *folder, Error *error) {
    const char *path = arena_format(&model->arena, "%s/" PIPELINE_SCHEDULER_CONFIG, folder);
    json_object *json = json_read_file(path, error);
    if (json == NULL) {
        return false;
    }
    refuse_other_schedules(json, error);
    model->time_shift = json_boolean_or(json, "use_dynamic_shifting", false, error)
                            ? read_dynamic_shift(json, error)
                            : read_static_shift(json, error);
    json_object_put(json);
    return !error_failed(error) || error_prefix(error, "%s", path);
}

double pipeline_time_shift(const Model *model, int64_t patches) {
    TimeShift shift = model->time_shift;
    double dynamic = shift.base * exp(shift.growth * (double)(patches - shift.base_patches));
    // A steep config must not make it infinite, or 0.
    return fmax(exp(-LARGEST_LOG_SHIFT), fmin(dynamic, exp(LARGEST_LOG_SHIFT)));
}

bool model_read_pipeline(Model *model, const char *folder, Error *error) {
    model->facts.pipeline_folder = arena_string(&model->arena, folder);
    model->facts.base_folder = arena_format(&model->arena, "%s/" PIPELINE_TRANSFORMER, folder);
    return read_index(model, folder, error) && read_scheduler(model, folder, error);
}
