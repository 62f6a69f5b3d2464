#include "data/shuffle.h"

#include "base/random.h"

// Each round halves the chance that a place has not moved yet.
enum {
    ROUNDS = 48,
};

// Swap-or-not: each round pairs the places off, and a coin that both places of a pair can toss says
// whether they swap.
int64_t shuffle_at(uint64_t key, int64_t count, int64_t place) {
    for (uint64_t round = 0; round < ROUNDS; round++) {
        int64_t partner = (random_below(key, 2 * round, count) + count - place) % count;
        uint64_t pair = (uint64_t)(partner > place ? partner : place);
        if (random_bits(random_bits(key, 2 * round + 1), pair) & 1) {
            place = partner;
        }
    }
    return place;
}
