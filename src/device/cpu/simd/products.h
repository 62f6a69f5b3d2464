// Products in fp32: the packed one, for builds without libxsmm, and the thin one that adds rows.
#pragma once

#include "device/cpu/simd/vector.h"

// Each loop keeps a block of sums in registers. There are 32 of those with 16 lanes, and else 16.
enum {
    BLOCK_ROWS = 4,
    BLOCK_VECTORS = LANES == 16 ? 4 : 2,
    BLOCK_COLUMNS = BLOCK_VECTORS * LANES,
    THIN_ADD_DEPTH = 32, // rows of `right` that are read side by side
};

// Constants in each specialised copy of the loops below.
typedef struct {
    int rows;
    int vectors;
} BlockForm;

#define WHOLE_BLOCK ((BlockForm){BLOCK_ROWS, BLOCK_VECTORS})

typedef struct {
    Floats vectors[BLOCK_ROWS * BLOCK_VECTORS]; // row by row
} Sums;

SIMD_INLINE Sums load_sums(BlockForm form, const float *source, int64_t stride) {
    Sums sums = {0};
    UNROLLED
    for (int at = 0; at < form.rows * form.vectors; at++) {
        const float *values = source + at / form.vectors * stride + at % form.vectors * LANES;
        sums.vectors[at] = load(DTYPE_F32, values);
    }
    return sums;
}

SIMD_INLINE void store_sums(BlockForm form, float *target, int64_t stride, const Sums *sums) {
    UNROLLED
    for (int at = 0; at < form.rows * form.vectors; at++) {
        float *values = target + at / form.vectors * stride + at % form.vectors * LANES;
        store(DTYPE_F32, values, sums->vectors[at]);
    }
}

// Adds the outer product of a column of floats and a row of `dtype`.
SIMD_INLINE void add_outer_product(BlockForm form, Sums *sums, const void *column, int64_t stride,
                                   DType dtype, const void *row) {
    UNROLLED
    for (int vector = 0; vector < form.vectors; vector++) {
        Floats right = load(dtype, (const char *)row + vector * LANES * element_size(dtype));
        UNROLLED
        for (int index = 0; index < form.rows; index++) {
            float left = 0;
            memcpy(&left, (const float *)column + index * stride, sizeof left);
            Floats *sum = &sums->vectors[index * form.vectors + vector];
            *sum = multiply_add(splat(left), right, *sum);
        }
    }
}

SIMD_FUNCTION void multiply(const StripChunk *strip, const PanelChunk *panel, int64_t chunks,
                            Patch *patch, bool add) {
    for (int column = 0; column < PANEL_COLUMNS; column += BLOCK_COLUMNS) {
        for (int row = 0; row < STRIP_ROWS; row += BLOCK_ROWS) {
            float *corner = &patch->values[row][column];
            Sums sums = add ? load_sums(WHOLE_BLOCK, corner, PANEL_COLUMNS) : (Sums){0};
            for (int64_t chunk = 0; chunk < chunks; chunk++) {
                for (int word = 0; word < CHUNK_WORDS; word++) {
                    add_outer_product(WHOLE_BLOCK, &sums, &strip[chunk].words[row][word],
                                      CHUNK_WORDS, DTYPE_F32, &panel[chunk].words[word][column]);
                }
            }
            store_sums(WHOLE_BLOCK, corner, PANEL_COLUMNS, &sums);
        }
    }
}

// Adds terms [first, end) to a block of sums.
SIMD_INLINE void add_block(DType dtype, BlockForm form, const ThinProduct *product, int64_t row,
                           int64_t column, int64_t first, int64_t end) {
    Matrix right = {product->right.data, product->right.stride, dtype};
    float *corner = grid_at(product->sums, row, column);
    Sums sums = load_sums(form, corner, product->sums.row_stride);
    for (int64_t term = first; term < end; term++) {
        add_outer_product(form, &sums, grid_at(product->left, row, term), product->left.row_stride,
                          dtype, matrix_at(right, term, column).data);
    }
    store_sums(form, corner, product->sums.row_stride, &sums);
}

// The columns that fill no vector.
SIMD_FUNCTION void add_last_columns(const ThinProduct *product, int64_t first_column) {
    DType dtype = product->right.dtype;
    for (int64_t column = first_column; column < product->columns; column += LANES) {
        int64_t count = min64(product->columns - column, LANES);
        for (int64_t row = 0; row < product->rows; row++) {
            float *target = grid_at(product->sums, row, column);
            Floats sums = load_some(DTYPE_F32, target, count);
            for (int64_t term = 0; term < product->depth; term++) {
                const char *right = matrix_at(product->right, term, column).data;
                Floats terms = count == LANES ? load(dtype, right) : load_some(dtype, right, count);
                sums = multiply_add(splat(*grid_at(product->left, row, term)), terms, sums);
            }
            store_some(DTYPE_F32, target, sums, count);
        }
    }
}

// The same for all rows, from `column` on while blocks of this form fit. Returns the next column.
SIMD_INLINE int64_t add_columns(DType dtype, BlockForm form, const ThinProduct *product,
                                int64_t column, int64_t first, int64_t end) {
    for (; column + form.vectors * LANES <= product->columns; column += form.vectors * LANES) {
        int64_t row = 0;
        for (; row + form.rows <= product->rows; row += form.rows) {
            add_block(dtype, form, product, row, column, first, end);
        }
        for (; row + 2 <= product->rows; row += 2) {
            add_block(dtype, (BlockForm){2, form.vectors}, product, row, column, first, end);
        }
        if (row < product->rows) {
            add_block(dtype, (BlockForm){1, form.vectors}, product, row, column, first, end);
        }
    }
    return column;
}

SIMD_INLINE void thin_add_as(DType dtype, const ThinProduct *product) {
    for (int64_t first = 0; first < product->depth; first += THIN_ADD_DEPTH) {
        int64_t end = min64(first + THIN_ADD_DEPTH, product->depth);
        int64_t column = add_columns(dtype, WHOLE_BLOCK, product, 0, first, end);
        if (BLOCK_VECTORS > 2) {
            column =
                add_columns(dtype, (BlockForm){2 * BLOCK_ROWS, 2}, product, column, first, end);
        }
        add_columns(dtype, (BlockForm){2 * BLOCK_ROWS, 1}, product, column, first, end);
    }
    add_last_columns(product, product->columns - product->columns % LANES);
}

SIMD_FUNCTION void thin_add(const ThinProduct *product) {
    if (product->right.dtype == DTYPE_F32) {
        thin_add_as(DTYPE_F32, product);
    } else {
        thin_add_as(DTYPE_BF16, product);
    }
}
