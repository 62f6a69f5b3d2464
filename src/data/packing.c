#include "data/packing.h"

#include <stdlib.h>

#include "base/memory.h"
#include "data/spill.h"

struct Packer {
    PackingRule rule;
    int64_t capacity;
    int64_t window_count;
    int64_t room; // of the last window, when packing in order
    // For best fit: the windows that have room left, in a stack for each amount of room.
    uint64_t *occupied; // a bit for each stack, set unless it is empty
    int64_t *top;       // by room
    Spill *below;       // by window; -1 at the bottom
};

Packer *packer_create(PackingRule rule, int64_t capacity, int64_t most_windows) {
    Packer *packer = NEW(Packer);
    *packer = (Packer){rule, capacity};
    if (rule == PACK_BEST_FIT) {
        packer->occupied = NEW_ARRAY(uint64_t, capacity / 64 + 1);
        packer->top = NEW_ARRAY(int64_t, capacity);
        packer->below = spill_create(most_windows);
    }
    return packer;
}

void packer_free(Packer *packer) {
    free(packer->occupied);
    free(packer->top);
    spill_free(packer->below);
    free(packer);
}

static int64_t place_in_order(Packer *packer, int64_t size) {
    if (size > packer->room) {
        packer->window_count++;
        packer->room = packer->capacity;
    }
    packer->room -= size;
    return packer->window_count - 1;
}

static uint64_t bit_of(int64_t room) {
    return UINT64_C(1) << (room % 64);
}

static void push_window(Packer *packer, int64_t window, int64_t room) {
    spill_set(packer->below, window,
              packer->occupied[room / 64] & bit_of(room) ? packer->top[room] : -1);
    packer->top[room] = window;
    packer->occupied[room / 64] |= bit_of(room);
}

static int64_t pop_window(Packer *packer, int64_t room) {
    int64_t window = packer->top[room];
    packer->top[room] = spill_get(packer->below, window);
    if (packer->top[room] < 0) {
        packer->occupied[room / 64] &= ~bit_of(room);
    }
    return window;
}

// The least room of at least `size` that a window has, or else the capacity of a new one.
static int64_t least_room(const Packer *packer, int64_t size) {
    uint64_t enough = ~(bit_of(size) - 1);
    for (int64_t word = size / 64; word <= packer->capacity / 64; word++) {
        if (packer->occupied[word] & enough) {
            return 64 * word + __builtin_ctzll(packer->occupied[word] & enough);
        }
        enough = UINT64_MAX;
    }
    return packer->capacity;
}

int64_t packer_place(Packer *packer, int64_t size) {
    if (packer->rule == PACK_IN_ORDER) {
        return place_in_order(packer, size);
    }
    int64_t room = least_room(packer, size);
    int64_t window = room == packer->capacity ? packer->window_count++ : pop_window(packer, room);
    if (room > size) {
        push_window(packer, window, room - size);
    }
    return window;
}
