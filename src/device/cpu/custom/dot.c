// A custom kernel's products. Their factors are in the cache already, so in f32 they are read where
// they lie. They are packed only to turn them, or for the instructions on bf16.
#include "device/cpu/custom/host_calls.h"
#include "device/cpu/engine.h"
#include "device/cpu/tiles.h"
#include "tile/custom.h"

enum {
    BATCH,
    ROW,
    COLUMN,
};

// A product of floats is cut into these, with prefetches between them. The first cache holds a
// slice of the right factor. Extents are powers of two, so the cuts are even.
enum {
    SLICE_ROWS = 16,
    SLICE_DEPTH = 32,
};

typedef struct {
    StripChunk *strips;
    PanelChunk *panel;
    Patch *patch;
} Room;

static Room take_room(Scratch *scratch, int64_t m, int64_t k) {
    Room room;
    room.strips =
        SCRATCH_ARRAY(scratch, StripChunk, divide_up(m, STRIP_ROWS) * chunk_count(k, true));
    room.panel = SCRATCH_ARRAY(scratch, PanelChunk, chunk_count(k, false));
    room.patch = SCRATCH_ARRAY(scratch, Patch, 1);
    return room;
}

int64_t cpu_dot_room(int64_t m, int64_t k) {
    Scratch measured = {.only_measures = true};
    take_room(&measured, m, k);
    return measured.used;
}

// For f64, and for factors whose batches are interleaved.
#define MULTIPLY_PLAINLY(Type, call)                                                               \
    for (int64_t at = 0; at < (call)->m * (call)->k; at++) {                                       \
        int64_t row = at / (call)->k;                                                              \
        int64_t term = at % (call)->k;                                                             \
        const Type *right = (const Type *)(call)->b.data + term * (call)->b.strides[ROW];          \
        Type *sums = (Type *)(call)->sums + row * (call)->n;                                       \
        Type left =                                                                                \
            ((const Type *)(call)                                                                  \
                 ->a.data)[row * (call)->a.strides[ROW] + term * (call)->a.strides[COLUMN]];       \
        for (int64_t column = 0; column < (call)->n; column++) {                                   \
            sums[column] += left * right[column * (call)->b.strides[COLUMN]];                      \
        }                                                                                          \
    }

static bool is_matrix(const DotFactor *factor) {
    return factor->strides[ROW] == 1 || factor->strides[COLUMN] == 1;
}

// `line_axis` is the factor's axis that is not summed.
static PackSource source_of(const DotFactor *factor, int line_axis, Range lines, int64_t depth,
                            bool paired) {
    int depth_axis = ROW + COLUMN - line_axis;
    bool lines_are_columns = factor->strides[depth_axis] != 1;
    Matrix matrix = {(char *)factor->data,
                     factor->strides[lines_are_columns ? depth_axis : line_axis], DTYPE_F32};
    return pack_source(matrix, lines_are_columns, lines, (Range){0, depth}, paired);
}

static Range panel_at(const DotCall *call, int64_t column) {
    return (Range){column, min64(call->n - column, PANEL_COLUMNS)};
}

static Matrix sums_at(const DotCall *call, int64_t row, int64_t column) {
    return matrix_at((Matrix){call->sums, call->n, DTYPE_F32}, row, column);
}

// Fetches a product's streams bit by bit, in step with its work.
typedef struct {
    const DotCall *call;
    int64_t lines;
    int64_t done_lines;
    int64_t done_terms; // each is a product of two numbers
    int stream;
    int64_t row;
} Fetcher;

static Fetcher fetcher_for(const DotCall *call) {
    Fetcher fetcher = {call};
    for (int index = 0; index < call->stream_count; index++) {
        const Stream *stream = &call->streams[index];
        fetcher.lines += stream->rows * divide_up(stream->row_bytes, CACHE_LINE);
    }
    return fetcher;
}

static void fetch_share(Fetcher *fetcher, int64_t terms) {
    const DotCall *call = fetcher->call;
    int64_t all_terms = call->batch * call->m * call->n * call->k;
    fetcher->done_terms += terms;
    while (fetcher->done_lines * all_terms < fetcher->lines * fetcher->done_terms) {
        const Stream *stream = &call->streams[fetcher->stream];
        Trail trail = stream->trails[fetcher->row];
        for (int64_t at = 0; at < stream->row_bytes; at += CACHE_LINE) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr): a guess, which is never followed
            __builtin_prefetch((const void *)(trail.address + trail.distance + at), 0, 2);
            fetcher->done_lines++;
        }
        if (++fetcher->row == stream->rows) {
            fetcher->row = 0;
            fetcher->stream++;
        }
    }
}

// `right` is one panel.
static void add_panel(const CpuEngine *engine, const DotCall *call, Matrix right, Range columns,
                      Fetcher *fetcher) {
    FloatGrid left = {(float *)call->a.data, call->a.strides[ROW], call->a.strides[COLUMN]};
    for (int64_t term = 0; term < call->k; term += SLICE_DEPTH) {
        for (int64_t row = 0; row < call->m; row += SLICE_ROWS) {
            ThinProduct slice = {
                .left = {grid_at(left, row, term), left.row_stride, left.column_stride},
                .right = matrix_at(right, term, 0),
                .sums = {(float *)sums_at(call, row, columns.first).data, call->n, 1},
                .rows = min64(call->m, SLICE_ROWS),
                .columns = columns.count,
                .depth = min64(call->k, SLICE_DEPTH),
            };
            fetch_share(fetcher, slice.rows * slice.columns * slice.depth);
            engine->simd->thin_add(&slice);
        }
    }
}

static void multiply_floats(const CpuEngine *engine, const DotCall *call, Room room,
                            Fetcher *fetcher) {
    for (int64_t column = 0; column < call->n; column += PANEL_COLUMNS) {
        Range columns = panel_at(call, column);
        Matrix right = {(char *)call->b.data, call->b.strides[ROW], DTYPE_F32};
        right = matrix_at(right, 0, column);
        if (call->b.strides[COLUMN] != 1) {
            PackSource source = source_of(&call->b, COLUMN, columns, call->k, false);
            engine->simd->pack_panels(room.panel, &source);
            right = (Matrix){(char *)room.panel, PANEL_COLUMNS, DTYPE_F32};
        }
        add_panel(engine, call, right, columns, fetcher);
    }
}

// Of the strip at `row` with the packed panel.
static void add_strip(const CpuEngine *engine, const DotCall *call, Room room, int64_t row,
                      Range columns) {
    int64_t chunks = chunk_count(call->k, true);
    int64_t rows = min64(call->m, STRIP_ROWS);
    const StripChunk *strip = room.strips + row / STRIP_ROWS * chunks;
    Matrix sums = sums_at(call, row, columns.first);
    if (engine->isa == ISA_AMX) {
        cpu_engine_multiply(engine, true, strip, room.panel, chunks, room.patch, false);
        engine->simd->convert(sums, matrix_of_patches(room.patch), rows, columns.count, true);
        return;
    }
    tiles_multiply(&(TiledProduct){
        .left = {(const char *)strip, CACHE_LINE, 0, sizeof(StripChunk)},
        .panel = room.panel,
        .chunks = chunks,
        .rows = rows,
        .columns = columns.count,
        .target = sums,
        .add = true,
    });
}

static void multiply_pairs(const CpuEngine *engine, const DotCall *call, Room room,
                           Fetcher *fetcher) {
    PackSource left = source_of(&call->a, ROW, (Range){0, call->m}, call->k, true);
    engine->simd->pack_strips(room.strips, &left);
    for (int64_t column = 0; column < call->n; column += PANEL_COLUMNS) {
        Range columns = panel_at(call, column);
        PackSource right = source_of(&call->b, COLUMN, columns, call->k, true);
        engine->simd->pack_panels(room.panel, &right);
        for (int64_t row = 0; row < call->m; row += STRIP_ROWS) {
            fetch_share(fetcher, min64(call->m, STRIP_ROWS) * columns.count * call->k);
            add_strip(engine, call, room, row, columns);
        }
    }
}

// Pairs are twice as fast as floats, which padding them to whole panels and chunks can undo.
static bool pairs_pay(const CpuEngine *engine, const DotCall *call) {
    return call->precision == PRECISION_BF16 && engine->isa >= ISA_AVX512_BF16 &&
           call->n >= PANEL_COLUMNS && call->k >= 2 * CHUNK_WORDS;
}

void cpu_dot(const void *engine, const DotCall *call) {
    Room room = take_room(&(Scratch){call->room}, call->m, call->k);
    int64_t size = dtype_size(call->dtype);
    Fetcher fetcher = fetcher_for(call);
    DotCall one = *call;
    for (int64_t batch = 0; batch < call->batch; batch++) {
        one.sums = call->sums + batch * call->m * call->n * size;
        one.a.data = call->a.data + batch * call->a.strides[BATCH] * size;
        one.b.data = call->b.data + batch * call->b.strides[BATCH] * size;
        if (call->dtype == DTYPE_F64) {
            MULTIPLY_PLAINLY(double, &one)
        } else if (!is_matrix(&call->a) || !is_matrix(&call->b)) {
            MULTIPLY_PLAINLY(float, &one)
        } else if (pairs_pay(engine, call)) {
            multiply_pairs(engine, &one, room, &fetcher);
        } else {
            multiply_floats(engine, &one, room, &fetcher);
        }
    }
}
