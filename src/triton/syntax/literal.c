#include "triton/syntax/literal.h"

#include <strings.h>
#include <utf8proc.h>

#include "base/decimal.h"
#include "base/digit.h"
#include "base/memory.h"

// --- Numbers ---

static bool is_letter(char byte, char lower) {
    return (byte | 0x20) == lower;
}

static int number_base(const char *text) {
    if (text[0] != '0') {
        return 10;
    }
    return is_letter(text[1], 'x')   ? 16
           : is_letter(text[1], 'o') ? 8
           : is_letter(text[1], 'b') ? 2
                                     : 10;
}

// Each digit may have one underscore before it.
static const char *skip_digits(const char *at, int base) {
    while (digit_value(at[*at == '_']) < base) {
        at += 1 + (*at == '_');
    }
    return at;
}

bool literal_starts_number(const char *text) {
    return digit_value(text[*text == '.']) < 10;
}

const char *literal_skip_number(const char *text) {
    int base = number_base(text);
    if (base != 10) {
        const char *end = skip_digits(text + 2, base);
        return end > text + 2 ? end : NULL;
    }
    const char *whole_end = skip_digits(text, 10);
    const char *at = whole_end;
    if (*at == '.') {
        at = at[1] == '_' ? at + 1 : skip_digits(at + 1, 10);
    }
    if (is_letter(*at, 'e')) {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
        at = digit_value(*exponent) < 10 ? skip_digits(exponent, 10) : at;
    }
    at += is_letter(*at, 'j');
    bool has_leading_zero = at == whole_end && text[0] == '0' && text + strspn(text, "0_") < at;
    return has_leading_zero ? NULL : at;
}

static void read_integer(Excerpt digits, int base, AstNode *node) {
    uint64_t value = 0;
    for (int64_t i = 0; i < digits.size; i++) {
        if (digits.bytes[i] != '_' &&
            (__builtin_mul_overflow(value, base, &value) ||
             __builtin_add_overflow(value, digit_value(digits.bytes[i]), &value))) {
            node->kind = AST_OTHER;
            node->text = "an integer of over 64 bits";
            return;
        }
    }
    node->kind = AST_INTEGER;
    node->integer = value;
}

static double read_real(Excerpt number) {
    Buffer digits = {0};
    for (int64_t i = 0; i < number.size; i++) {
        buffer_append(&digits, number.bytes + i, number.bytes[i] != '_');
    }
    double value = decimal_read(buffer_string(&digits), NULL);
    buffer_free(&digits);
    return value;
}

void literal_read_number(Excerpt number, AstNode *node) {
    int base = number_base(number.bytes);
    if (base != 10) {
        read_integer(excerpt_from(number, 2), base, node);
    } else if (skip_digits(number.bytes, 10) == number.bytes + number.size) {
        read_integer(number, 10, node);
    } else if (is_letter(number.bytes[number.size - 1], 'j')) {
        node->kind = AST_OTHER;
        node->text = "an imaginary number";
    } else {
        node->kind = AST_REAL;
        node->real = read_real(number);
    }
}

// --- Where strings end ---

static bool is_quote(char byte) {
    return byte == '"' || byte == '\'';
}

bool literal_starts_string(const char *text, StringForm *form) {
    static const char *const PREFIXES[] = {"",   "r",  "u",  "b",  "f",  "t",
                                           "rb", "br", "rf", "fr", "rt", "tr"};
    for (int64_t i = 0; i < COUNT_OF(PREFIXES); i++) {
        const char *prefix = PREFIXES[i];
        int32_t size = (int32_t)strlen(prefix);
        if (strncasecmp(text, prefix, (size_t)size) == 0 && is_quote(text[size])) {
            char quote = text[size];
            *form = (StringForm){
                .prefix_size = size,
                .quote_size = text[size + 1] == quote && text[size + 2] == quote ? 3 : 1,
                .quote = quote,
                .is_raw = strchr(prefix, 'r') != NULL,
                .is_bytes = strchr(prefix, 'b') != NULL,
                .is_formatted = strpbrk(prefix, "ft") != NULL,
            };
            return true;
        }
    }
    return false;
}

static const char *skip_string(const char *text, int depth);
static const char *skip_field(const char *at, int depth);

// From past the colon of `{value:format}` to past its brace.
static const char *skip_format(const char *at, int depth) {
    while (at != NULL && *at != '}') {
        if (*at == '\0') {
            return NULL;
        }
        at = *at == '{' ? skip_field(at + 1, depth + 1) : at + 1;
    }
    return at != NULL ? at + 1 : NULL;
}

// From past the opening brace of an f-string's field, in which any quotes may be used again.
static const char *skip_field(const char *at, int depth) {
    int brackets = 0;
    while (at != NULL && *at != '\0' && depth < AST_MAX_DEPTH) {
        StringForm form;
        if (brackets == 0 && (*at == '}' || *at == ':')) {
            return *at == '}' ? at + 1 : skip_format(at + 1, depth);
        }
        if (literal_starts_string(at, &form) && (is_quote(*at) || !isalnum((uint8_t)at[-1]))) {
            at = skip_string(at, depth + 1);
        } else if (*at == '#') {
            at = strchr(at, '\n');
        } else {
            brackets += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
            at++;
        }
    }
    return NULL;
}

static const char *skip_backslash(const char *at, const StringForm *form) {
    if (at[1] == '\0') {
        return NULL;
    }
    if (form->is_formatted && !form->is_raw && at[1] == 'N' && at[2] == '{') {
        return at + 3;
    }
    return form->is_formatted && at[1] == '{' ? at + 1 : at + 2;
}

static const char *skip_string(const char *text, int depth) {
    StringForm form = {0};
    literal_starts_string(text, &form);
    const char *quotes = text + form.prefix_size;
    const char *at = quotes + form.quote_size;
    while (at != NULL && *at != '\0' && (*at != '\n' || form.quote_size == 3)) {
        if (*at == form.quote && strncmp(at, quotes, (size_t)form.quote_size) == 0) {
            return at + form.quote_size;
        }
        if (*at == '\\') {
            at = skip_backslash(at, &form);
        } else if (*at == '{' && form.is_formatted) {
            at = at[1] == '{' ? at + 2 : skip_field(at + 1, depth);
        } else {
            at++;
        }
    }
    return NULL;
}

const char *literal_skip_string(const char *text) {
    return skip_string(text, 0);
}

// --- The values of strings ---

// Reads up to `most` digits, and returns how many there were.
static int read_code(const char **at, int base, int most, int64_t *code) {
    int count = 0;
    for (; count < most && digit_value(**at) < base; count++) {
        *code = *code * base + digit_value(*(*at)++);
    }
    return count;
}

static StringOutcome append_code(Buffer *value, int64_t code) {
    if (code > 0x10FFFF) {
        return STRING_BAD_ESCAPE;
    }
    if (code == 0 || !utf8proc_codepoint_valid((int32_t)code)) {
        return STRING_NOT_HELD;
    }
    uint8_t bytes[4];
    buffer_append(value, bytes, utf8proc_encode_char((int32_t)code, bytes));
    return STRING_READ;
}

// `*at` is past a backslash. The closing quote ends any run of digits.
static StringOutcome read_escape(const char **at, Buffer *value) {
    static const char LETTERS[] = "\\'\"abfnrtv";
    static const char MEANINGS[] = "\\'\"\a\b\f\n\r\t\v";
    int64_t code = 0;
    if (read_code(at, 8, 3, &code) > 0) {
        return append_code(value, code);
    }
    char letter = *(*at)++;
    int digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (digits > 0) {
        return read_code(at, 16, digits, &code) == digits ? append_code(value, code)
                                                          : STRING_BAD_ESCAPE;
    }
    if (letter == 'N') {
        return **at == '{' ? STRING_NOT_HELD : STRING_BAD_ESCAPE;
    }
    const char *known = strchr(LETTERS, letter);
    if (known != NULL) {
        buffer_append_byte(value, MEANINGS[known - LETTERS]);
    } else if (letter != '\n') {
        buffer_append(value, *at - 2, 2);
    }
    return STRING_READ;
}

StringOutcome literal_read_string(Excerpt string, Buffer *value) {
    StringForm form = {0};
    literal_starts_string(string.bytes, &form);
    bool has_escapes = !form.is_raw && !form.is_bytes && !form.is_formatted;
    const char *at = string.bytes + form.prefix_size + form.quote_size;
    const char *end = string.bytes + string.size - form.quote_size;
    StringOutcome worst = STRING_READ;
    while (at < end) {
        char byte = *at++;
        if (byte == '\\' && has_escapes) {
            StringOutcome outcome = read_escape(&at, value);
            worst = outcome > worst ? outcome : worst;
        } else {
            buffer_append_byte(value, byte);
        }
    }
    return worst;
}
