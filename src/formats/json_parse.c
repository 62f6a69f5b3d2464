// json-c's own tokenizer is not used: even in its strict mode it clamps large integers, replaces
// lone surrogates and cuts keys at a zero byte, all without a word.
#include "base/digit.h"
#include "formats/json.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/decimal.h"
#include "base/text_file.h"
#include "base/utf8.h"

// The counts bound memory, which a text's size does not: json-c takes 50 to 150 bytes for a value,
// 200 for a key and 800 for an object. A tokenizer with 250,000 tokens and twice as many merges
// has under 2 million values.
enum {
    MAX_DEPTH = 200,
    MAX_VALUES = 5 * 1000 * 1000,
    MAX_KEYS = 1000 * 1000,
    MAX_OBJECTS = 250 * 1000,
    MAX_FILE_MEBIBYTES = 128,
};

typedef struct {
    const char *start;
    const char *cursor;
    const char *end;
    int64_t first_line;
    int allowance; // multiplies the limits on counts
    Buffer token;  // the last string or number
    int64_t values;
    int64_t keys;
    int64_t objects;
    Error *error;
} Parser;

static bool parse_value(Parser *parser, int depth, json_object **value);

static bool add_place(const Parser *parser) {
    int64_t line = parser->first_line;
    int64_t column = 1;
    for (const char *byte = parser->start; byte < parser->cursor; byte++) {
        bool starts_character = !utf8_continues(*byte);
        line += *byte == '\n';
        column = *byte == '\n' ? 1 : column + starts_character;
    }
    return error_prefix(parser->error, "line %" PRId64 ", column %" PRId64, line, column);
}

static bool comes_next(const Parser *parser, const char *word) {
    size_t size = strlen(word);
    return (size_t)(parser->end - parser->cursor) >= size &&
           memcmp(parser->cursor, word, size) == 0;
}

static bool follows_comma(const Parser *parser) {
    const char *byte = parser->cursor;
    while (byte > parser->start && isspace((unsigned char)byte[-1])) {
        byte--;
    }
    return byte > parser->start && byte[-1] == ',';
}

// Names the slips that people make when they edit or paste JSON.
static const char *hint(const Parser *parser) {
    if (parser->cursor == parser->end) {
        return ", but the text ends";
    }
    if (comes_next(parser, "//") || comes_next(parser, "/*")) {
        return " (JSON has no comments)";
    }
    if (comes_next(parser, "'")) {
        return " (single quotes are Python's; write the value with json.dumps)";
    }
    if (comes_next(parser, "```")) {
        return " (remove the Markdown fence)";
    }
    bool closes = comes_next(parser, "}") || comes_next(parser, "]");
    return closes && follows_comma(parser) ? " (remove the comma before this bracket)" : "";
}

static bool fail(const Parser *parser, const char *cause) {
    if (error_failed(parser->error)) {
        return false;
    }
    error_record(parser->error, ERROR_INPUT, "invalid JSON: %s%s", cause, hint(parser));
    return add_place(parser);
}

static bool check_count(const Parser *parser, int64_t count, int64_t usual_limit,
                        const char *things) {
    int64_t limit = usual_limit * parser->allowance;
    return count <= limit || error_set(parser->error, ERROR_INPUT,
                                       "the JSON has more than %" PRId64 " %s", limit, things);
}

static bool check_limits(const Parser *parser, int depth) {
    if (depth > MAX_DEPTH) {
        error_record(parser->error, ERROR_INPUT, "values are nested too deeply: over %d levels",
                     MAX_DEPTH);
    } else if (check_count(parser, parser->values, MAX_VALUES, "values") &&
               check_count(parser, parser->keys, MAX_KEYS, "keys") &&
               check_count(parser, parser->objects, MAX_OBJECTS, "objects")) {
        return true;
    }
    return add_place(parser);
}

static int peek(const Parser *parser) {
    return parser->cursor < parser->end ? (unsigned char)*parser->cursor : -1;
}

static bool accept(Parser *parser, const char *word) {
    if (!comes_next(parser, word)) {
        return false;
    }
    parser->cursor += strlen(word);
    return true;
}

static void skip_space(Parser *parser) {
    while (peek(parser) == ' ' || peek(parser) == '\n' || peek(parser) == '\r' ||
           peek(parser) == '\t') {
        parser->cursor++;
    }
}

static bool accept_token(Parser *parser, const char *word) {
    skip_space(parser);
    return accept(parser, word);
}

static bool parse_code_unit(Parser *parser, int32_t *unit) {
    *unit = 0;
    for (int index = 0; index < 4; index++) {
        int digit = digit_value((unsigned char)peek(parser));
        if (digit >= 16) {
            return fail(parser, "expected four hexadecimal digits after \\u");
        }
        *unit = *unit * 16 + digit;
        parser->cursor++;
    }
    return true;
}

static bool parse_unicode_escape(Parser *parser) {
    const char *escape = parser->cursor - 2;
    int32_t code = 0;
    int32_t low = 0;
    if (!parse_code_unit(parser, &code)) {
        return false;
    }
    if (code >> 10 == 0xD800 >> 10 && accept(parser, "\\u") && !parse_code_unit(parser, &low)) {
        return false;
    }
    if (low >> 10 == 0xDC00 >> 10) {
        code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
    } else if (!utf8proc_codepoint_valid(code)) {
        parser->cursor = escape;
        return fail(parser, "half of a surrogate pair is not a character");
    }
    utf8_append_character(&parser->token, code);
    return true;
}

static bool parse_escape(Parser *parser) {
    static const char LETTERS[] = "\"\\/bfnrt";
    static const char MEANINGS[] = "\"\\/\b\f\n\r\t";
    if (accept(parser, "u")) {
        return parse_unicode_escape(parser);
    }
    const char *letter = memchr(LETTERS, peek(parser), sizeof LETTERS - 1);
    if (letter == NULL) {
        return fail(parser, "expected an escape (a backslash itself is written \\\\)");
    }
    buffer_append_byte(&parser->token, MEANINGS[letter - LETTERS]);
    parser->cursor++;
    return true;
}

// Takes the characters that stand for themselves.
static bool parse_plain_run(Parser *parser) {
    const char *start = parser->cursor;
    for (int byte = peek(parser); byte >= ' ' && byte != '"' && byte != '\\'; byte = peek(parser)) {
        int32_t code = 0;
        int64_t size = byte < 0x80 ? 1
                                   : utf8proc_iterate((const uint8_t *)parser->cursor,
                                                      parser->end - parser->cursor, &code);
        if (size < 0) {
            return fail(parser, "the text is not UTF-8");
        }
        parser->cursor += size;
    }
    buffer_append(&parser->token, start, parser->cursor - start);
    return true;
}

// Starts after the opening quote.
static bool parse_string(Parser *parser) {
    buffer_truncate(&parser->token, 0);
    while (parse_plain_run(parser)) {
        if (accept(parser, "\"")) {
            return parser->token.size < INT_MAX || fail(parser, "the string is over 2 GiB");
        }
        if (!accept(parser, "\\")) {
            return fail(parser, peek(parser) < 0 ? "expected a closing quote"
                                                 : "a control character or line break in a string "
                                                   "must be escaped");
        }
        if (!parse_escape(parser)) {
            return false;
        }
    }
    return false;
}

static bool parse_digits(Parser *parser) {
    const char *start = parser->cursor;
    while (isdigit(peek(parser))) {
        parser->cursor++;
    }
    return parser->cursor > start || fail(parser, "expected a digit");
}

static bool parse_number(Parser *parser, json_object **value) {
    const char *start = parser->cursor;
    accept(parser, "-");
    bool ok = accept(parser, "0") || parse_digits(parser);
    if (ok && accept(parser, ".")) {
        ok = parse_digits(parser);
    }
    if (ok && (accept(parser, "e") || accept(parser, "E"))) {
        parser->cursor += peek(parser) == '+' || peek(parser) == '-';
        ok = parse_digits(parser);
    }
    if (!ok) {
        return false;
    }
    buffer_truncate(&parser->token, 0);
    buffer_append(&parser->token, start, parser->cursor - start);
    const char *digits = parser->token.bytes;
    char *rest = NULL;
    errno = 0;
    int64_t integer = strtoll(digits, &rest, 10);
    *value = errno == 0 && *rest == '\0'
                 ? json_object_new_int64(integer)
                 : json_object_new_double_s(decimal_read(digits, NULL), digits);
    return true;
}

static bool parse_items(Parser *parser, int depth, json_object *array) {
    if (accept_token(parser, "]")) {
        return true;
    }
    do {
        json_object *item = NULL;
        bool ok = parse_value(parser, depth, &item);
        json_object_array_add(array, item);
        if (!ok) {
            return false;
        }
    } while (accept_token(parser, ","));
    return accept(parser, "]") || fail(parser, "expected ',' or ']'");
}

static bool parse_member(Parser *parser, int depth, json_object *object) {
    if (!accept_token(parser, "\"")) {
        return fail(parser, "expected a key in double quotes");
    }
    if (!parse_string(parser)) {
        return false;
    }
    if ((int64_t)strlen(parser->token.bytes) != parser->token.size) {
        return fail(parser, "a key cannot hold \\u0000");
    }
    if (!accept_token(parser, ":")) {
        return fail(parser, "expected ':'");
    }
    parser->keys++;
    Buffer key = parser->token;
    parser->token = (Buffer){0};
    json_object *value = NULL;
    bool ok = parse_value(parser, depth, &value);
    json_object_object_add(object, key.bytes, value);
    buffer_free(&key);
    return ok;
}

static bool parse_members(Parser *parser, int depth, json_object *object) {
    if (accept_token(parser, "}")) {
        return true;
    }
    do {
        if (!parse_member(parser, depth, object)) {
            return false;
        }
    } while (accept_token(parser, ","));
    return accept(parser, "}") || fail(parser, "expected ',' or '}'");
}

static bool parse_word(Parser *parser, json_object **value) {
    if (accept(parser, "true")) {
        *value = json_object_new_boolean(true);
    } else if (accept(parser, "false")) {
        *value = json_object_new_boolean(false);
    } else if (accept(parser, "NaN")) {
        *value = json_object_new_double(NAN);
    } else if (accept(parser, "Infinity")) {
        *value = json_object_new_double(INFINITY);
    } else if (accept(parser, "-Infinity")) {
        *value = json_object_new_double(-INFINITY);
    } else if (peek(parser) == '-') {
        return parse_number(parser, value);
    } else if (!accept(parser, "null")) {
        return fail(parser, "expected a value");
    }
    return true;
}

// On failure, `value` may hold a part that the caller must release.
static bool parse_value(Parser *parser, int depth, json_object **value) {
    skip_space(parser);
    parser->values++;
    parser->objects += peek(parser) == '{';
    if (!check_limits(parser, depth)) {
        return false;
    }
    if (accept(parser, "{")) {
        *value = json_object_new_object();
        return parse_members(parser, depth + 1, *value);
    }
    if (accept(parser, "[")) {
        *value = json_object_new_array_ext(2);
        return parse_items(parser, depth + 1, *value);
    }
    if (accept(parser, "\"")) {
        if (!parse_string(parser)) {
            return false;
        }
        *value = json_object_new_string_len(parser->token.bytes, (int)parser->token.size);
        return true;
    }
    return isdigit(peek(parser)) ? parse_number(parser, value) : parse_word(parser, value);
}

static bool parse_whole(Parser parser, json_object **value) {
    *value = NULL;
    bool ok = parse_value(&parser, 0, value);
    skip_space(&parser);
    ok = ok && (parser.cursor == parser.end || fail(&parser, "more text follows the value"));
    buffer_free(&parser.token);
    if (!ok) {
        json_object_put(*value);
        *value = NULL;
    }
    return ok;
}

bool json_parse(const char *text, int64_t size, int64_t first_line, json_object **value,
                Error *error) {
    return parse_whole((Parser){text, text, text + size, first_line, 1, .error = error}, value);
}

static json_object *parse_document(const char *text, int64_t size, int allowance, Error *error) {
    if (text_is_utf16(text, size)) {
        error_record(error, ERROR_INPUT, "the file is UTF-16; save it as UTF-8");
        return NULL;
    }
    json_object *value = NULL;
    Parser parser = {text, text, text + size, 1, allowance, .error = error};
    if (parse_whole(parser, &value) && !json_object_is_type(value, json_type_object)) {
        json_mismatch(NULL, "an object", value, error);
        json_object_put(value);
        return NULL;
    }
    return value;
}

json_object *json_read_file(const char *path, Error *error) {
    return json_read_large_file(path, 1, error);
}

json_object *json_read_large_file(const char *path, int allowance, Error *error) {
    Buffer text = {0};
    json_object *object = NULL;
    if (!error_failed(error) &&
        text_file_read(path, allowance * MAX_FILE_MEBIBYTES, &text, error)) {
        object = parse_document(buffer_string(&text), text.size, allowance, error);
        if (object == NULL) {
            error_add_context(error, "%s", path);
        }
    }
    buffer_free(&text);
    return object;
}
