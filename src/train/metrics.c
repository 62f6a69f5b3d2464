#include "train/metrics.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/json.h"

struct Metrics {
    Arena arena;
    const char *path;
    FILE *file;
    Buffer line;
    int64_t evaluated_step; // of the last line, or -1 if that is no evaluation
    Watch *watch;           // or NULL
};

// The line's object, or NULL if it has no step or does not parse, as after a crash.
static json_object *parse_line(const char *line, const char *end, int64_t *step) {
    Error broken = {0};
    json_object *entry = NULL;
    json_parse(line, end - line, 1, &entry, &broken);
    *step = json_integer(entry, "step", 0, INT64_MAX, &broken);
    if (error_failed(&broken)) {
        json_object_put(entry);
        return NULL;
    }
    return entry;
}

// The size of the lines to keep, which end with a whole one about a step up to `steps`.
static int64_t measure_kept(Metrics *metrics, MappedFile file, int64_t steps) {
    const char *end = memrchr(file.bytes, '\n', (size_t)file.size);
    while (end != NULL) {
        const char *earlier_end = memrchr(file.bytes, '\n', (size_t)(end - file.bytes));
        int64_t step = 0;
        json_object *entry =
            parse_line(earlier_end != NULL ? earlier_end + 1 : file.bytes, end, &step);
        bool is_kept = entry != NULL && step <= steps;
        bool is_evaluation = json_object_object_get_ex(entry, "eval_loss", NULL);
        json_object_put(entry);
        if (is_kept) {
            metrics->evaluated_step = is_evaluation ? step : -1;
            return end + 1 - file.bytes;
        }
        end = earlier_end;
    }
    return 0;
}

static bool open_and_cut(Metrics *metrics, int64_t steps, Error *error) {
    metrics->file = fopen(metrics->path, "ae");
    if (metrics->file == NULL) {
        return file_cannot_write(metrics->path, error);
    }
    MappedFile old = {"", 0};
    if (steps > 0 && !file_map(metrics->path, &old, error)) {
        return false;
    }
    int64_t kept = measure_kept(metrics, old, steps);
    file_unmap(&old);
    return ftruncate(fileno(metrics->file), kept) == 0 || file_cannot_write(metrics->path, error);
}

Metrics *metrics_open(const char *path, int64_t steps, Error *error) {
    Metrics *metrics = NEW(Metrics);
    metrics->path = arena_string(&metrics->arena, path);
    metrics->evaluated_step = -1;
    if (!open_and_cut(metrics, steps, error)) {
        metrics_close(metrics);
        return NULL;
    }
    return metrics;
}

void metrics_close(Metrics *metrics) {
    if (metrics == NULL) {
        return;
    }
    if (metrics->file != NULL) {
        fclose(metrics->file);
    }
    watch_close(metrics->watch);
    buffer_free(&metrics->line);
    arena_free(&metrics->arena);
    free(metrics);
}

// The watch sees only what was parsed back, so it shows the same before a resume and after it.
static void show_line(Metrics *metrics, const char *line, int64_t size) {
    int64_t step = 0;
    json_object *entry = parse_line(line, line + size, &step);
    if (entry != NULL) {
        watch_add(metrics->watch, step, entry);
    }
    json_object_put(entry);
}

// Line by line, as a map of a long run's file would count as the process's memory.
static bool show_earlier_lines(Metrics *metrics) {
    FILE *file = fopen(metrics->path, "re");
    if (file == NULL) {
        return false;
    }
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size = 0; (size = getline(&line, &capacity, file)) > 0;) {
        show_line(metrics, line, size);
    }
    bool is_whole = !ferror(file);
    free(line);
    fclose(file);
    return is_whole;
}

void metrics_watch(Metrics *metrics, WatchedRun run) {
    metrics->watch = watch_open(run);
    if (!show_earlier_lines(metrics)) {
        report_message(run.reporter, "warning: %s: cannot read: %s; the curves lack earlier steps",
                       metrics->path, strerror(errno));
    }
    watch_go_live(metrics->watch);
}

void metrics_conclude(Metrics *metrics, bool was_stopped, const Error *failure) {
    if (metrics != NULL && metrics->watch != NULL) {
        RunState state = was_stopped ? RUN_STOPPED : RUN_FINISHED;
        watch_conclude(metrics->watch, error_failed(failure) ? RUN_FAILED : state,
                       failure->message);
    }
}

bool metrics_has_evaluation(const Metrics *metrics, int64_t step) {
    return metrics->evaluated_step == step;
}

static Buffer *start_line(Metrics *metrics, int64_t step) {
    buffer_truncate(&metrics->line, 0);
    buffer_format(&metrics->line, "{\"step\": %" PRId64, step);
    return &metrics->line;
}

static void add_number(Buffer *line, const char *key, double number) {
    buffer_format(line, ", \"%s\": ", key);
    json_append_number(line, number);
}

static bool end_line(Metrics *metrics, Error *error) {
    buffer_append_string(&metrics->line, "}\n");
    if (fputs(metrics->line.bytes, metrics->file) < 0 || fflush(metrics->file) != 0) {
        return file_cannot_write(metrics->path, error);
    }
    if (metrics->watch != NULL) {
        show_line(metrics, metrics->line.bytes, metrics->line.size);
    }
    return true;
}

bool metrics_add_step(Metrics *metrics, int64_t step, const StepResult *result, double seconds,
                      int64_t peak_bytes, Error *error) {
    Buffer *line = start_line(metrics, step);
    add_number(line, "loss", result->loss);
    add_number(line, "grad_norm", result->gradient_norm);
    add_number(line, "learning_rate", result->learning_rate);
    buffer_format(line, ", \"tokens\": %" PRId64 ", \"step_ms\": %.3f, \"peak_bytes\": %" PRId64,
                  result->tokens, 1000 * seconds, peak_bytes);
    if (result->lost.is_known) {
        add_number(line, "overflow_share", result->lost.shares[0]);
        add_number(line, "underflow_share", result->lost.shares[1]);
    }
    if (result->balance.peak > 0) {
        add_number(line, "peak_expert_load", result->balance.peak);
        add_number(line, "idle_expert_share", result->balance.idle_share);
    }
    pair_rewards_append_json(result->rewards, "", line);
    buffer_append_string(line, buffer_string(&result->figures.members));
    if (result->profiled) {
        buffer_append_string(line, ", \"profiled\": true");
    }
    metrics->evaluated_step = -1;
    return end_line(metrics, error);
}

bool metrics_add_evaluation(Metrics *metrics, int64_t step, const MeanLoss *evaluation,
                            Error *error) {
    Buffer *line = start_line(metrics, step);
    add_number(line, "eval_loss", evaluation->loss);
    pair_rewards_append_json(evaluation->rewards, "eval_", line);
    buffer_append_string(line, buffer_string(&evaluation->figures.members));
    metrics->evaluated_step = step;
    return end_line(metrics, error);
}

bool metrics_sync(Metrics *metrics, Error *error) {
    return fsync(fileno(metrics->file)) == 0 || file_cannot_write(metrics->path, error);
}
