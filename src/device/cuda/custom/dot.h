// What the writers of dots share. The first factor's places are (batch, row, k), and the second's
// (batch, k, column).
#pragma once

#include "device/cuda/custom/statements.h"

#define ROW(coordinate) place_along(ROW_AXIS, coordinate)
#define COLUMN(coordinate) place_along(COLUMN_AXIS, coordinate)

typedef struct {
    Writer *writer;
    TileValue value;
    const TileInstruction *instruction;
    const ValuePlan *plan;
    int32_t depth;
    DType format;
    SharedTile tiles[2];
    Block first; // if it is in registers
    Block sums;
} Dot;

static inline Place in_first(Place place, int32_t k) {
    return (place & ~axis_bits(COLUMN_AXIS)) | COLUMN(k);
}

static inline Place in_second(Place place, int32_t k) {
    return (place & ~axis_bits(ROW_AXIS)) | ROW(k);
}

// A factor that threads read from its tile, element by element.
typedef struct {
    Block block;
    SharedCursor cursor;
} Reader;

// dot.c
Dot dot_at(Writer *writer, TileValue value); // with no factors yet, and no names for its sums
Reader dot_reader(const Dot *dot, int side, Spread spread);
const char *dot_read(const Dot *dot, const Reader *reader, Place place);

// dot_warps.c
void multiply_by_warps(const Dot *dot);

// The four registers of 16 rows of a first factor that is in registers.
const char *dot_pack_first(const Dot *dot, Place corner);

// dot_warpgroups.c. It declares its own sums, which are arrays.
void multiply_by_warpgroups(const Dot *dot);
