// What the calls of coarse_listed.h share. A task takes one row past its keys, a block at a time.
#pragma once

#include "device/cpu/attention_blocks.h"

// The context of a forward call's tasks.
typedef struct {
    const CpuEngine *engine;
    const void *call;
    char *scratch;
    int64_t workspace_bytes; // of each thread
} ListedWork;

// A row, and the scratch of the thread that works on it.
typedef struct {
    const CpuEngine *engine;
    const Lookers *lookers;
    bool paired;
    int64_t row;
    Matrix query; // [heads, size]
    Matrix keys;  // [BLOCK_KEYS, size], gathered
    StripChunk *strips;
    PanelChunk *panels;
} Looker;

// Consecutive entries of a list, without those that are none. Their keys are in the looker's.
typedef struct {
    int64_t count;
    int64_t end;                // the place in the list at which the next block starts
    int32_t places[BLOCK_KEYS]; // in the list
} KeyBlock;

int64_t lookers_live_rows(const Lookers *lookers);

// Has no row yet.
Looker looker_create(const CpuEngine *engine, const Lookers *lookers, Scratch *scratch);

void looker_move(Looker *looker, int64_t row);

// The row's part of a [rows, heads, size] operand, as [heads, size].
Matrix looker_heads(const Looker *looker, Rows rows, int64_t size);

// Makes a row of the table the block's key number `index`.
void looker_gather(const Looker *looker, int64_t index, int64_t table_row);

// Moves a block, which starts as zero, on to the next keys of the row's list, `most` at most.
// Returns false if there are none.
bool looker_next_block(const Looker *looker, Lists lists, int64_t most, KeyBlock *block);

// Factors of products, whose lines are the matrix's rows or its columns. Of `lines` and `depth`,
// one is at most BLOCK_KEYS, and neither is above the most of that, the heads and the size.
static inline PackSource looker_rows(const Looker *looker, Matrix matrix, int64_t lines,
                                     int64_t depth) {
    return (PackSource){matrix, lines, depth, false, looker->paired};
}

static inline PackSource looker_columns(const Looker *looker, Matrix matrix, int64_t lines,
                                        int64_t depth) {
    return (PackSource){matrix, lines, depth, true, looker->paired};
}

// A product's result. It has a column of patches for each PANEL_COLUMNS of its columns.
typedef struct {
    Patch *patches;
    int64_t stride; // in patches, from one such column to the next
} PatchSums;

PatchSums patch_sums_take(Scratch *scratch, int64_t rows, int64_t columns);

// sums[i, j] = or += line i of `left` · line j of `right`.
void looker_multiply(const Looker *looker, PackSource left, PackSource right, PatchSums sums,
                     bool add);

void looker_store(const Looker *looker, Matrix target, PatchSums sums, int64_t rows,
                  int64_t columns, bool add);

// Scores that are summed over heads, for PANEL_COLUMNS keys at a time.
typedef struct {
    Looker looker;
    StripChunk *query;
    PatchSums products; // [heads, keys]
} Scorer;

Scorer scorer_create(const CpuEngine *engine, const Lookers *lookers, Scratch *scratch);

void scorer_move(Scorer *scorer, int64_t row);

// Multiplies the row's heads with `count` keys. `coefficients` are those of all rows.
HeadProducts scorer_multiply(const Scorer *scorer, Matrix keys, int64_t count,
                             const float *coefficients);
