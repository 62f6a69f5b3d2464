// A Python file of Triton functions, read without Python. Nothing in it is run: a global is worked
// out when it is first needed, and one that only Python could know is refused then, with its place.
// docs/commands.md says what can be followed. One thread at a time may use a module, which includes
// lowering its functions. All that it gives lasts until it is freed.
#pragma once

#include "triton/constant.h"

typedef struct TritonModule TritonModule;

TritonModule *triton_module_open(const char *path, Error *error);
void triton_module_free(TritonModule *module);

// The names of the file's own @triton.jit functions, in its order.
const char *const *triton_module_names(TritonModule *module, int32_t *count);

// Of the text of the files that have been read so far: the one opened, and imports that were
// needed.
uint64_t triton_module_digest(const TritonModule *module);

// For evaluating an expression as if it ended the file.
TritonGlobals triton_module_globals(TritonModule *module);

// A @triton.jit function with its decorators.
typedef struct TritonEntry TritonEntry;

// The name may also be one that the file imports.
const TritonEntry *triton_module_find(TritonModule *module, const char *name, Error *error);

const TritonFunction *triton_entry_function(const TritonEntry *entry);
SourcePlace triton_entry_place(const TritonEntry *entry);

// What the decorators say of a parameter.
typedef struct {
    bool has_heuristic;
    bool is_not_specialized;
    bool is_not_specialized_on_alignment;
} TritonMarks;

TritonMarks triton_entry_marks(const TritonEntry *entry, int32_t parameter);

// Settings of a launch: a caller's, or those of a triton.Config.
typedef struct {
    const TritonValue *const *values; // one for each parameter; NULL where it has none
    int32_t warps;                    // 0 if it is not set
    int32_t stages;                   // the same
} TritonConfig;

typedef struct {
    const TritonConfig *configs;
    int32_t count; // 0 without @triton.autotune
} TritonConfigs;

// Apart from triton_module_find(), so that configurations that need Python stop only those who need
// them.
bool triton_entry_configs(const TritonEntry *entry, TritonConfigs *configs, Error *error);

typedef struct {
    TritonValue *values; // one for each parameter; numbers are constants, and not TRITON_SCALARs
    int32_t warps;       // 0 if nothing sets it
    int32_t stages;
} TritonArguments;

// Takes each setting from the first of these that has it: `given`; `config`, which may be NULL; a
// heuristic; the parameter's default. The values lie in the arena.
bool triton_entry_arguments(const TritonEntry *entry, const TritonConfig *given,
                            const TritonConfig *config, Arena *arena, TritonArguments *arguments,
                            Error *error);

// The parameter's number, or -1.
int32_t triton_entry_parameter(const TritonEntry *entry, const char *name);
