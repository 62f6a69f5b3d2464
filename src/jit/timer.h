// Launches calls again and again on the same tensors, each time from their first contents.
#pragma once

#include "jit/kernel.h"

// Runs before and after each launch of a candidate. Work that it puts in the call's stream is in
// order with the launch, and is not timed.
typedef bool JitHook(void *context, int32_t candidate, bool is_before, Error *error);

typedef struct {
    JitTensor tensor;
    void *copy;
} SavedTensor;

// Set the first four members, and open it.
typedef struct {
    JitKernel *kernel;
    JitStream stream;
    JitHook *hook; // or NULL
    void *context;
    ARRAY(SavedTensor) saved;
    void *flush; // memory that is written to empty a GPU's L2 cache
} JitTimer;

// Until it is closed, which it must be even after a failure, work goes to the device's first queue.
bool jit_timer_open(JitTimer *timer, Error *error);

// Puts the tensors back, and waits.
bool jit_timer_close(JitTimer *timer, Error *error);

// Keeps the contents of the call's tensors that the variant may write, unless it has them.
bool jit_timer_save(JitTimer *timer, const JitCall *call, const JitVariant *variant, Error *error);
void jit_timer_restore(const JitTimer *timer);

// The median of the launches that fit in about `budget` seconds. A call that checks bounds is
// launched so once, and is then timed without.
bool jit_timer_measure(JitTimer *timer, const JitCall *call, int32_t candidate, double budget,
                       double *seconds, Error *error);
