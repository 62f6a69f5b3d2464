#include "runtime/executable.h"

#include <inttypes.h>

#include "base/integer.h"
#include "runtime/courier.h"
#include "runtime/seat.h"
#include "runtime/tuner.h"

// A recording holds device memory for each step. Past these, the least recently used one goes.
#define MOST_RECORDINGS 64
#define FEWEST_RECORDINGS 2
#define MOST_RECORDED_STEPS 64000

// Tuning a bucket takes as long as several runs. Near a tuned one it gains a few percent, so it
// waits until the bucket has proved to be a common one.
#define RUNS_BEFORE_TUNING 64
#define NEAR_RATIO 1.5

typedef struct {
    int64_t *counts;
    bool is_full;
    DeviceRecording *recording; // NULL if the program is launched directly
    int64_t last_run;
    int64_t runs;
    bool is_tuned;
} Recording;

struct Executable {
    Runtime *runtime;
    Device *device;
    Program *program;
    Error error;

    Launcher launcher;
    Exchanger exchanger;

    ARRAY(Seat) seats;
    Seat *seat; // the selected one
    Half half;
    int64_t workspace_generation;
    CacheLayout caches;

    ARRAY(Recording) recordings;
    int64_t runs;
};

static const Graph *graph_of(const Executable *executable) {
    return executable->program->graph;
}

// --- Loading ---

static bool open_seats(Executable *executable, int32_t count, Error *error) {
    const Program *program = executable->program;
    if (!runtime_admit(executable->runtime, program, count * seat_bytes(program), error)) {
        return false;
    }
    array_reserve(&executable->seats, count);
    executable->seat = executable->seats.items;
    while (executable->seats.count < count && !error_failed(error)) {
        seat_open(&executable->seats.items[executable->seats.count++], executable->runtime, program,
                  error);
    }
    return !error_failed(error);
}

Executable *executable_load_seats(Runtime *runtime, Program *program, int32_t seats, Error *error) {
    Executable *executable = NEW(Executable);
    *executable = (Executable){
        .runtime = runtime,
        .device = runtime_device(runtime),
        .program = program,
        .caches = workspace_cache_layout(program->graph),
    };
    // Joining comes first, so that a rank which lacks memory leaves no other waiting for it.
    if (exchanger_open(&executable->exchanger, runtime, program, error) &&
        open_seats(executable, seats, error)) {
        executable->launcher = launcher_create(program, runtime_code(runtime));
        code_cache_build(runtime_code(runtime), error);
    }
    if (error_failed(error)) {
        executable_destroy(executable);
        return NULL;
    }
    return executable;
}

Executable *executable_load(Runtime *runtime, Program *program, Error *error) {
    return executable_load_seats(runtime, program, 1, error);
}

static void discard_recording(Executable *executable, int64_t index) {
    Recording *recording = &executable->recordings.items[index];
    executable->device->ops->discard(executable->device, recording->recording);
    free(recording->counts);
    *recording = executable->recordings.items[--executable->recordings.count];
}

static void discard_recordings(Executable *executable) {
    while (executable->recordings.count > 0) {
        discard_recording(executable, 0);
    }
}

void executable_destroy(Executable *executable) {
    if (executable == NULL) {
        return;
    }
    discard_recordings(executable);
    array_free(&executable->recordings);
    for (int64_t index = 0; index < executable->seats.count; index++) {
        seat_close(&executable->seats.items[index]);
    }
    array_free(&executable->seats);
    launcher_free(&executable->launcher);
    exchanger_close(&executable->exchanger);
    program_destroy(executable->program);
    free(executable);
}

const Program *executable_program(const Executable *executable) {
    return executable->program;
}

bool executable_has(const Executable *executable, const char *binding) {
    return graph_find_binding(program_graph(executable_program(executable)), binding) >= 0;
}

bool executable_has_axis(const Executable *executable, const char *axis) {
    return graph_find_token_axis(program_graph(executable_program(executable)), axis) != 0;
}

// --- Inputs and outputs ---

void executable_select(Executable *executable, int32_t seat, Half half) {
    executable->seat = &executable->seats.items[seat];
    executable->half = half;
}

void executable_list_flows(const Executable *executable, Flow flow, BindingKind kind,
                           CollectiveArray *list) {
    Frame frame = seat_frame(executable->seat);
    exchanger_list_flows(&executable->exchanger, flow, kind, &frame, list);
}

void executable_set_count(Executable *executable, const char *token_axis, int64_t count) {
    int32_t number = graph_find_token_axis(graph_of(executable), token_axis);
    TokenAxis axis = graph_of(executable)->token_axes.items[number];
    if (number == 0 || count < 0 || count > min64(axis.capacity, INT32_MAX)) {
        error_record(&executable->error, ERROR_RUNTIME,
                     "the program has no room for %" PRId64 " %s", count, token_axis);
        return;
    }
    seat_set_count(executable->seat, number, count);
}

const int32_t *executable_live_counts(const Executable *executable) {
    return executable->seat->live_counts;
}

// -1 if there is none.
static int32_t find_binding(Executable *executable, const char *name, BindingKind kind) {
    int32_t number = graph_find_binding(graph_of(executable), name);
    if (number < 0 || graph_of(executable)->bindings.items[number].kind != kind) {
        error_record(&executable->error, ERROR_RUNTIME, "the program has no %s named %s",
                     kind == BINDING_INPUT ? "input" : "output", name);
        return -1;
    }
    return number;
}

void executable_write(Executable *executable, const char *input, const void *elements) {
    int32_t binding = find_binding(executable, input, BINDING_INPUT);
    if (binding >= 0) {
        seat_write(executable->seat, binding, elements);
    }
}

bool executable_wait(Executable *executable, Error *error) {
    if (error_failed(&executable->error)) {
        return error_set(error, executable->error.kind, "%s", executable->error.message);
    }
    return executable->device->ops->wait(executable->device, error);
}

bool executable_read(Executable *executable, const char *output, void *elements, Error *error) {
    int32_t binding = find_binding(executable, output, BINDING_OUTPUT);
    if (binding >= 0) {
        seat_read(executable->seat, binding, elements);
    }
    return executable_wait(executable, error);
}

// --- Running ---

// What the caches leave of it.
static Workspace activation_space(const Executable *executable) {
    Workspace workspace = runtime_workspace(executable->runtime);
    workspace.data += executable->caches.bytes;
    workspace.bytes -= executable->caches.bytes;
    return workspace;
}

static void follow_workspace(Executable *executable) {
    Workspace workspace = runtime_workspace(executable->runtime);
    if (workspace.bytes < executable->caches.bytes + executable->program->memory.workspace_bytes) {
        error_record(&executable->error, ERROR_MEMORY,
                     "the workspace was lost when it could not grow");
        return;
    }
    runtime_claim_workspace(executable->runtime, executable->caches);
    if (workspace.generation != executable->workspace_generation) {
        executable->workspace_generation = workspace.generation;
        discard_recordings(executable);
        for (int64_t index = 0; index < executable->seats.count; index++) {
            seat_locate_in_workspace(&executable->seats.items[index], workspace.data,
                                     executable->caches.bytes);
        }
    }
}

bool executable_has_its_cache(const Executable *executable) {
    return runtime_workspace(executable->runtime).cache_key == executable->caches.key;
}

// Ranks come to a bucket at different times, and NCCL needs all to record a collective together.
static bool is_recorded(const Program *program) {
    return program->device->ops->replay != NULL && mesh_size(&program->graph->mesh, MESH_ALL) == 1;
}

// Of the selected half.
typedef struct {
    int32_t first;
    int32_t end;
} StepRange;

static StepRange selected_steps(const Executable *executable) {
    const Schedule *schedule = &executable->program->schedule;
    int32_t cut = schedule_cut(schedule);
    return executable->half == HALF_FIRST ? (StepRange){0, cut}
                                          : (StepRange){cut, (int32_t)schedule->steps.count};
}

// Chooses how the steps run at the current counts, and does their set-up.
static bool prepare_steps(Executable *executable, bool may_measure) {
    Launcher *launcher = &executable->launcher;
    Runtime *runtime = executable->runtime;
    Frame frame = seat_frame(executable->seat);
    // Measuring would overwrite what the first half has left for the second.
    may_measure &= executable->half == HALF_FIRST;
    // A device that does not record comes here on every run, and has nothing to choose.
    if (executable->device->ops->replay != NULL &&
        !tuner_choose(launcher, runtime_tuning(runtime), &frame, activation_space(executable),
                      may_measure, &executable->error)) {
        return false;
    }
    for (int32_t step = 0; step < executable->program->schedule.steps.count; step++) {
        launcher_prepare(launcher, step, &frame);
    }
    return true;
}

static void queue_steps(Executable *executable, bool traced) {
    Device *device = executable->device;
    Frame frame = seat_frame(executable->seat);
    StepRange steps = selected_steps(executable);
    Courier courier = {&executable->launcher, &executable->exchanger, &frame,
                       executable->seat->host_memory};
    exchanger_begin(&executable->exchanger, executable->seat, steps.first);
    int32_t next = steps.first; // runs ahead of `step` after a matmul with an epilogue
    for (int32_t step = steps.first; step < steps.end; step++) {
        if (traced) {
            device->ops->trace_step(device, step - steps.first);
        }
        if (step == next) {
            next += courier_queue(&courier, step);
        }
    }
    courier_finish(&courier);
}

// NULL if the device has failed.
static DeviceRecording *record_steps(Executable *executable, bool traced) {
    executable->device->ops->record_begin(executable->device);
    queue_steps(executable, traced);
    return executable->device->ops->record_end(executable->device);
}

// Whether each of the recording's counts is within that ratio of the current one. Those of received
// rows are not known before the run, and make no bucket.
static bool is_within(const Executable *executable, const Recording *recording, double ratio) {
    bool is_near = true;
    for (int64_t axis = 1; axis < graph_of(executable)->token_axes.count; axis++) {
        int64_t then = recording->counts[axis];
        int64_t now = executable->seat->padded_counts[axis];
        is_near &= graph_of(executable)->token_axes.items[axis].is_received ||
                   (double)max64(then, now) <= ratio * (double)min64(then, now);
    }
    return is_near;
}

static bool is_near_a_tuned_bucket(const Executable *executable) {
    for (int64_t index = 0; index < executable->recordings.count; index++) {
        const Recording *recording = &executable->recordings.items[index];
        if (recording->is_tuned && is_within(executable, recording, NEAR_RATIO)) {
            return true;
        }
    }
    return false;
}

static void discard_stalest_recording(Executable *executable) {
    const Recording *recordings = executable->recordings.items;
    int64_t stalest = 0;
    for (int64_t index = 1; index < executable->recordings.count; index++) {
        stalest = recordings[index].last_run < recordings[stalest].last_run ? index : stalest;
    }
    discard_recording(executable, stalest);
}

int64_t executable_most_recordings(const Program *program) {
    int64_t affordable = MOST_RECORDED_STEPS / max64(program->schedule.steps.count, 1);
    return min64(max64(affordable, FEWEST_RECORDINGS), MOST_RECORDINGS);
}

// NULL if the device has failed.
static Recording *add_recording(Executable *executable, bool is_tuned) {
    if (executable->recordings.count == executable_most_recordings(executable->program)) {
        discard_stalest_recording(executable);
    }
    Recording recording = {.is_full = seat_frame(executable->seat).is_full, .is_tuned = is_tuned};
    if (!prepare_steps(executable, is_tuned)) {
        return NULL;
    }
    if (is_recorded(executable->program)) {
        recording.recording = record_steps(executable, false);
        if (recording.recording == NULL) {
            return NULL;
        }
    }
    size_t counts_size = (size_t)graph_of(executable)->token_axes.count * sizeof(int64_t);
    recording.counts =
        memcpy(memory_allocate(1, counts_size), executable->seat->padded_counts, counts_size);
    array_push(&executable->recordings, recording);
    return &array_last(&executable->recordings);
}

// The recording for the current counts, made if there is none. NULL if the device has failed.
static Recording *current_recording(Executable *executable) {
    for (int64_t index = 0; index < executable->recordings.count; index++) {
        Recording *recording = &executable->recordings.items[index];
        if (!is_within(executable, recording, 1) ||
            recording->is_full != seat_frame(executable->seat).is_full) {
            continue;
        }
        if (recording->is_tuned || recording->runs < RUNS_BEFORE_TUNING ||
            executable->half == HALF_SECOND) {
            return recording;
        }
        discard_recording(executable, index);
        return add_recording(executable, true);
    }
    return add_recording(executable, !is_near_a_tuned_bucket(executable));
}

static bool begin_run(Executable *executable) {
    follow_workspace(executable);
    if (executable->half == HALF_FIRST) {
        seat_expect_rows(executable->seat);
        seat_upload_counts(executable->seat);
    }
    return !error_failed(&executable->error);
}

// The steps' ways are those of the bucket that was last prepared.
static void run_bucket(Executable *executable, Recording *recording) {
    bool is_prepared = recording->runs == 0 || recording->last_run == executable->runs;
    recording->last_run = ++executable->runs;
    recording->runs++;
    if (recording->recording != NULL) {
        executable->device->ops->replay(executable->device, recording->recording);
    } else if (is_prepared || prepare_steps(executable, false)) {
        queue_steps(executable, false);
    }
}

void executable_run(Executable *executable) {
    if (!begin_run(executable)) {
        return;
    }
    if (executable->device->ops->replay == NULL) {
        prepare_steps(executable, false);
        queue_steps(executable, false);
        return;
    }
    Recording *recording = current_recording(executable);
    if (recording != NULL) {
        run_bucket(executable, recording);
    }
}

bool executable_run_traced(Executable *executable, Interval *intervals, Error *error) {
    Device *device = executable->device;
    StepRange steps = selected_steps(executable);
    memset(intervals, 0, (size_t)executable->program->schedule.steps.count * sizeof *intervals);
    executable->runs++; // no bucket is the last prepared any more
    if (!begin_run(executable) || !prepare_steps(executable, !is_near_a_tuned_bucket(executable))) {
        return executable_wait(executable, error);
    }
    device->ops->trace_begin(device, steps.end - steps.first);
    DeviceRecording *recording = NULL;
    if (is_recorded(executable->program)) {
        recording = record_steps(executable, true);
    } else {
        queue_steps(executable, true);
    }
    if (recording != NULL) {
        device->ops->replay(device, recording);
    }
    device->ops->trace_end(device, intervals + steps.first);
    if (recording != NULL) {
        device->ops->discard(device, recording);
    }
    return executable_wait(executable, error);
}
