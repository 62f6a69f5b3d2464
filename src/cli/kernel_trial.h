// What `ingot kernel` does with one function: settles its arguments, compiles it, and runs it.
#pragma once

#include "cli/kernel_tensors.h"
#include "jit/kernel.h"
#include "jit/search.h"

typedef enum {
    GOAL_IR,
    GOAL_SOURCE,
    GOAL_COMPILE,
    GOAL_RUN,
} KernelGoal;

typedef struct {
    TritonArguments arguments;
    JitCall call;
    double seconds; // of a configuration that was tuned; infinity if it was skipped
} Candidate;

typedef struct {
    const KernelWord *word;
    bool is_written;
    TensorSummary summary; // if so
} TrialTensor;

typedef struct {
    // The request.
    KernelWords *words;
    Device *device;
    const Reporter *reporter;
    KernelGoal goal;
    CustomOptions options; // 0 where the user gives none
    bool tunes;
    bool checks_bounds;
    uint64_t seed;

    JitKernel *kernel;
    TritonConfig given;
    ARRAY(int32_t) unset; // the parameters that are searched for
    ARRAY(TrialTensor) tensors;
    ARRAY(JitTensor) memory; // of each of those

    // The results.
    ARRAY(Candidate) tuned;
    Candidate chosen;
    JitVariant *variant;    // with no checks
    double compile_seconds; // NaN if tuning had compiled it
    double seconds;
} KernelTrial;

bool kernel_trial_run(KernelTrial *trial, Error *error);
void kernel_trial_free(KernelTrial *trial);

// --- kernel_print.c ---

void kernel_print_list(TritonModule *module, bool as_json, Buffer *text);
void kernel_print_trial(const KernelTrial *trial, bool as_json, Buffer *text);
