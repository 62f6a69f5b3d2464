// How failures and messages leave the library.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "api/ingot.h"
#include "base/arena.h"
#include "base/reporter.h"

// The error's status. Its message becomes the thread's ingot_error().
IngotStatus status_of(const Error *error);
PRINTF_LIKE(2) IngotStatus status_fail(IngotStatus status, const char *format, ...);

// For a message: "the CPU", "cuda:1".
const char *dlpack_device_text(Arena *arena, DLDevice device);

// Hands a reporter's messages to a caller's listener, one at a time. It must not move.
typedef struct {
    Reporter reporter;
    IngotListener *listener;
    void *context;
    pthread_mutex_t lock;
    atomic_int stop; // whether the listener has asked for it
} Relay;

void relay_open(Relay *relay, IngotListener *listener, void *context);
