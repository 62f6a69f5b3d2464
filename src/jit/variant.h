// A Triton function that is compiled for one signature, on one device.
#pragma once

#include "jit/call.h"

typedef struct {
    Device *device;
    const TritonFunction *function; // borrowed
    CustomOptions options;
    int32_t grid_rank;
    int32_t argument_count; // of TRITON_SCALARs and TRITON_POINTERs
    TritonKernel lowered;
    // Once it is built:
    Buffer source;
    CustomNeeds needs;
    DeviceKernel *code;
} JitVariant;

// An option that is 0 is the default.
CustomOptions jit_options_or_default(CustomOptions options);

JitVariant *jit_variant_lower(Device *device, const TritonFunction *function,
                              const TritonSignature *signature, CustomOptions options,
                              Error *error);

// Does nothing if it is built. Blocks that the device cannot hold are ERROR_MEMORY.
bool jit_variant_build(JitVariant *variant, Error *error);

// Those two in one.
JitVariant *jit_variant_compile(Device *device, const TritonFunction *function,
                                const TritonSignature *signature, CustomOptions options,
                                Error *error);

// Builds variants of one device side by side. Those that are NULL are passed over. Each has its own
// place in `errors`.
void jit_variants_build(JitVariant *const *variants, int64_t count, Error *errors);

void jit_variant_free(JitVariant *variant);

// Whether it may write through the TRITON_POINTER of that number.
static inline bool jit_variant_writes(const JitVariant *variant, int32_t pointer) {
    return pointer >= 64 || (variant->lowered.written >> pointer & 1) != 0;
}

// What tl.static_print wrote while it was lowered, as a message for each line.
void jit_variant_tell_printed(const JitVariant *variant, const Reporter *reporter);

// Of what it computes and of its options; the same in every process.
uint64_t jit_variant_hash(const JitVariant *variant, uint64_t seed);

KernelArgument jit_real_argument(double real);

// Queues it, with no lookup, allocation or waiting, so it can be recorded. `arguments` has the
// signature's TRITON_SCALARs and TRITON_POINTERs, which must be what it says of them; and then,
// if it checks bounds, part 3 of a TritonKernel's parameters.
bool jit_variant_launch(const JitVariant *variant, const KernelArgument *arguments, JitGrid grid,
                        JitStream stream, Error *error);

// Work on the device's first queue between these two takes its place in the stream.
bool jit_join_stream(Device *device, JitStream stream, Error *error);
bool jit_leave_stream(Device *device, JitStream stream, Error *error);
