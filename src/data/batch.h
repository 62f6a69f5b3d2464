// What the model reads in one pass: several sequences on one token axis, without padding.
#pragma once

#include <stdint.h>

#include "base/buffer.h"

// A preference pair is two sequences, in this order.
typedef enum {
    PAIR_CHOSEN,
    PAIR_REJECTED,
    PAIR_SIDES
} PairSide;

typedef struct {
    int64_t tokens;  // positions on the token axis
    int64_t targets; // positions whose next token is trained
    int64_t sequences;
    int64_t longest; // positions of the longest sequence
} BatchSize;

// The size of both as one batch.
static inline BatchSize batch_size_add(BatchSize a, BatchSize b) {
    return (BatchSize){a.tokens + b.tokens, a.targets + b.targets, a.sequences + b.sequences,
                       a.longest > b.longest ? a.longest : b.longest};
}

static inline BatchSize batch_size_times(BatchSize size, int64_t count) {
    return (BatchSize){size.tokens * count, size.targets * count, size.sequences * count,
                       size.longest};
}

// What reinforcement learning knows of a target that the model drew. Programs read it as a row.
typedef struct {
    float advantage;
    float weight;                // in the sum of losses
    float drawn_log_probability; // as the sampler computed it
    float old_log_probability;   // as training does, with the weights that drew it
    float is_on_policy; // 1 if those are still the weights, and the field before is not read
} SampledTarget;

// What a batch has for each image, if its sequences are those: see objective_flow.h.
typedef enum {
    IMAGE_LATENTS,
    IMAGE_TEXT,
    IMAGE_POOLED,
    IMAGE_TIME,
    IMAGE_GUIDANCE,
    IMAGE_TARGET,
    IMAGE_MOVE,
    IMAGE_NOISE_KEY,
    IMAGE_SAMPLED,
    IMAGE_INPUTS,
    IMAGE_NEXT = IMAGE_INPUTS, // from here on, filled in by a run
    IMAGE_LOG_PROBABILITY,
    IMAGE_PARTS,
} ImagePart;

// A zeroed Batch is empty, and owns its arrays once filled.
typedef struct {
    BatchSize size;
    int32_t *tokens;      // [size.tokens] each example without its last token
    int32_t *positions;   // [size.tokens] from 0 in each sequence
    int32_t *offsets;     // [size.sequences + 1] where each sequence starts, then size.tokens
    int32_t *target_rows; // [size.targets] ascending indices on the token axis
    int32_t *targets;     // [size.targets] the token that follows each of those rows

    // These two are NULL unless the targets were sampled.
    SampledTarget *sampled;   // [size.targets]
    float *log_probabilities; // [size.targets] filled in by a run

    Buffer images[IMAGE_PARTS]; // a batch of images has only these, and its size
} Batch;

// Sets the size and makes room for it, leaving the contents undefined.
void batch_resize(Batch *batch, BatchSize size);
void batch_resize_sampled(Batch *batch, BatchSize size);
void batch_free(Batch *batch);
