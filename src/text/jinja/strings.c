#include "text/jinja/strings.h"

#include <utf8proc.h>

#include "base/memory.h"
#include "base/utf8.h"

enum {
    CAPITAL_I_WITH_DOT = 0x130,
    COMBINING_DOT = 0x307,
    CAPITAL_SIGMA = 0x3A3,
    FINAL_SIGMA = 0x3C2,
};

int32_t jinja_next_character(JinjaValue text, int64_t *at) {
    const uint8_t *bytes = (const uint8_t *)text.bytes + *at;
    int32_t character = bytes[0];
    int64_t size = character < 0x80 ? 1 : utf8proc_iterate(bytes, text.size - *at, &character);
    *at += size > 0 ? size : 1;
    return character;
}

int64_t jinja_previous_offset(JinjaValue text, int64_t at) {
    do {
        at--;
    } while (at > 0 && utf8_continues(text.bytes[at]));
    return at;
}

int64_t jinja_character_count(JinjaValue text) {
    int64_t count = 0;
    for (int64_t at = 0; at < text.size; count++) {
        jinja_next_character(text, &at);
    }
    return count;
}

static bool is_line_break(int32_t character) {
    return (character >= '\n' && character <= '\r') || (character >= 0x1C && character <= 0x1E) ||
           character == 0x85 || character == 0x2028 || character == 0x2029;
}

bool jinja_is_space(int32_t character) {
    return character == ' ' || character == '\t' || character == 0x1F || is_line_break(character) ||
           (character >= 0x80 && utf8proc_category(character) == UTF8PROC_CATEGORY_ZS);
}

int64_t jinja_search(JinjaValue text, JinjaValue part, int64_t from) {
    const char *found =
        memmem(text.bytes + from, (size_t)(text.size - from), part.bytes, (size_t)part.size);
    return found ? found - text.bytes : -1;
}

int64_t jinja_search_last(JinjaValue text, JinjaValue part) {
    for (int64_t at = text.size - part.size; at >= 0; at--) {
        if (memcmp(text.bytes + at, part.bytes, (size_t)part.size) == 0) {
            return at;
        }
    }
    return -1;
}

int64_t jinja_count(JinjaValue text, JinjaValue part) {
    if (part.size == 0) {
        return jinja_character_count(text) + 1;
    }
    int64_t count = 0;
    for (int64_t at = jinja_search(text, part, 0); at >= 0; count++) {
        at = jinja_search(text, part, at + part.size);
    }
    return count;
}

bool jinja_starts_with(JinjaValue text, JinjaValue part) {
    return part.size <= text.size && jinja_same_string(jinja_substring(text, 0, part.size), part);
}

bool jinja_ends_with(JinjaValue text, JinjaValue part) {
    return part.size <= text.size &&
           jinja_same_string(jinja_substring(text, text.size - part.size, text.size), part);
}

// Moves past the character at `*at`, and says whether it is one to strip.
static bool next_is_stripped(JinjaValue text, int64_t *at, JinjaValue characters) {
    int64_t start = *at;
    int32_t character = jinja_next_character(text, at);
    if (characters.kind != JINJA_STRING) {
        return jinja_is_space(character);
    }
    return jinja_search(characters, jinja_substring(text, start, *at), 0) >= 0;
}

JinjaValue jinja_strip_left(JinjaValue text, JinjaValue characters) {
    int64_t start = 0;
    int64_t next = 0;
    while (start < text.size && next_is_stripped(text, &next, characters)) {
        start = next;
    }
    return jinja_substring(text, start, text.size);
}

JinjaValue jinja_strip_right(JinjaValue text, JinjaValue characters) {
    while (text.size > 0) {
        int64_t start = jinja_previous_offset(text, text.size);
        int64_t next = start;
        if (!next_is_stripped(text, &next, characters)) {
            break;
        }
        text.size = start;
    }
    return text;
}

JinjaValue jinja_strip(JinjaValue text, JinjaValue characters) {
    return jinja_strip_right(jinja_strip_left(text, characters), characters);
}

JinjaValue jinja_next_line(JinjaValue text, int64_t *at) {
    int64_t start = *at;
    while (*at < text.size) {
        int64_t end = *at;
        int32_t character = jinja_next_character(text, at);
        if (is_line_break(character)) {
            *at += character == '\r' && *at < text.size && text.bytes[*at] == '\n';
            return jinja_substring(text, start, end);
        }
    }
    return jinja_substring(text, start, text.size);
}

static bool has_case(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static void append_lower(Buffer *buffer, int32_t character, bool ends_word) {
    if (character == CAPITAL_SIGMA && ends_word) {
        utf8_append_character(buffer, FINAL_SIGMA);
        return;
    }
    utf8_append_character(buffer, utf8proc_tolower(character));
    if (character == CAPITAL_I_WITH_DOT) {
        utf8_append_character(buffer, COMBINING_DOT);
    }
}

// A letter with no capital of its own, such as ß, becomes the letters that it folds to.
static void append_upper(Buffer *buffer, int32_t character, bool title) {
    int32_t folded[4];
    int64_t count = 0;
    if (utf8proc_category(character) == UTF8PROC_CATEGORY_LL) {
        count =
            utf8proc_decompose_char(character, folded, COUNT_OF(folded), UTF8PROC_CASEFOLD, NULL);
    }
    if (count < 2) {
        folded[0] = character;
        count = 1;
    }
    for (int64_t i = 0; i < count; i++) {
        int32_t titled = i == 0 ? utf8proc_totitle(folded[i]) : folded[i];
        utf8_append_character(buffer, title ? titled : utf8proc_toupper(folded[i]));
    }
}

static bool wants_capital(JinjaCase style, bool first, int32_t previous) {
    switch (style) {
    case JINJA_LOWER:
        return false;
    case JINJA_UPPER:
        return true;
    case JINJA_CAPITALIZE:
        return first;
    case JINJA_TITLE_METHOD:
        return !has_case(previous);
    case JINJA_TITLE_FILTER:
        return jinja_is_space(previous) ||
               (previous > 0 && previous < 0x80 && strchr("-({[<", previous) != NULL);
    }
    return false;
}

void jinja_append_in_case(Buffer *buffer, JinjaValue text, JinjaCase style) {
    int32_t previous = ' ';
    for (int64_t at = 0; at < text.size;) {
        bool capital = wants_capital(style, at == 0, previous);
        int32_t character = jinja_next_character(text, &at);
        if (capital) {
            bool title = style == JINJA_CAPITALIZE || style == JINJA_TITLE_METHOD;
            append_upper(buffer, character, title);
        } else {
            int64_t ahead = at;
            bool last = at == text.size || !has_case(jinja_next_character(text, &ahead));
            append_lower(buffer, character, last && has_case(previous));
        }
        previous = character;
    }
}
