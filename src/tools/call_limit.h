#pragma once

#include "base/error.h"
#include "base/wait.h"

// How long a call may take.
typedef struct {
    double seconds;
    const atomic_int *stop; // or NULL. Once it is not 0, the call fails at once
} CallLimit;

// How often a wait looks at `stop`.
static const double SECONDS_TO_HEAR_A_STOP = 0.05;

// False, with an error, if the call has no time left.
static inline bool call_limit_check_time(CallLimit limit, double seconds_left, Error *error) {
    return seconds_left > 0 ||
           error_set(error, ERROR_RUNTIME, "no result within the timeout of %g s", limit.seconds);
}
