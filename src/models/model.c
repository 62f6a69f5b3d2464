#include "models/model.h"

#include <inttypes.h>

#include "base/file.h"
#include "models/model_parts.h"
#include "models/pipeline.h"
#include "models/transformer.h"

bool model_stops_at(const Model *model, int32_t token) {
    for (int64_t index = 0; index < model->facts.stop_ids.count; index++) {
        if (model->facts.stop_ids.items[index] == token) {
            return true;
        }
    }
    return false;
}

// A negative id is how some configs say "none".
static void add_stop_id(Model *model, int32_t token) {
    if (token >= 0 && !model_stops_at(model, token)) {
        array_push(&model->facts.stop_ids, token);
    }
}

static void read_stop_ids(Model *model, const json_object *file, Error *error) {
    json_object *ids = json_member(file, "eos_token_id");
    bool is_list = json_object_is_type(ids, json_type_array);
    int64_t count = is_list ? json_count(ids) : ids != NULL;
    for (int64_t index = 0; index < count; index++) {
        json_object *id = is_list ? json_item(ids, index) : ids;
        if (!json_object_is_type(id, json_type_int) || json_object_get_int64(id) > INT32_MAX) {
            json_mismatch("eos_token_id", "a token's id or a list of them", id, error);
            return;
        }
        add_stop_id(model, json_object_get_int(id));
    }
}

static bool read_config(Model *model, const char *folder, Error *error) {
    const char *path = arena_format(&model->arena, "%s/config.json", folder);
    model->config_file = json_read_file(path, error);
    if (model->config_file == NULL) {
        return false;
    }
    model->family = model_draws_images(model) ? family_find_transformer(model->config_file, error)
                                              : family_find(model->config_file, error);
    if (model->family == NULL) {
        return error_prefix(error, "%s", path);
    }
    model->fp8_block = block_fp8_read_config(model->config_file, error);
    model->config = model->family->read(model->config_file, &model->arena, error);
    read_stop_ids(model, model->config_file, error);
    return !error_failed(error) || error_prefix(error, "%s", path);
}

static bool read_generation_config(Model *model, const char *folder, Error *error) {
    const char *path = arena_format(&model->arena, "%s/generation_config.json", folder);
    if (!file_exists(path)) {
        if (!json_object_object_get_ex(model->config_file, "eos_token_id", NULL)) {
            add_stop_id(model, model->family->default_stop_id);
        }
        return true;
    }
    model->generation_file = json_read_file(path, error);
    if (model->generation_file == NULL) {
        return false;
    }
    read_stop_ids(model, model->generation_file, error);
    return !error_failed(error) || error_prefix(error, "%s", path);
}

static void note_config(Model *model) {
    ModelFacts *facts = &model->facts;
    facts->family = model->family->model_type;
    facts->vocabulary_size = model->config->vocabulary;
    facts->hidden_size = model->config->hidden;
    facts->layers = model->config->layers;
    facts->longest = model->config->longest;
    facts->caveat = model->config->caveat;
    facts->initial_deviation = (float)model->config->initial_deviation;
    const Mixture *mixture = &model->config->mixture;
    facts->experts = mixture->router.experts;
    facts->chosen_experts = mixture->router.chosen;
    facts->balance_loss_coef = mixture->balance_loss_coef;
    facts->has_router_bias = mixture->router.has_bias;
    facts->has_indexer = model->config->has_indexer;
    facts->has_further_layer = model->config->has_further_layer;
    facts->flow = model->config->flow;
}

static void note_skeleton(Model *model) {
    ModelFacts *facts = &model->facts;
    const Skeleton *skeleton = model->family->skeleton;
    facts->position_limit = skeleton->positions != NULL ? model->config->longest : 0;
    model->embedding_weight =
        arena_format(&model->arena, "%s.%s.weight", skeleton->body, skeleton->embedding);
    const FileLayout *files = &model->family->files;
    model->further_scope = files->numbers_further_layer
                               ? arena_format(&model->arena, "%s.%s.%" PRId64 ".", skeleton->body,
                                              skeleton->layers, facts->layers)
                               : files->further_scope;
}

static bool read_folder(Model *model, const char *folder, Error *error) {
    if (pipeline_is_in(folder)) {
        return model_read_pipeline(model, folder, error) &&
               read_config(model, model->facts.base_folder, error);
    }
    return read_config(model, folder, error) && read_generation_config(model, folder, error);
}

Model *model_load(const char *folder, Error *error) {
    Model *model = NEW(Model);
    model->facts.folder = arena_string(&model->arena, folder);
    model->facts.base_folder = model->facts.folder;
    if (!read_folder(model, folder, error)) {
        model_free(model);
        return NULL;
    }
    note_config(model);
    if (model->family->skeleton != NULL) {
        note_skeleton(model);
    }
    return model;
}

bool model_take_adapter(Model *model, Adapter *adapter, Error *error) {
    model->adapter = adapter;
    if (model_draws_images(model)) {
        return model_fit_adapter(model, error);
    }
    if (file_exists(arena_format(&model->arena, "%s/tokenizer.json", adapter->folder))) {
        model->facts.folder = adapter->folder;
    }
    if (file_exists(arena_format(&model->arena, "%s/generation_config.json", adapter->folder))) {
        json_object_put(model->generation_file);
        read_generation_config(model, adapter->folder, error);
    }
    return !error_failed(error) && model_fit_adapter(model, error);
}

void model_free(Model *model) {
    if (model == NULL) {
        return;
    }
    adapter_close(model->adapter);
    array_free(&model->facts.stop_ids);
    json_object_put(model->config_file);
    json_object_put(model->generation_file);
    json_object_put(model->index_file);
    arena_free(&model->arena);
    free(model);
}

const ModelFacts *model_facts(const Model *model) {
    return &model->facts;
}

const Adapter *model_adapter(const Model *model) {
    return model->adapter;
}

Value model_body(const Model *model, const Network *network, Value tokens) {
    return transformer_body(model->family, model->config, network, tokens);
}

Value model_head(const Model *model, const Network *network, Value body, Value rows) {
    return transformer_head(model->family, model->config, network, body, rows);
}

Value model_logits(const Model *model, const Network *network, Value tokens, Value rows) {
    return model_head(model, network, model_body(model, network, tokens), rows);
}

Value model_further_body(const Model *model, const Network *network, Value body,
                         Value next_tokens) {
    return transformer_further_body(model->family, model->config, network, body, next_tokens);
}

Value model_further_head(const Model *model, const Network *network, Value further, Value rows) {
    return transformer_further_head(model->family, model->config, network, further, rows);
}
