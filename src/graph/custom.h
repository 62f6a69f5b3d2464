// An op whose forward and backward kernels a user wrote. It works on each row by itself, a row
// being the last axis, so the passes can divide its tokens as they like. It has no meaning of its
// own for the interpreter.
#pragma once

#include "graph/graph.h"

enum {
    CUSTOM_MOST_OPERANDS = 4,
    // The backward kernel gives a weight's gradient as so many rows, which the graph adds up.
    CUSTOM_GRADIENT_PARTS = 512,
};

typedef struct CustomKernels CustomKernels; // see jit/op.h

// Builds what an op computes out of the graph's own ops.
typedef Value Formula(Graph *graph, const Value *operands, double epsilon);

// It outlives the graphs that use it, and their programs.
struct CustomOp {
    const char *name;
    int32_t inputs;    // of one float type and shape, which is the result's too
    int32_t weights;   // fp32 vectors as long as a row; they follow the inputs
    bool is_pointwise; // a part of a row can be computed by itself
    Formula *formula;  // if there is one, the kernels are checked against it
    bool has_backward;
    // Forward and backward: a bit for each operand whose rows may lie apart. The backward op's
    // operands are the forward one's, and then the result's gradient.
    uint32_t takes_stride[2];
    const CustomKernels *kernels;
};

// `epsilon` is for kernels that ask for it.
Value graph_custom(Graph *graph, const CustomOp *op, const Value *operands, double epsilon);

static inline bool node_is_custom(const Node *node) {
    return node->attributes.custom != NULL;
}

ShapeRule check_custom;
GradientRule gradient_custom;
ResultRule result_of_custom;
