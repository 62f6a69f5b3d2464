#include "models/open.h"

#include "base/file.h"
#include "formats/adapter_format.h"
#include "formats/hub.h"
#include "models/folder.h"
#include "models/model_parts.h"

// A hub model's folder is named after its commit. Asking for that commit later keeps the weights
// with the config that was read, and an adapter with its base, even if the branch has moved.
static void remember_base(Model *model, const char *name) {
    if (folder_exists(name)) {
        char *absolute = realpath(name, NULL);
        model->base_name = arena_string(&model->arena, absolute != NULL ? absolute : name);
        free(absolute);
    } else {
        model->base_name = arena_copy(&model->arena, name, (int64_t)strcspn(name, "@"));
        model->base_commit = strrchr(model->facts.folder, '/') + 1;
    }
}

static const char *named_base(const Adapter *adapter, Arena *arena, Error *error) {
    const AdapterConfig *config = &adapter->config;
    if (config->base == NULL) {
        error_record(error, ERROR_INPUT, "%s has no \"base_model_name_or_path\"",
                     adapter->config_name);
        return NULL;
    }
    bool has_revision = config->base_revision != NULL && !folder_exists(config->base);
    return has_revision ? arena_format(arena, "%s@%s", config->base, config->base_revision)
                        : config->base;
}

static Model *load_base(const char *name, Arena *arena, const Reporter *reporter, Error *error) {
    const char *folder = hub_resolve(arena, name, HUB_WITHOUT_WEIGHTS, reporter, error);
    if (folder != NULL && adapter_is_in(folder)) {
        error_record(error, ERROR_INPUT, "%s is an adapter too, which `ingot export` can merge",
                     name);
    }
    Model *model = error_failed(error) ? NULL : model_load(folder, error);
    if (model != NULL) {
        remember_base(model, name);
    }
    return model;
}

// A template or a tokenizer in another form, beside no tokenizer.json, must not be lost silently.
static void warn_of_unread_files(const Model *model, Arena *arena, const Reporter *reporter) {
    static const char *const NAMES[] = {"tokenizer_config.json", "chat_template.jinja"};
    const char *folder = model->adapter->folder;
    if (model_draws_images(model) ||
        file_exists(arena_format(arena, "%s/tokenizer.json", folder))) {
        return;
    }
    for (int64_t index = 0; index < COUNT_OF(NAMES); index++) {
        const char *path = arena_format(arena, "%s/%s", folder, NAMES[index]);
        if (file_exists(path)) {
            report_message(reporter,
                           "warning: %s is not read: without a tokenizer.json of its own, an "
                           "adapter takes its base's tokenizer and template",
                           path);
        }
    }
}

static Model *open_adapted(const char *folder, const char *base, Arena *arena,
                           const Reporter *reporter, Error *error) {
    Adapter *adapter = adapter_open(folder, error);
    if (adapter == NULL) {
        return NULL;
    }
    const char *name = base != NULL ? base : named_base(adapter, arena, error);
    Model *model = name != NULL ? load_base(name, arena, reporter, error) : NULL;
    if (model == NULL) {
        error_add_context(error, "the base of the adapter %s%s", folder,
                          base != NULL ? "" : " (adapter_base=MODEL gives another)");
        adapter_close(adapter);
        return NULL;
    }
    if (!model_take_adapter(model, adapter, error)) {
        model_free(model);
        return NULL;
    }
    warn_of_unread_files(model, arena, reporter);
    return model;
}

static Model *open_whole(const char *name, const char *folder, const char *adapter_base,
                         Error *error) {
    if (adapter_base != NULL) {
        error_record(error, ERROR_INPUT, "adapter_base is set, but %s is no adapter", name);
        return NULL;
    }
    Model *model = model_load(folder, error);
    if (model != NULL) {
        remember_base(model, name);
    }
    return model;
}

Model *model_open(const char *name, const char *adapter_base, const Reporter *reporter,
                  Error *error) {
    Arena arena = {0};
    const char *folder = hub_resolve(&arena, name, HUB_WITHOUT_WEIGHTS, reporter, error);
    Model *model = NULL;
    if (folder != NULL) {
        model = adapter_is_in(folder) ? open_adapted(folder, adapter_base, &arena, reporter, error)
                                      : open_whole(name, folder, adapter_base, error);
    }
    arena_free(&arena);
    return model;
}

static bool fetch(const Model *model, HubFiles files, const Reporter *reporter, Error *error) {
    Arena arena = {0};
    if (model->base_commit != NULL) {
        const char *pinned = arena_format(&arena, "%s@%s", model->base_name, model->base_commit);
        hub_resolve(&arena, pinned, files, reporter, error);
    }
    arena_free(&arena);
    return !error_failed(error);
}

bool model_fetch_weights(const Model *model, const Reporter *reporter, Error *error) {
    return fetch(model, HUB_WITH_WEIGHTS, reporter, error) && model_check_weights(model, error);
}

bool model_fetch_frozen(const Model *model, const Reporter *reporter, Error *error) {
    return !model_draws_images(model) || fetch(model, HUB_WITH_FROZEN_WEIGHTS, reporter, error);
}
