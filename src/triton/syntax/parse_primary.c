// Literals, displays, comprehensions, calls and subscripts.
#include "triton/syntax/literal.h"
#include "triton/syntax/parser.h"

// --- Literals ---

static const AstNode *strings(PythonParser *parser) {
    AstNode *node = python_finish(parser, python_begin(parser), AST_STRING);
    Buffer value = {0};
    const char *other = NULL;
    while (parser->token->kind == PYTHON_STRING) {
        SourcePlace place = python_place(parser);
        Excerpt text = python_token_text(parser, python_take(parser));
        StringForm form = {0};
        literal_starts_string(text.bytes, &form);
        StringOutcome outcome = literal_read_string(text, &value);
        if (outcome == STRING_BAD_ESCAPE) {
            python_fail(parser, place, "this string has a malformed \\x, \\u, \\U or \\N escape");
        } else if (outcome == STRING_NOT_HELD) {
            other = "a string with a zero, surrogate or \\N{…} character";
        }
        other = form.is_bytes ? "a bytes literal" : other;
        node->kind = form.is_formatted ? AST_FORMATTED : node->kind;
    }
    node->text = excerpt_keep(parser->arena, &value).bytes;
    if (other != NULL && node->kind == AST_STRING) {
        node->kind = AST_OTHER;
        node->text = other;
    }
    return node;
}

static const AstNode *single_token(PythonParser *parser) {
    AstNode *node = python_finish(parser, python_begin(parser), AST_NONE);
    if (parser->token->kind == PYTHON_NAME) {
        node->kind = AST_NAME;
        node->text = python_take_name(parser);
    } else if (parser->token->kind == PYTHON_NUMBER) {
        literal_read_number(python_token_text(parser, python_take(parser)), node);
    } else if (python_accept(parser, "True")) {
        node->kind = AST_BOOL;
        node->integer = 1;
    } else if (python_accept(parser, "False")) {
        node->kind = AST_BOOL;
    } else if (python_accept(parser, "...")) {
        node->kind = AST_ELLIPSIS;
    } else if (!python_accept(parser, "None")) {
        python_reject(parser, "an expression");
    }
    return node;
}

// --- Displays ---

static bool sees_clause(const PythonParser *parser) {
    return python_sees(parser, "for") || python_sees(parser, "async");
}

static const AstNode *comprehension(PythonParser *parser, SourcePlace place, const AstNode *element,
                                    AstOperator makes) {
    PythonDraft draft = {place, parser->children.count};
    if (element->kind == AST_STARRED || (element->kind == AST_PAIR && !element->children[0])) {
        python_fail(parser, element->place, "a comprehension cannot unpack its element");
    }
    python_add(parser, element);
    bool is_async = false;
    while (sees_clause(parser)) {
        PythonDraft clause = python_begin(parser);
        is_async |= python_accept(parser, "async");
        python_expect(parser, "for");
        python_add(parser, python_tuple_of(parser, python_target));
        python_expect(parser, "in");
        do {
            python_add(parser, python_disjunction(parser));
        } while (python_accept(parser, "if"));
        python_add(parser, python_finish(parser, clause, AST_CLAUSE));
    }
    if (is_async) {
        return python_finish_other(parser, draft, "`async`");
    }
    AstNode *node = python_finish(parser, draft, AST_COMPREHENSION);
    node->op = makes;
    return node;
}

// Takes the comma after an item, and says whether another follows.
static bool has_more(PythonParser *parser, const char *closing) {
    if (!python_accept(parser, ",") && !python_sees(parser, closing)) {
        python_reject(parser, arena_format(parser->arena, "`,` or `%s`", closing));
    }
    return parser->token != parser->end && !python_sees(parser, closing);
}

static const AstNode *pair_after(PythonParser *parser, const AstNode *key) {
    PythonDraft draft = python_begin(parser);
    draft.place = key != NULL ? key->place : draft.place;
    python_add(parser, key);
    python_expect(parser, key != NULL ? ":" : "**");
    python_add(parser, python_expression(parser));
    return python_finish(parser, draft, AST_PAIR);
}

static const AstNode *pair(PythonParser *parser) {
    return pair_after(parser, python_sees(parser, "**") ? NULL : python_expression(parser));
}

typedef struct {
    const char *closing;
    AstKind kind;
    AstOperator makes;
    PythonRule *item;
} Display;

static const Display TUPLE = {")", AST_TUPLE, AST_MAKES_GENERATOR, python_item};
static const Display LIST = {"]", AST_LIST, AST_MAKES_LIST, python_item};
static const Display SET = {"}", AST_SET, AST_MAKES_SET, python_item};
static const Display DICT = {"}", AST_DICT, AST_MAKES_DICT, pair};

// What follows the first item, up to the closing bracket.
static const AstNode *display_after(PythonParser *parser, PythonDraft draft, const AstNode *first,
                                    const Display *display) {
    if (sees_clause(parser)) {
        return comprehension(parser, draft.place, first, display->makes);
    }
    if (display == &TUPLE && first->kind != AST_STARRED && python_sees(parser, ")")) {
        return first;
    }
    python_add(parser, first);
    while (has_more(parser, display->closing)) {
        python_add(parser, display->item(parser));
    }
    return python_finish(parser, draft, display->kind);
}

static const AstNode *bracketed(PythonParser *parser, const Display *display) {
    PythonDraft draft = python_begin(parser);
    python_take(parser);
    const AstNode *node = NULL;
    if (python_sees(parser, display->closing)) {
        node = python_finish(parser, draft, display->kind);
    } else if (display == &TUPLE && python_sees(parser, "yield")) {
        node = python_expressions(parser);
    } else {
        const AstNode *first = python_sees(parser, "**") ? NULL : python_item(parser);
        if (display == &DICT && (first == NULL || python_sees(parser, ":"))) {
            first = pair_after(parser, first);
        } else if (first == NULL) {
            first = single_token(parser); // refuses the `**`
        } else if (display == &DICT) {
            display = &SET;
        }
        node = display_after(parser, draft, first, display);
    }
    python_expect(parser, display->closing);
    return node;
}

static const AstNode *atom(PythonParser *parser) {
    if (parser->token->kind == PYTHON_STRING) {
        return strings(parser);
    }
    const Display *display = python_sees(parser, "(")   ? &TUPLE
                             : python_sees(parser, "[") ? &LIST
                             : python_sees(parser, "{") ? &DICT
                                                        : NULL;
    return display != NULL ? bracketed(parser, display) : single_token(parser);
}

// --- Calls and subscripts ---

static const AstNode *argument(PythonParser *parser, PythonDraft call) {
    PythonDraft draft = python_begin(parser);
    const char *name = NULL;
    if (parser->token->kind == PYTHON_NAME && python_token_is(parser, parser->token + 1, "=")) {
        name = python_take_name(parser);
    } else if (!python_sees(parser, "**")) {
        const AstNode *value = python_item(parser);
        return sees_clause(parser) ? comprehension(parser, call.place, value, AST_MAKES_GENERATOR)
                                   : value;
    }
    python_take(parser);
    python_add(parser, python_expression(parser));
    AstNode *keyword = python_finish(parser, draft, AST_KEYWORD);
    keyword->text = name;
    if (name != NULL) {
        python_claim_name(parser, call, keyword);
    }
    return keyword;
}

void python_add_arguments(PythonParser *parser) {
    PythonDraft call = python_begin(parser);
    python_take(parser);
    bool has_keywords = false;
    for (bool more = !python_sees(parser, ")"); more; more = has_more(parser, ")")) {
        const AstNode *next = argument(parser, call);
        if (has_keywords && next->kind != AST_KEYWORD && next->kind != AST_STARRED) {
            python_fail(parser, next->place, "a positional argument cannot follow a keyword");
        }
        has_keywords |= next->kind == AST_KEYWORD;
        python_add(parser, next);
    }
    python_expect(parser, ")");
}

static const AstNode *optional_expression(PythonParser *parser) {
    return python_sees_expression(parser) ? python_expression(parser) : NULL;
}

static const AstNode *slice_or_item(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    const AstNode *lower = NULL;
    if (!python_sees(parser, ":")) {
        lower = python_item(parser);
        if (lower->kind == AST_STARRED || !python_sees(parser, ":")) {
            return lower;
        }
    }
    python_take(parser);
    python_add(parser, lower);
    python_add(parser, optional_expression(parser));
    python_add(parser, python_accept(parser, ":") ? optional_expression(parser) : NULL);
    return python_finish(parser, draft, AST_SLICE);
}

static const AstNode *indices(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    const AstNode *first = slice_or_item(parser);
    if (first->kind != AST_STARRED && python_sees(parser, "]")) {
        return first;
    }
    python_add(parser, first);
    while (has_more(parser, "]")) {
        python_add(parser, slice_or_item(parser));
    }
    return python_finish(parser, draft, AST_TUPLE);
}

static const AstNode *trailer(PythonParser *parser, PythonDraft draft, const AstNode *value) {
    python_add(parser, value);
    if (python_sees(parser, "(")) {
        python_add_arguments(parser);
        return python_finish(parser, draft, AST_CALL);
    }
    if (python_accept(parser, "[")) {
        python_add(parser, indices(parser));
        python_expect(parser, "]");
        return python_finish(parser, draft, AST_SUBSCRIPT);
    }
    python_take(parser);
    AstNode *attribute = python_finish(parser, draft, AST_ATTRIBUTE);
    attribute->text = python_take_name(parser);
    return attribute;
}

const AstNode *python_primary(PythonParser *parser) {
    PythonDraft draft = python_begin(parser);
    python_descend(parser);
    const AstNode *value = atom(parser);
    while (python_sees(parser, "(") || python_sees(parser, "[") || python_sees(parser, ".")) {
        value = trailer(parser, draft, value);
    }
    parser->nesting--;
    return value;
}
