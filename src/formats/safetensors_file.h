// The header of one safetensors file, checked against the bytes that follow it.
#pragma once

#include "formats/json.h"
#include "formats/stored_tensor.h"

// The caller sets the first two fields, and releases the mapping and the header.
typedef struct {
    const char *path;
    MappedFile mapping;
    json_object *header; // owns the tensors' names
    const char *data;
    int64_t data_size;
} SafetensorsFile;

// Appends its tensors. Each lies within the file and matches its shape, but two may still overlap.
// Errors do not name the file.
bool safetensors_file_read(SafetensorsFile *shard, StoredTensorArray *tensors, Error *error);
