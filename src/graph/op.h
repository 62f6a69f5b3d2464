// The ops, and the table that says all there is to know of each.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/dtype.h"

typedef enum {
    OP_NONE,

    // Sources.
    OP_READ,     // what a binding holds when the program starts
    OP_CONSTANT, // a scalar
    OP_IOTA,     // 0, 1, 2, …

    // Pointwise: operands and result have one shape. bf16 arithmetic is fp32's, then rounded.
    OP_COPY,
    OP_STOP_GRADIENT,
    OP_CAST, // to an integer it drops the fraction, and the rest must fit; to a code it saturates
    OP_NEGATE,
    OP_ABS,
    OP_EXP,
    OP_LOG,
    OP_SQRT,
    OP_RSQRT,
    OP_SIN,
    OP_COS,
    OP_TANH,
    OP_SIGMOID,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_QUOTIENT, // of an i32 that is not negative by a constant, rounded down
    OP_MAXIMUM,  // of a NaN and a number, either
    OP_MINIMUM,
    OP_EQUAL,
    OP_LESS,
    OP_AND,
    OP_SELECT,
    OP_HIGH_HALF, // see float_high_half() and its kin
    OP_LOW_HALF,
    OP_JOIN_HALVES,
    OP_NOISE, // (counter, key), both i32: a multiple of 2^-24 in [0, 1), as if drawn at random

    // Views: each element of the result is one element of the operand. They cost no memory.
    OP_RESHAPE,
    OP_BROADCAST,
    OP_SLICE,
    OP_REVERSE,
    OP_TRANSPOSE,

    OP_GATHER,  // (table, indices): whole rows; an index out of range reads some row of the table
    OP_PERMUTE, // (table, indices, their inverse): a gather whose gradient is a gather too
    OP_CONCATENATE, // the compiler has the pieces written in place

    // Reductions of fp32 over a run of axes, which stay with size 1.
    OP_SUM,
    OP_MAX,
    // [parts, columns], whose reduction over the parts is the operand's over its leading axes.
    // Which rows go into which part is the compiler's choice, unless each part is one `block`.
    OP_PARTIAL,

    // Coarse ops, whose fast form is another algorithm.
    OP_MATMUL,             // (a, b), then for codes (a's scales, b's scales), then any addend
    OP_SCATTER_ADD,        // (target, indices, updates)
    OP_SCATTER_SET,        // the same; the last update of a row wins
    OP_ATTENTION,          // see AttentionOperand; result 1 is the log-sum-exp
    OP_ATTENTION_BACKWARD, // the gradient of the query; results 1 and 2 are the key's and value's
    // See experts.h and listed.h.
    OP_GROUPED_MATMUL, // a matmul's operands, then the groups' offsets
    OP_BATCHED_MATMUL,
    OP_TOP,
    OP_SORT,                      // each key's place; results 1 and 2 are the sources and offsets
    OP_LISTED_ATTENTION,          // see ListedOperand; result 1 is the log-sum-exp
    OP_LISTED_ATTENTION_BACKWARD, // the gradient of the query; result 1 is the table's
    OP_LISTED_SCORES,
    OP_LISTED_SCORES_BACKWARD, // the same; result 2 is the coefficients'
    OP_SEARCH,
    // See custom.h.
    OP_CUSTOM,
    OP_CUSTOM_BACKWARD, // result i is the gradient of operand i

    OP_RESULT, // a further result of the coarse op that is its operand
    // One element of a stored tensor, as [1, 1]. Unlike a slice it reaches a kernel as an address,
    // so layers that differ only in which they take share their code.
    OP_ELEMENT,

    // Coarse ops that several ranks run together: see collectives.h.
    OP_ALL_GATHER,
    OP_REDUCE_SCATTER,
    OP_ALL_REDUCE,
    OP_ALL_TO_ALL,
    OP_TO_EXPERTS, // (rows, every rank's offsets)
    OP_FROM_EXPERTS,

    OP_COUNT,
} Op;

typedef enum {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_QUERY_SPANS,
    ATTENTION_KEY_SPANS,
    ATTENTION_PAGES,                    // forward only, and optional
    ATTENTION_OUTPUT = ATTENTION_PAGES, // from here on, backward only
    ATTENTION_LOG_SUM_EXP,
    ATTENTION_OUTPUT_GRADIENT,
} AttentionOperand;

typedef enum {
    LISTED_QUERY,
    LISTED_TABLE,
    LISTED_LISTS,    // of a search, the positions
    LISTED_PER_HEAD, // coefficients; attention's optional sinks, and backward its log-sum-exp
    LISTED_GRADIENT, // backward only, of the result
    LISTED_PULLS,    // attention's backward only
    SEARCH_STARTS = LISTED_GRADIENT,
    SEARCH_PAGES, // optional
} ListedOperand;

typedef enum {
    SORT_PLACES,
    SORT_SOURCES,
    SORT_OFFSETS,
} SortResult;

typedef enum {
    KIND_SOURCE,
    KIND_POINTWISE,
    KIND_VIEW,
    KIND_GATHER,
    KIND_CONCATENATE,
    KIND_REDUCTION,
    KIND_COARSE,
    KIND_RESULT,
} OpKind;

typedef int32_t Value; // a node's number in its graph; 0 is no value
typedef struct Graph Graph;
typedef struct Node Node;
typedef struct Evaluation Evaluation;

// NULL if the node is well-formed; else what is wrong with it.
typedef const char *ShapeRule(const Graph *graph, const Node *node);

// The type and shape of a further result.
typedef Node ResultRule(const Graph *graph, const Node *node, int index);

// Builds the gradient of one float operand from that of the node.
typedef Value GradientRule(Graph *graph, Value value, int operand, Value gradient);

// The op's meaning: fills the result from the operands. See reference.h.
typedef void ReferenceRule(const Evaluation *evaluation);
typedef double ScalarRule(const double *operands);

typedef struct {
    const char *name;
    OpKind kind;
    int operands; // -1 if the number varies
    ShapeRule *check;
    GradientRule *gradient; // NULL if the op has none
    ReferenceRule
        *reference;      // NULL for a collective, which has no meaning on one rank, and a user's op
    ScalarRule *scalar;  // pointwise ops: one element's value
    bool costly;         // takes many instructions, so not worth repeating under a broadcast
    int further_results; // see node_further_results()
    ResultRule *result;
    bool looks_up; // it has ListedOperands: each row of the query may meet any of the table's
} OpInfo;

const OpInfo *op_info(Op op);

// The type of a pointwise op's result, given its first operand's. Casts and selects differ.
DType op_result_dtype(Op op, DType operand);
