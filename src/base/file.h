// Files and folders. Every error names the path and the system's reason. Failing to read is
// ERROR_INPUT, and failing to write is ERROR_RUNTIME.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

// Record those two failures, for the reason in errno, and return false.
bool file_cannot_read(const char *path, Error *error);
bool file_cannot_write(const char *path, Error *error);

bool file_exists(const char *path);
bool folder_exists(const char *path);

// Whether anything has that name: a link that leads nowhere counts too. If not, errno says why.
bool path_is_taken(const char *path);

// Appends the whole file, which may be a pipe, to `contents`.
bool file_read(const char *path, Buffer *contents, Error *error);

// Replaces `hash`, which is the seed, by that of the file's contents. It takes constant memory.
bool file_hash(const char *path, uint64_t *hash, Error *error);

// Writes all of the bytes, through signals and short writes. If not, errno says why.
bool descriptor_write(int descriptor, const void *bytes, int64_t size);

// A regular file's bytes, read-only and without a closing zero.
typedef struct {
    const char *bytes;
    int64_t size;
} MappedFile;

bool file_map(const char *path, MappedFile *file, Error *error);
void file_unmap(MappedFile *file);

// Takes the pages that hold a range of a MappedFile out of the process's resident set. They can
// still be read. Any other memory would be erased.
void file_release_pages(const void *bytes, int64_t size);

// Writes under a temporary name, so that readers, and a later run after a crash, see the old file
// or the whole new one. Several writers of one path do not disturb each other.
typedef struct FileWriter FileWriter;

FileWriter *file_writer_open(const char *path, Error *error);
bool file_writer_append(FileWriter *writer, const void *bytes, int64_t size, Error *error);

// Frees the writer. Syncs the file and renames it into place, or discards it if `error` is set.
bool file_writer_close(FileWriter *writer, Error *error);

// The three calls above in one.
bool file_write(const char *path, const void *bytes, int64_t size, Error *error);

// Makes the folder and any missing parents.
bool folder_create(const char *path, Error *error);

// Makes the folder's entries, such as a rename into it, survive a power cut.
bool folder_sync(const char *path, Error *error);

// Removes a file, or a folder and all in it, without following links. A missing path is no error.
bool path_remove(const char *path, Error *error);

// A copy with $HOME in place of the tilde of a leading "~/", for paths that no shell has seen.
const char *path_expand_home(Arena *arena, const char *path);

// Where ingot keeps what it can rebuild: $INGOT_CACHE, $XDG_CACHE_HOME/ingot or ~/.cache/ingot.
// NULL if none of the variables is set. The folder may not exist yet.
const char *cache_folder(Arena *arena);
