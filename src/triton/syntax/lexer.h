// Python source as tokens. The lexer finds where literals end, and literal.c reads their values.
#pragma once

#include "base/array.h"
#include "triton/syntax/ast.h"

typedef enum {
    PYTHON_END,
    PYTHON_NEWLINE, // ends a logical line
    PYTHON_INDENT,
    PYTHON_DEDENT,
    PYTHON_NAME,
    PYTHON_KEYWORD,
    PYTHON_SYMBOL,
    PYTHON_NUMBER,
    PYTHON_STRING, // with its prefix and quotes
} PythonTokenKind;

typedef struct {
    PythonTokenKind kind;
    int32_t line;
    int32_t offset;
    int32_t size;
    int32_t brackets; // open around it; a bracket is outside itself
} PythonToken;

typedef ARRAY(PythonToken) PythonTokens;

// The text ends in a line feed. Brackets match, as do indents, and the last token is PYTHON_END.
bool python_tokenize(const SourceFile *file, int32_t first_line, PythonTokens *tokens,
                     Error *error);
