// What the report knows of the lines of metrics.jsonl, in a space that does not grow with them.
#pragma once

#include "formats/json.h"
#include "train/watch/curve.h"
#include "train/watch/gallery.h"

typedef struct {
    Curve *curves; // one for each row of RUN_SERIES
    Curve skips;   // a point for each step, which is finite if the step was skipped
    int64_t steps;
    int64_t skipped_steps;
    double seconds;       // of all steps
    double step_seconds;  // of one, as a moving average
    json_object *samples; // the last that a line had, or NULL
    int64_t samples_step;
    Gallery gallery;
} History;

void history_start(History *history);
void history_free(History *history);
void history_add(History *history, int64_t step, const json_object *line);
