// Growable arrays. A zeroed array is empty; growing one may move its items.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY(Type)                                                                                \
    struct {                                                                                       \
        Type *items;                                                                               \
        int64_t count;                                                                             \
        int64_t capacity;                                                                          \
    }

typedef ARRAY(int32_t) Int32Array;
typedef ARRAY(int64_t) Int64Array;

// Returns `items`, or a larger block with the same contents that holds at least `needed` items.
__attribute__((returns_nonnull)) void *array_grow(void *items, int64_t *capacity, int64_t needed,
                                                  size_t item_size);

#define array_reserve(array, needed)                                                               \
    ((array)->items =                                                                              \
         array_grow((array)->items, &(array)->capacity, needed, sizeof *(array)->items))

// The value is computed before the array grows, so it may read the array.
#define array_push(array, ...)                                                                     \
    do {                                                                                           \
        __typeof__(*(array)->items) pushed_item = __VA_ARGS__;                                     \
        array_reserve(array, (array)->count + 1);                                                  \
        (array)->items[(array)->count++] = pushed_item;                                            \
    } while (0)

// The items to append must not lie in the array.
#define array_append(array, more, more_count)                                                      \
    do {                                                                                           \
        const __typeof__(*(array)->items) *appended_items = (more);                                \
        int64_t appended_count = (more_count);                                                     \
        if (appended_count > 0) {                                                                  \
            array_reserve(array, (array)->count + appended_count);                                 \
            memcpy((array)->items + (array)->count, appended_items,                                \
                   (size_t)appended_count * sizeof *appended_items);                               \
            (array)->count += appended_count;                                                      \
        }                                                                                          \
    } while (0)

#define array_last(array) ((array)->items[(array)->count - 1])

#define array_free(array)                                                                          \
    do {                                                                                           \
        free((array)->items);                                                                      \
        (array)->items = NULL;                                                                     \
        (array)->count = 0;                                                                        \
        (array)->capacity = 0;                                                                     \
    } while (0)
