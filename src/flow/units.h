// Runs a step program on images, each at a time of its own. Every rank has all of the images and
// makes each call; the program's ranks divide the work, and then share what they found.
#pragma once

#include "nn/flow.h"
#include "train/micro_batches.h"

// A prompt, as the model reads it.
typedef struct {
    const void *text; // in the job's type
    const float *pooled;
} Condition;

// One for each problem, from the cache of prompts. It and the result live in `arena`.
const Condition *conditions_read(const Job *job, const Problem *const *problems, int64_t count,
                                 Arena *arena, Error *error);

// See objective_flow.h. Everything is borrowed.
typedef struct {
    const Condition *condition;
    const float *latents;
    float time;
    FlowMove move;
    const float *target; // or NULL, where the loss is not wanted
    uint64_t noise_key;
    SampledTarget sampled;

    float *next;           // if not NULL, it gets the draw
    float log_probability; // a result too
} FlowUnit;

// The gradient, if the program has one, is that of the mean over the units.
bool flow_units_run(MicroBatches *micro, FlowUnit *units, int64_t count, LossSums *sums,
                    Error *error);

// Standard normal numbers for an image's latents.
void flow_draw_noise(const Job *job, uint64_t key, float *noise);

// Room for so many images' latents.
float *flow_allocate_latents(const Job *job, int64_t count, Arena *arena);
