// Finds block sizes that a launch leaves unset, and on a GPU its warps and stages. It takes only
// sizes that stay in bounds and do not change the result, by the rule in docs/triton.md, and it
// runs on copies of the tensors.
#pragma once

#include "jit/kernel.h"

#define JIT_MOST_SIZES 4

// Makes the call that has these sizes, with its grid. What it points to may come from the arena,
// and must last until the search ends. Its tensors, stream and options are always the same.
typedef bool JitProposer(void *context, const int64_t *sizes, Arena *arena, JitCall *call,
                         Error *error);

typedef struct {
    const char *const *names; // of the sizes, for messages
    int32_t count;            // may be 0
    JitProposer *propose;
    void *context;
    const Reporter *reporter; // is told of each size's turn; may be NULL
    bool skips_cache; // on disk, where the choice is kept under all that the call says but floats
} JitSearch;

typedef struct {
    int64_t sizes[JIT_MOST_SIZES];
    CustomOptions options;
} JitChoice;

// If the result depends on a size, that is ERROR_INPUT.
bool jit_search(JitKernel *kernel, const JitSearch *search, JitChoice *choice, Error *error);
