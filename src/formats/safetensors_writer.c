#include "formats/safetensors.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/file.h"
#include "base/integer.h"
#include "base/memory.h"
#include "formats/safetensors_format.h"

typedef struct {
    int64_t first_entry;
    int64_t entry_count;
    int64_t missing_size; // of the tensors' bytes
    const char *path;
    Buffer header;
} Shard;

struct SafetensorsWriter {
    Arena arena;
    const char *target; // the file or the folder
    const char *prefix; // of the names of the folder's files
    ARRAY(Shard) shards;
    int64_t whole_shards;
    FileWriter *file;   // the shard after the whole ones
    json_object *index; // NULL for a single file
    XXH3_state_t *hash;
};

static int64_t entry_size(const SafetensorsEntry *entry) {
    int64_t size = dtype_size(entry->dtype);
    for (int axis = 0; axis < entry->rank; axis++) {
        size *= entry->shape[axis];
    }
    return size;
}

static json_object *new_sizes(const int64_t *sizes, int count) {
    json_object *array = json_object_new_array();
    for (int index = 0; index < count; index++) {
        json_object_array_add(array, json_object_new_int64(sizes[index]));
    }
    return array;
}

static json_object *new_member(json_object *object, const char *key) {
    json_object *member = json_object_new_object();
    json_object_object_add(object, key, member);
    return member;
}

static void format_header(const SafetensorsLayout *layout, Shard *shard) {
    json_object *header = json_object_new_object();
    json_object *metadata = new_member(header, SAFETENSORS_METADATA_KEY);
    json_object_object_add(metadata, "format", json_object_new_string("pt"));
    for (const char *const *pair = layout->metadata; pair != NULL && pair[0] != NULL; pair += 2) {
        json_object_object_add(metadata, pair[0], json_object_new_string(pair[1]));
    }
    int64_t offsets[2] = {0, 0};
    for (int64_t index = 0; index < shard->entry_count; index++) {
        const SafetensorsEntry *entry = &layout->entries[shard->first_entry + index];
        offsets[0] = offsets[1];
        offsets[1] += entry_size(entry);
        json_object *tensor = new_member(header, entry->name);
        json_object_object_add(tensor, "dtype",
                               json_object_new_string(safetensors_format_name(entry->dtype)));
        json_object_object_add(tensor, "shape", new_sizes(entry->shape, entry->rank));
        json_object_object_add(tensor, "data_offsets", new_sizes(offsets, 2));
    }
    const char *text = json_compact(header);
    // Padded with spaces, so that the tensors start on an 8-byte boundary.
    int64_t size = round_up((int64_t)strlen(text), 8);
    buffer_append(&shard->header, &size, sizeof size);
    buffer_format(&shard->header, "%-*s", (int)size, text);
    json_object_put(header);
}

// As in transformers, a tensor is never split, so one that exceeds `shard_size` gets its own shard.
static SafetensorsWriter *plan_shards(const char *target, const SafetensorsLayout *layout,
                                      int64_t shard_size) {
    SafetensorsWriter *writer = NEW(SafetensorsWriter);
    writer->target = arena_string(&writer->arena, target);
    writer->prefix =
        arena_string(&writer->arena, layout->file_prefix != NULL ? layout->file_prefix : "");
    writer->hash = XXH3_createState();
    XXH3_64bits_reset(writer->hash);
    array_push(&writer->shards, {.path = writer->target});
    for (int64_t index = 0; index < layout->entry_count; index++) {
        int64_t size = entry_size(&layout->entries[index]);
        int64_t filled = array_last(&writer->shards).missing_size;
        if (filled > 0 && size > 0 && filled + size > shard_size) {
            array_push(&writer->shards, {.first_entry = index});
        }
        array_last(&writer->shards).entry_count++;
        array_last(&writer->shards).missing_size += size;
    }
    for (int64_t index = 0; index < writer->shards.count; index++) {
        format_header(layout, &writer->shards.items[index]);
    }
    return writer;
}

static const char *path_in_folder(SafetensorsWriter *writer, const char *name) {
    return arena_format(&writer->arena, "%s/%s%s", writer->target, writer->prefix, name);
}

static void plan_index(SafetensorsWriter *writer, const SafetensorsLayout *layout) {
    writer->index = json_object_new_object();
    json_object *metadata = new_member(writer->index, "metadata");
    json_object *files = new_member(writer->index, "weight_map");
    int64_t total_size = 0;
    for (int64_t number = 0; number < writer->shards.count; number++) {
        Shard *shard = &writer->shards.items[number];
        const char *name =
            arena_format(&writer->arena, "model-%05" PRId64 "-of-%05" PRId64 ".safetensors",
                         number + 1, writer->shards.count);
        shard->path = path_in_folder(writer, name);
        total_size += shard->missing_size;
        for (int64_t index = 0; index < shard->entry_count; index++) {
            json_object_object_add(files, layout->entries[shard->first_entry + index].name,
                                   json_object_new_string(strrchr(shard->path, '/') + 1));
        }
    }
    json_object_object_add(metadata, "total_size", json_object_new_int64(total_size));
}

static bool write_bytes(SafetensorsWriter *writer, const void *bytes, int64_t size, Error *error) {
    XXH3_64bits_update(writer->hash, bytes, (size_t)size);
    return file_writer_append(writer->file, bytes, size, error);
}

static bool begin_shard(SafetensorsWriter *writer, Error *error) {
    const Shard *shard = &writer->shards.items[writer->whole_shards];
    writer->file = file_writer_open(shard->path, error);
    return writer->file != NULL &&
           write_bytes(writer, shard->header.bytes, shard->header.size, error);
}

static bool end_shard(SafetensorsWriter *writer, Error *error) {
    bool ok = writer->file != NULL && file_writer_close(writer->file, error);
    writer->file = NULL;
    writer->whole_shards += ok;
    return ok;
}

static SafetensorsWriter *begin(SafetensorsWriter *writer, const SafetensorsLayout *layout,
                                Error *error) {
    json_object *names = json_object_new_object();
    for (int64_t index = 0; index < layout->entry_count; index++) {
        const char *name = layout->entries[index].name;
        if (json_member(names, name) != NULL) {
            error_record(error, ERROR_RUNTIME, "%s: two tensors are named %s", writer->target,
                         name);
        }
        new_member(names, name);
    }
    json_object_put(names);
    if (error_failed(error) || !begin_shard(writer, error)) {
        safetensors_writer_close(writer, NULL, error);
        return NULL;
    }
    return writer;
}

SafetensorsWriter *safetensors_writer_open(const char *path, const SafetensorsLayout *layout,
                                           Error *error) {
    return begin(plan_shards(path, layout, INT64_MAX), layout, error);
}

SafetensorsWriter *safetensors_writer_open_folder(const char *folder,
                                                  const SafetensorsLayout *layout,
                                                  int64_t shard_size, Error *error) {
    SafetensorsWriter *writer = plan_shards(folder, layout, shard_size);
    const char *single_path = path_in_folder(writer, SAFETENSORS_SINGLE_NAME);
    if (writer->shards.count > 1) {
        plan_index(writer, layout);
    } else {
        writer->shards.items[0].path = single_path;
    }
    if (file_exists(single_path) || file_exists(path_in_folder(writer, SAFETENSORS_INDEX_NAME))) {
        error_record(error, ERROR_RUNTIME, "%s: holds weights already", folder);
    }
    folder_create(folder, error);
    return begin(writer, layout, error);
}

bool safetensors_writer_append(SafetensorsWriter *writer, const void *bytes, int64_t size,
                               Error *error) {
    for (int64_t done = 0; done < size && !error_failed(error);) {
        Shard *shard = &writer->shards.items[writer->whole_shards];
        int64_t piece = min64(size - done, shard->missing_size);
        if (piece > 0) {
            write_bytes(writer, (const char *)bytes + done, piece, error);
            shard->missing_size -= piece;
            done += piece;
        } else if (shard == &array_last(&writer->shards)) {
            error_record(error, ERROR_RUNTIME, "%s: given more bytes than its tensors hold",
                         writer->target);
        } else if (end_shard(writer, error)) {
            begin_shard(writer, error);
        }
    }
    return !error_failed(error);
}

bool safetensors_writer_close(SafetensorsWriter *writer, uint64_t *checksum, Error *error) {
    if (array_last(&writer->shards).missing_size > 0) {
        error_record(error, ERROR_RUNTIME, "%s: given fewer bytes than its tensors hold",
                     writer->target);
    }
    // The index comes last: until it exists, no reader looks at the shards.
    if (end_shard(writer, error) && writer->index != NULL) {
        json_write_file(path_in_folder(writer, SAFETENSORS_INDEX_NAME), writer->index, error);
    }
    if (checksum != NULL) {
        *checksum = XXH3_64bits_digest(writer->hash);
    }
    for (int64_t index = 0; index < writer->shards.count; index++) {
        if (error_failed(error) && index < writer->whole_shards) {
            unlink(writer->shards.items[index].path);
        }
        buffer_free(&writer->shards.items[index].header);
    }
    array_free(&writer->shards);
    json_object_put(writer->index);
    XXH3_freeState(writer->hash);
    arena_free(&writer->arena);
    free(writer);
    return !error_failed(error);
}
