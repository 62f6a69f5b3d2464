// The images that a run's report shows: the same prompts and seeds at every evaluation.
#pragma once

#include "flow/sampler.h"
#include "train/figures.h"

// Set the first two fields and zero the rest.
typedef struct {
    Job *job;
    int64_t step;
    int64_t count;
    Buffer entries;
} Showcase;

// Rank 0 writes the image into the run's folder, unless there are enough. `reward` may be NaN.
bool showcase_add(Showcase *showcase, const Path *path, double reward, Error *error);

// Adds `images` to the evaluation's figures, and frees the showcase.
void showcase_close(Showcase *showcase, Figures *figures);
