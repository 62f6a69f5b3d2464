#include <string.h>

#include "base/file.h"
#include "base/prefix.h"
#include "models/folder.h"
#include "models/model_parts.h"
#include "models/pipeline_write.h"
#include "models/rope_config.h"

typedef struct {
    const Model *model;
    const char *folder;
    const ExportOptions *options;
    Arena arena;
} Export;

static const char *const TOKENIZER_FILES[] = {
    "tokenizer.json", "special_tokens_map.json", "added_tokens.json", "vocab.json",
    "merges.txt",     "tokenizer.model",
};

static const char *const TORCH_DTYPES[] = {
    [DTYPE_F32] = "float32",
    [DTYPE_BF16] = "bfloat16",
    [DTYPE_F16] = "float16",
};

static const char NAMED_TEMPLATES[] = "additional_chat_templates";
static const char TOOL_TEMPLATE[] = "additional_chat_templates/tool_use.jinja";

static const char *source_path(Export *export, const char *name) {
    return arena_format(&export->arena, "%s/%s", export->model->facts.folder, name);
}

static const char *target_path(Export *export, const char *name) {
    return arena_format(&export->arena, "%s/%s", export->folder, name);
}

static bool copy_if_present(Export *export, const char *name, Error *error) {
    const char *source = source_path(export, name);
    if (!file_exists(source)) {
        return true;
    }
    Buffer contents = {0};
    bool copied = file_read(source, &contents, error) &&
                  file_write(target_path(export, name), contents.bytes, contents.size, error);
    buffer_free(&contents);
    return copied;
}

// Takes `object`.
static bool write_json(Export *export, const char *name, json_object *object, Error *error) {
    bool written = json_write_file(target_path(export, name), object, error);
    json_object_put(object);
    return written;
}

// The stop id that tuning has added, now or in the model's adapter; or -1.
static int32_t new_stop_id(const Export *export) {
    const Model *model = export->model;
    int32_t end_of_turn = export->options->end_of_turn;
    if (end_of_turn >= 0 && !model_stops_at(model, end_of_turn)) {
        return end_of_turn;
    }
    json_object *listed = json_member(model->generation_file, "eos_token_id");
    json_object *first = json_count(listed) > 0 ? json_item(listed, 0) : listed;
    bool is_from_adapter = model->adapter != NULL && json_object_is_type(first, json_type_int);
    return is_from_adapter ? json_object_get_int(first) : -1;
}

// A new one comes first, for the tools that read only one id.
static void set_stop_ids(const Export *export, json_object *file) {
    json_object *ids = json_object_new_array();
    int32_t first = new_stop_id(export);
    if (first >= 0) {
        json_object_array_add(ids, json_object_new_int(first));
    }
    const Int32Array *own = &export->model->facts.stop_ids;
    for (int64_t index = 0; index < own->count; index++) {
        if (own->items[index] != first) {
            json_object_array_add(ids, json_object_new_int(own->items[index]));
        }
    }
    json_object *value = json_count(ids) > 1 ? ids : json_item(ids, 0);
    json_object_object_add(file, "eos_token_id", json_object_get(value));
    json_object_put(ids);
}

// A server that speculates with that layer must not look for it in vain.
static void count_further_layers(const Export *export, json_object *config) {
    bool has_further = export->options->has_further;
    if (!has_further || export->model->family->files.numbers_further_layer) {
        json_object_object_add(config, FURTHER_LAYERS_KEY, json_object_new_int(has_further));
        json_object_object_del(config, "num_mtp_layers"); // transformers' other name for it
    }
}

static bool write_config(Export *export, Error *error) {
    const Model *model = export->model;
    json_object *config = json_copy_members(model->config_file);
    json_object *architectures = json_object_new_array();
    json_object_array_add(architectures, json_object_new_string(model->family->architecture));
    json_object_object_add(config, "architectures", architectures);
    json_object_object_del(config, QUANTIZATION_KEY);
    json_object_object_del(config, EXPERT_TYPE_KEY);
    json_object_object_del(config, "auto_map"); // names Python files, which are not copied

    const char *dtype = TORCH_DTYPES[export->options->dtype];
    json_object_object_add(config, "dtype", json_object_new_string(dtype));
    json_object_object_add(config, "torch_dtype", json_object_new_string(dtype));
    if (export->options->unties_head) {
        json_object_object_add(config, "tie_word_embeddings", json_object_new_boolean(false));
    }
    if (model->family->skeleton->positions == NULL && !model->family->files.has_own_rope_keys) {
        rope_config_write_both_forms(config, model->config->longest);
    }
    if (model->further_scope != NULL) {
        count_further_layers(export, config);
    }
    if (new_stop_id(export) >= 0) {
        set_stop_ids(export, config);
    }
    return write_json(export, "config.json", config, error);
}

static bool write_generation_config(Export *export, Error *error) {
    const Model *model = export->model;
    json_object *generation = json_copy_members(model->generation_file);
    const char *const inherited[] = {"bos_token_id", "pad_token_id"};
    for (int64_t index = 0; index < COUNT_OF(inherited); index++) {
        json_object *id = json_member(model->config_file, inherited[index]);
        if (model->generation_file == NULL && id != NULL) {
            json_object_object_add(generation, inherited[index], json_object_get(id));
        }
    }
    // This would let transformers 4 replace the file's stop ids by those of config.json.
    json_object_object_del(generation, "_from_model_config");
    set_stop_ids(export, generation);
    return write_json(export, "generation_config.json", generation, error);
}

static bool copy_templates(Export *export, Error *error) {
    if (folder_exists(source_path(export, NAMED_TEMPLATES)) &&
        !folder_create(target_path(export, NAMED_TEMPLATES), error)) {
        return false;
    }
    return copy_if_present(export, "chat_template.jinja", error) &&
           copy_if_present(export, TOOL_TEMPLATE, error);
}

// GPT-2's files leave its special tokens to its class, which is also the one that its family
// implies.
static void spell_out_class_tokens(const Model *model, json_object *config) {
    static const char CLASS[] = "GPT2Tokenizer";
    static const char *const ROLES[] = {"bos_token", "eos_token", "unk_token"};
    const char *class = json_object_get_string(json_member(config, "tokenizer_class"));
    bool has_class =
        class != NULL ? has_prefix(class, CLASS) : strcmp(model->facts.family, "gpt2") == 0;
    for (int64_t index = 0; has_class && index < COUNT_OF(ROLES); index++) {
        if (!json_object_object_get_ex(config, ROLES[index], NULL)) {
            json_object_object_add(config, ROLES[index], json_object_new_string("<|endoftext|>"));
        }
    }
}

// A class such as GPT2Tokenizer makes transformers 5 replace parts of tokenizer.json by its own,
// which changes the ids. The plain class follows the file.
static void follow_tokenizer_file(json_object *config) {
    json_object_object_add(config, "tokenizer_class",
                           json_object_new_string("PreTrainedTokenizerFast"));
    json_object_object_del(config, "auto_map");
    // In transformers 4 that class would also give token_type_ids, which generate() refuses.
    json_object *inputs = json_object_new_array();
    json_object_array_add(inputs, json_object_new_string("input_ids"));
    json_object_array_add(inputs, json_object_new_string("attention_mask"));
    json_object_object_add(config, "model_input_names", inputs);
}

static void add_named_template(json_object *list, const char *name, const char *text) {
    json_object *entry = json_object_new_object();
    json_object_object_add(entry, "name", json_object_new_string(name));
    json_object_object_add(entry, "template", json_object_new_string(text));
    json_object_array_add(list, entry);
}

static json_object *templates_to_json(const ExportOptions *options) {
    if (options->tool_template == NULL) {
        return json_object_new_string(options->chat_template);
    }
    json_object *list = json_object_new_array();
    add_named_template(list, "default", options->chat_template);
    add_named_template(list, "tool_use", options->tool_template);
    return list;
}

static bool write_text(Export *export, const char *name, const char *text, Error *error) {
    return file_write(target_path(export, name), text, (int64_t)strlen(text), error);
}

static bool write_tokenizer_config(Export *export, Error *error) {
    static const char NAME[] = "tokenizer_config.json";
    const ExportOptions *options = export->options;
    if (options->chat_template == NULL && !file_exists(source_path(export, "tokenizer.json"))) {
        return copy_if_present(export, NAME, error);
    }
    const char *source = source_path(export, NAME);
    json_object *config =
        file_exists(source) ? json_read_file(source, error) : json_object_new_object();
    if (config == NULL) {
        return false;
    }
    spell_out_class_tokens(export->model, config);
    follow_tokenizer_file(config);
    // Older readers take templates from here, and newer ones from files of their own.
    if (options->chat_template != NULL) {
        json_object_object_add(config, "chat_template", templates_to_json(options));
    }
    return write_json(export, NAME, config, error);
}

static bool write_templates(Export *export, Error *error) {
    const ExportOptions *options = export->options;
    if (!write_text(export, "chat_template.jinja", options->chat_template, error)) {
        return false;
    }
    return options->tool_template == NULL ||
           (folder_create(target_path(export, NAMED_TEMPLATES), error) &&
            write_text(export, TOOL_TEMPLATE, options->tool_template, error));
}

static bool write_tokenizer(Export *export, Error *error) {
    for (int64_t index = 0; index < COUNT_OF(TOKENIZER_FILES); index++) {
        if (!copy_if_present(export, TOKENIZER_FILES[index], error)) {
            return false;
        }
    }
    if (!write_tokenizer_config(export, error)) {
        return false;
    }
    return export->options->chat_template != NULL ? write_templates(export, error)
                                                  : copy_templates(export, error);
}

bool model_export(const Model *model, const char *folder, const ExportOptions *options,
                  Error *error) {
    if (model_draws_images(model)) {
        return options->is_adapter ? folder_create(folder, error)
                                   : pipeline_export(model, folder, options->reporter, error);
    }
    Export export = {.model = model, .folder = folder, .options = options};
    bool written = folder_create(folder, error) &&
                   (options->is_adapter || write_config(&export, error)) &&
                   write_generation_config(&export, error) && write_tokenizer(&export, error);
    arena_free(&export.arena);
    return written;
}
