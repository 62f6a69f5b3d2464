#include "imaging/fingerprint.h"

#include "base/file.h"
#include "base/hash.h"
#include "formats/tensor_digest.h"

static void hash_weights(const Frozen *frozen, uint64_t *hash, Error *error) {
    WeightFiles files;
    Safetensors *tensors = frozen_open_weights(frozen, &files, error);
    WeightArray weights = weights_of_graph(frozen->graph);
    for (int64_t index = 0; index < weights.count && !error_failed(error); index++) {
        const Weight *weight = weights.items[index];
        const StoredTensor *tensor = weights_find(&files, weight, error);
        if (tensor != NULL) {
            bool is_table = weight->axes[0] == AXIS_VOCABULARY;
            uint64_t digest = is_table ? tensor_digest(tensor) : tensor_sample_digest(tensor);
            *hash = hash_bytes(&digest, sizeof digest, *hash);
        }
    }
    array_free(&weights);
    safetensors_close(tensors);
}

bool frozen_fingerprint(const Frozen *frozen, FrozenOptions options, uint64_t *hash, Error *error) {
    *hash = hash_bytes(&options.device->kind, sizeof options.device->kind, *hash);
    Arena arena = {0};
    file_hash(arena_format(&arena, "%s/config.json", frozen->folder), hash, error);
    arena_free(&arena);
    if (!options.may_draw || safetensors_folder_has_weights(frozen->folder)) {
        hash_weights(frozen, hash, error);
    }
    return !error_failed(error);
}
