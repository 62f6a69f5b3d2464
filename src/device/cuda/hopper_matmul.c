#include "device/cuda/hopper_matmul.h"

#include <stdalign.h>

#include "base/integer.h"
#include "base/memory.h"
#include "device/cuda/tensor_map.h"

extern const char embedded_cuda_hopper_copy[];
extern const char embedded_cuda_hopper_wgmma[];
extern const char embedded_cuda_hopper_pipeline[];
extern const char embedded_cuda_hopper_product[];
extern const char embedded_cuda_hopper_matmul[];

enum {
    PANEL = 64, // rows and columns of every copy
    TILE_ROWS = 128,
    THREADS = 384,
    SHARED_BYTES = 225 * 1024, // the kernel asserts this
    BAND_ROWS = 2048,          // of a, kept in L2 while the columns of b pass by
};

typedef struct {
    const char *name;
    int32_t tile_columns;
    int32_t stages;
    int32_t cluster_rows; // tiles
    int32_t cluster_columns;
} Variant;

static const Variant VARIANTS[HOPPER_VARIANTS] = {
    {"128x256_2x1", 256, 4, 2, 1},
    {"128x128_1x2", 128, 6, 1, 2},
};

// The twin of hopper::Problem.
typedef struct {
    alignas(128) CUtensorMap a;
    CUtensorMap b;
    CUtensorMap result;
    int32_t rows;
    int32_t width;
    int32_t steps;
    int32_t patch_rows;
    int32_t patch_columns;
    int32_t band;
} Problem;

HopperOptions hopper_plain_options(const MatmulCall *call, int32_t variant) {
    return (HopperOptions){
        .variant = variant,
        .transpose_a = call->transpose_a,
        .transpose_b = call->transpose_b,
        .store_product = true,
        .parts = 1,
        .block_rows = 32,
    };
}

const char *hopper_variant_name(int32_t variant) {
    return VARIANTS[variant].name;
}

static bool is_aligned(Rows rows, int64_t columns) {
    return tensor_map_takes(rows, DTYPE_BF16, columns);
}

bool hopper_matmul_supports(const HopperOptions *options, const MatmulCall *call) {
    bool kinds = call->dtype == DTYPE_BF16 && call->result_dtype == DTYPE_BF16 &&
                 !call->accumulate && call->transpose_a == options->transpose_a &&
                 call->transpose_b == options->transpose_b;
    bool sizes = call->k > 0 && call->n % (8 * (int64_t)options->parts) == 0 &&
                 max64(call->k, max64(call->m, call->n)) <= TENSOR_MAP_LARGEST_SIZE &&
                 divide_up(call->m, PANEL) * divide_up(call->n, PANEL) <= TENSOR_MAP_LARGEST_SIZE;
    return kinds && sizes && is_aligned(call->a, call->transpose_a ? call->m : call->k) &&
           is_aligned(call->b, call->transpose_b ? call->k : call->n) &&
           (!options->store_product || is_aligned(call->result, call->n));
}

void hopper_matmul_source(Buffer *source, const HopperOptions *options, const char *prelude,
                          const char *epilogue) {
    const Variant *variant = &VARIANTS[options->variant];
    const struct {
        const char *name;
        int value;
    } macros[] = {
        {"TILE_COLUMNS", variant->tile_columns},
        {"STAGES", variant->stages},
        {"CLUSTER_ROWS", variant->cluster_rows},
        {"CLUSTER_COLUMNS", variant->cluster_columns},
        {"SHARED_BYTES", SHARED_BYTES},
        {"TRANSPOSE_A", options->transpose_a},
        {"TRANSPOSE_B", options->transpose_b},
        {"STORE_PRODUCT", options->store_product},
        {"EPILOGUE", options->has_epilogue},
        {"PREFETCH", options->prefetch},
        {"PARTS", options->parts},
        {"BLOCK_ROWS", options->block_rows},
    };
    buffer_format(source, "%s\n", prelude ? prelude : "");
    for (int64_t i = 0; i < COUNT_OF(macros); i++) {
        buffer_format(source, "#define HOPPER_%s %d\n", macros[i].name, macros[i].value);
    }
    buffer_append_string(source, embedded_cuda_hopper_copy);
    buffer_append_string(source, embedded_cuda_hopper_wgmma);
    buffer_append_string(source, embedded_cuda_hopper_pipeline);
    buffer_append_string(source, embedded_cuda_hopper_product);
    buffer_format(source, "%s\n",
                  epilogue ? epilogue : "struct EpilogueArguments { long long values[1]; };");
    buffer_append_string(source, embedded_cuda_hopper_matmul);
}

static CUlaunchConfig launch_shape(const Variant *variant, int64_t clusters) {
    return (CUlaunchConfig){
        .gridDimX = (unsigned)(clusters * variant->cluster_rows * variant->cluster_columns),
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = THREADS,
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = SHARED_BYTES,
    };
}

bool hopper_matmul_build(Gpu *gpu, const HopperOptions *options, const char *prelude,
                         const char *epilogue, HopperKernel *kernel, Error *error) {
    if (gpu->capability != HOPPER_CAPABILITY) {
        return error_set(error, ERROR_RUNTIME, "the Hopper matmul needs an H100 or its kin");
    }
    Buffer source = {0};
    hopper_matmul_source(&source, options, prelude, epilogue);
    CUfunction function = gpu_build_kernel(gpu, CUDA_GENERATED, buffer_string(&source), error);
    buffer_free(&source);

    *kernel = (HopperKernel){.options = *options, .function = function};
    CUlaunchConfig shape = launch_shape(&VARIANTS[options->variant], 1);
    GPU_TRY(gpu, error, cuFuncSetAttribute, kernel->function,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, SHARED_BYTES);
    GPU_TRY(gpu, error, cuOccupancyMaxActiveClusters, &kernel->clusters, kernel->function, &shape);
    // After a failure there are none, and the first error is kept.
    return kernel->clusters > 0 ||
           error_set(error, ERROR_RUNTIME, "the GPU has no room for the Hopper matmul %s",
                     hopper_variant_name(options->variant));
}

// Describes a matrix of `rows` × `columns`, which may be stored transposed, to the copy engine.
static void encode_map(Gpu *gpu, CUtensorMap *map, Rows matrix, int64_t rows, int64_t columns,
                       bool transposed) {
    TensorLayout layout = {matrix, DTYPE_BF16, transposed ? columns : rows,
                           transposed ? rows : columns, PANEL};
    tensor_map_encode(gpu, &layout, map);
}

static void describe_problem(Gpu *gpu, const HopperOptions *options, const MatmulCall *call,
                             Problem *problem) {
    const Variant *variant = &VARIANTS[options->variant];
    int32_t patch_height = TILE_ROWS * variant->cluster_rows;
    int32_t patch_width = variant->tile_columns * variant->cluster_columns; // over all parts
    *problem = (Problem){
        .rows = (int32_t)call->m,
        .width = (int32_t)(call->n / options->parts),
        .steps = (int32_t)divide_up(call->k, PANEL),
        .patch_rows = (int32_t)divide_up(call->m, patch_height),
        .patch_columns = (int32_t)divide_up(call->n, patch_width),
        .band = BAND_ROWS / patch_height,
    };
    encode_map(gpu, &problem->a, call->a, call->m, call->k, call->transpose_a);
    encode_map(gpu, &problem->b, call->b, call->k, call->n, call->transpose_b);
    if (options->store_product) {
        encode_map(gpu, &problem->result, call->result, call->m, call->n, false);
    }
}

void hopper_matmul_run(Gpu *gpu, const HopperKernel *kernel, const MatmulCall *call,
                       const KernelArgument *values) {
    if (call->m == 0 || call->n == 0) {
        return;
    }
    if (!hopper_matmul_supports(&kernel->options, call)) {
        error_record(&gpu->failure, ERROR_RUNTIME, "the Hopper matmul does not support this call");
        return;
    }
    Problem problem;
    describe_problem(gpu, &kernel->options, call, &problem);

    // The fewest clusters that need no more waves: waves then stay square, and idle multiprocessors
    // leave their power to the others.
    int64_t patches = (int64_t)problem.patch_rows * problem.patch_columns;
    int64_t clusters = divide_up(patches, divide_up(patches, kernel->clusters));
    CUlaunchConfig shape = launch_shape(&VARIANTS[kernel->options.variant], clusters);
    CUlaunchAttribute early_start = {
        .id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
        .value.programmaticStreamSerializationAllowed = 1,
    };
    shape.hStream = gpu->stream;
    shape.attrs = &early_start;
    shape.numAttrs = 1;

    KernelArgument unused = {0};
    void *parameters[] = {&problem, values != NULL ? (void *)values : &unused};
    GPU_CALL(gpu, cuLaunchKernelEx, &shape, kernel->function, parameters, NULL);
}
