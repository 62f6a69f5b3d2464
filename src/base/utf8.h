// Whether bytes are UTF-8, where they can be cut, and how it is written.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

#define UTF8_REPLACEMENT "\xEF\xBF\xBD" // U+FFFD
#define UTF8_BYTE_ORDER_MARK "\xEF\xBB\xBF"

// Whether a byte is a character's second or a later one.
static inline bool utf8_continues(unsigned char byte) {
    return (byte & 0xC0) == 0x80;
}

// Where the run of ASCII that starts at `offset` ends.
int64_t utf8_skip_ascii(const char *text, int64_t offset, int64_t size);

// The offset of the first byte that starts no valid character, or `size`.
int64_t utf8_valid_size(const char *text, int64_t size);

static inline bool utf8_is_valid(const void *text, int64_t size) {
    return utf8_valid_size(text, size) == size;
}

// `character` is a valid code point.
void utf8_append_character(Buffer *buffer, int32_t character);

// Appends `bytes`, with U+FFFD for each zero byte, and for each that is not part of UTF-8.
void utf8_append_cleaned(Buffer *text, const char *bytes, int64_t size);

// Appends a text that is UTF-8. Of one with over `most` bytes, " […] " stands for all but its ends.
void utf8_append_shortened(Buffer *buffer, const char *text, int64_t size, int64_t most);
