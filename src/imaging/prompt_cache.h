// Encoded prompts on the disk, in `prompts` in ingot's cache folder. Each is a file that appears
// whole or not at all, so processes can share them. If that folder cannot be written, they go to a
// file without a name, which ends with the process.
#pragma once

#include "base/map.h"
#include "base/reporter.h"
#include "data/cache_files.h"

// A zeroed PromptCache can be closed.
typedef struct {
    int64_t entry_bytes;
    const char *folder; // or NULL
    bool is_private;
    Draft private_file;
    Map private_places; // each key's number in that file
    Arena arena;
} PromptCache;

void prompt_cache_open(PromptCache *cache, int64_t entry_bytes);
void prompt_cache_close(PromptCache *cache);

// Whether the entry is there and undamaged. A key stands for all that its entry depends on.
bool prompt_cache_read(const PromptCache *cache, uint64_t key, void *entry);

// Finds a place for so many further entries. A disk without room for them is ERROR_RUNTIME.
bool prompt_cache_reserve(PromptCache *cache, int64_t count, const Reporter *reporter,
                          Error *error);
bool prompt_cache_write(PromptCache *cache, uint64_t key, const void *entry, Error *error);
