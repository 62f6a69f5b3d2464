#include "device/cuda/attention.h"

#include "base/integer.h"

enum {
    FEWEST_TILED_QUERIES = 16,
    ROW_BUCKET = 128, // the runtime pads a count of rows to a multiple of this
};

bool cuda_attention_is_plain(const AttentionCall *call) {
    return call->dtype == DTYPE_BF16 && call->same_spans && call->options.window == 0 &&
           call->options.page_size == 0 && call->sequences > 0 && call->query_rows > 0 &&
           call->query_rows == call->key_rows;
}

AttentionArguments cuda_attention_arguments(const AttentionCall *call) {
    return (AttentionArguments){
        .query = call->query,
        .key = call->key,
        .value = call->value,
        .output = call->output,
        .output_gradient = call->output_gradient,
        .query_gradient = call->query_gradient,
        .key_gradient = call->key_gradient,
        .value_gradient = call->value_gradient,
        .log_sum_exp = call->log_sum_exp,
        .query_spans = call->query_spans,
        .key_spans = call->key_spans,
        .pages = call->pages,
        .sequences = (int32_t)call->sequences,
        .query_rows = (int32_t)call->query_rows,
        .key_rows = (int32_t)call->key_rows,
        .heads = (int32_t)call->heads,
        .key_heads = (int32_t)call->key_heads,
        .page_size = call->options.page_size,
        .nearest = call->options.causal ? 0 : INT32_MIN,
        .farthest = call->options.window > 0 ? call->options.window - 1 : INT32_MAX,
        .scale = call->options.scale,
    };
}

static CUmodule load_module(Gpu *gpu, CudaModule module) {
    if (max64(module.key_size, module.value_size) > LARGEST_TILED_HEAD) {
        error_record(&gpu->failure, ERROR_INPUT,
                     "attention heads of %ld elements are not supported on a GPU; the most is %d",
                     max64(module.key_size, module.value_size), LARGEST_TILED_HEAD);
    }
    return gpu_module(gpu, module);
}

static GpuGrid tiled_grid(const CudaModule *module, int64_t rows, int64_t heads) {
    return (GpuGrid){divide_up(rows, module->warps * WARP_ROWS) * heads, module->warps * WARP_LANES,
                     cuda_module_shared_bytes(module)};
}

// Whether there may be just one query in each sequence. Either kernel is right in any case.
static bool is_decoding(const AttentionCall *call) {
    return call->pages != NULL && call->query_rows <= round_up(call->sequences, ROW_BUCKET);
}

static void launch_decoding(Gpu *gpu, const CudaModule *module, AttentionArguments *arguments) {
    DecodeShape shape = cuda_module_decode_shape(module);
    int64_t query_heads = (int64_t)arguments->query_rows * arguments->heads;
    int64_t parts = divide_up(arguments->heads / arguments->key_heads, shape.heads);
    GpuGrid grid = {parts * arguments->key_heads * arguments->query_rows, DECODE_THREADS,
                    .starts_early = true};
    const char *name = "attention_decode";
    if (query_heads <= 2 * (int64_t)gpu->processors) {
        grid = (GpuGrid){query_heads, shape.wide_threads, .starts_early = true};
        name = "attention_decode_wide";
    }
    gpu_launch(gpu, gpu_module(gpu, *module), name, grid, arguments);
}

int64_t cuda_attention_scratch_bytes(const CoarseCall *call) {
    int64_t means = call->attention.query_rows * call->attention.heads;
    return call->kind == COARSE_ATTENTION ? 0 : means * dtype_size(DTYPE_F32);
}

void cuda_attention_prepare(Gpu *gpu, const CoarseCall *call) {
    load_module(gpu, cuda_attention_module(call, gpu->shared_limit));
}

void cuda_attention_run(Gpu *gpu, const CoarseCall *call) {
    const AttentionCall *attention = &call->attention;
    CudaModule module = cuda_attention_module(call, gpu->shared_limit);
    CUmodule code = load_module(gpu, module);
    AttentionArguments arguments = cuda_attention_arguments(attention);
    arguments.means = call->scratch;
    int64_t query_heads = attention->query_rows * attention->heads;
    GpuGrid queries = tiled_grid(&module, attention->query_rows, attention->heads);
    GpuGrid keys = tiled_grid(&module, attention->key_rows, attention->key_heads);
    if (call->kind == COARSE_ATTENTION_BACKWARD) {
        GpuGrid warps = {divide_up(query_heads, PLAIN_THREADS / WARP_LANES), PLAIN_THREADS};
        gpu_launch(gpu, code, "attention_means", warps, &arguments);
        gpu_launch(gpu, code, "attention_query_gradient", queries, &arguments);
        gpu_launch(gpu, code, "attention_key_gradient", keys, &arguments);
        gpu_launch(gpu, code, "attention_value_gradient", keys, &arguments);
    } else if (is_decoding(attention)) {
        launch_decoding(gpu, &module, &arguments);
    } else if (attention->pages != NULL) {
        // A tile would take the sequences that decode beside a prompt one after another.
        arguments.fewest_tiled = FEWEST_TILED_QUERIES;
        gpu_launch(gpu, code, "attention_forward", queries, &arguments);
        launch_decoding(gpu, &module, &arguments);
    } else {
        gpu_launch(gpu, code, "attention_forward", queries, &arguments);
    }
}
