// Tells decorators apart, and lists the jit functions.
#include <string.h>

#include "base/prefix.h"
#include "triton/module/files.h"

bool module_names_triton(const char *name, const char *member) {
    const char *dot = strrchr(name, '.');
    return (has_prefix(name, "triton") || has_prefix(name, "ingot")) && module_is_built_in(name) &&
           strcmp(dot != NULL ? dot + 1 : name, member) == 0;
}

DecoratorKind module_decorator_kind(ModuleFile *file, const AstNode *decorator) {
    static const char *const NAMES[] = {
        [DECORATOR_JIT] = "jit",
        [DECORATOR_AUTOTUNE] = "autotune",
        [DECORATOR_HEURISTICS] = "heuristics",
        [DECORATOR_HARMLESS] = "constexpr_function",
    };
    const AstNode *callee = decorator->kind == AST_CALL ? decorator->children[0] : decorator;
    if (callee->kind != AST_NAME && callee->kind != AST_ATTRIBUTE) {
        return DECORATOR_UNKNOWN;
    }
    if (strcmp(callee->text, "cache") == 0 || strcmp(callee->text, "lru_cache") == 0) {
        return DECORATOR_HARMLESS;
    }
    TritonValue value = {0};
    bool is_imported = module_try_evaluate(file, decorator->place.offset, callee, &value) &&
                       value.kind == TRITON_IMPORTED;
    for (DecoratorKind kind = DECORATOR_JIT; is_imported && kind <= DECORATOR_HARMLESS; kind++) {
        if (module_names_triton(value.text, NAMES[kind])) {
            return kind;
        }
    }
    return DECORATOR_UNKNOWN;
}

const AstNode *module_find_decorator(ModuleFile *file, const AstNode *definition,
                                     DecoratorKind kind) {
    const AstNode *decorators = definition->children[AST_FUNCTION_DECORATORS];
    for (int32_t i = 0; i < decorators->count; i++) {
        if (module_decorator_kind(file, decorators->children[i]) == kind) {
            return decorators->children[i];
        }
    }
    return NULL;
}

const char *const *triton_module_names(TritonModule *module, int32_t *count) {
    ModuleFile *file = module->files.items[0];
    const char **names = ARENA_ARRAY(&module->arena, const char *, file->bindings.count);
    Map listed = {0};
    *count = 0;
    for (int64_t i = 0; i < file->bindings.count; i++) {
        const Binding *binding = file->bindings.items[i];
        if (binding->kind == BINDS_FUNCTION && !map_get_string(&listed, binding->name, false) &&
            module_find_decorator(file, binding->node, DECORATOR_JIT) != NULL &&
            module_takes(file, binding->branch) != TRUTH_NO) {
            map_put_string(&listed, binding->name, true);
            names[(*count)++] = binding->name;
        }
    }
    map_free(&listed);
    return names;
}
