#include "formats/safetensors.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/file.h"
#include "base/integer.h"
#include "base/map.h"
#include "base/memory.h"
#include "formats/safetensors_format.h"

enum {
    MAX_HEADER_SIZE = 100000000, // the reference implementation's limit
    MAPPED_AT_ONCE = 2 << 20,    // the most that the system maps around a byte that is read
};

typedef struct {
    const char *path;
    MappedFile mapping;
    json_object *header; // owns the tensors' names
    const char *data;
    int64_t data_size;
} Shard;

struct Safetensors {
    Arena arena;
    const char *source; // the file or the folder that was opened
    ARRAY(Shard) shards;
    StoredTensorArray tensors;
    Map by_key;
    Safetensors *original; // holds the files of one that is recast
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

static bool read_tensor(const Shard *shard, const json_object *entry, StoredTensor *tensor,
                        Error *error) {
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

static int compare_places(const void *left, const void *right) {
    const StoredTensor *a = left;
    const StoredTensor *b = right;
    if (a->bytes != b->bytes) {
        return a->bytes < b->bytes ? -1 : 1;
    }
    return a->size != b->size ? (a->size < b->size ? -1 : 1) : strcmp(a->name, b->name);
}

// Sorts the shard's tensors, which start at `first`, and checks that they tile its data.
static bool index_tensors(Safetensors *tensors, const Shard *shard, int64_t first, Error *error) {
    if (tensors->tensors.count > first) {
        qsort(tensors->tensors.items + first, (size_t)(tensors->tensors.count - first),
              sizeof(StoredTensor), compare_places);
    }
    const char *end = shard->data;
    for (int64_t index = first; index < tensors->tensors.count; index++) {
        const StoredTensor *tensor = &tensors->tensors.items[index];
        const StoredTensor *twin = safetensors_find(tensors, tensor->name);
        if (twin != NULL) {
            return error_set(error, ERROR_INPUT, "tensor %s is in %s too", tensor->name,
                             twin->path);
        }
        if (tensor->bytes != end) {
            return error_set(error, ERROR_INPUT, "tensor %s %s", tensor->name,
                             (const char *)tensor->bytes < end ? "overlaps the one before it"
                                                               : "has a gap before it");
        }
        end += tensor->size;
        map_put_string(&tensors->by_key, tensor->name, index);
    }
    int64_t rest = shard->data + shard->data_size - end;
    return rest == 0 ||
           error_set(error, ERROR_INPUT, "%" PRId64 " bytes follow the last tensor", rest);
}

static bool read_header(Shard *shard, Error *error) {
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

static bool read_shard(Safetensors *tensors, Shard *shard, Error *error) {
    if (!read_header(shard, error)) {
        return false;
    }
    int64_t first = tensors->tensors.count;
    json_object_object_foreach(shard->header, name, entry) {
        if (strcmp(name, SAFETENSORS_METADATA_KEY) == 0) {
            continue;
        }
        StoredTensor tensor = {
            .name = name, .key = name, .file = shard->mapping, .path = shard->path};
        if (!read_tensor(shard, entry, &tensor, error)) {
            return error_prefix(error, "tensor %s", name);
        }
        array_push(&tensors->tensors, tensor);
    }
    return index_tensors(tensors, shard, first, error);
}

// `path` must live as long as `tensors`.
static bool add_shard(Safetensors *tensors, const char *path, Error *error) {
    array_push(&tensors->shards, {.path = path});
    Shard *shard = &array_last(&tensors->shards);
    return file_map(path, &shard->mapping, error) &&
           (read_shard(tensors, shard, error) || error_prefix(error, "%s", path));
}

// Judged by its text, because the hub cache's snapshots are links to files outside the folder.
static bool stays_inside(const char *name) {
    for (const char *part = name; *part != '\0'; part += strspn(part, "/")) {
        size_t size = strcspn(part, "/");
        if (size == 2 && memcmp(part, "..", size) == 0) {
            return false;
        }
        part += size;
    }
    return name[0] != '\0' && name[0] != '/';
}

json_object *safetensors_read_index(const char *path, Error *error) {
    json_object *index = json_read_file(path, error);
    if (index == NULL) {
        return NULL;
    }
    json_object *files = json_mapping(index, "weight_map", error);
    if (files != NULL) {
        json_object_object_foreach(files, name, file) {
            if (!stays_inside(json_string(files, name, error))) {
                json_mismatch(name, "a file inside the model's folder", file, error);
            }
        }
    }
    if (error_failed(error)) {
        error_add_context(error, "%s", path);
    }
    files = error_failed(error) ? NULL : json_object_get(files);
    json_object_put(index);
    return files;
}

static bool has_shard(const Safetensors *tensors, const char *path) {
    for (int64_t index = 0; index < tensors->shards.count; index++) {
        if (strcmp(tensors->shards.items[index].path, path) == 0) {
            return true;
        }
    }
    return false;
}

static bool add_listed_shards(Safetensors *tensors, const char *index_path, json_object *files,
                              Error *error) {
    json_object_object_foreach(files, name, file) {
        const char *path =
            arena_format(&tensors->arena, "%s/%s", tensors->source, json_object_get_string(file));
        if (!has_shard(tensors, path) && !add_shard(tensors, path, error)) {
            return false;
        }
        const StoredTensor *tensor = safetensors_find(tensors, name);
        if (tensor == NULL || strcmp(tensor->path, path) != 0) {
            return error_set(error, ERROR_INPUT, "%s: lists tensor %s in %s, which lacks it",
                             index_path, name, path);
        }
    }
    for (int64_t index = 0; index < tensors->tensors.count; index++) {
        const StoredTensor *tensor = &tensors->tensors.items[index];
        if (json_member(files, tensor->name) == NULL) {
            return error_set(error, ERROR_INPUT, "%s: does not list tensor %s of %s", index_path,
                             tensor->name, tensor->path);
        }
    }
    return tensors->shards.count > 0 ||
           error_set(error, ERROR_INPUT, "%s: lists no tensors", index_path);
}

// The path of the first of the names that the folder has, up to a NULL; or NULL.
static const char *find_in_folder(Arena *arena, const char *folder, const char *const *names) {
    for (; *names != NULL; names++) {
        const char *path = arena_format(arena, "%s/%s", folder, *names);
        if (file_exists(path)) {
            return path;
        }
    }
    return NULL;
}

static const char *const SINGLE_NAMES[] = {
    SAFETENSORS_SINGLE_NAME, SAFETENSORS_DIFFUSERS_PREFIX SAFETENSORS_SINGLE_NAME, NULL};
static const char *const INDEX_NAMES[] = {
    SAFETENSORS_INDEX_NAME, SAFETENSORS_DIFFUSERS_PREFIX SAFETENSORS_INDEX_NAME, NULL};
static const char *const PICKLE_NAMES[] = {"pytorch_model.bin", "pytorch_model.bin.index.json",
                                           "diffusion_pytorch_model.bin", NULL};

bool safetensors_folder_has_weights(const char *folder) {
    Arena arena = {0};
    bool has_weights = find_in_folder(&arena, folder, SINGLE_NAMES) != NULL ||
                       find_in_folder(&arena, folder, INDEX_NAMES) != NULL ||
                       find_in_folder(&arena, folder, PICKLE_NAMES) != NULL;
    arena_free(&arena);
    return has_weights;
}

// Where both exist, the single file wins, as it does in transformers.
static bool add_folder(Safetensors *tensors, Error *error) {
    const char *single_path = find_in_folder(&tensors->arena, tensors->source, SINGLE_NAMES);
    const char *index_path = find_in_folder(&tensors->arena, tensors->source, INDEX_NAMES);
    if (single_path != NULL) {
        return add_shard(tensors, single_path, error);
    }
    if (index_path != NULL) {
        json_object *files = safetensors_read_index(index_path, error);
        bool ok = files != NULL && add_listed_shards(tensors, index_path, files, error);
        json_object_put(files);
        return ok;
    }
    bool is_pickled = find_in_folder(&tensors->arena, tensors->source, PICKLE_NAMES) != NULL;
    return error_set(error, ERROR_INPUT, "%s: has neither %s nor %s%s", tensors->source,
                     SAFETENSORS_SINGLE_NAME, SAFETENSORS_INDEX_NAME,
                     is_pickled ? "; " SAFETENSORS_PICKLE_REMEDY : "");
}

static Safetensors *open_source(const char *source, bool is_folder, Error *error) {
    Safetensors *tensors = NEW(Safetensors);
    tensors->source = arena_string(&tensors->arena, source);
    if (error_failed(error) ||
        !(is_folder ? add_folder(tensors, error) : add_shard(tensors, tensors->source, error))) {
        safetensors_close(tensors);
        return NULL;
    }
    return tensors;
}

Safetensors *safetensors_open(const char *path, Error *error) {
    return open_source(path, false, error);
}

Safetensors *safetensors_open_folder(const char *folder, Error *error) {
    return open_source(folder, true, error);
}

Safetensors *safetensors_of(const char *source, const StoredTensor *items, int64_t count) {
    Safetensors *tensors = NEW(Safetensors);
    tensors->source = arena_string(&tensors->arena, source);
    for (int64_t index = 0; index < count; index++) {
        map_put_string(&tensors->by_key, items[index].name, index);
        array_push(&tensors->tensors, items[index]);
        array_last(&tensors->tensors).key = items[index].name;
    }
    return tensors;
}

void safetensors_close(Safetensors *tensors) {
    if (tensors == NULL) {
        return;
    }
    for (int64_t index = 0; index < tensors->shards.count; index++) {
        file_unmap(&tensors->shards.items[index].mapping);
        json_object_put(tensors->shards.items[index].header);
    }
    safetensors_close(tensors->original);
    array_free(&tensors->shards);
    array_free(&tensors->tensors);
    map_free(&tensors->by_key);
    arena_free(&tensors->arena);
    free(tensors);
}

int64_t safetensors_count(const Safetensors *tensors) {
    return tensors->tensors.count;
}

const StoredTensor *safetensors_at(const Safetensors *tensors, int64_t index) {
    return &tensors->tensors.items[index];
}

Arena *safetensors_arena(Safetensors *tensors) {
    return &tensors->arena;
}

Safetensors *safetensors_recast(Safetensors *tensors, StoredTensorArray items, Error *error) {
    Safetensors *recast = NEW(Safetensors);
    *recast = (Safetensors){.source = tensors->source, .tensors = items, .original = tensors};
    for (int64_t index = 0; index < items.count && !error_failed(error); index++) {
        const StoredTensor *tensor = &items.items[index];
        const StoredTensor *twin = safetensors_find(recast, tensor->key);
        if (twin != NULL) {
            error_record(error, ERROR_INPUT, "%s: tensors %s and %s are the same weight",
                         recast->source, twin->name, tensor->name);
        }
        map_put_string(&recast->by_key, tensor->key, index);
    }
    if (error_failed(error)) {
        safetensors_close(recast);
        return NULL;
    }
    return recast;
}

const StoredTensor *safetensors_find(const Safetensors *tensors, const char *name) {
    int64_t index = map_get_string(&tensors->by_key, name, -1);
    return index < 0 ? NULL : safetensors_at(tensors, index);
}

const StoredTensor *safetensors_get(const Safetensors *tensors, const char *name, Error *error) {
    const StoredTensor *tensor = safetensors_find(tensors, name);
    if (tensor == NULL) {
        error_record(error, ERROR_INPUT, "%s: tensor %s is missing", tensors->source, name);
    } else if (!tensor->is_supported) {
        error_record(error, ERROR_INPUT, "%s: tensor %s has the dtype %s, which is not supported",
                     tensor->path, tensor->name, tensor->format);
        return NULL;
    }
    return tensor;
}

const char *safetensors_metadata(const Safetensors *tensors, const char *key) {
    json_object *header = tensors->shards.count > 0 ? tensors->shards.items[0].header : NULL;
    json_object *metadata = json_member(header, SAFETENSORS_METADATA_KEY);
    return json_object_get_string(json_member(metadata, key));
}

static void release_around(MappedFile file, int64_t start, int64_t size) {
    int64_t first = max64(start - MAPPED_AT_ONCE, 0);
    int64_t end = min64(start + size + MAPPED_AT_ONCE, file.size);
    file_release_pages(file.bytes + first, end - first);
}

void safetensors_release(const StoredTensor *tensor, int64_t start, int64_t size) {
    if (tensor->slice_count == 0) {
        release_around(tensor->file, (const char *)tensor->bytes - tensor->file.bytes + start,
                       size);
        return;
    }
    int64_t unit = dtype_size(tensor->dtype);
    for (int64_t index = 0; index < tensor->slice_count; index++) {
        const TensorSlice *slice = &tensor->slices[index];
        int64_t first = tensor_slice_count_before(slice, start / unit);
        int64_t end = tensor_slice_count_before(slice, (start + size) / unit);
        if (end > first) {
            safetensors_release(slice->part, first * unit, (end - first) * unit);
        }
    }
}

void safetensors_release_elements(const StoredTensor *tensor, int64_t first, int64_t count) {
    bool is_packed = tensor->scales.tensor != NULL && tensor->dtype == DTYPE_I8;
    int64_t bits = is_packed ? 4 : 8 * dtype_size(tensor->dtype);
    safetensors_release(tensor, first * bits / 8, count * bits / 8);
}

uint64_t safetensors_checksum(const Safetensors *tensors) {
    XXH3_state_t *state = XXH3_createState();
    XXH3_64bits_reset(state);
    for (int64_t index = 0; index < tensors->shards.count; index++) {
        MappedFile file = tensors->shards.items[index].mapping;
        for (int64_t start = 0; start < file.size; start += MAPPED_AT_ONCE) {
            int64_t size = min64(MAPPED_AT_ONCE, file.size - start);
            XXH3_64bits_update(state, file.bytes + start, (size_t)size);
            release_around(file, start, size);
        }
    }
    uint64_t checksum = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    return checksum;
}
