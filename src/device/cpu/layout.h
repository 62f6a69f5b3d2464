// How the CPU's coarse calls see memory: strided matrices, and the packed operands of the one
// product that they are all built on, patch = strip · panel.
//
// Packed operands are made of 32-bit words. A word is one float or, when "paired", two bf16 numbers
// that are neighbours along the depth (the axis that is summed). Padding is zero.
#pragma once

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "device/coarse.h"

enum {
    STRIP_ROWS = 32,
    PANEL_COLUMNS = 64,
    CHUNK_WORDS = 16, // of depth: a cache line, and a row of an AMX register
    CACHE_LINE = 64,
};

// A strip, the left operand, is an array of these along the depth.
typedef struct {
    alignas(CACHE_LINE) uint32_t words[STRIP_ROWS][CHUNK_WORDS];
} StripChunk;

// A panel, the right operand, is an array of these.
typedef struct {
    alignas(CACHE_LINE) uint32_t words[CHUNK_WORDS][PANEL_COLUMNS];
} PanelChunk;

typedef struct {
    alignas(CACHE_LINE) float values[STRIP_ROWS][PANEL_COLUMNS];
} Patch;

static inline int64_t chunk_count(int64_t depth, bool paired) {
    return paired ? divide_up(depth, 2 * CHUNK_WORDS) : divide_up(depth, CHUNK_WORDS);
}

typedef struct {
    int64_t first;
    int64_t count;
} Range;

// Part `index` of `parts` nearly equal ones of `total` elements, each of whole `unit`s.
static inline Range range_share(int64_t total, int64_t unit, int64_t parts, int64_t index) {
    int64_t units = divide_up(total, unit);
    int64_t first = units * index / parts * unit;
    return (Range){first, min64(units * (index + 1) / parts * unit, total) - first};
}

// From a call's `live_rows`, which may be NULL, and its `rows`.
static inline int64_t count_live_rows(const int32_t *live_rows, int64_t rows) {
    return live_rows == NULL ? rows : min64(*live_rows, rows);
}

// Rows of f32 or bf16 numbers.
typedef struct {
    char *data;
    int64_t stride; // in elements
    DType dtype;
} Matrix;

static inline int64_t element_size(DType dtype) {
    return dtype == DTYPE_F32 ? 4 : 2;
}

static inline Matrix matrix_of_rows(Rows rows, DType dtype) {
    return (Matrix){rows.data, rows.stride, dtype};
}

// Consecutive patches are one matrix of PANEL_COLUMNS columns.
static inline Matrix matrix_of_patches(Patch *patches) {
    return (Matrix){(char *)patches, PANEL_COLUMNS, DTYPE_F32};
}

// The part of `matrix` that starts at this element.
static inline Matrix matrix_at(Matrix matrix, int64_t row, int64_t column) {
    matrix.data += (row * matrix.stride + column) * element_size(matrix.dtype);
    return matrix;
}

static inline void matrix_clear(Matrix matrix, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++) {
        memset(matrix_at(matrix, row, 0).data, 0, (size_t)(columns * element_size(matrix.dtype)));
    }
}

// Starts to fetch into the second cache. The processor does not foresee short rows that lie far
// apart.
static inline void matrix_prefetch(Matrix matrix, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t at = 0; at < columns * element_size(matrix.dtype); at += CACHE_LINE) {
            __builtin_prefetch(matrix_at(matrix, row, 0).data + at, 0, 2);
            __asm__ volatile(""); // or GCC drops the loops, as having no effect
        }
    }
}

// Memory that is needed soon. A product fetches it bit by bit, which hides the wait. May be empty.
typedef struct {
    Matrix matrix;
    int64_t rows;
    int64_t columns;
} Upcoming;

// Hands out a call's scratch, or only adds up the sizes, so that one function does both.
typedef struct {
    char *base;
    int64_t used;
    bool only_measures;
} Scratch;

static inline void *scratch_take(Scratch *scratch, int64_t count, int64_t item_size) {
    int64_t start = scratch->used;
    scratch->used += round_up(count * item_size, CACHE_LINE);
    return scratch->only_measures ? NULL : scratch->base + start;
}

#define SCRATCH_ARRAY(scratch, Type, count) ((Type *)scratch_take(scratch, count, sizeof(Type)))
