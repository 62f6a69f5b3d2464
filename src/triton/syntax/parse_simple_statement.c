// The statements that hold no block.
#include "base/memory.h"
#include "triton/syntax/parser.h"

static bool ends_statement(const PythonParser *parser) {
    return parser->token->kind == PYTHON_NEWLINE || parser->token == parser->end ||
           python_sees(parser, ";");
}

// --- Imports ---

static const char *dotted_name(PythonParser *parser) {
    Buffer name = {0};
    do {
        buffer_format(&name, "%s%s", name.size > 0 ? "." : "", python_take_name(parser));
    } while (python_accept(parser, "."));
    return excerpt_keep(parser->arena, &name).bytes;
}

static const AstNode *alias(PythonParser *parser, const char *(*read_name)(PythonParser *)) {
    PythonDraft draft = python_begin(parser);
    const char *name = read_name(parser);
    AstNode *renamed = NULL;
    if (python_accept(parser, "as")) {
        renamed = python_finish(parser, python_begin(parser), AST_NAME);
        renamed->text = python_take_name(parser);
    }
    python_add(parser, renamed);
    AstNode *node = python_finish(parser, draft, AST_ALIAS);
    node->text = name;
    return node;
}

static const char *star(PythonParser *parser) {
    python_take(parser);
    return "*";
}

static const AstNode *import_modules(PythonParser *parser, PythonDraft draft) {
    do {
        python_add(parser, alias(parser, dotted_name));
    } while (python_accept(parser, ","));
    return python_finish(parser, draft, AST_IMPORT);
}

static const AstNode *import_members(PythonParser *parser, PythonDraft draft) {
    Buffer module = {0};
    while (python_sees(parser, ".") || python_sees(parser, "...")) {
        buffer_append(&module, "...", python_take(parser)->size);
    }
    if (module.size == 0 || !python_sees(parser, "import")) {
        buffer_append_string(&module, dotted_name(parser));
    }
    python_expect(parser, "import");
    if (python_sees(parser, "*")) {
        python_add(parser, alias(parser, star));
    } else {
        bool has_brackets = python_accept(parser, "(");
        do {
            python_add(parser, alias(parser, python_take_name));
        } while (python_accept(parser, ",") && !python_sees(parser, ")"));
        if (has_brackets) {
            python_expect(parser, ")");
        }
    }
    AstNode *node = python_finish(parser, draft, AST_IMPORT);
    node->text = excerpt_keep(parser->arena, &module).bytes;
    return node;
}

// --- Assignments ---

static void add_single_target(PythonParser *parser, const AstNode *target) {
    if (target->kind == AST_TUPLE || target->kind == AST_LIST) {
        python_fail(parser, target->place, "this kind of assignment takes a single target");
    }
    python_check_target(parser, target);
    python_add(parser, target);
}

static const AstNode *assignment_or_expression(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    const AstNode *first = python_expressions(parser);
    if (python_accept(parser, ":")) {
        add_single_target(parser, first);
        python_add(parser, python_expression(parser));
        python_add(parser, python_accept(parser, "=") ? python_expressions(parser) : NULL);
        return python_finish(parser, draft, AST_ANNOTATED);
    }
    PythonDraft augmented = python_begin(parser);
    AstOperator op = python_accept_operator(parser, AST_ADD, AST_BIT_XOR, "=");
    if (op != AST_PLAIN) {
        add_single_target(parser, first);
        python_add(parser, python_expressions(parser));
        AstNode *node = python_finish(parser, augmented, AST_AUGMENTED);
        node->op = op;
        return node;
    }
    AstKind kind = python_sees(parser, "=") ? AST_ASSIGN : AST_EXPRESSION;
    python_add(parser, first);
    while (python_accept(parser, "=")) {
        python_check_target(parser, array_last(&parser->children));
        python_add(parser, python_expressions(parser));
    }
    return python_finish(parser, draft, kind);
}

// --- The rest ---

static const AstNode *return_statement(PythonParser *parser, PythonDraft draft) {
    python_add(parser, ends_statement(parser) ? NULL : python_expressions(parser));
    return python_finish(parser, draft, AST_RETURN);
}

static const AstNode *assert_statement(PythonParser *parser, PythonDraft draft) {
    python_add(parser, python_expression(parser));
    python_add(parser, python_accept(parser, ",") ? python_expression(parser) : NULL);
    return python_finish(parser, draft, AST_ASSERT);
}

static const AstNode *delete_statement(PythonParser *parser, PythonDraft draft) {
    do {
        python_add(parser, python_target(parser));
    } while (python_accept(parser, ",") && !ends_statement(parser));
    return python_finish(parser, draft, AST_DELETE);
}

static const AstNode *skipped(PythonParser *parser, PythonDraft draft, const char *description) {
    while (!ends_statement(parser)) {
        python_take(parser);
    }
    return python_finish_other(parser, draft, description);
}

// The statements that start with a keyword. Each has a rule, or is skipped, or is the keyword
// alone.
static const struct {
    const char *keyword;
    const AstNode *(*rule)(PythonParser *parser, PythonDraft draft);
    const char *skipped_as;
    AstKind kind;
} STATEMENTS[] = {
    {"return", return_statement},
    {"assert", assert_statement},
    {"del", delete_statement},
    {"import", import_modules},
    {"from", import_members},
    {"raise", .skipped_as = "`raise`"},
    {"global", .skipped_as = "`global`"},
    {"nonlocal", .skipped_as = "`nonlocal`"},
    {"pass", .kind = AST_PASS},
    {"break", .kind = AST_BREAK},
    {"continue", .kind = AST_CONTINUE},
};

static const AstNode *simple_statement(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    if (python_sees(parser, "type") && parser->token[1].kind == PYTHON_NAME) {
        return skipped(parser, draft, "a `type` statement");
    }
    for (int64_t i = 0; i < COUNT_OF(STATEMENTS); i++) {
        if (!python_accept(parser, STATEMENTS[i].keyword)) {
            continue;
        }
        if (STATEMENTS[i].rule != NULL) {
            return STATEMENTS[i].rule(parser, draft);
        }
        return STATEMENTS[i].skipped_as != NULL ? skipped(parser, draft, STATEMENTS[i].skipped_as)
                                                : python_finish(parser, draft, STATEMENTS[i].kind);
    }
    return assignment_or_expression(parser);
}

void python_add_simple_statements(PythonParser *parser) {
    do {
        python_add(parser, simple_statement(parser));
    } while (python_accept(parser, ";") && parser->token->kind != PYTHON_NEWLINE);
    python_expect_kind(parser, PYTHON_NEWLINE, "the end of the line");
}
