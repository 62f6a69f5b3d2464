// Makes a graph's CustomOp of Triton functions, and runs them. docs/triton.md has the contract.
#pragma once

#include "device/rows.h"
#include "graph/custom.h"
#include "jit/variant.h"

enum {
    OP_MOST_TENSORS = 2 * CUSTOM_MOST_OPERANDS + 1
};

struct CustomKernels {
    const TritonFunction *functions[2]; // forward, and backward or NULL; borrowed
    const Reporter *reporter;           // told what tl.static_print writes
    uint64_t serial;                    // a device's code outlasts the op, and so its address
};

// `outline` has the fields up to `formula`. The op lies in the arena. Parameters that do not fit
// the contract are ERROR_INPUT.
const CustomOp *op_create(const CustomOp *outline, CustomKernels kernels, Arena *arena,
                          Error *error);

// One step of a program. The kernels never see the rows past the live ones, which end up zero in
// the results.
typedef struct {
    const CustomOp *op;
    bool is_backward;
    DType dtype; // of all but the weights and their gradients
    int64_t rows;
    int64_t columns;
    double epsilon;
    Rows tensors[OP_MOST_TENSORS]; // the operands, and then the results, whose rows never lie apart
    int32_t tensor_count;
    // The live rows are so many times `rows_for_each`, or all of them if that is 0. In device
    // memory.
    const int32_t *live_count;
    int64_t rows_for_each;
} OpCall;

typedef struct OpCode OpCode;

// Equal for calls that one OpCode serves, which may differ in their rows and their addresses, but
// not in how those are aligned.
uint64_t op_call_key(const OpCall *call);

// Whether the kernels of an OP_CUSTOM can be lowered, for rows that lie end to end. It needs no
// device.
bool op_try(const Node *node, Error *error);

// Code takes these three steps before it runs. Only the first asks the functions' resolvers, and
// only the second may be called from several threads at once. The third checks it against the op's
// formula, if there is one.
OpCode *op_code_lower(Device *device, const OpCall *call, Error *error);
bool op_code_build(OpCode *code, Error *error);
bool op_code_admit(const OpCode *code, const OpCall *call, Error *error);
void op_code_free(OpCode *code);

// Queues it, and can be recorded. The device keeps any failure.
void op_code_run(const OpCode *code, const OpCall *call);
