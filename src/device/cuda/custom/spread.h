// How a block lies in the registers of a program's threads.
//
// Extents are powers of two, so an element's coordinates are a few bits. Each bit of a thread's
// number stands for one of those or for none, and the others choose among the thread's registers.
// That covers the layouts of vector loads and of tensor cores, and what reductions and views make
// of them.
#pragma once

#include "tile/tile.h"

enum {
    AXIS_BITS = 21,
    PLACE_BITS = TILE_RANK * AXIS_BITS,
    LANE_BITS = 5,
    WARPGROUP_BITS = 7,
    MOST_THREAD_BITS = 10,
};

// An element's coordinates side by side, the last axis lowest; or a set of their bits.
typedef uint64_t Place;

typedef struct {
    Place holds[MOST_THREAD_BITS]; // one bit, or 0 if threads that differ here hold copies
} Spread;

static inline int axis_shift(int axis) {
    return (TILE_LAST_AXIS - axis) * AXIS_BITS;
}

static inline Place place_along(int axis, int64_t coordinate) {
    return (Place)coordinate << axis_shift(axis);
}

static inline Place axis_bits(int axis) {
    return place_along(axis, (1 << AXIS_BITS) - 1);
}

static inline Place lowest_bit(Place bits) {
    return bits & -bits;
}

static inline Place highest_bit(Place bits) {
    return bits ? (Place)1 << (63 - __builtin_clzll(bits)) : 0;
}

// How many places can be made of these bits.
static inline int64_t count_places(Place bits) {
    return INT64_C(1) << __builtin_popcountll(bits);
}

// Goes through those places in rising order, from 0.
#define FOR_EACH_PLACE(place, bits)                                                                \
    for (Place place = 0, place##_bits = (bits), place##_left = count_places(place##_bits);        \
         place##_left > 0; place = (place - place##_bits) & place##_bits, place##_left--)

// Its turn in that order.
int64_t place_number(Place place, Place bits);

Place shape_bits(TileShape shape);

// The bits that threads stand for.
Place spread_held(Spread spread);

// The bit of a thread's number that stands for this one, or -1.
int spread_holder(Spread spread, Place bit);

// For a block that has only these bits.
Spread spread_restrict(Spread spread, Place bits);

bool spread_equal(Spread a, Spread b);

// The bits of a thread's number in which the holders of copies differ.
uint32_t spread_copies(Spread spread, int thread_bits);

// Each thread has up to `width` neighbours along the axis, and the next thread those that follow.
Spread spread_in_runs(Place bits, int axis, int32_t width, int thread_bits);

// How many neighbours along the axis a thread has, up to `most`.
int32_t spread_width(Spread spread, Place bits, int axis, int32_t most);

// Carry places and spreads over a TILE_PERMUTE or TILE_RESHAPE, to its operand or from it.
Place place_through(const TileKernel *kernel, TileValue view, Place place, bool to_operand);
Spread spread_through(const TileKernel *kernel, TileValue view, Spread spread, bool to_operand);
