#include "models/save.h"

#include "formats/pipeline_format.h"
#include "formats/safetensors_format.h"
#include "models/model_parts.h"
#include "models/transformer.h"

typedef struct {
    const Model *model;
    DType dtype;
    Arena *arena;
    SavedTensorArray tensors;
} Listing;

bool model_saves_wide(const Model *model, const Weight *weight) {
    return weight->is_wide || file_layout_widens(&model->family->files, weight->name);
}

static bool claims_further(const Model *model) {
    json_object *count = json_member(model->config_file, FURTHER_LAYERS_KEY);
    return count == NULL || json_object_get_int64(count) > 0;
}

static void add_weight(Listing *listing, const Weight *weight) {
    const Model *model = listing->model;
    DType wide = weight->choices > 0 ? DTYPE_I64 : DTYPE_F32;
    SavedTensor saved = {
        weight_entry(weight, model_saves_wide(model, weight) ? wide : listing->dtype),
        arena_string(listing->arena, weight->name),
    };
    saved.entry.name = file_layout_tensor_name(&model->family->files, saved.weight, listing->arena);
    array_push(&listing->tensors, saved);
}

static void add_weights(Listing *listing, bool with_further) {
    Graph *graph =
        with_further ? model_graph_with_further(listing->model) : model_graph(listing->model);
    WeightArray weights = weights_of_graph(graph);
    for (int64_t index = 0; index < weights.count; index++) {
        add_weight(listing, weights.items[index]);
    }
    array_free(&weights);
    graph_destroy(graph);
}

// The embedding or the head.
static void add_table(Listing *listing, const char *name, const char *weight) {
    const Config *config = listing->model->config;
    SafetensorsEntry entry = {name, listing->dtype, 2, {config->vocabulary, config->hidden}};
    array_push(&listing->tensors, (SavedTensor){entry, weight});
}

// The further layer shares both with the model, and published files have them there again.
static void repeat_tables(Listing *listing) {
    const Model *model = listing->model;
    const char *scope = model->further_scope;
    add_table(listing, arena_format(listing->arena, "%sembed_tokens.weight", scope),
              model->embedding_weight);
    add_table(listing, arena_format(listing->arena, "%sshared_head.head.weight", scope),
              model->config->tied ? model->embedding_weight : HEAD_WEIGHT);
}

// Only codes change their type. Returns whether there was any tensor.
static bool carry_further(Listing *listing, const Safetensors *base) {
    WeightFiles files = model_weight_files(listing->model, base);
    int64_t before = listing->tensors.count;
    for (int64_t index = 0; index < safetensors_count(base); index++) {
        const StoredTensor *tensor = safetensors_at(base, index);
        if (weights_is_spare(&files, tensor)) {
            DType dtype = dtype_is_float(tensor->dtype) ? tensor->dtype : listing->dtype;
            array_push(&listing->tensors, saved_tensor_from(tensor, dtype));
        }
    }
    return listing->tensors.count > before;
}

// The widest types come first, so that every tensor is aligned for readers that map it.
static SavedTensorArray sorted_by_width(SavedTensorArray tensors) {
    SavedTensorArray sorted = {0};
    for (int64_t size = dtype_size(DTYPE_I64); size > 0; size /= 2) {
        for (int64_t index = 0; index < tensors.count; index++) {
            if (dtype_size(tensors.items[index].entry.dtype) == size) {
                array_push(&sorted, tensors.items[index]);
            }
        }
    }
    array_free(&tensors);
    return sorted;
}

SavedTensorArray model_saved_tensors(const Model *model, FurtherSource further,
                                     ExportOptions *options, Arena *arena) {
    Listing listing = {model, options->dtype, arena};
    add_weights(&listing, further.is_trained);
    if (options->unties_head) {
        add_table(&listing, file_layout_tensor_name(&model->family->files, HEAD_WEIGHT, arena),
                  HEAD_WEIGHT);
    }
    if (further.is_trained) {
        repeat_tables(&listing);
    }
    options->has_further =
        further.is_trained || (further.base != NULL && carry_further(&listing, further.base));
    return sorted_by_width(listing.tensors);
}

Safetensors *model_open_further(const Model *model, const Reporter *reporter) {
    Error cause = {0};
    Safetensors *tensors = model->further_scope != NULL ? model_open_tensors(model, &cause) : NULL;
    if (error_failed(&cause) && claims_further(model)) {
        report_message(reporter,
                       "warning: the base's multi-token prediction layer, if it has one, is left "
                       "out: %s",
                       cause.message);
    }
    return tensors;
}

static bool trains_further(const Model *model, TrainedWeights trained) {
    SavedTensorArray own = trained_weights_list(trained, DTYPE_F32);
    bool is_there = false;
    for (int64_t index = 0; index < own.count && !is_there; index++) {
        is_there = model_is_further(model, own.items[index].weight);
    }
    array_free(&own);
    return is_there;
}

WeightPlace model_weight_place(const Model *model, const char *folder, Arena *arena) {
    if (!model_draws_images(model)) {
        return (WeightPlace){folder};
    }
    return (WeightPlace){arena_format(arena, "%s/" PIPELINE_TRANSFORMER, folder),
                         SAFETENSORS_DIFFUSERS_PREFIX};
}

bool model_save(const Model *model, TrainedWeights trained, WeightOrigin origin, const char *folder,
                ExportOptions options, Error *error) {
    bool is_trained = trains_further(model, trained);
    Safetensors *base =
        is_trained || origin.is_random ? NULL : model_open_further(model, origin.reporter);
    Arena arena = {0};
    SavedTensorArray tensors =
        model_saved_tensors(model, (FurtherSource){is_trained, base}, &options, &arena);
    WeightPlace place = model_weight_place(model, folder, &arena);
    bool saved = model_export(model, folder, &options, error) &&
                 weights_save(trained, tensors, place.folder, place.file_prefix, error);
    array_free(&tensors);
    arena_free(&arena);
    safetensors_close(base);
    return saved;
}
