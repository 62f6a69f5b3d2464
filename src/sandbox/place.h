// The places where a program can run. sandbox.c chooses one, and counts its workers.
#pragma once

#include "base/wait.h"
#include "sandbox/sandbox.h"

enum {
    COMPILE_SECONDS = 30
};

// Threads share the state. A submission's `max_output` is never 0 here.
typedef struct {
    void *(*open)(const SandboxOptions *options, Error *error);
    void (*close)(void *state);
    bool (*run)(const void *state, const Submission *submission, RunResult *result, Error *error);
    const char *remedy; // for when a first program fails
} Place;

extern const Place PLACE_BUBBLEWRAP;
extern const Place PLACE_UNCONFINED;
extern const Place PLACE_REMOTE;

// From an exit status as a shell gives it, in which 128 + n stands for signal n.
void run_result_set_status(RunResult *result, int status);
