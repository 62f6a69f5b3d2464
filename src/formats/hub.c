#include "formats/hub.h"

#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "formats/adapter_format.h"
#include "formats/hub_access.h"
#include "formats/pipeline_format.h"
#include "formats/safetensors_format.h"

static const char *const OPTIONAL_FILES[] = {"generation_config.json", "tokenizer.json",
                                             "tokenizer_config.json", "special_tokens_map.json"};
static const char *const PROCESSOR_FILES[] = {"processor_config.json", "preprocessor_config.json",
                                              "vocab.json", "merges.txt"};

// A repository is a language model, a PEFT adapter, a pipeline, or a pipeline's LoRA.
static const char *const MAIN_FILES[] = {"config.json", ADAPTER_CONFIG_NAME, PIPELINE_INDEX_NAME,
                                         DIFFUSERS_LORA_NAME};

typedef struct {
    const char *revision;
    const char *commit; // whose snapshot is being gathered
    HubFiles files;
    const char *main_file; // of MAIN_FILES, the first that the hub has; NULL offline
    HubCache cache;
    HubClient client; // while its `http` is NULL, only the cache is consulted
} Hub;

// Mirrors say 403 as well as 404 for what they lack, and may be wrong. Only the hub's own word,
// which names the commit, is kept in the cache.
static bool accept_absence(Hub *hub, const HubFile *file, Error *error) {
    bool is_absent = file->reason[0] != '\0' ? strcmp(file->reason, "EntryNotFound") == 0
                                             : file->status == 403 || file->status == 404;
    if (!is_absent) {
        return hub_refuse(&hub->client, hub->revision, file, error);
    }
    if (file->status == 403) {
        report_message(hub->client.reporter,
                       "%s withholds %s (HTTP status 403); going on without it",
                       hub->client.endpoint, file->name);
    } else if (file->commit != NULL) {
        hub_cache_mark_absent(&hub->cache, hub->commit, file->name);
    }
    return true;
}

static bool is_in_snapshot(Hub *hub, const char *name) {
    return file_exists(hub_cache_path(&hub->cache, hub->commit, name));
}

// Returns whether the hub has the file. That the model lacks it is not an error.
static bool ask_for_file(Hub *hub, const char *name, HubFile *file, Error *error) {
    if (error_failed(error) || hub->client.http == NULL ||
        hub_cache_is_absent(&hub->cache, hub->commit, name) ||
        !hub_client_describe(&hub->client, hub->commit, name, file, error)) {
        return false;
    }
    if (file->status != 200) {
        accept_absence(hub, file, error);
    }
    return file->status == 200;
}

// Returns whether the file is now in the snapshot.
static bool gather_file(Hub *hub, const char *name, Error *error) {
    HubFile file;
    return is_in_snapshot(hub, name) ||
           (ask_for_file(hub, name, &file, error) &&
            hub_cache_add(&hub->cache, &hub->client, hub->commit, &file, error));
}

static bool require_file(Hub *hub, const char *name, Error *error) {
    return gather_file(hub, name, error) || error_set(error, ERROR_INPUT, "%s is missing", name);
}

static const char *join(Hub *hub, const char *start, const char *end) {
    return arena_format(hub->cache.arena, "%s%s", start, end);
}

static bool gather_shards(Hub *hub, const char *folder, const char *index, Error *error) {
    const char *path = hub_cache_path(&hub->cache, hub->commit, index);
    json_object *files = safetensors_read_index(path, error);
    if (files == NULL) {
        return false;
    }
    json_object_object_foreach(files, tensor, file) {
        (void)tensor;
        require_file(hub, join(hub, folder, json_object_get_string(file)), error);
    }
    json_object_put(files);
    return !error_failed(error);
}

// Returns whether there are any. `folder` is empty, or ends with its slash.
static bool gather_weights(Hub *hub, const char *folder, const char *prefix, Error *error) {
    const char *start = join(hub, folder, prefix);
    const char *index = join(hub, start, SAFETENSORS_INDEX_NAME);
    return gather_file(hub, join(hub, start, SAFETENSORS_SINGLE_NAME), error) ||
           (gather_file(hub, index, error) && !error_failed(error) &&
            gather_shards(hub, folder, index, error));
}

static bool require_weights(Hub *hub, const char *folder, const char *prefix, Error *error) {
    return gather_weights(hub, folder, prefix, error) ||
           error_set(error, ERROR_INPUT, "there are no safetensors weights%s%s%s",
                     folder[0] != '\0' ? " in " : "", folder,
                     hub->client.http != NULL ? " (" SAFETENSORS_PICKLE_REMEDY ")" : "");
}

static bool has_file(Hub *hub, const char *name, Error *error) {
    HubFile file;
    return is_in_snapshot(hub, name) || ask_for_file(hub, name, &file, error);
}

// As adapter_is_in() decides it: whole weights win over an adapter that lies beside them.
static bool is_adapter(Hub *hub, Error *error) {
    return gather_file(hub, ADAPTER_CONFIG_NAME, error) &&
           !has_file(hub, SAFETENSORS_SINGLE_NAME, error) &&
           !has_file(hub, SAFETENSORS_INDEX_NAME, error);
}

static bool gather_adapter(Hub *hub, Error *error) {
    return gather_file(hub, ADAPTER_WEIGHTS_NAME, error) ||
           error_set(error, ERROR_INPUT, "there is no " ADAPTER_WEIGHTS_NAME "%s",
                     hub->client.http != NULL ? " (" ADAPTER_PICKLE_REMEDY ")" : "");
}

// Offline, a part without weights must be known to have none, or else they would be drawn.
static void gather_frozen_weights(Hub *hub, const char *folder, const char *prefix, Error *error) {
    const char *index = join(hub, join(hub, folder, prefix), SAFETENSORS_INDEX_NAME);
    if (hub->files == HUB_WITH_FROZEN_WEIGHTS &&
        (hub->client.http != NULL || hub_cache_is_absent(&hub->cache, hub->commit, index))) {
        gather_weights(hub, folder, prefix, error);
    } else {
        require_weights(hub, folder, prefix, error);
    }
}

// Whoever reads the parts says what they lack, after refusing a pipeline of another class.
static bool gather_pipeline(Hub *hub, Error *error) {
    for (int index = 0; index < PIPELINE_PART_COUNT; index++) {
        const PipelinePart *part = &PIPELINE_PARTS[index];
        for (const char *const *file = part->files; *file != NULL; file++) {
            gather_file(hub, join(hub, join(hub, part->name, "/"), *file), error);
        }
    }
    require_file(hub, PIPELINE_INDEX_NAME, error);
    for (int index = 0; index < PIPELINE_PART_COUNT && !error_failed(error); index++) {
        const PipelinePart *part = &PIPELINE_PARTS[index];
        const char *folder = join(hub, part->name, "/");
        if (index < PIPELINE_FIRST_FROZEN && hub->files == HUB_WITH_WEIGHTS) {
            require_weights(hub, folder, part->weight_prefix, error);
        } else if (index >= PIPELINE_FIRST_FROZEN && part->weight_prefix != NULL &&
                   hub->files != HUB_WITHOUT_WEIGHTS) {
            gather_frozen_weights(hub, folder, part->weight_prefix, error);
        }
    }
    return !error_failed(error);
}

// config.json, or an adapter's weights, follow the optional files, so that a snapshot whose
// download was stopped among them is not taken offline for a model that lacks them.
static bool gather_model(Hub *hub, Error *error) {
    for (int64_t index = 0; index < COUNT_OF(OPTIONAL_FILES); index++) {
        gather_file(hub, OPTIONAL_FILES[index], error);
    }
    bool has_processor = hub->files == HUB_WITH_PROCESSOR;
    for (int64_t index = 0; has_processor && index < COUNT_OF(PROCESSOR_FILES); index++) {
        gather_file(hub, PROCESSOR_FILES[index], error);
    }
    if (gather_file(hub, "chat_template.jinja", error)) {
        gather_file(hub, "additional_chat_templates/tool_use.jinja", error);
    }
    if (is_adapter(hub, error)) {
        return !error_failed(error) && gather_adapter(hub, error);
    }
    bool has_weights = hub->files == HUB_WITH_WEIGHTS || has_processor;
    return !error_failed(error) && require_file(hub, "config.json", error) &&
           (!has_weights || require_weights(hub, "", "", error));
}

static bool is_known_by(Hub *hub, const char *name) {
    return hub->main_file != NULL ? strcmp(hub->main_file, name) == 0 : is_in_snapshot(hub, name);
}

static bool gather(Hub *hub, Error *error) {
    if (is_known_by(hub, PIPELINE_INDEX_NAME)) {
        return gather_pipeline(hub, error);
    }
    return is_known_by(hub, DIFFUSERS_LORA_NAME) ? require_file(hub, DIFFUSERS_LORA_NAME, error)
                                                 : gather_model(hub, error);
}

static bool gather_offline(Hub *hub, Error *error) {
    hub->commit = hub_cache_commit(&hub->cache, hub->revision);
    if (hub->commit == NULL) {
        return error_set(error, ERROR_INPUT, "it is not in the cache (%s)", hub->cache.folder);
    }
    return gather(hub, error) || error_prefix(error, "in the cache (%s)", hub->cache.folder);
}

// The first request, whose answer names the revision's commit.
static bool describe_config(Hub *hub, HubFile *config, Error *error) {
    HubClient *client = &hub->client;
    if (!hub_client_describe(client, hub->revision, MAIN_FILES[0], config, error)) {
        return false;
    }
    for (int64_t index = 1; index < COUNT_OF(MAIN_FILES); index++) {
        HubFile other;
        if ((config->status == 403 || config->status == 404) &&
            hub_client_describe(client, hub->revision, MAIN_FILES[index], &other, &(Error){0}) &&
            other.status == 200) {
            *config = other;
        }
    }
    return config->status == 200 || hub_refuse(client, hub->revision, config, error);
}

static bool gather_online(Hub *hub, bool is_cached, Error *error) {
    HubClient *client = &hub->client;
    HubFile config;
    hub->commit = NULL;
    bool ok = hub_connect(client, is_cached, error) && describe_config(hub, &config, error);
    if (ok) {
        hub->commit = config.commit;
        hub->main_file = config.name;
        hub_confirm(client);
        // The reference moves last, so that a failed update leaves the old copy usable.
        ok = gather(hub, error) &&
             hub_cache_set_commit(&hub->cache, hub->revision, hub->commit, error);
    }
    http_client_destroy(client->http);
    client->http = NULL;
    return ok;
}

// Whether the user may have meant a folder, as with `out/model` where `out` exists.
static bool has_local_parent(Arena *arena, const char *model) {
    return folder_exists(arena_copy(arena, model, (int64_t)strcspn(model, "/")));
}

static bool find_snapshot(Hub *hub, const char *model, Error *error) {
    if (hub_is_offline()) {
        return gather_offline(hub, error) ||
               error_prefix(error, "%s: no such folder, and HF_HUB_OFFLINE is set", model);
    }
    bool is_cached = gather_offline(hub, &(Error){0});
    const char *cached_commit = hub->commit;
    Error failure = {0};
    if (gather_online(hub, is_cached, &failure)) {
        return true;
    }
    if (is_cached) {
        report_message(hub->client.reporter, "using the cached copy of %s: %s", model,
                       failure.message);
        hub->commit = cached_commit;
        return true;
    }
    if (hub->commit != NULL) {
        return error_set(error, failure.kind, "%s: %s", model, failure.message);
    }
    if (has_local_parent(hub->client.arena, model)) {
        return error_set(error, ERROR_INPUT, "%s: no such folder (nor did it work as a hub id: %s)",
                         model, failure.message);
    }
    return error_set(error, failure.kind, "%s: not a local folder, and %s", model, failure.message);
}

const char *hub_resolve(Arena *arena, const char *model, HubFiles files, const Reporter *reporter,
                        Error *error) {
    if (folder_exists(model)) {
        return arena_string(arena, model);
    }
    Arena scratch = {0};
    size_t id_size = strcspn(model, "@");
    const char *repository = arena_copy(&scratch, model, (int64_t)id_size);
    Hub hub = {.revision = model[id_size] == '@' ? model + id_size + 1 : "main",
               .files = files,
               .client = {.arena = &scratch, .reporter = reporter, .repository = repository}};
    const char *folder = NULL;
    if (file_exists(model)) {
        error_record(
            error, ERROR_INPUT,
            "%s: is a file; name the folder that holds config.json, or " PIPELINE_INDEX_NAME
            ", or " DIFFUSERS_LORA_NAME ". GGUF is not read, and FLUX only in diffusers' layout",
            model);
    } else if (strstr(model, "://") != NULL) {
        error_record(error, ERROR_INPUT, "%s: is an address; name a hub model as owner/name",
                     model);
    } else if (!hub_is_name(repository, 2) || !hub_is_name(hub.revision, INT32_MAX)) {
        error_record(error, ERROR_INPUT, "%s: no such folder", model);
    } else if (hub_read_environment(&hub.client, &hub.cache, error) &&
               find_snapshot(&hub, model, error)) {
        folder = arena_string(arena, hub_cache_snapshot(&hub.cache, hub.commit));
    }
    arena_free(&scratch);
    return folder;
}
