#include "device/kernel_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/array.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"

// An entry is the code and then its checksum. The checksum is seeded with the entry's name, so a
// sound file under another kernel's name fails it too.
typedef uint64_t Checksum;

// Whoever holds a claim may have been suspended, so it is not waited for without end.
#define CLAIM_POLL_MICROSECONDS 5000
#define MOST_CLAIM_POLLS 4000

struct KernelCache {
    Arena arena;
    const char *folder; // NULL if the environment names none
    uint64_t seeds[2];  // the toolchain's hash, for each half of a 128-bit name
    KernelCompile compile;
    void *context;
    const Reporter *reporter;
    atomic_bool has_warned;
};

KernelCache *kernel_cache_open(const char *toolchain, KernelCompile compile, void *context,
                               const Reporter *reporter) {
    KernelCache *cache = NEW(KernelCache);
    const char *root = cache_folder(&cache->arena);
    cache->folder = root == NULL ? NULL : arena_format(&cache->arena, "%s/kernels", root);
    cache->seeds[0] = hash_string(toolchain, 0);
    cache->seeds[1] = hash_string(toolchain, 1);
    cache->compile = compile;
    cache->context = context;
    cache->reporter = reporter;
    return cache;
}

void kernel_cache_close(KernelCache *cache) {
    if (cache != NULL) {
        arena_free(&cache->arena);
        free(cache);
    }
}

static Checksum checksum(const char *name, const char *code, int64_t size) {
    return hash_bytes(code, size, hash_string(name, 0));
}

static const char *entry_name(const KernelCache *cache, Arena *arena, const char *source) {
    return arena_format(arena, "%016" PRIx64 "%016" PRIx64, hash_string(source, cache->seeds[0]),
                        hash_string(source, cache->seeds[1]));
}

static const char *entry_path(const KernelCache *cache, Arena *arena, const char *name) {
    return arena_format(arena, "%s/%s", cache->folder, name);
}

static bool read_entry(const KernelCache *cache, Arena *arena, const char *name, Buffer *code) {
    Error ignored = {0};
    buffer_truncate(code, 0);
    if (cache->folder == NULL || !file_read(entry_path(cache, arena, name), code, &ignored)) {
        return false;
    }
    int64_t size = code->size - (int64_t)sizeof(Checksum);
    if (size <= 0) {
        return false;
    }
    Checksum stored = 0;
    memcpy(&stored, code->bytes + size, sizeof stored);
    buffer_truncate(code, size);
    return stored == checksum(name, code->bytes, size);
}

static bool write_entry(const KernelCache *cache, Arena *arena, const char *name,
                        const Buffer *code, Error *error) {
    if (cache->folder == NULL) {
        return error_set(error, ERROR_RUNTIME, "HOME is not set");
    }
    if (!folder_create(cache->folder, error)) {
        return false;
    }
    FileWriter *writer = file_writer_open(entry_path(cache, arena, name), error);
    if (writer == NULL) {
        return false;
    }
    Checksum sum = checksum(name, code->bytes, code->size);
    file_writer_append(writer, code->bytes, code->size, error);
    file_writer_append(writer, &sum, sizeof sum, error);
    return file_writer_close(writer, error);
}

static bool compile_entry(KernelCache *cache, Arena *arena, const char *name, const char *source,
                          Buffer *code, Error *error) {
    buffer_truncate(code, 0);
    if (!cache->compile(cache->context, source, code, error)) {
        return false;
    }
    Error failure = {0};
    if (!write_entry(cache, arena, name, code, &failure) &&
        !atomic_exchange(&cache->has_warned, true)) {
        report_message(cache->reporter,
                       "Compiled kernels will not be kept for the next run (%s). "
                       "Set INGOT_CACHE to a writable folder.",
                       failure.message);
    }
    return true;
}

// A claim is a lock on one byte of an empty file, and lasts until this descriptor is closed. -1 if
// there can be none, which only costs time.
static int open_claims(const KernelCache *cache, Arena *arena) {
    Error ignored = {0};
    if (cache->folder == NULL || !folder_create(cache->folder, &ignored)) {
        return -1;
    }
    return open(entry_path(cache, arena, ".claims"), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
}

// False if another is compiling the entry.
static bool try_to_claim(int claims, const char *name) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = hash_string(name, 0) >> 33, .l_len = 1};
    return fcntl(claims, F_OFD_SETLK, &lock) == 0 || errno != EAGAIN;
}

// Waits for that, and returns the descriptor.
static int claim_entry(const KernelCache *cache, Arena *arena, const char *name) {
    int claims = open_claims(cache, arena);
    for (int poll = 0; claims >= 0 && poll < MOST_CLAIM_POLLS && !try_to_claim(claims, name);
         poll++) {
        usleep(CLAIM_POLL_MICROSECONDS);
    }
    return claims;
}

bool kernel_cache_get(KernelCache *cache, const char *source, Buffer *code, Error *error) {
    Arena arena = {0};
    const char *name = entry_name(cache, &arena, source);
    bool ok = read_entry(cache, &arena, name, code);
    if (!ok) {
        int claim = claim_entry(cache, &arena, name);
        ok = read_entry(cache, &arena, name, code) ||
             compile_entry(cache, &arena, name, source, code, error);
        if (claim >= 0) {
            close(claim);
        }
    }
    arena_free(&arena);
    return ok;
}

bool kernel_cache_has(const KernelCache *cache, const char *source) {
    Arena arena = {0};
    bool has = cache->folder != NULL &&
               file_exists(entry_path(cache, &arena, entry_name(cache, &arena, source)));
    arena_free(&arena);
    return has;
}

static void compile_together(KernelCache *cache, Arena *arena, const char *const *sources,
                             int64_t count, KernelJoin *join) {
    Buffer joined = {0};
    Buffer code = {0};
    Error ignored = {0};
    join(sources, count, &joined);
    bool ok = cache->compile(cache->context, buffer_string(&joined), &code, &ignored);
    for (int64_t index = 0; ok && index < count; index++) {
        ok = write_entry(cache, arena, entry_name(cache, arena, sources[index]), &code, &ignored);
    }
    buffer_free(&joined);
    buffer_free(&code);
}

void kernel_cache_fill(KernelCache *cache, const char *const *sources, int64_t count,
                       KernelJoin *join) {
    Arena arena = {0};
    ARRAY(const char *) own = {0};
    int claims = open_claims(cache, &arena);
    for (int64_t index = 0; claims >= 0 && index < count; index++) {
        if (try_to_claim(claims, entry_name(cache, &arena, sources[index])) &&
            !kernel_cache_has(cache, sources[index])) {
            array_push(&own, sources[index]);
        }
    }
    if (own.count > 0) {
        compile_together(cache, &arena, own.items, own.count, join);
    }
    if (claims >= 0) {
        close(claims);
    }
    array_free(&own);
    arena_free(&arena);
}
