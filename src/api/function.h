// A caller's Triton function.
#pragma once

#include <pthread.h>

#include "api/ingot.h"
#include "jit/binding.h"

struct IngotFunction {
    TritonFunction *parsed;
    Specialization *specializations; // by parameter
    IngotResolver *resolver;
    void *context;
    Arena arena;          // has the source, and the resolver's answers
    pthread_mutex_t lock; // of the arena: kernels on several devices may compile at once
};
