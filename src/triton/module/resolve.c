// Works out a global's value when it is first asked for.
//
// While a statement is worked out, its file shows only what earlier ones have bound. That is what
// Python would see, and it ends every cycle, as each step leads to an earlier moment of some file.
#include <string.h>

#include "triton/module/files.h"

static TritonGlobals module_globals(ModuleFile *file);

static TritonValue imported(const char *name) {
    return (TritonValue){TRITON_IMPORTED, .text = name};
}

// Each level may be an evaluation at its own limit of depth, so the stack is measured too.
static bool check_depth(TritonModule *module, SourcePlace place, Error *error) {
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    if (module->nesting == 0) {
        module->first_frame = frame;
    }
    if (module->nesting >= MODULE_MAX_NESTING) {
        return place_fail(error, place,
                          "globals depend on each other deeper than the limit of %d levels",
                          MODULE_MAX_NESTING);
    }
    return frame + ((uintptr_t)MODULE_MAX_STACK_MEBIBYTES << 20) > module->first_frame ||
           place_fail(error, place,
                      "these nested globals take more than the limit of %d MiB of stack",
                      MODULE_MAX_STACK_MEBIBYTES);
}

bool module_evaluate(ModuleFile *file, int32_t moment, const AstNode *expression,
                     TritonValue *value, Error *error) {
    TritonModule *module = file->module;
    if (!check_depth(module, expression->place, error)) {
        return false;
    }
    int32_t before = file->now;
    file->now = moment;
    module->nesting++;
    bool ok = triton_evaluate(expression, module_globals(file), &module->arena, value, error);
    module->nesting--;
    file->now = before;
    return ok;
}

bool module_try_evaluate(ModuleFile *file, int32_t moment, const AstNode *expression,
                         TritonValue *value) {
    return module_evaluate(file, moment, expression, value, &(Error){0});
}

// --- Branches ---

static bool imports_known_modules(const ModuleFile *file, const AstNode *import) {
    for (int32_t i = 0; i < import->count; i++) {
        const char *name = import->text != NULL ? import->text : import->children[i]->text;
        if (!module_is_built_in(name) && module_locate(file, name) == NULL) {
            return false;
        }
    }
    return true;
}

// The body of a `try` is taken to succeed if it only imports what we have, and sets flags.
static Truth succeeds(const ModuleFile *file, const AstNode *body) {
    for (int32_t i = 0; i < body->count; i++) {
        const AstNode *node = body->children[i];
        bool is_flag = node->kind == AST_ASSIGN && node->children[node->count - 1]->count == 0;
        bool is_import = node->kind == AST_IMPORT && imports_known_modules(file, node);
        if (!is_flag && !is_import && node->kind != AST_FUNCTION) {
            return TRUTH_UNKNOWN;
        }
    }
    return TRUTH_YES;
}

static Truth takes_first_branch(ModuleFile *file, const AstNode *statement) {
    if (statement->kind != AST_IF) {
        return statement->kind == AST_TRY ? succeeds(file, statement->children[0]) : TRUTH_UNKNOWN;
    }
    const AstNode *negated =
        module_make_node(&file->module->arena, AST_UNARY, AST_NOT, statement->children[0], NULL);
    TritonValue is_false = {0};
    bool is_known = module_try_evaluate(file, statement->place.offset, negated, &is_false);
    return !is_known ? TRUTH_UNKNOWN : is_false.integer ? TRUTH_NO : TRUTH_YES;
}

Truth module_takes(ModuleFile *file, Branch *branch) {
    Truth all = TRUTH_YES;
    for (; branch != NULL && all != TRUTH_NO; branch = branch->outer) {
        if (branch->is_taken == TRUTH_UNASKED) {
            Truth first = takes_first_branch(file, branch->statement);
            bool is_taken = (first == TRUTH_YES) == branch->is_first;
            branch->is_taken = first == TRUTH_UNKNOWN ? first : is_taken ? TRUTH_YES : TRUTH_NO;
        }
        all = branch->is_taken != TRUTH_YES ? branch->is_taken : all;
    }
    return all;
}

// --- Imports ---

// A module of the user's own is TRITON_IMPORTED under its absolute path, without `.py`.
static bool resolve_member(TritonModule *module, const char *owner, const char *member,
                           TritonValue *value, Error *error) {
    if (module_is_built_in(owner)) {
        *value = imported(arena_format(&module->arena, "%s.%s", owner, member));
        return true;
    }
    if (owner[0] != '/') {
        return error_set(error, ERROR_INPUT,
                         "`%s.%s` needs Python: that module is not beside the file, nor in its "
                         "package",
                         owner, member);
    }
    ModuleFile *file = module_load(module, owner, error);
    if (file != NULL && module_resolve_global(file, member, value, error)) {
        return true;
    }
    *value = imported(arena_format(&module->arena, "%s/%s", owner, member));
    return !error_failed(error) && module_exists(module, value->text);
}

static bool resolve_import(ModuleFile *file, const Binding *binding, TritonValue *value,
                           Error *error) {
    TritonModule *module = file->module;
    const char *stem = module_locate(file, binding->text);
    if (stem == NULL && !module_is_built_in(binding->text) && binding->kind == BINDS_MEMBER) {
        return place_fail(error, binding->place,
                          "`%s` needs Python: `%s` is not beside this file, nor in its package",
                          binding->name, binding->text);
    }
    const char *owner = stem != NULL ? stem : binding->text;
    if (binding->kind == BINDS_MODULE) {
        *value = imported(owner);
        return true;
    }
    int32_t before = file->now;
    file->now = binding->moment;
    module->nesting++;
    bool ok = resolve_member(module, owner, binding->member, value, error);
    module->nesting--;
    file->now = before;
    return ok || place_fail(error, binding->place, "`%s` defines no `%s` that can be imported here",
                            binding->text, binding->member);
}

// --- Bindings ---

static bool define(ModuleFile *file, const AstNode *definition, TritonValue *value, Error *error) {
    const AstNode *unknown = module_find_decorator(file, definition, DECORATOR_UNKNOWN);
    if (unknown != NULL) {
        return place_fail(error, unknown->place,
                          "this decorator of `%s` needs Python: only Triton's own are known",
                          definition->text);
    }
    TritonFunction *function = triton_function_create(definition, module_globals(file));
    array_push(&file->module->definitions, (Definition){function, file, definition});
    *value = (TritonValue){TRITON_FUNCTION, .function = function};
    return true;
}

static bool work_out(ModuleFile *file, const Binding *binding, TritonValue *value, Error *error) {
    if (!check_depth(file->module, binding->place, error)) {
        return false;
    }
    switch (binding->kind) {
    case BINDS_EXPRESSION:
        return module_evaluate(file, binding->moment, binding->node, value, error);
    case BINDS_FUNCTION:
        return define(file, binding->node, value, error);
    case BINDS_REFUSAL:
        return place_fail(error, binding->place, "`%s` %s, so its value needs Python",
                          binding->name, binding->text);
    default:
        return resolve_import(file, binding, value, error);
    }
}

static const TritonValue *value_of(ModuleFile *file, Binding *binding, Error *error) {
    Arena *arena = &file->module->arena;
    if (binding->failure != NULL) {
        error_record(error, ERROR_INPUT, "%s", binding->failure);
    } else if (binding->value == NULL) {
        TritonValue *value = ARENA_NEW(arena, TritonValue);
        if (work_out(file, binding, value, error)) {
            binding->value = value;
        } else {
            binding->failure = arena_string(arena, error->message);
        }
    }
    return binding->value;
}

static bool is_from_triton(const TritonValue *value) {
    return value->kind == TRITON_IMPORTED && module_is_built_in(value->text);
}

// Which of two values serves whichever branch is taken, or NULL. Files ask Triton's version to
// import one function from where that has it, and set `triton = None` if there is no Triton.
static const TritonValue *settle(const TritonValue *first, const TritonValue *second) {
    if (is_from_triton(first) && is_from_triton(second)) {
        const char *dot = strrchr(second->text, '.');
        return module_names_triton(first->text, dot != NULL ? dot + 1 : second->text) ? first
                                                                                      : NULL;
    }
    if (first->kind == TRITON_NONE || second->kind == TRITON_NONE) {
        const TritonValue *other = first->kind == TRITON_NONE ? second : first;
        return other->kind == TRITON_NONE || is_from_triton(other) ? other : NULL;
    }
    bool is_whole = first->kind == TRITON_INTEGER || first->kind == TRITON_BOOL;
    return is_whole && first->kind == second->kind && first->integer == second->integer ? first
                                                                                        : NULL;
}

static bool fail_unsettled(const Binding *binding, Error *error) {
    const Branch *branch = binding->branch;
    while (branch->is_taken != TRUTH_UNKNOWN) {
        branch = branch->outer;
    }
    return place_fail(error, branch->statement->place,
                      "`%s` depends on the branch that is taken here, which only Python can tell",
                      binding->name);
}

// A name that only one branch binds has that value: otherwise Python could not use it at all.
bool module_resolve_global(ModuleFile *file, const char *name, TritonValue *value, Error *error) {
    int64_t latest = map_get_string(&file->latest, name, -1);
    const Binding *later = NULL;
    const TritonValue *found = NULL;
    Truth is_bound = TRUTH_NO;
    for (Binding *binding = latest >= 0 ? file->bindings.items[latest] : NULL;
         binding != NULL && is_bound != TRUTH_YES; binding = binding->earlier) {
        is_bound = binding->moment < file->now ? module_takes(file, binding->branch) : TRUTH_NO;
        if (is_bound == TRUTH_NO) {
            continue;
        }
        const TritonValue *candidate = value_of(file, binding, error);
        if (candidate == NULL) {
            return false;
        }
        found = later != NULL ? settle(candidate, found) : candidate;
        if (found == NULL) {
            return fail_unsettled(later, error);
        }
        later = binding;
    }
    if (found != NULL) {
        *value = *found;
    }
    return found != NULL;
}

static bool resolve(void *context, const char *name, TritonValue *value, Error *error) {
    ModuleFile *file = context;
    const char *dot = strrchr(name, '.');
    if (dot != NULL) {
        const char *owner = arena_copy(&file->module->arena, name, dot - name);
        return resolve_member(file->module, owner, dot + 1, value, error);
    }
    if (strcmp(name, "__name__") == 0) {
        *value = (TritonValue){TRITON_STRING, .text = "kernels"}; // anything but "__main__"
        return true;
    }
    return module_resolve_global(file, name, value, error);
}

static TritonGlobals module_globals(ModuleFile *file) {
    return (TritonGlobals){resolve, file};
}

TritonGlobals triton_module_globals(TritonModule *module) {
    return module_globals(module->files.items[0]);
}
