#include "device/tuning.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/random.h"

static void add_members(json_object *target, const json_object *source) {
    if (!json_object_is_type(source, json_type_object)) {
        return;
    }
    json_object_object_foreach((json_object *)source, key, value) {
        json_object_object_add(target, key, json_object_get(value));
    }
}

// A missing or damaged file holds nothing.
static json_object *read_cache(const char *path) {
    json_object *cached = path != NULL ? json_read_file(path, &(Error){0}) : NULL;
    return cached != NULL ? cached : json_object_new_object();
}

Tuning tuning_create(const Device *device, TuneMode mode, uint64_t seed) {
    Tuning tuning = {mode, seed, json_object_new_object()};
    Arena arena = {0};
    const char *folder = cache_folder(&arena);
    if (mode == TUNE_MEASURE && folder != NULL) {
        uint64_t kind =
            hash_string(device->name, hash_string(INGOT_VERSION, (uint64_t)device->processors));
        Buffer path = {0};
        buffer_format(&path, "%s/tuning-%016" PRIx64 ".json", folder, kind);
        tuning.path = path.bytes;
    }
    arena_free(&arena);
    tuning.cached = read_cache(tuning.path);
    return tuning;
}

void tuning_free(Tuning *tuning) {
    json_object_put(tuning->choices);
    json_object_put(tuning->cached);
    free(tuning->path);
}

void tuning_adopt(Tuning *tuning, const json_object *choices) {
    add_members(tuning->choices, choices);
}

int32_t tuning_find(Tuning *tuning, const char *key, int32_t options) {
    if (tuning->mode == TUNE_SCATTER) {
        return (int32_t)random_below(tuning->seed, hash_string(key, 0), options);
    }
    int64_t choice = json_integer_or(tuning->choices, key, 0, options - 1, -1, &(Error){0});
    if (choice < 0) {
        choice = json_integer_or(tuning->cached, key, 0, options - 1, -1, &(Error){0});
    }
    if (choice >= 0) {
        json_object_object_add(tuning->choices, key, json_object_new_int64(choice));
    }
    return (int32_t)choice;
}

void tuning_record(Tuning *tuning, const char *key, int32_t choice) {
    json_object_object_add(tuning->choices, key, json_object_new_int64(choice));
    json_object_object_add(tuning->cached, key, json_object_new_int64(choice));
    tuning->has_news = true;
}

void tuning_save(Tuning *tuning) {
    if (!tuning->has_news || tuning->path == NULL) {
        return;
    }
    // Another run may have added to the file since it was read.
    json_object *merged = read_cache(tuning->path);
    add_members(merged, tuning->cached);
    json_write_file(tuning->path, merged, &(Error){0});
    json_object_put(merged);
    tuning->has_news = false;
}
