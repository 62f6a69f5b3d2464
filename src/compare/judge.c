#include <math.h>

#include "base/integer.h"
#include "compare/comparison.h"

// Shares of the loss, or of the reward. bf16 keeps eight bits, and a change of kernels moves its
// roundings.
static const double FP32_TOLERANCE = 0.001;
static const double BF16_TOLERANCE = 0.01;

const char *profile_status_name(ProfileState state) {
    if (state == PROFILE_NOT_TAKEN || state == PROFILE_FAILED) {
        return "UNAVAILABLE";
    }
    return state == PROFILE_SOUND ? "COMPARABLE" : "INCOMPARABLE";
}

// Sets the side's measure, and returns its speed in each round.
static const double *measure_side(Comparison *comparison, int side) {
    double *speeds = ARENA_ARRAY(&comparison->arena, double, comparison->rounds);
    Measure *whole = &comparison->sides[side].measure;
    for (int64_t round = 0; round < comparison->rounds; round++) {
        Measure measure = comparison_timed_run(comparison, round, side)->measure;
        speeds[round] = measure_speed(measure);
        whole->step_ms += measure.step_ms / (double)comparison->rounds;
        whole->rollout_ms += measure.rollout_ms / (double)comparison->rounds;
        whole->tokens += measure.tokens / (double)comparison->rounds;
        whole->peak_bytes = max64(whole->peak_bytes, measure.peak_bytes);
    }
    return speeds;
}

static double relative_difference(double a, double b) {
    if (isnan(a) || isnan(b)) {
        return INFINITY;
    }
    return a == b ? 0 : fabs(a - b) / fmax(fabs(a), fabs(b));
}

static void compare_figures(Comparison *comparison) {
    for (int64_t round = 0; round < comparison->rounds; round++) {
        const StepRecord *a = comparison_timed_run(comparison, round, SIDE_A)->steps;
        const StepRecord *b = comparison_timed_run(comparison, round, SIDE_B)->steps;
        for (int64_t step = 0; step < comparison->steps; step++) {
            double difference = relative_difference(comparison_figure(comparison, a[step]),
                                                    comparison_figure(comparison, b[step]));
            comparison->difference = fmax(comparison->difference, difference);
        }
    }
    bool is_fp32 = comparison->sides[SIDE_A].recipe.precision == RECIPE_PRECISION_FP32 &&
                   comparison->sides[SIDE_B].recipe.precision == RECIPE_PRECISION_FP32;
    comparison->tolerance = is_fp32 ? FP32_TOLERANCE : BF16_TOLERANCE;
}

static int64_t find_other_completions(const Comparison *comparison) {
    for (int64_t step = 0; step < comparison->steps; step++) {
        for (int64_t round = 0; round < comparison->rounds; round++) {
            const StepRecord *a = comparison_timed_run(comparison, round, SIDE_A)->steps;
            const StepRecord *b = comparison_timed_run(comparison, round, SIDE_B)->steps;
            if (a[step].completions != b[step].completions) {
                return step + 1;
            }
        }
    }
    return 0;
}

static bool profile_is_typical(const Side *side) {
    return fabs(side->profile.step_ms / side->measure.step_ms - 1) <= PROFILE_TOLERANCE;
}

static ProfileState judge_profiles(const Comparison *comparison) {
    const Side *a = &comparison->sides[SIDE_A];
    const Side *b = &comparison->sides[SIDE_B];
    if (!a->profile.exists || !b->profile.exists) {
        return PROFILE_FAILED;
    }
    if (diagnosis_device(comparison->diagnosis, a->recipe.device) !=
        diagnosis_device(comparison->diagnosis, b->recipe.device)) {
        return PROFILE_OTHER_DEVICE;
    }
    if (comparison->tokens_differ) {
        return PROFILE_OTHER_TOKENS;
    }
    return profile_is_typical(a) && profile_is_typical(b) ? PROFILE_SOUND : PROFILE_UNTYPICAL;
}

void comparison_judge(Comparison *comparison) {
    const Run *last = &array_last(&comparison->runs);
    if (last->round > 0 && last->failure != NULL) {
        comparison->verdict = VERDICT_RUN_FAILED;
        comparison->profile = PROFILE_NOT_TAKEN;
        return;
    }
    const double *speeds_a = measure_side(comparison, SIDE_A);
    const double *speeds_b = measure_side(comparison, SIDE_B);
    comparison->gain = gain_estimate(speeds_a, speeds_b, comparison->rounds);
    comparison->verdict = gain_verdict(comparison->gain);
    comparison->tokens_differ =
        comparison->sides[SIDE_A].measure.tokens != comparison->sides[SIDE_B].measure.tokens;
    if (comparison->outcome == OUTCOME_COMPLETIONS) {
        comparison->first_other_step = find_other_completions(comparison);
    } else {
        compare_figures(comparison);
    }
    comparison->profile = judge_profiles(comparison);
}
