// Draws images: from noise at time 1, in `sampling_steps` steps, to latents at time 0. All ranks
// make each call, and get every path.
#pragma once

#include <stdatomic.h>

#include "flow/units.h"

// Its arrays live in the arena that it was drawn with.
typedef struct {
    const Problem *problem;
    const Condition *condition;
    float *latents;           // [steps + 1, size]: before each step, and after the last
    float *log_probabilities; // [steps]; not finite for a step that adds no noise
} Path;

// A group of images for each of some problems.
typedef struct {
    const Problem *const *problems;
    int64_t count;
    int64_t group_size;
    double eta;
    bool shares_noise;      // a group starts from the same
    uint64_t key;           // of the noise, together with the next
    int64_t first_group;    // the first one's number
    const atomic_int *stop; // this rank's own, or NULL
} PathOrder;

// The groups, one after another. NULL after a failure, or if any rank was asked to stop.
Path *paths_draw(MicroBatches *sampler, PathOrder order, Arena *arena, Error *error);

// What every command draws with, but for the steps of training: a run's report shows the images
// that `generate` gives for the same rows and seed.
uint64_t paths_fixed_key(const Recipe *recipe);

// The path's step of that number, with where it went as its target.
FlowUnit path_step(const Job *job, const Path *path, int64_t step, double eta);

bool path_decode(Job *job, const Path *path, Image *image, Error *error);
