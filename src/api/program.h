// A caller's device, and a program that is loaded on it.
#pragma once

#include "api/draft.h"
#include "api/status.h"
#include "runtime/guest.h"

struct IngotDevice {
    DLDevice where;
    Relay relay;
    ThreadPool *threads;
    Device *device;
    Runtime *runtime;
    pthread_mutex_t lock; // recursive, as a tuner's hook may launch kernels
    atomic_int holders;   // the caller, and each program and kernel
};

// Where the scratch tensors stand among a program's.
enum {
    TENSOR_WORKSPACE,
    TENSOR_SAVED,
    FIRST_BOUND_TENSOR,
};

struct IngotProgram {
    IngotDevice *device;
    Guest *guest;
    BatchLimits limits;
    bool minimizes;
    AdamwOptions adamw;
    Int32Array bindings; // by tensor; -1 for scratch
    Map tensor_numbers;  // by name
};

static inline const Graph *graph_of_program(const IngotProgram *program) {
    return program_graph(guest_program(program->guest));
}

// NULL for scratch.
const Binding *binding_of_tensor(const IngotProgram *program, int64_t tensor);

IngotTensorInfo describe_tensor(const IngotProgram *program, int64_t tensor, int64_t tokens);

bool check_token_count(const IngotProgram *program, int64_t tokens, Error *error);
