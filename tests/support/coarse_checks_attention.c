#include <math.h>

#include "base/integer.h"
#include "base/memory.h"
#include "support/coarse_trial.h"

// Each result is a weighted sum, and may be off by this many roundoffs of its terms' magnitudes.
// In fp32, a weight inherits the absolute error of its score, a sum of products that add up to
// about 10 in magnitude. In bf16, matrix units take the weights rounded: once in the forward call,
// while the backward call may round a probability, a score's gradient and one head's share.
#define F32_ROUNDOFFS 32
#define BF16_FORWARD_ROUNDOFFS 1
#define BF16_BACKWARD_ROUNDOFFS 3

enum {
    MAX_SEQUENCES = 8
};

typedef struct {
    const char *name;
    struct {
        int64_t query, key;
    } heads;
    struct {
        int64_t key, value;
    } sizes;
    int32_t lengths[MAX_SEQUENCES];     // of the query spans, up to the first 0
    int32_t key_lengths[MAX_SEQUENCES]; // all 0 for the same spans
    bool is_dense;                      // the lengths are equal, and stay so in the replay
    bool non_causal;
    int32_t window;
    int32_t page_size;
    Placement placement;
    Placement gradient_placement;
    int32_t value_gap;   // for values and their gradients, which are slices of wider rows
    int32_t score_shift; // is added to every score, which a softmax must not mind
    bool is_latent;      // a value is the start of its key
} AttentionCase;

// Cases with a page table come last, because the backward call takes none.
static const AttentionCase CASES[] = {
    {"plain", {2, 2}, {64, 64}, {70, 33, 1, 130}},
    {"merged_values", {4, 2}, {128, 128}, {150, 1, 64, 37, 5}, .value_gap = 768},
    {"full_bucket", {4, 2}, {128, 128}, {32, 32, 32, 32}},
    {"dense", {4, 2}, {128, 128}, {256, 256}, .is_dense = true, .value_gap = 768},
    {"dense_strided", {2, 2}, {64, 64}, {128, 128, 128}, .is_dense = true, .placement = {8, 24}},
    {"dense_narrower_values", {3, 1}, {192, 128}, {128}, .is_dense = true},
    {"dense_both_ways", {2, 2}, {128, 128}, {256, 256}, .is_dense = true, .non_causal = true},
    {"ragged_both_ways", {2, 2}, {128, 128}, {150, 1, 37}, .non_causal = true},
    {"grouped_both_ways", {4, 2}, {64, 64}, {70, 130}, .non_causal = true, .score_shift = -128},
    {"strided", {3, 1}, {64, 64}, {40, 77}, .placement = {8, 24}, .gradient_placement = {8, 24}},
    {"wider_inputs", {4, 2}, {128, 128}, {45, 66}, .placement = {64, 128}},
    {"wider_gradients", {2, 2}, {64, 64}, {45, 66}, .gradient_placement = {16, 40}},
    {"unaligned", {2, 1}, {64, 64}, {35, 20}, .placement = {1, 3}, .gradient_placement = {3, 1}},
    {"unaligned_gradients", {2, 2}, {64, 64}, {35, 20}, .gradient_placement = {1, 1}},
    {"narrower_values", {2, 1}, {192, 128}, {50, 21}},
    {"v3_ragged", {2, 2}, {192, 128}, {70, 1, 200, 33, 5}, .value_gap = 256},
    {"v3_long", {1, 1}, {192, 128}, {700, 100}},
    {"v3_odd_bands", {2, 2}, {192, 128}, {30, 250, 130, 90, 20}},
    {"v3_dense", {2, 2}, {192, 128}, {256}, .is_dense = true},
    {"v3_strided", {3, 3}, {192, 128}, {9, 40}, .placement = {8, 24}},
    {"v3_wider_gradients", {2, 2}, {192, 128}, {9, 40}, .gradient_placement = {16, 8}},
    {"v3_low_scores", {1, 1}, {192, 128}, {37, 100}, .score_shift = -128},
    {"v3_no_sequences", {2, 2}, {192, 128}, {0}},
    {"wider_values", {2, 2}, {24, 40}, {19, 48}},
    {"small_heads", {4, 2}, {16, 16}, {23, 9, 140}},
    {"large_group", {7, 1}, {64, 64}, {23, 60}},
    {"uneven_heads", {7, 1}, {72, 72}, {23, 60}},
    {"odd_heads", {6, 2}, {7, 5}, {13, 1, 1, 67, 2}},
    {"largest_heads", {2, 1}, {256, 256}, {41, 18}},
    {"single_tokens", {4, 2}, {128, 128}, {1, 1, 1, 1, 1, 1, 1}},
    {"long", {1, 1}, {64, 64}, {530}},
    {"low_scores", {2, 1}, {64, 64}, {37, 70, 9}, .score_shift = -128},
    {"high_scores", {2, 2}, {64, 64}, {37, 70, 9}, .score_shift = 128},
    {"no_sequences", {2, 2}, {64, 64}, {0}},
    {"window", {2, 1}, {32, 32}, {150, 7, 40}, .window = 19},
    {"long_window", {3, 1}, {16, 72}, {420, 129}, .window = 70},
    {"window_of_one", {1, 1}, {16, 16}, {40}, .window = 1},
    {"non_causal", {2, 1}, {32, 48}, {70, 1, 35}, .non_causal = true},
    {"non_causal_window", {2, 2}, {16, 16}, {90, 12}, {100, 30}, .non_causal = true, .window = 25},
    {"longer_keys", {4, 2}, {64, 64}, {20, 1, 45}, {90, 33, 45}},
    {"longer_keys_window", {2, 1}, {32, 32}, {40, 3}, {170, 80}, .window = 50},
    {"shorter_keys", {2, 1}, {32, 32}, {50, 9, 6}, {20, 0, 6}},
    {"cross", {2, 2}, {40, 24}, {33, 5, 60}, {7, 0, 100}, .non_causal = true},
    {"paged_prefill", {4, 2}, {64, 64}, {130, 9}, {130, 75}, .page_size = 16},
    {"paged_decode", {4, 2}, {128, 128}, {1, 1, 1, 1, 1}, {300, 1, 16, 17, 95}, .page_size = 16},
    {"paged_mixed", {7, 1}, {128, 128}, {1, 140, 3, 15, 16}, {70, 150, 3, 40, 90}, .page_size = 16},
    {"paged_many_heads", {42, 6}, {64, 64}, {1, 4, 1, 2}, {200, 4, 33, 65}, .page_size = 16},
    {"paged_few_heads", {2, 1}, {128, 128}, {1, 3}, {290, 70}, .page_size = 16},
    {"paged_large_heads", {2, 1}, {256, 256}, {1, 2}, {50, 130}, .page_size = 16},
    {"paged_window", {3, 1}, {20, 12}, {1, 2, 1}, {61, 9, 30}, .window = 22, .page_size = 5},
    {"paged_latent", {128, 1}, {576, 512}, {1, 1}, {70, 3}, .page_size = 16, .is_latent = true},
    {"paged_latent_prefill",
     {1, 1},
     {320, 64},
     {3, 66},
     {40, 70},
     .window = 66,
     .page_size = 5,
     .is_latent = true},
    {"paged_wide_keys", {2, 1}, {320, 64}, {1, 2}, {70, 9}, .page_size = 16},
};

typedef struct {
    const AttentionCase *spec;
    bool backward;
    Operand *query;
    Operand *key;
    Operand *value;
    Operand *output;
    Operand *log_sum_exp;
    Operand *output_gradient;
    Operand *query_gradient;
    Operand *key_gradient;
    Operand *value_gradient;
    Operand *query_spans;
    Operand *key_spans;
    Operand *pages;
    double *weights; // one query's, for each key
} Attention;

// One head of one query row, and the keys that it sees, counted from their span's start.
typedef struct {
    int64_t row;
    int64_t head;
    int64_t key_head;
    int64_t key_start;
    int64_t first;
    int64_t end;
} Query;

static const char *case_name(int64_t index) {
    return CASES[index].name;
}

static int64_t count_sequences(const AttentionCase *spec) {
    int64_t count = 0;
    while (count < MAX_SEQUENCES && spec->lengths[count] > 0) {
        count++;
    }
    return count;
}

static int64_t key_length(const AttentionCase *spec, int64_t sequence) {
    return spec->key_lengths[0] == 0 ? spec->lengths[sequence] : spec->key_lengths[sequence];
}

// DeepSeek-V3's own forward kernel is taken only where sequences may be long.
static int64_t least_longest(const AttentionCase *spec) {
    if (spec->is_dense) {
        return 0;
    }
    return spec->sizes.key == 192 && spec->heads.query == spec->heads.key ? 4096 : 256;
}

static AttentionCall describe_call(const Trial *trial, const AttentionCase *spec) {
    AttentionCall call = {
        .same_spans = spec->key_lengths[0] == 0,
        .sequences = count_sequences(spec),
        .is_dense = spec->is_dense,
        .longest = least_longest(spec),
        .heads = spec->heads.query,
        .key_heads = spec->heads.key,
        .key_size = spec->sizes.key,
        .value_size = spec->sizes.value,
        .options = {1 / sqrtf(spec->sizes.key), spec->window, spec->page_size, !spec->non_causal},
        .dtype = trial->dtype,
    };
    for (int64_t i = 0; i < call.sequences; i++) {
        call.query_rows += spec->lengths[i];
        call.key_rows += round_up(key_length(spec, i), max64(spec->page_size, 1));
        call.longest = max64(call.longest, max64(spec->lengths[i], key_length(spec, i)));
    }
    if (trial->padded && !spec->is_dense) {
        call.sequences = max64(4, power_of_two_above(call.sequences));
        call.query_rows = round_up(max64(call.query_rows, 1), 128);
        call.key_rows = round_up(max64(call.key_rows, 1), spec->page_size ? spec->page_size : 128);
    }
    return call;
}

static Operand *add_rows(Trial *trial, const char *name, int64_t rows, int64_t columns,
                         Placement placement, Rows *in_call) {
    Operand *operand = trial_operand(trial, name, trial->dtype, rows, columns, placement);
    *in_call = operand->device;
    return operand;
}

static void add_gradients(Trial *trial, Attention *self) {
    AttentionCall *call = &trial->call.attention;
    Placement placement = self->spec->gradient_placement;
    self->output_gradient = add_rows(trial, "output_gradient", call->query_rows,
                                     self->output->columns, placement, &call->output_gradient);
    self->query_gradient = add_rows(trial, "query_gradient", call->query_rows, self->query->columns,
                                    placement, &call->query_gradient);
    self->key_gradient = add_rows(trial, "key_gradient", call->key_rows, self->key->columns,
                                  placement, &call->key_gradient);
    placement.gap += self->spec->value_gap;
    self->value_gradient = add_rows(trial, "value_gradient", call->key_rows, self->value->columns,
                                    placement, &call->value_gradient);
}

static void add_tables(Trial *trial, Attention *self) {
    AttentionCall *call = &trial->call.attention;
    Placement dense = {0};
    self->query_spans = trial_operand(trial, "query_spans", DTYPE_I32, call->sequences, 2, dense);
    self->key_spans = call->same_spans
                          ? self->query_spans
                          : trial_operand(trial, "key_spans", DTYPE_I32, call->sequences, 2, dense);
    call->query_spans = self->query_spans->device.data;
    call->key_spans = self->key_spans->device.data;
    if (call->options.page_size > 0) {
        int64_t pages = call->key_rows / call->options.page_size;
        self->pages = trial_operand(trial, "pages", DTYPE_I32, pages, 1, dense);
        call->pages = self->pages->device.data;
    }
}

static void *create(Trial *trial, int64_t index) {
    const AttentionCase *spec = &CASES[index];
    AttentionCall *call = &trial->call.attention;
    *call = describe_call(trial, spec);
    Attention *self = ARENA_NEW(&trial->arena, Attention);
    self->spec = spec;
    self->backward = trial->call.kind == COARSE_ATTENTION_BACKWARD;
    self->weights = ARENA_ARRAY(&trial->arena, double, call->longest);
    Placement placement = spec->placement;
    self->query = add_rows(trial, "query", call->query_rows, call->heads * call->key_size,
                           placement, &call->query);
    self->key = add_rows(trial, "key", call->key_rows, call->key_heads * call->key_size, placement,
                         &call->key);
    self->output = add_rows(trial, "output", call->query_rows, call->heads * call->value_size,
                            placement, &call->output);
    placement.gap += spec->value_gap;
    self->value = add_rows(trial, "value", call->key_rows, call->key_heads * call->value_size,
                           placement, &call->value);
    if (spec->is_latent) {
        call->value = call->key;
    }
    self->log_sum_exp = trial_operand(trial, "log_sum_exp", DTYPE_F32, call->query_rows,
                                      call->heads, (Placement){0});
    call->log_sum_exp = self->log_sum_exp->device.data;
    add_tables(trial, self);
    if (self->backward) {
        add_gradients(trial, self);
    }
    return self;
}

static int64_t stored_row(const Attention *self, int64_t row) {
    int64_t size = self->spec->page_size;
    return self->pages ? (int64_t)self->pages->values[row / size] * size + row % size : row;
}

static Span span_at(const Operand *spans, int64_t sequence) {
    return (Span){(int32_t)spans->values[2 * sequence], (int32_t)spans->values[2 * sequence + 1]};
}

// The replay has one sequence fewer, and the rest shorter and in reverse order.
static void fill_spans(Attention *self, int round, int64_t *query_rows, int64_t *key_rows) {
    const AttentionCase *spec = self->spec;
    int64_t count = count_sequences(spec);
    for (int64_t i = 0; i < (round == 1 && count > 1 ? count - 1 : count); i++) {
        int64_t source = round == 0 ? i : count - 1 - i;
        int64_t queries = spec->lengths[source] - round * spec->lengths[source] / 4;
        int64_t keys = key_length(spec, source) - round * key_length(spec, source) / 4;
        self->query_spans->values[2 * i] = *query_rows;
        self->query_spans->values[2 * i + 1] = queries;
        self->key_spans->values[2 * i] = *key_rows;
        self->key_spans->values[2 * i + 1] = keys;
        *query_rows += queries;
        *key_rows += round_up(keys, max64(spec->page_size, 1));
    }
}

// Leaves NaN in the stored rows that no span reaches.
static void fill_cache(Trial *trial, Attention *self, Operand *cache) {
    operand_poison(cache);
    for (int64_t i = 0; i < self->key_spans->rows; i++) {
        Span span = span_at(self->key_spans, i);
        for (int64_t row = span.start; row < span.start + span.length; row++) {
            Operand one_row = *cache;
            one_row.values = operand_row(cache, cache->values, stored_row(self, row));
            trial_randomize(trial, &one_row, 1);
        }
    }
}

static void copy_keys_to_values(Attention *self) {
    for (int64_t row = 0; row < self->key->rows; row++) {
        memcpy(operand_row(self->value, self->value->values, row),
               operand_row(self->key, self->key->values, row),
               self->value->columns * sizeof(double));
    }
}

// A shift is one more term in each score, and its rounding errors grow with it.
static double f32_slack(const AttentionCase *spec) {
    return F32_ROUNDOFFS * ROUNDOFF_F32 * (1 + fabs((double)spec->score_shift) / 2);
}

static void expect_forward(const AttentionCall *call, Attention *self, Query query) {
    const double *q = operand_head(self->query, query.row, query.head, call->key_size);
    double total = 0;
    for (int64_t j = query.first; j < query.end; j++) {
        int64_t row = stored_row(self, query.key_start + j);
        const double *k = operand_head(self->key, row, query.key_head, call->key_size);
        self->weights[j] = exp(call->options.scale * trial_dot(q, k, call->key_size, &(double){0}));
        total += self->weights[j];
    }
    double slack = f32_slack(self->spec);
    self->log_sum_exp->expected[query.row * call->heads + query.head] = log(total);
    self->log_sum_exp->slack[query.row * call->heads + query.head] = slack;
    slack += call->dtype == DTYPE_BF16 ? BF16_FORWARD_ROUNDOFFS * ROUNDOFF_BF16 : 0;
    for (int64_t j = query.first; j < query.end; j++) {
        int64_t row = stored_row(self, query.key_start + j);
        self->weights[j] /= total;
        operand_expect_more(self->output, query.row, query.head, call->value_size,
                            operand_head(self->value, row, query.key_head, call->value_size),
                            self->weights[j], self->weights[j] * slack);
    }
}

// Makes the forward call's expected results, rounded, into inputs of the backward call.
static void keep_forward(Operand *result, int64_t row, int64_t head, int64_t size) {
    int64_t start = row * result->columns + head * size;
    for (int64_t i = start; i < start + size; i++) {
        result->values[i] = dtype_round(result->dtype, result->expected[i]);
    }
}

static void expect_backward(const AttentionCall *call, Attention *self, Query query) {
    int64_t key_size = call->key_size;
    int64_t value_size = call->value_size;
    keep_forward(self->output, query.row, query.head, value_size);
    keep_forward(self->log_sum_exp, query.row, query.head, 1);
    const double *q = operand_head(self->query, query.row, query.head, key_size);
    const double *o = operand_head(self->output, query.row, query.head, value_size);
    const double *d_o = operand_head(self->output_gradient, query.row, query.head, value_size);
    double fine = f32_slack(self->spec);
    double coarse = call->dtype == DTYPE_BF16 ? BF16_BACKWARD_ROUNDOFFS * ROUNDOFF_BF16 : 0;
    double mean_magnitude = 0;
    double mean = trial_dot(d_o, o, value_size, &mean_magnitude);
    for (int64_t j = query.first; j < query.end; j++) {
        int64_t row = query.key_start + j;
        const double *k = operand_head(self->key, row, query.key_head, key_size);
        const double *v = operand_head(self->value, row, query.key_head, value_size);
        double p = self->weights[j];
        double magnitude = mean_magnitude;
        double d_score =
            p * call->options.scale * (trial_dot(d_o, v, value_size, &magnitude) - mean);
        double slack = coarse * fabs(d_score) + fine * p * call->options.scale * magnitude;
        operand_expect_more(self->query_gradient, query.row, query.head, key_size, k, d_score,
                            slack);
        operand_expect_more(self->key_gradient, row, query.key_head, key_size, q, d_score, slack);
        operand_expect_more(self->value_gradient, row, query.key_head, value_size, d_o, p,
                            p * (coarse + fine));
    }
}

static void expect_sequence(const AttentionCall *call, Attention *self, Span queries, Span keys) {
    for (int64_t i = 0; i < queries.length; i++) {
        int64_t position = keys.length - queries.length + i;
        Query query = {
            .row = queries.start + i,
            .key_start = keys.start,
            .first = call->options.window > 0 ? max64(0, position - call->options.window + 1) : 0,
            .end = call->options.causal ? position + 1 : keys.length,
        };
        for (query.head = 0; query.head < call->heads; query.head++) {
            query.key_head = query.head / (call->heads / call->key_heads);
            expect_forward(call, self, query);
            if (self->backward) {
                expect_backward(call, self, query);
            }
        }
    }
}

static void set_first_of_each_head(Operand *operand, int64_t rows, int64_t size, double value) {
    for (int64_t i = 0; i < rows * operand->columns; i += size) {
        operand->values[i] = dtype_round(operand->dtype, value);
    }
}

static void fill(Trial *trial, void *state, int round) {
    const AttentionCall *call = &trial->call.attention;
    Attention *self = state;
    int64_t query_rows = 0;
    int64_t key_rows = 0;
    fill_spans(self, self->spec->is_dense ? 0 : round, &query_rows, &key_rows);
    trial_randomize(trial, self->query, query_rows);
    if (self->pages != NULL) {
        trial_permute(trial, self->pages);
        fill_cache(trial, self, self->key);
        fill_cache(trial, self, self->value);
    } else {
        trial_randomize(trial, self->key, key_rows);
        trial_randomize(trial, self->value, key_rows);
    }
    if (self->spec->is_latent) {
        copy_keys_to_values(self);
    }
    if (self->spec->score_shift != 0) {
        set_first_of_each_head(self->query, query_rows, call->key_size, self->spec->score_shift);
        set_first_of_each_head(self->key, key_rows, call->key_size, 1 / call->options.scale);
    }
    if (self->backward) {
        trial_randomize(trial, self->output_gradient, query_rows);
        operand_mark_result(self->query_gradient);
        operand_mark_result(self->key_gradient);
        operand_mark_result(self->value_gradient);
    } else {
        operand_mark_result(self->output);
        operand_mark_result(self->log_sum_exp);
    }
    for (int64_t i = 0; i < call->sequences; i++) {
        expect_sequence(call, self, span_at(self->query_spans, i), span_at(self->key_spans, i));
    }
}

TrialFamily attention_trials(void) {
    return (TrialFamily){"attention", COARSE_ATTENTION, COUNT_OF(CASES), case_name, create, fill};
}

TrialFamily attention_backward_trials(void) {
    int64_t count = COUNT_OF(CASES);
    while (CASES[count - 1].page_size > 0) {
        count--;
    }
    return (TrialFamily){
        "attention_backward", COARSE_ATTENTION_BACKWARD, count, case_name, create, fill};
}
