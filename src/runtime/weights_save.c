#include "base/integer.h"
#include "runtime/weight_transfer.h"

SafetensorsEntry weight_entry(const Weight *weight, DType dtype) {
    SafetensorsEntry entry = {weight->name, dtype, weight->shape.rank};
    memcpy(entry.shape, weight->shape.dims, sizeof weight->shape.dims);
    return entry;
}

bool weight_append(Runtime *runtime, PlacedWeight placed, DType dtype, SafetensorsWriter *writer,
                   Error *error) {
    int64_t total = placed.slice.count;
    int64_t most = transfer_piece(runtime);
    void *piece = memory_allocate(min64(total, most), (size_t)dtype_size(dtype));
    Transfer transfer = {runtime};
    for (int64_t first = 0; first < total && !error_failed(error); first += most) {
        int64_t count = min64(most, total - first);
        transfer_read(&transfer, placed, first, count, dtype, piece);
        safetensors_writer_append(writer, piece, count * dtype_size(dtype), error);
    }
    free(piece);
    return transfer_finish(&transfer, error);
}

static void append_stored(const StoredTensor *tensor, DType dtype, SafetensorsWriter *writer,
                          Error *error) {
    void *piece = memory_allocate(CPU_TRANSFER_PIECE, (size_t)dtype_size(dtype));
    for (int64_t first = 0; first < tensor->count && !error_failed(error);) {
        int64_t count = min64(CPU_TRANSFER_PIECE, tensor->count - first);
        stored_tensor_read(tensor, first, count, dtype, piece);
        safetensors_release_elements(tensor, first, count);
        safetensors_writer_append(writer, piece, count * dtype_size(dtype), error);
        first += count;
    }
    free(piece);
}

SavedTensor saved_tensor_from(const StoredTensor *tensor, DType dtype) {
    SavedTensor saved = {{tensor->key, dtype, tensor->rank}, .carried = tensor};
    memcpy(saved.entry.shape, tensor->shape, sizeof tensor->shape);
    return saved;
}

SavedTensorArray trained_weights_list(TrainedWeights trained, DType dtype) {
    SavedTensorArray tensors = {0};
    if (trained.stored != NULL) {
        for (int64_t index = 0; index < safetensors_count(trained.stored); index++) {
            const StoredTensor *tensor = safetensors_at(trained.stored, index);
            array_push(&tensors, saved_tensor_from(tensor, dtype));
            array_last(&tensors).weight = tensor->key;
        }
        return tensors;
    }
    PlacedWeightArray weights = weights_list(trained.runtime, NULL);
    for (int64_t index = 0; index < weights.count; index++) {
        const Weight *weight = weights.items[index].weight;
        array_push(&tensors, (SavedTensor){weight_entry(weight, dtype), weight->name});
    }
    array_free(&weights);
    return tensors;
}

typedef struct {
    TrainedWeights trained;
    PlacedWeightArray places; // none if the weights are stored
    Map numbers;              // in that list, by name
    SafetensorsWriter *writer;
} Saving;

static void append_saved(const Saving *saving, const SavedTensor *saved, Error *error) {
    const StoredTensor *stored = saved->carried;
    if (stored == NULL && saving->trained.stored != NULL) {
        stored = safetensors_find(saving->trained.stored, saved->weight);
    }
    if (stored != NULL) {
        append_stored(stored, saved->entry.dtype, saving->writer, error);
        return;
    }
    int64_t number = map_get_string(&saving->numbers, saved->weight, -1);
    if (number < 0 || number >= saving->places.count) {
        error_record(error, ERROR_RUNTIME, "the run has no weight %s to save", saved->weight);
        return;
    }
    weight_append(saving->trained.runtime, saving->places.items[number], saved->entry.dtype,
                  saving->writer, error);
}

// Takes the writer, which is NULL after an error.
static bool write_all(TrainedWeights trained, SavedTensorArray tensors, SafetensorsWriter *writer,
                      Error *error) {
    if (writer == NULL) {
        return false;
    }
    Saving saving = {trained, .writer = writer};
    if (trained.stored == NULL) {
        saving.places = weights_list(trained.runtime, NULL);
    }
    for (int64_t index = 0; index < saving.places.count; index++) {
        map_put_string(&saving.numbers, saving.places.items[index].weight->name, index);
    }
    for (int64_t index = 0; index < tensors.count && !error_failed(error); index++) {
        append_saved(&saving, &tensors.items[index], error);
    }
    map_free(&saving.numbers);
    array_free(&saving.places);
    return safetensors_writer_close(writer, NULL, error);
}

SafetensorsLayout saved_tensors_layout(SavedTensorArray tensors, Arena *arena) {
    SafetensorsEntry *entries = ARENA_ARRAY(arena, SafetensorsEntry, tensors.count);
    for (int64_t index = 0; index < tensors.count; index++) {
        entries[index] = tensors.items[index].entry;
    }
    return (SafetensorsLayout){entries, tensors.count};
}

bool weights_save(TrainedWeights trained, SavedTensorArray tensors, const char *folder,
                  const char *file_prefix, Error *error) {
    Arena arena = {0};
    SafetensorsLayout layout = saved_tensors_layout(tensors, &arena);
    layout.file_prefix = file_prefix;
    SafetensorsWriter *writer =
        safetensors_writer_open_folder(folder, &layout, SAFETENSORS_SHARD_SIZE, error);
    arena_free(&arena);
    return write_all(trained, tensors, writer, error);
}

bool weights_save_file(TrainedWeights trained, SavedTensorArray tensors, const char *path,
                       const char *const *metadata, Error *error) {
    Arena arena = {0};
    SafetensorsLayout layout = saved_tensors_layout(tensors, &arena);
    layout.metadata = metadata;
    SafetensorsWriter *writer = safetensors_writer_open(path, &layout, error);
    arena_free(&arena);
    return write_all(trained, tensors, writer, error);
}
