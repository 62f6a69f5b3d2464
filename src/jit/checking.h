// The checking mode: launches a variant that checks bounds, and words its first fault.
#pragma once

#include "jit/binding.h"
#include "jit/variant.h"

// Launches it on the device's first queue, and waits. `record` is the device's memory for a
// TritonFault. `extra` is for a variant that has one parameter more than a TritonKernel's.
bool jit_launch_checked(const JitVariant *variant, const JitCall *call, JitBinding *binding,
                        void *record, KernelArgument extra, TritonFault *fault, Error *error);

// Records a fault, whose site is not 0, as an ERROR_RUNTIME.
void jit_report_fault(const JitVariant *variant, const JitCall *call, const JitBinding *binding,
                      TritonFault fault, Error *error);
