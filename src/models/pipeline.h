// A diffusers folder: the transformer, which is the Model, among the parts that serve it.
#pragma once

#include "models/model.h"

bool pipeline_is_in(const char *folder);

// The shift s that the scheduler gives to an image of so many patches. Where an even schedule has
// the time t, the shifted one has s t / (1 + (s - 1) t).
double pipeline_time_shift(const Model *model, int64_t patches);
