// A growable run of bytes, for building text. A zeroed Buffer is empty. After any append, a zero
// byte follows the contents.
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct {
    char *bytes;
    int64_t size;
    int64_t capacity;
} Buffer;

void buffer_append(Buffer *buffer, const void *bytes, int64_t size);
void buffer_append_byte(Buffer *buffer, char byte);
void buffer_append_string(Buffer *buffer, const char *text);
PRINTF_LIKE(2) void buffer_format(Buffer *buffer, const char *format, ...);
void buffer_format_list(Buffer *buffer, const char *format, va_list arguments);

// A line of source code, with four spaces before it for each level of `depth`.
void buffer_format_line(Buffer *buffer, int depth, const char *format, va_list arguments);

// Adds `size` unwritten bytes, and returns the first of them.
char *buffer_extend(Buffer *buffer, int64_t size);

// The contents as a C string, valid until the next change.
const char *buffer_string(const Buffer *buffer);

// Keeps the first `size` bytes, and the memory.
void buffer_truncate(Buffer *buffer, int64_t size);
void buffer_free(Buffer *buffer);
