#include <string.h>
#include <strings.h>

#include "formats/pipeline_format.h"
#include "models/family.h"

extern const Family FAMILY_GPT2, FAMILY_LLAMA, FAMILY_MISTRAL, FAMILY_QWEN2, FAMILY_QWEN3;
extern const Family FAMILY_QWEN3_MOE, FAMILY_DEEPSEEK_V3, FAMILY_DEEPSEEK_V32, FAMILY_DEEPSEEK_V4;
extern const Family FAMILY_FLUX;

static const Family *const FAMILIES[] = {
    &FAMILY_DEEPSEEK_V3, &FAMILY_DEEPSEEK_V32, &FAMILY_DEEPSEEK_V4,
    &FAMILY_GPT2,        &FAMILY_LLAMA,        &FAMILY_MISTRAL,
    &FAMILY_QWEN2,       &FAMILY_QWEN3,        &FAMILY_QWEN3_MOE,
};

// A classifier, say, has the same `model_type` and another head.
static bool check_architectures(const Family *family, const json_object *json, Error *error) {
    const json_object *names = json_array_or_null(json, "architectures", error);
    for (int64_t index = 0; index < json_count(names); index++) {
        json_object *name = json_item(names, index);
        if (!json_object_is_type(name, json_type_string)) {
            return json_mismatch("architectures", "the name of a class", name, error);
        }
        // Early configs spell it LLaMAForCausalLM.
        if (strcasecmp(json_object_get_string(name), family->architecture) != 0) {
            return error_set(error, ERROR_INPUT,
                             "\"architectures\": \"%s\" is not supported, only %s",
                             json_object_get_string(name), family->architecture);
        }
    }
    return !error_failed(error);
}

const Family *family_find_transformer(const json_object *json, Error *error) {
    const char *class = json_string_or(json, "_class_name", FAMILY_FLUX.architecture, error);
    if (strcmp(class, FAMILY_FLUX.architecture) != 0) {
        error_record(error, ERROR_INPUT, "\"_class_name\": \"%s\" is not supported, only %s", class,
                     FAMILY_FLUX.architecture);
    }
    return error_failed(error) ? NULL : &FAMILY_FLUX;
}

const Family *family_find(const json_object *json, Error *error) {
    if (json_member(json, "model_type") == NULL && json_member(json, "_class_name") != NULL) {
        error_record(error, ERROR_INPUT,
                     "this %s is only one part of a pipeline; give the whole pipeline, which is "
                     "the folder with " PIPELINE_INDEX_NAME,
                     json_string(json, "_class_name", error));
        return NULL;
    }
    const char *type = json_string(json, "model_type", error);
    for (int64_t index = 0; index < COUNT_OF(FAMILIES); index++) {
        if (strcmp(type, FAMILIES[index]->model_type) == 0) {
            return check_architectures(FAMILIES[index], json, error) ? FAMILIES[index] : NULL;
        }
    }
    Buffer known = {0};
    for (int64_t index = 0; index < COUNT_OF(FAMILIES); index++) {
        buffer_format(&known, "%s%s", index > 0 ? ", " : "", FAMILIES[index]->model_type);
    }
    error_record(error, ERROR_INPUT, "\"model_type\": \"%s\" is not supported, only %s", type,
                 buffer_string(&known));
    buffer_free(&known);
    return NULL;
}
