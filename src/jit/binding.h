// Splits a call's arguments into the signature that a kernel is compiled for, and the numbers that
// it is launched with.
#pragma once

#include "jit/call.h"

enum {
    JIT_ALIGNMENT = 16, // a variant knows which integers and addresses are multiples of it
};

// What a parameter's argument may decide besides its type.
typedef enum {
    SPECIALIZE_FULLY,   // whether it is 1, and whether it is a multiple of 16
    SPECIALIZE_ON_ONE,  // do_not_specialize_on_alignment
    SPECIALIZE_NOTHING, // do_not_specialize
} Specialization;

typedef struct {
    TritonParameter parameter;
    Specialization specialization;
} JitParameter;

typedef struct {
    const char *name; // of the parameter that it is, or is in
    TritonType type;
} JitPointer;

// It must not move, and need not start zeroed.
typedef struct {
    TritonSignature signature;
    TritonValue values[JIT_MOST_VALUES]; // one for each parameter, and then the tuples' items
    int32_t value_count;
    KernelArgument arguments[3 * JIT_MOST_VALUES + 2]; // with room for those of checks
    int32_t argument_count;
    JitPointer pointers[JIT_MOST_VALUES];
    int32_t pointer_count;
} JitBinding;

bool jit_bind(const JitParameter *parameters, int32_t count, const JitCall *call,
              JitBinding *binding, Error *error);

// Appends bytes that are equal for equal signatures.
void jit_binding_append_key(const JitBinding *binding, Buffer *key);
