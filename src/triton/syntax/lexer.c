#include "triton/syntax/lexer.h"

#include <utf8proc.h>

#include "base/memory.h"
#include "base/prefix.h"
#include "triton/syntax/literal.h"

// Python wants lines to nest in the same way whether a tab is 8 columns wide or 1.
typedef struct {
    int32_t columns;
    int32_t characters;
} Indentation;

typedef struct {
    const SourceFile *file;
    const char *at;
    int32_t line;
    PythonTokens *tokens;
    ARRAY(Indentation) indents;  // the first is that of the whole text
    ARRAY(SourcePlace) brackets; // those that are open
    Error *error;
} Lexer;

static const char *const KEYWORDS[] = {
    "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
    "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
    "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
    "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield",
};

// The longest first.
static const char *const LONG_SYMBOLS[] = {
    "**=", "//=", "<<=", ">>=", "...", "**", "//", "<<", ">>", "<=", ">=", "==",
    "!=",  "->",  ":=",  "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^=", "@=",
};
static const char SHORT_SYMBOLS[] = "+-*/%@&|^~<>=.,:;";
static const char OPENING[] = "([{";
static const char CLOSING[] = ")]}";

static SourcePlace here(const Lexer *lexer) {
    return (SourcePlace){lexer->file, lexer->line, (int32_t)(lexer->at - lexer->file->text)};
}

static void advance(Lexer *lexer, const char *end) {
    for (; lexer->at < end; lexer->at++) {
        lexer->line += *lexer->at == '\n';
    }
}

static bool add_token(Lexer *lexer, PythonTokenKind kind, const char *end) {
    array_push(lexer->tokens,
               (PythonToken){kind, lexer->line, here(lexer).offset, (int32_t)(end - lexer->at),
                             (int32_t)lexer->brackets.count});
    advance(lexer, end);
    return true;
}

// --- Indentation ---

static bool continues_line(const char *at) {
    return at[0] == '\\' && at[1] == '\n' && at[2] != '\0';
}

static Indentation skip_indentation(Lexer *lexer) {
    Indentation found = {0};
    bool is_settled = false; // by a backslash, after which nothing counts
    for (;; advance(lexer, lexer->at + 1)) {
        char byte = *lexer->at;
        if (continues_line(lexer->at)) {
            is_settled = found.columns > 0;
            lexer->at++;
        } else if (byte != ' ' && byte != '\t' && byte != '\f') {
            return found;
        } else if (byte == '\f' && !is_settled) {
            found = (Indentation){0};
        } else if (!is_settled) {
            found.columns += byte == '\t' ? 8 - found.columns % 8 : 1;
            found.characters++;
        }
    }
}

static bool set_indentation(Lexer *lexer, Indentation found) {
    if (lexer->indents.count == 0) {
        array_push(&lexer->indents, found);
    }
    while (lexer->indents.count > 1 && found.columns < array_last(&lexer->indents).columns) {
        lexer->indents.count--;
        add_token(lexer, PYTHON_DEDENT, lexer->at);
    }
    Indentation outer = array_last(&lexer->indents);
    bool is_deeper = found.columns > outer.columns;
    if (found.columns < outer.columns ||
        (is_deeper && array_last(lexer->tokens).kind == PYTHON_DEDENT)) {
        return place_fail(lexer->error, here(lexer), "this indentation matches no outer block's");
    }
    if (is_deeper ? found.characters <= outer.characters : found.characters != outer.characters) {
        return place_fail(lexer->error, here(lexer), "the indentation mixes tabs and spaces");
    }
    if (is_deeper) {
        array_push(&lexer->indents, found);
        add_token(lexer, PYTHON_INDENT, lexer->at);
    }
    return true;
}

// --- Tokens ---

// The size of the character, or 0 if it cannot stand at that point of a name.
static int64_t name_character(const char *at, bool is_first) {
    if ((uint8_t)*at < 0x80) {
        return *at == '_' || (is_first ? isalpha(*at) : isalnum(*at));
    }
    int32_t code = 0;
    int64_t size = utf8proc_iterate((const uint8_t *)at, -1, &code);
    utf8proc_category_t category = utf8proc_category(code);
    bool may_start = (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) ||
                     category == UTF8PROC_CATEGORY_NL;
    bool may_follow = category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC ||
                      category == UTF8PROC_CATEGORY_ND || category == UTF8PROC_CATEGORY_PC;
    return may_start || (may_follow && !is_first) ? size : 0;
}

static Excerpt word_at(const char *at) {
    Excerpt word = {at, 0};
    for (int64_t size = 1; size > 0; word.size += size) {
        size = name_character(at + word.size, false);
    }
    return word;
}

static bool is_keyword(Excerpt word) {
    for (int64_t i = 0; i < COUNT_OF(KEYWORDS); i++) {
        if (excerpt_equals(word, excerpt_of(KEYWORDS[i]))) {
            return true;
        }
    }
    return false;
}

static bool read_number(Lexer *lexer) {
    const char *end = literal_skip_number(lexer->at);
    // `1if x else 2` is valid.
    if (end == NULL || (word_at(end).size > 0 && !is_keyword(word_at(end)))) {
        return place_fail(lexer->error, here(lexer), "this is not a valid number");
    }
    return add_token(lexer, PYTHON_NUMBER, end);
}

static bool read_string(Lexer *lexer) {
    const char *end = literal_skip_string(lexer->at);
    if (end == NULL) {
        return place_fail(lexer->error, here(lexer), "this string is never closed");
    }
    return add_token(lexer, PYTHON_STRING, end);
}

static bool close_bracket(Lexer *lexer) {
    char closing = *lexer->at;
    if (lexer->brackets.count == 0) {
        return place_fail(lexer->error, here(lexer), "this `%c` closes nothing", closing);
    }
    SourcePlace open = lexer->brackets.items[--lexer->brackets.count];
    char opening = lexer->file->text[open.offset];
    if (strchr(OPENING, opening) - OPENING != strchr(CLOSING, closing) - CLOSING) {
        return place_fail(lexer->error, here(lexer), "this `%c` does not match the `%c` of line %d",
                          closing, opening, open.line);
    }
    return add_token(lexer, PYTHON_SYMBOL, lexer->at + 1);
}

static bool read_symbol(Lexer *lexer) {
    SourcePlace place = here(lexer);
    if (strchr(OPENING, *lexer->at) != NULL) {
        add_token(lexer, PYTHON_SYMBOL, lexer->at + 1);
        array_push(&lexer->brackets, place);
        return true;
    }
    if (strchr(CLOSING, *lexer->at) != NULL) {
        return close_bracket(lexer);
    }
    for (int64_t i = 0; i < COUNT_OF(LONG_SYMBOLS); i++) {
        if (has_prefix(lexer->at, LONG_SYMBOLS[i])) {
            return add_token(lexer, PYTHON_SYMBOL, lexer->at + strlen(LONG_SYMBOLS[i]));
        }
    }
    if (strchr(SHORT_SYMBOLS, *lexer->at) != NULL) {
        return add_token(lexer, PYTHON_SYMBOL, lexer->at + 1);
    }
    if (*lexer->at == '\\') {
        return place_fail(lexer->error, place, "a backslash must end its line, and another follow");
    }
    int32_t code = 0;
    utf8proc_iterate((const uint8_t *)lexer->at, -1, &code);
    return place_fail(lexer->error, place, "this character, U+%04X, has no meaning in Python",
                      code);
}

static bool read_token(Lexer *lexer) {
    StringForm form;
    if (literal_starts_string(lexer->at, &form)) {
        return read_string(lexer);
    }
    if (literal_starts_number(lexer->at)) {
        return read_number(lexer);
    }
    if (name_character(lexer->at, true) == 0) {
        return read_symbol(lexer);
    }
    Excerpt word = word_at(lexer->at);
    return add_token(lexer, is_keyword(word) ? PYTHON_KEYWORD : PYTHON_NAME, lexer->at + word.size);
}

// --- Lines ---

static bool read_logical_line(Lexer *lexer) {
    while (*lexer->at != '\n' || lexer->brackets.count > 0) {
        if (*lexer->at == '\0') {
            return place_fail(lexer->error, array_last(&lexer->brackets),
                              "this bracket is never closed");
        }
        if (*lexer->at == '#') {
            lexer->at = strchr(lexer->at, '\n');
        } else if (continues_line(lexer->at)) {
            advance(lexer, lexer->at + 2);
        } else if (strchr(" \t\f\n", *lexer->at) != NULL) {
            advance(lexer, lexer->at + 1);
        } else if (!read_token(lexer)) {
            return false;
        }
    }
    return add_token(lexer, PYTHON_NEWLINE, lexer->at + 1);
}

static bool read_lines(Lexer *lexer) {
    while (*lexer->at != '\0') {
        Indentation indentation = skip_indentation(lexer);
        if (*lexer->at == '#' || *lexer->at == '\n') {
            advance(lexer, strchr(lexer->at, '\n') + 1);
        } else if (!set_indentation(lexer, indentation) || !read_logical_line(lexer)) {
            return false;
        }
    }
    // What is missing at the end is shown at the end of the last line.
    lexer->at--;
    lexer->line--;
    for (int64_t level = 1; level < lexer->indents.count; level++) {
        add_token(lexer, PYTHON_DEDENT, lexer->at);
    }
    return add_token(lexer, PYTHON_END, lexer->at);
}

bool python_tokenize(const SourceFile *file, int32_t first_line, PythonTokens *tokens,
                     Error *error) {
    Lexer lexer = {file, file->text, first_line, tokens, .error = error};
    bool ok = read_lines(&lexer);
    array_free(&lexer.indents);
    array_free(&lexer.brackets);
    return ok;
}
