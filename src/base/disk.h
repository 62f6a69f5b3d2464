// Room on the disk.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

// The path itself, or the first of its parents that exists.
const char *disk_nearest_existing(const char *path, Arena *arena);

// What can still be written at `path`, which need not exist yet. INT64_MAX if the file system does
// not say. Quotas are not counted.
int64_t disk_free_bytes(const char *path);

// Whether a file is on the file system of `path`, which need not exist yet.
bool disk_is_shared(const char *file, const char *path);
