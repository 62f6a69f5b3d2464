// The figures here follow device/cuda, and a test holds them to it.
#include "device/paper_gpu.h"

#include <math.h>

#include "base/integer.h"
#include "base/memory.h"
#include "device/datasheet.h"
#include "device/listed_plan.h"

enum {
    H100_PROCESSORS = 132,
    MATMUL_SCRATCH = 32 << 20,
    SCATTER_ROWS_IN_A_SUM = 32,
    ATTENTION_SCRATCH = 2 << 20,
    ATTENTION_SCRATCH_PER_SEQUENCE = 5 << 10,
    ATTENTION_TILE = 128,
    MOST_SCORE_BYTES = 512 << 20,
    CAUSAL_KEY_SIZE = 192,
    CAUSAL_BAND_ROWS = 256,
};

// For each row: two statistics for each head, the query's gradient in fp32, each head's share of
// the key's and the value's, and copies of the gradients that lie otherwise than their tensors.
static int64_t attention_backward_scratch(const AttentionCall *call, bool deterministic) {
    int64_t group = call->heads / call->key_heads;
    int64_t wide = 2 * call->heads + (deterministic ? 0 : call->query.stride);
    int64_t narrow = group * (call->key.stride + call->value.stride);
    const Rows tensors[] = {call->query, call->key, call->value, call->output};
    const Rows gradients[] = {call->query_gradient, call->key_gradient, call->value_gradient,
                              call->output_gradient};
    for (int index = 0; index < COUNT_OF(tensors); index++) {
        narrow += gradients[index].stride != tensors[index].stride ? tensors[index].stride : 0;
    }
    double longest = (double)round_up(call->longest, ATTENTION_TILE);
    double scores =
        deterministic ? 2 * longest * longest * (double)(call->sequences * call->heads) : 0;
    return call->query_rows * (4 * wide + 2 * narrow) + (int64_t)fmin(scores, MOST_SCORE_BYTES);
}

static int64_t attention_scratch(const CoarseCall *call, bool deterministic) {
    const AttentionCall *attention = &call->attention;
    int64_t bytes = ATTENTION_SCRATCH + attention->sequences * ATTENTION_SCRATCH_PER_SEQUENCE;
    if (call->kind == COARSE_ATTENTION || attention->dtype != DTYPE_BF16) {
        return bytes + 4 * attention->query_rows * attention->heads;
    }
    return bytes + attention_backward_scratch(attention, deterministic);
}

// Hopper's kernels for DeepSeek-V3's heads count rows in whole bands. For each row: its sequence,
// and in the backward pass each head's two statistics and query's gradient in fp32.
static int64_t causal_scratch(const CoarseCall *call, bool deterministic) {
    const AttentionCall *attention = &call->attention;
    if (deterministic || attention->dtype != DTYPE_BF16 || attention->key_size != CAUSAL_KEY_SIZE) {
        return 0;
    }
    int64_t floats = call->kind == COARSE_ATTENTION ? 0 : attention->heads * (2 + CAUSAL_KEY_SIZE);
    int64_t row_bytes = (int64_t)sizeof(Span) + 4 * floats;
    return round_up(attention->query_rows, CAUSAL_BAND_ROWS) * row_bytes + 1024;
}

static int64_t matmul_scratch(const MatmulCall *call) {
    int64_t decoded = 2 * (call->m + call->n) * call->k + 1024;
    return MATMUL_SCRATCH + (dtype_is_code(call->dtype) ? decoded : 0);
}

static int64_t grouped_scratch(const Device *device, const GroupedMatmulCall *call) {
    const MatmulCall *product = &call->product;
    if (!dtype_is_code(product->dtype)) {
        return 0;
    }
    int64_t matrices = call->grouping == GROUPS_OF_SUMS ? 1 : call->groups;
    int64_t decoded = 2 * (product->m + matrices * product->n) * product->k;
    return device_multiplies_grouped_codes(device, product) ? 0 : decoded + 1024;
}

static int64_t scatter_scratch(const ScatterCall *call) {
    int64_t sums = call->rows / SCATTER_ROWS_IN_A_SUM * call->columns;
    return 4 * (2 * call->rows + sums) + 1024;
}

static int64_t scratch_bytes(Device *device, const CoarseCall *call) {
    bool deterministic = ((PaperGpu *)device)->deterministic;
    if (listed_takes(call)) {
        bool has_hopper = device->own_matmul != NULL;
        return listed_scratch_bytes(call, has_hopper, deterministic);
    }
    switch (call->kind) {
    case COARSE_MATMUL:
        return matmul_scratch(&call->matmul);
    case COARSE_GROUPED_MATMUL:
        return grouped_scratch(device, &call->grouped);
    case COARSE_BATCHED_MATMUL:
        return MATMUL_SCRATCH;
    case COARSE_SCATTER:
        return scatter_scratch(&call->scatter);
    case COARSE_ATTENTION:
    case COARSE_ATTENTION_BACKWARD:
        return max64(attention_scratch(call, deterministic), causal_scratch(call, deterministic));
    default:
        return 0;
    }
}

static const DeviceOps PAPER_OPS = {.scratch_bytes = scratch_bytes};

Device *paper_gpu(PaperGpu *paper, const Device *card, bool deterministic) {
    *paper = (PaperGpu){
        .device = {.kind = DEVICE_CUDA, .name = REFERENCE_CARD, .processors = H100_PROCESSORS},
        .own_matmul = {.block_rows = 32, .block_columns = 64},
        .deterministic = deterministic,
    };
    paper->device.multiplies_fp8 = true;
    paper->device.multiplies_fp8_blocks = true;
    paper->device.own_matmul = &paper->own_matmul;
    paper->device = card != NULL ? *card : paper->device;
    paper->device.ops = &PAPER_OPS;
    return &paper->device;
}
