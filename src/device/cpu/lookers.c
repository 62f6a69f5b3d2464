#include "device/cpu/lookers.h"

int64_t lookers_live_rows(const Lookers *lookers) {
    return count_live_rows(lookers->live_rows, lookers->rows);
}

Looker looker_create(const CpuEngine *engine, const Lookers *lookers, Scratch *scratch) {
    Looker looker = {engine, lookers, cpu_engine_pairs(engine, lookers->dtype)};
    int64_t longest_side = max64(BLOCK_KEYS, max64(lookers->heads, lookers->size));
    int64_t words = round_up(longest_side, PANEL_COLUMNS) * BLOCK_KEYS;
    looker.strips = scratch_take(scratch, words, sizeof(uint32_t));
    looker.panels = scratch_take(scratch, words, sizeof(uint32_t));
    char *keys = scratch_take(scratch, BLOCK_KEYS * lookers->size, element_size(lookers->dtype));
    looker.keys = (Matrix){keys, lookers->size, lookers->dtype};
    return looker;
}

void looker_move(Looker *looker, int64_t row) {
    looker->row = row;
    looker->query = looker_heads(looker, looker->lookers->query, looker->lookers->size);
}

Matrix looker_heads(const Looker *looker, Rows rows, int64_t size) {
    Matrix heads = matrix_at(matrix_of_rows(rows, looker->lookers->dtype), looker->row, 0);
    heads.stride = size;
    return heads;
}

void looker_gather(const Looker *looker, int64_t index, int64_t table_row) {
    const Lookers *lookers = looker->lookers;
    Matrix key = matrix_at(matrix_of_rows(lookers->table, lookers->dtype), table_row, 0);
    looker->engine->simd->convert(matrix_at(looker->keys, index, 0), key, 1, lookers->size, false);
}

bool looker_next_block(const Looker *looker, Lists lists, int64_t most, KeyBlock *block) {
    block->count = 0;
    for (; block->end < lists.length && block->count < most; block->end++) {
        int32_t entry = lists.entries[looker->row * lists.length + block->end];
        if (entry >= 0) {
            looker_gather(looker, block->count, entry);
            block->places[block->count++] = (int32_t)block->end;
        }
    }
    return block->count > 0;
}

PatchSums patch_sums_take(Scratch *scratch, int64_t rows, int64_t columns) {
    int64_t stride = divide_up(rows, STRIP_ROWS);
    int64_t patches = stride * divide_up(columns, PANEL_COLUMNS);
    return (PatchSums){SCRATCH_ARRAY(scratch, Patch, patches), stride};
}

// For a left factor of `rows` lines that is already packed.
static void multiply_packed(const Looker *looker, const StripChunk *left, int64_t rows,
                            PackSource right, PatchSums sums, bool add) {
    looker->engine->simd->pack_panels(looker->panels, &right);
    int64_t chunks = chunk_count(right.depth, looker->paired);
    PatchGrid grid = {
        .strips = left,
        .rows = rows,
        .chunks = chunks,
        .panels = looker->panels,
        .panel_count = divide_up(right.lines, PANEL_COLUMNS),
        .panel_stride = chunks,
        .sums = sums.patches,
        .sums_stride = sums.stride,
        .add = add,
    };
    attention_multiply(&(Attention){looker->engine, .paired = looker->paired}, &grid);
}

void looker_multiply(const Looker *looker, PackSource left, PackSource right, PatchSums sums,
                     bool add) {
    looker->engine->simd->pack_strips(looker->strips, &left);
    multiply_packed(looker, looker->strips, left.lines, right, sums, add);
}

void looker_store(const Looker *looker, Matrix target, PatchSums sums, int64_t rows,
                  int64_t columns, bool add) {
    attention_store(&(Attention){looker->engine}, target, sums.patches, sums.stride, rows, columns,
                    add);
}

Scorer scorer_create(const CpuEngine *engine, const Lookers *lookers, Scratch *scratch) {
    Scorer scorer = {looker_create(engine, lookers, scratch)};
    scorer.products = patch_sums_take(scratch, lookers->heads, PANEL_COLUMNS);
    int64_t chunks = chunk_count(lookers->size, scorer.looker.paired);
    scorer.query = SCRATCH_ARRAY(scratch, StripChunk, scorer.products.stride * chunks);
    return scorer;
}

void scorer_move(Scorer *scorer, int64_t row) {
    Looker *looker = &scorer->looker;
    looker_move(looker, row);
    PackSource query =
        looker_rows(looker, looker->query, looker->lookers->heads, looker->lookers->size);
    looker->engine->simd->pack_strips(scorer->query, &query);
}

HeadProducts scorer_multiply(const Scorer *scorer, Matrix keys, int64_t count,
                             const float *coefficients) {
    const Looker *looker = &scorer->looker;
    int64_t heads = looker->lookers->heads;
    multiply_packed(looker, scorer->query, heads,
                    looker_rows(looker, keys, count, looker->lookers->size), scorer->products,
                    false);
    return (HeadProducts){scorer->products.patches, heads, coefficients + looker->row * heads};
}
