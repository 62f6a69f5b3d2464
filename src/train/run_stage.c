#include "train/run_stage.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"

static bool publish(const char *folder, const char *entry, const char *target, Error *error) {
    Arena arena = {0};
    const char *stage = arena_format(&arena, "%s/" RUN_STAGE, folder);
    const char *source = arena_format(&arena, "%s%s", stage, entry);
    if (!error_failed(error) && folder_sync(source, error) && rename(source, target) != 0) {
        file_cannot_write(target, error);
    }
    if (error_failed(error) || entry[0] != '\0') {
        path_remove(stage, error);
    }
    arena_free(&arena);
    return !error_failed(error) && folder_sync(folder, error);
}

bool run_stage_publish(const char *folder, const char *target, Error *error) {
    return publish(folder, "", target, error);
}

bool run_stage_publish_entry(const char *folder, const char *target, Error *error) {
    return publish(folder, strrchr(target, '/'), target, error);
}

bool run_stage_withdraw(const char *folder, const char *target, Error *error) {
    Buffer stage = {0};
    buffer_format(&stage, "%s/" RUN_STAGE, folder);
    // A full disk may refuse even a rename, and removing is what gives it room.
    bool is_staged = rename(target, stage.bytes) == 0;
    bool ok = path_remove(is_staged ? stage.bytes : target, error);
    buffer_free(&stage);
    return ok;
}
