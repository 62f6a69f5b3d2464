// Waiting for a while, and for a stop.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

#include "base/error.h"

// `stop` may be NULL.
static inline bool stop_was_asked(const atomic_int *stop) {
    return stop != NULL && *stop != 0;
}

// False, with an error, once there has been one.
static inline bool check_not_stopped(const atomic_int *stop, Error *error) {
    return !stop_was_asked(stop) || error_set(error, ERROR_RUNTIME, "it was stopped");
}

// On CLOCK_MONOTONIC.
static inline struct timespec wait_deadline(double seconds) {
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    long long nanoseconds = end.tv_nsec + (long long)(1e9 * seconds);
    end.tv_sec += nanoseconds / 1000000000;
    end.tv_nsec = nanoseconds % 1000000000;
    return end;
}

// As pthread_cond_wait(), for at most that long.
static inline void wait_for_signal(pthread_cond_t *condition, pthread_mutex_t *lock,
                                   double seconds) {
    struct timespec end = wait_deadline(seconds);
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &end);
}
