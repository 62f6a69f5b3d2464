// Lists what the top level of a file binds to names, and evaluates none of it.
#include "base/excerpt.h"
#include "base/memory.h"
#include "triton/module/files.h"

typedef struct {
    ModuleFile *file;
    Arena *arena;
    Branch *branch;
    bool is_in_loop;
    int32_t moment;
    Error *error;
} Collector;

AstNode *module_make_node(Arena *arena, AstKind kind, AstOperator op, const AstNode *first,
                          const AstNode *second) {
    AstNode *node = arena_allocate(arena, 1, sizeof *node + 2 * sizeof(AstNode *));
    *node = (AstNode){kind, op, second != NULL ? 2 : 1, first->depth + 1, first->place};
    node->children[0] = first;
    node->children[1] = second;
    return node;
}

static void bind(const Collector *collector, Binding binding) {
    ModuleFile *file = collector->file;
    if (++file->module->binding_count > MODULE_MAX_BINDINGS) {
        place_record(collector->error, binding.place,
                     "globals are assigned or imported more than the limit of %d times",
                     MODULE_MAX_BINDINGS);
        return;
    }
    if (collector->is_in_loop && binding.kind != BINDS_REFUSAL) {
        binding.kind = BINDS_REFUSAL;
        binding.text = "is set in a loop";
    }
    int64_t earlier = map_get_string(&file->latest, binding.name, -1);
    binding.earlier = earlier >= 0 ? file->bindings.items[earlier] : NULL;
    binding.branch = collector->branch;
    binding.moment = collector->moment;
    map_put_string(&file->latest, binding.name, file->bindings.count);
    array_push(&file->bindings, ARENA_NEW(collector->arena, Binding));
    *array_last(&file->bindings) = binding;
}

static void refuse(const Collector *collector, const AstNode *named, const char *reason) {
    bind(collector, (Binding){BINDS_REFUSAL, named->text, named->place, .text = reason});
}

// --- Assignments ---

static bool has_starred(const AstNode *targets) {
    for (int32_t i = 0; i < targets->count; i++) {
        if (targets->children[i]->kind == AST_STARRED) {
            return true;
        }
    }
    return false;
}

static const AstNode *item_of(Arena *arena, const AstNode *value, int32_t index) {
    AstNode *number = ARENA_NEW(arena, AstNode);
    *number = (AstNode){AST_INTEGER, .depth = 1, .place = value->place, .integer = (uint64_t)index};
    return module_make_node(arena, AST_SUBSCRIPT, AST_PLAIN, value, number);
}

// Such as `sizes[0]` or `configs[0].kwargs["M"]`. A name's own attribute may be a module's.
static void notice_item_change(const Collector *collector, const AstNode *part) {
    for (; part->kind == AST_SUBSCRIPT || part->kind == AST_ATTRIBUTE; part = part->children[0]) {
        if (part->kind == AST_SUBSCRIPT && part->children[0]->kind == AST_NAME) {
            refuse(collector, part->children[0], "is changed in place");
        }
    }
}

// `value` is NULL if no expression gives it.
static void assign(const Collector *collector, const AstNode *target, const AstNode *value) {
    if (target->kind == AST_NAME && value != NULL && value->depth <= AST_MAX_DEPTH) {
        bind(collector, (Binding){BINDS_EXPRESSION, target->text, target->place, .node = value});
    } else if (target->kind == AST_NAME) {
        refuse(collector, target, "is not set by a plain assignment");
    } else if (target->kind == AST_SUBSCRIPT || target->kind == AST_ATTRIBUTE) {
        notice_item_change(collector, target);
    } else {
        bool is_known = value != NULL && target->kind != AST_STARRED && !has_starred(target);
        for (int32_t i = 0; i < target->count; i++) {
            assign(collector, target->children[i],
                   is_known ? item_of(collector->arena, value, i) : NULL);
        }
    }
}

// Such as `configs.append(…)`.
static void notice_change(const Collector *collector, const AstNode *call) {
    static const char *const METHODS[] = {"append", "extend", "insert",  "remove", "pop",
                                          "clear",  "sort",   "reverse", "update", "setdefault"};
    const AstNode *method = call->kind == AST_CALL ? call->children[0] : call;
    bool changes = false;
    for (int64_t i = 0; method->kind == AST_ATTRIBUTE && i < COUNT_OF(METHODS); i++) {
        changes |= strcmp(method->text, METHODS[i]) == 0;
    }
    if (changes && method->children[0]->kind == AST_NAME) {
        refuse(collector, method->children[0], "is changed in place");
    } else if (changes) {
        notice_item_change(collector, method->children[0]);
    }
}

// --- Imports ---

static void import_all(const Collector *collector, const AstNode *import) {
    TritonModule *module = collector->file->module;
    const char *stem = module_locate(collector->file, import->text);
    if (stem != NULL && module->nesting >= MODULE_MAX_NESTING) {
        place_record(collector->error, import->place,
                     "`import *` is nested deeper than the limit of %d files", MODULE_MAX_NESTING);
        return;
    }
    module->nesting++;
    const ModuleFile *source = stem != NULL ? module_load(module, stem, collector->error) : NULL;
    module->nesting--;
    int64_t count = source != NULL ? source->bindings.count : 0;
    for (int64_t i = 0; i < count && !error_failed(collector->error); i++) {
        const Binding *found = source->bindings.items[i];
        if (found->earlier == NULL && found->name[0] != '_') {
            bind(collector, (Binding){BINDS_MEMBER, found->name, import->place,
                                      .text = import->text, .member = found->name});
        }
    }
}

static void import_one(const Collector *collector, const AstNode *import, const AstNode *alias) {
    const AstNode *renamed = alias->children[0];
    Binding binding = {BINDS_MEMBER, renamed != NULL ? renamed->text : alias->text, alias->place,
                       .text = import->text, .member = alias->text};
    if (import->text == NULL) {
        // `import a.b` binds `a`.
        Excerpt root = excerpt_until(excerpt_of(binding.name), ".");
        binding.kind = BINDS_MODULE;
        binding.name = arena_copy(collector->arena, root.bytes, root.size);
        binding.text = renamed != NULL ? alias->text : binding.name;
    }
    bind(collector, binding);
}

static void collect_import(const Collector *collector, const AstNode *import) {
    for (int32_t i = 0; i < import->count; i++) {
        if (strcmp(import->children[i]->text, "*") == 0) {
            import_all(collector, import);
        } else {
            import_one(collector, import, import->children[i]);
        }
    }
}

// --- Statements ---

static void collect_block(Collector collector, const AstNode *block);

static void collect_branch(Collector collector, const AstNode *statement, bool is_first,
                           const AstNode *block) {
    Branch *branch = ARENA_NEW(collector.arena, Branch);
    *branch = (Branch){statement, is_first, collector.branch};
    collector.branch = branch;
    collect_block(collector, block);
}

static void collect_try(Collector collector, const AstNode *statement) {
    collect_branch(collector, statement, true, statement->children[0]);
    for (int32_t i = 3; i < statement->count; i++) {
        collect_branch(collector, statement, false, statement->children[i]->children[1]);
    }
    collect_branch(collector, statement, true, statement->children[1]);
    collect_block(collector, statement->children[2]);
}

static void collect_loop(Collector collector, const AstNode *loop) {
    collector.is_in_loop = true;
    if (loop->kind == AST_FOR) {
        assign(&collector, loop->children[0], loop->children[1]);
    }
    collect_block(collector, loop->children[loop->count - 2]);
    collect_block(collector, loop->children[loop->count - 1]);
}

static void collect_with(Collector collector, const AstNode *statement) {
    for (int32_t i = 1; i < statement->count; i++) {
        const AstNode *target = statement->children[i]->children[0];
        if (target != NULL) {
            assign(&collector, target, NULL);
        }
    }
    collect_block(collector, statement->children[0]);
}

static void collect_assignment(const Collector *collector, const AstNode *statement) {
    const AstNode *value = statement->children[statement->count - 1];
    if (statement->kind == AST_AUGMENTED) {
        value = module_make_node(collector->arena, AST_BINARY, statement->op,
                                 statement->children[0], value);
    }
    int32_t targets = statement->kind == AST_ASSIGN ? statement->count - 1 : value != NULL;
    for (int32_t i = 0; i < targets; i++) {
        assign(collector, statement->children[i], value);
    }
}

static void collect_statement(Collector collector, const AstNode *node) {
    collector.moment = node->place.offset;
    switch (node->kind) {
    case AST_ASSIGN:
    case AST_ANNOTATED:
    case AST_AUGMENTED:
        collect_assignment(&collector, node);
        break;
    case AST_EXPRESSION:
        notice_change(&collector, node->children[0]);
        break;
    case AST_DELETE:
        for (int32_t i = 0; i < node->count; i++) {
            assign(&collector, node->children[i], NULL);
        }
        break;
    case AST_FUNCTION:
        bind(&collector, (Binding){BINDS_FUNCTION, node->text, node->place, .node = node});
        break;
    case AST_CLASS:
        refuse(&collector, node, "is a class");
        break;
    case AST_IMPORT:
        collect_import(&collector, node);
        break;
    case AST_IF:
        collect_branch(collector, node, true, node->children[1]);
        collect_branch(collector, node, false, node->children[2]);
        break;
    case AST_TRY:
        collect_try(collector, node);
        break;
    case AST_FOR:
    case AST_WHILE:
        collect_loop(collector, node);
        break;
    case AST_WITH:
        collect_with(collector, node);
        break;
    case AST_OTHER:
        for (int32_t i = 0; i < node->count; i++) {
            collect_branch(collector, node, true, node->children[i]);
        }
        break;
    default:
        break;
    }
}

static void collect_block(Collector collector, const AstNode *block) {
    for (int32_t i = 0; i < block->count && !error_failed(collector.error); i++) {
        collect_statement(collector, block->children[i]);
    }
}

bool module_collect_bindings(ModuleFile *file, const AstNode *block, Error *error) {
    collect_block((Collector){file, &file->module->arena, .error = error}, block);
    return !error_failed(error);
}
