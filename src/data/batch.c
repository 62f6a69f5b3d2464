#include "data/batch.h"

#include <stdlib.h>

#include "base/memory.h"

void batch_resize(Batch *batch, BatchSize size) {
    batch->size = size;
    batch->tokens = memory_resize(batch->tokens, size.tokens, sizeof(int32_t));
    batch->positions = memory_resize(batch->positions, size.tokens, sizeof(int32_t));
    batch->offsets = memory_resize(batch->offsets, size.sequences + 1, sizeof(int32_t));
    batch->target_rows = memory_resize(batch->target_rows, size.targets, sizeof(int32_t));
    batch->targets = memory_resize(batch->targets, size.targets, sizeof(int32_t));
}

void batch_resize_sampled(Batch *batch, BatchSize size) {
    batch_resize(batch, size);
    batch->sampled = memory_resize(batch->sampled, size.targets, sizeof(SampledTarget));
    batch->log_probabilities = memory_resize(batch->log_probabilities, size.targets, sizeof(float));
}

void batch_free(Batch *batch) {
    for (ImagePart part = 0; part < IMAGE_PARTS; part++) {
        buffer_free(&batch->images[part]);
    }
    free(batch->sampled);
    free(batch->log_probabilities);
    free(batch->tokens);
    free(batch->positions);
    free(batch->offsets);
    free(batch->target_rows);
    free(batch->targets);
    *batch = (Batch){0};
}
