#include "imaging/preference.h"

#include <math.h>

#include "models/open_clip_names.h"

#define SCALE_NAME "logit_scale"

static const char *const NO_WEIGHTS[] = {"position_ids", "attn_mask", SCALE_NAME, NULL};

static Shape batch_shape(const Preference *preference) {
    Shape patches = clip_patches_shape(&preference->config.vision);
    return shape_with_rows(SHAPE(PREFERENCE_BATCH), patches);
}

static Graph *build_graph(const Preference *preference, DType dtype) {
    Network network = frozen_network(dtype);
    Graph *graph = network.graph;
    Value ids = text_input_ids(&preference->input, graph);
    Value positions = text_input_pooled_positions(&preference->input, graph);
    Value patches = graph_input(graph, "patches", DTYPE_F32, batch_shape(preference));
    graph_output(graph, "cosines",
                 clip_similarity(&preference->config, &network, ids, positions, patches));
    return graph;
}

bool preference_open(Preference *preference, const char *folder, const char *tokenizer_folder,
                     DType dtype, Error *error) {
    *preference = (Preference){.scale = 1};
    const Clip *config = &preference->config;
    json_object *json = frozen_config_open(folder, error);
    preference->config = clip_read(json, error);
    if (!frozen_config_close(json, folder, error) ||
        !clip_processor_read(&preference->processor, folder, &config->vision, error)) {
        return false;
    }
    preference->input = (TextInput){tokenizer_folder, config->text.vocabulary, PREFERENCE_BATCH,
                                    config->text.positions, &config->text};
    preference->frozen =
        (Frozen){folder, build_graph(preference, dtype), .files = {.ignored_suffixes = NO_WEIGHTS},
                 .recast = open_clip_recast};
    if (!text_input_open(&preference->input, error)) {
        return error_prefix(error, "it needs CLIP's tokenizer, from the model's folder or from "
                                   "the one that the option tokenizer names");
    }
    return true;
}

static bool read_scale(Preference *preference, Error *error) {
    Safetensors *tensors = safetensors_open_folder(preference->frozen.folder, error);
    const StoredTensor *tensor =
        tensors != NULL ? safetensors_get(tensors, SCALE_NAME, error) : NULL;
    if (tensor != NULL) {
        bool is_number = tensor->count == 1 && stored_tensor_is_real(tensor);
        preference->scale = is_number ? expf(stored_tensor_element(tensor, 0)) : NAN;
        if (!isfinite(preference->scale)) {
            error_record(error, ERROR_INPUT,
                         "%s: tensor " SCALE_NAME " is not one number with a finite exponential",
                         tensor->path);
        }
    }
    safetensors_close(tensors);
    return !error_failed(error);
}

bool preference_load(Preference *preference, FrozenOptions options, Error *error) {
    Frozen *frozen = &preference->frozen;
    if (!frozen_check(frozen, options, error) ||
        (safetensors_folder_has_weights(frozen->folder) && !read_scale(preference, error)) ||
        !frozen_load(frozen, options, error)) {
        return false;
    }
    preference->patches = NEW_ARRAY(float, shape_count(batch_shape(preference)));
    return true;
}

void preference_free(Preference *preference) {
    frozen_free(&preference->frozen);
    text_input_free(&preference->input);
    free(preference->patches);
    *preference = (Preference){0};
}

bool preference_set(Preference *preference, int64_t place, const char *prompt, const Image *image,
                    Error *error) {
    int64_t size = shape_count(clip_patches_shape(&preference->config.vision));
    clip_processor_apply(&preference->processor, image, preference->patches + place * size);
    return text_input_set(&preference->input, place, prompt, NULL, error);
}

bool preference_run(Preference *preference, float cosines[PREFERENCE_BATCH], Error *error) {
    Executable *executable = preference->frozen.executable;
    text_input_write(&preference->input, executable);
    executable_write(executable, "patches", preference->patches);
    executable_run(executable);
    return executable_read(executable, "cosines", cosines, error);
}
