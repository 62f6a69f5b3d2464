// Recursive descent over tokens. After an error the parser stands at PYTHON_END, so every loop ends
// and no caller needs to check; the tree is then incomplete, and is thrown away.
#pragma once

#include "base/excerpt.h"
#include "base/map.h"
#include "triton/syntax/lexer.h"

typedef struct {
    const SourceFile *file;
    const PythonToken *token;
    const PythonToken *end;
    ARRAY(const AstNode *) children; // of all the nodes that are begun
    Map names;                       // of parameters and keywords, by their list
    int32_t nesting;
    Arena *arena;
    Error *error;
} PythonParser;

// --- Tokens ---

PRINTF_LIKE(3) void python_fail(PythonParser *parser, SourcePlace place, const char *format, ...);

// Fails with "expected <wanted>, found <the next token>".
void python_reject(PythonParser *parser, const char *wanted);

SourcePlace python_place(const PythonParser *parser);
Excerpt python_token_text(const PythonParser *parser, const PythonToken *token);

// Whether the token is this name, keyword or symbol.
bool python_token_is(const PythonParser *parser, const PythonToken *token, const char *text);
bool python_sees(const PythonParser *parser, const char *text);
bool python_accept(PythonParser *parser, const char *text);
void python_expect(PythonParser *parser, const char *text);
void python_expect_kind(PythonParser *parser, PythonTokenKind kind, const char *wanted);

// Returns the next token and moves on, except at the end.
const PythonToken *python_take(PythonParser *parser);
const char *python_take_name(PythonParser *parser);

// Takes the operator that comes next, if it is one from `first` to `last` with `suffix` after it.
AstOperator python_accept_operator(PythonParser *parser, AstOperator first, AstOperator last,
                                   const char *suffix);

// Counts a level of recursion, which the caller takes off `nesting` again; fails if it is too deep.
void python_descend(PythonParser *parser);

// --- Nodes ---

// A node whose children are being added.
typedef struct {
    SourcePlace place;
    int64_t first_child;
} PythonDraft;

// At the next token.
PythonDraft python_begin(const PythonParser *parser);
void python_add(PythonParser *parser, const AstNode *child);
AstNode *python_finish(PythonParser *parser, PythonDraft draft, AstKind kind);

// An AST_OTHER, which drops the children.
AstNode *python_finish_other(PythonParser *parser, PythonDraft draft, const char *description);

// Fails if the draft has had this name before.
void python_claim_name(PythonParser *parser, PythonDraft draft, const AstNode *named);

// --- The grammar ---

typedef const AstNode *PythonRule(PythonParser *parser);

bool python_sees_expression(const PythonParser *parser);
const AstNode *python_expression(PythonParser *parser);

// One that is no lambda and has no `if`.
const AstNode *python_disjunction(PythonParser *parser);

// An expression, or `name := value`.
const AstNode *python_named_expression(PythonParser *parser);

// That, or `*value`.
const AstNode *python_item(PythonParser *parser);

// One item, or several as a tuple without brackets; or a `yield`.
const AstNode *python_expressions(PythonParser *parser);

// An atom with its calls, subscripts and attributes.
const AstNode *python_primary(PythonParser *parser);

// What the rule gives, or a tuple of those if there are commas.
const AstNode *python_tuple_of(PythonParser *parser, PythonRule *rule);

// What can be assigned to, with no commas outside brackets.
const AstNode *python_target(PythonParser *parser);
void python_check_target(PythonParser *parser, const AstNode *target);

// Adds the arguments between the brackets that come next.
void python_add_arguments(PythonParser *parser);

// Up to the `)` of a `def` or the `:` of a lambda.
const AstNode *python_parameters(PythonParser *parser, bool has_annotations);

// Adds the statements of a line, or a compound one.
void python_add_statements(PythonParser *parser);

// Adds those of a line, if none is compound.
void python_add_simple_statements(PythonParser *parser);
