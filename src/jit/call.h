// One launch of a Triton function, as its caller sees it.
#pragma once

#include "device/custom.h"
#include "triton/triton.h"

// The most values in a call's arguments, with tuples and all that is in them.
#define JIT_MOST_VALUES 256

#define JIT_DEFAULT_OPTIONS ((CustomOptions){.warps = 4, .stages = 3})

typedef struct {
    int64_t programs[3]; // along each axis; 1 along those that are not used
} JitGrid;

// See CustomLaunch. Zeroed, it is the device's first queue.
typedef struct {
    bool is_callers;
    void *handle;
} JitStream;

typedef struct {
    char *address;
    // From its lowest byte to past its highest. Only checking, timing and tuning need these.
    char *first;
    char *end;
    bool is_read_only;
} JitTensor;

typedef struct {
    // One for each parameter. A TRITON_SCALAR has its value in `integer` or `real`, and a type of
    // I1, I64, U64 or FP64: the kernel's own type follows from the value and the parameter.
    // Constants stay constants.
    const TritonValue *arguments;
    const JitTensor *tensors; // one for each TRITON_POINTER, in order
    int32_t tensor_count;
    JitGrid grid;
    CustomOptions options; // one that is 0 is the default, or is searched for
    bool checks_bounds;
    JitStream stream;
} JitCall;

// A bool or a number as the TRITON_SCALAR that a call takes. Other values are returned as they are.
static inline TritonValue jit_scalar(TritonValue value) {
    if (value.kind == TRITON_BOOL || value.kind == TRITON_INTEGER || value.kind == TRITON_REAL) {
        TritonType whole = value.type == TRITON_U64 ? TRITON_U64 : TRITON_I64;
        value.type = value.kind == TRITON_REAL   ? TRITON_FP64
                     : value.kind == TRITON_BOOL ? TRITON_I1
                                                 : whole;
        value.kind = TRITON_SCALAR;
    }
    return value;
}
