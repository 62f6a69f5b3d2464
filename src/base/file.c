#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/prefix.h"

enum {
    HASHED_AT_ONCE = 1 << 18 // the hash depends on it
};

struct FileWriter {
    Arena arena;
    const char *path;
    const char *temporary_path;
    int descriptor;
};

bool file_cannot_read(const char *path, Error *error) {
    return error_set(error, ERROR_INPUT, "%s: cannot read: %s", path, strerror(errno));
}

bool file_cannot_write(const char *path, Error *error) {
    return error_set(error, ERROR_RUNTIME, "%s: cannot write: %s", path, strerror(errno));
}

bool file_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

bool path_is_taken(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

bool folder_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_read(const char *path, Buffer *contents, Error *error) {
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return file_cannot_read(path, error);
    }
    char chunk[1 << 16];
    size_t size = 0;
    do {
        size = fread(chunk, 1, sizeof chunk, file);
        buffer_append(contents, chunk, (int64_t)size);
    } while (size == sizeof chunk);
    bool ok = !ferror(file) || file_cannot_read(path, error);
    fclose(file);
    return ok;
}

bool file_hash(const char *path, uint64_t *hash, Error *error) {
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return file_cannot_read(path, error);
    }
    char *block = NEW_ARRAY(char, HASHED_AT_ONCE);
    size_t size = HASHED_AT_ONCE;
    while (size == HASHED_AT_ONCE) {
        size = fread(block, 1, HASHED_AT_ONCE, file);
        *hash = hash_bytes(block, (int64_t)size, *hash);
    }
    if (ferror(file)) {
        file_cannot_read(path, error);
    }
    free(block);
    fclose(file);
    return !error_failed(error);
}

bool descriptor_write(int descriptor, const void *bytes, int64_t size) {
    for (int64_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)bytes + done, (size_t)(size - done));
        if (written < 0 && errno != EINTR) {
            return false;
        }
        done += written > 0 ? written : 0;
    }
    return true;
}

static bool map_descriptor(const char *path, int descriptor, MappedFile *file, Error *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) {
        return file_cannot_read(path, error);
    }
    if (!S_ISREG(status.st_mode)) {
        return error_set(error, ERROR_INPUT, "%s: cannot read: not a regular file", path);
    }
    if (status.st_size == 0) {
        return true;
    }
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED) {
        return file_cannot_read(path, error);
    }
    *file = (MappedFile){bytes, status.st_size};
    return true;
}

bool file_map(const char *path, MappedFile *file, Error *error) {
    *file = (MappedFile){"", 0};
    // Without O_NONBLOCK, opening a pipe would wait for its writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return file_cannot_read(path, error);
    }
    bool ok = map_descriptor(path, descriptor, file, error);
    close(descriptor);
    return ok;
}

void file_unmap(MappedFile *file) {
    if (file->size > 0) {
        munmap((void *)file->bytes, (size_t)file->size);
    }
    *file = (MappedFile){"", 0};
}

void file_release_pages(const void *bytes, int64_t size) {
    size_t before = (uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
    if (size > 0) {
        madvise((char *)bytes - before, before + (size_t)size, MADV_DONTNEED);
    }
}

static void free_writer(FileWriter *writer) {
    arena_free(&writer->arena);
    free(writer);
}

FileWriter *file_writer_open(const char *path, Error *error) {
    FileWriter *writer = NEW(FileWriter);
    writer->path = arena_string(&writer->arena, path);
    // Containers that share a folder can share thread ids too, hence the time.
    writer->temporary_path =
        arena_format(&writer->arena, "%s.%d-%.0f.partial", path, gettid(), 1e9 * clock_seconds());
    writer->descriptor =
        open(writer->temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (writer->descriptor < 0) {
        file_cannot_write(path, error);
        free_writer(writer);
        return NULL;
    }
    return writer;
}

bool file_writer_append(FileWriter *writer, const void *bytes, int64_t size, Error *error) {
    return descriptor_write(writer->descriptor, bytes, size) ||
           file_cannot_write(writer->path, error);
}

bool file_writer_close(FileWriter *writer, Error *error) {
    if (!error_failed(error) && fsync(writer->descriptor) != 0) {
        file_cannot_write(writer->path, error);
    }
    if (close(writer->descriptor) != 0) {
        file_cannot_write(writer->path, error);
    }
    if (!error_failed(error) && rename(writer->temporary_path, writer->path) != 0) {
        file_cannot_write(writer->path, error);
    }
    if (error_failed(error)) {
        unlink(writer->temporary_path);
    }
    free_writer(writer);
    return !error_failed(error);
}

bool file_write(const char *path, const void *bytes, int64_t size, Error *error) {
    FileWriter *writer = file_writer_open(path, error);
    if (writer == NULL) {
        return false;
    }
    file_writer_append(writer, bytes, size, error);
    return file_writer_close(writer, error);
}

bool folder_create(const char *path, Error *error) {
    Buffer prefix = {0};
    bool ok = true;
    for (const char *cursor = path; ok && *cursor != '\0'; cursor++) {
        buffer_append_byte(&prefix, *cursor);
        bool ends_a_name = cursor[1] == '/' || cursor[1] == '\0';
        if (ends_a_name && mkdir(prefix.bytes, 0777) != 0) {
            int reason = errno;
            ok = folder_exists(prefix.bytes) ||
                 error_set(error, ERROR_RUNTIME, "%s: cannot make the folder: %s", prefix.bytes,
                           strerror(reason));
        }
    }
    buffer_free(&prefix);
    return ok;
}

bool folder_sync(const char *path, Error *error) {
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) {
        return file_cannot_write(path, error);
    }
    // EINVAL: this file system does not sync folders.
    bool ok = fsync(descriptor) == 0 || errno == EINVAL || file_cannot_write(path, error);
    close(descriptor);
    return ok;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

bool path_remove(const char *path, Error *error) {
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0 && errno != ENOENT) {
        return error_set(error, ERROR_RUNTIME, "%s: cannot remove: %s", path, strerror(errno));
    }
    return true;
}

const char *path_expand_home(Arena *arena, const char *path) {
    return has_prefix(path, "~/")
               ? arena_format(arena, "%s%s", environment_or("HOME", "~"), path + 1)
               : arena_string(arena, path);
}

const char *cache_folder(Arena *arena) {
    static const struct {
        const char *variable;
        const char *suffix;
    } PLACES[] = {{"INGOT_CACHE", ""}, {"XDG_CACHE_HOME", "/ingot"}, {"HOME", "/.cache/ingot"}};
    for (int64_t index = 0; index < COUNT_OF(PLACES); index++) {
        const char *root = environment_or(PLACES[index].variable, NULL);
        if (root != NULL) {
            return arena_format(arena, "%s%s", root, PLACES[index].suffix);
        }
    }
    return NULL;
}
