// Packing, in squares of LANES lines by LANES words of depth.
#pragma once

#include "device/cpu/simd/vector.h"

// Constants in each specialised copy of the loops below.
typedef struct {
    DType dtype;
    bool paired;
    bool lines_are_columns;
    bool into_panels;
} PackForm;

// LANES words of one line, from a matrix whose rows are lines.
SIMD_INLINE Words load_line(PackForm form, const char *row) {
#ifdef SIMD_PAIRS
    if (form.paired && form.dtype == DTYPE_F32) {
        return pair_neighbours(load(DTYPE_F32, row), load(DTYPE_F32, row + sizeof(Floats)));
    }
#endif
    return form.paired ? load_words(row) : (Words)load(form.dtype, row);
}

// One word of LANES lines, from a matrix whose columns are lines.
SIMD_INLINE Words load_level(PackForm form, const char *row, int64_t row_bytes) {
#ifdef SIMD_PAIRS
    if (form.paired && form.dtype == DTYPE_F32) {
        return pair_lanes(load(DTYPE_F32, row), load(DTYPE_F32, row + row_bytes));
    }
#endif
    return form.paired ? load_halves(row) | load_halves(row + row_bytes) << 16
                       : (Words)load(form.dtype, row);
}

// Each round of zipping moves one bit of the row's index into the column's.
SIMD_INLINE void transpose(Words square[LANES]) {
    UNROLLED
    for (int span = 1; span < LANES; span *= 2) {
        Words zipped[LANES];
        UNROLLED
        for (int row = 0; row < LANES / 2; row++) {
            zipped[2 * row] = SHUFFLE(square[row], square[row + LANES / 2], ZIP_LOW);
            zipped[2 * row + 1] = SHUFFLE(square[row], square[row + LANES / 2], ZIP_HIGH);
        }
        UNROLLED
        for (int row = 0; row < LANES; row++) {
            square[row] = zipped[row];
        }
    }
}

SIMD_INLINE void pack_square(PackForm form, uint32_t *target, const char *source,
                             int64_t row_bytes) {
    Words square[LANES];
    UNROLLED
    for (int row = 0; row < LANES; row++) {
        square[row] =
            form.lines_are_columns ? load_level(form, source, row_bytes) : load_line(form, source);
        source += form.lines_are_columns && form.paired ? 2 * row_bytes : row_bytes;
    }
    if (form.lines_are_columns != form.into_panels) {
        transpose(square);
    }
    UNROLLED
    for (int row = 0; row < LANES; row++) {
        uint32_t *words = target + row * (form.into_panels ? PANEL_COLUMNS : CHUNK_WORDS);
        memcpy(words, &square[row], sizeof(Words));
    }
}

SIMD_INLINE void clear_square(PackForm form, uint32_t *target) {
    for (int row = 0; row < LANES; row++) {
        memset(target + row * (form.into_panels ? PANEL_COLUMNS : CHUNK_WORDS), 0, sizeof(Words));
    }
}

SIMD_INLINE uint32_t *square_target(PackForm form, void *packed, uint64_t chunks, uint64_t line,
                                    uint64_t word) {
    if (form.into_panels) {
        PanelChunk *panel = (PanelChunk *)packed + line / PANEL_COLUMNS * chunks;
        return &panel[word / CHUNK_WORDS].words[word % CHUNK_WORDS][line % PANEL_COLUMNS];
    }
    StripChunk *strip = (StripChunk *)packed + line / STRIP_ROWS * chunks;
    return &strip[word / CHUNK_WORDS].words[line % STRIP_ROWS][word % CHUNK_WORDS];
}

typedef struct {
    Words rows[2 * LANES][2];
} StagedSquare;

// Copies what lies inside a `rows` x `columns` matrix of the square at (`row`, `column`).
SIMD_FUNCTION void stage_square(StagedSquare *staged, Matrix matrix, int64_t rows, int64_t columns,
                                int64_t row, int64_t column) {
    memset(staged, 0, sizeof *staged);
    int64_t bytes = min64(columns - column, 2 * LANES) * element_size(matrix.dtype);
    for (int64_t index = 0; bytes > 0 && index < min64(rows - row, 2 * LANES); index++) {
        memcpy(staged->rows[index], matrix_at(matrix, row + index, column).data, (size_t)bytes);
    }
}

// Walks the source in the order of its memory.
SIMD_INLINE void pack_as(PackForm form, void *packed, const PackSource *source) {
    Matrix matrix = {source->matrix.data, source->matrix.stride, form.dtype};
    bool across = form.lines_are_columns;
    int64_t chunks = chunk_count(source->depth, form.paired);
    int64_t word_depth = form.paired ? 2 : 1;
    int64_t padded_depth = chunks * CHUNK_WORDS * word_depth;
    int64_t stride = max64(source->packed_chunks, chunks);
    int64_t padded_lines = round_up(source->lines, form.into_panels ? PANEL_COLUMNS : STRIP_ROWS);
    int64_t rows = across ? source->depth : source->lines;
    int64_t columns = across ? source->lines : source->depth;
    int64_t height = across ? LANES * word_depth : LANES;
    int64_t width = across ? LANES : LANES * word_depth;
    for (int64_t row = 0; row < (across ? padded_depth : padded_lines); row += height) {
        for (int64_t column = 0; column < (across ? padded_lines : padded_depth); column += width) {
            int64_t line = across ? column : row;
            int64_t word = (across ? row : column) / word_depth;
            uint32_t *target = square_target(form, packed, stride, line, word);
            if (row >= rows || column >= columns) {
                clear_square(form, target);
                continue;
            }
            StagedSquare staged;
            const char *square = (const char *)&staged;
            int64_t row_bytes = sizeof staged.rows[0];
            if (row + height <= rows && column + width <= columns) {
                square = matrix_at(matrix, row, column).data;
                row_bytes = matrix.stride * element_size(form.dtype);
            } else {
                stage_square(&staged, matrix, rows, columns, row, column);
            }
            pack_square(form, target, square, row_bytes);
        }
    }
}

SIMD_INLINE void pack_oriented(DType dtype, bool paired, bool into_panels, void *packed,
                               const PackSource *source) {
    if (source->lines_are_columns) {
        pack_as((PackForm){dtype, paired, true, into_panels}, packed, source);
    } else {
        pack_as((PackForm){dtype, paired, false, into_panels}, packed, source);
    }
}

SIMD_INLINE void pack_typed(bool paired, bool into_panels, void *packed, const PackSource *source) {
    if (source->matrix.dtype == DTYPE_F32) {
        pack_oriented(DTYPE_F32, paired, into_panels, packed, source);
    } else {
        pack_oriented(DTYPE_BF16, paired, into_panels, packed, source);
    }
}

SIMD_INLINE void pack(bool into_panels, void *packed, const PackSource *source) {
#ifdef SIMD_PAIRS
    if (source->paired) {
        pack_typed(true, into_panels, packed, source);
        return;
    }
#endif
    pack_typed(false, into_panels, packed, source);
}

SIMD_FUNCTION void pack_strips(StripChunk *strips, const PackSource *source) {
    pack(false, strips, source);
}

SIMD_FUNCTION void pack_panels(PanelChunk *panels, const PackSource *source) {
    pack(true, panels, source);
}
