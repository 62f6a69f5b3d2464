// A comparison of two values of one key: what was asked, what ran, and what follows from it.
// Its stages fill it in, in the order of the functions below. All its text lives in its arena.
#pragma once

#include "base/array.h"
#include "base/reporter.h"
#include "compare/statistics.h"
#include "doctor/doctor.h"
#include "train/recipe.h"

enum {
    SIDE_A,
    SIDE_B,
    SIDES
};

typedef struct {
    const char *const *words; // `[RECIPE.yaml] [key=value …]`
    int word_count;
    const char *vary; // "key=a,b"
    int64_t rounds;
    int64_t warmup; // steps left out of each run, or RECIPE_UNSET
} CompareRequest;

typedef struct {
    const char *path;
    const char *name; // the end of the path, which the report shows
    int64_t size;
    const char *sha256;
} InputFile;

typedef ARRAY(InputFile) InputFiles;

typedef enum {
    PHASE_COMPUTING,
    PHASE_COMMUNICATION,
    PHASE_OVERLAPPED,
    PHASE_IDLE,
    PHASES
} StepPhase;

// As in profile.json.
static inline const char *phase_key(StepPhase phase) {
    static const char *const KEYS[PHASES] = {"computing_ms", "communication_ms", "overlapped_ms",
                                             "idle_ms"};
    return KEYS[phase];
}

// From a run's profile.json.
typedef struct {
    bool exists;
    double step_ms;
    double mfu; // NaN if the device's peak is not known
    int64_t launches;
    int64_t distinct_kernels;
    double phase_ms[PHASES];
} SideProfile;

// Means over the steps after the warm-up.
typedef struct {
    double step_ms;
    double rollout_ms; // the part of that which sampled and scored
    double tokens;     // in a step
    int64_t peak_bytes;
} Measure;

static inline double measure_speed(Measure measure) {
    return 1000 * measure.tokens / measure.step_ms;
}

typedef struct {
    const char *setting; // "key=value"
    Recipe recipe;       // as its runs get it
    InputFiles model_files;
    InputFiles data_files;
    const char *tokens_digest; // of the tokenized data
    Measure measure;           // over its timed runs
    SideProfile profile;
} Side;

typedef struct {
    double milliseconds;
    double loss;       // NaN if it was not finite
    int64_t tokens;    // those that it sampled, if it samples text; else those that it trained on
    double rollout_ms; // these two only if it samples
    double reward;     // NaN if every reward failed
    uint64_t completions; // a hash of their tokens, if they are text
} StepRecord;

// What shows whether the sides came to the same. Where steps sample, the loss is near 0 and says
// nothing, and any rounding changes an image's latents.
typedef enum {
    OUTCOME_LOSSES,
    OUTCOME_COMPLETIONS,
    OUTCOME_REWARDS, // of images
} Outcome;

// One process.
typedef struct {
    const char *name; // of its folder, below runs/
    int side;
    int64_t round; // from 1; 0 for a profiled run
    int status;    // as waitpid() gives it, or -1 if it did not start
    double seconds;
    const char *failure; // or NULL
    const char *log_end; // after a failure
    StepRecord *steps;   // all of a timed run that did not fail
    Measure measure;
} Run;

typedef enum {
    PROFILE_NOT_TAKEN,
    PROFILE_FAILED,
    PROFILE_OTHER_DEVICE,
    PROFILE_OTHER_TOKENS,
    PROFILE_UNTYPICAL, // a profiled step's time is far from that of the timed steps
    PROFILE_SOUND,
} ProfileState;

// How far a profiled step may be from the timed ones, and still explain them.
#define PROFILE_TOLERANCE 0.25

// COMPARABLE, INCOMPARABLE or UNAVAILABLE.
const char *profile_status_name(ProfileState state);

// A zeroed Comparison can be freed.
typedef struct {
    const char *key;
    const char *folder;
    int64_t rounds;
    int64_t steps; // of each run, with the warm-up
    int64_t warmup;
    Outcome outcome; // both sides' tasks have the same
    Side sides[SIDES];
    Diagnosis *diagnosis;

    ARRAY(Run) runs; // in their order: two for each round, then the profiled ones
    int stop_signal; // that interrupted them, or 0

    // After RUN_FAILED, only `verdict` and `profile` hold.
    Verdict verdict;
    ProfileState profile;
    Gain gain;
    bool tokens_differ;
    double difference; // of any step's losses or rewards: the largest, as a share; may be infinite
    double tolerance;
    int64_t first_other_step; // from 1, at which the sides of some round sampled differently; or 0

    Arena arena;
} Comparison;

// Makes both sides' recipes. A bad key or value is ERROR_INPUT.
bool comparison_plan(Comparison *comparison, const CompareRequest *request,
                     const Reporter *reporter, Error *error);

// Checks and digests both sides' model and data, and examines the machine. A fault of the machine
// is only reported: the run that it fails is part of the result.
bool comparison_preflight(Comparison *comparison, const Reporter *reporter, Error *error);

// Runs the sides as children of this process, which must have one thread, up to the first timed run
// that fails. That is no error. A signal to stop is one, and no child outlives it.
bool comparison_run(Comparison *comparison, const Reporter *reporter, Error *error);

void comparison_judge(Comparison *comparison);

// The result as one line of JSON.
void comparison_format_json(const Comparison *comparison, Buffer *text);
void comparison_free(Comparison *comparison);

// The timed run of a side in a round, which counts from 0. It must have been made.
const Run *comparison_timed_run(const Comparison *comparison, int64_t round, int side);

// Whether the task is reinforcement learning.
static inline bool comparison_samples(const Comparison *comparison) {
    return comparison->outcome != OUTCOME_LOSSES;
}

// The number that stands for a step's outcome.
static inline double comparison_figure(const Comparison *comparison, StepRecord step) {
    return comparison_samples(comparison) ? step.reward : step.loss;
}

static inline bool comparison_agrees(const Comparison *comparison) {
    return comparison->outcome == OUTCOME_COMPLETIONS
               ? comparison->first_other_step == 0
               : comparison->difference <= comparison->tolerance;
}

static inline const char *side_letter(int side) {
    return side == SIDE_A ? "A" : "B";
}
