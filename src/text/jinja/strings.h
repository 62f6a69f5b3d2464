// Python's string operations, on strings of UTF-8. Results that are JinjaValues borrow their input.
#pragma once

#include "text/jinja/value.h"

// Reads the character at byte `*at` and moves past it. A byte that is not UTF-8 gives -1.
int32_t jinja_next_character(JinjaValue text, int64_t *at);

// Where the character that ends at byte `at` starts.
int64_t jinja_previous_offset(JinjaValue text, int64_t at);

int64_t jinja_character_count(JinjaValue text);
bool jinja_is_space(int32_t character);

static inline JinjaValue jinja_substring(JinjaValue text, int64_t start, int64_t end) {
    return jinja_bytes(text.bytes + start, end - start);
}

// The byte offset of the first `part` at or after `from`, or of the last one; or -1.
int64_t jinja_search(JinjaValue text, JinjaValue part, int64_t from);
int64_t jinja_search_last(JinjaValue text, JinjaValue part);

// Occurrences that do not overlap.
int64_t jinja_count(JinjaValue text, JinjaValue part);

bool jinja_starts_with(JinjaValue text, JinjaValue part);
bool jinja_ends_with(JinjaValue text, JinjaValue part);

// These strip any of `characters`, or white space if that is no string.
JinjaValue jinja_strip_left(JinjaValue text, JinjaValue characters);
JinjaValue jinja_strip_right(JinjaValue text, JinjaValue characters);
JinjaValue jinja_strip(JinjaValue text, JinjaValue characters);

// The line that starts at byte `*at`, without its break; moves to the next one.
JinjaValue jinja_next_line(JinjaValue text, int64_t *at);

typedef enum {
    JINJA_LOWER,
    JINJA_UPPER,
    JINJA_CAPITALIZE,
    JINJA_TITLE_METHOD, // a word starts after anything that has no case
    JINJA_TITLE_FILTER, // a word starts after white space, a hyphen or an opening bracket
} JinjaCase;

void jinja_append_in_case(Buffer *buffer, JinjaValue text, JinjaCase style);
