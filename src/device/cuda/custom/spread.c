#include "device/cuda/custom/spread.h"

#include "base/integer.h"
#include "tile/custom.h"

int64_t place_number(Place place, Place bits) {
    int64_t number = 0;
    for (int64_t weight = 1; bits != 0; bits &= bits - 1, weight *= 2) {
        number += place & lowest_bit(bits) ? weight : 0;
    }
    return number;
}

static Place numbered_place(int64_t number, Place bits) {
    Place place = 0;
    for (; bits != 0; bits &= bits - 1, number /= 2) {
        place |= number % 2 ? lowest_bit(bits) : 0;
    }
    return place;
}

Place shape_bits(TileShape shape) {
    Place bits = 0;
    for (int axis = 0; axis < TILE_RANK; axis++) {
        bits |= place_along(axis, shape.extent[axis] - 1);
    }
    return bits;
}

Place spread_held(Spread spread) {
    Place held = 0;
    for (int bit = 0; bit < MOST_THREAD_BITS; bit++) {
        held |= spread.holds[bit];
    }
    return held;
}

int spread_holder(Spread spread, Place bit) {
    int holder = MOST_THREAD_BITS - 1;
    while (holder >= 0 && spread.holds[holder] != bit) {
        holder--;
    }
    return holder;
}

Spread spread_restrict(Spread spread, Place bits) {
    for (int bit = 0; bit < MOST_THREAD_BITS; bit++) {
        spread.holds[bit] &= bits;
    }
    return spread;
}

bool spread_equal(Spread a, Spread b) {
    return memcmp(&a, &b, sizeof a) == 0;
}

uint32_t spread_copies(Spread spread, int thread_bits) {
    uint32_t copies = 0;
    for (int bit = 0; bit < thread_bits; bit++) {
        copies |= (uint32_t)(spread.holds[bit] == 0) << bit;
    }
    return copies;
}

Spread spread_in_runs(Place bits, int axis, int32_t width, int thread_bits) {
    int64_t share = max64(count_places(bits) >> thread_bits, 1);
    Place left = bits & ~place_along(axis, min64(width, share) - 1);
    Spread spread = {0};
    for (int bit = 0; bit < thread_bits; bit++) {
        spread.holds[bit] = lowest_bit(left & axis_bits(axis) ? left & axis_bits(axis) : left);
        left &= ~spread.holds[bit];
    }
    return spread;
}

int32_t spread_width(Spread spread, Place bits, int axis, int32_t most) {
    Place own = bits & ~spread_held(spread);
    int32_t width = 1;
    while (width < most && (own & place_along(axis, width))) {
        width *= 2;
    }
    return width;
}

Place place_through(const TileKernel *kernel, TileValue view, Place place, bool to_operand) {
    const TileInstruction *instruction = tile_at(kernel, view);
    if (instruction->code == TILE_RESHAPE) {
        Place own = shape_bits(instruction->shape);
        Place operand = shape_bits(tile_at(kernel, instruction->operands[0])->shape);
        return to_operand ? numbered_place(place_number(place, own), operand)
                          : numbered_place(place_number(place, operand), own);
    }
    Place moved = 0;
    for (int axis = 0; axis < TILE_RANK; axis++) {
        int from = to_operand ? axis : tile_source_axis(instruction, axis);
        int to = to_operand ? tile_source_axis(instruction, axis) : axis;
        moved |= (place & axis_bits(from)) >> axis_shift(from) << axis_shift(to);
    }
    return moved;
}

Spread spread_through(const TileKernel *kernel, TileValue view, Spread spread, bool to_operand) {
    for (int bit = 0; bit < MOST_THREAD_BITS; bit++) {
        spread.holds[bit] = place_through(kernel, view, spread.holds[bit], to_operand);
    }
    return spread;
}
