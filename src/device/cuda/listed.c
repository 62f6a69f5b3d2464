// Rows go through the kernels in chunks, whose weights fit in the scratch.
#include "device/cuda/listed.h"

#include "base/integer.h"
#include "base/memory.h"

enum {
    SMALLEST_NOTED_SIZE = 128, // below this, a model is a toy and its speed is of no interest
    LONGEST_SEGMENT = 32 * LISTED_TILE,
    SHORTEST_SEGMENT = 4 * LISTED_TILE,
    FEW_ROWS = 256,
};

typedef struct {
    Gpu *gpu;
    ListedShape shape;
    bool on_hopper;
    ListedArguments arguments;
} Job;

static void describe_attention(const ListedAttentionCall *call, ListedArguments *arguments) {
    arguments->entries = call->lists.entries;
    arguments->scale = call->scale;
    arguments->log_sum_exp = call->log_sum_exp;
    arguments->sinks = call->sinks;
    arguments->output = call->output;
    arguments->output_gradient = call->output_gradient;
    arguments->pulls = call->pulls;
    arguments->query_gradient = call->query_gradient;
    arguments->table_gradient = call->table_gradient;
}

static void describe_spans(const AttentionCall *call, ListedArguments *arguments) {
    arguments->values = call->value;
    arguments->pages = call->pages;
    arguments->page_size = call->options.page_size;
    arguments->scale = call->options.scale;
    arguments->log_sum_exp = call->log_sum_exp;
    arguments->output = call->output;
}

static void describe_scores(const ListedScoresCall *call, ListedArguments *arguments) {
    arguments->entries = call->lists.entries;
    arguments->coefficients = call->coefficients;
    arguments->is_softmax = call->is_softmax;
    arguments->scale = call->scale;
    arguments->scores = call->scores;
    arguments->scores_gradient = call->scores_gradient;
    arguments->query_gradient = call->query_gradient;
    arguments->table_gradient = call->table_gradient;
    arguments->coefficients_gradient = call->coefficients_gradient;
}

static void describe_search(const SearchCall *call, ListedArguments *arguments) {
    arguments->coefficients = call->coefficients;
    arguments->positions = call->positions;
    arguments->starts = call->starts;
    arguments->pages = call->pages;
    arguments->page_size = call->page_size;
    arguments->step = call->step;
    arguments->chosen = call->chosen;
    arguments->count = (int32_t)call->count;
}

static ListedArguments describe(const CoarseCall *call, const ListedShape *shape) {
    const Lookers *lookers = &shape->lookers;
    ListedArguments arguments = {
        .query = lookers->query,
        .table = lookers->table,
        .values = lookers->table,
        .live_rows = lookers->live_rows,
        .rows = (int32_t)lookers->rows,
        .table_rows = (int32_t)lookers->table_rows,
        .heads = (int32_t)lookers->heads,
        .size = (int32_t)lookers->size,
        .value_size = (int32_t)shape->value_size,
        .length = (int32_t)shape->length,
        .step = 1,
    };
    if (call->kind == COARSE_ATTENTION) {
        describe_spans(&call->attention, &arguments);
    } else if (call->kind == COARSE_SEARCH) {
        describe_search(&call->search, &arguments);
    } else if (call->kind == COARSE_LISTED_SCORES || call->kind == COARSE_LISTED_SCORES_BACKWARD) {
        describe_scores(&call->listed_scores, &arguments);
    } else {
        describe_attention(&call->listed_attention, &arguments);
    }
    return arguments;
}

static bool lies_well(const ListedArguments *call) {
    const Rows moved[] = {call->query, call->table, call->output, call->output_gradient,
                          call->query_gradient};
    bool well = call->values.data == call->table.data && call->values.stride == call->table.stride;
    for (int index = 0; index < COUNT_OF(moved); index++) {
        well = well && rows_are_aligned(moved[index], DTYPE_BF16);
    }
    return well;
}

static Job plan_job(Gpu *gpu, const CoarseCall *call) {
    Job job = {gpu, listed_shape(call)};
    job.arguments = describe(call, &job.shape);
    job.on_hopper = gpu->capability == HOPPER_CAPABILITY && listed_suits_hopper(&job.shape) &&
                    lies_well(&job.arguments);
    return job;
}

static void *take(ScratchCursor *cursor, int64_t bytes) {
    return bytes > 0 ? scratch_take(cursor, bytes) : NULL;
}

static void lay_out(Job *job, const CoarseCall *call) {
    ListedArguments *arguments = &job->arguments;
    ListedScratch sizes =
        listed_scratch(&job->shape, job->on_hopper, job->gpu->options.deterministic);
    int64_t rows = max64(listed_chunk_rows(&sizes, call->scratch_bytes), 1);
    if (rows < arguments->rows && rows > job->gpu->processors) {
        rows -= rows % job->gpu->processors; // whole waves
    }
    rows = min64(rows, arguments->rows);
    ScratchCursor cursor = {call->scratch};
    arguments->chunk_rows = (int32_t)rows;
    arguments->table_sums = take(&cursor, sizes.table_sums);
    arguments->partials = take(&cursor, sizes.partials);
    arguments->key_spans = take(&cursor, sizes.key_spans);
    arguments->weights = take(&cursor, rows * sizes.weights);
    arguments->shares = take(&cursor, rows * sizes.shares);
    arguments->places = take(&cursor, rows * sizes.places);
    if (sizes.table_sums > 0) {
        GPU_CALL(job->gpu, cuMemsetD8Async, (CUdeviceptr)arguments->table_sums, 0, sizes.table_sums,
                 job->gpu->stream);
    }
}

static CUmodule general_module(const Job *job) {
    return gpu_module(job->gpu, cuda_listed_module(job->shape.lookers.dtype));
}

static int64_t count_tiles(int64_t size) {
    return divide_up(size, LISTED_TILE);
}

// A block for each tile of a matrix that each row of the chunk has.
static void launch_tiles(Job *job, const char *name, int64_t height, int64_t width) {
    int64_t blocks = job->arguments.chunk_rows * count_tiles(height) * count_tiles(width);
    gpu_launch(job->gpu, general_module(job), name, (GpuGrid){blocks, LISTED_THREADS},
               &job->arguments);
}

static void launch_threads(Job *job, const char *name, int64_t threads) {
    GpuGrid grid = {divide_up(threads, PLAIN_THREADS), PLAIN_THREADS};
    gpu_launch(job->gpu, general_module(job), name, grid, &job->arguments);
}

static void launch_warp_for_each_head(Job *job, const char *name) {
    launch_threads(job, name, job->shape.lookers.heads * job->arguments.chunk_rows * WARP_LANES);
}

static void launch_hopper(Job *job, CudaModuleKind kind, int64_t blocks) {
    CudaModule module = cuda_hopper_listed_module(kind, &job->shape);
    GpuGrid grid = {blocks, module.warps * WARP_LANES, cuda_module_shared_bytes(&module)};
    gpu_launch(job->gpu, gpu_module(job->gpu, module), "hopper_listed", grid, &job->arguments);
}

static void attend(Job *job) {
    const ListedArguments *call = &job->arguments;
    int64_t units = call->chunk_rows * count_tiles(call->heads);
    if (!job->on_hopper) {
        launch_tiles(job, "listed_logits", call->heads, call->length);
        launch_warp_for_each_head(job, "listed_softmax");
        launch_tiles(job, "listed_output", call->heads, call->value_size);
    } else if (call->partials == NULL) {
        launch_hopper(job, MODULE_HOPPER_ATTEND, units);
    } else {
        launch_hopper(job, MODULE_HOPPER_ATTEND, max64(units, LISTED_PARTIALS));
        launch_warp_for_each_head(job, "listed_merge_parts");
    }
}

static void launch_general_gradients(Job *job) {
    const ListedArguments *call = &job->arguments;
    launch_tiles(job, "listed_query_gradient", call->heads, call->size);
    launch_tiles(job, "listed_table_gradient", call->length, call->size);
}

static void attend_backward(Job *job) {
    const ListedArguments *call = &job->arguments;
    if (job->on_hopper) {
        launch_hopper(job, MODULE_HOPPER_QUERY_GRADIENT,
                      call->chunk_rows * count_tiles(call->heads));
        launch_hopper(job, MODULE_HOPPER_TABLE_GRADIENT, 2 * (int64_t)call->chunk_rows);
    } else {
        launch_tiles(job, "listed_attention_slopes", call->heads, call->length);
        launch_general_gradients(job);
    }
}

static void score(Job *job) {
    if (job->on_hopper) {
        launch_hopper(job, MODULE_HOPPER_SCORES, job->arguments.chunk_rows);
    } else {
        launch_tiles(job, "listed_scores", job->arguments.length, 1);
    }
}

static void score_backward(Job *job) {
    const ListedArguments *call = &job->arguments;
    if (job->on_hopper) {
        launch_hopper(job, MODULE_HOPPER_SCORES_BACKWARD, call->chunk_rows);
    } else {
        launch_tiles(job, "listed_scores_slopes", call->heads, call->length);
        launch_warp_for_each_head(job, "listed_coefficients_gradient");
        launch_general_gradients(job);
    }
}

static void search(Job *job) {
    ListedArguments *call = &job->arguments;
    call->scores = call->weights;
    call->segment = call->rows <= FEW_ROWS ? SHORTEST_SEGMENT : LONGEST_SEGMENT;
    if (job->on_hopper) {
        launch_hopper(job, MODULE_HOPPER_SEARCH,
                      divide_up(call->chunk_rows, SEARCH_ROWS) *
                          divide_up(call->length, call->segment));
    } else {
        score(job);
    }
    gpu_launch(job->gpu, general_module(job), "search_select",
               (GpuGrid){call->chunk_rows, SELECT_THREADS}, call);
}

static void add_shares(Job *job) {
    const ListedArguments *call = &job->arguments;
    int64_t warps = call->table_rows * divide_up(call->size, SHARE_COLUMNS);
    launch_threads(job, "listed_places", job->shape.length * call->chunk_rows);
    launch_threads(job, "listed_add_shares", warps * WARP_LANES);
}

static void find_key_spans(Job *job, const AttentionCall *call) {
    SpansArguments arguments = {
        .query_spans = call->query_spans,
        .key_spans = call->key_spans,
        .seen = job->arguments.key_spans,
        .live_rows = (int32_t *)(job->arguments.key_spans + call->query_rows),
        .sequences = (int32_t)call->sequences,
        .window = call->options.window,
        .causal = call->options.causal,
    };
    job->arguments.live_rows = arguments.live_rows;
    GpuGrid grid = {divide_up(call->query_rows, PLAIN_THREADS / WARP_LANES), PLAIN_THREADS};
    gpu_launch(job->gpu, general_module(job), "listed_key_spans", grid, &arguments);
}

static const struct {
    void (*run_chunk)(Job *job);
    CudaModuleKind first_module; // of those for Hopper
    CudaModuleKind last_module;
} KINDS[] = {
    [COARSE_ATTENTION] = {attend, MODULE_HOPPER_ATTEND, MODULE_HOPPER_ATTEND},
    [COARSE_LISTED_ATTENTION] = {attend, MODULE_HOPPER_ATTEND, MODULE_HOPPER_ATTEND},
    [COARSE_LISTED_ATTENTION_BACKWARD] = {attend_backward, MODULE_HOPPER_QUERY_GRADIENT,
                                          MODULE_HOPPER_TABLE_GRADIENT},
    [COARSE_LISTED_SCORES] = {score, MODULE_HOPPER_SCORES, MODULE_HOPPER_SCORES},
    [COARSE_LISTED_SCORES_BACKWARD] = {score_backward, MODULE_HOPPER_SCORES_BACKWARD,
                                       MODULE_HOPPER_SCORES_BACKWARD},
    [COARSE_SEARCH] = {search, MODULE_HOPPER_SEARCH, MODULE_HOPPER_SEARCH},
};

int64_t cuda_listed_scratch_bytes(const Gpu *gpu, const CoarseCall *call) {
    return listed_scratch_bytes(call, gpu->capability == HOPPER_CAPABILITY,
                                gpu->options.deterministic);
}

void cuda_listed_prepare(Gpu *gpu, const CoarseCall *call) {
    Job job = plan_job(gpu, call);
    const Lookers *lookers = &job.shape.lookers;
    general_module(&job);
    if (job.on_hopper) {
        for (CudaModuleKind kind = KINDS[call->kind].first_module;
             kind <= KINDS[call->kind].last_module; kind++) {
            gpu_module(gpu, cuda_hopper_listed_module(kind, &job.shape));
        }
    } else if (lookers->dtype == DTYPE_BF16 && lookers->size >= SMALLEST_NOTED_SIZE) {
        gpu_tell_once(gpu,
                      "%ld heads on one key of %ld elements run on slow, general kernels: the fast "
                      "ones need a Hopper GPU, aligned rows and DeepSeek's sizes",
                      lookers->heads, lookers->size);
    }
}

void cuda_listed_run(Gpu *gpu, const CoarseCall *call) {
    Job job = plan_job(gpu, call);
    ListedArguments *arguments = &job.arguments;
    lay_out(&job, call);
    if (call->kind == COARSE_ATTENTION) {
        find_key_spans(&job, &call->attention);
    }
    for (; arguments->first_row < arguments->rows; arguments->first_row += arguments->chunk_rows) {
        arguments->chunk_rows =
            (int32_t)min64(arguments->chunk_rows, arguments->rows - arguments->first_row);
        KINDS[call->kind].run_chunk(&job);
        if (arguments->shares != NULL && arguments->places != NULL) {
            add_shares(&job);
        }
    }
    if (arguments->table_sums != NULL) {
        launch_threads(&job, "listed_round_table", job.shape.lookers.table_rows * arguments->size);
    }
}
