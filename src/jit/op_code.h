// What op_check.c needs of an op's code.
#pragma once

#include "jit/op_contract.h"

Device *op_code_device(const OpCode *code);

// How many elements a tensor of the call spans.
int64_t op_tensor_span(const OpCall *call, int32_t tensor);

// Compiles it for the checking mode, launches that, and waits. A fault is an ERROR_INPUT. `record`
// is the device's memory for a TritonFault.
bool op_code_run_checked(const OpCode *code, const OpCall *call, void *record, Error *error);

// Sets aside what the device needs to run it, so that no later run can fail for lack of that.
bool op_code_reserve(const OpCode *code, const OpCall *call, Error *error);
