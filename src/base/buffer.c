#include "base/buffer.h"

#include <string.h>

#include "base/array.h"
#include "base/decimal.h"

char *buffer_extend(Buffer *buffer, int64_t size) {
    buffer->bytes = array_grow(buffer->bytes, &buffer->capacity, buffer->size + size + 1, 1);
    char *start = buffer->bytes + buffer->size;
    buffer->size += size;
    buffer->bytes[buffer->size] = '\0';
    return start;
}

void buffer_append(Buffer *buffer, const void *bytes, int64_t size) {
    char *start = buffer_extend(buffer, size);
    if (size > 0) {
        memcpy(start, bytes, (size_t)size);
    }
}

void buffer_append_byte(Buffer *buffer, char byte) {
    *buffer_extend(buffer, 1) = byte;
}

void buffer_append_string(Buffer *buffer, const char *text) {
    buffer_append(buffer, text, (int64_t)strlen(text));
}

void buffer_format_list(Buffer *buffer, const char *format, va_list arguments) {
    va_list copy;
    va_copy(copy, arguments);
    int length = decimal_print_list(NULL, 0, format, copy);
    va_end(copy);
    decimal_print_list(buffer_extend(buffer, length), (size_t)length + 1, format, arguments);
}

void buffer_format(Buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(buffer, format, arguments);
    va_end(arguments);
}

void buffer_format_line(Buffer *buffer, int depth, const char *format, va_list arguments) {
    buffer_format(buffer, "%*s", 4 * depth, "");
    buffer_format_list(buffer, format, arguments);
    buffer_append_byte(buffer, '\n');
}

const char *buffer_string(const Buffer *buffer) {
    return buffer->bytes ? buffer->bytes : "";
}

void buffer_truncate(Buffer *buffer, int64_t size) {
    if (size < buffer->size) {
        buffer->size = size;
        buffer->bytes[size] = '\0';
    }
}

void buffer_free(Buffer *buffer) {
    free(buffer->bytes);
    *buffer = (Buffer){0};
}
