// copy_weights FROM TO SHARD_SIZE [FILE_PREFIX]: copies a folder's weights, in pieces that straddle
// tensors' ends.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/integer.h"
#include "base/memory.h"
#include "formats/safetensors.h"

enum {
    PIECE_SIZE = 1001
};

static void copy(const Safetensors *source, const char *folder, int64_t shard_size,
                 const char *prefix, Error *error) {
    int64_t count = safetensors_count(source);
    SafetensorsEntry *entries = NEW_ARRAY(SafetensorsEntry, count);
    Buffer bytes = {0};
    for (int64_t index = 0; index < count; index++) {
        const StoredTensor *tensor = safetensors_at(source, index);
        safetensors_get(source, tensor->name, error);
        entries[index] = (SafetensorsEntry){tensor->name, tensor->dtype, tensor->rank};
        memcpy(entries[index].shape, tensor->shape, sizeof tensor->shape);
        buffer_append(&bytes, tensor->bytes, tensor->size);
    }
    SafetensorsLayout layout = {entries, count, .file_prefix = prefix};
    SafetensorsWriter *writer = safetensors_writer_open_folder(folder, &layout, shard_size, error);
    if (writer != NULL) {
        for (int64_t done = 0; done < bytes.size; done += PIECE_SIZE) {
            safetensors_writer_append(writer, bytes.bytes + done,
                                      min64(PIECE_SIZE, bytes.size - done), error);
        }
        safetensors_writer_close(writer, NULL, error);
    }
    buffer_free(&bytes);
    free(entries);
}

int main(int count, char **words) {
    if (count != 4 && count != 5) {
        return ERROR_INPUT;
    }
    Error error = {0};
    Safetensors *source = safetensors_open_folder(words[1], &error);
    if (source != NULL) {
        copy(source, words[2], strtoll(words[3], NULL, 10), words[4], &error);
    }
    safetensors_close(source);
    fputs(error.message, stderr);
    return error.kind;
}
