// What the safetensors reader and writer, and the hub client, share. A file is an 8-byte
// little-endian length, a JSON header of that length, and the tensors' bytes, with no gaps.
#pragma once

#include "base/dtype.h"
#include "formats/json.h"

#define SAFETENSORS_SINGLE_NAME "model.safetensors"
#define SAFETENSORS_INDEX_NAME "model.safetensors.index.json"
#define SAFETENSORS_DIFFUSERS_PREFIX "diffusion_pytorch_" // before both, in diffusers' own models
#define SAFETENSORS_METADATA_KEY "__metadata__"

// What to tell someone whose model has only pickled weights.
#define SAFETENSORS_PICKLE_REMEDY                                                                  \
    "pytorch_model.bin is not supported; to convert it, load the model with transformers and "     \
    "call save_pretrained()"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors files are little-endian");

const char *safetensors_format_name(DType dtype);

// Reads an index file, and returns its map from tensor names to file names for the caller to
// release. Each file name is checked to be a string that stays inside the index's folder.
json_object *safetensors_read_index(const char *path, Error *error);
