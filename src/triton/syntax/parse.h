// The parser of Python 3 source. docs/limits.md has its limits.
#pragma once

#include "base/excerpt.h"
#include "triton/syntax/ast.h"

enum {
    PYTHON_MAX_MEBIBYTES = 4
};

typedef struct {
    const char *path;
    Excerpt text;       // may be indented as a whole, as a method's or a nested function's is
    int32_t first_line; // the number of the text's first line in its file
} PythonSource;

// The statements, as an AST_BLOCK. The tree lies in the arena, with copies of the path and text.
const AstNode *python_parse(const PythonSource *source, Arena *arena, Error *error);

// The same for a text that is one expression, or several with commas.
const AstNode *python_parse_expression(const PythonSource *source, Arena *arena, Error *error);
