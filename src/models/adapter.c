#include "models/adapter.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/prefix.h"
#include "formats/adapter_format.h"
#include "formats/pipeline_format.h"
#include "formats/safetensors_format.h"
#include "models/adapter_diffusers.h"

static bool holds(const char *folder, const char *name) {
    Buffer path = {0};
    buffer_format(&path, "%s/%s", folder, name);
    bool exists = file_exists(path.bytes);
    buffer_free(&path);
    return exists;
}

// Some adapters come with their base's config.json, and some merged models with their adapter's.
bool adapter_is_in(const char *folder) {
    bool has_model = holds(folder, SAFETENSORS_SINGLE_NAME) ||
                     holds(folder, SAFETENSORS_INDEX_NAME) || holds(folder, PIPELINE_INDEX_NAME);
    bool has_peft = holds(folder, ADAPTER_CONFIG_NAME) &&
                    (holds(folder, ADAPTER_WEIGHTS_NAME) || !holds(folder, "config.json"));
    return !has_model && (has_peft || holds(folder, DIFFUSERS_LORA_NAME));
}

static const StoredTensor *find(const Adapter *adapter, const char *stem, const char *suffix) {
    Buffer name = {0};
    buffer_format(&name, "%s%s%s", adapter->prefix, stem, suffix);
    const StoredTensor *tensor = safetensors_find(adapter->tensors, name.bytes);
    buffer_free(&name);
    return tensor;
}

const StoredTensor *adapter_tensor(const Adapter *adapter, const char *weight) {
    return find(adapter, weight, "");
}

AdapterModule adapter_module(const Adapter *adapter, const char *module) {
    const LoraLayer *layer = lora_find(&adapter->lora, module);
    if (layer == NULL) {
        return (AdapterModule){0};
    }
    return (AdapterModule){find(adapter, module, LORA_A_SUFFIX),
                           find(adapter, module, LORA_B_SUFFIX), layer->scale};
}

// --- Sorting the tensors ---

// What comes before `suffix`, or NULL if the name ends otherwise.
static const char *stem_before(Arena *arena, const char *name, const char *suffix) {
    int64_t size = (int64_t)strlen(name) - (int64_t)strlen(suffix);
    return size > 0 && strcmp(name + size, suffix) == 0 ? arena_copy(arena, name, size) : NULL;
}

static bool refuse_tensor(const StoredTensor *tensor, const char *cause, Error *error) {
    return error_set(error, ERROR_INPUT, "%s: tensor %s %s", tensor->path, tensor->name, cause);
}

static bool add_saved_weight(Adapter *adapter, const StoredTensor *tensor, const char *name,
                             Error *error) {
    Arena *arena = &adapter->arena;
    const char *module = stem_before(arena, name, ".base_layer.weight");
    module = module != NULL ? module : stem_before(arena, name, ".weight");
    if (module == NULL) {
        return refuse_tensor(tensor, "is not supported, only LoRA on linear layers", error);
    }
    array_push(&adapter->saved, (SavedWeight){arena_format(arena, "%s.weight", module), tensor});
    return true;
}

// A module's scale is left for the caller.
static bool add_tensor(Adapter *adapter, const StoredTensor *tensor, Error *error) {
    if (!has_prefix(tensor->name, adapter->prefix)) {
        return refuse_tensor(tensor, "lacks the prefix " ADAPTER_TENSOR_PREFIX, error);
    }
    if (tensor->rank != 2 || !tensor->is_supported || !dtype_is_float(tensor->dtype)) {
        return refuse_tensor(tensor, "is not a matrix of F32, F16 or BF16", error);
    }
    const char *name = tensor->name + strlen(adapter->prefix);
    const char *module = stem_before(&adapter->arena, name, LORA_B_SUFFIX);
    if (module != NULL) {
        return find(adapter, module, LORA_A_SUFFIX) != NULL ||
               refuse_tensor(tensor, "has no lora_A beside it", error);
    }
    module = stem_before(&adapter->arena, name, LORA_A_SUFFIX);
    if (module == NULL) {
        return add_saved_weight(adapter, tensor, name, error);
    }
    const StoredTensor *b = find(adapter, module, LORA_B_SUFFIX);
    if (b == NULL || b->rank != 2 || b->shape[1] != tensor->shape[0] || tensor->shape[0] == 0) {
        return refuse_tensor(tensor, "has no lora_B of its rank beside it", error);
    }
    lora_add(&adapter->lora, (LoraLayer){module, tensor->shape[0]});
    return true;
}

static bool read_tensors(Adapter *adapter, const char *path, Error *error) {
    if (adapter->tensors == NULL) {
        return false;
    }
    for (int64_t index = 0; index < safetensors_count(adapter->tensors); index++) {
        if (!add_tensor(adapter, safetensors_at(adapter->tensors, index), error)) {
            return false;
        }
    }
    adapter->lora.is_loaded = true;
    return adapter->lora.layers.count > 0 ||
           error_set(error, ERROR_INPUT, "%s holds no LoRA weights", path);
}

// --- Opening ---

static bool take_configured_scales(Adapter *adapter, const char *path, Error *error) {
    for (int64_t index = 0; index < adapter->lora.layers.count; index++) {
        LoraLayer *layer = &adapter->lora.layers.items[index];
        LoraLayer configured = adapter_config_layer(&adapter->config, layer->module);
        if (configured.rank != layer->rank) {
            return error_set(error, ERROR_INPUT,
                             "%s: %s has rank %" PRId64 ", but %s calls for %" PRId64, path,
                             layer->module, layer->rank, adapter->config_name, configured.rank);
        }
        *layer = configured;
    }
    return true;
}

static bool read_base_notes(Adapter *adapter, const char *path, Error *error) {
    const char *format = safetensors_metadata(adapter->tensors, ADAPTER_QUANTIZE_KEY);
    adapter->is_quantized = format != NULL;
    adapter->base_seed = safetensors_metadata(adapter->tensors, ADAPTER_SEED_KEY);
    return format == NULL || strcmp(format, "nf4") == 0 ||
           error_set(error, ERROR_INPUT, "%s: a base in \"%s\" needs a newer ingot", path, format);
}

static bool read_peft_files(Adapter *adapter, Error *error) {
    const char *folder = adapter->folder;
    const char *config_path = arena_format(&adapter->arena, "%s/" ADAPTER_CONFIG_NAME, folder);
    const char *path = arena_format(&adapter->arena, "%s/" ADAPTER_WEIGHTS_NAME, folder);
    adapter->config_name = ADAPTER_CONFIG_NAME;
    adapter->prefix = ADAPTER_TENSOR_PREFIX;
    json_object *config = json_read_file(config_path, error);
    if (config == NULL) {
        return false;
    }
    if (!adapter_config_take(&adapter->config, config, error)) {
        return error_prefix(error, "%s", config_path);
    }
    if (!file_exists(path) && holds(folder, "adapter_model.bin")) {
        return error_set(error, ERROR_INPUT, "%s: " ADAPTER_PICKLE_REMEDY, folder);
    }
    adapter->tensors = safetensors_open(path, error);
    return read_tensors(adapter, path, error) && take_configured_scales(adapter, path, error) &&
           read_base_notes(adapter, path, error);
}

static bool read_diffusers_file(Adapter *adapter, Error *error) {
    const char *path = arena_format(&adapter->arena, "%s/" DIFFUSERS_LORA_NAME, adapter->folder);
    adapter->config_name = "the metadata of " DIFFUSERS_LORA_NAME;
    adapter->prefix = DIFFUSERS_LORA_PREFIX;
    adapter->tensors = safetensors_open(path, error);
    if (adapter->tensors == NULL || !diffusers_lora_check_names(adapter->tensors, error) ||
        !read_tensors(adapter, path, error)) {
        return false;
    }
    json_object *config = diffusers_lora_config(adapter->tensors, &adapter->lora, error);
    if (config == NULL || !adapter_config_take(&adapter->config, config, error)) {
        return error_prefix(error, "%s: " DIFFUSERS_LORA_CONFIG_KEY, path);
    }
    return take_configured_scales(adapter, path, error) && read_base_notes(adapter, path, error);
}

static bool read_folder(Adapter *adapter, Error *error) {
    const char *folder = adapter->folder;
    bool has_peft = holds(folder, ADAPTER_CONFIG_NAME) && holds(folder, ADAPTER_WEIGHTS_NAME);
    return !has_peft && holds(folder, DIFFUSERS_LORA_NAME) ? read_diffusers_file(adapter, error)
                                                           : read_peft_files(adapter, error);
}

Adapter *adapter_open(const char *folder, Error *error) {
    Adapter *adapter = NEW(Adapter);
    adapter->folder = arena_string(&adapter->arena, folder);
    if (!read_folder(adapter, error)) {
        adapter_close(adapter);
        return NULL;
    }
    return adapter;
}

Adapter *adapter_open_trained(const char *path, const Safetensors *weights, const Adapter *start,
                              double alpha, Error *error) {
    Adapter *adapter = NEW(Adapter);
    adapter->prefix = "";
    adapter->tensors = safetensors_of(path, safetensors_at(weights, 0), safetensors_count(weights));
    if (!read_tensors(adapter, path, error)) {
        adapter_close(adapter);
        return NULL;
    }
    for (int64_t index = 0; index < adapter->lora.layers.count; index++) {
        LoraLayer *layer = &adapter->lora.layers.items[index];
        layer->scale = start != NULL ? adapter_config_layer(&start->config, layer->module).scale
                                     : alpha / (double)layer->rank;
    }
    return adapter;
}

void adapter_close(Adapter *adapter) {
    if (adapter == NULL) {
        return;
    }
    array_free(&adapter->saved);
    lora_free(&adapter->lora);
    adapter_config_free(&adapter->config);
    safetensors_close(adapter->tensors);
    arena_free(&adapter->arena);
    free(adapter);
}
