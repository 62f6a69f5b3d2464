// What `dump=FOLDER` keeps of sampling and of training's random draws, for checking them from
// outside. Rank 0 writes flow-NUMBER.safetensors. An image's latents are one row of `size` there.
#pragma once

#include "flow/sampler.h"

// `latents` [paths, steps + 1, size] and `log_probabilities` [paths, steps]. Unless they are NULL,
// also `advantages` [paths, steps], which are NaN for the steps that are not trained.
bool dump_paths(const Job *job, int64_t number, const Path *paths, int64_t count,
                const float *advantages, Error *error);

// `latents` and `targets` [units, size], and `times` [units].
bool dump_units(const Job *job, int64_t number, const FlowUnit *units, int64_t count, Error *error);
