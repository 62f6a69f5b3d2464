// Holds an op's kernel to the op's formula, on its device, at the width, the strides and the
// alignment that a program will call it with.
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "jit/op_code.h"
#include "jit/op_sample.h"

enum {
    FEW_ROWS = 37,
    PADDED_ROWS = 3,
    DEVICE_ALIGNMENT = 256,
};

// Of an element's size plus the root mean square of its row. bf16's allows for a kernel that rounds
// a few times on its way, and fp32's for approximate functions and another order of sums.
static double tolerance_of(DType dtype) {
    return dtype == DTYPE_BF16 ? 0x1p-6 : 0x1p-14;
}

typedef struct {
    int32_t live_count;
    TritonFault fault;
} Header;

typedef struct {
    const OpCode *code;
    Device *device;
    int64_t live_rows;
    OpSample sample;
    OpCall call;  // on the device
    char *memory; // a Header, and then the tensors
    int64_t bytes;
} Trial;

static int64_t tensor_bytes(const OpCall *call, int32_t tensor) {
    return op_tensor_span(call, tensor) * dtype_size(op_tensor_dtype(call, tensor));
}

static bool allocate(Trial *trial, const OpCall *like, Error *error) {
    OpCall *call = &trial->call;
    *call = trial->sample.call;
    int64_t offsets[OP_MOST_TENSORS];
    trial->bytes = sizeof(Header);
    for (int32_t tensor = 0; tensor < call->tensor_count; tensor++) {
        uintptr_t skew = (uintptr_t)like->tensors[tensor].data - (uintptr_t)trial->bytes;
        offsets[tensor] = trial->bytes + (int64_t)(skew % DEVICE_ALIGNMENT);
        trial->bytes = offsets[tensor] + tensor_bytes(call, tensor);
    }
    trial->memory = trial->device->ops->allocate(trial->device, trial->bytes, error);
    if (trial->memory == NULL) {
        return false;
    }
    for (int32_t tensor = 0; tensor < call->tensor_count; tensor++) {
        call->tensors[tensor].data = trial->memory + offsets[tensor];
    }
    call->live_count = &((Header *)trial->memory)->live_count;
    call->rows_for_each = like->rows_for_each != 0;
    return true;
}

static void upload(const Trial *trial) {
    Device *device = trial->device;
    device->ops->upload(device, trial->memory, &(Header){(int32_t)trial->live_rows},
                        sizeof(Header));
    for (int32_t tensor = 0; tensor < trial->call.tensor_count; tensor++) {
        device->ops->upload(device, trial->call.tensors[tensor].data,
                            trial->sample.call.tensors[tensor].data,
                            tensor_bytes(&trial->call, tensor));
    }
}

// --- Comparing ---

static double root_mean_square(const float *elements, int64_t count) {
    double sum = 0;
    for (int64_t index = 0; index < count; index++) {
        sum += (double)elements[index] * elements[index];
    }
    return sqrt(sum / (double)count);
}

// Or -1.
static int64_t find_wrong_column(const OpCall *call, const float *found, const float *expected) {
    double size = root_mean_square(expected, call->columns);
    for (int64_t column = 0; column < call->columns; column++) {
        double allowed = tolerance_of(call->dtype) * (fabsf(expected[column]) + size);
        if (!(fabsf(found[column] - expected[column]) <= allowed)) {
            return column;
        }
    }
    return -1;
}

static void sum_parts(float *parts, int64_t columns) {
    for (int64_t index = columns; index < CUSTOM_GRADIENT_PARTS * columns; index++) {
        parts[index % columns] += parts[index];
    }
}

// `row` is -1 for a sum of parts.
static bool refuse(const Trial *trial, int32_t tensor, int64_t row, int64_t column, float found,
                   float expected, Error *error) {
    const OpCall *call = &trial->call;
    const TritonFunction *function = op_function(call->op, call->is_backward);
    const char *name = triton_parameter(function, tensor).name;
    Buffer text = {0};
    if (row < 0) {
        buffer_format(&text, "the sum of %s[:, %" PRId64 "]", name, column);
    } else {
        buffer_format(&text, "%s[%" PRId64 ", %" PRId64 "]", name, row, column);
    }
    place_record(error, triton_function_place(function),
                 "%s differs from the built-in %s, on %" PRId64 " rows of %" PRId64
                 " in %s: %s is %.7g%s, and should be %.7g",
                 triton_function_name(function), call->op->name, trial->live_rows, call->columns,
                 dtype_name(call->dtype), text.bytes, isnan(found) ? NAN : found,
                 isnan(found) ? " (as is all that it does not write)" : "", expected);
    buffer_free(&text);
    return false;
}

static bool compare_rows(const Trial *trial, int32_t tensor, float *found, Error *error) {
    const OpCall *call = &trial->call;
    bool is_parts = op_tensor_role(call->op, call->is_backward, tensor) == TENSOR_PARTS;
    if (is_parts) {
        sum_parts(found, call->columns);
    }
    const float *expected = trial->sample.expected[tensor];
    for (int64_t row = 0; row < (is_parts ? 1 : call->rows); row++) {
        int64_t start = row * call->columns;
        int64_t column = find_wrong_column(call, found + start, expected + start);
        if (column >= 0) {
            return refuse(trial, tensor, is_parts ? -1 : row, column, found[start + column],
                          expected[start + column], error);
        }
    }
    return true;
}

static bool compare_result(const Trial *trial, int32_t tensor, Error *error) {
    const OpCall *call = &trial->call;
    Device *device = trial->device;
    int64_t count = op_tensor_span(call, tensor);
    char *stored = NEW_ARRAY(char, tensor_bytes(call, tensor));
    float *found = NEW_ARRAY(float, count);
    device->ops->download(device, stored, call->tensors[tensor].data, tensor_bytes(call, tensor));
    dtype_convert(DTYPE_F32, found, op_tensor_dtype(call, tensor), stored, count);
    bool is_alike = device->ops->wait(device, error) && compare_rows(trial, tensor, found, error);
    free(found);
    free(stored);
    return is_alike;
}

// Bounds are checked with every row live, so that the last one ends where its tensor does. Then the
// very code that programs will launch runs with padding.
static bool run_trial(const Trial *trial, Error *error) {
    const OpCall *call = &trial->call;
    OpCall all_live = *call;
    all_live.rows_for_each = 0;
    upload(trial);
    if (!op_code_run_checked(trial->code, &all_live, &((Header *)trial->memory)->fault, error)) {
        return false;
    }
    upload(trial);
    op_code_run(trial->code, call);
    for (int32_t tensor = op_operand_count(call->op, call->is_backward);
         tensor < call->tensor_count; tensor++) {
        if (!compare_result(trial, tensor, error)) {
            return false;
        }
    }
    return true;
}

static bool check(const OpCode *code, const OpCall *like, int64_t live_rows, Error *error) {
    Device *device = op_code_device(code);
    Trial trial = {code, device, live_rows};
    int64_t rows = trial.live_rows + (like->rows_for_each != 0 ? PADDED_ROWS : 0);
    op_sample_make(&trial.sample, like, rows, trial.live_rows, device->threads);
    bool is_alike = allocate(&trial, like, error) && run_trial(&trial, error);
    if (trial.memory != NULL) {
        device->ops->release(device, trial.memory, trial.bytes);
    }
    op_sample_free(&trial.sample);
    return is_alike;
}

// Of programs that walk rows, most first have none, and then some have two.
static bool check_counts(const OpCode *code, const OpCall *call, Error *error) {
    return check(code, call, FEW_ROWS, error) &&
           (!op_walks_rows(call->op, call->is_backward) ||
            check(code, call, CUSTOM_GRADIENT_PARTS + FEW_ROWS, error));
}

bool op_code_admit(const OpCode *code, const OpCall *call, Error *error) {
    return op_code_reserve(code, call, error) &&
           (call->op->formula == NULL || check_counts(code, call, error));
}
