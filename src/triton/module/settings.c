// Reads @triton.autotune, and puts a launch's arguments together.
#include <string.h>

#include "base/memory.h"
#include "triton/module/entry.h"

enum {
    MAX_OPTION = 1024, // devices have lower limits of their own
};

// A TritonConfig that is being filled.
typedef struct {
    const TritonEntry *entry;
    const TritonValue **values;
    int32_t warps;
    int32_t stages;
} Settings;

static Settings settings_create(const TritonEntry *entry, Arena *arena) {
    return (Settings){entry, ARENA_ARRAY(arena, const TritonValue *, entry->count)};
}

// Leaves what is set already. A function may have a parameter with an option's name.
static bool set(Settings *settings, const char *name, const TritonValue *value, SourcePlace place,
                Error *error) {
    int32_t parameter = triton_entry_parameter(settings->entry, name);
    if (parameter >= 0 && settings->values[parameter] == NULL) {
        settings->values[parameter] = value;
    }
    int32_t *option = strcmp(name, "num_warps") == 0    ? &settings->warps
                      : strcmp(name, "num_stages") == 0 ? &settings->stages
                                                        : NULL;
    if (option == NULL || *option != 0 || value->kind == TRITON_NONE) {
        return true;
    }
    if (value->kind != TRITON_INTEGER || value->integer < 0 || value->integer > MAX_OPTION) {
        return place_fail(error, place, "`%s` must be an integer from 0 to %d", name, MAX_OPTION);
    }
    *option = (int32_t)value->integer;
    return true;
}

// --- Configurations ---

// A call's argument, or None.
static const TritonValue *argument_of(const TritonValue *call, int32_t position,
                                      const char *keyword) {
    static const TritonValue NONE = {TRITON_NONE};
    const TritonValue *keywords = &call->items[1];
    for (int32_t i = 0; i < keywords->count; i += 2) {
        if (strcmp(keywords->items[i].text, keyword) == 0) {
            return &keywords->items[i + 1];
        }
    }
    return position < call->items[0].count ? &call->items[0].items[position] : &NONE;
}

static bool read_config(const TritonEntry *entry, const TritonValue *call, SourcePlace place,
                        TritonConfig *config, Error *error) {
    static const TritonValue WARPS = {TRITON_INTEGER, TRITON_I64, .integer = 4};
    static const TritonValue STAGES = {TRITON_INTEGER, TRITON_I64, .integer = 3};
    if (call->kind != TRITON_CALL || !module_names_triton(call->text, "Config") ||
        argument_of(call, 0, "kwargs")->kind != TRITON_DICT) {
        return place_fail(error, place, "each configuration must be a triton.Config({…}, …)");
    }
    if (argument_of(call, 5, "pre_hook")->kind != TRITON_NONE) {
        return place_fail(error, place, "a configuration's `pre_hook` needs Python");
    }
    const TritonValue *table = argument_of(call, 0, "kwargs");
    const TritonValue *warps = argument_of(call, 1, "num_warps");
    const TritonValue *stages = argument_of(call, 2, "num_stages");
    Settings settings = settings_create(entry, &entry->defined.file->module->arena);
    bool ok =
        set(&settings, "num_warps", warps->kind != TRITON_NONE ? warps : &WARPS, place, error) &&
        set(&settings, "num_stages", stages->kind != TRITON_NONE ? stages : &STAGES, place, error);
    for (int32_t i = 0; ok && i < table->count; i += 2) {
        ok = entry_check_setting(entry, &table->items[i], place, error) &&
             set(&settings, table->items[i].text, &table->items[i + 1], place, error);
    }
    *config = (TritonConfig){settings.values, settings.warps, settings.stages};
    return ok;
}

// They may be what keeps a configuration from giving wrong results.
static bool refuse_hooks(const TritonEntry *entry, const AstNode *decorator, Error *error) {
    static const struct {
        int32_t position;
        const char *keyword;
    } HOOKS[] = {{2, "prune_configs_by"}, {5, "pre_hook"}, {6, "post_hook"}};
    for (int64_t i = 0; i < COUNT_OF(HOOKS) && !error_failed(error); i++) {
        TritonValue hook;
        SourcePlace place;
        if (entry_read_argument(entry, decorator, HOOKS[i].position, HOOKS[i].keyword, &hook,
                                &place, error) &&
            hook.kind != TRITON_NONE) {
            place_record(error, place, "`%s` needs Python", HOOKS[i].keyword);
        }
    }
    return !error_failed(error);
}

bool triton_entry_configs(const TritonEntry *entry, TritonConfigs *configs, Error *error) {
    *configs = (TritonConfigs){0};
    ModuleFile *file = entry->defined.file;
    const AstNode *decorator =
        module_find_decorator(file, entry->defined.definition, DECORATOR_AUTOTUNE);
    if (decorator == NULL) {
        return true;
    }
    TritonValue list;
    SourcePlace place;
    if (!refuse_hooks(entry, decorator, error)) {
        return false;
    }
    if (!entry_read_argument(entry, decorator, 0, "configs", &list, &place, error)) {
        place_add_note(error, place, "so these configurations cannot be read without Python");
        return false;
    }
    if (list.kind != TRITON_TUPLE || list.count > ENTRY_MAX_CONFIGS) {
        return place_fail(error, place, "expected a list of up to %d configurations",
                          ENTRY_MAX_CONFIGS);
    }
    TritonConfig *read = ARENA_ARRAY(&file->module->arena, TritonConfig, list.count);
    for (int32_t i = 0; i < list.count; i++) {
        if (!read_config(entry, &list.items[i], place, &read[i], error)) {
            return false;
        }
    }
    *configs = (TritonConfigs){read, list.count};
    return true;
}

// --- Arguments ---

static void take_unset(Settings *settings, const TritonConfig *config) {
    for (int32_t i = 0; i < settings->entry->count; i++) {
        settings->values[i] = settings->values[i] != NULL ? settings->values[i] : config->values[i];
    }
    settings->warps = settings->warps != 0 ? settings->warps : config->warps;
    settings->stages = settings->stages != 0 ? settings->stages : config->stages;
}

static bool take_defaults(Settings *settings, Arena *arena, Error *error) {
    const TritonEntry *entry = settings->entry;
    const TritonFunction *function = entry->defined.function;
    const AstNode *parameters = entry->defined.definition->children[AST_FUNCTION_PARAMETERS];
    for (int32_t i = 0; i < entry->count && !error_failed(error); i++) {
        if (settings->values[i] != NULL || entry->marks[i].has_heuristic) {
            continue;
        }
        TritonParameter parameter = triton_parameter(function, i);
        if (!parameter.has_default) {
            return place_fail(error, parameters->children[i]->place, "`%s` has no argument",
                              parameter.name);
        }
        TritonValue *value = ARENA_NEW(arena, TritonValue);
        triton_parameter_default(function, i, arena, value, error);
        settings->values[i] = value;
    }
    return !error_failed(error);
}

// The dictionary that a heuristic is given.
static TritonValue known_arguments(const Settings *settings, Arena *arena) {
    TritonValue *items = ARENA_ARRAY(arena, TritonValue, 2 * settings->entry->count);
    int32_t count = 0;
    for (int32_t i = 0; i < settings->entry->count; i++) {
        if (settings->values[i] != NULL) {
            const char *name = triton_parameter(settings->entry->defined.function, i).name;
            items[count++] = (TritonValue){TRITON_STRING, .text = name};
            items[count++] = *settings->values[i];
        }
    }
    return (TritonValue){TRITON_DICT, .items = items, .count = count};
}

static bool apply_heuristics(Settings *settings, Arena *arena, Error *error) {
    const TritonEntry *entry = settings->entry;
    for (int32_t i = 0; i < entry->heuristic_count; i++) {
        const Heuristic *heuristic = &entry->heuristics[i];
        int32_t parameter = triton_entry_parameter(entry, heuristic->name);
        if (parameter >= 0 && settings->values[parameter] != NULL) {
            continue;
        }
        TritonValue known = known_arguments(settings, arena);
        TritonValue *value = ARENA_NEW(arena, TritonValue);
        if (!triton_call(heuristic->function, &known, heuristic->place, arena, value, error) ||
            !set(settings, heuristic->name, value, heuristic->place, error)) {
            return false;
        }
    }
    return true;
}

bool triton_entry_arguments(const TritonEntry *entry, const TritonConfig *given,
                            const TritonConfig *config, Arena *arena, TritonArguments *arguments,
                            Error *error) {
    Settings settings = settings_create(entry, arena);
    take_unset(&settings, given);
    if (config != NULL) {
        take_unset(&settings, config);
    }
    if (!take_defaults(&settings, arena, error) || !apply_heuristics(&settings, arena, error)) {
        return false;
    }
    TritonValue *values = ARENA_ARRAY(arena, TritonValue, entry->count);
    for (int32_t i = 0; i < entry->count; i++) {
        values[i] = *settings.values[i];
    }
    *arguments = (TritonArguments){values, settings.warps, settings.stages};
    return true;
}
