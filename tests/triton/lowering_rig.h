// Lowers a few lines of Triton, and runs them on the IR's interpreter.
#pragma once

#include "base/memory.h"
#include "support/refusal.h"
#include "support/tile_interpreter.h"
#include "triton/constant.h"
#include "triton/syntax/parse.h"

#define RIG_ELEMENTS 16

// The body's first line is line 2. `out` and `other` point to RIG_ELEMENTS of i32, and `n` is one.
#define RIG_HEADER "def kernel(out, other, n):\n"

typedef struct {
    Arena arena;
    TritonFunction *functions[8]; // the kernel, and the helpers that follow it
    int32_t function_count;
    TritonKernel kernel;
    Error error;
    int32_t out[RIG_ELEMENTS];
    int32_t other[RIG_ELEMENTS];
    TritonFault fault;
} Rig;

static inline bool rig_resolve(void *context, const char *name, TritonValue *value, Error *error) {
    (void)error;
    static const char *const MODULES[][2] = {
        {"tl", "ingot.triton.language"},
        {"triton", "triton"},
        {"math", "math"},
        {"libdevice", "triton.language.extra.libdevice"},
    };
    for (int index = 0; index < COUNT_OF(MODULES); index++) {
        if (strcmp(name, MODULES[index][0]) == 0) {
            *value = (TritonValue){TRITON_IMPORTED, .text = MODULES[index][1]};
            return true;
        }
    }
    const Rig *rig = context;
    for (int32_t index = 0; index < rig->function_count; index++) {
        if (strcmp(name, triton_function_name(rig->functions[index])) == 0) {
            *value = (TritonValue){TRITON_FUNCTION, .function = rig->functions[index]};
            return true;
        }
    }
    return false;
}

static inline void rig_free(Rig *rig) {
    for (int32_t index = 0; index < rig->function_count; index++) {
        triton_function_free(rig->functions[index]);
    }
    triton_kernel_free(&rig->kernel);
    arena_free(&rig->arena);
    *rig = (Rig){0};
}

// The body is indented by one space.
static inline bool rig_lower(Rig *rig, const char *body, bool checks_bounds) {
    rig_free(rig);
    PythonSource source = {"k.py", excerpt_of(arena_format(&rig->arena, RIG_HEADER "%s\n", body)),
                           1};
    const AstNode *block = python_parse(&source, &rig->arena, &rig->error);
    cr_assert_not_null(block, "%s", rig->error.message);
    for (int32_t index = 0; index < block->count; index++) {
        rig->functions[rig->function_count++] =
            triton_function_create(block->children[index], (TritonGlobals){rig_resolve, rig});
    }
    TritonValue arguments[] = {
        {TRITON_POINTER, TRITON_I32}, {TRITON_POINTER, TRITON_I32}, {TRITON_SCALAR, TRITON_I32}};
    TritonSignature signature = {arguments, 1, checks_bounds};
    return triton_lower(rig->functions[0], &signature, &rig->kernel, &rig->error);
}

static inline void rig_compile(Rig *rig, const char *body, bool checks_bounds) {
    bool is_lowered = rig_lower(rig, body, checks_bounds);
    cr_assert(is_lowered, "%s", rig->error.message);
}

static inline void rig_run(Rig *rig, int32_t n, int64_t programs) {
    memset(rig->out, 0, sizeof rig->out);
    rig->fault = (TritonFault){0};
    KernelArgument arguments[] = {
        {.pointer = rig->out},
        {.pointer = rig->other},
        {.integer = n},
        {.integer = programs},
        {.integer = 1},
        {.integer = 1},
        {.pointer = &rig->fault},
        {.pointer = rig->out},
        {.pointer = rig->out + RIG_ELEMENTS},
        {.pointer = rig->other},
        {.pointer = rig->other + RIG_ELEMENTS},
    };
    tile_interpret(&rig->kernel.tile, arguments, programs);
}

static inline int rig_count(const Rig *rig, TileCode code) {
    int count = 0;
    for (TileValue value = 1; value < rig->kernel.tile.instructions.count; value++) {
        count += tile_at(&rig->kernel.tile, value)->code == code;
    }
    return count;
}
