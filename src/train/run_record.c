#include "train/run_record.h"

#include "base/file.h"
#include "base/hash.h"
#include "data/captions.h"
#include "formats/pipeline_format.h"
#include "formats/safetensors.h"
#include "formats/tensor_digest.h"
#include "models/adapter.h"
#include "train/recipe_keys.h"

static const int64_t LAST_DATE = 253402300799; // the end of the year 9999

static void add_integer(json_object *object, const char *key, int64_t value) {
    json_object_object_add(object, key, json_object_new_int64(value));
}

static void add_digest(json_object *object, const char *key, uint64_t digest) {
    json_object_object_add(object, key, json_object_new_string(hash_text(digest).text));
}

static bool bears_on_ranks(const RecipeKey *key, const Recipe *recipe) {
    (void)recipe;
    return key->offset != offsetof(Recipe, threads);
}

// The settings that are wanted and are not paths, each as one would type it.
static json_object *describe_settings(const Recipe *recipe,
                                      bool is_wanted(const RecipeKey *, const Recipe *)) {
    json_object *settings = json_object_new_object();
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        const RecipeKey *key = &RECIPE_KEYS[index];
        if (is_wanted(key, recipe) && key->kind != KEY_PATH && key->kind != KEY_PATHS) {
            Buffer text = {0};
            recipe_key_format(key, recipe, &text);
            json_object_object_add(settings, key->name, json_object_new_string(text.bytes));
            buffer_free(&text);
        }
    }
    return settings;
}

static json_object *describe_examples(DatasetStatistics statistics, uint64_t digest) {
    json_object *description = json_object_new_object();
    add_integer(description, "examples", statistics.examples);
    add_integer(description, "tokens", statistics.tokens);
    add_integer(description, "trained_tokens", statistics.trained_tokens);
    add_digest(description, "digest", digest);
    return description;
}

static json_object *describe_dataset(const Dataset *dataset, const Problems *problems) {
    if (dataset != NULL) {
        return describe_examples(dataset_statistics(dataset), dataset_digest(dataset));
    }
    ProblemStatistics prompts = problems_statistics(problems);
    return describe_examples((DatasetStatistics){problems->list.count, prompts.tokens},
                             prompts.digest);
}

// A sum, so that the order of tensors and shards does not count.
static uint64_t sample_tensors(const Safetensors *tensors) {
    uint64_t digest = 0;
    for (int64_t index = 0; index < safetensors_count(tensors); index++) {
        digest += tensor_sample_digest(safetensors_at(tensors, index));
    }
    return digest;
}

static uint64_t sample_adapter(const Adapter *adapter) {
    uint64_t digest = sample_tensors(adapter->tensors);
    for (int64_t index = 0; index < adapter->lora.layers.count; index++) {
        const LoraLayer *layer = &adapter->lora.layers.items[index];
        digest += hash_bytes(&layer->scale, sizeof layer->scale, hash_string(layer->module, 0));
    }
    return digest;
}

static uint64_t sample_folder(const char *folder, Error *error) {
    Safetensors *tensors = safetensors_open_folder(folder, error);
    uint64_t digest = tensors != NULL ? sample_tensors(tensors) : 0;
    safetensors_close(tensors);
    return digest;
}

static uint64_t hash_file(const char *path, uint64_t seed, Error *error) {
    MappedFile file;
    file_map(path, &file, error);
    uint64_t digest = hash_bytes(file.bytes, file.size, seed);
    file_unmap(&file);
    return digest;
}

static json_object *describe_weights(const Job *job, Error *error) {
    json_object *description = json_object_new_object();
    if (model_adapter(job->model) != NULL) {
        add_digest(description, "adapter", sample_adapter(model_adapter(job->model)));
    }
    if (job->recipe->init != RECIPE_INIT_RANDOM) {
        add_digest(description, "digest",
                   sample_folder(model_facts(job->model)->base_folder, error));
    }
    return description;
}

static uint64_t sample_part(const char *pipeline, const PipelinePart *part, Error *error) {
    Arena arena = {0};
    const char *folder = arena_format(&arena, "%s/%s", pipeline, part->name);
    uint64_t digest = safetensors_folder_has_weights(folder) ? sample_folder(folder, error) : 0;
    for (const char *const *file = part->files; *file != NULL; file++) {
        const char *path = arena_format(&arena, "%s/%s", folder, *file);
        digest = file_exists(path) ? hash_file(path, digest, error) : digest;
    }
    arena_free(&arena);
    return digest;
}

static json_object *describe_frozen_parts(const char *pipeline, Error *error) {
    json_object *description = json_object_new_object();
    for (int index = PIPELINE_FIRST_FROZEN; index < PIPELINE_PART_COUNT; index++) {
        const PipelinePart *part = &PIPELINE_PARTS[index];
        add_digest(description, part->name, sample_part(pipeline, part, error));
    }
    return description;
}

static json_object *describe_config(const Job *job, Error *error) {
    Buffer path = {0};
    buffer_format(&path, "%s/config.json", model_facts(job->model)->base_folder);
    json_object *config = json_read_file(path.bytes, error);
    buffer_free(&path);
    if (config != NULL) {
        json_object_object_del(config, "transformers_version");
        json_object_object_del(config, "_diffusers_version");
        json_object_object_del(config, "_name_or_path");
    }
    return config;
}

// What made the tokens. It explains a difference in them, and is none by itself.
static json_object *describe_sources(const Job *job, Error *error) {
    json_object *sources = json_object_new_object();
    if (job->chat != NULL) {
        add_digest(sources, "chat_template", hash_string(chat_template_source(job->chat), 0));
    }
    if (job->tokenizer != NULL || job->has_dropped_tokenizer) {
        Buffer path = {0};
        buffer_format(&path, "%s/tokenizer.json", model_facts(job->model)->folder);
        add_digest(sources, "tokenizer", hash_file(path.bytes, 0, error));
        buffer_free(&path);
    }
    return sources;
}

json_object *run_record_describe_model(const Job *job, bool with_weights, Error *error) {
    json_object *record = json_object_new_object();
    json_object_object_add(record, "sources", describe_sources(job, error));
    json_object_object_add(record, "weights", with_weights ? describe_weights(job, error) : NULL);
    json_object_object_add(record, "config", describe_config(job, error));
    return record;
}

json_object *run_record_create(const Job *job, Error *error) {
    json_object *record = run_record_describe_model(job, true, error);
    add_integer(record, "date", job->date);
    add_integer(record, "micro_batch_size", 0);
    json_object_object_add(record, "settings",
                           describe_settings(job->recipe, recipe_key_changes_learning));
    json_object_object_add(record, "dataset", describe_dataset(job->dataset, &job->problems));
    if (model_draws_images(job->model)) {
        json_object_object_add(
            record, "pipeline",
            describe_frozen_parts(model_facts(job->model)->pipeline_folder, error));
        add_digest(record, "pictures", captions_digest_images(&job->problems, error));
    }
    if (job->kernels != NULL) {
        add_digest(record, "kernels", job->kernels_digest);
    }
    if (error_failed(error)) {
        json_object_put(record);
        return NULL;
    }
    return record;
}

json_object *run_record_common_settings(const Recipe *recipe) {
    return describe_settings(recipe, bears_on_ranks);
}

json_object *run_record_common_input(const Job *job, Error *error) {
    json_object *facts = json_object_new_object();
    json_object *config = describe_config(job, error);
    add_digest(facts, "the hash of config.json",
               hash_string(json_object_to_json_string(config), 0));
    json_object_put(config);
    const ExpertLoads *loads = &job->measured_loads;
    add_digest(facts, "the hash of expert_placement",
               hash_bytes(loads->counts, expert_loads_size(loads) * (int64_t)sizeof(double), 0));
    add_digest(facts, "the hash of kernels", job->kernels_digest);
    json_object_object_add(facts, "dataset", describe_dataset(job->dataset, &job->problems));
    json_object_object_add(facts, "eval_dataset",
                           job_has_held_out_data(job)
                               ? describe_dataset(job->eval_dataset, &job->eval_problems)
                               : NULL);
    return facts;
}

// The record of a process alone has none.
static Mesh read_layout(const json_object *record, Error *error) {
    const json_object *layout = json_mapping_or_null(record, "layout", error);
    if (layout == NULL) {
        return (Mesh){0};
    }
    return (Mesh){
        .tensor = (int32_t)json_integer(layout, "tp", 1, INT32_MAX, error),
        .context = (int32_t)json_integer(layout, "cp", 1, INT32_MAX, error),
        .data = (int32_t)json_integer(layout, "data_ranks", 1, INT32_MAX, error),
        .stages = (int32_t)json_integer(layout, "pp", 1, MOST_STAGES, error),
        .shards = (int32_t)json_integer(layout, "fsdp", 1, INT32_MAX, error),
        .experts = (int32_t)json_integer_or(layout, "ep", 1, INT32_MAX, 0, error),
    };
}

static json_object *describe_layout(const Mesh *mesh) {
    json_object *layout = json_object_new_object();
    add_integer(layout, "tp", mesh->tensor);
    add_integer(layout, "cp", mesh->context);
    add_integer(layout, "data_ranks", mesh->data);
    add_integer(layout, "pp", mesh->stages);
    add_integer(layout, "fsdp", mesh->shards);
    if (mesh->experts > 0) {
        add_integer(layout, "ep", mesh->experts);
    }
    return layout;
}

bool run_record_check(const json_object *record, Error *error) {
    json_integer(record, "date", 0, LAST_DATE, error);
    json_integer(record, "micro_batch_size", 1, INT32_MAX, error);
    json_integer_or(record, "head_chunks", 1, INT16_MAX, 1, error);
    read_layout(record, error);
    json_mapping(record, "settings", error);
    json_mapping(record, "dataset", error);
    json_mapping_or_null(record, "sources", error);
    json_mapping(record, "weights", error);
    json_mapping_or_null(record, "pipeline", error);
    json_mapping(record, "config", error);
    return !error_failed(error);
}

int64_t run_record_date(const json_object *record) {
    return json_object_get_int64(json_member(record, "date"));
}

RunSizes run_record_sizes(const json_object *record) {
    json_object *chunks = json_member(record, "head_chunks");
    return (RunSizes){json_object_get_int64(json_member(record, "micro_batch_size")),
                      chunks != NULL ? json_object_get_int64(chunks) : 1,
                      json_object_get_int64(json_member(record, "cache_pages")),
                      read_layout(record, &(Error){0})};
}

void run_record_set_sizes(json_object *record, RunSizes sizes) {
    add_integer(record, "micro_batch_size", sizes.micro_batch_size);
    add_integer(record, "head_chunks", sizes.head_chunks);
    if (sizes.cache_pages > 0) {
        add_integer(record, "cache_pages", sizes.cache_pages);
    }
    if (mesh_size(&sizes.mesh, MESH_ALL) > 1) {
        json_object_object_add(record, "layout", describe_layout(&sizes.mesh));
    }
}

void run_record_share_tuning(json_object *record, const json_object *earlier, Tuning *tuning) {
    tuning_adopt(tuning, json_member(earlier, "tuning"));
    json_object_object_add(record, "tuning", json_object_get(tuning->choices));
}
