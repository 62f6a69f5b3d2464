// Which values kernels produce, and which they compute again wherever they need them.
//
// A root is a value that one fused kernel computes. It goes to memory if anything outside that
// kernel needs it. Every other pointwise value, view and gather is part of the expression of each
// root that uses it. So a cheap chain, such as a norm's fp32 intermediates, is recomputed in the
// backward pass from what is stored anyway.
#pragma once

#include "compiler/space.h"

// By value. Without `fuse`, every op is a root. Release with free().
bool *find_roots(const Graph *graph, bool fuse, IndexPool *pool);

typedef struct {
    Value value;
    Index index;
} Access;

typedef ARRAY(Access) AccessArray;

// What computing one value in one space takes.
typedef struct {
    AccessArray leaves;  // each distinct element of a leaf that it reads
    AccessArray inlined; // each distinct element that it computes on the way
    bool is_costly;
} Expression;

// Fills `expression`, whose memory is reused.
void expression_trace(Expression *expression, const Graph *graph, const bool *roots,
                      IndexPool *pool, Space space, Value value);
void expression_free(Expression *expression);

// The element of its table that a gather shows at `index`.
Index gather_table_index(IndexPool *pool, const Graph *graph, const Node *gather, Index index);
