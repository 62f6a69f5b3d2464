// Times causal attention with DeepSeek-V3's heads, as it trains.
#include <math.h>
#include <stdio.h>

#include "base/integer.h"
#include "base/memory.h"
#include "support/coarse_times.h"

enum {
    MOST_HEADS = 128,
    KEY_SIZE = 192,
    VALUE_SIZE = 128,
    GAP = 64, // between rows, so that they do not repeat with the numbers that fill them
};

enum {
    QUERY,
    KEY,
    VALUE,
    OUTPUT_GRADIENT,
    INPUTS,
    OUTPUT = INPUTS,
    QUERY_GRADIENT,
    KEY_GRADIENT,
    VALUE_GRADIENT,
    SMALL, // the spans, and the log-sum-exp
    REGIONS
};

typedef struct {
    int64_t heads;
    int64_t length; // of each sequence but the last, or 0 for just one
} Case;

static const Case CASES[] = {
    {MOST_HEADS, 0}, {MOST_HEADS, 4096}, {MOST_HEADS, 1000}, {MOST_HEADS, 200}, {16, 0}, {16, 1000},
};

typedef struct {
    Device *device;
    int64_t tokens;
    int64_t region_bytes;
    char *memory;
} Timer;

static char *region(const Timer *timer, int index) {
    return timer->memory + index * timer->region_bytes;
}

static AttentionCall describe(const Timer *timer, int64_t heads, int64_t length) {
    int64_t wide = heads * KEY_SIZE + GAP;
    int64_t narrow = heads * VALUE_SIZE + GAP;
    Span *spans = (Span *)region(timer, SMALL);
    return (AttentionCall){
        .query = {region(timer, QUERY), wide},
        .key = {region(timer, KEY), wide},
        .value = {region(timer, VALUE), narrow},
        .output = {region(timer, OUTPUT), narrow},
        .log_sum_exp = (float *)(spans + timer->tokens),
        .output_gradient = {region(timer, OUTPUT_GRADIENT), narrow},
        .query_gradient = {region(timer, QUERY_GRADIENT), wide},
        .key_gradient = {region(timer, KEY_GRADIENT), wide},
        .value_gradient = {region(timer, VALUE_GRADIENT), narrow},
        .query_spans = spans,
        .key_spans = spans,
        .same_spans = true,
        .is_dense = timer->tokens % length == 0,
        .sequences = divide_up(timer->tokens, length),
        .longest = length,
        .query_rows = timer->tokens,
        .key_rows = timer->tokens,
        .heads = heads,
        .key_heads = heads,
        .key_size = KEY_SIZE,
        .value_size = VALUE_SIZE,
        .options = {.scale = 1 / sqrtf(KEY_SIZE), .causal = true},
        .dtype = DTYPE_BF16,
    };
}

// Returns the number of pairs of a query and a key that it sees.
static int64_t upload_spans(const Timer *timer, const AttentionCall *call) {
    Span *spans = NEW_ARRAY(Span, call->sequences);
    int64_t pairs = 0;
    for (int64_t index = 0; index < call->sequences; index++) {
        int64_t start = index * call->longest;
        int64_t length = min64(call->longest, timer->tokens - start);
        spans[index] = (Span){(int32_t)start, (int32_t)length};
        pairs += length * (length + 1) / 2;
    }
    timer->device->ops->upload(timer->device, region(timer, SMALL), spans,
                               call->sequences * (int64_t)sizeof(Span));
    free(spans);
    return pairs;
}

static void time_call(Device *device, CoarseCall call, int64_t multiplications, Error *error) {
    call.scratch_bytes = device->ops->scratch_bytes(device, &call);
    call.scratch = device->ops->allocate(device, call.scratch_bytes, error);
    if (call.scratch != NULL) {
        double seconds = coarse_times_measure(device, &call, error);
        printf(" %9.3f %9.1f", 1e3 * seconds, 2e-12 * (double)multiplications / seconds);
        device->ops->release(device, call.scratch, call.scratch_bytes);
    }
}

// The backward call's rate counts the scores that it makes again.
static void time_case(const Timer *timer, Case spec, Error *error) {
    int64_t length = spec.length > 0 ? min64(spec.length, timer->tokens) : timer->tokens;
    AttentionCall call = describe(timer, spec.heads, length);
    int64_t scores = upload_spans(timer, &call) * spec.heads;
    printf("%9ld %9ld", spec.heads, length);
    time_call(timer->device, (CoarseCall){COARSE_ATTENTION, .attention = call},
              scores * (KEY_SIZE + VALUE_SIZE), error);
    time_call(timer->device, (CoarseCall){COARSE_ATTENTION_BACKWARD, .attention = call},
              scores * (3 * KEY_SIZE + 2 * VALUE_SIZE), error);
    printf("\n");
    fflush(stdout);
}

bool coarse_times_print_attention(Device *device, int64_t tokens, Error *error) {
    Timer timer = {device, tokens, tokens * (MOST_HEADS * KEY_SIZE + GAP) * dtype_size(DTYPE_BF16)};
    timer.memory = device->ops->allocate(device, REGIONS * timer.region_bytes, error);
    if (timer.memory == NULL) {
        return false;
    }
    for (int index = 0; index < INPUTS; index++) {
        coarse_times_fill(device, region(&timer, index), timer.region_bytes, DTYPE_BF16, index);
    }
    printf("%s: causal attention on %ld tokens, with heads of %d/%d\n", device->name, tokens,
           KEY_SIZE, VALUE_SIZE);
    printf("%9s %9s %9s %9s %9s %9s\n", "heads", "length", "ms", "TFLOP/s", "backward", "TFLOP/s");
    for (int64_t index = 0; index < COUNT_OF(CASES) && !error_failed(error); index++) {
        time_case(&timer, CASES[index], error);
    }
    device->ops->release(device, timer.memory, REGIONS * timer.region_bytes);
    return !error_failed(error);
}
