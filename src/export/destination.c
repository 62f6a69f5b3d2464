#include "export/destination.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/disk.h"
#include "base/file.h"
#include "base/size_text.h"

// The path of some entry of the folder, or NULL.
static const char *any_entry(const char *folder, Arena *arena) {
    DIR *listing = opendir(folder);
    const char *path = NULL;
    for (struct dirent *entry; listing != NULL && path == NULL && (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            path = arena_format(arena, "%s/%s", folder, entry->d_name);
        }
    }
    if (listing != NULL) {
        closedir(listing);
    }
    return path;
}

// A rename cannot replace a mount point, and would take the current folder from under the shell.
static bool can_be_replaced(Destination *destination) {
    struct stat own;
    struct stat parent;
    struct stat current;
    if (stat(destination->path, &own) != 0 || stat(destination->parent, &parent) != 0 ||
        own.st_dev != parent.st_dev || access(destination->parent, W_OK) != 0) {
        return false;
    }
    return stat(".", &current) != 0 || own.st_dev != current.st_dev || own.st_ino != current.st_ino;
}

static bool check_existing(Destination *destination, Error *error) {
    const char *name = destination->name;
    if (!folder_exists(name)) {
        return error_set(error, ERROR_INPUT, "output_dir: %s exists, and is not a folder", name);
    }
    const char *entry = any_entry(name, &destination->arena);
    if (entry != NULL) {
        return error_set(error, ERROR_INPUT,
                         "output_dir: %s is not empty (%s exists); an export needs a new or empty "
                         "folder",
                         name, entry);
    }
    return can_be_replaced(destination) ||
           error_set(error, ERROR_INPUT,
                     "output_dir: %s cannot be replaced as a whole: give a folder inside it, such "
                     "as %s/model",
                     name, name);
}

bool destination_open(Destination *destination, const char *folder, Error *error) {
    Arena *arena = &destination->arena;
    char *name = arena_string(arena, folder);
    for (size_t size = strlen(name); size > 1 && name[size - 1] == '/'; size--) {
        name[size - 1] = '\0';
    }
    char resolved[PATH_MAX];
    destination->name = name;
    destination->path = realpath(name, resolved) != NULL ? arena_string(arena, resolved) : name;
    destination->parent = dirname(arena_string(arena, destination->path));
    destination->stage = arena_format(arena, "%s.ingot.partial", destination->path);
    struct stat status;
    if (lstat(name, &status) == 0) {
        return check_existing(destination, error);
    }
    return errno == ENOENT ||
           error_set(error, ERROR_INPUT, "output_dir: %s: %s", name, strerror(errno));
}

// The system releases the lock however the process ends, so an unlocked stage is abandoned. An
// export that held it until just now has moved it away.
static bool lock_stage(Destination *destination, Error *error) {
    int lock = open(destination->stage, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (lock < 0) {
        return error_set(error, ERROR_RUNTIME, "%s: cannot open: %s", destination->stage,
                         strerror(errno));
    }
    if ((flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        !folder_exists(destination->stage)) {
        close(lock);
        return error_set(error, ERROR_INPUT, "another export is writing %s", destination->name);
    }
    destination->lock = lock;
    destination->is_begun = true;
    return true;
}

bool destination_begin(Destination *destination, int64_t size, Error *error) {
    if (!folder_create(destination->stage, error) || !lock_stage(destination, error)) {
        return false;
    }
    for (const char *entry; (entry = any_entry(destination->stage, &destination->arena));) {
        if (!path_remove(entry, error)) {
            return false;
        }
    }
    int64_t room = disk_free_bytes(destination->stage);
    return size <= room ||
           error_set(error, ERROR_RUNTIME, "%s: the export needs %s, and the disk has %s free",
                     destination->name, size_text(size).text, size_text(room).text);
}

// A rename replaces an empty folder, and fails if anything has appeared in it meanwhile.
static void publish(const Destination *destination, Error *error) {
    if (!error_failed(error) && folder_sync(destination->stage, error) &&
        rename(destination->stage, destination->path) != 0) {
        file_cannot_write(destination->name, error);
    }
    if (error_failed(error)) {
        path_remove(destination->stage, error);
    } else {
        folder_sync(destination->parent, error);
    }
}

bool destination_close(Destination *destination, Error *error) {
    if (destination->is_begun) {
        publish(destination, error);
        close(destination->lock);
    }
    arena_free(&destination->arena);
    *destination = (Destination){0};
    return !error_failed(error);
}
