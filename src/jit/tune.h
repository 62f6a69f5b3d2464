// Times calls, and finds the fastest of several. Tensors are left as they were found: the caller
// then makes the one launch.
#pragma once

#include "jit/timer.h"

// The median of the launches that fit in about `budget` seconds. On a GPU each starts with a cold
// L2 cache.
bool jit_time(JitKernel *kernel, const JitCall *call, double budget, double *seconds, Error *error);

typedef struct {
    const JitCall *candidates; // with the same tensors and stream
    int32_t count;
    // What the choice is kept under, besides the device, the source and the candidates' constants.
    // With NULL the disk cache is not used.
    const char *key;
    JitHook *hook; // or NULL
    void *context;
    // NULL, or is given each one's time: infinity if it was skipped, NaN if the cache answered.
    double *seconds;
} JitContest;

// The fastest candidate's number, or -1. They are compiled side by side. Those that do not fit the
// device or fail a static_assert are skipped, unless all do.
int32_t jit_tune(JitKernel *kernel, const JitContest *contest, Error *error);

// The same with a timer that is open, and without the disk cache.
int32_t jit_race(JitTimer *timer, const JitCall *candidates, int32_t count, double *seconds,
                 Error *error);
