#include "train/watch/history.h"

#include <math.h>

#include "base/memory.h"
#include "train/progress.h"
#include "train/watch/series.h"

void history_start(History *history) {
    *history = (History){.curves = NEW_ARRAY(Curve, RUN_SERIES_COUNT)};
}

void history_free(History *history) {
    free(history->curves);
    json_object_put(history->samples);
    gallery_free(&history->gallery);
}

static void add_step(History *history, int64_t step, bool is_skipped, double seconds) {
    history->step_seconds = progress_average(history->step_seconds, history->skips.count, seconds);
    history->seconds += seconds;
    history->steps = step;
    history->skipped_steps += is_skipped;
    curve_add(&history->skips, step, is_skipped ? 1 : NAN);
}

void history_add(History *history, int64_t step, const json_object *line) {
    for (int index = 0; index < RUN_SERIES_COUNT; index++) {
        double value = 0;
        if (run_series_read(&RUN_SERIES[index], line, &value)) {
            curve_add(&history->curves[index], step, value);
        }
    }
    if (json_member(line, "samples") != NULL) {
        json_object_put(history->samples);
        history->samples = json_object_get(json_member(line, "samples"));
        history->samples_step = step;
    }
    gallery_add(&history->gallery, step, line);
    json_object *norm = NULL;
    if (json_object_object_get_ex(line, "grad_norm", &norm)) {
        double milliseconds = json_object_get_double(json_member(line, "step_ms"));
        add_step(history, step, norm == NULL, milliseconds / 1000);
    }
}
