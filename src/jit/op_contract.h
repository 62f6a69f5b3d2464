// What the parameters of an op's kernels mean.
#pragma once

#include "jit/op.h"

typedef enum {
    TENSOR_ROWS,   // an input, the output, or the gradient of one of those
    TENSOR_WEIGHT, // one row of fp32
    TENSOR_PARTS,  // a weight's gradient: CUSTOM_GRADIENT_PARTS rows of fp32
} TensorRole;

// A kernel's first parameters point to its operands, and then to its results.
static inline int32_t op_operand_count(const CustomOp *op, bool is_backward) {
    return op->inputs + op->weights + is_backward;
}

static inline int32_t op_tensor_count(const CustomOp *op, bool is_backward) {
    return op_operand_count(op, is_backward) + (is_backward ? op->inputs + op->weights : 1);
}

TensorRole op_tensor_role(const CustomOp *op, bool is_backward, int32_t tensor);

static inline DType op_tensor_dtype(const OpCall *call, int32_t tensor) {
    bool is_rows = op_tensor_role(call->op, call->is_backward, tensor) == TENSOR_ROWS;
    return is_rows ? call->dtype : DTYPE_F32;
}

// Whether there are CUSTOM_GRADIENT_PARTS programs that share the rows, and not one for each.
static inline bool op_walks_rows(const CustomOp *op, bool is_backward) {
    return is_backward && op->weights > 0;
}

// What the later parameters can ask for by their names.
typedef enum {
    ASKS_ROWS,
    ASKS_COLUMNS,
    ASKS_EPSILON,
    ASKS_BLOCK,
    ASKS_STRIDE, // of the first tensor; the others' follow
    ASKS_NOTHING = ASKS_STRIDE + OP_MOST_TENSORS,
} Asked;

Asked op_asked_by(const CustomOp *op, bool is_backward, int32_t parameter);

static inline const TritonFunction *op_function(const CustomOp *op, bool is_backward) {
    return op->kernels->functions[is_backward];
}
