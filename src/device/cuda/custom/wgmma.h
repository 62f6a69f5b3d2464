// Hopper's wgmma instruction, which has too many forms to define them all in a prelude.
#pragma once

#include "device/cuda/custom/shared.h"

typedef struct {
    DType format;
    int32_t columns;
    bool has_first_in_registers;
    bool is_transposed[2]; // k is not the factor's minor axis
} WgmmaForm;

// A function of (sums, first factor, second factor), which is defined if need be, with the `pin` of
// its sums.
const char *wgmma_function(Writer *writer, WgmmaForm form);

// A variable with the descriptor of a tile, from where `spread` puts the thread. An offset in
// 16-byte chunks can be added to it.
const char *wgmma_describe(Writer *writer, const SharedTile *tile, Spread spread);
