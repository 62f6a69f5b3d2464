// Places in Python source, and messages that point at them.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"

typedef struct {
    const char *path;
    const char *text; // UTF-8 with a closing zero; every line ends in a line feed alone
} SourceFile;

typedef struct {
    const SourceFile *file;
    int32_t line;   // as messages give it
    int32_t offset; // in bytes, from the start of the text
} SourcePlace;

// Counts characters, from 1.
int32_t place_column(SourcePlace place);

// "file:line:column"
char *place_name(Arena *arena, SourcePlace place);

// The line, or a part of a long one, and below it a caret. No line feed follows the caret.
char *place_excerpt(Arena *arena, SourcePlace place);

// Records ERROR_INPUT as "file:line:column: cause", with the excerpt on the next two lines.
PRINTF_LIKE(3) void place_record(Error *error, SourcePlace place, const char *format, ...);
void place_record_list(Error *error, SourcePlace place, const char *format, va_list arguments);

// The same as an expression that is false: `return place_fail(error, node->place, "…");`.
#define place_fail(...) (place_record(__VA_ARGS__), error_false())

// Whether the recorded message ends in an excerpt.
bool place_is_in_message(const Error *error);

// Adds such lines below a recorded message, as for the call that led there, if they still fit.
PRINTF_LIKE(3) void place_add_note(Error *error, SourcePlace place, const char *format, ...);
