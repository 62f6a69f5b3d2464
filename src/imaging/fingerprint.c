#include "imaging/fingerprint.h"

#include "base/hash.h"
#include "base/integer.h"
#include "data/token_cache.h"

enum {
    SAMPLES = 8,
    SAMPLE_BYTES = 1 << 12,
    PIECE_BYTES = 1 << 22, // that are resident at a time
};

static uint64_t hash_tensor(const StoredTensor *tensor, bool is_read_whole, uint64_t hash) {
    int64_t piece = is_read_whole ? PIECE_BYTES : SAMPLE_BYTES;
    int64_t stride = is_read_whole ? piece : max64(piece, divide_up(tensor->size, SAMPLES));
    for (int64_t start = 0; start < tensor->size; start += stride) {
        int64_t size = min64(piece, tensor->size - start);
        hash = hash_bytes((const char *)tensor->bytes + start, size, hash);
        safetensors_release(tensor, start, size);
    }
    return hash_string(tensor->format, hash);
}

static void hash_weights(const Frozen *frozen, uint64_t *hash, Error *error) {
    WeightFiles files;
    Safetensors *tensors = frozen_open_weights(frozen, &files, error);
    WeightArray weights = weights_of_graph(frozen->graph);
    for (int64_t index = 0; index < weights.count && !error_failed(error); index++) {
        const Weight *weight = weights.items[index];
        const StoredTensor *tensor = weights_find(&files, weight, error);
        if (tensor != NULL) {
            *hash = hash_tensor(tensor, weight->axes[0] == AXIS_VOCABULARY, *hash);
        }
    }
    array_free(&weights);
    safetensors_close(tensors);
}

bool frozen_fingerprint(const Frozen *frozen, FrozenOptions options, uint64_t *hash, Error *error) {
    *hash = hash_bytes(&options.device->kind, sizeof options.device->kind, *hash);
    Arena arena = {0};
    hash_file(arena_format(&arena, "%s/config.json", frozen->folder), hash, error);
    arena_free(&arena);
    if (!options.may_draw || safetensors_folder_has_weights(frozen->folder)) {
        hash_weights(frozen, hash, error);
    }
    return !error_failed(error);
}
