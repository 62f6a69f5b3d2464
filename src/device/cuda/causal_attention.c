#include "device/cuda/causal_attention.h"

#include <stdalign.h>

#include "base/integer.h"
#include "device/cuda/attention.h"
#include "device/cuda/tensor_map.h"

enum {
    BLOCK_ROWS = 2 * CAUSAL_TILE,
    BAND_ROWS = CAUSAL_CLUSTER * BLOCK_ROWS,
    PREPARE_BLOCKS = 128,
    SHORTEST_FORWARD = 4096, // on sequences of 1,000, cuDNN's forward pass takes 0.6 of the time
};

// The twin of causal::Problem.
typedef struct {
    alignas(128) CUtensorMap query;
    CUtensorMap key;
    CUtensorMap value;
    CUtensorMap output_gradient;
    CausalArguments arguments;
} Problem;

static bool lies_well(const CoarseCall *call) {
    const AttentionCall *attention = &call->attention;
    const Rows wide[] = {attention->query, attention->key, attention->query_gradient,
                         attention->key_gradient};
    const Rows narrow[] = {attention->value, attention->output, attention->value_gradient,
                           attention->output_gradient};
    int count = call->kind == COARSE_ATTENTION ? 2 : 4;
    bool well = true;
    for (int index = 0; index < count; index++) {
        well = well &&
               tensor_map_takes(wide[index], DTYPE_BF16, attention->heads * CAUSAL_KEY_SIZE) &&
               tensor_map_takes(narrow[index], DTYPE_BF16, attention->heads * CAUSAL_VALUE_SIZE);
    }
    return well;
}

static bool has_suitable_heads(const AttentionCall *call) {
    return call->key_size == CAUSAL_KEY_SIZE && call->value_size == CAUSAL_VALUE_SIZE &&
           call->heads == call->key_heads && call->options.scale > 0;
}

bool causal_attention_takes(const Gpu *gpu, const CoarseCall *call) {
    const AttentionCall *attention = &call->attention;
    if (call->kind == COARSE_ATTENTION && attention->longest < SHORTEST_FORWARD) {
        return false;
    }
    return gpu->capability == HOPPER_CAPABILITY && !gpu->options.deterministic &&
           cuda_attention_is_plain(attention) && attention->options.causal &&
           has_suitable_heads(attention) && lies_well(call);
}

static CausalArguments lay_out(const CoarseCall *call, ScratchCursor *scratch) {
    int64_t rows = round_up(call->attention.query_rows, BAND_ROWS);
    CausalArguments arguments = {cuda_attention_arguments(&call->attention)};
    arguments.tiles = (int32_t)(rows / CAUSAL_TILE);
    arguments.live_rows = scratch_take(scratch, dtype_size(DTYPE_I32));
    arguments.sequence_of = scratch_take(scratch, rows * (int64_t)sizeof(Span));
    if (call->kind == COARSE_ATTENTION_BACKWARD) {
        int64_t column_bytes = rows * call->attention.heads * dtype_size(DTYPE_F32);
        arguments.statistics = scratch_take(scratch, 2 * column_bytes);
        arguments.query_sums = scratch_take(scratch, CAUSAL_KEY_SIZE * column_bytes);
    }
    return arguments;
}

int64_t causal_attention_scratch_bytes(const CoarseCall *call) {
    ScratchCursor scratch = {0};
    lay_out(call, &scratch);
    return scratch.used;
}

void causal_attention_prepare(Gpu *gpu, const CoarseCall *call) {
    gpu_module(gpu, cuda_causal_module(call->kind));
}

// Some rows of a head. Each `width` columns of them are a layer, and so lie together when copied.
typedef struct {
    int32_t rows;
    int32_t width;
    int32_t layers;
} Box;

static void encode_map(Gpu *gpu, const AttentionCall *call, Rows rows, int64_t size, Box box,
                       CUtensorMap *map) {
    TensorLayout layout = {
        .matrix = rows,
        .dtype = DTYPE_BF16,
        .rows = call->query_rows,
        .columns = box.width,
        .box_rows = box.rows,
        .layers = call->heads * size / box.width,
        .layer_stride = box.width,
        .box_layers = box.layers,
        .is_narrow = box.width == CAUSAL_STRIP,
    };
    tensor_map_encode(gpu, &layout, map);
}

static void encode_forward_maps(Gpu *gpu, const AttentionCall *call, Problem *problem) {
    Box queries = {BLOCK_ROWS, CAUSAL_TILE, CAUSAL_KEY_SIZE / CAUSAL_TILE};
    Box keys = {CAUSAL_TILE, CAUSAL_TILE, 1};
    Box values = {CAUSAL_TILE, CAUSAL_TILE, CAUSAL_VALUE_SIZE / CAUSAL_TILE};
    encode_map(gpu, call, call->query, CAUSAL_KEY_SIZE, queries, &problem->query);
    encode_map(gpu, call, call->key, CAUSAL_KEY_SIZE, keys, &problem->key);
    encode_map(gpu, call, call->value, CAUSAL_VALUE_SIZE, values, &problem->value);
}

static void encode_backward_maps(Gpu *gpu, const AttentionCall *call, Problem *problem) {
    Box queries = {CAUSAL_TILE, CAUSAL_TILE, CAUSAL_KEY_SIZE / CAUSAL_TILE};
    Box keys = {BLOCK_ROWS, CAUSAL_STRIP, CAUSAL_KEY_SIZE / CAUSAL_STRIP};
    Box values = {BLOCK_ROWS, CAUSAL_TILE, CAUSAL_VALUE_SIZE / CAUSAL_TILE};
    Box gradients = {CAUSAL_TILE, CAUSAL_TILE, CAUSAL_VALUE_SIZE / CAUSAL_TILE};
    encode_map(gpu, call, call->query, CAUSAL_KEY_SIZE, queries, &problem->query);
    encode_map(gpu, call, call->key, CAUSAL_KEY_SIZE, keys, &problem->key);
    encode_map(gpu, call, call->value, CAUSAL_VALUE_SIZE, values, &problem->value);
    encode_map(gpu, call, call->output_gradient, CAUSAL_VALUE_SIZE, gradients,
               &problem->output_gradient);
}

void causal_attention_run(Gpu *gpu, const CoarseCall *call) {
    const AttentionCall *attention = &call->attention;
    Problem problem = {.arguments = lay_out(call, &(ScratchCursor){call->scratch})};
    CausalArguments *arguments = &problem.arguments;
    int64_t pairs = divide_up(attention->query_rows, 2L * BAND_ROWS);
    int64_t blocks = attention->heads * pairs * CAUSAL_CLUSTER;
    CUmodule module = gpu_module(gpu, cuda_causal_module(call->kind));
    gpu_launch(gpu, module, "causal_prepare", (GpuGrid){PREPARE_BLOCKS, PLAIN_THREADS}, arguments);
    if (call->kind == COARSE_ATTENTION) {
        encode_forward_maps(gpu, attention, &problem);
        gpu_launch(gpu, module, "causal_forward",
                   (GpuGrid){blocks, CAUSAL_FORWARD_THREADS, CAUSAL_SHARED_BYTES}, &problem);
        return;
    }
    GpuGrid tiles = {attention->heads * arguments->tiles, PLAIN_THREADS};
    encode_backward_maps(gpu, attention, &problem);
    gpu_launch(gpu, module, "causal_backward_start", tiles, arguments);
    gpu_launch(gpu, module, "causal_backward",
               (GpuGrid){blocks, CAUSAL_BACKWARD_THREADS, CAUSAL_SHARED_BYTES}, &problem);
    gpu_launch(gpu, module, "causal_backward_finish", tiles, arguments);
}
