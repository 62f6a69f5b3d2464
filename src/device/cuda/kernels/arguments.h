// The parameter of each hand-written kernel. The host's compiler and NVRTC both read this file, so
// the two sides agree. The fields mean what they do in device/coarse.h.
#ifndef __CUDACC_RTC__
#pragma once
#include "device/coarse.h"
#else
typedef int int32_t;
typedef long long int64_t;

struct Rows {
    void *data;
    int64_t stride;
};

struct Span {
    int32_t start;
    int32_t length;
};

struct Scales {
    const void *data;
    int32_t dtype;
    int32_t inner_block;
    int32_t outer_block;
    int64_t outer_stride;
    int64_t inner_stride;
};
#endif

enum {
    WARP_LANES = 32,
    WARP_ROWS = 16,      // of a matrix product's result
    PLAIN_THREADS = 256, // in a block of any kernel that has no count of its own
    DECODE_THREADS = 128,
    RANK_THREADS = 1024,  // together rank WARP_LANES updates of a scatter
    SCATTER_SEGMENT = 32, // updates in one partial sum
    RAGGED_TENSORS = 5,   // that have offsets of their own in cuDNN's attention
    PADDED_RESULTS = 3,   // the most that one attention call has

    LISTED_TILE = 64,      // heads, slots or columns in a tile of the kernels for lists of keys
    LISTED_THREADS = 128,  // in a block of the general ones
    LISTED_PARTIALS = 128, // blocks among which attention may divide the lists of few rows
    SHARE_COLUMNS = 128,   // of the table's gradient, that a warp adds up in a fixed order
    SEARCH_ROWS = 4,       // that share a tile of keys
    SELECT_THREADS = 512,

    CODES_PER_THREAD = 16,
    SQUARE_SCALES_UNIT = 4, // cuBLASLt wants a multiple of so many in a row of squares' scales
};

enum {
    GROUPED_TILE_ROWS = 64,
    GROUPED_TILE_COLUMNS = 128,
    HOPPER_GROUPED_ROWS = 256, // of a tile, at most
    HOPPER_GROUPED_STRIP = 32, // and what they are a multiple of
    HOPPER_GROUPED_COLUMNS = 128,
    HOPPER_GROUPED_CLUSTER = 2,

    SORT_THREADS = 1024,  // at most
    SORT_WARP_KEYS = 256, // that a warp loads at once
};

enum {
    CAUSAL_KEY_SIZE = 192, // of the heads that Hopper's kernels for causal attention take
    CAUSAL_VALUE_SIZE = 128,
    CAUSAL_TILE = 64,  // rows; a block owns two tiles at a time
    CAUSAL_STRIP = 32, // columns of the keys in one copy of the backward kernel
    CAUSAL_CLUSTER = 2,
    CAUSAL_FORWARD_THREADS = 384,
    CAUSAL_BACKWARD_THREADS = 256,
    CAUSAL_SHARED_BYTES = 226 << 10,
};

enum {
    CODES_E4M3,
    CODES_E5M2,
    CODES_HIF8,
};

typedef struct {
    Rows query;
    Rows key;
    Rows value;
    Rows output;
    Rows output_gradient;
    Rows query_gradient;
    Rows key_gradient;
    Rows value_gradient;
    float *log_sum_exp;
    float *means; // [query_rows, heads]: the weighted mean of the probabilities' gradients
    const Span *query_spans;
    const Span *key_spans;
    const int32_t *pages;
    int32_t sequences;
    int32_t query_rows;
    int32_t key_rows;
    int32_t heads;
    int32_t key_heads;
    int32_t page_size;
    // If not 0, the tiled and the decoding kernel share the call: the first takes the sequences
    // with so many queries or more, and zeroes all other rows.
    int32_t fewest_tiled;
    // A query sees the keys from `nearest` to `farthest` positions before its own.
    int32_t nearest;
    int32_t farthest;
    float scale;
} AttentionArguments;

// Of the kernels in causal_*.cu. The pointers are scratch.
typedef struct {
    AttentionArguments call;
    int32_t *live_rows;
    Span *sequence_of; // [rows]
    float *statistics; // backward: [heads, tiles, 2, CAUSAL_TILE]
    float *query_sums; // backward: [heads, tiles, CAUSAL_TILE × CAUSAL_KEY_SIZE]
    int32_t tiles;     // if all rows are live
} CausalArguments;

// Of all the calls in device/coarse_listed.h. The fields that a call lacks are 0.
typedef struct {
    Rows query;
    Rows table;
    Rows values; // the table, unless attention within spans has others
    Rows output;
    Rows output_gradient;
    Rows query_gradient;
    Rows table_gradient;
    const int32_t *live_rows;
    const int32_t *entries;
    const int32_t *positions;
    const int32_t *starts;
    const int32_t *pages;
    const float *sinks;
    const float *pulls;
    const float *coefficients;
    const float *scores_gradient;
    float *log_sum_exp;
    float *scores;
    float *coefficients_gradient;
    int32_t *chosen;

    // The parts of a ListedScratch.
    float *table_sums;
    float *partials;
    Span *key_spans;
    void *weights;
    float *shares;
    int32_t *places;

    int32_t rows;
    int32_t first_row; // of the chunk
    int32_t chunk_rows;
    int32_t table_rows;
    int32_t heads;
    int32_t size;
    int32_t value_size;
    int32_t length; // as in ListedShape
    int32_t page_size;
    int32_t step;
    int32_t count;
    int32_t segment; // candidates for one block of Hopper's search
    int32_t is_softmax;
    float scale;
} ListedArguments;

typedef struct {
    const Span *query_spans;
    const Span *key_spans;
    Span *seen; // [rows]; written for the live ones
    int32_t *live_rows;
    int32_t sequences;
    int32_t window;
    int32_t causal;
} SpansArguments;

typedef struct {
    Rows target;
    Rows updates;
    const int32_t *indices;
    const int32_t *live_rows;
    // One entry for each place in the order of the updates by index, and then by row.
    int32_t *order;       // the update's row
    int32_t *run_lengths; // at the first update of a row of the target, how many it gets; else 0
    float *partial_sums;  // [rows / SCATTER_SEGMENT, columns]
    int64_t target_rows;
    int64_t columns;
    int32_t rows;
} ScatterArguments;

typedef struct {
    const Span *spans;
    int32_t *lengths;                 // [sequences]
    int64_t *offsets[RAGGED_TENSORS]; // [sequences + 1]: each span's start, times the stride
    int64_t strides[RAGGED_TENSORS];
    Rows results[PADDED_RESULTS]; // of 4-byte words; their padded rows are zeroed
    int32_t result_words[PADDED_RESULTS];
    int32_t sequences;
    int32_t rows;
} RaggedArguments;

typedef struct {
    float *by_row;  // [sequences, longest, heads]
    float *by_head; // [sequences, heads, longest]
    int64_t count;
    int32_t longest;
    int32_t heads;
    int32_t inward; // from `by_row` to `by_head`
} StatisticsArguments;

typedef struct {
    Rows target;
    Rows source;
    int64_t columns;
} CopyArguments;

typedef struct {
    void *target;
    const void *source;
    int64_t outer;
    int64_t inner;
    int64_t width;
} SwapArguments;

typedef struct {
    Rows codes; // [rows, depth]
    const void *scales;
    void *target; // for the values, or for the scales
    int64_t rows;
    int64_t depth;
    int64_t outer_stride;
    int64_t inner_stride;
    int32_t outer_block;
    int32_t inner_block;
    int32_t format;
} CodesOperand;

typedef struct {
    CodesOperand a;
    CodesOperand b;
    float *factor;
    unsigned a_blocks;
} CodesArguments;

typedef struct {
    Rows a;
    Rows b;
    Rows result;
    Scales a_scales; // with no data if there are none
    Scales b_scales;
    const int32_t *offsets;
    int32_t groups;
    int32_t m;
    int32_t n;
    int32_t k;
    // How far each group's matrix lies from the last, along b's two axes.
    int32_t group_columns;
    int32_t group_terms;
} GroupedArguments;

typedef struct {
    const float *scores;
    int32_t *chosen;
    int64_t rows;
    int32_t columns;
    int32_t count;
} TopArguments;

typedef struct {
    const int32_t *keys;
    const int32_t *live_rows;
    int32_t *places;
    int32_t *sources;
    int32_t *offsets;
    int32_t rows;
    int32_t groups;
} SortArguments;
