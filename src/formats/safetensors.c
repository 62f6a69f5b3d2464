#include "formats/safetensors.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/file.h"
#include "base/integer.h"
#include "base/map.h"
#include "base/memory.h"
#include "formats/safetensors_file.h"
#include "formats/safetensors_format.h"

enum {
    MAPPED_AT_ONCE = 2 << 20, // the most that the system maps around a byte that is read
};

struct Safetensors {
    Arena arena;
    const char *source; // the file or the folder that was opened
    ARRAY(SafetensorsFile) shards;
    StoredTensorArray tensors;
    Map by_key;
    Safetensors *original; // holds the files of one that is recast
};

static int compare_places(const void *left, const void *right) {
    const StoredTensor *a = left;
    const StoredTensor *b = right;
    if (a->bytes != b->bytes) {
        return a->bytes < b->bytes ? -1 : 1;
    }
    return a->size != b->size ? (a->size < b->size ? -1 : 1) : strcmp(a->name, b->name);
}

// Sorts the shard's tensors, which start at `first`, and checks that they tile its data.
static bool index_tensors(Safetensors *tensors, const SafetensorsFile *shard, int64_t first,
                          Error *error) {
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

// `path` must live as long as `tensors`.
static bool add_shard(Safetensors *tensors, const char *path, Error *error) {
    array_push(&tensors->shards, {.path = path});
    SafetensorsFile *shard = &array_last(&tensors->shards);
    if (!file_map(path, &shard->mapping, error)) {
        return false;
    }
    int64_t first = tensors->tensors.count;
    return (safetensors_file_read(shard, &tensors->tensors, error) &&
            index_tensors(tensors, shard, first, error)) ||
           error_prefix(error, "%s", path);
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
