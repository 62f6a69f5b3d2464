#include "triton/syntax/parser.h"

#include <utf8proc.h>

#include "base/utf8.h"
#include "triton/syntax/parse.h"

// --- Tokens ---

void python_fail(PythonParser *parser, SourcePlace place, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    place_record_list(parser->error, place, format, arguments);
    va_end(arguments);
    parser->token = parser->end;
}

void python_reject(PythonParser *parser, const char *wanted) {
    static const char *const UNQUOTED[PYTHON_STRING + 1] = {
        [PYTHON_END] = "the end of the text",   [PYTHON_NEWLINE] = "the end of the line",
        [PYTHON_INDENT] = "deeper indentation", [PYTHON_DEDENT] = "the end of the block",
        [PYTHON_STRING] = "a string",
    };
    const char *found = UNQUOTED[parser->token->kind];
    if (found == NULL) {
        Excerpt text = python_token_text(parser, parser->token);
        found = arena_format(parser->arena, "`%.*s`", (int)text.size, text.bytes);
    }
    python_fail(parser, python_place(parser), "expected %s, found %s", wanted, found);
}

SourcePlace python_place(const PythonParser *parser) {
    return (SourcePlace){parser->file, parser->token->line, parser->token->offset};
}

Excerpt python_token_text(const PythonParser *parser, const PythonToken *token) {
    return (Excerpt){parser->file->text + token->offset, token->size};
}

bool python_token_is(const PythonParser *parser, const PythonToken *token, const char *text) {
    return parser->file->text[token->offset] == text[0] &&
           excerpt_equals(python_token_text(parser, token), excerpt_of(text));
}

bool python_sees(const PythonParser *parser, const char *text) {
    return python_token_is(parser, parser->token, text);
}

bool python_accept(PythonParser *parser, const char *text) {
    bool is_there = python_sees(parser, text);
    parser->token += is_there;
    return is_there;
}

void python_expect(PythonParser *parser, const char *text) {
    if (!python_accept(parser, text)) {
        python_reject(parser, arena_format(parser->arena, "`%s`", text));
    }
}

void python_expect_kind(PythonParser *parser, PythonTokenKind kind, const char *wanted) {
    if (parser->token->kind != kind) {
        python_reject(parser, wanted);
    }
    python_take(parser);
}

const PythonToken *python_take(PythonParser *parser) {
    return parser->token == parser->end ? parser->token : parser->token++;
}

const char *python_take_name(PythonParser *parser) {
    if (parser->token->kind != PYTHON_NAME) {
        python_reject(parser, "a name");
        return "";
    }
    Excerpt text = python_token_text(parser, python_take(parser));
    const char *name = arena_copy(parser->arena, text.bytes, text.size);
    if (utf8_skip_ascii(text.bytes, 0, text.size) < text.size) {
        // Python compares names in this form.
        char *normal = (char *)utf8proc_NFKC((const uint8_t *)name);
        name = normal != NULL ? arena_string(parser->arena, normal) : name;
        free(normal);
    }
    return name;
}

AstOperator python_accept_operator(PythonParser *parser, AstOperator first, AstOperator last,
                                   const char *suffix) {
    Excerpt text = python_token_text(parser, parser->token);
    for (AstOperator op = first; op <= last; op++) {
        const char *spelling = ast_operator_text(op);
        if (excerpt_starts_with(text, spelling) &&
            excerpt_equals(excerpt_from(text, (int64_t)strlen(spelling)), excerpt_of(suffix))) {
            python_take(parser);
            return op;
        }
    }
    return AST_PLAIN;
}

static void fail_too_deep(PythonParser *parser, SourcePlace place) {
    python_fail(parser, place, "this is nested deeper than the limit of %d levels", AST_MAX_DEPTH);
}

void python_descend(PythonParser *parser) {
    if (++parser->nesting > AST_MAX_DEPTH) {
        fail_too_deep(parser, python_place(parser));
    }
}

// --- Nodes ---

PythonDraft python_begin(const PythonParser *parser) {
    return (PythonDraft){python_place(parser), parser->children.count};
}

void python_add(PythonParser *parser, const AstNode *child) {
    array_push(&parser->children, child);
}

AstNode *python_finish(PythonParser *parser, PythonDraft draft, AstKind kind) {
    int32_t count = (int32_t)(parser->children.count - draft.first_child);
    AstNode *node = arena_allocate(parser->arena, 1, sizeof *node + count * sizeof(AstNode *));
    *node = (AstNode){.kind = kind, .count = count, .depth = 1, .place = draft.place};
    SourcePlace deepest = draft.place;
    for (int32_t i = 0; i < count; i++) {
        const AstNode *child = parser->children.items[draft.first_child + i];
        node->children[i] = child;
        if (child != NULL && child->depth >= node->depth) {
            node->depth = child->depth + 1;
            deepest = child->place;
        }
    }
    parser->children.count = draft.first_child;
    if (node->depth > AST_MAX_DEPTH) {
        fail_too_deep(parser, deepest);
    }
    return node;
}

AstNode *python_finish_other(PythonParser *parser, PythonDraft draft, const char *description) {
    parser->children.count = draft.first_child;
    AstNode *node = python_finish(parser, draft, AST_OTHER);
    node->text = description;
    return node;
}

void python_claim_name(PythonParser *parser, PythonDraft draft, const AstNode *named) {
    Buffer key = {0};
    buffer_format(&key, "%d %s", draft.place.offset, named->text);
    if (map_get(&parser->names, key.bytes, key.size, false)) {
        python_fail(parser, named->place, "`%s` is given twice", named->text);
    }
    map_put(&parser->names, key.bytes, key.size, true);
    buffer_free(&key);
}

// --- Whole texts ---

// Drops a byte order mark, and ends every line with a line feed alone. Sets `size`.
static const char *copy_lines(Excerpt text, Arena *arena, int64_t *size) {
    text = excerpt_from(text, excerpt_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0);
    char *copy = ARENA_ARRAY(arena, char, text.size + 2);
    *size = 0;
    for (int64_t i = 0; i < text.size; i++) {
        if (text.bytes[i] != '\r' || excerpt_at(text, i + 1) != '\n') {
            copy[(*size)++] = text.bytes[i] == '\r' ? '\n' : text.bytes[i];
        }
    }
    if (*size == 0 || copy[*size - 1] != '\n') {
        copy[(*size)++] = '\n';
    }
    return copy;
}

static const SourceFile *read_source(const PythonSource *source, Arena *arena, Error *error) {
    if (source->text.size > (int64_t)PYTHON_MAX_MEBIBYTES << 20) {
        error_record(error, ERROR_INPUT, "%s: the source is larger than the limit of %d MiB",
                     source->path, PYTHON_MAX_MEBIBYTES);
        return NULL;
    }
    int64_t size = 0;
    SourceFile *file = ARENA_NEW(arena, SourceFile);
    *file = (SourceFile){arena_string(arena, source->path), copy_lines(source->text, arena, &size)};
    int64_t valid = utf8_valid_size(file->text, (int64_t)strlen(file->text));
    if (valid == size) {
        return file;
    }
    SourcePlace place = {file, source->first_line, (int32_t)valid};
    for (int64_t i = 0; i < valid; i++) {
        place.line += file->text[i] == '\n';
    }
    place_record(error, place, "%s; Python source must be text in UTF-8",
                 file->text[valid] == '\0' ? "here is a zero byte" : "this byte is not valid");
    return NULL;
}

static const AstNode *parse_with(PythonRule *rule, const PythonSource *source, Arena *arena,
                                 Error *error) {
    const SourceFile *file = read_source(source, arena, error);
    PythonTokens tokens = {0};
    const AstNode *tree = NULL;
    if (file != NULL && python_tokenize(file, source->first_line, &tokens, error)) {
        PythonParser parser = {file, tokens.items, &array_last(&tokens), .arena = arena,
                               .error = error};
        tree = rule(&parser);
        array_free(&parser.children);
        map_free(&parser.names);
    }
    array_free(&tokens);
    return error_failed(error) ? NULL : tree;
}

static const AstNode *all_statements(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    while (parser->token != parser->end) {
        python_add_statements(parser);
    }
    return python_finish(parser, draft, AST_BLOCK);
}

static const AstNode *only_expression(PythonParser *parser) {
    const AstNode *expression = python_expressions(parser);
    parser->token += parser->token->kind == PYTHON_NEWLINE;
    if (parser->token != parser->end) {
        python_reject(parser, "the end of the expression");
    }
    return expression;
}

const AstNode *python_parse(const PythonSource *source, Arena *arena, Error *error) {
    return parse_with(all_statements, source, arena, error);
}

const AstNode *python_parse_expression(const PythonSource *source, Arena *arena, Error *error) {
    return parse_with(only_expression, source, arena, error);
}
