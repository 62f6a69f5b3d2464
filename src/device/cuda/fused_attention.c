#include "device/cuda/fused_attention.h"

#include <math.h>

#include "base/integer.h"
#include "base/memory.h"
#include "device/cuda/attention.h"
#include "device/cuda/fused_plans.h"

static bool decline(Gpu *gpu, const char *reason) {
    gpu_tell_once(gpu, "attention takes a slower kernel than cuDNN's: %s", reason);
    return false;
}

#ifdef HAVE_CUDNN

_Static_assert((int)RAGGED_COUNT == (int)RAGGED_TENSORS, "the kernel makes each tensor's offsets");

enum {
    TILE_ROWS = 128,
    FEWEST_SEQUENCES = 4, // the runtime's smallest bucket
    PREPARE_BLOCKS = 64,
    // A plan needs about 500 bytes for each sequence, and a deterministic one also its scores.
    WORKSPACE_BYTES = 1 << 20,
    WORKSPACE_BYTES_PER_SEQUENCE = 4 << 10,
    MAX_SCORE_BYTES = 512 << 20,
};

struct FusedAttention {
    Gpu *gpu;
    bool loaded;
    Error load_error;
    Cudnn cudnn;
    FusedPlans plans[4]; // see plans_for()
};

// Where all of one call's operands are.
typedef struct {
    void *pointers[FUSED_ID_COUNT];
    void *workspace;
    Rows gradients[RAGGED_STATISTICS]; // the caller's; cuDNN gets copies where those do not suit
    int64_t columns[RAGGED_COUNT];
} Operands;

FusedAttention *fused_attention_open(Gpu *gpu) {
    FusedAttention *fused = NEW(FusedAttention);
    fused->gpu = gpu;
    for (int i = 0; i < COUNT_OF(fused->plans); i++) {
        fused->plans[i] = (FusedPlans){gpu, &fused->cudnn};
    }
    return fused;
}

void fused_attention_close(FusedAttention *fused) {
    if (fused != NULL) {
        fused_attention_settle(fused);
        for (int i = 0; i < COUNT_OF(fused->plans); i++) {
            fused_plans_free(&fused->plans[i]);
        }
        free(fused);
    }
}

void fused_attention_settle(FusedAttention *fused) {
    for (int i = 0; i < COUNT_OF(fused->plans); i++) {
        fused_plans_settle(&fused->plans[i]);
    }
}

static FusedPlans *plans_for(FusedAttention *fused, const FusedShape *shape) {
    return &fused->plans[2 * shape->dense + shape->backward];
}

// cuDNN accepts other sizes too, but for some, such as 72, its query gradient is silently wrong.
static bool has_fused_heads(const AttentionCall *call) {
    if (call->value_size == 128) {
        return call->key_size == 128 || call->key_size == 192;
    }
    return call->value_size == 64 && call->key_size == 64;
}

static bool has_aligned_inputs(const AttentionCall *call) {
    return rows_are_aligned(call->query, DTYPE_BF16) && rows_are_aligned(call->key, DTYPE_BF16) &&
           rows_are_aligned(call->value, DTYPE_BF16) &&
           rows_are_aligned(call->output, DTYPE_BF16) &&
           rows_are_aligned((Rows){call->log_sum_exp}, DTYPE_F32);
}

// Whether cuDNN may take this call, or the same with fewer sequences.
static bool is_covered(FusedAttention *fused, const AttentionCall *call) {
    if (!cuda_attention_is_plain(call)) {
        return false;
    }
    if (!has_fused_heads(call)) {
        return decline(fused->gpu, "the size of its heads is not 64, 128 or 192/128");
    }
    if (!has_aligned_inputs(call)) {
        return decline(fused->gpu, "its rows are not aligned to 16 bytes");
    }
    if (!fused->loaded) {
        cudnn_load(&fused->cudnn, fused->gpu->driver.major, &fused->load_error);
        fused->loaded = true;
    }
    return !error_failed(&fused->load_error) || decline(fused->gpu, fused->load_error.message);
}

static FusedShape describe_shape(const Gpu *gpu, const CoarseCall *call) {
    const AttentionCall *attention = &call->attention;
    bool backward = call->kind == COARSE_ATTENTION_BACKWARD;
    bool dense =
        attention->is_dense && attention->longest % TILE_ROWS == 0 && !gpu->options.deterministic;
    return (FusedShape){
        .backward = backward,
        .deterministic = backward && gpu->options.deterministic,
        .dense = dense,
        .causal = attention->options.causal,
        .masks_padding =
            !dense && (gpu->capability != HOPPER_CAPABILITY || !attention->options.causal),
        .sequences = attention->sequences,
        .longest = round_up(attention->longest, TILE_ROWS),
        .heads = attention->heads,
        .key_heads = attention->key_heads,
        .key_size = attention->key_size,
        .value_size = attention->value_size,
        .strides = {attention->query.stride, attention->key.stride, attention->value.stride,
                    attention->output.stride, attention->heads},
    };
}

static int64_t score_bytes(const FusedShape *shape) {
    int64_t scores = shape->sequences * shape->heads * shape->longest * shape->longest;
    return shape->deterministic ? scores * dtype_size(DTYPE_BF16) : 0;
}

// Each query head's share of the keys' and values' gradients, where cuDNN keeps them itself.
static int64_t share_bytes(const FusedShape *shape) {
    int64_t shares =
        shape->sequences * shape->longest * shape->heads * (shape->key_size + shape->value_size);
    return shape->dense && shape->backward ? shares * dtype_size(DTYPE_BF16) : 0;
}

static int64_t workspace_bytes(const FusedShape *shape) {
    return WORKSPACE_BYTES + share_bytes(shape) + shape->sequences * WORKSPACE_BYTES_PER_SEQUENCE +
           min64(score_bytes(shape), MAX_SCORE_BYTES);
}

static void lay_out_backward(const AttentionCall *call, const FusedShape *shape,
                             ScratchCursor *scratch, Operands *operands) {
    void **pointers = operands->pointers;
    int64_t wide = call->query_rows * dtype_size(DTYPE_F32);
    int64_t narrow = call->query_rows * dtype_size(DTYPE_BF16);
    for (int i = 0; i < RAGGED_STATISTICS; i++) {
        Rows gradient = operands->gradients[i];
        bool suits = gradient.stride == shape->strides[i] && rows_are_aligned(gradient, DTYPE_BF16);
        pointers[FUSED_GRADIENTS + i] =
            suits ? gradient.data : scratch_take(scratch, narrow * shape->strides[i]);
    }
    pointers[FUSED_GRADIENTS + RAGGED_STATISTICS] = scratch_take(scratch, wide * call->heads);
    if (!shape->deterministic) {
        pointers[FUSED_QUERY_SUMS] = scratch_take(scratch, wide * call->query.stride);
    }
    int64_t group = call->heads / call->key_heads;
    if (group > 1 && !shape->dense) {
        pointers[FUSED_KEY_SHARES] = scratch_take(scratch, narrow * group * call->key.stride);
        pointers[FUSED_VALUE_SHARES] = scratch_take(scratch, narrow * group * call->value.stride);
    }
}

static Operands lay_out(const AttentionCall *call, const FusedShape *shape,
                        ScratchCursor *scratch) {
    Operands operands = {
        .pointers = {[FUSED_INPUTS] = call->query.data,
                     call->key.data,
                     call->value.data,
                     call->output.data,
                     call->log_sum_exp},
        .gradients = {call->query_gradient, call->key_gradient, call->value_gradient,
                      call->output_gradient},
        .columns = {call->heads * call->key_size, call->key_heads * call->key_size,
                    call->key_heads * call->value_size, call->heads * call->value_size,
                    call->heads},
    };
    operands.workspace = scratch_take(scratch, workspace_bytes(shape));
    operands.pointers[FUSED_LENGTHS] =
        scratch_take(scratch, call->sequences * dtype_size(DTYPE_I32));
    for (int i = 0; i < RAGGED_COUNT; i++) {
        operands.pointers[FUSED_OFFSETS + i] =
            scratch_take(scratch, (call->sequences + 1) * dtype_size(DTYPE_I64));
    }
    if (shape->dense) {
        operands.pointers[FUSED_INPUTS + RAGGED_STATISTICS] =
            scratch_take(scratch, call->query_rows * call->heads * dtype_size(DTYPE_F32));
    }
    if (shape->backward) {
        lay_out_backward(call, shape, scratch, &operands);
    }
    return operands;
}

static CoarseCall as_ragged(CoarseCall call) {
    call.attention.is_dense = false;
    return call;
}

// Also starts to build a plan.
static int64_t plan_scratch(FusedAttention *fused, const CoarseCall *call) {
    FusedShape shape = describe_shape(fused->gpu, call);
    FusedShape smallest = shape;
    smallest.sequences = shape.dense ? shape.sequences : min64(shape.sequences, FEWEST_SEQUENCES);
    if (score_bytes(&smallest) <= MAX_SCORE_BYTES) {
        fused_plans_warm_up(plans_for(fused, &shape), &smallest);
    }
    ScratchCursor scratch = {0};
    lay_out(&call->attention, &shape, &scratch);
    return scratch.used;
}

int64_t fused_attention_scratch_bytes(FusedAttention *fused, const CoarseCall *call) {
    if (!is_covered(fused, &call->attention)) {
        return 0;
    }
    CoarseCall ragged = as_ragged(*call);
    return max64(plan_scratch(fused, call), plan_scratch(fused, &ragged));
}

// NULL if the call is for the general kernels.
static const FusedPlan *find_plan(FusedAttention *fused, const CoarseCall *call) {
    if (!is_covered(fused, &call->attention)) {
        return NULL;
    }
    FusedShape shape = describe_shape(fused->gpu, call);
    if (score_bytes(&shape) > MAX_SCORE_BYTES) {
        decline(fused->gpu, "its deterministic backward would need too much memory");
        return NULL;
    }
    const FusedPlan *plan = fused_plans_find(plans_for(fused, &shape), &shape);
    bool is_too_large = plan->graph.workspace_bytes > workspace_bytes(&shape);
    if (shape.dense && (error_failed(&plan->graph.error) || is_too_large)) {
        CoarseCall ragged = as_ragged(*call);
        return find_plan(fused, &ragged);
    }
    if (error_failed(&plan->graph.error)) {
        decline(fused->gpu, plan->graph.error.message);
        return NULL;
    }
    if (is_too_large) {
        decline(fused->gpu, "this cuDNN asks for more workspace than was planned");
        return NULL;
    }
    return plan;
}

bool fused_attention_prepare(FusedAttention *fused, const CoarseCall *call) {
    if (find_plan(fused, call) == NULL) {
        return false;
    }
    gpu_module(fused->gpu, cuda_glue_module());
    return true;
}

static void prepare_tables(Gpu *gpu, const AttentionCall *call, const FusedShape *shape,
                           const Operands *operands) {
    RaggedArguments arguments = {
        .spans = call->query_spans,
        .lengths = operands->pointers[FUSED_LENGTHS],
        .sequences = (int32_t)call->sequences,
        .rows = (int32_t)call->query_rows,
    };
    int results = 0;
    for (int i = 0; i < RAGGED_COUNT; i++) {
        arguments.offsets[i] = operands->pointers[FUSED_OFFSETS + i];
        arguments.strides[i] = shape->strides[i];
        if (shape->backward ? i < RAGGED_OUTPUT : i >= RAGGED_OUTPUT) {
            void *data = operands->pointers[(shape->backward ? FUSED_GRADIENTS : FUSED_INPUTS) + i];
            int64_t per_word = i == RAGGED_STATISTICS ? 1 : 2;
            arguments.results[results] = (Rows){data, shape->strides[i] / per_word};
            arguments.result_words[results++] = (int32_t)(operands->columns[i] / per_word);
        }
    }
    gpu_launch(gpu, gpu_module(gpu, cuda_glue_module()), "ragged_prepare",
               (GpuGrid){PREPARE_BLOCKS, PLAIN_THREADS}, &arguments);
}

// Between the caller's order and that of a dense graph: inward before its backward, outward after
// its forward.
static void reorder_statistics(Gpu *gpu, const AttentionCall *call, const FusedShape *shape,
                               const Operands *operands) {
    StatisticsArguments arguments = {
        .by_row = call->log_sum_exp,
        .by_head = operands->pointers[FUSED_INPUTS + RAGGED_STATISTICS],
        .count = call->query_rows * call->heads,
        .longest = (int32_t)call->longest,
        .heads = (int32_t)call->heads,
        .inward = (int32_t)shape->backward,
    };
    gpu_launch(gpu, gpu_module(gpu, cuda_glue_module()), "reorder_statistics",
               (GpuGrid){divide_up(arguments.count, PLAIN_THREADS), PLAIN_THREADS}, &arguments);
}

// If cuDNN has a copy of this gradient: fills the output's, or hands an input's to the caller.
static void stage_gradient(Gpu *gpu, int64_t rows, const FusedShape *shape,
                           const Operands *operands, Ragged input) {
    Rows own = operands->gradients[input];
    Rows staged = {operands->pointers[FUSED_GRADIENTS + input], shape->strides[input]};
    if (shape->backward && staged.data != own.data) {
        bool inward = input == RAGGED_OUTPUT;
        CopyArguments copy = {inward ? staged : own, inward ? own : staged,
                              operands->columns[input]};
        gpu_launch(gpu, gpu_module(gpu, cuda_glue_module()), "copy_rows",
                   (GpuGrid){rows, PLAIN_THREADS}, &copy);
    }
}

bool fused_attention_run(FusedAttention *fused, const CoarseCall *call) {
    const FusedPlan *plan = find_plan(fused, call);
    if (plan == NULL) {
        return false;
    }
    Gpu *gpu = fused->gpu;
    const AttentionCall *attention = &call->attention;
    const FusedShape *shape = &plan->shape;
    Operands operands = lay_out(attention, shape, &(ScratchCursor){call->scratch});
    operands.pointers[FUSED_SCALE] = &(float){attention->options.scale};
    operands.pointers[FUSED_ONE] = &(float){1};
    operands.pointers[FUSED_PADDING_SCORE] = &(float){-INFINITY};
    operands.pointers[FUSED_FUTURE_SCORE] = &(float){-INFINITY};
    if (!shape->dense) {
        prepare_tables(gpu, attention, shape, &operands);
    } else if (shape->backward) {
        reorder_statistics(gpu, attention, shape, &operands);
    }
    stage_gradient(gpu, attention->query_rows, shape, &operands, RAGGED_OUTPUT);
    cudnn_graph_run(&plan->graph, plans_for(fused, shape)->handle, operands.pointers,
                    operands.workspace, &gpu->failure);
    if (shape->dense && !shape->backward) {
        reorder_statistics(gpu, attention, shape, &operands);
    }
    for (Ragged input = RAGGED_QUERY; input < RAGGED_OUTPUT; input++) {
        stage_gradient(gpu, attention->query_rows, shape, &operands, input);
    }
    return true;
}

#else

struct FusedAttention {
    Gpu *gpu;
};

FusedAttention *fused_attention_open(Gpu *gpu) {
    FusedAttention *fused = NEW(FusedAttention);
    fused->gpu = gpu;
    return fused;
}

void fused_attention_close(FusedAttention *fused) {
    free(fused);
}

void fused_attention_settle(FusedAttention *fused) {
    (void)fused;
}

int64_t fused_attention_scratch_bytes(FusedAttention *fused, const CoarseCall *call) {
    (void)fused;
    (void)call;
    return 0;
}

bool fused_attention_prepare(FusedAttention *fused, const CoarseCall *call) {
    return cuda_attention_is_plain(&call->attention) &&
           decline(fused->gpu,
                   "ingot was built without the headers of cuDNN 9; install them and build again");
}

bool fused_attention_run(FusedAttention *fused, const CoarseCall *call) {
    return fused_attention_prepare(fused, call);
}

#endif
