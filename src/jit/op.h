// Runs the kernels of a graph's CustomOp.
#pragma once

#include "device/rows.h"
#include "graph/custom.h"
#include "jit/variant.h"

enum {
    OP_MOST_TENSORS = 2 * CUSTOM_MOST_OPERANDS + 1
};

// One step of a program. Rows past the live ones are zero in the operands, and must be in the
// results.
typedef struct {
    const CustomOp *op;
    bool is_backward;
    DType dtype; // of all but the weights and their gradients
    int64_t rows;
    int64_t columns;
    double epsilon;
    Rows tensors[OP_MOST_TENSORS]; // the operands, and then the results, whose rows never lie apart
    int32_t tensor_count;
    // If it is not NULL, the live rows are so many times `rows_for_each`. In device memory.
    const int32_t *live_count;
    int64_t rows_for_each;
} OpCall;

typedef struct OpCode OpCode;

// Equal for calls that one OpCode serves, which may differ in their rows and their addresses, but
// not in how those are aligned.
uint64_t op_call_key(const OpCall *call);

// Is called from the threads of the device's pool, several at once.
OpCode *op_code_build(Device *device, const OpCall *call, Error *error);
void op_code_free(OpCode *code);

// Queues it, and can be recorded. The device keeps any failure.
void op_code_run(const OpCode *code, const OpCall *call);
