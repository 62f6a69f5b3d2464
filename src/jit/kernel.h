// A Triton function on a device. It is specialized for each call's arguments, as Triton does it,
// and keeps its variants. One thread at a time may use it, and only that one calls its resolvers.
#pragma once

#include "jit/binding.h"
#include "jit/variant.h"

typedef struct JitKernel JitKernel;

// `specializations` has one for each parameter, or is NULL. The device, the function, and any
// function that a call gives as an argument must outlive the kernel.
JitKernel *jit_kernel_create(Device *device, const TritonFunction *function,
                             const Specialization *specializations);
void jit_kernel_free(JitKernel *kernel);

// It is told what tl.static_print writes, once for each variant. It is borrowed.
void jit_kernel_set_reporter(JitKernel *kernel, const Reporter *reporter);

Device *jit_kernel_device(const JitKernel *kernel);
const TritonFunction *jit_kernel_function(const JitKernel *kernel);

bool jit_kernel_bind(const JitKernel *kernel, const JitCall *call, JitBinding *binding,
                     Error *error);

// The call's variant, which the kernel owns. The first may leave it unbuilt.
JitVariant *jit_kernel_lower(JitKernel *kernel, const JitCall *call, Error *error);
JitVariant *jit_kernel_compile(JitKernel *kernel, const JitCall *call, Error *error);

// Compiles if it must, and queues the call. If that checks bounds it also waits, and a fault is an
// ERROR_RUNTIME with its line, its tensor and its program.
bool jit_kernel_launch(JitKernel *kernel, const JitCall *call, Error *error);
