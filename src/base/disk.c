#include "base/disk.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

const char *disk_nearest_existing(const char *path, Arena *arena) {
    char *nearest = arena_string(arena, path);
    struct stat status;
    while (stat(nearest, &status) != 0 && errno == ENOENT && strcmp(nearest, ".") != 0) {
        nearest = dirname(nearest);
    }
    return nearest;
}

bool disk_is_shared(const char *file, const char *path) {
    Arena arena = {0};
    struct stat first;
    struct stat second;
    bool exist = stat(file, &first) == 0 && stat(disk_nearest_existing(path, &arena), &second) == 0;
    arena_free(&arena);
    return exist && first.st_dev == second.st_dev;
}

int64_t disk_free_bytes(const char *path) {
    Arena arena = {0};
    struct statvfs status = {0};
    statvfs(disk_nearest_existing(path, &arena), &status);
    arena_free(&arena);
    // Mounts of object stores report no blocks at all, or more bytes than 64 bits hold.
    int64_t bytes = 0;
    if (status.f_blocks == 0 || __builtin_mul_overflow(status.f_bavail, status.f_frsize, &bytes)) {
        return INT64_MAX;
    }
    return bytes;
}
