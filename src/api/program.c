#include "api/program.h"

#include <inttypes.h>

enum {
    MOST_THREADS = 4096
};

// --- Devices ---

static bool check_place(DLDevice where, int32_t threads, Error *error) {
    bool is_known = (where.device_type == kDLCPU && where.device_id == 0) ||
                    (where.device_type == kDLCUDA && where.device_id >= 0);
    if (!is_known) {
        return error_set(error, ERROR_INPUT,
                         "the device {%d, %d} is neither {kDLCPU, 0} nor {kDLCUDA, a GPU's number}",
                         where.device_type, where.device_id);
    }
    return (threads >= 0 && threads <= MOST_THREADS) ||
           error_set(error, ERROR_INPUT, "threads is %d, and must be from 0 to %d", threads,
                     MOST_THREADS);
}

IngotStatus ingot_device_open(DLDevice where, int32_t threads, IngotListener *listener,
                              void *context, IngotDevice **device) {
    if (device == NULL) {
        return status_fail(INGOT_BAD_INPUT, "%s: device is NULL", __func__);
    }
    *device = NULL;
    Error error = {0};
    if (!check_place(where, threads, &error)) {
        return status_of(&error);
    }
    IngotDevice *opened = NEW(IngotDevice);
    *opened = (IngotDevice){where, .threads = thread_pool_create(threads),
                            .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, .holders = 1};
    relay_open(&opened->relay, listener, context);
    DeviceOptions options = {
        .kind = where.device_type == kDLCUDA ? DEVICE_CUDA : DEVICE_CPU,
        .is_guest = true,
        .local_rank = where.device_id,
        .threads = opened->threads,
        .reporter = &opened->relay.reporter,
    };
    opened->device = device_open(&options, &error);
    if (opened->device == NULL) {
        ingot_device_free(opened);
        return status_of(&error);
    }
    opened->runtime = runtime_create(opened->device);
    *device = opened;
    return INGOT_OK;
}

void ingot_device_free(IngotDevice *device) {
    if (device != NULL && --device->holders == 0) {
        runtime_destroy(device->runtime);
        device_close(device->device);
        thread_pool_destroy(device->threads);
        free(device);
    }
}

// --- Programs ---

static const char *const HOST_INPUTS[] = {SPANS_INPUT, ADAMW_INPUT, NULL};

static void add_tensor(IngotProgram *program, const char *name, int32_t binding) {
    map_put_string(&program->tensor_numbers, name, program->bindings.count);
    array_push(&program->bindings, binding);
}

static bool is_callers(const Binding *binding) {
    bool is_idle = binding->kind == BINDING_STATE && !binding_is_parameter(binding) &&
                   binding->read == 0 && binding->written == 0;
    return !is_idle && binding->kind != BINDING_TABLE && strcmp(binding->name, SPANS_INPUT) != 0 &&
           strcmp(binding->name, ADAMW_INPUT) != 0;
}

static void list_tensors(IngotProgram *program) {
    const Graph *graph = graph_of_program(program);
    add_tensor(program, INGOT_WORKSPACE, -1);
    add_tensor(program, INGOT_SAVED, -1);
    for (int32_t number = 0; number < graph->bindings.count; number++) {
        const Binding *binding = &graph->bindings.items[number];
        if (is_callers(binding)) {
            add_tensor(program, binding->name, number);
        }
    }
}

static void tell_of_emulation(const IngotDevice *device, Scaling scaling) {
    if (scaling != SCALING_NONE && !scaling_is_native(scaling, device->device)) {
        report_message(&device->relay.reporter, "8 bits are " EMULATION_NOTICE);
    }
}

IngotStatus ingot_compile(IngotDevice *device, IngotGraph *graph, IngotProgram **program) {
    if (program != NULL) {
        *program = NULL;
    }
    if (device == NULL || graph == NULL || program == NULL) {
        return status_fail(INGOT_BAD_INPUT, "%s: an argument is NULL", __func__);
    }
    Error error = {0};
    pthread_mutex_lock(&device->lock);
    Program *compiled = draft_compile(graph, device->device, &error);
    Guest *guest =
        compiled != NULL ? guest_load(device->runtime, compiled, HOST_INPUTS, &error) : NULL;
    pthread_mutex_unlock(&device->lock);
    if (guest != NULL) {
        device->holders++;
        *program = NEW(IngotProgram);
        **program = (IngotProgram){device, guest, graph->limits, graph->minimizes, graph->adamw};
        list_tensors(*program);
        tell_of_emulation(device, graph->low_precision.scaling);
    }
    return status_of(&error);
}

void ingot_program_free(IngotProgram *program) {
    if (program == NULL) {
        return;
    }
    pthread_mutex_lock(&program->device->lock);
    guest_destroy(program->guest);
    pthread_mutex_unlock(&program->device->lock);
    ingot_device_free(program->device);
    array_free(&program->bindings);
    map_free(&program->tensor_numbers);
    free(program);
}

// --- Their tensors ---

const Binding *binding_of_tensor(const IngotProgram *program, int64_t tensor) {
    int32_t number = program->bindings.items[tensor];
    return number < 0 ? NULL : &graph_of_program(program)->bindings.items[number];
}

static DLDataType dlpack_type(DType dtype) {
    DLDataTypeCode code = dtype == DTYPE_F32 ? kDLFloat : dtype == DTYPE_BF16 ? kDLBfloat : kDLInt;
    return (DLDataType){code, (uint8_t)(8 * dtype_size(dtype)), 1};
}

static IngotRole role_of(const Binding *binding) {
    if (binding->kind == BINDING_STATE || strcmp(binding->name, SCALING_LOST_SHARES) == 0) {
        return binding_is_parameter(binding) ? INGOT_WEIGHT : INGOT_STATE;
    }
    return binding->kind == BINDING_INPUT ? INGOT_INPUT : INGOT_OUTPUT;
}

// It has room for any number of sequences.
static IngotTensorInfo describe_scratch(const IngotProgram *program, int64_t tensor,
                                        int64_t tokens) {
    const int64_t counts[] = {0, tokens, program->limits.sequences};
    bool is_saved = tensor == TENSOR_SAVED;
    int64_t bytes = (is_saved ? guest_kept_bytes : guest_workspace_bytes)(program->guest, counts);
    return (IngotTensorInfo){
        is_saved ? INGOT_SAVED : INGOT_WORKSPACE, INGOT_SCRATCH, {kDLUInt, 8, 1}, 1, {bytes}};
}

IngotTensorInfo describe_tensor(const IngotProgram *program, int64_t tensor, int64_t tokens) {
    const Binding *binding = binding_of_tensor(program, tensor);
    if (binding == NULL) {
        return describe_scratch(program, tensor, tokens);
    }
    IngotTensorInfo info = {binding->name, role_of(binding), dlpack_type(binding->dtype),
                            binding->shape.rank};
    _Static_assert(sizeof info.shape >= sizeof binding->shape.dims, "a shape fits");
    memcpy(info.shape, binding->shape.dims, sizeof binding->shape.dims);
    info.shape[0] = binding->shape.token_axis != 0 ? tokens : info.shape[0];
    if (info.role == INGOT_WEIGHT) {
        info.initial_mean = binding->weights[0].initial_mean;
        info.initial_deviation = binding->weights[0].initial_deviation;
    }
    return info;
}

bool check_token_count(const IngotProgram *program, int64_t tokens, Error *error) {
    return (tokens >= 0 && tokens <= program->limits.tokens) ||
           error_set(error, ERROR_INPUT,
                     "the batch has %" PRId64 " tokens, and the graph was made for up to %" PRId64,
                     tokens, program->limits.tokens);
}

int64_t ingot_tensor_count(const IngotProgram *program) {
    return program != NULL ? program->bindings.count : 0;
}

IngotStatus ingot_tensor_info(const IngotProgram *program, int64_t index, int64_t tokens,
                              IngotTensorInfo *info) {
    if (info == NULL || index < 0 || index >= ingot_tensor_count(program)) {
        return status_fail(INGOT_BAD_INPUT, "%s: there is no tensor %" PRId64 ", or info is NULL",
                           __func__, index);
    }
    Error error = {0};
    if (check_token_count(program, tokens, &error)) {
        *info = describe_tensor(program, index, tokens);
    }
    return status_of(&error);
}
