#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "formats/json.h"
#include "graph/print.h"
#include "runtime/profile/output.h"

typedef enum {
    STEP_TRACK = 1,
    KERNEL_TRACK,
    COLLECTIVE_TRACK,
} Track;

// A rank's events. Each begins with the comma that parts it from the last.
typedef struct {
    Buffer *text;
    int32_t process;
} Events;

static void begin_event(Events events, const char *type, Track track) {
    buffer_format(events.text, ",\n{\"ph\": \"%s\", \"pid\": %d, \"tid\": %d, ", type,
                  events.process, (int)track);
}

static void append_label(Events events, const char *kind, Track track, const char *label) {
    begin_event(events, "M", track);
    buffer_format(events.text, "\"name\": \"%s\", \"args\": {\"name\": ", kind);
    json_append_text(events.text, label);
    buffer_append_string(events.text, "}}");
}

// Times are in microseconds. Both ends are rounded to nanoseconds first, or else neighbours could
// overlap by one, and viewers drop such slices.
static void begin_slice(Events events, Track track, double start, double end) {
    double first = round(1e9 * start);
    begin_event(events, "X", track);
    buffer_format(events.text, "\"ts\": %.3f, \"dur\": %.3f, ", 1e-3 * first,
                  1e-3 * (round(1e9 * end) - first));
}

// Leaves the slice's arguments open.
static void append_names(Buffer *text, const char *category, const char *name, const char *layer) {
    buffer_format(text, "\"cat\": \"%s\", \"name\": ", category);
    json_append_text(text, name);
    buffer_append_string(text, ", \"args\": {\"layer\": ");
    json_append_text(text, layer);
}

static void append_call(Events events, const ProfiledKernel *kernel, const ProfiledCall *call) {
    begin_slice(events, KERNEL_TRACK, call->time.start, call->time.end);
    append_names(events.text, phase_name(kernel->phase), kernel->name, kernel->layer);
    bool has_flops = call->cost.flops > 0;
    buffer_format(events.text, ", \"%s\": %" PRId64 "}}", has_flops ? "flops" : "bytes",
                  has_flops ? call->cost.flops : call->cost.bytes);
}

static void append_batch(Events events, const ProfiledBatch *batch) {
    Buffer *text = events.text;
    begin_slice(events, batch->is_aside ? COLLECTIVE_TRACK : KERNEL_TRACK, batch->start,
                batch->end);
    append_names(text, "collective", batch->name, batch->layer);
    buffer_format(text, ", \"calls\": %d, \"bytes\": %" PRId64, batch->collectives, batch->bytes);
    if (!isnan(batch->needed_at)) {
        buffer_format(text, ", \"needed_at\": %.3f, \"kernels_ahead\": %d", 1e6 * batch->needed_at,
                      batch->kernels_ahead);
    }
    buffer_append_string(text, "}}");
}

static void append_labels(Events events, const Profile *profile, const char *device) {
    Buffer name = {0};
    if (profile->comm != NULL) {
        buffer_format(&name, "rank %d: ", comm_rank(profile->comm));
        append_label(events, "thread_name", COLLECTIVE_TRACK, "collectives");
    }
    buffer_append_string(&name, device);
    append_label(events, "process_name", STEP_TRACK, buffer_string(&name));
    append_label(events, "thread_name", STEP_TRACK, "steps");
    append_label(events, "thread_name", KERNEL_TRACK, "kernels");
    buffer_free(&name);
}

void profile_append_events(const Profile *profile, const char *device, Buffer *text) {
    Events events = {text, comm_rank(profile->comm) + 1};
    append_labels(events, profile, device);
    for (int64_t index = 0; index < profile->steps.count; index++) {
        ProfiledStep step = profile->steps.items[index];
        begin_slice(events, STEP_TRACK, step.start, step.end);
        buffer_format(text, "\"cat\": \"step\", \"name\": \"step %" PRId64 "\"}", step.number);
    }
    for (int64_t index = 0; index < profile->calls.count; index++) {
        const ProfiledCall *call = &profile->calls.items[index];
        append_call(events, &profile->kernels.items[call->kernel], call);
    }
    for (int64_t index = 0; index < profile->batches.count; index++) {
        append_batch(events, &profile->batches.items[index]);
    }
}

bool profile_write_trace(const Buffer *events, const char *path, Error *error) {
    Buffer text = {0};
    buffer_append_string(&text, "{\"traceEvents\": [");
    buffer_append(&text, events->bytes + 1, events->size - 1);
    buffer_append_string(&text, "\n]}\n");
    bool written = file_write(path, text.bytes, text.size, error);
    buffer_free(&text);
    return written;
}
