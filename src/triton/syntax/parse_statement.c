// The statements that hold blocks.
#include "base/memory.h"
#include "triton/syntax/parser.h"

// From the colon on.
static const AstNode *block(PythonParser *parser) {
    python_expect(parser, ":");
    PythonDraft draft = python_begin(parser);
    if (parser->token->kind != PYTHON_NEWLINE) {
        python_add_simple_statements(parser);
        return python_finish(parser, draft, AST_BLOCK);
    }
    python_take(parser);
    python_expect_kind(parser, PYTHON_INDENT, "an indented block");
    draft = python_begin(parser);
    while (parser->token->kind != PYTHON_DEDENT && parser->token != parser->end) {
        python_add_statements(parser);
    }
    python_take(parser);
    return python_finish(parser, draft, AST_BLOCK);
}

static const AstNode *optional_block(PythonParser *parser, const char *keyword) {
    return python_accept(parser, keyword) ? block(parser)
                                          : python_finish(parser, python_begin(parser), AST_BLOCK);
}

// --- Control ---

static const AstNode *if_statement(PythonParser *parser, PythonDraft draft) {
    python_add(parser, python_named_expression(parser));
    python_add(parser, block(parser));
    PythonDraft otherwise = python_begin(parser);
    if (python_accept(parser, "elif")) {
        python_descend(parser);
        python_add(parser, if_statement(parser, otherwise));
        parser->nesting--;
        python_add(parser, python_finish(parser, otherwise, AST_BLOCK));
    } else {
        python_add(parser, optional_block(parser, "else"));
    }
    return python_finish(parser, draft, AST_IF);
}

static const AstNode *while_statement(PythonParser *parser, PythonDraft draft) {
    python_add(parser, python_named_expression(parser));
    python_add(parser, block(parser));
    python_add(parser, optional_block(parser, "else"));
    return python_finish(parser, draft, AST_WHILE);
}

static const AstNode *for_statement(PythonParser *parser, PythonDraft draft) {
    python_add(parser, python_tuple_of(parser, python_target));
    python_expect(parser, "in");
    python_add(parser, python_expressions(parser));
    python_add(parser, block(parser));
    python_add(parser, optional_block(parser, "else"));
    return python_finish(parser, draft, AST_FOR);
}

static void insert_child(PythonParser *parser, PythonDraft draft, int64_t index,
                         const AstNode *child) {
    python_add(parser, child);
    const AstNode **slot = parser->children.items + draft.first_child + index;
    memmove(slot + 1, slot, (size_t)(&array_last(&parser->children) - slot) * sizeof *slot);
    *slot = child;
}

static const AstNode *handler(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    python_take(parser);
    python_accept(parser, "*");
    python_add(parser, python_sees(parser, ":") ? NULL : python_expressions(parser));
    const char *name = python_accept(parser, "as") ? python_take_name(parser) : NULL;
    python_add(parser, block(parser));
    AstNode *node = python_finish(parser, draft, AST_HANDLER);
    node->text = name;
    return node;
}

static const AstNode *try_statement(PythonParser *parser, PythonDraft draft) {
    python_add(parser, block(parser));
    if (!python_sees(parser, "except") && !python_sees(parser, "finally")) {
        python_reject(parser, "`except` or `finally`");
    }
    while (python_sees(parser, "except")) {
        python_add(parser, handler(parser));
    }
    insert_child(parser, draft, 1, optional_block(parser, "else"));
    insert_child(parser, draft, 2, optional_block(parser, "finally"));
    return python_finish(parser, draft, AST_TRY);
}

// Whether a bracket after `with` holds several items or an `as`, and not just an expression.
static bool sees_bracketed_items(const PythonParser *parser) {
    if (!python_sees(parser, "(")) {
        return false;
    }
    bool has_items = false;
    const PythonToken *token = parser->token + 1;
    for (; token->brackets > 0; token++) {
        if (token->brackets == 1 && python_token_is(parser, token, "for")) {
            return false;
        }
        has_items |= token->brackets == 1 &&
                     (python_token_is(parser, token, "as") || python_token_is(parser, token, ","));
    }
    return has_items && python_token_is(parser, token + 1, ":");
}

static const AstNode *with_statement(PythonParser *parser, PythonDraft draft) {
    bool has_brackets = sees_bracketed_items(parser) && python_accept(parser, "(");
    do {
        PythonDraft item = python_begin(parser);
        const AstNode *value = python_expression(parser);
        python_add(parser, python_accept(parser, "as") ? python_target(parser) : NULL);
        python_add(parser, value);
        python_add(parser, python_finish(parser, item, AST_PAIR));
    } while (python_accept(parser, ",") && !python_sees(parser, ")"));
    if (has_brackets) {
        python_expect(parser, ")");
    }
    insert_child(parser, draft, 0, block(parser));
    return python_finish(parser, draft, AST_WITH);
}

// `match` is a name elsewhere, but no other line that starts with a name ends in a colon.
static bool sees_match(const PythonParser *parser) {
    if (!python_sees(parser, "match")) {
        return false;
    }
    const PythonToken *last = parser->token;
    while (last[1].kind != PYTHON_NEWLINE) {
        last++;
    }
    return python_token_is(parser, last, ":");
}

static void skip_pattern(PythonParser *parser) {
    while (
        parser->token->kind > PYTHON_DEDENT &&
        (parser->token->brackets > 0 || !(python_sees(parser, ":") || python_sees(parser, "if")))) {
        python_take(parser);
    }
    if (python_accept(parser, "if")) {
        python_named_expression(parser);
    }
}

static const AstNode *match_statement(PythonParser *parser, PythonDraft draft) {
    python_tuple_of(parser, python_item);
    python_expect(parser, ":");
    python_take(parser);
    python_expect_kind(parser, PYTHON_INDENT, "an indented block");
    while (python_accept(parser, "case")) {
        skip_pattern(parser);
        python_add(parser, block(parser));
    }
    python_expect_kind(parser, PYTHON_DEDENT, "`case`");
    AstNode *node = python_finish(parser, draft, AST_OTHER);
    node->text = "a `match` statement";
    return node;
}

// --- Definitions ---

static AstNode *parameter(PythonParser *parser, AstOperator passing, bool has_annotations) {
    PythonDraft draft = python_begin(parser);
    const char *name = python_take_name(parser);
    bool may_default = passing != AST_REST && passing != AST_KEYWORD_REST;
    python_add(parser, has_annotations && python_accept(parser, ":") ? python_item(parser) : NULL);
    python_add(parser,
               may_default && python_accept(parser, "=") ? python_expression(parser) : NULL);
    AstNode *node = python_finish(parser, draft, AST_PARAMETER);
    node->text = name;
    node->op = passing;
    return node;
}

static void make_positional_only(PythonParser *parser, PythonDraft draft) {
    for (int64_t i = draft.first_child; i < parser->children.count; i++) {
        ((AstNode *)parser->children.items[i])->op = AST_POSITIONAL_ONLY;
    }
}

const AstNode *python_parameters(PythonParser *parser, bool has_annotations) {
    PythonDraft draft = python_begin(parser);
    const char *closing = has_annotations ? ")" : ":";
    AstOperator ordinary = AST_PLAIN; // how those without stars are passed from here on
    bool has_slash = false;
    bool has_defaults = false;
    for (bool more = true; more && !python_sees(parser, closing);
         more = python_accept(parser, ",")) {
        if (ordinary == AST_PLAIN && !has_slash && python_accept(parser, "/")) {
            has_slash = true;
            make_positional_only(parser, draft);
            continue;
        }
        AstOperator passing = python_accept(parser, "**") ? AST_KEYWORD_REST : ordinary;
        if (passing == AST_PLAIN && python_accept(parser, "*")) {
            passing = AST_REST;
            ordinary = AST_KEYWORD_ONLY;
            if (python_sees(parser, ",")) {
                continue;
            }
        }
        const AstNode *next = parameter(parser, passing, has_annotations);
        python_claim_name(parser, draft, next);
        if (passing == AST_PLAIN && has_defaults && next->children[1] == NULL) {
            python_fail(parser, next->place, "`%s` needs a default, as one before it has one",
                        next->text);
        }
        has_defaults |= next->children[1] != NULL;
        python_add(parser, next);
        if (passing == AST_KEYWORD_REST) {
            python_accept(parser, ",");
            break;
        }
    }
    return python_finish(parser, draft, AST_PARAMETERS);
}

// The name of a function or class. Type parameters after it are skipped.
static const char *defined_name(PythonParser *parser) {
    const char *name = python_take_name(parser);
    if (python_accept(parser, "[")) {
        while (parser->token->brackets > 0) {
            python_take(parser);
        }
        python_take(parser);
    }
    return name;
}

static const AstNode *function_definition(PythonParser *parser, PythonDraft draft,
                                          const AstNode *decorators) {
    const char *name = defined_name(parser);
    python_expect(parser, "(");
    python_add(parser, python_parameters(parser, true));
    python_expect(parser, ")");
    const AstNode *returns = python_accept(parser, "->") ? python_expression(parser) : NULL;
    python_add(parser, block(parser));
    python_add(parser, decorators);
    python_add(parser, returns);
    AstNode *node = python_finish(parser, draft, AST_FUNCTION);
    node->text = name;
    return node;
}

static const AstNode *class_definition(PythonParser *parser, PythonDraft draft,
                                       const AstNode *decorators) {
    const char *name = defined_name(parser);
    PythonDraft bases = python_begin(parser);
    if (python_sees(parser, "(")) {
        python_add_arguments(parser);
    }
    python_add(parser, python_finish(parser, bases, AST_LIST));
    python_add(parser, block(parser));
    python_add(parser, decorators);
    AstNode *node = python_finish(parser, draft, AST_CLASS);
    node->text = name;
    return node;
}

static const AstNode *definition(PythonParser *parser) {
    PythonDraft list = python_begin(parser);
    while (python_accept(parser, "@")) {
        python_add(parser, python_named_expression(parser));
        python_expect_kind(parser, PYTHON_NEWLINE, "the end of the line");
    }
    const AstNode *decorators = python_finish(parser, list, AST_LIST);
    PythonDraft draft = python_begin(parser);
    if (python_accept(parser, "class")) {
        return class_definition(parser, draft, decorators);
    }
    bool is_async = python_accept(parser, "async");
    python_expect(parser, "def");
    const AstNode *node = function_definition(parser, draft, decorators);
    return is_async ? python_finish_other(parser, draft, "`async`") : node;
}

// --- Any statement ---

static const struct {
    const char *keyword;
    const AstNode *(*rule)(PythonParser *parser, PythonDraft draft);
} CONTROLS[] = {
    {"if", if_statement},     {"for", for_statement}, {"while", while_statement},
    {"with", with_statement}, {"try", try_statement},
};

// NULL if none comes next.
static const AstNode *compound_statement(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    bool is_async = python_sees(parser, "async");
    if (python_sees(parser, "@") || python_sees(parser, "class") ||
        python_token_is(parser, parser->token + is_async, "def")) {
        return definition(parser);
    }
    for (int64_t i = 0; i < COUNT_OF(CONTROLS); i++) {
        if (python_token_is(parser, parser->token + is_async, CONTROLS[i].keyword)) {
            parser->token += 1 + is_async;
            const AstNode *node = CONTROLS[i].rule(parser, draft);
            return is_async ? python_finish_other(parser, draft, "`async`") : node;
        }
    }
    return sees_match(parser) && python_accept(parser, "match") ? match_statement(parser, draft)
                                                                : NULL;
}

void python_add_statements(PythonParser *parser) {
    python_descend(parser);
    if (parser->token->kind == PYTHON_INDENT) {
        python_fail(parser, python_place(parser), "this line is indented, but starts no block");
    }
    const AstNode *compound = compound_statement(parser);
    if (compound != NULL) {
        python_add(parser, compound);
    } else {
        python_add_simple_statements(parser);
    }
    parser->nesting--;
}
