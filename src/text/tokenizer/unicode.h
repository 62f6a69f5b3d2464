// UTF-8, and characters as the `tokenizers` library sees them. Its parts follow different versions
// of Unicode (normal forms 9, patterns 16), which are not those of utf8proc or PCRE2.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    UNICODE_CODE_POINTS = 0x110000
};

// In valid UTF-8: the character at *offset, which moves past it.
static inline int32_t unicode_next(const char *text, int64_t *offset) {
    int32_t character = (uint8_t)text[(*offset)++];
    if (character < 0x80) {
        return character;
    }
    int more = 1 + (character >= 0xE0) + (character >= 0xF0);
    character &= 0x3F >> more;
    for (; more > 0; more--) {
        character = character << 6 | (text[(*offset)++] & 0x3F);
    }
    return character;
}

// In valid UTF-8: the character before *offset, which moves to its start.
int32_t unicode_previous(const char *text, int64_t *offset);

bool unicode_is_space(int32_t character);

// What `\w` matches.
bool unicode_is_word(int32_t character);

// The simple mapping of Unicode 17.
int32_t unicode_lower(int32_t character);

// In valid UTF-8: where the extended grapheme cluster that starts at `start` ends.
int64_t unicode_grapheme_end(const char *text, int64_t start, int64_t size);

// Whether normal forms must leave the character alone, since Unicode 9 lacks it.
bool unicode_is_inert(int32_t character);

// The character itself, unless PCRE2 may misjudge it: then an older one with the same general
// category and the same size in UTF-8.
int32_t unicode_stand_in(int32_t character);
