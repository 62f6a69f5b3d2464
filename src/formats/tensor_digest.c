#include "formats/tensor_digest.h"

#include "base/hash.h"
#include "base/integer.h"
#include "formats/safetensors.h"

// The sampling is part of the checkpoint format.
enum {
    SAMPLES_PER_TENSOR = 16,
    SAMPLE_SIZE = 4096,
};

static uint64_t hash_pieces(const StoredTensor *tensor, int64_t piece, int64_t stride) {
    uint64_t digest = hash_string(tensor->name, 0);
    for (int64_t start = 0; start < tensor->size; start += stride) {
        int64_t size = min64(piece, tensor->size - start);
        digest = hash_bytes((const char *)tensor->bytes + start, size, digest);
    }
    safetensors_release(tensor, 0, tensor->size);
    return digest;
}

uint64_t tensor_digest(const StoredTensor *tensor) {
    return hash_pieces(tensor, tensor->size, tensor->size);
}

uint64_t tensor_sample_digest(const StoredTensor *tensor) {
    int64_t stride = max64(SAMPLE_SIZE, divide_up(tensor->size, SAMPLES_PER_TENSOR));
    return hash_pieces(tensor, SAMPLE_SIZE, stride);
}
