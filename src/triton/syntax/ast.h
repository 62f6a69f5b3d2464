// The syntax tree of Python source. It follows Python's own `ast`, with one type for all nodes.
#pragma once

#include <stdbool.h>

#include "triton/syntax/place.h"

// No tree is deeper, so a walk of one may recurse.
enum {
    AST_MAX_DEPTH = 200
};

// Each comment gives the children in order. One with a `?` may be NULL, and still takes its place.
typedef enum {
    // Expressions.
    AST_NONE,
    AST_BOOL,          // `integer`
    AST_INTEGER,       // `integer`; a minus sign is an AST_UNARY
    AST_REAL,          // `real`
    AST_STRING,        // `text`, with escapes read and neighbours joined
    AST_FORMATTED,     // an f-string; `text` is what stands between its quotes
    AST_ELLIPSIS,      // `...`
    AST_NAME,          // `text`
    AST_ATTRIBUTE,     // value; the member is `text`
    AST_SUBSCRIPT,     // value, index; several indices are one AST_TUPLE
    AST_SLICE,         // lower?, upper?, step?
    AST_CALL,          // function, then the arguments as written: values, AST_STARRED, AST_KEYWORD
    AST_KEYWORD,       // value; the name is `text`, or NULL for `**value`
    AST_STARRED,       // value
    AST_UNARY,         // operand; `op`
    AST_BINARY,        // left, right; `op`
    AST_LOGICAL,       // two or more operands; `op` is AST_AND or AST_OR
    AST_COMPARE,       // left, then an AST_COMPARAND for each link of the chain
    AST_COMPARAND,     // right; `op`
    AST_CONDITIONAL,   // test, value if true, value if false
    AST_NAMED,         // AST_NAME, value: `name := value`
    AST_LAMBDA,        // AST_PARAMETERS, value
    AST_TUPLE,         // items, which may be AST_STARRED
    AST_LIST,          // the same
    AST_SET,           // the same
    AST_DICT,          // an AST_PAIR for each entry
    AST_PAIR,          // key?, value; `**value` has no key
    AST_COMPREHENSION, // element, then AST_CLAUSEs; `op` says what it makes
    AST_CLAUSE,        // target, iterable, then its conditions

    // Statements.
    AST_BLOCK,      // statements; a missing `else` or `finally` is an empty block
    AST_EXPRESSION, // value
    AST_ASSIGN,     // one or more targets, value
    AST_AUGMENTED,  // target, value; `op`
    AST_ANNOTATED,  // target, annotation, value?
    AST_IF,         // test, block, else block; `elif` is an else block of one AST_IF
    AST_FOR,        // target, iterable, block, else block
    AST_WHILE,      // test, block, else block
    AST_RETURN,     // value?
    AST_ASSERT,     // test, message?
    AST_PASS,
    AST_BREAK,
    AST_CONTINUE,
    AST_DELETE,     // targets
    AST_FUNCTION,   // see AST_FUNCTION_PARAMETERS below; the name is `text`
    AST_PARAMETERS, // an AST_PARAMETER for each
    AST_PARAMETER,  // annotation?, default?; the name is `text`; `op` says how it is passed
    AST_CLASS,      // AST_LIST of bases and keywords, block, AST_LIST of decorators; `text`
    AST_WITH,       // block, then an AST_PAIR of target? and value for each item
    AST_TRY,        // block, else block, finally block, then AST_HANDLERs
    AST_HANDLER,    // exception?, block; the name after `as` is `text`, or NULL
    AST_IMPORT,     // AST_ALIASes; after `from`, `text` is the module with its dots, as "..a.b"
    AST_ALIAS,      // AST_NAME? after `as`; `text` is "a", "a.b" or "*"

    // What is valid Python, but of no use in a kernel or its settings: `raise`, `match`, `await`, a
    // bytes literal, an integer of over 64 bits. `text` names it. Only a `match` has children: the
    // block of each case.
    AST_OTHER,
    AST_KIND_COUNT,
} AstKind;

// The children of an AST_FUNCTION.
enum {
    AST_FUNCTION_PARAMETERS,
    AST_FUNCTION_BODY,
    AST_FUNCTION_DECORATORS, // an AST_LIST, outermost first
    AST_FUNCTION_RETURNS,    // may be NULL
};

typedef enum {
    AST_PLAIN, // no operator, or an ordinary parameter
    // AST_BINARY and AST_AUGMENTED.
    AST_ADD,
    AST_SUBTRACT,
    AST_MULTIPLY,
    AST_MATMUL,
    AST_DIVIDE,
    AST_FLOOR_DIVIDE,
    AST_MODULO,
    AST_POWER,
    AST_SHIFT_LEFT,
    AST_SHIFT_RIGHT,
    AST_BIT_AND,
    AST_BIT_OR,
    AST_BIT_XOR,
    // AST_UNARY.
    AST_PLUS,
    AST_MINUS,
    AST_INVERT,
    AST_NOT,
    // AST_LOGICAL.
    AST_AND,
    AST_OR,
    // AST_COMPARAND.
    AST_EQUAL,
    AST_NOT_EQUAL,
    AST_LESS,
    AST_LESS_EQUAL,
    AST_GREATER,
    AST_GREATER_EQUAL,
    AST_IS,
    AST_IS_NOT,
    AST_IN,
    AST_NOT_IN,
    // AST_COMPREHENSION. A dictionary's element is an AST_PAIR.
    AST_MAKES_LIST,
    AST_MAKES_SET,
    AST_MAKES_DICT,
    AST_MAKES_GENERATOR,
    // AST_PARAMETER.
    AST_POSITIONAL_ONLY,
    AST_KEYWORD_ONLY,
    AST_REST,         // `*name`
    AST_KEYWORD_REST, // `**name`
    AST_OPERATOR_COUNT,
} AstOperator;

typedef struct AstNode {
    AstKind kind;
    AstOperator op;
    int32_t count; // of children
    int32_t depth; // 1 for a leaf
    // Where it starts; for AST_BINARY, AST_COMPARAND and AST_AUGMENTED, where the operator does. A
    // definition starts at `def` or `class`.
    SourcePlace place;
    union {
        const char *text;
        uint64_t integer;
        double real;
    };
    const struct AstNode *children[];
} AstNode;

// What a message calls it: "a lambda", "a `with` statement".
const char *ast_describe(const AstNode *node);

// As it is written: "//", "not in".
const char *ast_operator_text(AstOperator op);
