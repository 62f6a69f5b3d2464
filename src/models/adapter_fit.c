// Whether an adapter is one for this model.
#include <inttypes.h>

#include "models/linear_layers.h"
#include "models/model_parts.h"
#include "models/transformer.h"

static bool check_shape(const StoredTensor *tensor, int64_t rows, int64_t columns, Error *error) {
    return (tensor->shape[0] == rows && tensor->shape[1] == columns) ||
           error_set(error, ERROR_INPUT,
                     "%s: tensor %s has shape [%" PRId64 ", %" PRId64 "], not %s", tensor->path,
                     tensor->name, tensor->shape[0], tensor->shape[1],
                     shape_text(SHAPE(rows, columns)).text);
}

static bool check_layer(const Model *model, const LinearLayer *layer, Error *error) {
    const AdapterConfig *config = &model->adapter->config;
    AdapterModule module = adapter_module(model->adapter, layer->module);
    bool is_target = adapter_config_targets(config, layer->module);
    if (module.a == NULL) {
        // A name such as "up_proj" fits the experts too, which some versions of PEFT pass over.
        // And the whole name of FLUX's last layer, "proj_out", fits one in each single block.
        bool is_namesake = lora_find(&model->adapter->lora, layer->kind) != NULL;
        const char *path = safetensors_at(model->adapter->tensors, 0)->path;
        return !is_target || layer->is_expert || is_namesake ||
               error_set(error, ERROR_INPUT, "%s targets %s, which has no tensors in %s",
                         model->adapter->config_name, layer->module, basename(path));
    }
    if (!is_target) {
        return error_set(error, ERROR_INPUT, "%s: tensor %s is unused: %s does not target %s",
                         module.a->path, module.a->name, model->adapter->config_name,
                         layer->module);
    }
    if (layer->is_head && model->config->tied && config->ties_adapters) {
        return error_set(error, ERROR_INPUT,
                         "\"ensure_weight_tying\" is not supported, as it adapts the embedding");
    }
    int64_t rank = module.a->shape[0];
    return check_shape(module.a, rank, layer->inputs, error) &&
           check_shape(module.b, layer->features, rank, error);
}

static bool check_like_first(const Lora *lora, const char *first, const char *other, Error *error) {
    const LoraLayer *a = lora_find(lora, first);
    const LoraLayer *b = lora_find(lora, other);
    if ((a == NULL) != (b == NULL)) {
        return error_set(
            error, ERROR_INPUT,
            "%s is adapted and %s is not: only all of a layer's experts can be, or none",
            a != NULL ? first : other, a != NULL ? other : first);
    }
    return a == NULL || (a->rank == b->rank && a->scale == b->scale) ||
           error_set(error, ERROR_INPUT,
                     "%s and %s differ in rank or alpha, which a layer's experts must share", first,
                     other);
}

static void check_experts(const Lora *lora, LinearLayers layers, Arena *arena, Error *error) {
    Map firsts = {0};
    for (int64_t index = 0; index < layers.count && !error_failed(error); index++) {
        const char *module = layers.items[index].module;
        const char *all = module_of_all_experts(module, arena);
        if (all != NULL) {
            int64_t first = map_get_string(&firsts, all, index);
            map_put_string(&firsts, all, first);
            check_like_first(lora, layers.items[first].module, module, error);
        }
    }
    map_free(&firsts);
}

static bool check_layers(const Model *model, Error *error) {
    Arena arena = {0};
    Map known = {0};
    LinearLayers layers = model_linear_layers(model, &arena);
    for (int64_t index = 0; index < layers.count; index++) {
        map_put_string(&known, layers.items[index].module, true);
    }
    const Lora *lora = &model->adapter->lora;
    for (int64_t index = 0; index < lora->layers.count; index++) {
        const char *module = lora->layers.items[index].module;
        if (!map_get_string(&known, module, false)) {
            error_record(error, ERROR_INPUT, "the base has no linear layer %s", module);
        }
    }
    for (int64_t index = 0; index < layers.count && !error_failed(error); index++) {
        check_layer(model, &layers.items[index], error);
    }
    check_experts(lora, layers, &arena, error);
    map_free(&known);
    arena_free(&arena);
    return !error_failed(error);
}

static bool take_saved_weight(Model *model, SavedWeight saved, Error *error) {
    const StoredTensor *tensor = saved.tensor;
    if (model_draws_images(model)) {
        return error_set(error, ERROR_INPUT, "%s: tensor %s is not supported, only LoRA's weights",
                         tensor->path, tensor->name);
    }
    bool is_head = strcmp(saved.weight, HEAD_WEIGHT) == 0;
    if (!is_head && strcmp(saved.weight, model->embedding_weight) != 0) {
        return error_set(error, ERROR_INPUT,
                         "%s: tensor %s is not supported: besides LoRA's weights, an adapter may "
                         "hold only the embedding and the head",
                         tensor->path, tensor->name);
    }
    if (!check_shape(tensor, model->config->vocabulary, model->config->hidden, error)) {
        return error_prefix(error, "if its vocabulary was resized, it needs a base that was too");
    }
    // Of two names for a tied weight, PEFT loads the head's last.
    if (is_head && !model->config->tied) {
        model->replacements[1] = (WeightReplacement){HEAD_WEIGHT, tensor};
    } else if (is_head || model->replacements[0].tensor == NULL) {
        model->replacements[0] = (WeightReplacement){model->embedding_weight, tensor};
    }
    return true;
}

bool model_fit_adapter(Model *model, Error *error) {
    const Adapter *adapter = model->adapter;
    for (int64_t index = 0; index < adapter->saved.count && !error_failed(error); index++) {
        take_saved_weight(model, adapter->saved.items[index], error);
    }
    return (!error_failed(error) && check_layers(model, error)) ||
           error_prefix(error, "the adapter %s does not fit %s", adapter->folder,
                        model->facts.base_folder);
}
