#include "formats/hub_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/hub_download.h"

HubCache hub_cache_open(Arena *arena, const char *root, const char *repository, bool is_dataset) {
    int owner_size = (int)strcspn(repository, "/");
    bool has_owner = repository[owner_size] == '/';
    const char *name =
        arena_format(arena, "%s--%.*s%s%s", is_dataset ? "datasets" : "models", owner_size,
                     repository, has_owner ? "--" : "", repository + owner_size + has_owner);
    return (HubCache){arena, arena_format(arena, "%s/%s", root, name),
                      arena_format(arena, "%s/.locks/%s", root, name)};
}

static bool create_parent(const HubCache *cache, const char *path, Error *error) {
    return folder_create(dirname(arena_string(cache->arena, path)), error);
}

static const char *reference_path(const HubCache *cache, const char *revision) {
    return arena_format(cache->arena, "%s/refs/%s", cache->folder, revision);
}

const char *hub_cache_commit(const HubCache *cache, const char *revision) {
    if (hub_is_commit(revision)) {
        return revision;
    }
    Buffer contents = {0};
    Error ignored = {0};
    file_read(reference_path(cache, revision), &contents, &ignored);
    const char *text = buffer_string(&contents);
    const char *commit = arena_copy(cache->arena, text, (int64_t)strcspn(text, "\r\n"));
    buffer_free(&contents);
    return hub_is_commit(commit) ? commit : NULL;
}

bool hub_cache_set_commit(const HubCache *cache, const char *revision, const char *commit,
                          Error *error) {
    const char *known = hub_cache_commit(cache, revision);
    const char *path = reference_path(cache, revision);
    // Not writing what is there already lets a read-only cache work.
    return (known != NULL && strcmp(known, commit) == 0) ||
           (create_parent(cache, path, error) &&
            file_write(path, commit, (int64_t)strlen(commit), error));
}

const char *hub_cache_snapshot(const HubCache *cache, const char *commit) {
    return arena_format(cache->arena, "%s/snapshots/%s", cache->folder, commit);
}

const char *hub_cache_path(const HubCache *cache, const char *commit, const char *name) {
    return arena_format(cache->arena, "%s/%s", hub_cache_snapshot(cache, commit), name);
}

bool hub_cache_is_safe_name(const char *name) {
    while (true) {
        size_t size = strcspn(name, "/");
        if (size <= 2 && strspn(name, ".") == size) {
            return false;
        }
        if (name[size] == '\0') {
            return true;
        }
        name += size + 1;
    }
}

static const char *listing_path(const HubCache *cache, const char *commit) {
    return arena_format(cache->arena, "%s/.listings/%s.json", cache->folder, commit);
}

json_object *hub_cache_listing(const HubCache *cache, const char *commit) {
    Error ignored = {0};
    json_object *listing = json_read_file(listing_path(cache, commit), &ignored);
    json_object *names = json_object_get(json_array(listing, "files", &ignored));
    json_object_put(listing);
    return names;
}

bool hub_cache_set_listing(const HubCache *cache, const char *commit, json_object *names,
                           Error *error) {
    const char *path = listing_path(cache, commit);
    json_object *listing = json_object_new_object();
    json_object_object_add(listing, "files", json_object_get(names));
    bool ok = create_parent(cache, path, error) && json_write_file(path, listing, error);
    json_object_put(listing);
    return ok;
}

static const char *absence_path(const HubCache *cache, const char *commit, const char *name) {
    return arena_format(cache->arena, "%s/.no_exist/%s/%s", cache->folder, commit, name);
}

bool hub_cache_is_absent(const HubCache *cache, const char *commit, const char *name) {
    return file_exists(absence_path(cache, commit, name));
}

// The mark only saves a request, so failing to write it is no error.
void hub_cache_mark_absent(const HubCache *cache, const char *commit, const char *name) {
    Error ignored = {0};
    const char *path = absence_path(cache, commit, name);
    if (create_parent(cache, path, &ignored)) {
        file_write(path, "", 0, &ignored);
    }
}

// Returns a descriptor whose closing releases the lock. Where the file system has no locks, the
// download goes on without one, which at worst repeats work.
static int take_lock(const HubCache *cache, const HubFile *file, const Reporter *reporter) {
    Error ignored = {0};
    folder_create(cache->lock_folder, &ignored);
    const char *path = arena_format(cache->arena, "%s/%s.lock", cache->lock_folder, file->etag);
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        report_message(reporter, "waiting for another process to download %s", file->name);
        flock(lock, LOCK_EX);
    }
    return lock;
}

static bool link_blob(const HubCache *cache, const HubFile *file, const char *blob,
                      const char *path, Error *error) {
    // The link is relative, so that the cache can be moved.
    const char *target = arena_format(cache->arena, "../../blobs/%s", file->etag);
    for (const char *slash = strchr(file->name, '/'); slash; slash = strchr(slash + 1, '/')) {
        target = arena_format(cache->arena, "../%s", target);
    }
    unlink(path); // a link whose blob was deleted
    // Where there are no links, the snapshot holds the file itself, as with huggingface_hub.
    return symlink(target, path) == 0 || errno == EEXIST || rename(blob, path) == 0 ||
           file_cannot_write(path, error);
}

bool hub_cache_add(const HubCache *cache, HubClient *client, const char *commit,
                   const HubFile *file, Error *error) {
    const char *blob = arena_format(cache->arena, "%s/blobs/%s", cache->folder, file->etag);
    const char *path = hub_cache_path(cache, commit, file->name);
    if (!create_parent(cache, blob, error) || !create_parent(cache, path, error)) {
        return false;
    }
    int lock = take_lock(cache, file, client->reporter);
    bool ok = file_exists(path) || file_exists(blob) || hub_download(client, file, blob, error);
    ok = ok && (file_exists(path) || link_blob(cache, file, blob, path, error));
    if (lock >= 0) {
        close(lock);
    }
    return ok;
}
