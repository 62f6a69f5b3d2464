#include "jit/tune.h"

#include <math.h>

#include "base/hash.h"
#include "base/memory.h"
#include "device/tuning.h"

#define CANDIDATE_SECONDS 0.03

bool jit_time(JitKernel *kernel, const JitCall *call, double budget, double *seconds,
              Error *error) {
    JitTimer timer = {kernel, call->stream};
    if (jit_timer_open(&timer, error)) {
        jit_timer_measure(&timer, call, 0, budget, seconds, error);
    }
    return jit_timer_close(&timer, error);
}

// A kernel rules out configurations with static assertions.
static bool is_unfit(const Error *error) {
    return error->kind == ERROR_MEMORY || strstr(error->message, "static_assert") != NULL;
}

// As it is timed.
static JitVariant *lower_candidate(JitKernel *kernel, JitCall call, Error *error) {
    call.checks_bounds = false;
    return jit_kernel_lower(kernel, &call, error);
}

// Each is NULL or unbuilt where it is unfit. Fails if all are, or if one has another fault.
static bool build_all(JitKernel *kernel, const JitCall *candidates, int32_t count,
                      JitVariant **variants, Error *error) {
    Error *errors = NEW_ARRAY(Error, count);
    for (int32_t index = 0; index < count; index++) {
        variants[index] = lower_candidate(kernel, candidates[index], &errors[index]);
    }
    jit_variants_build(variants, count, errors);
    int32_t failures = 0;
    for (int32_t index = 0; index < count; index++) {
        failures += error_failed(&errors[index]);
        if (error_failed(&errors[index]) && !is_unfit(&errors[index])) {
            error_record(error, errors[index].kind, "%s", errors[index].message);
        }
    }
    if (failures == count) {
        error_record(error, errors[0].kind, "%s", errors[0].message);
    }
    free(errors);
    return !error_failed(error);
}

int32_t jit_race(JitTimer *timer, const JitCall *candidates, int32_t count, double *seconds,
                 Error *error) {
    JitVariant **variants = NEW_ARRAY(JitVariant *, count);
    bool ok = build_all(timer->kernel, candidates, count, variants, error);
    // Before any hook runs.
    for (int32_t index = 0; ok && index < count; index++) {
        ok = variants[index] == NULL ||
             jit_timer_save(timer, &candidates[index], variants[index], error);
    }
    int32_t winner = -1;
    double best = INFINITY;
    for (int32_t index = 0; ok && index < count; index++) {
        double time = INFINITY;
        if (variants[index] != NULL && variants[index]->code != NULL) {
            ok = jit_timer_measure(timer, &candidates[index], index, CANDIDATE_SECONDS, &time,
                                   error);
        }
        if (seconds != NULL) {
            seconds[index] = time;
        }
        winner = time < best ? index : winner;
        best = fmin(time, best);
    }
    free(variants);
    return ok ? winner : -1;
}

// The candidates' IR covers the functions that they call, and the globals that they read.
static HashText key_of(JitKernel *kernel, const JitContest *contest) {
    uint64_t hash = hash_string(contest->key, hash_string("triton.autotune", 0));
    for (int32_t index = 0; index < contest->count; index++) {
        const JitVariant *variant =
            lower_candidate(kernel, contest->candidates[index], &(Error){0});
        hash = variant != NULL ? jit_variant_hash(variant, hash) : hash_string("none", hash);
    }
    return hash_text(hash);
}

static int32_t hold_contest(JitKernel *kernel, const JitContest *contest, Error *error) {
    JitTimer timer = {kernel, contest->candidates[0].stream, contest->hook, contest->context};
    int32_t winner = -1;
    if (jit_timer_open(&timer, error)) {
        winner = jit_race(&timer, contest->candidates, contest->count, contest->seconds, error);
    }
    return jit_timer_close(&timer, error) ? winner : -1;
}

int32_t jit_tune(JitKernel *kernel, const JitContest *contest, Error *error) {
    if (contest->key == NULL) {
        return hold_contest(kernel, contest, error);
    }
    for (int32_t index = 0; contest->seconds != NULL && index < contest->count; index++) {
        contest->seconds[index] = NAN;
    }
    HashText key = key_of(kernel, contest);
    Tuning cache = tuning_create(jit_kernel_device(kernel), TUNE_MEASURE, 0);
    int32_t winner = tuning_find(&cache, key.text, contest->count);
    if (winner < 0) {
        winner = hold_contest(kernel, contest, error);
        if (winner >= 0) {
            tuning_record(&cache, key.text, winner);
            tuning_save(&cache);
        }
    }
    tuning_free(&cache);
    return winner;
}
