#include "formats/safetensors_file.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "formats/safetensors_format.h"

enum {
    MAX_HEADER_SIZE = 100000000 // the reference implementation's limit
};

// The sizes of the formats that we know of, usable or not.
static const struct {
    const char *name;
    int64_t bits;
} FORMATS[] = {
    {"F64", 64},    {"C64", 64},    {"I64", 64},    {"U64", 64},    {"F32", 32},
    {"I32", 32},    {"U32", 32},    {"F16", 16},    {"BF16", 16},   {"I16", 16},
    {"U16", 16},    {"I8", 8},      {"U8", 8},      {"BOOL", 8},    {"F8_E4M3", 8},
    {"F8_E5M2", 8}, {"F8_E8M0", 8}, {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"F4", 4},
};

// A switch, so that the compiler points here when a DType is added.
const char *safetensors_format_name(DType dtype) {
    switch (dtype) {
    case DTYPE_F32:
        return "F32";
    case DTYPE_BF16:
        return "BF16";
    case DTYPE_F16:
        return "F16";
    case DTYPE_I8:
        return "I8";
    case DTYPE_I16:
        return "I16";
    case DTYPE_I32:
        return "I32";
    case DTYPE_I64:
        return "I64";
    case DTYPE_BOOL:
        return "BOOL";
    case DTYPE_E4M3:
        return "F8_E4M3";
    case DTYPE_E5M2:
        return "F8_E5M2";
    case DTYPE_E8M0:
        return "F8_E8M0";
    case DTYPE_HIF8: // the format has no name for it
    case DTYPE_F64:
    case DTYPE_COUNT:
        break;
    }
    return "";
}

static bool read_sizes(const json_object *entry, const char *key, int64_t capacity, int64_t *sizes,
                       Error *error) {
    const json_object *array = json_array(entry, key, error);
    if (json_count(array) > capacity) {
        return error_set(error, ERROR_INPUT, "\"%s\" has more than %" PRId64 " items", key,
                         capacity);
    }
    for (int64_t index = 0; index < json_count(array); index++) {
        const json_object *item = json_item(array, index);
        sizes[index] = json_object_is_type(item, json_type_int) ? json_object_get_int64(item) : -1;
        if (sizes[index] < 0) {
            return json_mismatch(key, "integers that are not negative", item, error);
        }
    }
    return !error_failed(error);
}

// Sets the dtype and the count. A format that is newer than our table has no size to check.
static bool check_size(StoredTensor *tensor, Error *error) {
    int64_t bits = 0;
    for (int64_t index = 0; index < COUNT_OF(FORMATS); index++) {
        if (strcmp(tensor->format, FORMATS[index].name) == 0) {
            bits = FORMATS[index].bits;
        }
    }
    for (DType dtype = 0; dtype < DTYPE_HIF8; dtype++) {
        if (strcmp(tensor->format, safetensors_format_name(dtype)) == 0) {
            tensor->is_supported = true;
            tensor->dtype = dtype;
        }
    }
    bool overflows = false;
    tensor->count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        overflows |= __builtin_mul_overflow(tensor->count, tensor->shape[axis], &tensor->count);
    }
    if (overflows || __builtin_mul_overflow(bits, tensor->count, &bits)) {
        return error_set(error, ERROR_INPUT, "its shape is too large");
    }
    bool is_unknown = bits == 0 && tensor->count > 0;
    if (!is_unknown && bits != 8 * tensor->size) {
        return error_set(error, ERROR_INPUT,
                         "its shape has %" PRId64 " elements of %s, but its offsets span %" PRId64
                         " bytes",
                         tensor->count, tensor->format, tensor->size);
    }
    return true;
}

static bool read_tensor(const SafetensorsFile *shard, const json_object *entry,
                        StoredTensor *tensor, Error *error) {
    if (!json_object_is_type(entry, json_type_object)) {
        return json_mismatch(NULL, "an object", entry, error);
    }
    int64_t offsets[2] = {0, -1};
    tensor->format = json_string(entry, "dtype", error);
    if (!read_sizes(entry, "shape", SAFETENSORS_MAX_RANK, tensor->shape, error) ||
        !read_sizes(entry, "data_offsets", 2, offsets, error)) {
        return false;
    }
    if (offsets[0] > offsets[1]) {
        return error_set(error, ERROR_INPUT, "\"data_offsets\" must be a start, then an end");
    }
    if (offsets[1] > shard->data_size) {
        return error_set(error, ERROR_INPUT,
                         "it ends %" PRId64 " bytes past the end of the file, which is cut short",
                         offsets[1] - shard->data_size);
    }
    tensor->rank = (int)json_count(json_member(entry, "shape"));
    tensor->bytes = shard->data + offsets[0];
    tensor->size = offsets[1] - offsets[0];
    return check_size(tensor, error);
}

static bool read_header(SafetensorsFile *shard, Error *error) {
    static const char POINTER[] = "version https://git-lfs";
    MappedFile file = shard->mapping;
    uint64_t size = 0;
    if (file.size >= (int64_t)sizeof POINTER && memcmp(file.bytes, POINTER, strlen(POINTER)) == 0) {
        return error_set(error, ERROR_INPUT,
                         "this is a Git LFS pointer, not the weights; run `git lfs pull` there");
    }
    if (file.size <= (int64_t)sizeof size || file.bytes[sizeof size] != '{') {
        return error_set(error, ERROR_INPUT, "not a safetensors file");
    }
    memcpy(&size, file.bytes, sizeof size);
    if (size > MAX_HEADER_SIZE || size + sizeof size > (uint64_t)file.size) {
        return error_set(error, ERROR_INPUT,
                         "the file is damaged or cut short: its header claims %" PRIu64 " bytes",
                         size);
    }
    shard->data = file.bytes + sizeof size + size;
    shard->data_size = file.bytes + file.size - shard->data;
    if (!json_parse(file.bytes + sizeof size, (int64_t)size, 1, &shard->header, error)) {
        return error_prefix(error, "header");
    }
    json_object *metadata = json_mapping_or_null(shard->header, SAFETENSORS_METADATA_KEY, error);
    if (metadata != NULL) {
        json_object_object_foreach(metadata, key, value) {
            if (!json_object_is_type(value, json_type_string)) {
                return json_mismatch(key, "metadata that is a string", value, error);
            }
        }
    }
    return !error_failed(error);
}

bool safetensors_file_read(SafetensorsFile *shard, StoredTensorArray *tensors, Error *error) {
    if (!read_header(shard, error)) {
        return false;
    }
    json_object_object_foreach(shard->header, name, entry) {
        if (strcmp(name, SAFETENSORS_METADATA_KEY) == 0) {
            continue;
        }
        StoredTensor tensor = {
            .name = name, .key = name, .file = shard->mapping, .path = shard->path};
        if (!read_tensor(shard, entry, &tensor, error)) {
            return error_prefix(error, "tensor %s", name);
        }
        array_push(tensors, tensor);
    }
    return true;
}
