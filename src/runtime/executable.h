// A program, loaded on a device. One run goes: set the counts, write the inputs, run, read.
//
// Running allocates no device memory, and no count needs a new kernel. On a device that records,
// the first run at each bucket of counts is tuned, and recorded if the program is for one rank. The
// calls that return nothing keep their first failure, such as an unknown name, for the next call
// that takes an Error.
#pragma once

#include "comm/collective.h"
#include "runtime/runtime.h"

typedef struct Executable Executable;

// Takes the program, also on failure. Builds its kernels, and allocates its workspace and the state
// that the runtime lacks, as zeros. If that does not fit, fails with ERROR_MEMORY before
// allocating.
Executable *executable_load(Runtime *runtime, Program *program, Error *error);
// The same for a stage of a pipeline, with room for so many batches at once: see seat.h.
Executable *executable_load_seats(Runtime *runtime, Program *program, int32_t seats, Error *error);
void executable_destroy(Executable *executable);
const Program *executable_program(const Executable *executable);

// Whether the program has an input or an output of that name, and whether it has such a token axis.
bool executable_has(const Executable *executable, const char *binding);
bool executable_has_axis(const Executable *executable, const char *axis);

// How many buckets' recordings an executable of that program keeps.
int64_t executable_most_recordings(const Program *program);

typedef enum {
    HALF_FIRST,  // all of a program that has no halves
    HALF_SECOND, // what follows the arrival of gradients from the next stage
} Half;

// Chooses the seat that the calls below act on, and the half that runs. Both start as the first.
void executable_select(Executable *executable, int32_t seat, Half half);

// Appends what the seat sends to the stage beside it, or receives from it, at its present counts.
void executable_list_flows(const Executable *executable, Flow flow, BindingKind kind,
                           CollectiveArray *list);

// Sets how many rows of a token axis are live, from 0 to its capacity. They start at capacity.
void executable_set_count(Executable *executable, const char *token_axis, int64_t count);

// By the graph's number for each token axis.
const int32_t *executable_live_counts(const Executable *executable);

// Copies an input's live elements from the host. An input that the program does not need is
// ignored.
void executable_write(Executable *executable, const char *input, const void *elements);

// Whether its caches hold what the last run left in them. They are lost when the workspace grows,
// or when a program with other caches or none runs. The next run then finds zeros.
bool executable_has_its_cache(const Executable *executable);

// Queues the program, without waiting for it.
void executable_run(Executable *executable);

// Runs the program and waits. `intervals` gets an entry for each of its steps: see program.h.
bool executable_run_traced(Executable *executable, Interval *intervals, Error *error);

// Waits for all queued work.
bool executable_wait(Executable *executable, Error *error);

// Waits, and copies an output's live elements to the host.
bool executable_read(Executable *executable, const char *output, void *elements, Error *error);
