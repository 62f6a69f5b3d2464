// Reading and writing tensors in the safetensors format: one file, or the weights of a Hugging Face
// folder (model.safetensors, or the shards that model.safetensors.index.json lists).
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/array.h"
#include "base/error.h"
#include "formats/stored_tensor.h"

// Open files, mapped into memory. Tensors and strings live until safetensors_close(). Opening
// checks each header in full, so every tensor's bytes exist and match its shape.
typedef struct Safetensors Safetensors;

Safetensors *safetensors_open(const char *path, Error *error);
Safetensors *safetensors_open_folder(const char *folder, Error *error);
bool safetensors_folder_has_weights(const char *folder); // in any format

// Tensors whose files are open elsewhere, and must stay so. Messages name `source`.
Safetensors *safetensors_of(const char *source, const StoredTensor *items, int64_t count);
void safetensors_close(Safetensors *tensors); // NULL is ignored

// All tensors, in the order of their bytes.
int64_t safetensors_count(const Safetensors *tensors);
const StoredTensor *safetensors_at(const Safetensors *tensors, int64_t index);

// For what must live as long as the tensors.
Arena *safetensors_arena(Safetensors *tensors);

// Takes both, and returns the same files as `items`, which may refer to the old tensors. They are
// found by their keys. If two have the same, or `error` is set already, the result is NULL.
Safetensors *safetensors_recast(Safetensors *tensors, StoredTensorArray items, Error *error);

// NULL if none has that key.
const StoredTensor *safetensors_find(const Safetensors *tensors, const char *name);

// A tensor to compute with. One that is missing or of an unsupported dtype is an error.
const StoredTensor *safetensors_get(const Safetensors *tensors, const char *name, Error *error);

// Pages that have been read stay in the process's resident set. This hands back those of `size`
// bytes of the tensor, from `start` on. They can still be read.
void safetensors_release(const StoredTensor *tensor, int64_t start, int64_t size);
void safetensors_release_elements(const StoredTensor *tensor, int64_t first, int64_t count);

// A string of the (first) file's metadata, or NULL. Only what was opened has files: this and the
// next say nothing of the results of safetensors_of() and safetensors_recast().
const char *safetensors_metadata(const Safetensors *tensors, const char *key);

// Reads all bytes and returns the checksum that the writer gave for them.
uint64_t safetensors_checksum(const Safetensors *tensors);

typedef struct {
    const char *name;
    DType dtype;
    int rank;
    int64_t shape[SAFETENSORS_MAX_RANK];
} SafetensorsEntry;

typedef ARRAY(SafetensorsEntry) SafetensorsEntryArray;

// What will be written. The writer copies what it needs.
typedef struct {
    const SafetensorsEntry *entries;
    int64_t entry_count;
    // Key, value, key, value, …, NULL; or NULL. "format": "pt", for transformers, is always added.
    const char *const *metadata;
    const char *file_prefix; // before "model" in the names of a folder's files; or NULL
} SafetensorsLayout;

// Streams tensors out, so that they never need to be in memory together. Files appear under their
// names only when they are whole.
typedef struct SafetensorsWriter SafetensorsWriter;

SafetensorsWriter *safetensors_writer_open(const char *path, const SafetensorsLayout *layout,
                                           Error *error);

#define SAFETENSORS_SHARD_SIZE INT64_C(5000000000)

// Makes the folder, and writes model.safetensors, or shards and an index if the tensors exceed
// `shard_size` bytes. The folder must hold no weights yet: to replace a model, write a new folder
// and rename it.
SafetensorsWriter *safetensors_writer_open_folder(const char *folder,
                                                  const SafetensorsLayout *layout,
                                                  int64_t shard_size, Error *error);

// Appends the tensors' bytes in the layout's order, in pieces of any size.
bool safetensors_writer_append(SafetensorsWriter *writer, const void *bytes, int64_t size,
                               Error *error);

// Frees the writer. Completes the output, or discards it if `error` is set or bytes are missing.
// `checksum`, unless NULL, receives the XXH3 of the file (of all shards, one after another).
bool safetensors_writer_close(SafetensorsWriter *writer, uint64_t *checksum, Error *error);
