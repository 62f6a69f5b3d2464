// The memory that a device's programs share: named state, and one workspace for their activations.
#pragma once

#include "comm/comm.h"
#include "compiler/compile.h"
#include "device/tuning.h"

typedef struct Runtime Runtime;

// Left free, for what libraries, loaded code and recordings take once a program runs.
#define RUNTIME_RESERVED_BYTES (INT64_C(128) << 20)

// A BINDING_STATE that is no cache, in device memory.
typedef struct {
    Binding binding; // a copy that the runtime owns
    void *data;
    int64_t bytes;
} State;

// The device must outlive the runtime, and the runtime its executables.
Runtime *runtime_create(Device *device);
void runtime_destroy(Runtime *runtime);
Device *runtime_device(const Runtime *runtime);

// A runtime starts as one rank alone. Give it others before its first program.
void runtime_set_ranks(Runtime *runtime, Comm *comm, const Mesh *mesh);
Comm *runtime_comm(const Runtime *runtime);
const Mesh *runtime_mesh(const Runtime *runtime);

// A runtime starts with TUNE_NEVER. Set the mode, and adopt earlier choices, before the first run.
void runtime_set_tune_mode(Runtime *runtime, TuneMode mode, uint64_t seed);
Tuning *runtime_tuning(Runtime *runtime);

// The state of all programs loaded so far, in the order in which they declared it. The pointers
// last as long as the runtime.
int64_t runtime_state_count(const Runtime *runtime);
const State *runtime_state_at(const Runtime *runtime, int64_t index);
const State *runtime_find_state(const Runtime *runtime, const char *name);

// A parameter's companion of that role, or NULL.
const State *runtime_find_companion(const Runtime *runtime, const State *parameter,
                                    const char *role);

// The most device memory that state and activations have taken.
int64_t runtime_peak_bytes(const Runtime *runtime);
