#include "formats/records/folders.h"

#include <dirent.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "formats/records/record_limits.h"

// The folders that are being listed, innermost first, so that a link to one of them is noticed.
typedef struct Ancestor {
    const struct Ancestor *parent;
    dev_t device;
    ino_t inode;
    int depth;
} Ancestor;

typedef struct {
    Listing *listing;
    const char *pattern; // that the paths must match from byte `root_size` on
    size_t root_size;
    Error *error;
} Walk;

static bool add_path(const Walk *walk, const char *path, const Ancestor *parent);

static const char *join(Arena *arena, const char *folder, const char *name) {
    bool has_slash = folder[0] == '\0' || folder[strlen(folder) - 1] == '/';
    return arena_format(arena, "%s%s%s", folder, has_slash ? "" : "/", name);
}

static bool is_wanted(const Walk *walk, const char *path) {
    return walk->pattern == NULL || glob_matches(walk->pattern, path + walk->root_size);
}

static bool leave_out(const Walk *walk, const char *path) {
    if (is_wanted(walk, path)) {
        array_push(&walk->listing->left_out, path);
    }
    return true;
}

// "" is the current folder.
static bool add_entries(const Walk *walk, const char *path, const Ancestor *self) {
    DIR *folder = opendir(path[0] != '\0' ? path : ".");
    if (folder == NULL) {
        return file_cannot_read(path, walk->error);
    }
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder)) != NULL;) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            const char *child = join(walk->listing->arena, path, name);
            ok = path_is_auxiliary(name) ? leave_out(walk, child) : add_path(walk, child, self);
        }
    }
    closedir(folder);
    return ok;
}

static bool add_path(const Walk *walk, const char *path, const Ancestor *parent) {
    struct stat status;
    if (stat(path[0] != '\0' ? path : ".", &status) != 0) {
        return (parent != NULL && !is_wanted(walk, path)) || file_cannot_read(path, walk->error);
    }
    if (!S_ISDIR(status.st_mode)) {
        if (!S_ISREG(status.st_mode) || status.st_size == 0) {
            return leave_out(walk, path);
        }
        if (is_wanted(walk, path)) {
            array_push(&walk->listing->files, path);
        }
        return true;
    }
    for (const Ancestor *ancestor = parent; ancestor != NULL; ancestor = ancestor->parent) {
        if (ancestor->device == status.st_dev && ancestor->inode == status.st_ino) {
            return leave_out(walk, path);
        }
    }
    Ancestor self = {parent, status.st_dev, status.st_ino, parent != NULL ? parent->depth + 1 : 1};
    if (self.depth > MAX_FOLDER_DEPTH) {
        return error_set(walk->error, ERROR_INPUT, "folders are nested over %d deep: %s",
                         MAX_FOLDER_DEPTH, path);
    }
    return add_entries(walk, path, &self);
}

static bool finish(Listing *listing, const Error *error) {
    paths_sort(&listing->files);
    paths_sort(&listing->left_out);
    return !error_failed(error);
}

bool list_folder(Listing *listing, const char *folder, Error *error) {
    add_path(&(Walk){listing, .error = error}, folder, NULL);
    return finish(listing, error);
}

// The first `**` that is a whole part of the pattern, or else the pattern's end.
static const char *find_stars(const char *pattern) {
    for (const char *stars = pattern; (stars = strstr(stars, "**")) != NULL; stars++) {
        if ((stars == pattern || stars[-1] == '/') && (stars[2] == '/' || stars[2] == '\0')) {
            return stars;
        }
    }
    return pattern + strlen(pattern);
}

// glob(3) lacks `**`, so it expands what comes before one, and the folders that it finds are
// walked.
bool list_glob(Listing *listing, const char *pattern, Error *error) {
    const char *stars = find_stars(pattern);
    if (stars == pattern) {
        add_path(&(Walk){listing, stars, 0, error}, "", NULL);
        return finish(listing, error);
    }
    const char *start = arena_copy(listing->arena, pattern, stars - pattern);
    glob_t matches = {0};
    glob(start, GLOB_NOESCAPE | GLOB_NOSORT, NULL, &matches);
    for (size_t index = 0; index < matches.gl_pathc && !error_failed(error); index++) {
        const char *path = arena_string(listing->arena, matches.gl_pathv[index]);
        Walk walk = {listing, .error = error};
        if (*stars != '\0' && folder_exists(path)) {
            path = join(listing->arena, path, "");
            add_path(&(Walk){listing, stars, strlen(path), error}, path, NULL);
        } else if (*stars == '\0' && path_is_auxiliary(basename(path))) {
            leave_out(&walk, path);
        } else if (*stars == '\0') {
            add_path(&walk, path, NULL);
        }
    }
    globfree(&matches);
    return finish(listing, error);
}
