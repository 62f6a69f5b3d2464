#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/decimal.h"
#include "base/integer.h"
#include "base/memory.h"

enum {
    FIRST_BLOCK_BYTES = 4 << 10,
    LARGEST_BLOCK_BYTES = 1 << 20,
};

typedef struct ArenaBlock {
    struct ArenaBlock *older;
    int64_t used;
    int64_t capacity;
    alignas(max_align_t) char bytes[];
} ArenaBlock;

static ArenaBlock *add_block(Arena *arena, int64_t needed) {
    int64_t doubled = arena->newest ? 2 * arena->newest->capacity : FIRST_BLOCK_BYTES;
    int64_t capacity = max64(needed, min64(doubled, LARGEST_BLOCK_BYTES));
    ArenaBlock *block = memory_allocate((int64_t)sizeof(ArenaBlock) + capacity, 1);
    block->older = arena->newest;
    block->capacity = capacity;
    arena->newest = block;
    return block;
}

void *arena_allocate(Arena *arena, int64_t count, size_t size) {
    int64_t needed = round_up(count * (int64_t)size, alignof(max_align_t));
    ArenaBlock *block = arena->newest;
    if (block == NULL || block->used + needed > block->capacity) {
        block = add_block(arena, needed);
    }
    void *start = block->bytes + block->used;
    block->used += needed;
    return start;
}

char *arena_copy(Arena *arena, const void *bytes, int64_t size) {
    char *copy = arena_allocate(arena, size + 1, 1);
    if (size > 0) {
        memcpy(copy, bytes, (size_t)size);
    }
    return copy;
}

char *arena_string(Arena *arena, const char *text) {
    return arena_copy(arena, text, (int64_t)strlen(text));
}

char *arena_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char short_text[256];
    int length = decimal_print_list(short_text, sizeof short_text, format, arguments);
    va_end(arguments);
    if (length < (int)sizeof short_text) {
        return arena_copy(arena, short_text, length);
    }

    char *text = arena_allocate(arena, length + 1, 1);
    va_start(arguments, format);
    decimal_print_list(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void arena_free(Arena *arena) {
    while (arena->newest != NULL) {
        ArenaBlock *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}
