// What the parts of the module reader share: files, and what their top levels bind to names.
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "triton/module.h"

enum {
    MODULE_MAX_FILES = 256,
    MODULE_MAX_BINDINGS = 100000, // in all files
    MODULE_MAX_NESTING = 32,      // of globals that need other globals, and of `import *`
    MODULE_MAX_STACK_MEBIBYTES = 1,
};

typedef enum {
    TRUTH_UNASKED,
    TRUTH_YES,
    TRUTH_NO,
    TRUTH_UNKNOWN, // only Python could tell
} Truth;

// A branch of a statement at the top level.
typedef struct Branch {
    const AstNode *statement;
    bool is_first; // the body of an `if` or a `try`, and not what runs otherwise
    struct Branch *outer;
    Truth is_taken;
} Branch;

typedef enum {
    BINDS_EXPRESSION,
    BINDS_FUNCTION,
    BINDS_MODULE, // `import a.b as name`
    BINDS_MEMBER, // `from a.b import c as name`
    BINDS_REFUSAL,
} BindingKind;

typedef struct Binding {
    BindingKind kind;
    const char *name;
    SourcePlace place;
    int32_t moment;      // the offset of its statement, which sees only earlier ones
    const AstNode *node; // the expression or the definition
    const char *text;    // the module; or why it is refused, as in "`name` is a class"
    const char *member;
    Branch *branch;
    struct Binding *earlier; // of the same name
    // Once it has been worked out, one of these:
    const TritonValue *value;
    const char *failure;
} Binding;

typedef struct ModuleFile {
    TritonModule *module;
    const char *folder; // absolute
    ARRAY(Binding *) bindings;
    Map latest;  // each name's last binding
    int32_t now; // the moment that is being worked out, or MODULE_END
} ModuleFile;

#define MODULE_END INT32_MAX

typedef struct {
    TritonFunction *function;
    ModuleFile *file;
    const AstNode *definition;
} Definition;

struct TritonModule {
    const char *path;
    ARRAY(ModuleFile *) files; // the first is the one that was opened
    Map file_numbers;          // by absolute path
    ARRAY(Definition) definitions;
    uint64_t digest;
    int64_t binding_count;
    int32_t nesting;
    uintptr_t first_frame; // on the stack, where that began
    Arena arena;
};

// --- files.c ---

// The module is Triton, our stand-in for it, or one of Python's that the evaluator knows.
bool module_is_built_in(const char *name);

// The absolute path, without `.py`, of the file or folder that an import names; or NULL.
const char *module_locate(const ModuleFile *importer, const char *name);

// Whether there is a file or a folder for such a path.
bool module_exists(TritonModule *module, const char *stem);

// Its file. NULL with no error for a folder that has no `__init__.py`.
ModuleFile *module_load(TritonModule *module, const char *stem, Error *error);

// --- bindings.c ---

bool module_collect_bindings(ModuleFile *file, const AstNode *block, Error *error);

// An expression that no source has, of up to two children.
AstNode *module_make_node(Arena *arena, AstKind kind, AstOperator op, const AstNode *first,
                          const AstNode *second);

// --- resolve.c ---

// As a TritonResolver, for a name without dots.
bool module_resolve_global(ModuleFile *file, const char *name, TritonValue *value, Error *error);

// As the statement at that moment would.
bool module_evaluate(ModuleFile *file, int32_t moment, const AstNode *expression,
                     TritonValue *value, Error *error);

// The same for a caller that can do without the value.
bool module_try_evaluate(ModuleFile *file, int32_t moment, const AstNode *expression,
                         TritonValue *value);

Truth module_takes(ModuleFile *file, Branch *branch);

// --- decorators.c ---

typedef enum {
    DECORATOR_UNKNOWN,
    DECORATOR_JIT,
    DECORATOR_AUTOTUNE,
    DECORATOR_HEURISTICS,
    DECORATOR_HARMLESS, // leaves what a plain function computes as it is
} DecoratorKind;

DecoratorKind module_decorator_kind(ModuleFile *file, const AstNode *decorator);

// The function's first of that kind, or NULL.
const AstNode *module_find_decorator(ModuleFile *file, const AstNode *definition,
                                     DecoratorKind kind);

// Whether it is the full name of Triton's `member`, from whichever of its modules.
bool module_names_triton(const char *name, const char *member);
