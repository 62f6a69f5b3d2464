#include "base/prefix.h"
#include "models/folder.h"
#include "models/model_parts.h"
#include "models/module_names.h"
#include "models/transformer.h"

bool model_is_further(const Model *model, const char *weight) {
    const char *scope = model->further_scope;
    return scope != NULL && has_prefix(weight, scope);
}

// A weight that only it has tells a numbered one from a layer that the config has left out.
bool model_has_further(const Model *model, const Safetensors *tensors) {
    bool is_numbered = model->family->files.numbers_further_layer;
    for (int64_t index = 0; index < safetensors_count(tensors); index++) {
        const char *key = safetensors_at(tensors, index)->key;
        if (model_is_further(model, key) &&
            (!is_numbered || module_is_named(key, "eh_proj.weight"))) {
            return true;
        }
    }
    return false;
}

WeightFiles model_weight_files(const Model *model, const Safetensors *tensors) {
    const Skeleton *skeleton = model->family->skeleton;
    if (skeleton == NULL) {
        return (WeightFiles){.tensors = tensors};
    }
    WeightFiles files = {
        .tensors = tensors,
        .ignored_suffixes = skeleton->buffers,
        .spare_scope = model_has_further(model, tensors) ? model->further_scope : NULL,
        .optional_scope = skeleton->body,
        .replacements = model->replacements,
        .replacement_count = COUNT_OF(model->replacements),
    };
    if (model->config->tied) {
        files.tied_weight = model->embedding_weight;
        files.tied_alias = HEAD_WEIGHT;
    }
    return files;
}

static void build_on_one_token(const Model *model, Network network, bool with_further) {
    Graph *graph = network.graph;
    Shape token = graph_token_axis(graph, (TokenAxis){.name = "tokens", .capacity = 1});
    Value zero = graph_input(graph, "zero", DTYPE_I32, token);
    network.positions = zero;
    network.longest = 1;
    network.spans = graph_input(graph, "spans", DTYPE_I32, SHAPE(1, 2));
    Value body = model_body(model, &network, zero);
    model_head(model, &network, body, zero);
    if (with_further && model->facts.has_further_layer) {
        model_further_body(model, &network, body, zero);
    }
}

static void build_on_one_patch(const Model *model, const Network *network) {
    FlowInputs inputs =
        model_flow_inputs(model, network->graph, SHAPE(1), (PatchGrid){1, 1}, 1, network->dtype);
    model_velocity(model, network, &inputs);
}

Graph *model_graph_as(const Model *model, Network network, bool with_further) {
    network.graph = graph_create();
    if (model_draws_images(model)) {
        build_on_one_patch(model, &network);
    } else {
        build_on_one_token(model, network, with_further);
    }
    return network.graph;
}

Graph *model_graph(const Model *model) {
    return model_graph_as(model, (Network){.dtype = DTYPE_F32}, false);
}

Graph *model_graph_with_further(const Model *model) {
    return model_graph_as(model, (Network){.dtype = DTYPE_F32}, true);
}

static int64_t count_parameters(const Model *model, int64_t experts) {
    Graph *graph = model_graph(model);
    int64_t count = 0;
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        const Binding *binding = &graph->bindings.items[index];
        int64_t size = binding_is_parameter(binding) ? shape_count(binding->shape) : 0;
        count += binding->experts != 0 ? size / binding->experts * experts : size;
    }
    graph_destroy(graph);
    return count;
}

int64_t model_count_parameters(const Model *model) {
    return count_parameters(model, model->facts.experts);
}

int64_t model_count_active_parameters(const Model *model) {
    return count_parameters(model, model->facts.chosen_experts);
}

Safetensors *model_open_tensors(const Model *model, Error *error) {
    Safetensors *tensors = safetensors_open_folder(model->facts.base_folder, error);
    if (tensors != NULL) {
        tensors = block_fp8_attach_scales(tensors, model->fp8_block, error);
    }
    return tensors != NULL ? file_layout_as_weights(&model->family->files, tensors, error) : NULL;
}

// Against the whole model, of which a pipeline's stage holds only a part.
static Safetensors *open_checked(const Model *model, Error *error) {
    Safetensors *tensors = model_open_tensors(model, error);
    if (tensors == NULL) {
        return NULL;
    }
    Graph *graph = model_graph(model);
    WeightFiles files = model_weight_files(model, tensors);
    bool matches = weights_check(&files, graph, error);
    graph_destroy(graph);
    if (!matches) {
        safetensors_close(tensors);
        return NULL;
    }
    return tensors;
}

bool model_check_weights(const Model *model, Error *error) {
    safetensors_close(open_checked(model, error));
    return !error_failed(error);
}

static bool draw_further(const Model *model, Runtime *runtime, PlacedWeightArray places,
                         WeightOrigin origin, Error *error) {
    const char *folder = model->facts.base_folder;
    if (places.items[0].weight->is_frozen) {
        return error_set(error, ERROR_INPUT,
                         "%s has no multi-token prediction layer (%s*), and LoRA cannot train a "
                         "new one: give mtp_loss_coef=0",
                         folder, model->further_scope);
    }
    report_message(origin.reporter,
                   "%s has no multi-token prediction layer (%s*), so that starts at random", folder,
                   model->further_scope);
    return weights_randomize(runtime, places, origin.seed, error);
}

static bool load_own(const Model *model, Runtime *runtime, PlacedWeightArray places,
                     WeightOrigin origin, Error *error) {
    Safetensors *tensors = open_checked(model, error);
    if (tensors == NULL) {
        return false;
    }
    WeightFiles files = model_weight_files(model, tensors);
    PlacedWeightArray stored = {0};
    PlacedWeightArray lacking = {0};
    for (int64_t index = 0; index < places.count; index++) {
        bool lacks =
            files.spare_scope == NULL && model_is_further(model, places.items[index].weight->name);
        PlacedWeightArray *kind = lacks ? &lacking : &stored;
        array_push(kind, places.items[index]);
    }
    bool loaded = (lacking.count == 0 || draw_further(model, runtime, lacking, origin, error)) &&
                  weights_load(runtime, stored, &files, error);
    array_free(&lacking);
    array_free(&stored);
    safetensors_close(tensors);
    return loaded;
}

static bool fill_own(const Model *model, Runtime *runtime, PlacedWeightArray places,
                     WeightOrigin origin, Error *error) {
    if (origin.is_random) {
        return weights_randomize(runtime, places, origin.seed, error);
    }
    return places.count == 0 || load_own(model, runtime, places, origin, error);
}

static bool fill_adapter(const Adapter *adapter, Runtime *runtime, PlacedWeightArray places,
                         uint64_t seed, Error *error) {
    if (adapter == NULL) {
        return weights_randomize(runtime, places, seed, error);
    }
    for (int64_t index = 0; index < places.count && !error_failed(error); index++) {
        PlacedWeight placed = places.items[index];
        weight_load(runtime, placed, adapter_tensor(adapter, placed.weight->name), error);
    }
    return !error_failed(error);
}

bool model_fill_weights(const Model *model, Runtime *runtime, WeightOrigin origin, Error *error) {
    PlacedWeightArray places =
        origin.only_frozen ? weights_list_frozen(runtime) : weights_list_all(runtime);
    PlacedWeightArray own = {0};
    PlacedWeightArray adapters = {0};
    for (int64_t index = 0; index < places.count; index++) {
        PlacedWeightArray *kind = lora_owns_weight(places.items[index].weight) ? &adapters : &own;
        array_push(kind, places.items[index]);
    }
    bool filled = fill_own(model, runtime, own, origin, error) &&
                  fill_adapter(model->adapter, runtime, adapters, origin.seed, error);
    array_free(&adapters);
    array_free(&own);
    array_free(&places);
    return filled;
}
