// Each operand has room in scratch for its values in bf16, since only a plan tells whether the
// library has a kernel for its codes. If it has, that room takes the operand's scales.
#include "device/cuda/matmul_codes.h"

#include "base/integer.h"

enum {
    ADA_CAPABILITY = 89,
    FIRST_VERSION_FOR_ADA = 120103,
    FIRST_VERSION_WITH_BLOCKS = 120900,
    SCALES_ALIGNMENT = 16,
};

typedef struct {
    CodesArguments arguments;
    void *workspace;
} Layout;

static bool has_tensor_scales(const Gpu *gpu, CudaMatmul *matmul) {
    return gpu->capability > ADA_CAPABILITY ||
           (gpu->capability == ADA_CAPABILITY &&
            cuda_matmul_version(matmul) >= FIRST_VERSION_FOR_ADA);
}

static bool has_block_scales(const Gpu *gpu, CudaMatmul *matmul) {
    return gpu->capability == HOPPER_CAPABILITY &&
           cuda_matmul_version(matmul) >= FIRST_VERSION_WITH_BLOCKS;
}

void cuda_codes_describe(const Gpu *gpu, CudaMatmul *matmul, Device *device) {
    device->multiplies_fp8 = has_tensor_scales(gpu, matmul);
    device->multiplies_fp8_blocks = has_block_scales(gpu, matmul);
}

bool cuda_codes_take(const CoarseCall *call) {
    return call->kind == COARSE_MATMUL && dtype_is_code(call->matmul.dtype) &&
           cuda_matmul_has_terms(&call->matmul);
}

static CodesOperand describe_operand(Rows codes, DType dtype, const Scales *scales, int64_t rows,
                                     int64_t depth) {
    return (CodesOperand){
        .codes = codes,
        .scales = scales->data,
        .rows = rows,
        .depth = depth,
        .outer_stride = scales->outer_stride,
        .inner_stride = scales->inner_stride,
        .outer_block = scales->outer_block,
        .inner_block = scales->inner_block,
        .format = dtype == DTYPE_E4M3   ? CODES_E4M3
                  : dtype == DTYPE_E5M2 ? CODES_E5M2
                                        : CODES_HIF8,
    };
}

CodesArguments cuda_codes_describe_operands(const MatmulCall *product) {
    const MatmulScaling *scaling = &product->scaling;
    return (CodesArguments){
        .a = describe_operand(product->a, product->dtype, &scaling->a, product->m, product->k),
        .b = describe_operand(product->b, scaling->b_dtype, &scaling->b, product->n, product->k),
    };
}

static int64_t count_codes(const CodesOperand *operand) {
    return operand->rows * operand->depth;
}

void cuda_codes_take_room(CodesArguments *arguments, ScratchCursor *scratch) {
    int64_t size = dtype_size(DTYPE_BF16);
    arguments->a.target = scratch_take(scratch, count_codes(&arguments->a) * size);
    arguments->b.target = scratch_take(scratch, count_codes(&arguments->b) * size);
    arguments->factor = scratch_take(scratch, sizeof(float));
}

static Layout lay_out(const CoarseCall *call, ScratchCursor *scratch) {
    Layout layout = {cuda_codes_describe_operands(&call->matmul),
                     scratch_take(scratch, cuda_matmul_scratch_bytes(call))};
    cuda_codes_take_room(&layout.arguments, scratch);
    return layout;
}

int64_t cuda_codes_scratch_bytes(const CoarseCall *call) {
    ScratchCursor scratch = {0};
    lay_out(call, &scratch);
    return scratch.used;
}

// --- On tensor cores ---

static bool is_native(const Device *device, Gpu *gpu, CudaMatmul *matmul,
                      const MatmulCall *product) {
    int32_t block = product->scaling.a.inner_block;
    if (product->dtype == DTYPE_HIF8 || !device_multiplies_fp8(device, block)) {
        return false;
    }
    if (cuda_matmul_has_kernel(matmul, &(BlasCall){*product})) {
        return true;
    }
    if (!error_failed(&gpu->failure)) {
        gpu_tell_once(gpu,
                      "cuBLASLt has no FP8 kernel for a product of %s and %s with %s that is %s "
                      "%s, so it is emulated in bf16, which is slower.",
                      dtype_name(product->dtype), dtype_name(product->scaling.b_dtype),
                      block == 0 ? "one scale each" : "scales for blocks",
                      product->accumulate ? "added to" : "stored as",
                      dtype_name(product->result_dtype));
    }
    return false;
}

static int64_t repacking_blocks(const CodesOperand *operand) {
    if (operand->inner_block == 0) {
        return 1;
    }
    int64_t inner_count = round_up(operand->depth / operand->inner_block, SQUARE_SCALES_UNIT);
    return divide_up(operand->rows / operand->outer_block * inner_count, PLAIN_THREADS);
}

static void launch(Gpu *gpu, const char *name, CodesArguments arguments, int64_t a_blocks,
                   int64_t b_blocks) {
    arguments.a_blocks = (uint32_t)a_blocks;
    gpu_launch(gpu, gpu_module(gpu, cuda_codes_module()), name,
               (GpuGrid){a_blocks + b_blocks, PLAIN_THREADS, .starts_early = true}, &arguments);
}

static void run_natively(Gpu *gpu, CudaMatmul *matmul, MatmulCall product, const Layout *layout) {
    const CodesArguments *arguments = &layout->arguments;
    uintptr_t addresses = (uintptr_t)arguments->a.scales | (uintptr_t)arguments->b.scales;
    if (arguments->a.inner_block > 0 || addresses % SCALES_ALIGNMENT != 0) {
        launch(gpu, "repack_scales", *arguments, repacking_blocks(&arguments->a),
               repacking_blocks(&arguments->b));
        product.scaling.a.data = arguments->a.target;
        product.scaling.b.data = arguments->b.target;
    }
    cuda_matmul_multiply(matmul, &(BlasCall){product, .workspace = layout->workspace});
}

// --- In bf16 ---

static BlasCall decoded_call(MatmulCall product, const Layout *layout) {
    bool has_factor = product.scaling.a.inner_block == 0;
    product.a = (Rows){layout->arguments.a.target, product.k};
    product.b = (Rows){layout->arguments.b.target, product.k};
    product.dtype = DTYPE_BF16;
    product.scaling = (MatmulScaling){0};
    return (BlasCall){product, has_factor, layout->arguments.factor, layout->workspace};
}

void cuda_codes_decode(Gpu *gpu, const CodesArguments *arguments) {
    int64_t block_codes = (int64_t)PLAIN_THREADS * CODES_PER_THREAD;
    launch(gpu, "decode_codes", *arguments, divide_up(count_codes(&arguments->a), block_codes),
           divide_up(count_codes(&arguments->b), block_codes));
}

static void run_decoded(Gpu *gpu, CudaMatmul *matmul, MatmulCall product, const Layout *layout) {
    cuda_codes_decode(gpu, &layout->arguments);
    BlasCall decoded = decoded_call(product, layout);
    cuda_matmul_multiply(matmul, &decoded);
}

// --- Either ---

// The kernels would read past an operand of other sizes.
bool cuda_codes_check_sizes(Gpu *gpu, const MatmulCall *product) {
    const MatmulScaling *scaling = &product->scaling;
    bool has_blocks = scaling->a.inner_block > 0;
    int64_t m_unit = max64(CODES_PER_THREAD, has_blocks ? scaling->a.outer_block : 1);
    int64_t n_unit = max64(CODES_PER_THREAD, has_blocks ? scaling->b.outer_block : 1);
    int64_t k_unit = max64(CODES_PER_THREAD, scaling->a.inner_block);
    return (product->m % m_unit == 0 && product->n % n_unit == 0 && product->k % k_unit == 0) ||
           error_set(&gpu->failure, ERROR_RUNTIME,
                     "a product of codes is %ld x %ld x %ld, which are not multiples of %ld x %ld "
                     "x %ld",
                     product->m, product->n, product->k, m_unit, n_unit, k_unit);
}

void cuda_codes_prepare(const Device *device, Gpu *gpu, CudaMatmul *matmul,
                        const CoarseCall *call) {
    gpu_module(gpu, cuda_codes_module());
    if (cuda_codes_check_sizes(gpu, &call->matmul) &&
        !is_native(device, gpu, matmul, &call->matmul)) {
        Layout layout = lay_out(call, &(ScratchCursor){call->scratch});
        BlasCall decoded = decoded_call(call->matmul, &layout);
        cuda_matmul_plan(matmul, &decoded);
    }
}

void cuda_codes_run(const Device *device, Gpu *gpu, CudaMatmul *matmul, const CoarseCall *call) {
    Layout layout = lay_out(call, &(ScratchCursor){call->scratch});
    if (is_native(device, gpu, matmul, &call->matmul)) {
        run_natively(gpu, matmul, call->matmul, &layout);
    } else {
        run_decoded(gpu, matmul, call->matmul, &layout);
    }
}
