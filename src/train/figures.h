// Numbers that a task adds to a line of metrics.jsonl, beyond those that every task has.
#pragma once

#include "base/buffer.h"

// A zeroed Figures is empty.
typedef struct {
    Buffer members;  // of a JSON object, each after a comma
    Buffer headline; // the few that the progress line shows, each after two spaces
} Figures;

// A number that is not finite is left out: it is the mean of nothing.
void figures_add(Figures *figures, const char *key, double number);
void figures_add_count(Figures *figures, const char *key, int64_t count);
void figures_add_milliseconds(Figures *figures, const char *key, double seconds);

void figures_clear(Figures *figures);
void figures_free(Figures *figures);
