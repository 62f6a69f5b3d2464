// Each task owns a block of the result and packs what it needs, so threads share nothing that is
// written. For each slice of the depth it packs its columns of b, which stay in the second cache,
// and then takes a through the first cache a strip at a time.
//
// The order of a sum depends only on the slices, and those only on k.
//
// Products of few rows go to matmul_thin.c instead, and other bf16 ones on AVX-512 BF16 to
// matmul_tiled.c. Codes are first decoded, by matmul_codes.c.
#include "device/cpu/coarse_calls.h"
#include "device/cpu/matmul_codes.h"
#include "device/cpu/matmul_thin.h"
#include "device/cpu/matmul_tiled.h"

enum {
    MOST_SLICE_CHUNKS = 32,
    MOST_BLOCK_CHUNKS = 320, // of b's panels, in one slice
    MOST_BLOCK_PANELS = 16,
    MOST_BLOCK_STRIPS = 32,
    FEWEST_TASK_TERMS = 1 << 19, // multiplications that are worth another thread
};

typedef struct {
    const CpuEngine *engine;
    const MatmulCall *call;
    char *scratch;
    bool paired;
    int64_t strips; // of the whole result
    int64_t panels;
    int64_t chunks;
    int64_t slices;
    int64_t row_blocks;
    int64_t column_blocks;
} Matmul;

// One thread's scratch.
typedef struct {
    StripChunk *strip;
    PanelChunk *panels;
    Patch *sums; // [strips, panels] of a block, between slices; else one patch
} Workspace;

static Matmul matmul_describe(const CpuEngine *engine, const MatmulCall *call, void *scratch) {
    Matmul matmul = {engine, call, scratch, cpu_engine_pairs(engine, call->dtype)};
    matmul.strips = divide_up(call->m, STRIP_ROWS);
    matmul.panels = divide_up(call->n, PANEL_COLUMNS);
    matmul.chunks = chunk_count(call->k, matmul.paired);
    matmul.slices = divide_up(matmul.chunks, MOST_SLICE_CHUNKS);
    return matmul;
}

static Workspace take_workspace(const Matmul *matmul, Scratch *scratch) {
    int64_t chunks = min64(matmul->chunks, MOST_SLICE_CHUNKS);
    int64_t panels = min64(matmul->panels, MOST_BLOCK_PANELS);
    int64_t patches = matmul->slices > 1 ? min64(matmul->strips, MOST_BLOCK_STRIPS) * panels : 1;
    Workspace workspace;
    workspace.strip = SCRATCH_ARRAY(scratch, StripChunk, chunks);
    workspace.panels =
        SCRATCH_ARRAY(scratch, PanelChunk, min64(panels * chunks, MOST_BLOCK_CHUNKS));
    workspace.sums = SCRATCH_ARRAY(scratch, Patch, patches);
    return workspace;
}

static int64_t workspace_bytes(const Matmul *matmul) {
    Scratch measured = {.only_measures = true};
    take_workspace(matmul, &measured);
    return measured.used;
}

// Cuts the result so that the last thread ends soonest: tasks should fill whole rounds of the
// threads, and be nearly square, since a task's packing grows with its perimeter.
static void choose_blocks(Matmul *matmul) {
    const MatmulCall *call = matmul->call;
    double terms = (double)matmul->strips * STRIP_ROWS * (double)call->n * (double)call->k;
    int64_t threads = matmul->engine->threads;
    threads = terms < (double)threads * FEWEST_TASK_TERMS ? 1 + (int64_t)terms / FEWEST_TASK_TERMS
                                                          : threads;
    // The multiplications that take as long as packing one element.
    int64_t packing = matmul->paired && matmul->engine->isa == ISA_AMX ? 96 : 16;
    int64_t slice_chunks = divide_up(matmul->chunks, matmul->slices);
    int64_t most_panels = min64(MOST_BLOCK_CHUNKS / slice_chunks, MOST_BLOCK_PANELS);
    int64_t fewest_across = divide_up(matmul->panels, most_panels);
    int64_t fewest_down = divide_up(matmul->strips, MOST_BLOCK_STRIPS);
    int64_t most_across = min64(fewest_across + threads, matmul->panels);
    int64_t best = INT64_MAX;
    for (int64_t across = fewest_across; across <= most_across; across++) {
        int64_t rounds = divide_up(across * fewest_down, threads);
        int64_t down = min64(rounds * threads / across, matmul->strips);
        int64_t rows = divide_up(matmul->strips, down) * STRIP_ROWS;
        int64_t columns = divide_up(matmul->panels, across) * PANEL_COLUMNS;
        int64_t time = rounds * (rows * columns + packing * (rows + columns));
        if (time < best) {
            best = time;
            matmul->row_blocks = down;
            matmul->column_blocks = across;
        }
    }
}

static PackSource operand_part(const Matmul *matmul, Rows rows, bool lines_are_columns, Range lines,
                               Range depth) {
    return pack_source(matrix_of_rows(rows, matmul->call->dtype), lines_are_columns, lines, depth,
                       matmul->paired);
}

// The strip of a at `row` of a block; it has no lines past the block's end.
static PackSource strip_source(const Matmul *matmul, Range rows, int64_t row, Range depth) {
    Range lines = {rows.first + row, min64(rows.count - row, STRIP_ROWS)};
    return operand_part(matmul, matmul->call->a, matmul->call->transpose_a, lines, depth);
}

static void prefetch_share(const PackSource *source, int64_t parts, int64_t index) {
    bool across = source->lines_are_columns;
    Range rows = range_share(across ? source->depth : source->lines, 1, parts, index);
    matrix_prefetch(matrix_at(source->matrix, rows.first, 0), rows.count,
                    across ? source->lines : source->depth);
}

// One running sum over a whole vocabulary drops its tiny terms, which shows in fp32 gradients. So
// in fp32 each slice is summed on its own, and then added.
static void multiply_patch(const Matmul *matmul, const StripChunk *strip, const PanelChunk *panel,
                           int64_t chunks, Patch *patch, bool add) {
    if (!add || matmul->call->dtype != DTYPE_F32) {
        cpu_engine_multiply(matmul->engine, matmul->paired, strip, panel, chunks, patch, add);
        return;
    }
    alignas(CACHE_LINE) Patch slice;
    cpu_engine_multiply(matmul->engine, matmul->paired, strip, panel, chunks, &slice, false);
    matmul->engine->simd->convert(matrix_of_patches(patch), matrix_of_patches(&slice), STRIP_ROWS,
                                  PANEL_COLUMNS, true);
}

// While it multiplies a patch, it fetches that part of the result and a share of the next strip.
static void multiply_slice(const Matmul *matmul, const Workspace *workspace, Range rows,
                           Range columns, int64_t slice) {
    const MatmulCall *call = matmul->call;
    const Simd *simd = matmul->engine->simd;
    Range depth = range_share(call->k, CHUNK_WORDS << matmul->paired, matmul->slices, slice);
    int64_t chunks = chunk_count(depth.count, matmul->paired);
    int64_t panels = divide_up(columns.count, PANEL_COLUMNS);
    Matrix result = matrix_of_rows(call->result, call->result_dtype);

    PackSource b = operand_part(matmul, call->b, !call->transpose_b, columns, depth);
    simd->pack_panels(workspace->panels, &b);
    Patch *patch = workspace->sums;
    for (int64_t row = 0; row < rows.count; row += STRIP_ROWS) {
        PackSource a = strip_source(matmul, rows, row, depth);
        PackSource next = strip_source(matmul, rows, min64(row + STRIP_ROWS, rows.count), depth);
        simd->pack_strips(workspace->strip, &a);
        int64_t finished_rows = slice == matmul->slices - 1 ? a.lines : 0;
        for (int64_t panel = 0; panel < panels; panel++) {
            int64_t column = panel * PANEL_COLUMNS;
            int64_t width = min64(columns.count - column, PANEL_COLUMNS);
            Matrix target = matrix_at(result, rows.first + row, columns.first + column);
            matrix_prefetch(target, finished_rows, width);
            prefetch_share(&next, panels, panel);
            multiply_patch(matmul, workspace->strip, workspace->panels + panel * chunks, chunks,
                           patch, slice > 0);
            simd->convert(target, matrix_of_patches(patch), finished_rows, width, call->accumulate);
            patch += matmul->slices > 1;
        }
    }
}

static void multiply_block(void *context, int64_t task, int thread) {
    const Matmul *matmul = context;
    const MatmulCall *call = matmul->call;
    Scratch scratch = {matmul->scratch, thread * workspace_bytes(matmul)};
    Workspace workspace = take_workspace(matmul, &scratch);
    Range rows = range_share(call->m, STRIP_ROWS, matmul->row_blocks, task / matmul->column_blocks);
    Range columns =
        range_share(call->n, PANEL_COLUMNS, matmul->column_blocks, task % matmul->column_blocks);
    for (int64_t slice = 0; slice < matmul->slices; slice++) {
        multiply_slice(matmul, &workspace, rows, columns, slice);
    }
}

int64_t cpu_matmul_scratch_bytes(const CpuEngine *engine, const MatmulCall *call) {
    if (dtype_is_code(call->dtype)) {
        return matmul_codes_scratch_bytes(engine, call);
    }
    Matmul matmul = matmul_describe(engine, call, NULL);
    int64_t thin_bytes = matmul_thin_scratch_bytes(call);
    int64_t tiled_bytes =
        matmul_tiled_suits(engine, call) ? matmul_tiled_scratch_bytes(engine, call) : 0;
    return max64(engine->threads * workspace_bytes(&matmul), max64(thin_bytes, tiled_bytes));
}

void cpu_matmul(const CpuEngine *engine, const MatmulCall *call, void *scratch) {
    Matmul matmul = matmul_describe(engine, call, scratch);
    if (call->m == 0 || call->n == 0) {
        return;
    }
    if (call->k == 0) {
        if (!call->accumulate) {
            matrix_clear(matrix_of_rows(call->result, call->result_dtype), call->m, call->n);
        }
    } else if (dtype_is_code(call->dtype)) {
        matmul_codes(engine, call, (CodesOrigin){0}, scratch);
    } else if (matmul_thin_suits(engine, call)) {
        matmul_thin(engine, call, scratch);
    } else if (matmul_tiled_suits(engine, call)) {
        matmul_tiled(engine, call, scratch);
    } else {
        choose_blocks(&matmul);
        cpu_engine_run_products(engine, matmul.row_blocks * matmul.column_blocks, multiply_block,
                                &matmul);
    }
}
