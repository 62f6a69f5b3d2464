// Puts whole items into windows of a given capacity, an item at a time. Windows are numbered from 0
// as they are opened. Sizes are positive. An item as large as the capacity, or larger, is alone.
#pragma once

#include <stdint.h>

typedef enum {
    PACK_IN_ORDER, // opens a window when an item does not fit the last one
    PACK_BEST_FIT, // gives each item the fullest window that it fits; memory grows with `capacity`
} PackingRule;

typedef struct Packer Packer;

// Never NULL.
Packer *packer_create(PackingRule rule, int64_t capacity, int64_t most_windows);
void packer_free(Packer *packer);

// Returns the item's window.
int64_t packer_place(Packer *packer, int64_t size);
