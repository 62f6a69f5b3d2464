// An entry's bytes are followed by their checksum, which is seeded with the key.
#include "imaging/prompt_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/disk.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/size_text.h"

#define REMEDY "make room there, or set INGOT_CACHE to a folder on another disk"

void prompt_cache_open(PromptCache *cache, int64_t entry_bytes) {
    *cache = (PromptCache){entry_bytes};
    const char *root = cache_folder(&cache->arena);
    cache->folder = root != NULL ? arena_format(&cache->arena, "%s/prompts", root) : NULL;
}

void prompt_cache_close(PromptCache *cache) {
    if (cache->is_private) {
        draft_close(&cache->private_file);
    }
    map_free(&cache->private_places);
    arena_free(&cache->arena);
    *cache = (PromptCache){0};
}

static int64_t stored_bytes(const PromptCache *cache) {
    return cache->entry_bytes + (int64_t)sizeof(uint64_t);
}

static const char *entry_path(const PromptCache *cache, uint64_t key, Arena *arena) {
    return arena_format(arena, "%s/%s.prompt", cache->folder, hash_text(key).text);
}

// --- Reading ---

static bool read_at(const PromptCache *cache, int descriptor, int64_t place, uint64_t key,
                    void *entry) {
    uint64_t checksum = 0;
    struct iovec parts[] = {{entry, (size_t)cache->entry_bytes}, {&checksum, sizeof checksum}};
    return preadv(descriptor, parts, 2, place * stored_bytes(cache)) == stored_bytes(cache) &&
           checksum == hash_bytes(entry, cache->entry_bytes, key);
}

bool prompt_cache_read(const PromptCache *cache, uint64_t key, void *entry) {
    int64_t place = map_get(&cache->private_places, &key, sizeof key, -1);
    if (place >= 0) {
        return read_at(cache, cache->private_file.descriptor, place, key, entry);
    }
    if (cache->folder == NULL) {
        return false;
    }
    Arena arena = {0};
    int descriptor = open(entry_path(cache, key, &arena), O_RDONLY | O_CLOEXEC);
    arena_free(&arena);
    if (descriptor < 0) {
        return false;
    }
    bool is_whole = read_at(cache, descriptor, 0, key, entry);
    close(descriptor);
    return is_whole;
}

// --- Writing ---

// Drafts have a folder of their own, as opening one lists that folder.
static bool open_draft(const PromptCache *cache, Arena *arena, Draft *draft, Error *error) {
    return draft_open(arena, arena_format(arena, "%s/drafts", cache->folder), draft, error);
}

static bool can_share(PromptCache *cache, Error *obstacle) {
    if (cache->folder == NULL) {
        return error_set(obstacle, ERROR_RUNTIME, "neither INGOT_CACHE nor HOME is set");
    }
    Draft draft;
    if (!open_draft(cache, &cache->arena, &draft, obstacle)) {
        return error_prefix(obstacle, "set INGOT_CACHE to another folder");
    }
    draft_close(&draft);
    return true;
}

bool prompt_cache_reserve(PromptCache *cache, int64_t count, const Reporter *reporter,
                          Error *error) {
    Error obstacle = {0};
    if (!cache->is_private && !can_share(cache, &obstacle)) {
        report_message(reporter, "the encoded prompts are not kept for later runs: %s",
                       obstacle.message);
        cache->is_private = draft_open_private(&cache->arena, &cache->private_file, error);
        if (!cache->is_private) {
            return error_prefix(
                error, "encoded prompts need a folder; set INGOT_CACHE to one that can be written");
        }
    }
    const char *folder = cache->is_private ? cache->private_file.folder : cache->folder;
    int64_t needed = count * stored_bytes(cache);
    int64_t room = disk_free_bytes(folder);
    return needed <= room ||
           error_set(error, ERROR_RUNTIME,
                     "%s: %" PRId64 " encoded prompts take %s, but %s is free; " REMEDY, folder,
                     count, size_text(needed).text, size_text(room).text);
}

static bool write_at(const PromptCache *cache, const Draft *draft, int64_t place, uint64_t key,
                     const void *entry, Error *error) {
    uint64_t checksum = hash_bytes(entry, cache->entry_bytes, key);
    struct iovec parts[] = {{(void *)entry, (size_t)cache->entry_bytes},
                            {&checksum, sizeof checksum}};
    ssize_t written = pwritev(draft->descriptor, parts, 2, place * stored_bytes(cache));
    return written == stored_bytes(cache) ||
           error_set(error, ERROR_RUNTIME, "%s: cannot write an encoded prompt: %s; " REMEDY,
                     draft->folder, strerror(written < 0 ? errno : ENOSPC));
}

bool prompt_cache_write(PromptCache *cache, uint64_t key, const void *entry, Error *error) {
    if (cache->is_private) {
        Map *places = &cache->private_places;
        int64_t place = map_get(places, &key, sizeof key, places->count);
        map_put(places, &key, sizeof key, place);
        return write_at(cache, &cache->private_file, place, key, entry, error);
    }
    Arena arena = {0};
    Draft draft;
    bool is_written = open_draft(cache, &arena, &draft, error) &&
                      write_at(cache, &draft, 0, key, entry, error) &&
                      draft_publish(&draft, entry_path(cache, key, &arena), error);
    draft_close(&draft);
    arena_free(&arena);
    return is_written;
}
