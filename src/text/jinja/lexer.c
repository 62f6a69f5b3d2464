#include "text/jinja/lexer.h"

#include <ctype.h>
#include <errno.h>

#include "base/decimal.h"
#include "base/digit.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "text/jinja/strings.h"

// The source has a closing zero and no other, so looking ahead needs no check of the size.
typedef struct {
    JinjaTemplate *template;
    JinjaValue source;
    int64_t at;
    TokenArray *tokens;
    Buffer literal;
    Error *error;
} Lexer;

PRINTF_LIKE(3) static bool fail(Lexer *lexer, int64_t offset, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    jinja_report(lexer->template, offset, lexer->error, format, arguments);
    va_end(arguments);
    return false;
}

static unsigned char peek(const Lexer *lexer, int64_t ahead) {
    return (unsigned char)lexer->source.bytes[lexer->at + ahead];
}

static JinjaValue rest(const Lexer *lexer) {
    return jinja_substring(lexer->source, lexer->at, lexer->source.size);
}

static bool accept(Lexer *lexer, const char *text) {
    bool found = jinja_starts_with(rest(lexer), jinja_string(text));
    lexer->at += found ? (int64_t)strlen(text) : 0;
    return found;
}

static void skip_space(Lexer *lexer) {
    lexer->at = lexer->source.size - jinja_strip_left(rest(lexer), jinja_none()).size;
}

static bool push(Lexer *lexer, TokenKind kind, int64_t offset, JinjaValue value) {
    array_push(lexer->tokens, (Token){kind, offset, value});
    return true;
}

static bool push_since(Lexer *lexer, TokenKind kind, int64_t start) {
    return push(lexer, kind, start, jinja_substring(lexer->source, start, lexer->at));
}

// Takes the text up to byte `end`, where a tag opens or the source ends.
static void lex_text(Lexer *lexer, int64_t end) {
    const char *source = lexer->source.bytes;
    JinjaValue text = jinja_substring(lexer->source, lexer->at, end);
    bool before_tag = end < lexer->source.size;
    if (before_tag && source[end + 2] == '-') {
        text = jinja_strip_right(text, jinja_none());
    } else if (before_tag && source[end + 2] != '+' && source[end + 1] != '{') {
        int64_t line = jinja_search_last(text, jinja_string("\n")) + 1;
        bool starts_line = line > 0 || lexer->at == 0 || source[lexer->at - 1] == '\n';
        if (starts_line && jinja_strip_right(text, jinja_none()).size <= line) {
            text.size = line;
        }
    }
    if (text.size > 0) {
        push(lexer, TOKEN_TEXT, lexer->at, text);
    }
    lexer->at = end;
}

static void skip_opening(Lexer *lexer) {
    lexer->at += 2;
    lexer->at += peek(lexer, 0) == '-' || peek(lexer, 0) == '+';
}

// Takes `closing`, with its sign and the white space that goes with it.
static bool accept_closing(Lexer *lexer, const char *closing, bool trims_line_break) {
    int64_t start = lexer->at;
    bool strips = accept(lexer, "-");
    bool keeps = !strips && trims_line_break && accept(lexer, "+");
    if (!accept(lexer, closing)) {
        lexer->at = start;
        return false;
    }
    if (strips) {
        skip_space(lexer);
    } else if (trims_line_break && !keeps) {
        accept(lexer, "\n");
    }
    return true;
}

static bool lex_numbered_escape(Lexer *lexer, int64_t start, int base, int digits) {
    int64_t character = 0;
    int count = 0;
    for (; count < digits && digit_value(peek(lexer, 0)) < base; count++) {
        character = character * base + digit_value(peek(lexer, 0));
        lexer->at++;
    }
    bool surrogate = character >= 0xD800 && character <= 0xDFFF;
    if ((base == 16 && count < digits) || character > 0x10FFFF || surrogate) {
        return fail(lexer, start, "this escape spells no character");
    }
    utf8_append_character(&lexer->literal, (int32_t)character);
    return true;
}

static bool lex_escape(Lexer *lexer) {
    static const char letters[] = "\\'\"abfnrtv";
    static const char meanings[] = "\\'\"\a\b\f\n\r\t\v";
    int64_t start = lexer->at++;
    unsigned char letter = peek(lexer, 0);
    const char *simple = letter ? strchr(letters, letter) : NULL;
    if (simple != NULL) {
        buffer_append_byte(&lexer->literal, meanings[simple - letters]);
        lexer->at++;
    } else if (digit_value(letter) < 8) {
        return lex_numbered_escape(lexer, start, 8, 3);
    } else if (accept(lexer, "x")) {
        return lex_numbered_escape(lexer, start, 16, 2);
    } else if (accept(lexer, "u") || accept(lexer, "U")) {
        return lex_numbered_escape(lexer, start, 16, letter == 'u' ? 4 : 8);
    } else if (letter == 'N' || letter >= 0x80) {
        return fail(lexer, start, "this escape is not supported");
    } else if (!accept(lexer, "\n")) {
        buffer_append_byte(&lexer->literal, '\\');
    }
    return true;
}

static bool lex_string(Lexer *lexer) {
    int64_t start = lexer->at;
    unsigned char quote = peek(lexer, 0);
    lexer->at++;
    while (peek(lexer, 0) != quote) {
        if (peek(lexer, 0) == '\0') {
            return fail(lexer, start, "this string is never closed");
        }
        if (peek(lexer, 0) != '\\') {
            buffer_append_byte(&lexer->literal, lexer->source.bytes[lexer->at++]);
        } else if (!lex_escape(lexer)) {
            return false;
        }
    }
    lexer->at++;
    const char *copy =
        arena_copy(&lexer->template->arena, lexer->literal.bytes, lexer->literal.size);
    return push(lexer, TOKEN_LITERAL, start, jinja_bytes(copy, lexer->literal.size));
}

// Copies `count` bytes to the literal, then the digits that follow, without their underscores.
static void take_digits(Lexer *lexer, int64_t count, int base) {
    buffer_append(&lexer->literal, lexer->source.bytes + lexer->at, count);
    lexer->at += count;
    while (digit_value(peek(lexer, peek(lexer, 0) == '_')) < base) {
        accept(lexer, "_");
        buffer_append_byte(&lexer->literal, lexer->source.bytes[lexer->at++]);
    }
}

// Takes a fraction and an exponent, and says whether there was either.
static bool take_float_tail(Lexer *lexer) {
    int64_t start = lexer->at;
    if (peek(lexer, 0) == '.' && isdigit(peek(lexer, 1))) {
        take_digits(lexer, 1, 10);
    }
    if (tolower(peek(lexer, 0)) == 'e') {
        int64_t marks = peek(lexer, 1) == '+' || peek(lexer, 1) == '-' ? 2 : 1;
        if (isdigit(peek(lexer, marks))) {
            take_digits(lexer, marks, 10);
        }
    }
    return lexer->at > start;
}

static bool lex_number(Lexer *lexer) {
    int64_t start = lexer->at;
    bool is_index = peek(lexer, -1) == '.'; // as in `rows.0.1`
    int base = 10;
    if (accept(lexer, "0x")) {
        base = 16;
    } else if (accept(lexer, "0o")) {
        base = 8;
    } else if (accept(lexer, "0b")) {
        base = 2;
    }
    take_digits(lexer, 0, base);
    if (base == 10 && !is_index && take_float_tail(lexer)) {
        double real = decimal_read(buffer_string(&lexer->literal), NULL);
        return push(lexer, TOKEN_LITERAL, start, jinja_float(real));
    }
    errno = 0;
    int64_t integer = strtoll(buffer_string(&lexer->literal), NULL, base);
    if (errno != 0 || lexer->literal.size == 0) {
        return fail(lexer, start, "this is no integer that fits in 64 bits");
    }
    return push(lexer, TOKEN_LITERAL, start, jinja_integer(integer));
}

static bool lex_word(Lexer *lexer) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    int64_t start = lexer->at;
    unsigned char first = peek(lexer, 0);
    buffer_truncate(&lexer->literal, 0);
    if (first == '"' || first == '\'') {
        return lex_string(lexer);
    }
    if (isdigit(first)) {
        return lex_number(lexer);
    }
    while (isalnum(peek(lexer, 0)) || peek(lexer, 0) == '_') {
        lexer->at++;
    }
    if (lexer->at > start) {
        return push_since(lexer, TOKEN_NAME, start);
    }
    for (int64_t i = 0; i < COUNT_OF(pairs); i++) {
        if (accept(lexer, pairs[i])) {
            return push_since(lexer, TOKEN_SYMBOL, start);
        }
    }
    jinja_next_character(lexer->source, &lexer->at);
    if (strchr("+-*/%~[](){}<>=.:|,", first) == NULL) {
        return fail(lexer, start, "unexpected character `%.*s`", (int)(lexer->at - start),
                    lexer->source.bytes + start);
    }
    return push_since(lexer, TOKEN_SYMBOL, start);
}

// Lexes `{{ … }}` or `{% … %}`.
static bool lex_code(Lexer *lexer) {
    int64_t start = lexer->at;
    bool is_tag = peek(lexer, 1) == '%';
    const char *closing = is_tag ? "%}" : "}}";
    skip_opening(lexer);
    push_since(lexer, is_tag ? TOKEN_TAG_OPEN : TOKEN_PRINT_OPEN, start);
    int64_t braces = 0; // inside a dict, `}}` closes no tag
    for (skip_space(lexer); peek(lexer, 0) != '\0'; skip_space(lexer)) {
        int64_t offset = lexer->at;
        if (braces <= 0 && accept_closing(lexer, closing, is_tag)) {
            TokenKind kind = is_tag ? TOKEN_TAG_CLOSE : TOKEN_PRINT_CLOSE;
            return push(lexer, kind, offset, jinja_string(closing));
        }
        braces += (peek(lexer, 0) == '{') - (peek(lexer, 0) == '}');
        if (!lex_word(lexer)) {
            return false;
        }
    }
    return fail(lexer, start, "this tag is never closed with `%s`", closing);
}

static bool skip_comment(Lexer *lexer) {
    int64_t start = lexer->at;
    skip_opening(lexer);
    for (; peek(lexer, 0) != '\0'; lexer->at++) {
        if (accept_closing(lexer, "#}", true)) {
            return true;
        }
    }
    return fail(lexer, start, "this comment is never closed with `#}`");
}

// Takes `{% name %}` if it comes next.
static bool accept_bare_tag(Lexer *lexer, const char *name, bool trims_line_break) {
    int64_t start = lexer->at;
    if (peek(lexer, 0) == '{' && peek(lexer, 1) == '%') {
        skip_opening(lexer);
        skip_space(lexer);
        bool named = accept(lexer, name);
        skip_space(lexer);
        if (named && accept_closing(lexer, "%}", trims_line_break)) {
            return true;
        }
    }
    lexer->at = start;
    return false;
}

static bool lex_raw(Lexer *lexer, int64_t tag) {
    int64_t start = lexer->at;
    for (int64_t end = start; end < lexer->source.size; end++) {
        lexer->at = end;
        if (accept_bare_tag(lexer, "endraw", true)) {
            int64_t after = lexer->at;
            lexer->at = start;
            lex_text(lexer, end);
            lexer->at = after;
            return true;
        }
    }
    return fail(lexer, tag, "this `raw` is never closed with `endraw`");
}

static int64_t next_opening(const Lexer *lexer) {
    const char *at = lexer->source.bytes + lexer->at;
    while (*at != '\0' && !(at[0] == '{' && (at[1] == '{' || at[1] == '%' || at[1] == '#'))) {
        at++;
    }
    return at - lexer->source.bytes;
}

static bool check_encoding(Lexer *lexer) {
    for (int64_t at = 0; at < lexer->source.size;) {
        int64_t start = at;
        if (jinja_next_character(lexer->source, &at) <= 0) {
            return fail(lexer, start, "this is not UTF-8 text; save the template as UTF-8");
        }
    }
    return true;
}

bool jinja_lex(JinjaTemplate *template, TokenArray *tokens, Error *error) {
    Lexer lexer = {
        .template = template, .source = template->source, .tokens = tokens, .error = error};
    bool ok = check_encoding(&lexer);
    while (ok) {
        lex_text(&lexer, next_opening(&lexer));
        int64_t start = lexer.at;
        if (start == lexer.source.size) {
            break;
        }
        if (peek(&lexer, 1) == '#') {
            ok = skip_comment(&lexer);
        } else if (accept_bare_tag(&lexer, "raw", false)) {
            ok = lex_raw(&lexer, start);
        } else {
            ok = lex_code(&lexer);
        }
    }
    buffer_free(&lexer.literal);
    return ok && push_since(&lexer, TOKEN_END, lexer.at);
}
