// Values to text, as Python prints them.
#include <math.h>
#include <utf8proc.h>

#include "base/utf8.h"
#include "formats/json.h"
#include "text/jinja/renderer.h"
#include "text/jinja/strings.h"

enum {
    STEPS_PER_DIGIT = 16 // the shortest form is found by trying each length
};

static void print_float(Renderer *renderer, double real, Buffer *text) {
    if (isfinite(real)) {
        int64_t start = text->size;
        json_append_number(text, real);
        jinja_spend(renderer, STEPS_PER_DIGIT * (text->size - start));
    } else if (isnan(real)) {
        buffer_append_string(text, "nan");
    } else {
        buffer_append_string(text, real < 0 ? "-inf" : "inf");
    }
}

static bool is_printable(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    bool separator_or_control = category >= UTF8PROC_CATEGORY_ZS;
    return character == ' ' || !(separator_or_control || category == UTF8PROC_CATEGORY_CN);
}

static void print_quoted(JinjaValue string, Buffer *text) {
    bool has_single = memchr(string.bytes, '\'', (size_t)string.size) != NULL;
    bool has_double = memchr(string.bytes, '"', (size_t)string.size) != NULL;
    char quote = has_single && !has_double ? '"' : '\'';
    buffer_append_byte(text, quote);
    for (int64_t at = 0; at < string.size;) {
        int32_t character = jinja_next_character(string, &at);
        if (character == quote || character == '\\') {
            buffer_format(text, "\\%c", character);
        } else if (is_printable(character)) {
            utf8_append_character(text, character);
        } else if (character == '\n' || character == '\r') {
            buffer_append_string(text, character == '\n' ? "\\n" : "\\r");
        } else if (character == '\t') {
            buffer_append_string(text, "\\t");
        } else if (character <= 0xFF) {
            buffer_format(text, "\\x%02x", character);
        } else {
            buffer_format(text, character <= 0xFFFF ? "\\u%04x" : "\\U%08x", character);
        }
    }
    buffer_append_byte(text, quote);
}

static void print_container(Renderer *renderer, JinjaValue value, const char *brackets,
                            Buffer *text) {
    if (!jinja_descend(renderer)) {
        return;
    }
    bool is_dict = value.kind == JINJA_DICT;
    buffer_append_byte(text, brackets[0]);
    for (int64_t i = 0; i < value.size * (is_dict ? 2 : 1) && !jinja_failed(renderer); i++) {
        if (i > 0) {
            buffer_append_string(text, is_dict && i % 2 == 1 ? ": " : ", ");
        }
        jinja_print_repr(renderer, value.items[i], text);
    }
    if (value.kind == JINJA_TUPLE && value.size == 1) {
        buffer_append_byte(text, ',');
    }
    buffer_append_byte(text, brackets[1]);
    renderer->depth--;
}

void jinja_print_repr(Renderer *renderer, JinjaValue value, Buffer *text) {
    // Any character of a string may need an escape.
    if (!jinja_spend(renderer, 2 + (value.kind == JINJA_STRING ? value.size : 0))) {
        return;
    }
    switch (value.kind) {
    case JINJA_UNDEFINED:
        buffer_append_string(text, "Undefined");
        break;
    case JINJA_NONE:
        buffer_append_string(text, "None");
        break;
    case JINJA_BOOLEAN:
        buffer_append_string(text, value.integer ? "True" : "False");
        break;
    case JINJA_INTEGER:
        buffer_format(text, "%lld", (long long)value.integer);
        break;
    case JINJA_FLOAT:
        print_float(renderer, value.real, text);
        break;
    case JINJA_STRING:
        buffer_append_string(text, value.markup ? "Markup(" : "");
        print_quoted(value, text);
        buffer_append_string(text, value.markup ? ")" : "");
        break;
    case JINJA_LIST:
        print_container(renderer, value, "[]", text);
        break;
    case JINJA_TUPLE:
        print_container(renderer, value, "()", text);
        break;
    case JINJA_DICT:
        print_container(renderer, value, "{}", text);
        break;
    default:
        // Python would print a type's name or an address, which no model was trained on.
        jinja_refuse(renderer, "print", value);
    }
    jinja_fits(renderer, text->size);
}

void jinja_print(Renderer *renderer, JinjaValue value, Buffer *text) {
    if (value.kind == JINJA_STRING) {
        if (jinja_fits(renderer, text->size + value.size) &&
            jinja_spend_bytes(renderer, value.size)) {
            buffer_append(text, value.bytes, value.size);
        }
    } else if (value.kind != JINJA_UNDEFINED) {
        jinja_print_repr(renderer, value, text);
    }
}

JinjaValue jinja_text(Renderer *renderer, JinjaValue value) {
    if (value.kind == JINJA_STRING) {
        return value;
    }
    Buffer text = {0};
    jinja_print(renderer, value, &text);
    return jinja_finish(renderer, &text);
}

JinjaValue jinja_escape(Renderer *renderer, JinjaValue value) {
    static const char specials[] = {'&', '<', '>', '"', '\''};
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#34;", "&#39;"};
    if (value.markup) {
        return value;
    }
    JinjaValue plain = jinja_text(renderer, value);
    Buffer text = {0};
    jinja_spend(renderer, plain.size / 4);
    for (int64_t i = 0; i < plain.size && !jinja_failed(renderer); i++) {
        const char *special = memchr(specials, plain.bytes[i], sizeof specials);
        if (special != NULL) {
            buffer_append_string(&text, entities[special - specials]);
        } else {
            buffer_append_byte(&text, plain.bytes[i]);
        }
    }
    JinjaValue escaped = jinja_finish(renderer, &text);
    escaped.markup = true;
    return escaped;
}
