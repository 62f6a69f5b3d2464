// The evaluator's state. It runs a function's tree as Python would, and where a value is a tensor
// it adds instructions instead. Names that its files share start with `tl_`.
//
// A refusal does not return: it jumps back to tl_run(). So all memory is the arena's or the
// kernel's, and no function here checks for failure.
#pragma once

#include <setjmp.h>

#include "tile/custom.h"
#include "triton/constant.h"
#include "triton/evaluate/object.h"

// docs/limits.md has these.
enum {
    TL_MAX_CALLS = 32,
    TL_MAX_DEPTH = 400, // of expressions and statements, through all calls
    TL_MAX_STEPS = 2000000,
    TL_MAX_INSTRUCTIONS = 200000,
    TL_MAX_MEBIBYTES = 128,
    TL_MAX_UNROLLING = 4096,
    TL_MAX_ITEMS = 65536,
    TL_MAX_NESTING = 32, // of tuples
    TL_MAX_INTEGER_BITS = 100,
    TL_MAX_ELEMENTS = 1 << 20,
};

typedef struct {
    const char *name;
    Object value;
} Binding;

// Names are only ever added, so each keeps its index in a copy.
typedef struct {
    Binding *items;
    int32_t count;
    int32_t capacity;
} Scope;

typedef struct Frame {
    struct Frame *caller;
    SourcePlace call;
    const char *name;
    TritonGlobals globals;
    Scope scope;
    bool is_python;   // plain Python, in which an assignment does not make a tensor
    int32_t region;   // that was open at the call
    int32_t branches; // how many run-time `if`s are open in it
    int32_t loops;
    bool has_result;
    Object result;          // a slot: see carry.h
    Object has_returned;    // a slot too, once a run-time `if` has a `return`
    bool may_have_returned; // so the next statement must test that
} Frame;

struct TritonLambda {
    const AstNode *node;
    TritonGlobals globals;
    Scope scope;
};

struct Lowering {
    TritonKernel *kernel;
    TileKernel *tile;
    Arena *arena;
    Error *error;
    jmp_buf escape;
    SourcePlace place; // of what is being evaluated
    Frame *frame;
    int32_t calls;
    int32_t depth;
    int64_t steps;
    int64_t bytes;

    int32_t grid_rank;
    int32_t pointer_count;
    int32_t grid_parameter; // the first of three
    bool has_parameters;    // all of them
    bool checks_bounds;

    // A function of scalars, such as a reduction's, runs on whole blocks: its tensors have the
    // shape of scalars, and their instructions have that of `lanes`. An `if` on those opens no
    // region, but narrows the predicate of assignments.
    bool is_elementwise;
    TileShape lanes;
    TileValue predicate;
};

typedef void LoweringJob(Lowering *self, void *context);

// Runs a job in a frame of plain Python with no names. Returns false if the job refused.
bool tl_run(Lowering *self, TritonGlobals globals, LoweringJob *job, void *context);

// Records the message at the present place, with the calls that led there.
PRINTF_LIKE(2) _Noreturn void tl_refuse(Lowering *self, const char *format, ...);

// Counts work, and refuses once there has been too much.
void tl_spend(Lowering *self, int64_t steps);

void *tl_allocate(Lowering *self, int64_t count, size_t size);
PRINTF_LIKE(2) const char *tl_format(Lowering *self, const char *format, ...);

// Around the evaluation of a node. The first returns the place to go back to.
SourcePlace tl_enter(Lowering *self, const AstNode *node);
void tl_leave(Lowering *self, SourcePlace outer);

// NULL if it has no such name.
Binding *tl_find(Lowering *self, const Scope *scope, const char *name);
void tl_bind(Lowering *self, Scope *scope, const char *name, Object value);
Scope tl_copy_scope(Lowering *self, const Scope *scope);
