#include "imaging/frozen.h"

#define CONFIG_PATH "%s/config.json"

// Every run draws the same weights, so that what they have encoded stays valid.
static const uint64_t DRAWING_SEED = 0;
static const float DRAWN_DEVIATION = 0.02F;

json_object *frozen_config_open(const char *folder, Error *error) {
    Buffer path = {0};
    buffer_format(&path, CONFIG_PATH, folder);
    json_object *config = json_read_file(buffer_string(&path), error);
    buffer_free(&path);
    return config;
}

bool frozen_config_close(json_object *config, const char *folder, Error *error) {
    if (config == NULL) {
        return false;
    }
    json_object_put(config);
    return !error_failed(error) || error_prefix(error, CONFIG_PATH, folder);
}

Network frozen_network(DType dtype) {
    return (Network){graph_create(), dtype, DRAWN_DEVIATION, .freezes_model = true};
}

static bool is_drawn(const Frozen *frozen, FrozenOptions options) {
    return options.may_draw && !safetensors_folder_has_weights(frozen->folder);
}

Safetensors *frozen_open_weights(const Frozen *frozen, WeightFiles *files, Error *error) {
    Safetensors *tensors = safetensors_open_folder(frozen->folder, error);
    if (tensors != NULL && frozen->recast != NULL) {
        tensors = frozen->recast(tensors, error);
    }
    *files = frozen->files;
    files->tensors = tensors;
    if (tensors != NULL && !weights_check(files, frozen->graph, error)) {
        safetensors_close(tensors);
        return NULL;
    }
    return tensors;
}

bool frozen_check(const Frozen *frozen, FrozenOptions options, Error *error) {
    WeightFiles files;
    if (!is_drawn(frozen, options)) {
        safetensors_close(frozen_open_weights(frozen, &files, error));
    }
    return !error_failed(error);
}

static bool fill(const Frozen *frozen, PlacedWeightArray places, FrozenOptions options,
                 Error *error) {
    if (is_drawn(frozen, options)) {
        report_message(options.reporter, "%s has no weights, so they are drawn at random",
                       frozen->folder);
        return weights_randomize(frozen->runtime, places, DRAWING_SEED, error);
    }
    WeightFiles files;
    Safetensors *tensors = frozen_open_weights(frozen, &files, error);
    bool filled = tensors != NULL && weights_load(frozen->runtime, places, &files, error);
    safetensors_close(tensors);
    return filled;
}

bool frozen_load(Frozen *frozen, FrozenOptions options, Error *error) {
    CompileOptions compiling = {.device = options.device, .fuse = true};
    Program *program = compile(graph_fork(frozen->graph), &compiling, error);
    if (program == NULL) {
        return error_prefix(error, "%s", frozen->folder);
    }
    frozen->runtime = runtime_create(options.device);
    frozen->executable = executable_load(frozen->runtime, program, error);
    if (frozen->executable == NULL) {
        return error_prefix(error, "%s", frozen->folder);
    }
    PlacedWeightArray places = weights_list_all(frozen->runtime);
    bool filled = fill(frozen, places, options, error);
    array_free(&places);
    return filled;
}

void frozen_unload(Frozen *frozen) {
    executable_destroy(frozen->executable);
    if (frozen->runtime != NULL) {
        runtime_destroy(frozen->runtime);
    }
    frozen->executable = NULL;
    frozen->runtime = NULL;
}

void frozen_free(Frozen *frozen) {
    frozen_unload(frozen);
    if (frozen->graph != NULL) {
        graph_destroy(frozen->graph);
    }
    *frozen = (Frozen){0};
}

Program *frozen_outline(const Frozen *frozen, Device *device, Error *error) {
    CompileOptions compiling = {.device = device, .fuse = true};
    Program *program = compile_outline(graph_fork(frozen->graph), &compiling, error);
    if (program != NULL) {
        program_pack(program);
    }
    return program;
}
