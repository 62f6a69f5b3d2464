// The host's side of a custom kernel's HostCalls.
#pragma once

#include <stdint.h>

#include "device/cpu/kernels/host_calls.h"

// In bytes, for a left factor of [m, k].
int64_t cpu_dot_room(int64_t m, int64_t k);

// `engine` is a CpuEngine. Call it in a task of cpu_engine_run_products().
void cpu_dot(const void *engine, const DotCall *call);

// Acquires and releases.
void cpu_atomic(const AtomicCall *call);
