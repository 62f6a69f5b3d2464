// A jit function with its decorators, as entry.c and settings.c share it.
#pragma once

#include "triton/module/files.h"

enum {
    ENTRY_MAX_PARAMETERS = 256,
    ENTRY_MAX_CONFIGS = 4096,
};

typedef struct {
    const char *name;
    const TritonValue *function;
    SourcePlace place;
} Heuristic;

struct TritonEntry {
    Definition defined;
    int32_t count; // of parameters
    TritonMarks marks[ENTRY_MAX_PARAMETERS];
    Heuristic heuristics[ENTRY_MAX_PARAMETERS]; // in the order in which they apply
    int32_t heuristic_count;
};

// Evaluates a decorator's argument, which has that keyword, or that position if it is not -1. One
// that is missing is None. `place` is set to where it stands, or else to the decorator's.
bool entry_read_argument(const TritonEntry *entry, const AstNode *decorator, int32_t position,
                         const char *keyword, TritonValue *value, SourcePlace *place, Error *error);

// Fails unless the key names a parameter or an option of a launch.
bool entry_check_setting(const TritonEntry *entry, const TritonValue *key, SourcePlace place,
                         Error *error);
