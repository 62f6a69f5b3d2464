// Python's numbers and strings: where they end in a text with a closing zero, and their values.
#pragma once

#include "base/buffer.h"
#include "base/excerpt.h"
#include "triton/syntax/ast.h"

bool literal_starts_number(const char *text);

// Past the number that starts here, or NULL if it is malformed.
const char *literal_skip_number(const char *text);

// Sets the kind and the value.
void literal_read_number(Excerpt number, AstNode *node);

typedef struct {
    int32_t prefix_size;
    int32_t quote_size; // 1 or 3
    char quote;
    bool is_raw;
    bool is_bytes;
    bool is_formatted;
} StringForm;

// False if no string starts here.
bool literal_starts_string(const char *text, StringForm *form);

// Past the string that starts here, or NULL if it is never closed.
const char *literal_skip_string(const char *text);

typedef enum {
    STRING_READ,
    STRING_NOT_HELD, // has a character that is zero, a surrogate, or given by its name
    STRING_BAD_ESCAPE,
} StringOutcome;

// Appends the value. That of an f-string or of bytes is what stands between the quotes.
StringOutcome literal_read_string(Excerpt string, Buffer *value);
