#include "api/status.h"

#include <stdio.h>

_Static_assert((int)ERROR_RUNTIME == INGOT_FAILED && (int)ERROR_INPUT == INGOT_BAD_INPUT &&
                   (int)ERROR_MEMORY == INGOT_NO_MEMORY,
               "a kind of error is its status");

static _Thread_local char last_message[sizeof(Error)];

const char *ingot_error(void) {
    return last_message;
}

const char *ingot_version(void) {
    return INGOT_VERSION;
}

IngotStatus status_fail(IngotStatus status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_message, sizeof last_message, format, arguments);
    va_end(arguments);
    return status;
}

IngotStatus status_of(const Error *error) {
    return error_failed(error) ? status_fail((IngotStatus)error->kind, "%s", error->message)
                               : INGOT_OK;
}

static void relay_message(void *context, const char *text) {
    Relay *relay = context;
    pthread_mutex_lock(&relay->lock);
    if (relay->listener != NULL && !relay->listener(relay->context, text)) {
        relay->stop = 1;
    }
    pthread_mutex_unlock(&relay->lock);
}

static void relay_progress(void *context, const char *text, int64_t done, int64_t total) {
    (void)done;
    (void)total;
    relay_message(context, text);
}

void relay_open(Relay *relay, IngotListener *listener, void *context) {
    *relay = (Relay){
        .reporter = {relay_message, relay_progress, relay},
        .listener = listener,
        .context = context,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
}

const char *dlpack_device_text(Arena *arena, DLDevice device) {
    if (device.device_type == kDLCUDA) {
        return arena_format(arena, "cuda:%d", device.device_id);
    }
    return device.device_type == kDLCPU
               ? "the CPU"
               : arena_format(arena, "the device {%d, %d}", device.device_type, device.device_id);
}
