// Finds a jit function, and reads its @triton.jit and @triton.heuristics.
#include "triton/module/entry.h"

#include <string.h>

const TritonFunction *triton_entry_function(const TritonEntry *entry) {
    return entry->defined.function;
}

SourcePlace triton_entry_place(const TritonEntry *entry) {
    return entry->defined.definition->place;
}

TritonMarks triton_entry_marks(const TritonEntry *entry, int32_t parameter) {
    return entry->marks[parameter];
}

int32_t triton_entry_parameter(const TritonEntry *entry, const char *name) {
    const AstNode *parameters = entry->defined.definition->children[AST_FUNCTION_PARAMETERS];
    for (int32_t i = 0; i < entry->count; i++) {
        if (strcmp(parameters->children[i]->text, name) == 0) {
            return i;
        }
    }
    return -1;
}

bool entry_read_argument(const TritonEntry *entry, const AstNode *decorator, int32_t position,
                         const char *keyword, TritonValue *value, SourcePlace *place,
                         Error *error) {
    *value = (TritonValue){TRITON_NONE};
    *place = decorator->place;
    for (int32_t i = 1; decorator->kind == AST_CALL && i < decorator->count; i++) {
        const AstNode *node = decorator->children[i];
        bool is_keyword = node->kind == AST_KEYWORD;
        if (node->kind == AST_STARRED || (is_keyword && node->text == NULL)) {
            return place_fail(error, node->place, "a decorator's arguments must be written out");
        }
        if (is_keyword ? strcmp(node->text, keyword) == 0 : i - 1 == position) {
            node = is_keyword ? node->children[0] : node;
            *place = node->place;
            return module_evaluate(entry->defined.file, decorator->place.offset, node, value,
                                   error);
        }
    }
    return true;
}

bool entry_check_setting(const TritonEntry *entry, const TritonValue *key, SourcePlace place,
                         Error *error) {
    if (key->kind != TRITON_STRING) {
        return place_fail(error, place, "a setting's name must be a string");
    }
    return triton_entry_parameter(entry, key->text) >= 0 || strcmp(key->text, "num_warps") == 0 ||
           strcmp(key->text, "num_stages") == 0 ||
           place_fail(error, place, "this sets `%s`, which is no parameter of `%s`", key->text,
                      entry->defined.definition->text);
}

static bool read_unspecialized(TritonEntry *entry, const AstNode *decorator, bool is_alignment,
                               Error *error) {
    const char *keyword = is_alignment ? "do_not_specialize_on_alignment" : "do_not_specialize";
    TritonValue list;
    SourcePlace place;
    if (!entry_read_argument(entry, decorator, -1, keyword, &list, &place, error)) {
        return false;
    }
    if (list.kind != TRITON_TUPLE) {
        return list.kind == TRITON_NONE ||
               place_fail(error, place, "expected a list of parameters");
    }
    // Triton passes over a name that is no parameter.
    for (int32_t i = 0; i < list.count; i++) {
        const TritonValue *item = &list.items[i];
        int64_t index = item->kind == TRITON_STRING    ? triton_entry_parameter(entry, item->text)
                        : item->kind == TRITON_INTEGER ? item->integer
                                                       : -1;
        if (index >= 0 && index < entry->count) {
            entry->marks[index].is_not_specialized |= !is_alignment;
            entry->marks[index].is_not_specialized_on_alignment |= is_alignment;
        }
    }
    return true;
}

static bool read_heuristics(TritonEntry *entry, const AstNode *decorator, Error *error) {
    TritonValue table;
    SourcePlace place;
    if (!entry_read_argument(entry, decorator, 0, "values", &table, &place, error)) {
        return false;
    }
    if (table.kind != TRITON_DICT) {
        return place_fail(error, place, "expected a dictionary of functions");
    }
    for (int32_t i = 0; i < table.count; i += 2) {
        const TritonValue *key = &table.items[i];
        if (!entry_check_setting(entry, key, place, error)) {
            return false;
        }
        if (entry->heuristic_count == ENTRY_MAX_PARAMETERS) {
            return place_fail(error, place, "there are more heuristics than the limit of %d",
                              ENTRY_MAX_PARAMETERS);
        }
        entry->heuristics[entry->heuristic_count++] = (Heuristic){key->text, key + 1, place};
        int32_t parameter = triton_entry_parameter(entry, key->text);
        if (parameter >= 0) {
            entry->marks[parameter].has_heuristic = true;
        }
    }
    return true;
}

static const TritonEntry *make_entry(Definition defined, Error *error) {
    TritonEntry *entry = ARENA_NEW(&defined.file->module->arena, TritonEntry);
    entry->defined = defined;
    entry->count = triton_parameter_count(defined.function);
    const char *name = defined.definition->text;
    if (module_find_decorator(defined.file, defined.definition, DECORATOR_JIT) == NULL) {
        place_record(error, triton_entry_place(entry), "`%s` lacks @triton.jit", name);
    } else if (entry->count > ENTRY_MAX_PARAMETERS) {
        place_record(error, triton_entry_place(entry),
                     "`%s` has more parameters than the limit of %d", name, ENTRY_MAX_PARAMETERS);
    }
    const AstNode *decorators = defined.definition->children[AST_FUNCTION_DECORATORS];
    for (int32_t i = 0; i < decorators->count && !error_failed(error); i++) {
        const AstNode *decorator = decorators->children[i];
        DecoratorKind kind = module_decorator_kind(defined.file, decorator);
        if (kind == DECORATOR_HEURISTICS) {
            read_heuristics(entry, decorator, error);
        } else if (kind == DECORATOR_JIT && read_unspecialized(entry, decorator, false, error)) {
            read_unspecialized(entry, decorator, true, error);
        }
    }
    return error_failed(error) ? NULL : entry;
}

static void fail_to_find(TritonModule *module, const char *name, Error *error) {
    int32_t count = 0;
    const char *const *names = triton_module_names(module, &count);
    Buffer known = {0};
    for (int32_t i = 0; i < count; i++) {
        buffer_format(&known, "%s%s", i > 0 ? ", " : "", names[i]);
    }
    error_record(error, ERROR_INPUT, "%s: there is no @triton.jit function `%s`; it has %s",
                 module->path, name, count > 0 ? known.bytes : "none");
    buffer_free(&known);
}

const TritonEntry *triton_module_find(TritonModule *module, const char *name, Error *error) {
    TritonValue value = {0};
    if (module_resolve_global(module->files.items[0], name, &value, error) &&
        value.kind == TRITON_FUNCTION) {
        for (int64_t i = module->definitions.count - 1; i >= 0; i--) {
            if (module->definitions.items[i].function == value.function) {
                return make_entry(module->definitions.items[i], error);
            }
        }
    }
    if (!error_failed(error)) {
        fail_to_find(module, name, error);
    }
    return NULL;
}
