#include <inttypes.h>

#include "export/source.h"
#include "models/folder.h"
#include "models/linear_layers.h"
#include "models/open.h"
#include "models/outline.h"

static SourceWeight *add_weight(Source *source, SourceWeight weight) {
    map_put_string(&source->numbers, weight.name, source->weights.count);
    array_push(&source->weights, weight);
    return &array_last(&source->weights);
}

SourceWeight *source_find_weight(const Source *source, const char *name) {
    int64_t number = map_get_string(&source->numbers, name, -1);
    return number >= 0 ? &source->weights.items[number] : NULL;
}

static bool list_weights(Source *source, const Safetensors *tensors, Error *error) {
    const Model *model = source->model;
    Graph *graph =
        source->further.is_trained ? model_graph_with_further(model) : model_graph(model);
    WeightFiles files = model_weight_files(model, tensors);
    weights_check(&files, graph, error);
    WeightArray weights = weights_of_graph(graph);
    for (int64_t index = 0; index < weights.count && !error_failed(error); index++) {
        const Weight *weight = weights.items[index];
        add_weight(source, (SourceWeight){arena_string(&source->arena, weight->name),
                                          weights_find(&files, weight, error),
                                          .is_wide = model_saves_wide(model, weight)});
    }
    array_free(&weights);
    graph_destroy(graph);
    return !error_failed(error);
}

// Files may mix types. Only f32 holds both of the others.
static TensorType type_of_matrices(const Safetensors *tensors, const Source *source) {
    bool occurs[DTYPE_COUNT] = {0};
    for (int64_t index = 0; index < source->weights.count; index++) {
        const StoredTensor *stored = source->weights.items[index].stored;
        // PEFT may have saved the embedding in a wider type than the base has.
        occurs[stored->dtype] |= stored->rank > 1 && !source->weights.items[index].is_wide &&
                                 safetensors_find(tensors, stored->key) == stored;
    }
    if (occurs[DTYPE_F32] || (occurs[DTYPE_F16] && occurs[DTYPE_BF16])) {
        return TENSOR_F32;
    }
    return occurs[DTYPE_F16] ? TENSOR_F16 : TENSOR_BF16;
}

static bool open_base(Source *source, Error *error) {
    if (!model_fetch_weights(source->model, source->reporter, error)) {
        return false;
    }
    source->tensors = model_open_tensors(source->model, error);
    if (source->tensors == NULL || !list_weights(source, source->tensors, error)) {
        return false;
    }
    source->further.base = source->tensors;
    source->own_type = type_of_matrices(source->tensors, source);
    return true;
}

// --- Adapters ---

// An adapter on a tied head leaves the embedding as it is, so the head becomes a weight of its own.
static SourceWeight *weight_of_layer(Source *source, const LinearLayer *layer) {
    SourceWeight *weight = source_find_weight(source, layer->weight);
    if (!layer->is_head || !model_config(source->model)->tied) {
        return weight;
    }
    report_message(source->reporter,
                   "the adapter changes the output head, so the export does not tie that to the "
                   "embedding");
    source->unties_head = true;
    const char *name = arena_format(&source->arena, "%s.weight", layer->module);
    return add_weight(source, (SourceWeight){name, weight->stored});
}

static bool refuse_random_base(const Source *source, Error *error) {
    return error_set(error, ERROR_INPUT, "%s adapts weights from init=random, which no file holds",
                     source->recipe->model);
}

static bool attach_adapter(Source *source, const Adapter *adapter, Error *error) {
    if (adapter->base_seed != NULL) {
        return refuse_random_base(source, error);
    }
    LinearLayers layers = model_linear_layers(source->model, &source->arena);
    int64_t attached = 0;
    for (int64_t index = 0; index < layers.count; index++) {
        const LinearLayer *layer = &layers.items[index];
        AdapterModule module = adapter_module(adapter, layer->module);
        if (module.a != NULL && module.a->shape[1] == layer->inputs &&
            module.b->shape[0] == layer->features) {
            weight_of_layer(source, layer)->update =
                (LowRankUpdate){module.a, module.b, (float)module.scale, layer->is_transposed};
            attached++;
        }
    }
    if (adapter->is_quantized || source->run.quantize != RECIPE_QUANTIZE_NONE) {
        report_message(source->reporter, "the adapter was trained on a base in NF4, and is merged "
                                         "into the base as it is stored");
    }
    return attached == adapter->lora.layers.count ||
           error_set(error, ERROR_INPUT, "%s: %" PRId64 " of the adapter's layers do not fit %s",
                     source->recipe->model, adapter->lora.layers.count - attached,
                     model_facts(source->model)->base_folder);
}

static bool open_trained_adapter(Source *source, Error *error) {
    const char *folder = source->recipe->model;
    if (source->run.init == RECIPE_INIT_RANDOM) {
        return refuse_random_base(source, error);
    }
    if (!open_base(source, error) || !source_match_run(source, true, error)) {
        return false;
    }
    source->trained =
        adapter_open_trained(folder, checkpoint_weights(source->checkpoint),
                             model_adapter(source->model), source->run.lora_alpha, error);
    return source->trained != NULL && attach_adapter(source, source->trained, error);
}

// --- Whole checkpoints ---

// A run that did not train the layer that predicts a further token left it in its base.
static void open_untrained_further(Source *source) {
    source->tensors = model_open_further(source->model, source->reporter);
    if (source->tensors == NULL || !model_has_further(source->model, source->tensors)) {
        return;
    }
    Error cause = {0};
    if (source_match_run(source, true, &cause)) {
        source->further.base = source->tensors;
    } else {
        report_message(source->reporter,
                       "warning: the base's multi-token prediction layer is left out: %s",
                       cause.message);
    }
}

static bool open_trained_whole(Source *source, Error *error) {
    const Safetensors *trained = checkpoint_weights(source->checkpoint);
    source->own_type = source->run.precision == RECIPE_PRECISION_FP32 ? TENSOR_F32 : TENSOR_BF16;
    source->further.is_trained = model_has_further(source->model, trained);
    if (!source->further.is_trained && source->run.init != RECIPE_INIT_RANDOM) {
        open_untrained_further(source);
    }
    return model_fetch_frozen(source->model, source->reporter, error) &&
           list_weights(source, trained, error);
}

bool source_open_weights(Source *source, Error *error) {
    if (source->checkpoint == NULL) {
        const Adapter *adapter = model_adapter(source->model);
        return open_base(source, error) &&
               (adapter == NULL || attach_adapter(source, adapter, error));
    }
    return source->run.lora_rank > 0 ? open_trained_adapter(source, error)
                                     : open_trained_whole(source, error);
}
