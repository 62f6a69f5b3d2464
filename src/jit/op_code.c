// A user's kernel is inlined into a wrapper, which reads the live count from the device's memory.
// So one recording serves every count, and what a kernel would make of padding reaches no result.
#include "jit/op_code.h"

#include "base/hash.h"
#include "base/integer.h"
#include "base/memory.h"
#include "jit/checking.h"

enum {
    ELEMENTS_FOR_EACH_WARP = 512,
    MOST_WARPS = 16,
};

struct OpCode {
    TritonFunction *wrapper;
    JitVariant *variant;
    uint32_t constants; // a bit for each Asked that the kernel takes as a constexpr
};

// --- The wrapper ---

#define WRAPPER_PATH "<ingot>"

// It takes the kernel's name, for messages, and the arguments that the kernel asks for. After the
// call, each program clears its share of the results' padded rows.
#define WRAPPER_SOURCE                                                                             \
    "def %s(tensors, strides, live_count, rows_for_each, padded, columns, epsilon, BLOCK,\n"       \
    "       FIRST_RESULT, FIRST_PARTS):\n"                                                         \
    "    WALKS: tl.constexpr = FIRST_PARTS < len(tensors)\n"                                       \
    "    rows = padded if live_count is None else tl.load(live_count) * rows_for_each\n"           \
    "    program = tl.program_id(0).to(tl.int64)\n"                                                \
    "    if (True if WALKS else program < rows):\n"                                                \
    "        kernel(*tensors%s)\n"                                                                 \
    "    first = rows + program if WALKS else program\n"                                           \
    "    if (False if live_count is None else first >= rows):\n"                                   \
    "        for row in range(first, padded, tl.num_programs(0)):\n"                               \
    "            for start in range(0, columns, 1024):\n"                                          \
    "                places = start + tl.arange(0, BLOCK if BLOCK < 1024 else 1024)\n"             \
    "                for result in tl.static_range(FIRST_RESULT, FIRST_PARTS):\n"                  \
    "                    tl.store(tensors[result] + row * columns + places, 0, places < "          \
    "columns)\n"

typedef enum {
    GIVES_TENSORS,
    GIVES_STRIDES,
    GIVES_LIVE_COUNT,
    GIVES_ROWS_FOR_EACH,
    GIVES_PADDED,
    GIVES_COLUMNS,
    GIVES_EPSILON,
    GIVES_BLOCK,
    GIVES_FIRST_RESULT,
    GIVES_FIRST_PARTS,
    WRAPPER_PARAMETERS,
} WrapperParameter;

// Sizes have 64 bits, so that no offset made from one overflows.
#define SIZE(name)                                                                                 \
    { name, .has_type = true, .type = TRITON_I64 }

static const JitParameter PARAMETERS[WRAPPER_PARAMETERS] = {
    [GIVES_TENSORS] = {{"a tensor"}},
    [GIVES_STRIDES] = {SIZE("strides")},
    [GIVES_LIVE_COUNT] = {{"the live count"}, SPECIALIZE_NOTHING},
    [GIVES_ROWS_FOR_EACH] = {SIZE("rows_for_each"), SPECIALIZE_NOTHING},
    [GIVES_PADDED] = {SIZE("padded"), SPECIALIZE_NOTHING},
    [GIVES_COLUMNS] = {SIZE("columns")},
};

static bool resolve(void *context, const char *name, TritonValue *value, Error *error) {
    (void)error;
    bool is_kernel = strcmp(name, "kernel") == 0;
    *value = is_kernel ? (TritonValue){TRITON_FUNCTION, .function = context}
                       : (TritonValue){TRITON_IMPORTED, .text = "triton.language"};
    return is_kernel || strcmp(name, "tl") == 0;
}

static bool wrap(OpCode *code, const OpCall *call, Error *error) {
    const TritonFunction *function = op_function(call->op, call->is_backward);
    Buffer keywords = {0};
    for (int32_t index = call->tensor_count; index < triton_parameter_count(function); index++) {
        TritonParameter parameter = triton_parameter(function, index);
        Asked asked = op_asked_by(call->op, call->is_backward, index);
        if (asked < ASKS_STRIDE) {
            buffer_format(&keywords, ", %s=%s", parameter.name, parameter.name);
        } else if (asked != ASKS_NOTHING) {
            buffer_format(&keywords, ", %s=strides[%d]", parameter.name, asked - ASKS_STRIDE);
        }
        code->constants |= (uint32_t)parameter.is_constexpr << asked;
    }
    Buffer text = {0};
    buffer_format(&text, WRAPPER_SOURCE, triton_function_name(function), buffer_string(&keywords));
    TritonSource source = {WRAPPER_PATH, text.bytes, 1, resolve, (void *)function};
    code->wrapper = triton_function_parse(&source, error);
    buffer_free(&text);
    buffer_free(&keywords);
    return code->wrapper != NULL;
}

// The last note of a fault in the kernel is of the wrapper's call, which the user never wrote.
static void hide_wrapper(Error *error) {
    char *note = strstr(error->message, "\n" WRAPPER_PATH ":");
    if (note != NULL) {
        *note = '\0';
    }
}

// --- A call's arguments ---

// It must not move.
typedef struct {
    JitCall call;
    JitBinding binding;
    TritonValue arguments[WRAPPER_PARAMETERS];
    TritonValue pointers[OP_MOST_TENSORS];
    TritonValue strides[OP_MOST_TENSORS];
    JitTensor tensors[OP_MOST_TENSORS + 1]; // and then the live count
} OpLaunch;

int64_t op_tensor_span(const OpCall *call, int32_t tensor) {
    TensorRole role = op_tensor_role(call->op, call->is_backward, tensor);
    int64_t rows = role == TENSOR_ROWS    ? call->rows
                   : role == TENSOR_PARTS ? CUSTOM_GRADIENT_PARTS
                                          : 1;
    return (rows - 1) * call->tensors[tensor].stride + call->columns;
}

static TritonValue integer(int64_t value) {
    return (TritonValue){TRITON_INTEGER, TRITON_I64, .integer = value};
}

static TritonValue as_asked(const OpCode *code, Asked asked, TritonValue constant) {
    return (code->constants >> asked & 1) != 0 ? constant : jit_scalar(constant);
}

static void describe_tensors(const OpCode *code, const OpCall *call, OpLaunch *launch) {
    for (int32_t index = 0; index < call->tensor_count; index++) {
        DType dtype = op_tensor_dtype(call, index);
        char *data = call->tensors[index].data;
        launch->pointers[index] =
            (TritonValue){TRITON_POINTER, dtype == DTYPE_BF16 ? TRITON_BF16 : TRITON_FP32};
        launch->strides[index] =
            as_asked(code, ASKS_STRIDE + index, integer(call->tensors[index].stride));
        launch->tensors[index] =
            (JitTensor){data, data, data + op_tensor_span(call, index) * dtype_size(dtype)};
    }
    char *count = (char *)call->live_count;
    launch->tensors[call->tensor_count] =
        (JitTensor){count, count, count != NULL ? count + sizeof(int32_t) : NULL};
}

static bool bind(const OpCode *code, const OpCall *call, OpLaunch *launch, Error *error) {
    const CustomOp *op = call->op;
    bool walks = op_walks_rows(op, call->is_backward);
    bool is_counted = call->rows_for_each != 0;
    int32_t count = call->tensor_count;
    describe_tensors(code, call, launch);
    TritonValue *given = launch->arguments;
    given[GIVES_TENSORS] = (TritonValue){TRITON_TUPLE, .items = launch->pointers, .count = count};
    given[GIVES_STRIDES] = (TritonValue){TRITON_TUPLE, .items = launch->strides, .count = count};
    given[GIVES_LIVE_COUNT] = (TritonValue){is_counted ? TRITON_POINTER : TRITON_NONE, TRITON_I32};
    given[GIVES_ROWS_FOR_EACH] = jit_scalar(integer(call->rows_for_each));
    given[GIVES_PADDED] = jit_scalar(integer(call->rows));
    given[GIVES_COLUMNS] = as_asked(code, ASKS_COLUMNS, integer(call->columns));
    given[GIVES_EPSILON] =
        as_asked(code, ASKS_EPSILON, (TritonValue){TRITON_REAL, .real = call->epsilon});
    given[GIVES_BLOCK] = integer(power_of_two_above(call->columns));
    given[GIVES_FIRST_RESULT] = integer(op_operand_count(op, call->is_backward));
    given[GIVES_FIRST_PARTS] = integer(walks ? count - op->weights : count);

    int64_t warps = given[GIVES_BLOCK].integer / ELEMENTS_FOR_EACH_WARP;
    launch->call = (JitCall){
        .arguments = given,
        .tensors = launch->tensors,
        .tensor_count = count + is_counted,
        .grid = {{walks ? CUSTOM_GRADIENT_PARTS : call->rows, 1, 1}},
        .options = {.warps = (int32_t)min64(max64(warps, 1), MOST_WARPS)},
    };
    return jit_bind(PARAMETERS, WRAPPER_PARAMETERS, &launch->call, &launch->binding, error);
}

uint64_t op_call_key(const OpCall *call) {
    int64_t head[] = {call->is_backward, call->dtype, call->columns, call->rows_for_each != 0,
                      jit_real_argument(call->epsilon).integer};
    uint64_t key = hash_bytes(head, sizeof head, call->op->kernels->serial);
    for (int32_t index = 0; index < call->tensor_count; index++) {
        Rows rows = call->tensors[index];
        int64_t layout[] = {rows.stride, (int64_t)((uintptr_t)rows.data % JIT_ALIGNMENT)};
        key = hash_bytes(layout, sizeof layout, key);
    }
    return key;
}

// --- Making code ---

// Other steps read the operands, and a recomputation needs them as they were.
static bool check_operands_stay(const OpCode *code, const OpCall *call, Error *error) {
    const TritonFunction *function = op_function(call->op, call->is_backward);
    for (int32_t index = 0; index < op_operand_count(call->op, call->is_backward); index++) {
        if (jit_variant_writes(code->variant, index)) {
            return place_fail(
                error, triton_function_place(function), "%s writes to `%s`, which it may only read",
                triton_function_name(function), triton_parameter(function, index).name);
        }
    }
    return true;
}

OpCode *op_code_lower(Device *device, const OpCall *call, Error *error) {
    OpCode *code = NEW(OpCode);
    OpLaunch launch;
    if (wrap(code, call, error) && bind(code, call, &launch, error)) {
        code->variant = jit_variant_lower(device, code->wrapper, &launch.binding.signature,
                                          launch.call.options, error);
    }
    if (code->variant == NULL || !check_operands_stay(code, call, error)) {
        hide_wrapper(error);
        op_code_free(code);
        return NULL;
    }
    return code;
}

bool op_try(const Node *node, Error *error) {
    float anywhere = 0;
    const CustomOp *op = node->attributes.custom;
    int64_t columns = node->shape.dims[node->shape.rank - 1];
    for (int way = 0; way <= op->has_backward && !error_failed(error); way++) {
        OpCall call = {op, way, node->dtype, 1, columns, node->attributes.constant};
        while (call.tensor_count < op_tensor_count(op, way)) {
            call.tensors[call.tensor_count++] = (Rows){&anywhere, columns};
        }
        op_code_free(op_code_lower(NULL, &call, error));
    }
    return !error_failed(error);
}

bool op_code_build(OpCode *code, Error *error) {
    return jit_variant_build(code->variant, error);
}

void op_code_free(OpCode *code) {
    if (code != NULL) {
        jit_variant_free(code->variant);
        triton_function_free(code->wrapper);
        free(code);
    }
}

Device *op_code_device(const OpCode *code) {
    return code->variant->device;
}

// --- Running ---

bool op_code_reserve(const OpCode *code, const OpCall *call, Error *error) {
    jit_variant_tell_printed(code->variant, call->op->kernels->reporter);
    OpLaunch launch;
    return bind(code, call, &launch, error) &&
           jit_variant_launch(code->variant, launch.binding.arguments, (JitGrid){{0, 1, 1}},
                              (JitStream){0}, error);
}

void op_code_run(const OpCode *code, const OpCall *call) {
    Error kept_by_the_device = {0};
    OpLaunch launch;
    if (bind(code, call, &launch, &kept_by_the_device)) {
        jit_variant_launch(code->variant, launch.binding.arguments, launch.call.grid,
                           (JitStream){0}, &kept_by_the_device);
    }
}

bool op_code_run_checked(const OpCode *code, const OpCall *call, void *record, Error *error) {
    OpLaunch launch;
    if (!bind(code, call, &launch, error)) {
        return false;
    }
    JitBinding *binding = &launch.binding;
    binding->signature.checks_bounds = true;
    for (int32_t index = 0; index < call->tensor_count; index++) {
        binding->pointers[index].name =
            triton_parameter(op_function(call->op, call->is_backward), index).name;
    }
    JitVariant *variant = jit_variant_compile(op_code_device(code), code->wrapper,
                                              &binding->signature, launch.call.options, error);
    TritonFault fault = {0};
    if (variant != NULL &&
        jit_launch_checked(variant, &launch.call, binding, record, (KernelArgument){0}, &fault,
                           error) &&
        fault.site != 0) {
        jit_report_fault(variant, &launch.call, binding, fault, error);
        error->kind = ERROR_INPUT;
    }
    jit_variant_free(variant);
    return !error_failed(error);
}
