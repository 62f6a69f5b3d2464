#include "compare/run_files.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/integer.h"
#include "formats/json.h"

enum {
    LOG_END_LINES = 30,
    LOG_END_BYTES = 8192,
};

// A step that samples text may drop groups or repeat them, so the tokens that it trained on are no
// measure of its work.
static void read_step(const json_object *line, Outcome outcome, StepRecord *step, Measure *measure,
                      Error *error) {
    const char *work = outcome == OUTCOME_COMPLETIONS ? "completion_tokens" : "tokens";
    step->tokens = json_integer(line, work, outcome == OUTCOME_REWARDS ? 0 : 1, INT64_MAX, error);
    step->milliseconds = json_number(line, "step_ms", error);
    step->loss = json_number_or(line, "loss", NAN, error);
    if (outcome != OUTCOME_LOSSES) {
        step->rollout_ms = json_number(line, "rollout_ms", error);
        step->reward = json_number_or(line, "reward", NAN, error);
        step->completions = hash_string(json_string_or(line, "completion_digest", "", error), 0);
    }
    measure->peak_bytes =
        max64(measure->peak_bytes, json_integer(line, "peak_bytes", 0, INT64_MAX, error));
}

// A run that draws images evaluates even with no rows held out, to show some in its report.
static bool read_steps(const Comparison *comparison, const Buffer *text, Run *run, Error *error) {
    int64_t count = comparison->steps;
    const char *start = buffer_string(text);
    int64_t step = 0;
    for (int64_t number = 1; step < count && !error_failed(error); number++) {
        const char *end = strchr(start, '\n');
        if (end == NULL) {
            return error_set(error, ERROR_RUNTIME, "has %" PRId64 " steps of %" PRId64, step,
                             count);
        }
        json_object *line = NULL;
        json_parse(start, end - start, number, &line, error);
        if (!json_object_object_get_ex(line, "eval_loss", NULL)) {
            read_step(line, comparison->outcome, &run->steps[step++], &run->measure, error);
        }
        json_object_put(line);
        start = end + 1;
    }
    return !error_failed(error);
}

bool run_read_metrics(Comparison *comparison, const char *folder, Run *run, Error *error) {
    const char *path = arena_format(&comparison->arena, "%s/metrics.jsonl", folder);
    run->steps = ARENA_ARRAY(&comparison->arena, StepRecord, comparison->steps);
    Buffer text = {0};
    bool ok = file_read(path, &text, error) &&
              (read_steps(comparison, &text, run, error) || error_prefix(error, "%s", path));
    buffer_free(&text);

    Measure *measure = &run->measure;
    for (int64_t step = comparison->warmup; step < comparison->steps; step++) {
        measure->step_ms += run->steps[step].milliseconds;
        measure->rollout_ms += run->steps[step].rollout_ms;
        measure->tokens += (double)run->steps[step].tokens;
    }
    double timed = (double)(comparison->steps - comparison->warmup);
    measure->step_ms /= timed;
    measure->rollout_ms /= timed;
    measure->tokens /= timed;
    if (ok && measure->tokens == 0) {
        return error_set(error, ERROR_RUNTIME, "%s: the timed steps trained on nothing", path);
    }
    return ok && (measure->step_ms > 0 ||
                  error_set(error, ERROR_RUNTIME, "%s: the steps took no time", path));
}

bool run_read_profile(Arena *arena, const char *folder, SideProfile *profile, Error *error) {
    const char *path = arena_format(arena, "%s/profile.json", folder);
    json_object *file = json_read_file(path, error);
    if (file == NULL) {
        return false;
    }
    profile->step_ms = json_number(file, "step_ms", error);
    profile->mfu = json_number_or(file, "mfu", NAN, error);
    profile->launches = llround(json_number(file, "launches", error));
    profile->distinct_kernels = json_integer(file, "distinct_kernels", 0, INT64_MAX, error);
    const json_object *phases = json_mapping(file, "phases", error);
    for (int phase = 0; phase < PHASES; phase++) {
        profile->phase_ms[phase] = json_number(phases, phase_key(phase), error);
    }
    json_object_put(file);
    profile->exists = !error_failed(error);
    return profile->exists || error_prefix(error, "%s", path);
}

const char *run_read_log_end(Arena *arena, const char *path) {
    MappedFile log;
    if (!file_map(path, &log, &(Error){0})) {
        return "";
    }
    int64_t start = log.size;
    for (int64_t lines = 0; start > 0 && log.size - start < LOG_END_BYTES; start--) {
        if (log.bytes[start - 1] == '\n' && ++lines > LOG_END_LINES) {
            break;
        }
    }
    const char *end = arena_copy(arena, log.bytes + start, log.size - start);
    file_unmap(&log);
    return end;
}
