#include "data/cache_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/file.h"
#include "base/prefix.h"

#define DRAFT_PREFIX "partial-"

// Younger drafts may be those of a process that is about to lock them.
enum {
    SECONDS_UNTIL_ABANDONED = 60
};

const char *token_cache_folder(Arena *arena) {
    const char *root = cache_folder(arena);
    return root != NULL ? arena_format(arena, "%s/tokens", root) : NULL;
}

// A draft's writer holds its lock, which the system takes back however the writer ends.
static void remove_if_abandoned(int folder, const char *name) {
    int descriptor = openat(folder, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (descriptor < 0) {
        return;
    }
    struct stat status;
    if (fstat(descriptor, &status) == 0 && time(NULL) - status.st_mtime > SECONDS_UNTIL_ABANDONED &&
        flock(descriptor, LOCK_EX | LOCK_NB) == 0) {
        unlinkat(folder, name, 0);
    }
    close(descriptor);
}

static void remove_abandoned(const char *path) {
    DIR *folder = opendir(path);
    if (folder == NULL) {
        return;
    }
    for (struct dirent *entry = readdir(folder); entry != NULL; entry = readdir(folder)) {
        if (has_prefix(entry->d_name, DRAFT_PREFIX)) {
            remove_if_abandoned(dirfd(folder), entry->d_name);
        }
    }
    closedir(folder);
}

static bool create(Arena *arena, const char *folder, Draft *draft, Error *error) {
    *draft = (Draft){-1, folder};
    if (!folder_create(folder, error)) {
        return false;
    }
    char *path = arena_format(arena, "%s/" DRAFT_PREFIX "XXXXXX", folder);
    draft->descriptor = mkostemp(path, O_CLOEXEC);
    if (draft->descriptor < 0) {
        return file_cannot_write(folder, error);
    }
    draft->path = path;
    return true;
}

bool draft_open(Arena *arena, const char *folder, Draft *draft, Error *error) {
    remove_abandoned(folder);
    if (!create(arena, folder, draft, error)) {
        return false;
    }
    flock(draft->descriptor, LOCK_EX | LOCK_NB);
    return true;
}

bool draft_open_private(Arena *arena, Draft *draft, Error *error) {
    const char *folder = token_cache_folder(arena);
    if ((folder == NULL || !create(arena, folder, draft, &(Error){0})) &&
        !create(arena, environment_or("TMPDIR", "/tmp"), draft, error)) {
        return false;
    }
    unlink(draft->path);
    draft->path = NULL;
    return true;
}

bool draft_write(const Draft *draft, const void *bytes, int64_t size, Error *error) {
    return descriptor_write(draft->descriptor, bytes, size) ||
           error_set(error, ERROR_RUNTIME,
                     "%s: cannot write the tokens: %s; they take 4 bytes each, so make "
                     "room there, or set INGOT_CACHE to a folder on another disk",
                     draft->folder, strerror(errno));
}

bool draft_publish(Draft *draft, const char *path, Error *error) {
    if (rename(draft->path, path) != 0) {
        return file_cannot_write(path, error);
    }
    draft->path = NULL;
    return true;
}

void draft_close(Draft *draft) {
    if (draft->path != NULL) {
        unlink(draft->path);
    }
    if (draft->descriptor >= 0) {
        close(draft->descriptor);
    }
    *draft = (Draft){-1};
}
