#include "jit/op_contract.h"

#include <stdatomic.h>

#include "base/prefix.h"

TensorRole op_tensor_role(const CustomOp *op, bool is_backward, int32_t tensor) {
    int32_t operands = op_operand_count(op, is_backward);
    int32_t place = tensor < operands ? tensor : tensor - operands;
    if (place < op->inputs || place >= op->inputs + op->weights) {
        return TENSOR_ROWS;
    }
    return tensor < operands ? TENSOR_WEIGHT : TENSOR_PARTS;
}

Asked op_asked_by(const CustomOp *op, bool is_backward, int32_t parameter) {
    static const char *const NAMES[] = {"rows", "columns", "epsilon", "BLOCK"};
    const TritonFunction *function = op_function(op, is_backward);
    const char *name = triton_parameter(function, parameter).name;
    for (Asked asked = 0; asked < ASKS_STRIDE; asked++) {
        if (strcmp(name, NAMES[asked]) == 0) {
            return asked;
        }
    }
    int32_t tensors = op_tensor_count(op, is_backward);
    for (int32_t tensor = 0; tensor < tensors && tensor < parameter; tensor++) {
        const char *pointer = triton_parameter(function, tensor).name;
        if (has_prefix(name, pointer) && strcmp(name + strlen(pointer), "_stride") == 0) {
            return ASKS_STRIDE + tensor;
        }
    }
    return ASKS_NOTHING;
}

static void append_counted(Buffer *text, int32_t count, const char *one, const char *several) {
    if (count == 1) {
        buffer_format(text, "%s%s", text->size > 0 ? ", " : "", one);
    } else if (count > 1) {
        buffer_format(text, "%sthe %d %s", text->size > 0 ? ", " : "", count, several);
    }
}

static bool refuse(const CustomOp *op, bool is_backward, const char *cause, Error *error) {
    Buffer pointers = {0};
    append_counted(&pointers, op->inputs, "the input", "inputs");
    append_counted(&pointers, op->weights, "the weight", "weights");
    buffer_append_string(&pointers, is_backward ? ", the output's gradient" : ", the output");
    if (is_backward) {
        append_counted(&pointers, op->inputs, "the input's gradient", "inputs' gradients");
        append_counted(&pointers, op->weights, "the weight's gradient", "weights' gradients");
    }
    const TritonFunction *function = op_function(op, is_backward);
    place_record(error, triton_function_place(function),
                 "%s %s. It must take %d pointers (%s), and then any of rows, columns, epsilon, "
                 "BLOCK, <pointer>_stride and parameters with defaults",
                 triton_function_name(function), cause, op_tensor_count(op, is_backward),
                 pointers.bytes);
    buffer_free(&pointers);
    return false;
}

// NULL if there is none.
static const char *find_fault(const CustomOp *op, bool is_backward, Arena *arena) {
    const TritonFunction *function = op_function(op, is_backward);
    int32_t tensors = op_tensor_count(op, is_backward);
    bool has_rows = false;
    for (int32_t index = 0; index < triton_parameter_count(function); index++) {
        TritonParameter parameter = triton_parameter(function, index);
        Asked asked = op_asked_by(op, is_backward, index);
        bool is_number = asked != ASKS_NOTHING || parameter.is_constexpr || parameter.has_type;
        if (index < tensors && (is_number || parameter.has_default)) {
            return arena_format(arena, "has `%s` where a pointer belongs", parameter.name);
        }
        if (index >= tensors && asked == ASKS_NOTHING && !parameter.has_default) {
            return arena_format(arena, "has `%s`, for which there is no value", parameter.name);
        }
        if (asked == ASKS_ROWS && parameter.is_constexpr) {
            return "has `rows` as a constexpr, though each batch has its own";
        }
        has_rows |= asked == ASKS_ROWS;
    }
    if (triton_parameter_count(function) < tensors) {
        return "has too few parameters";
    }
    return op_walks_rows(op, is_backward) && !has_rows
               ? "lacks `rows`, which its programs must share, as it sums weights' gradients"
               : NULL;
}

static uint32_t find_strided_operands(const CustomOp *op, bool is_backward) {
    uint32_t strided = 0;
    for (int32_t index = 0; index < triton_parameter_count(op_function(op, is_backward)); index++) {
        int32_t tensor = (int32_t)op_asked_by(op, is_backward, index) - ASKS_STRIDE;
        if (tensor >= 0 && tensor < op_operand_count(op, is_backward) &&
            op_tensor_role(op, is_backward, tensor) == TENSOR_ROWS) {
            strided |= 1U << tensor;
        }
    }
    return strided;
}

const CustomOp *op_create(const CustomOp *outline, CustomKernels kernels, Arena *arena,
                          Error *error) {
    static atomic_uint_least64_t ops_made;
    kernels.serial = ++ops_made;
    CustomOp *op = ARENA_NEW(arena, CustomOp);
    *op = *outline;
    op->name = arena_string(arena, outline->name);
    op->has_backward = kernels.functions[1] != NULL;
    op->kernels = memcpy(ARENA_NEW(arena, CustomKernels), &kernels, sizeof kernels);
    for (int is_backward = 0; is_backward <= op->has_backward; is_backward++) {
        const char *fault = find_fault(op, is_backward, arena);
        if (fault != NULL) {
            refuse(op, is_backward, fault, error);
            return NULL;
        }
        op->takes_stride[is_backward] = find_strided_operands(op, is_backward);
    }
    return op;
}
