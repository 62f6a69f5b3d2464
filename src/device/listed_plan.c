#include "device/listed_plan.h"

#include "base/integer.h"
#include "device/cuda/kernels/arguments.h"

enum {
    CHUNK_BYTES = 320 << 20, // holds two rows of DeepSeek-V3.2 for each multiprocessor of an H100
    ALIGNMENT_BYTES = 2048,  // what the parts may lose to their alignment
    MOST_DECODING_ROWS = 256,
    WORD = 4,

    // What Hopper's shared memory and registers hold.
    LARGEST_KEY = 576,
    LARGEST_VALUE = 512,
    LARGEST_INDEX_KEY = 128,
};

bool listed_takes(const CoarseCall *call) {
    if (call->kind == COARSE_ATTENTION) {
        return call->attention.key_heads == 1 && call->attention.key_size > LARGEST_TILED_HEAD;
    }
    return call->kind >= COARSE_LISTED_ATTENTION && call->kind <= COARSE_SEARCH;
}

static ListedShape shape_of_spans(const AttentionCall *call) {
    Lookers lookers = {
        .query = call->query,
        .table = call->key,
        .rows = call->query_rows,
        .table_rows = call->key_rows,
        .heads = call->heads,
        .size = call->key_size,
        .dtype = call->dtype,
    };
    return (ListedShape){COARSE_ATTENTION, lookers, call->value_size, call->longest};
}

ListedShape listed_shape(const CoarseCall *call) {
    const ListedAttentionCall *attention = &call->listed_attention;
    const ListedScoresCall *scores = &call->listed_scores;
    const SearchCall *search = &call->search;
    switch (call->kind) {
    case COARSE_ATTENTION:
        return shape_of_spans(&call->attention);
    case COARSE_LISTED_ATTENTION:
    case COARSE_LISTED_ATTENTION_BACKWARD:
        return (ListedShape){call->kind, attention->lookers, attention->value_size,
                             attention->lists.length};
    case COARSE_SEARCH:
        return (ListedShape){call->kind, search->lookers, 0, search->longest / search->step};
    default:
        return (ListedShape){call->kind, scores->lookers, 0, scores->lists.length};
    }
}

static bool is_whole_tiles(int64_t size, int64_t most) {
    return size > 0 && size <= most && size % LISTED_TILE == 0;
}

bool listed_suits_hopper(const ListedShape *shape) {
    const Lookers *lookers = &shape->lookers;
    if (lookers->dtype != DTYPE_BF16 || lookers->heads == 0 ||
        !is_whole_tiles(lookers->size, LARGEST_KEY)) {
        return false;
    }
    bool values_fit = is_whole_tiles(shape->value_size, min64(LARGEST_VALUE, lookers->size));
    switch (shape->kind) {
    case COARSE_ATTENTION:
    case COARSE_LISTED_ATTENTION:
        return values_fit;
    case COARSE_LISTED_ATTENTION_BACKWARD:
        return values_fit && divide_up(lookers->heads, LISTED_TILE) <= 2;
    case COARSE_LISTED_SCORES:
        return true;
    default:
        return lookers->heads <= LISTED_TILE && lookers->size <= LARGEST_INDEX_KEY;
    }
}

// A call with no scratch for each row runs as one chunk. Its kernels rely on that: they start at
// row 0.
static int64_t weights_bytes(const ListedShape *shape, bool on_hopper) {
    int64_t heads = shape->lookers.heads;
    int64_t in_f32 = heads * (shape->length + 1) * WORD; // with a factor for each head
    int64_t in_tiles = round_up(heads, LISTED_TILE) * round_up(shape->length, LISTED_TILE) *
                       dtype_size(DTYPE_BF16);
    switch (shape->kind) {
    case COARSE_ATTENTION:
    case COARSE_LISTED_ATTENTION:
        return on_hopper ? 0 : in_f32;
    case COARSE_LISTED_ATTENTION_BACKWARD:
        return 2 * (on_hopper ? in_tiles : in_f32);
    case COARSE_LISTED_SCORES_BACKWARD:
        return on_hopper ? 0 : 2 * in_f32;
    case COARSE_SEARCH:
        return shape->length * WORD;
    default:
        return 0;
    }
}

ListedScratch listed_scratch(const ListedShape *shape, bool on_hopper, bool deterministic) {
    const Lookers *lookers = &shape->lookers;
    CoarseKind kind = shape->kind;
    ListedScratch scratch = {.weights = weights_bytes(shape, on_hopper)};
    if (kind == COARSE_LISTED_ATTENTION_BACKWARD || kind == COARSE_LISTED_SCORES_BACKWARD) {
        int64_t row_bytes = round_up(lookers->size, LISTED_TILE) * WORD;
        scratch.table_sums = lookers->table_rows * row_bytes;
        scratch.shares = deterministic ? shape->length * row_bytes : 0;
        scratch.places = deterministic ? lookers->table_rows * WORD : 0;
    }
    if (kind == COARSE_ATTENTION) {
        scratch.key_spans = lookers->rows * (int64_t)sizeof(Span) + WORD;
    }
    if (on_hopper && (kind == COARSE_ATTENTION || kind == COARSE_LISTED_ATTENTION) &&
        lookers->rows <= MOST_DECODING_ROWS) {
        scratch.partials = (shape->value_size + 1) * LISTED_PARTIALS * LISTED_TILE * WORD;
    }
    return scratch;
}

static int64_t fixed_bytes(const ListedScratch *scratch) {
    return scratch->table_sums + scratch->partials + scratch->key_spans + ALIGNMENT_BYTES;
}

static int64_t row_bytes(const ListedScratch *scratch) {
    return scratch->weights + scratch->shares + scratch->places;
}

int64_t listed_chunk_rows(const ListedScratch *scratch, int64_t bytes) {
    int64_t each = row_bytes(scratch);
    return each == 0 ? INT32_MAX : (bytes - fixed_bytes(scratch)) / each;
}

static int64_t bytes_for_rows(ListedScratch scratch, int64_t rows) {
    int64_t each = row_bytes(&scratch);
    return fixed_bytes(&scratch) + max64(each, min64(rows * each, CHUNK_BYTES));
}

int64_t listed_scratch_bytes(const CoarseCall *call, bool has_hopper, bool deterministic) {
    ListedShape shape = listed_shape(call);
    int64_t rows = shape.lookers.rows;
    ListedScratch general = listed_scratch(&shape, false, deterministic);
    if (!has_hopper || !listed_suits_hopper(&shape)) {
        return bytes_for_rows(general, rows);
    }
    ListedScratch hopper = listed_scratch(&shape, true, deterministic);
    // The same scratch serves smaller buckets of rows.
    shape.lookers.rows = 1;
    hopper.partials = listed_scratch(&shape, true, deterministic).partials;
    return max64(bytes_for_rows(hopper, rows), bytes_for_rows(general, 1));
}
