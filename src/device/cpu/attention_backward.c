// Backward attention, in one pass. A task holds one block of a group's keys, and sums their
// gradients while it walks the queries. A query's gradient has a term from each block, and the
// blocks take turns to add them, so the order is fixed. A task waits only for the block before its
// own, which the pool has started already.
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "device/cpu/attention_blocks.h"
#include "device/cpu/coarse_calls.h"

enum {
    PREPARED_ROWS = 32, // in one task
};

// `query_sums` and `turns` are indexed by key head and then by query, across all sequences.
typedef struct {
    Attention attention;
    float *means;      // [query_rows, heads]: output · output_gradient
    float *query_sums; // key_size for each query
    atomic_int *turns; // at a panel's first query: how many blocks have added their terms
    char *workspaces;
    int64_t workspace_bytes;
} Backward;

// The key side (queries and keys) and the value side (output gradients and values) are alike.
typedef struct {
    HeadSize size;
    StripChunk *block;     // keys or values, against the head size
    PanelChunk *by_query;  // queries or output gradients, against the head size
    PanelChunk *by_column; // the same, against the queries
    Patch *products;       // block · by_query: scores, or the probabilities' gradients
    Patch *gradients;      // of the block: [size.panels, BLOCK_STRIPS]
} Side;

// A task, and its thread's scratch.
typedef struct {
    const Backward *backward;
    const Attention *attention;
    const Simd *simd;
    AttentionGroup group;
    KeyRange block;
    Side key;
    Side value;
    PanelChunk *key_columns; // the block's keys, against the keys
    float *gathered;
    StripChunk *weights;
    Patch *query_terms; // [key panels, PANEL_STRIPS]
} Task;

static Side take_side(Scratch *scratch, HeadSize size, bool paired) {
    Side side = {size};
    side.block = SCRATCH_ARRAY(scratch, StripChunk, size.chunks * BLOCK_STRIPS);
    side.by_query = SCRATCH_ARRAY(scratch, PanelChunk, size.chunks);
    side.by_column =
        SCRATCH_ARRAY(scratch, PanelChunk, size.panels * chunk_count(PANEL_COLUMNS, paired));
    side.products = SCRATCH_ARRAY(scratch, Patch, BLOCK_STRIPS);
    side.gradients = SCRATCH_ARRAY(scratch, Patch, size.panels * BLOCK_STRIPS);
    return side;
}

static void take_workspace(Task *task, Scratch *scratch) {
    HeadSize key = task->attention->key;
    HeadSize value = task->attention->value;
    bool paired = task->attention->paired;
    int64_t block_chunks = chunk_count(BLOCK_KEYS, paired);
    task->key = take_side(scratch, key, paired);
    task->value = take_side(scratch, value, paired);
    task->key_columns = SCRATCH_ARRAY(scratch, PanelChunk, key.panels * block_chunks);
    task->gathered = SCRATCH_ARRAY(scratch, float, max64(key.size, value.size) * PANEL_COLUMNS);
    task->weights = SCRATCH_ARRAY(scratch, StripChunk, block_chunks * PANEL_STRIPS);
    task->query_terms = SCRATCH_ARRAY(scratch, Patch, key.panels * PANEL_STRIPS);
}

static Backward take_scratch(const CpuEngine *engine, const AttentionCall *call, Scratch *scratch) {
    Backward backward = {attention_describe(engine, call)};
    Scratch measured = {.only_measures = true};
    take_workspace(&(Task){.attention = &backward.attention}, &measured);
    backward.workspace_bytes = measured.used;
    backward.workspaces = scratch_take(scratch, engine->threads, backward.workspace_bytes);
    int64_t queries = call->query_rows * call->heads;
    backward.means = SCRATCH_ARRAY(scratch, float, queries);
    backward.query_sums = SCRATCH_ARRAY(scratch, float, call->key_size *queries);
    backward.turns = SCRATCH_ARRAY(scratch, atomic_int, queries);
    return backward;
}

static Matrix block_rows(const Task *task, const Side *side, Rows rows) {
    return attention_key_row(task->attention, &task->group, rows, side->size.size,
                             task->block.first);
}

static void begin_side(const Task *task, const Side *side, Rows rows) {
    PackSource block = {block_rows(task, side, rows), task->block.end - task->block.first,
                        side->size.size, false, task->attention->paired};
    task->simd->pack_strips(side->block, &block);
    memset(side->gradients, 0, (size_t)side->size.panels * BLOCK_STRIPS * sizeof(Patch));
}

static void end_side(const Task *task, const Side *side, Rows gradient) {
    attention_store(task->attention, block_rows(task, side, gradient), side->gradients,
                    BLOCK_STRIPS, task->block.end - task->block.first, side->size.size, false);
}

// Packs the panel's `rows` both ways, and fills `side->products` for the keys `seen`.
static void multiply_side(const Task *task, const Side *side, const QueryPanel *panel, Rows rows,
                          KeyRange seen) {
    const Attention *attention = task->attention;
    bool paired = attention->paired;
    int64_t size = side->size.size;
    Matrix gathered = {(char *)task->gathered, size, attention->call->dtype};
    attention_gather(attention, panel, rows, size, gathered);
    task->simd->pack_panels(side->by_query,
                            &(PackSource){gathered, panel->count, size, false, paired});
    task->simd->pack_panels(side->by_column,
                            &(PackSource){gathered, size, panel->count, true, paired});
    PatchGrid grid = {
        .strips = side->block + (seen.first - task->block.first) / STRIP_ROWS * side->size.chunks,
        .rows = seen.end - seen.first,
        .chunks = side->size.chunks,
        .panels = side->by_query,
        .panel_count = 1,
        .sums = side->products,
        .upcoming = attention_query_rows(attention, &task->group, rows, size,
                                         max64(panel->first - PANEL_COLUMNS, 0), panel->first),
    };
    attention_multiply(attention, &grid);
}

// The panel's place in `turns`, and its first row in `query_sums`.
static int64_t panel_index(const Task *task, const QueryPanel *panel) {
    int64_t token =
        task->group.key_head * task->attention->call->query_rows + task->group.query_span.start;
    return token * task->attention->shared_heads + panel->first;
}

static Matrix panel_sums(const Task *task, const QueryPanel *panel) {
    int64_t size = task->key.size.size;
    return (Matrix){(char *)(task->backward->query_sums + panel_index(task, panel) * size), size,
                    DTYPE_F32};
}

// side->gradients += weights · side->by_column.
static void add_block_gradients(const Task *task, const Side *side, Patch *weights, int64_t queries,
                                KeyRange seen, Upcoming upcoming) {
    bool paired = task->attention->paired;
    int64_t keys = seen.end - seen.first;
    task->simd->pack_strips(
        task->weights, &(PackSource){matrix_of_patches(weights), keys, queries, false, paired});
    PatchGrid grid = {
        .strips = task->weights,
        .rows = keys,
        .chunks = chunk_count(queries, paired),
        .panels = side->by_column,
        .panel_count = side->size.panels,
        .panel_stride = chunk_count(queries, paired),
        .sums = side->gradients + (seen.first - task->block.first) / STRIP_ROWS,
        .sums_stride = BLOCK_STRIPS,
        .add = true,
        .upcoming = upcoming,
    };
    attention_multiply(task->attention, &grid);
}

// Leaves probabilities in the key side's products, and the scores' gradients in the value side's.
static void differentiate_softmax(const Task *task, const QueryPanel *panel, KeyRange seen) {
    const Attention *attention = task->attention;
    const AttentionCall *call = attention->call;
    float log_sum_exp[PANEL_COLUMNS] = {0};
    float means[PANEL_COLUMNS] = {0};
    for (int64_t query = 0; query < panel->count; query++) {
        int64_t index = panel->rows[query] * call->heads + panel->heads[query];
        log_sum_exp[query] = call->log_sum_exp[index];
        means[query] = task->backward->means[index];
    }
    ScoreBlock block = {
        .scores = task->key.products,
        .first_key = seen.first,
        .keys = seen.end - seen.first,
        .queries = panel->count,
        .first_visible = panel->first_visible,
        .visible_count = panel->visible_count,
        .scale = call->options.scale,
    };
    task->simd->softmax_backward(&block, log_sum_exp, means, task->value.products);
}

// Adds to the block's gradients, and fills `query_terms`.
static void differentiate_panel(const Task *task, const QueryPanel *panel) {
    const Attention *attention = task->attention;
    KeyRange seen = attention_clip_keys(panel->keys, task->block);
    if (seen.first >= seen.end) {
        memset(task->query_terms, 0, (size_t)attention->key.panels * PANEL_STRIPS * sizeof(Patch));
        return;
    }
    multiply_side(task, &task->key, panel, attention->call->query, seen);
    multiply_side(task, &task->value, panel, attention->call->output_gradient, seen);
    differentiate_softmax(task, panel, seen);
    int64_t size = attention->key.size;
    Upcoming sums = {panel_sums(task, panel), panel->count, size};
    Upcoming result = {0};
    if (panel->keys.end <= task->block.end) {
        result = attention_query_rows(attention, &task->group, attention->call->query_gradient,
                                      size, panel->first, panel->first + panel->count);
    }
    add_block_gradients(task, &task->value, task->key.products, panel->count, seen, result);
    add_block_gradients(task, &task->key, task->value.products, panel->count, seen, sums);
    WeightedSum terms = {
        .weights = task->value.products,
        .queries = panel->count,
        .seen = seen,
        .block = task->block,
        .panels = task->key_columns,
        .size = attention->key,
        .strips = task->weights,
        .sums = task->query_terms,
    };
    attention_weigh(attention, &terms);
}

// The block whose turn is last also writes the result.
static void add_query_terms(const Task *task, const QueryPanel *panel, int turn, bool is_last) {
    const Attention *attention = task->attention;
    const AttentionCall *call = attention->call;
    int64_t size = call->key_size;
    Matrix sums = panel_sums(task, panel);
    atomic_int *turns = &task->backward->turns[panel_index(task, panel)];
    while (atomic_load_explicit(turns, memory_order_acquire) != turn) {
        sched_yield();
    }
    attention_store(attention, sums, task->query_terms, PANEL_STRIPS, panel->count, size, turn > 0);
    atomic_store_explicit(turns, turn + 1, memory_order_release);
    if (is_last) {
        attention_spread(attention, panel, call->query_gradient, size, sums, 0, size);
    }
}

// Goes from the last panel to the first, because under a causal mask all blocks have the last in
// common, and so follow one another closely. A panel that sees no key falls to block 0.
static void walk_queries(const Task *task) {
    const AttentionGroup *group = &task->group;
    int64_t block = task->block.first / BLOCK_KEYS;
    for (int64_t first = round_up(group->queries, PANEL_COLUMNS) - PANEL_COLUMNS; first >= 0;
         first -= PANEL_COLUMNS) {
        int64_t end = min64(first + PANEL_COLUMNS, group->queries);
        KeyRange keys = attention_visible_keys(task->attention, group, first, end);
        int64_t first_block = keys.first / BLOCK_KEYS;
        int64_t last_block = max64(keys.end - 1, 0) / BLOCK_KEYS;
        if (first_block <= block && block <= last_block) {
            QueryPanel panel;
            attention_panel(task->attention, group, first, &panel);
            differentiate_panel(task, &panel);
            add_query_terms(task, &panel, (int)(block - first_block), block == last_block);
        }
    }
}

static void differentiate_block(void *context, int64_t index, int thread) {
    const Backward *backward = context;
    const Attention *attention = &backward->attention;
    const AttentionCall *call = attention->call;
    AttentionGroup group = attention_group(attention, index % attention->groups);
    int64_t first_key = index / attention->groups * BLOCK_KEYS;
    int64_t keys = min64(group.key_span.length - first_key, BLOCK_KEYS);
    if (first_key > 0 && keys <= 0) {
        return;
    }
    Task task = {
        backward, attention, attention->engine->simd, group, {first_key, first_key + keys}};
    take_workspace(&task, &(Scratch){backward->workspaces, thread * backward->workspace_bytes});
    begin_side(&task, &task.key, call->key);
    begin_side(&task, &task.value, call->value);
    PackSource columns = {block_rows(&task, &task.key, call->key), call->key_size, keys, true,
                          attention->paired};
    task.simd->pack_panels(task.key_columns, &columns);
    walk_queries(&task);
    end_side(&task, &task.key, call->key_gradient);
    end_side(&task, &task.value, call->value_gradient);
}

static void prepare_rows(void *context, int64_t task, int thread) {
    (void)thread;
    const Backward *backward = context;
    const AttentionCall *call = backward->attention.call;
    int64_t end = min64((task + 1) * PREPARED_ROWS, call->query_rows);
    for (int64_t row = task * PREPARED_ROWS; row < end; row++) {
        Matrix outputs = matrix_at(matrix_of_rows(call->output, call->dtype), row, 0);
        Matrix gradients = matrix_at(matrix_of_rows(call->output_gradient, call->dtype), row, 0);
        outputs.stride = call->value_size; // a row for each head
        gradients.stride = call->value_size;
        backward->attention.engine->simd->inner_products(
            backward->means + row * call->heads, outputs, gradients, call->heads, call->value_size);
        for (int64_t head = 0; head < call->heads; head++) {
            atomic_init(&backward->turns[row * call->heads + head], 0);
        }
    }
}

static void clear_rows(const AttentionCall *call, Rows rows, int64_t size) {
    matrix_clear(matrix_of_rows(rows, call->dtype), call->key_rows, call->key_heads * size);
}

int64_t cpu_attention_backward_scratch_bytes(const CpuEngine *engine, const AttentionCall *call) {
    Scratch measured = {.only_measures = true};
    take_scratch(engine, call, &measured);
    return measured.used;
}

void cpu_attention_backward(const CpuEngine *engine, const AttentionCall *call, void *scratch) {
    Backward backward = take_scratch(engine, call, &(Scratch){scratch});
    attention_survey(&backward.attention);
    cpu_engine_run(engine, divide_up(call->query_rows, PREPARED_ROWS), prepare_rows, &backward);
    if (!call->same_spans) {
        // Key spans may leave rows out.
        clear_rows(call, call->key_gradient, call->key_size);
        clear_rows(call, call->value_gradient, call->value_size);
    }
    int64_t blocks = max64(divide_up(backward.attention.most_keys, BLOCK_KEYS), 1);
    cpu_engine_run_products(engine, blocks * backward.attention.groups, differentiate_block,
                            &backward);
}
