// Python's constant expressions, evaluated without Python: a module's settings, a grid, the
// configurations of `autotune` and the lambdas of `heuristics`.
//
// Lists, sets and ranges become tuples. A TRITON_FUNCTION that is called runs as plain Python.
// `triton.cdiv`, `triton.next_power_of_2`, `math` and the types of `triton.language` are known; a
// call of any other imported name, such as `triton.Config`, gives a TRITON_CALL.
#pragma once

#include "triton/syntax/ast.h"
#include "triton/triton.h"

typedef struct {
    TritonResolver *resolve; // may be NULL
    void *context;
} TritonGlobals;

// The value lies in the arena, and may point into the tree.
bool triton_evaluate(const AstNode *expression, TritonGlobals globals, Arena *arena,
                     TritonValue *value, Error *error);

// Calls a TRITON_LAMBDA or a TRITON_FUNCTION. `place` is for messages about the call itself.
bool triton_call(const TritonValue *function, const TritonValue *argument, SourcePlace place,
                 Arena *arena, TritonValue *value, Error *error);

// A function whose AST_FUNCTION outlasts it. Release with triton_function_free().
TritonFunction *triton_function_create(const AstNode *definition, TritonGlobals globals);
