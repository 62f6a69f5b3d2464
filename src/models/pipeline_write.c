#include "models/pipeline_write.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/disk.h"
#include "base/file.h"
#include "base/integer.h"
#include "formats/pipeline_format.h"
#include "models/model_parts.h"

enum {
    COPIED_PIECE = 1 << 24
};

// Paths within the pipeline.
typedef ARRAY(const char *) NameArray;

typedef struct {
    const Model *model;
    const char *folder;
    NameArray folders; // parents first
    NameArray files;
    Arena arena;
} Carrier;

static const char *source_path(Carrier *carrier, const char *name) {
    return arena_format(&carrier->arena, "%s/%s", carrier->model->facts.pipeline_folder, name);
}

static const char *target_path(Carrier *carrier, const char *name) {
    return arena_format(&carrier->arena, "%s/%s", carrier->folder, name);
}

static void carrier_free(Carrier *carrier) {
    array_free(&carrier->folders);
    array_free(&carrier->files);
    arena_free(&carrier->arena);
}

// --- What is carried ---

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

// Within a part, links to folders are not followed, as they may lead in a circle.
static void list_folder(Carrier *carrier, const char *folder, Error *error) {
    struct dirent **entries = NULL;
    int count = scandir(source_path(carrier, folder), &entries, is_visible, alphasort);
    if (count < 0) {
        error_record(error, ERROR_INPUT, "%s: cannot list its files: %s",
                     source_path(carrier, folder), strerror(errno));
    }
    array_push(&carrier->folders, folder);
    for (int index = 0; index < count; index++) {
        const char *name = arena_format(&carrier->arena, "%s/%s", folder, entries[index]->d_name);
        const char *path = source_path(carrier, name);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
            list_folder(carrier, name, error);
        } else if (stat(path, &status) == 0 && S_ISREG(status.st_mode)) {
            array_push(&carrier->files, name);
        }
        free(entries[index]);
    }
    free(entries);
}

// Besides the parts that ingot reads, the index may list others, such as an image encoder.
static bool is_listed_part(const char *key, const json_object *value) {
    return json_item(value, 1) != NULL && key[0] != '\0' && key[0] != '.' &&
           strchr(key, '/') == NULL;
}

static bool list_parts(Carrier *carrier, Error *error) {
    json_object_iter pair;
    json_object_object_foreachC(carrier->model->index_file, pair) {
        if (is_listed_part(pair.key, pair.val) && strcmp(pair.key, PIPELINE_TRANSFORMER) != 0 &&
            folder_exists(source_path(carrier, pair.key))) {
            list_folder(carrier, pair.key, error);
        }
    }
    return !error_failed(error);
}

// Nothing else is linked: a config that is edited in place would change in the base too.
static bool holds_weights(const char *name) {
    const char *suffix = strrchr(name, '.');
    return suffix != NULL && (strcmp(suffix, ".safetensors") == 0 || strcmp(suffix, ".bin") == 0);
}

int64_t pipeline_carried_bytes(const Model *model, const char *folder) {
    Carrier carrier = {model, folder};
    list_parts(&carrier, &(Error){0});
    int64_t bytes = 0;
    for (int64_t index = 0; index < carrier.files.count; index++) {
        const char *path = source_path(&carrier, carrier.files.items[index]);
        bool is_linked = holds_weights(path) && disk_is_shared(path, folder);
        struct stat status;
        bytes += !is_linked && stat(path, &status) == 0 ? status.st_size : 0;
    }
    carrier_free(&carrier);
    return bytes;
}

// --- Writing ---

static bool copy_file(const char *source, const char *target, Error *error) {
    MappedFile file;
    if (!file_map(source, &file, error)) {
        return false;
    }
    FileWriter *writer = file_writer_open(target, error);
    for (int64_t start = 0; start < file.size && !error_failed(error); start += COPIED_PIECE) {
        int64_t size = min64(COPIED_PIECE, file.size - start);
        file_writer_append(writer, file.bytes + start, size, error);
        file_release_pages(file.bytes + start, size);
    }
    file_unmap(&file);
    return writer != NULL && file_writer_close(writer, error);
}

// In the hub's cache, the source is a symbolic link.
static bool carry_file(Carrier *carrier, const char *name, Error *error) {
    const char *source = source_path(carrier, name);
    const char *target = target_path(carrier, name);
    return (holds_weights(name) &&
            linkat(AT_FDCWD, source, AT_FDCWD, target, AT_SYMLINK_FOLLOW) == 0) ||
           copy_file(source, target, error);
}

static bool carry_parts(Carrier *carrier, Error *error) {
    for (int64_t index = 0; index < carrier->folders.count && !error_failed(error); index++) {
        folder_create(target_path(carrier, carrier->folders.items[index]), error);
    }
    for (int64_t index = 0; index < carrier->files.count && !error_failed(error); index++) {
        carry_file(carrier, carrier->files.items[index], error);
    }
    for (int64_t index = 0; index < carrier->folders.count && !error_failed(error); index++) {
        folder_sync(target_path(carrier, carrier->folders.items[index]), error);
    }
    return !error_failed(error);
}

// Takes `object`.
static bool write_json(Carrier *carrier, const char *name, json_object *object, Error *error) {
    json_object_object_del(object, "_name_or_path");
    bool written = json_write_file(target_path(carrier, name), object, error);
    json_object_put(object);
    return written;
}

static bool write_transformer_config(Carrier *carrier, Error *error) {
    const Model *model = carrier->model;
    json_object *config = json_copy_members(model->config_file);
    json_object_object_add(config, "_class_name",
                           json_object_new_string(model->family->architecture));
    json_object_object_del(config, QUANTIZATION_KEY);
    return write_json(carrier, PIPELINE_TRANSFORMER "/config.json", config, error);
}

// A part that is not there, as one that was not downloaded, gets no library and no class.
static bool write_index(Carrier *carrier, Error *error) {
    json_object *index = json_copy_members(carrier->model->index_file);
    json_object_iter pair;
    json_object_object_foreachC(carrier->model->index_file, pair) {
        if (is_listed_part(pair.key, pair.val) && !folder_exists(target_path(carrier, pair.key))) {
            json_object *absent = json_object_new_array();
            json_object_array_add(absent, NULL);
            json_object_array_add(absent, NULL);
            json_object_object_add(index, pair.key, absent);
        }
    }
    return write_json(carrier, PIPELINE_INDEX_NAME, index, error);
}

static void warn_of_missing_weights(Carrier *carrier, const Reporter *reporter) {
    for (int index = PIPELINE_FIRST_FROZEN; index < PIPELINE_PART_COUNT; index++) {
        const PipelinePart *part = &PIPELINE_PARTS[index];
        const char *source = source_path(carrier, part->name);
        if (part->weight_prefix != NULL && !safetensors_folder_has_weights(source)) {
            report_message(reporter,
                           "warning: %s has no weights, so the new pipeline's %s has none either",
                           source, part->name);
        }
    }
}

bool pipeline_export(const Model *model, const char *folder, const Reporter *reporter,
                     Error *error) {
    Carrier carrier = {model, folder};
    warn_of_missing_weights(&carrier, reporter);
    bool written = folder_create(target_path(&carrier, PIPELINE_TRANSFORMER), error) &&
                   write_transformer_config(&carrier, error) && list_parts(&carrier, error) &&
                   carry_parts(&carrier, error) && write_index(&carrier, error);
    carrier_free(&carrier);
    return written;
}
