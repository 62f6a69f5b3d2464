// A function's definition, and the world in which its names are looked up.
#pragma once

#include "triton/constant.h"

struct TritonFunction {
    const AstNode *definition;
    TritonGlobals globals;
    Arena tree; // empty if another owns the definition
};

// Whether an annotation is tl.constexpr, by its spelling. It may be NULL.
bool triton_annotates_constexpr(const AstNode *annotation);

// Whether it is decorated with `constexpr_function`, and so runs as plain Python.
bool triton_function_is_python(const TritonFunction *function);
