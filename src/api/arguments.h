// A caller's IngotArguments as the values of the Triton front end.
#pragma once

#include "api/ingot.h"
#include "jit/call.h"

// What a JitCall points to. It need not start zeroed.
typedef struct {
    TritonValue values[JIT_MOST_VALUES];
    JitTensor tensors[JIT_MOST_VALUES];
} CallStore;

typedef struct {
    const TritonFunction *function;
    const DLDevice *device; // where pointers must lie, or NULL for anywhere
    Arena *texts;           // copies go here; with NULL they are borrowed
} CallReader;

bool arguments_read_call(CallReader reader, const IngotLaunch *launch, CallStore *store,
                         JitCall *call, Error *error);

// Of a resolver's answer, all of which is copied.
bool arguments_read_constant(const IngotArgument *argument, Arena *arena, TritonValue *value,
                             Error *error);
