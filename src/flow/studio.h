// What every task and command needs to draw images: the prompts encoded, the frozen parts loaded,
// and the program that samples. All ranks make each call.
#pragma once

#include "flow/sampler.h"
#include "rl/problem_order.h"
#include "train/plan/search.h"

// Set `job` and zero the rest, after which it can be freed.
typedef struct {
    Job *job;
    MicroBatches sampler;
    int64_t images_at_a_time; // that the plan has room for on the host
} Studio;

// Prepares the problems that the workload's steps take, and all of `eval_problems`. The text
// encoders come and go here, so call it before any other program is loaded.
bool studio_load(Studio *studio, const Workload *workload, const Finding *finding, Error *error);
void studio_free(Studio *studio);

// Those of a step, which counts from 0.
PathOrder studio_step_order(const Studio *studio, int64_t step, Arena *arena);

// The next of the job's `eval_problems`, from `first` on: as many as there is room for.
PathOrder studio_fixed_order(const Studio *studio, int64_t first, int64_t group_size, Arena *arena);

// Says what became of the rows, and how large an image is.
void studio_introduce(const Studio *studio);
