#include <math.h>
#include <sys/wait.h>

#include "compare/comparison.h"
#include "formats/json.h"

static void add_text(json_object *object, const char *key, const char *text) {
    json_object_object_add(object, key, json_object_new_string(text));
}

// What is not known is null.
static void add_number(json_object *object, const char *key, bool is_known, double number) {
    json_object_object_add(object, key,
                           is_known && isfinite(number) ? json_new_number(number) : NULL);
}

static void add_integer(json_object *object, const char *key, bool is_known, int64_t number) {
    json_object_object_add(object, key, is_known ? json_object_new_int64(number) : NULL);
}

static void add_boolean(json_object *object, const char *key, bool is_known, bool holds) {
    json_object_object_add(object, key, is_known ? json_object_new_boolean(holds) : NULL);
}

static void add_measure(json_object *object, bool is_known, Measure measure) {
    add_number(object, "step_ms", is_known, measure.step_ms);
    add_number(object, "rollout_ms", is_known && measure.rollout_ms > 0, measure.rollout_ms);
    add_number(object, "tokens_per_second", is_known, is_known ? measure_speed(measure) : 0);
    add_integer(object, "peak_bytes", is_known, measure.peak_bytes);
}

static json_object *describe_sides(const Comparison *comparison) {
    json_object *sides = json_object_new_array();
    for (int index = 0; index < SIDES; index++) {
        const Side *side = &comparison->sides[index];
        json_object *entry = json_object_new_object();
        add_text(entry, "setting", side->setting);
        add_measure(entry, comparison->verdict != VERDICT_RUN_FAILED, side->measure);
        add_integer(entry, "launches", side->profile.exists, side->profile.launches);
        add_integer(entry, "distinct_kernels", side->profile.exists,
                    side->profile.distinct_kernels);
        for (StepPhase phase = 0; phase < PHASES; phase++) {
            add_number(entry, phase_key(phase), side->profile.exists,
                       side->profile.phase_ms[phase]);
        }
        json_object_array_add(sides, entry);
    }
    return sides;
}

static json_object *describe_runs(const Comparison *comparison) {
    json_object *runs = json_object_new_array();
    for (int64_t index = 0; index < comparison->runs.count; index++) {
        const Run *run = &comparison->runs.items[index];
        int status = run->status;
        json_object *entry = json_object_new_object();
        add_text(entry, "name", run->name);
        add_text(entry, "side", side_letter(run->side));
        add_integer(entry, "exit_code", status >= 0 && WIFEXITED(status), WEXITSTATUS(status));
        add_integer(entry, "signal", status >= 0 && WIFSIGNALED(status), WTERMSIG(status));
        add_measure(entry, run->round > 0 && run->failure == NULL, run->measure);
        json_object_array_add(runs, entry);
    }
    return runs;
}

void comparison_format_json(const Comparison *comparison, Buffer *text) {
    bool is_known = comparison->verdict != VERDICT_RUN_FAILED;
    Outcome outcome = comparison->outcome;
    bool agrees = comparison_agrees(comparison);
    json_object *result = json_object_new_object();
    add_text(result, "verdict", verdict_name(comparison->verdict));
    add_number(result, "gain", is_known, comparison->gain.gain);
    add_text(result, "profile", profile_status_name(comparison->profile));
    add_number(result, "gain_low", is_known, comparison->gain.low);
    add_number(result, "gain_high", is_known, comparison->gain.high);
    add_number(result, "threshold", is_known, comparison->gain.threshold);
    add_text(result, "measure", comparison->tokens_differ ? "tokens_per_second" : "step_ms");
    add_boolean(result, "losses_agree", is_known && outcome == OUTCOME_LOSSES, agrees);
    add_boolean(result, "completions_agree", is_known && outcome == OUTCOME_COMPLETIONS, agrees);
    add_boolean(result, "rewards_agree", is_known && outcome == OUTCOME_REWARDS, agrees);
    json_object_object_add(result, "sides", describe_sides(comparison));
    json_object_object_add(result, "runs", describe_runs(comparison));
    int style = JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    buffer_format(text, "%s\n", json_object_to_json_string_ext(result, style));
    json_object_put(result);
}
