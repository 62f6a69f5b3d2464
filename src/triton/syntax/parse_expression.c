// Operators, lambdas, tuples and targets.
#include "base/memory.h"
#include "triton/syntax/parser.h"

// Of the binary operators that group from the left. A higher one binds more tightly.
static const int PRECEDENCES[AST_OPERATOR_COUNT] = {
    [AST_BIT_OR] = 1,      [AST_BIT_XOR] = 2, [AST_BIT_AND] = 3,      [AST_SHIFT_LEFT] = 4,
    [AST_SHIFT_RIGHT] = 4, [AST_ADD] = 5,     [AST_SUBTRACT] = 5,     [AST_MULTIPLY] = 6,
    [AST_MATMUL] = 6,      [AST_DIVIDE] = 6,  [AST_FLOOR_DIVIDE] = 6, [AST_MODULO] = 6,
};

static const AstNode *finish_operation(PythonParser *parser, PythonDraft draft, AstKind kind,
                                       AstOperator op) {
    AstNode *node = python_finish(parser, draft, kind);
    node->op = op;
    return node;
}

// A draft of one child is that child.
static const AstNode *finish_several(PythonParser *parser, PythonDraft draft, AstKind kind,
                                     AstOperator op) {
    if (parser->children.count == draft.first_child + 1) {
        return parser->children.items[--parser->children.count];
    }
    return finish_operation(parser, draft, kind, op);
}

static void add_nested(PythonParser *parser, PythonRule *rule) {
    python_descend(parser);
    python_add(parser, rule(parser));
    parser->nesting--;
}

static const AstNode *awaited(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    bool is_awaited = python_accept(parser, "await");
    const AstNode *value = python_primary(parser);
    return is_awaited ? python_finish_other(parser, draft, "`await`") : value;
}

// Signs and powers: `-a ** -b` is `-(a ** (-b))`.
static const AstNode *factor(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    AstOperator sign = python_accept_operator(parser, AST_PLUS, AST_INVERT, "");
    if (sign != AST_PLAIN) {
        add_nested(parser, factor);
        return finish_operation(parser, draft, AST_UNARY, sign);
    }
    const AstNode *base = awaited(parser);
    draft = python_begin(parser);
    if (!python_accept(parser, "**")) {
        return base;
    }
    python_add(parser, base);
    add_nested(parser, factor);
    return finish_operation(parser, draft, AST_BINARY, AST_POWER);
}

static const AstNode *binary_above(PythonParser *parser, int precedence) {
    const AstNode *left = factor(parser);
    for (;;) {
        const PythonToken *token = parser->token;
        PythonDraft draft = python_begin(parser);
        AstOperator op = python_accept_operator(parser, AST_ADD, AST_BIT_XOR, "");
        if (PRECEDENCES[op] <= precedence) {
            parser->token = token;
            return left;
        }
        python_add(parser, left);
        python_add(parser, binary_above(parser, PRECEDENCES[op]));
        left = finish_operation(parser, draft, AST_BINARY, op);
    }
}

static AstOperator accept_comparison(PythonParser *parser) {
    if (python_accept(parser, "not")) {
        python_expect(parser, "in");
        return AST_NOT_IN;
    }
    AstOperator op = python_accept_operator(parser, AST_EQUAL, AST_IN, "");
    return op == AST_IS && python_accept(parser, "not") ? AST_IS_NOT : op;
}

static const AstNode *comparison(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    python_add(parser, binary_above(parser, 0));
    for (;;) {
        PythonDraft link = python_begin(parser);
        AstOperator op = accept_comparison(parser);
        if (op == AST_PLAIN) {
            return finish_several(parser, draft, AST_COMPARE, AST_PLAIN);
        }
        python_add(parser, binary_above(parser, 0));
        python_add(parser, finish_operation(parser, link, AST_COMPARAND, op));
    }
}

static const AstNode *negation(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    if (!python_accept(parser, "not")) {
        return comparison(parser);
    }
    add_nested(parser, negation);
    return finish_operation(parser, draft, AST_UNARY, AST_NOT);
}

static const AstNode *logical(PythonParser *parser, AstOperator op, PythonRule *operand) {
    PythonDraft draft = python_begin(parser);
    do {
        python_add(parser, operand(parser));
    } while (python_accept(parser, ast_operator_text(op)));
    return finish_several(parser, draft, AST_LOGICAL, op);
}

static const AstNode *conjunction(PythonParser *parser) {
    return logical(parser, AST_AND, negation);
}

const AstNode *python_disjunction(PythonParser *parser) {
    return logical(parser, AST_OR, conjunction);
}

static const AstNode *lambda_parameters(PythonParser *parser) {
    return python_parameters(parser, false);
}

const AstNode *python_expression(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    if (python_accept(parser, "lambda")) {
        add_nested(parser, lambda_parameters);
        python_expect(parser, ":");
        add_nested(parser, python_expression);
        return python_finish(parser, draft, AST_LAMBDA);
    }
    const AstNode *value = python_disjunction(parser);
    if (!python_accept(parser, "if")) {
        return value;
    }
    python_add(parser, python_disjunction(parser));
    python_add(parser, value);
    python_expect(parser, "else");
    add_nested(parser, python_expression);
    return python_finish(parser, draft, AST_CONDITIONAL);
}

const AstNode *python_named_expression(PythonParser *parser) {
    if (parser->token->kind != PYTHON_NAME || !python_token_is(parser, parser->token + 1, ":=")) {
        return python_expression(parser);
    }
    PythonDraft draft = python_begin(parser);
    python_add(parser, python_primary(parser));
    python_take(parser);
    python_add(parser, python_expression(parser));
    return python_finish(parser, draft, AST_NAMED);
}

static const AstNode *starred_or(PythonParser *parser, PythonRule *rule) {
    PythonDraft draft = python_begin(parser);
    if (!python_accept(parser, "*")) {
        return rule(parser);
    }
    python_add(parser, rule(parser));
    return python_finish(parser, draft, AST_STARRED);
}

const AstNode *python_item(PythonParser *parser) {
    return starred_or(parser, python_named_expression);
}

bool python_sees_expression(const PythonParser *parser) {
    static const char *const STARTS[] = {"(",   "[",   "{",    "-",    "+",     "~",      "*",
                                         "...", "not", "None", "True", "False", "lambda", "await"};
    PythonTokenKind kind = parser->token->kind;
    bool starts = kind == PYTHON_NAME || kind == PYTHON_NUMBER || kind == PYTHON_STRING;
    for (int64_t i = 0; i < COUNT_OF(STARTS) && !starts; i++) {
        starts = python_sees(parser, STARTS[i]);
    }
    return starts;
}

const AstNode *python_tuple_of(PythonParser *parser, PythonRule *rule) {
    PythonDraft draft = python_begin(parser);
    const AstNode *first = rule(parser);
    if (!python_sees(parser, ",")) {
        if (first->kind == AST_STARRED) {
            python_fail(parser, first->place, "a starred expression cannot stand alone");
        }
        return first;
    }
    python_add(parser, first);
    while (python_accept(parser, ",") && python_sees_expression(parser)) {
        python_add(parser, rule(parser));
    }
    return python_finish(parser, draft, AST_TUPLE);
}

static const AstNode *unnamed_item(PythonParser *parser) {
    return starred_or(parser, python_expression);
}

const AstNode *python_expressions(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    if (!python_accept(parser, "yield")) {
        return python_tuple_of(parser, unnamed_item);
    }
    if (python_accept(parser, "from") || python_sees_expression(parser)) {
        python_tuple_of(parser, unnamed_item);
    }
    return python_finish_other(parser, draft, "`yield`");
}

void python_check_target(PythonParser *parser, const AstNode *target) {
    AstKind kind = target->kind;
    if (kind == AST_TUPLE || kind == AST_LIST || kind == AST_STARRED) {
        for (int32_t i = 0; i < target->count; i++) {
            python_check_target(parser, target->children[i]);
        }
    } else if (kind != AST_NAME && kind != AST_ATTRIBUTE && kind != AST_SUBSCRIPT) {
        python_fail(parser, target->place, "%s cannot be assigned to", ast_describe(target));
    }
}

const AstNode *python_target(PythonParser *parser) {
    const AstNode *target = starred_or(parser, python_primary);
    python_check_target(parser, target);
    return target;
}
