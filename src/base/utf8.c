#include "base/utf8.h"

#include <string.h>
#include <utf8proc.h>

int64_t utf8_skip_ascii(const char *text, int64_t offset, int64_t size) {
    for (uint64_t eight = 0; offset + 8 <= size; offset += 8) {
        memcpy(&eight, text + offset, sizeof eight);
        if (eight & 0x8080808080808080U) {
            break;
        }
    }
    while (offset < size && (uint8_t)text[offset] < 0x80) {
        offset++;
    }
    return offset;
}

int64_t utf8_valid_size(const char *text, int64_t size) {
    int64_t offset = utf8_skip_ascii(text, 0, size);
    while (offset < size) {
        int32_t character = 0;
        int64_t width = utf8proc_iterate((const uint8_t *)text + offset, size - offset, &character);
        if (width < 0) {
            break;
        }
        offset = utf8_skip_ascii(text, offset + width, size);
    }
    return offset;
}

void utf8_append_character(Buffer *buffer, int32_t character) {
    uint8_t bytes[4];
    buffer_append(buffer, bytes, utf8proc_encode_char(character, bytes));
}

void utf8_append_cleaned(Buffer *text, const char *bytes, int64_t size) {
    buffer_append_string(text, "");
    int64_t valid_end = utf8_valid_size(bytes, size);
    for (int64_t offset = 0; offset < size; offset++) {
        if (offset > valid_end) {
            valid_end = offset + utf8_valid_size(bytes + offset, size - offset);
        }
        if (offset == valid_end || bytes[offset] == '\0') {
            buffer_append_string(text, UTF8_REPLACEMENT);
        } else {
            buffer_append_byte(text, bytes[offset]);
        }
    }
}

static int64_t character_start(const char *text, int64_t place) {
    while (place > 0 && utf8_continues(text[place])) {
        place--;
    }
    return place;
}

void utf8_append_shortened(Buffer *buffer, const char *text, int64_t size, int64_t most) {
    int64_t rest = 0;
    if (size > most) {
        buffer_append(buffer, text, character_start(text, most / 2));
        buffer_append_string(buffer, " […] ");
        rest = character_start(text, size - (most + 1) / 2);
    }
    buffer_append(buffer, text + rest, size - rest);
}
