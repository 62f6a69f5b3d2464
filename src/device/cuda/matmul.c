// cuBLASLt's matrices are column-major, so it sees each of ours transposed, and is asked for
// resultᵀ = bᵀ · aᵀ.
#include "device/cuda/matmul.h"

#include <cublasLt.h>

#include "base/integer.h"
#include "base/memory.h"

#define REMEDY                                                                                     \
    "install cuBLAS from the CUDA toolkit and set CUDA_HOME, or activate a Python environment "    \
    "that has PyTorch for CUDA"

// clang-format off
#define BLAS_FUNCTIONS(X) \
    X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetStatusString) X(cublasLtMatmul) \
    X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescSetAttribute) X(cublasLtMatmulDescDestroy) \
    X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) \
    X(cublasLtMatrixLayoutSetAttribute) \
    X(cublasLtMatmulPreferenceCreate) X(cublasLtMatmulPreferenceSetAttribute) \
    X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtGetVersion)
// clang-format on

// As GPU_CALL.
#define BLAS_CALL(self, function, ...)                                                             \
    gpu_succeeded(!error_failed(&(self)->gpu->failure) &&                                          \
                  check(self, (self)->blas.function(__VA_ARGS__), #function))

enum {
    WORKSPACE_BYTES = 32 << 20, // what NVIDIA recommends for Hopper
    BEST_ALIGNMENT = 256,
};

// Headers before 12.9 lack some of these.
enum {
    ATTRIBUTE_LEFT_SCALE_MODE = 31,
    ATTRIBUTE_RIGHT_SCALE_MODE = 32,
    SCALE_OF_TENSOR = 0,
    SCALES_OF_VECTORS = 4,
    SCALES_OF_SQUARES = 5,
};

#if CUBLAS_VERSION >= 120900
_Static_assert(ATTRIBUTE_LEFT_SCALE_MODE == (int)CUBLASLT_MATMUL_DESC_A_SCALE_MODE &&
                   ATTRIBUTE_RIGHT_SCALE_MODE == (int)CUBLASLT_MATMUL_DESC_B_SCALE_MODE &&
                   SCALES_OF_VECTORS == (int)CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F &&
                   SCALES_OF_SQUARES == (int)CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F,
               "cuBLASLt's numbers");
#endif

// Apart by 16 bytes, as kernels may want of a factor in the GPU's memory.
typedef struct {
    _Alignas(16) float zero;
    _Alignas(16) float one;
} Constants;

static const Constants CONSTANTS = {0, 1};

enum {
    LEFT,
    RIGHT,
    RESULT,
    MATRICES
};

// In cuBLASLt's terms. All fields are 64-bit, so that a Problem can be a key.
typedef struct {
    int64_t type;
    int64_t rows;
    int64_t columns;
    int64_t stride;
    int64_t alignment;
    int64_t transposed;
    int64_t scale_mode;
    int64_t step; // to the next of a batch
} Matrix;

typedef struct {
    Matrix matrices[MATRICES];
    int64_t repeats;
    int64_t accumulate;
    int64_t hides_factors;
    int64_t sums_quickly;
} Problem;

typedef struct {
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t layouts[MATRICES];
    cublasLtMatmulHeuristicResult_t candidates[CUDA_MATMUL_ALGORITHMS]; // by estimated time
    int candidate_count;
} Plan;

struct CudaMatmul {
    Gpu *gpu;
    struct {
        BLAS_FUNCTIONS(LIBRARY_FIELD)
    } blas;
    cublasLtHandle_t handle;
    Constants *device_constants;
    ARRAY(Plan) plans;
    Map plan_indices; // by Problem
};

static bool check(CudaMatmul *self, cublasStatus_t status, const char *action) {
    return status == CUBLAS_STATUS_SUCCESS ||
           error_set(&self->gpu->failure,
                     status == CUBLAS_STATUS_ALLOC_FAILED ? ERROR_MEMORY : ERROR_RUNTIME,
                     "%s failed: %s", action, self->blas.cublasLtGetStatusString(status));
}

CudaMatmul *cuda_matmul_open(Gpu *gpu, Error *error) {
    static const char *const NAMES[] = {BLAS_FUNCTIONS(LIBRARY_NAME) NULL};
    CudaMatmul *matmul = NEW(CudaMatmul);
    matmul->gpu = gpu;
    int newest = (int)min64(gpu->driver.major, CUDA_NEWEST_MAJOR);
    Library library = {"libcublasLt.so", newest, CUDA_OLDEST_MAJOR, REMEDY, NAMES};
    if (!library_load(&library, &matmul->blas, error)) {
        free(matmul);
        return NULL;
    }
    return matmul;
}

void cuda_matmul_close(CudaMatmul *matmul) {
    if (matmul == NULL) {
        return;
    }
    for (int64_t i = 0; i < matmul->plans.count; i++) {
        Plan *plan = &matmul->plans.items[i];
        for (int j = 0; j < MATRICES && plan->layouts[j] != NULL; j++) {
            matmul->blas.cublasLtMatrixLayoutDestroy(plan->layouts[j]);
        }
        if (plan->product != NULL) {
            matmul->blas.cublasLtMatmulDescDestroy(plan->product);
        }
    }
    if (matmul->handle != NULL) {
        matmul->blas.cublasLtDestroy(matmul->handle);
    }
    if (matmul->device_constants != NULL) {
        matmul->gpu->driver.cuMemFree((CUdeviceptr)matmul->device_constants);
    }
    array_free(&matmul->plans);
    map_free(&matmul->plan_indices);
    free(matmul);
}

int64_t cuda_matmul_version(CudaMatmul *matmul) {
    return (int64_t)matmul->blas.cublasLtGetVersion();
}

static cudaDataType library_type(DType dtype) {
    switch (dtype) {
    case DTYPE_BF16:
        return CUDA_R_16BF;
    case DTYPE_E4M3:
        return CUDA_R_8F_E4M3;
    case DTYPE_E5M2:
        return CUDA_R_8F_E5M2;
    default:
        return CUDA_R_32F;
    }
}

// `height` and `width` are those of our operand, after any transpose.
static Matrix describe_matrix(Rows operand, DType dtype, int64_t height, int64_t width,
                              bool transposed, int64_t step) {
    int64_t contiguous = transposed ? height : width;
    uintptr_t address =
        (uintptr_t)operand.data | (uintptr_t)(step * dtype_size(dtype)) | BEST_ALIGNMENT;
    return (Matrix){
        .type = library_type(dtype),
        .rows = contiguous,
        .columns = transposed ? width : height,
        .stride = max64(operand.stride, contiguous), // a single row may have any stride
        .alignment = (int64_t)(address & -address),
        .transposed = transposed,
        .step = step,
    };
}

static int64_t scale_mode(const Scales *scales) {
    if (scales->inner_block == 0) {
        return SCALE_OF_TENSOR;
    }
    return scales->outer_block > 1 ? SCALES_OF_SQUARES : SCALES_OF_VECTORS;
}

// If cuBLASLt can see that beta is 1, it rounds the product to the result's type before it adds
// it. With alpha and beta in the GPU's memory it rounds once, for about 2 microseconds more.
static bool hides_factors(const BlasCall *call) {
    return call->has_factor ||
           (call->product.accumulate && call->product.result_dtype == DTYPE_BF16);
}

static Problem describe_problem(const BlasCall *blas_call) {
    const MatmulCall *call = &blas_call->product;
    const MatmulScaling *scaling = &call->scaling;
    DType b_dtype = dtype_is_code(call->dtype) ? scaling->b_dtype : call->dtype;
    Problem problem = {
        .matrices[LEFT] = describe_matrix(call->b, b_dtype, call->k, call->n, call->transpose_b,
                                          blas_call->b_step),
        .matrices[RIGHT] = describe_matrix(call->a, call->dtype, call->m, call->k,
                                           call->transpose_a, blas_call->a_step),
        .matrices[RESULT] = describe_matrix(call->result, call->result_dtype, call->m, call->n,
                                            false, blas_call->result_step),
        .repeats = blas_call->repeats,
        .accumulate = call->accumulate,
        .hides_factors = hides_factors(blas_call),
    };
    if (dtype_is_code(call->dtype)) {
        problem.matrices[LEFT].scale_mode = scale_mode(&scaling->b);
        problem.matrices[RIGHT].scale_mode = scale_mode(&scaling->a);
        // Each block's sum goes to fp32 to be scaled.
        problem.sums_quickly = scaling->sums_quickly && scaling->a.inner_block == 0;
    }
    return problem;
}

static void set_attribute(CudaMatmul *self, const Plan *plan, int name, const void *value,
                          size_t size) {
    BLAS_CALL(self, cublasLtMatmulDescSetAttribute, plan->product,
              (cublasLtMatmulDescAttributes_t)name, value, size);
}

static void set_integer(CudaMatmul *self, const Plan *plan, int name, int32_t value) {
    set_attribute(self, plan, name, &value, sizeof value);
}

// A launch copies the addresses, so a plan can serve any number of calls and recordings.
static void set_scales(CudaMatmul *self, const Plan *plan, const void *left, const void *right) {
    set_attribute(self, plan, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, &left, sizeof left);
    set_attribute(self, plan, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, &right, sizeof right);
}

static void set_batch(CudaMatmul *self, cublasLtMatrixLayout_t layout, int32_t count,
                      int64_t step) {
    BLAS_CALL(self, cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
              &count, sizeof count);
    BLAS_CALL(self, cublasLtMatrixLayoutSetAttribute, layout,
              CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &step, sizeof step);
}

static void create_descriptors(CudaMatmul *self, const Problem *problem, Plan *plan) {
    BLAS_CALL(self, cublasLtMatmulDescCreate, &plan->product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    for (int i = 0; i < MATRICES; i++) {
        const Matrix *matrix = &problem->matrices[i];
        BLAS_CALL(self, cublasLtMatrixLayoutCreate, &plan->layouts[i], (cudaDataType)matrix->type,
                  matrix->rows, matrix->columns, matrix->stride);
        if (problem->repeats > 0) {
            set_batch(self, plan->layouts[i], (int32_t)problem->repeats + 1, matrix->step);
        }
        if (matrix->transposed) {
            set_integer(self, plan,
                        i == LEFT ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB,
                        CUBLAS_OP_T);
        }
        if (matrix->scale_mode != SCALE_OF_TENSOR) {
            set_integer(self, plan,
                        i == LEFT ? ATTRIBUTE_LEFT_SCALE_MODE : ATTRIBUTE_RIGHT_SCALE_MODE,
                        (int32_t)matrix->scale_mode);
        }
    }
    if (problem->hides_factors) {
        set_integer(self, plan, CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_DEVICE);
    }
    if (problem->sums_quickly) {
        set_attribute(self, plan, CUBLASLT_MATMUL_DESC_FAST_ACCUM, &(int8_t){1}, sizeof(int8_t));
    }
}

static void find_candidates(CudaMatmul *self, const Problem *problem, Plan *plan) {
    const struct {
        cublasLtMatmulPreferenceAttributes_t name;
        uint32_t value;
    } limits[] = {
        // The other schemes round a split sum's parts to the result's type.
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem->matrices[LEFT].alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem->matrices[RIGHT].alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem->matrices[RESULT].alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem->matrices[RESULT].alignment},
    };
    cublasLtMatmulPreference_t preference = NULL;
    if (!BLAS_CALL(self, cublasLtMatmulPreferenceCreate, &preference)) {
        return;
    }
    uint64_t workspace = WORKSPACE_BYTES;
    BLAS_CALL(self, cublasLtMatmulPreferenceSetAttribute, preference,
              CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, sizeof workspace);
    for (int64_t i = 0; i < COUNT_OF(limits); i++) {
        BLAS_CALL(self, cublasLtMatmulPreferenceSetAttribute, preference, limits[i].name,
                  &limits[i].value, sizeof limits[i].value);
    }
    if (!error_failed(&self->gpu->failure)) {
        cublasStatus_t status = self->blas.cublasLtMatmulAlgoGetHeuristic(
            self->handle, plan->product, plan->layouts[LEFT], plan->layouts[RIGHT],
            plan->layouts[RESULT], plan->layouts[RESULT], preference, CUDA_MATMUL_ALGORITHMS,
            plan->candidates, &plan->candidate_count);
        // It gives either answer to a combination that it lacks.
        if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) {
            plan->candidate_count = 0;
        } else {
            check(self, status, "cublasLtMatmulAlgoGetHeuristic");
        }
    }
    self->blas.cublasLtMatmulPreferenceDestroy(preference);
}

// The first usable candidate from `wanted` on, going round; or -1.
static int choose_candidate(const Plan *plan, int wanted) {
    for (int i = 0; i < plan->candidate_count; i++) {
        int candidate = (wanted + i) % plan->candidate_count;
        if (plan->candidates[candidate].state == CUBLAS_STATUS_SUCCESS) {
            return candidate;
        }
    }
    return -1;
}

static void start_library(CudaMatmul *self) {
    Gpu *gpu = self->gpu;
    BLAS_CALL(self, cublasLtCreate, &self->handle);
    GPU_CALL(gpu, cuMemAlloc, (CUdeviceptr *)&self->device_constants, sizeof CONSTANTS);
    GPU_CALL(gpu, cuMemcpyHtoDAsync, (CUdeviceptr)self->device_constants, &CONSTANTS,
             sizeof CONSTANTS, gpu->stream);
}

// Valid until the next plan is made. It may have no candidate.
static const Plan *find_plan(CudaMatmul *self, const BlasCall *call) {
    Problem problem = describe_problem(call);
    int64_t index = map_get(&self->plan_indices, &problem, sizeof problem, -1);
    if (index >= 0) {
        return &self->plans.items[index];
    }
    if (self->handle == NULL) {
        start_library(self);
    }
    Plan plan = {0};
    create_descriptors(self, &problem, &plan);
    if (dtype_is_code(call->product.dtype)) {
        // The search wants scales, but does not read them.
        set_scales(self, &plan, self->device_constants, self->device_constants);
    }
    find_candidates(self, &problem, &plan);
    map_put(&self->plan_indices, &problem, sizeof problem, self->plans.count);
    array_push(&self->plans, plan);
    return &array_last(&self->plans);
}

// NULL after a failure.
static const Plan *require_plan(CudaMatmul *self, const BlasCall *call) {
    const Plan *plan = find_plan(self, call);
    if (choose_candidate(plan, 0) < 0) {
        const MatmulCall *product = &call->product;
        error_record(&self->gpu->failure, ERROR_RUNTIME, "cuBLASLt has no kernel for it");
        error_add_context(&self->gpu->failure, "a %s matrix product of %ld x %ld x %ld",
                          dtype_name(product->dtype), product->m, product->n, product->k);
    }
    return error_failed(&self->gpu->failure) ? NULL : plan;
}

bool cuda_matmul_has_kernel(CudaMatmul *matmul, const BlasCall *call) {
    return choose_candidate(find_plan(matmul, call), 0) >= 0;
}

void cuda_matmul_plan(CudaMatmul *matmul, const BlasCall *call) {
    require_plan(matmul, call);
}

void cuda_matmul_multiply(CudaMatmul *matmul, const BlasCall *call) {
    const MatmulCall *product = &call->product;
    const Plan *plan = require_plan(matmul, call);
    if (plan == NULL) {
        return;
    }
    if (dtype_is_code(product->dtype)) {
        set_scales(matmul, plan, product->scaling.b.data, product->scaling.a.data);
    }
    const Constants *constants = hides_factors(call) ? matmul->device_constants : &CONSTANTS;
    const float *alpha = call->has_factor ? call->factor : &constants->one;
    const float *beta = product->accumulate ? &constants->one : &constants->zero;
    BLAS_CALL(matmul, cublasLtMatmul, matmul->handle, plan->product, alpha, product->b.data,
              plan->layouts[LEFT], product->a.data, plan->layouts[RIGHT], beta,
              product->result.data, plan->layouts[RESULT], product->result.data,
              plan->layouts[RESULT],
              &plan->candidates[choose_candidate(plan, product->algorithm)].algo, call->workspace,
              WORKSPACE_BYTES, matmul->gpu->stream);
}

int64_t cuda_matmul_scratch_bytes(const CoarseCall *call) {
    (void)call;
    return WORKSPACE_BYTES;
}

// An empty batch has -1 repeats.
static BlasCall describe_call(const CoarseCall *call) {
    if (call->kind == COARSE_MATMUL) {
        return (BlasCall){call->matmul, .workspace = call->scratch};
    }
    const BatchedMatmulCall *batch = &call->batched;
    return (BlasCall){
        .product = batch->product,
        .workspace = call->scratch,
        .repeats = batch->count - 1,
        .a_step = batch->a_step,
        .b_step = batch->b_step,
        .result_step = batch->result_step,
    };
}

static bool has_terms(const BlasCall *call) {
    return call->repeats >= 0 && cuda_matmul_has_terms(&call->product);
}

void cuda_matmul_prepare(CudaMatmul *matmul, const CoarseCall *call) {
    BlasCall blas_call = describe_call(call);
    if (has_terms(&blas_call)) {
        cuda_matmul_plan(matmul, &blas_call);
    }
}

static void zero_result(Gpu *gpu, const MatmulCall *call, int64_t offset) {
    int64_t size = dtype_size(call->result_dtype);
    if (call->m > 0 && call->n > 0) {
        GPU_CALL(gpu, cuMemsetD2D8Async, (CUdeviceptr)call->result.data + offset * size,
                 max64(call->result.stride, call->n) * size, 0, call->n * size, call->m,
                 gpu->stream);
    }
}

void cuda_matmul_run(CudaMatmul *matmul, const CoarseCall *call) {
    BlasCall blas_call = describe_call(call);
    if (has_terms(&blas_call)) {
        cuda_matmul_multiply(matmul, &blas_call);
    } else if (!blas_call.product.accumulate) {
        for (int64_t i = 0; i <= blas_call.repeats; i++) {
            zero_result(matmul->gpu, &blas_call.product, i * blas_call.result_step);
        }
    }
}
