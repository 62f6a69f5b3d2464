#include "device/cuda/grouped_matmul.h"

#include "base/integer.h"
#include "device/cuda/grouped_module.h"
#include "device/cuda/hopper_grouped.h"
#include "device/cuda/matmul_codes.h"
#include "device/cuda/tensor_map.h"

// The call as a kernel takes it, after any decoding.
typedef struct {
    GroupedMatmulCall call;
    bool decodes;
    CodesArguments codes;
} Route;

static Route find_route(const Device *device, const CoarseCall *call, ScratchCursor *scratch) {
    Route route = {call->grouped};
    MatmulCall *product = &route.call.product;
    if (!dtype_is_code(product->dtype)) {
        product->scaling = (MatmulScaling){0};
        return route;
    }
    if (product->m == 0 || product->k == 0 || call->grouped.groups == 0) {
        product->dtype = DTYPE_BF16; // nothing is read
        product->scaling = (MatmulScaling){0};
        return route;
    }
    if (device_multiplies_grouped_codes(device, product)) {
        return route;
    }
    route.decodes = true;
    route.codes = cuda_codes_describe_operands(product);
    route.codes.b.rows *= call->grouped.grouping == GROUPS_BESIDE ? call->grouped.groups : 1;
    route.codes.b.depth *= call->grouped.grouping == GROUPS_BELOW ? call->grouped.groups : 1;
    cuda_codes_take_room(&route.codes, scratch);
    product->a = (Rows){route.codes.a.target, route.codes.a.depth};
    product->b = (Rows){route.codes.b.target, route.codes.b.depth};
    product->dtype = DTYPE_BF16;
    if (product->scaling.a.inner_block > 0) {
        product->scaling = (MatmulScaling){0};
    }
    return route;
}

int64_t cuda_grouped_scratch_bytes(const Device *device, const CoarseCall *call) {
    ScratchCursor scratch = {0};
    find_route(device, call, &scratch);
    return scratch.used;
}

static CudaModuleKind choose_kernel(const Gpu *gpu, const GroupedMatmulCall *call) {
    return gpu->capability == HOPPER_CAPABILITY && hopper_grouped_supports(call)
               ? MODULE_HOPPER_GROUPED
               : MODULE_GROUPED;
}

static int64_t general_tiles(const GroupedMatmulCall *call) {
    return grouped_most_tiles(call, GROUPED_TILE_ROWS, GROUPED_TILE_COLUMNS);
}

// The kernels count rows, terms and tiles in 32 bits.
static bool check_call(Gpu *gpu, const GroupedMatmulCall *call) {
    const MatmulCall *product = &call->product;
    int64_t stacked = call->grouping == GROUPS_BESIDE  ? product->n
                      : call->grouping == GROUPS_BELOW ? product->k
                                                       : product->m;
    int64_t largest = max64(max64(product->m, product->n), max64(product->k, general_tiles(call)));
    if (max64(largest, call->groups * stacked) > TENSOR_MAP_LARGEST_SIZE) {
        return error_set(&gpu->failure, ERROR_RUNTIME,
                         "a product of %ld x %ld x %ld in %ld groups is too large", product->m,
                         product->n, product->k, call->groups);
    }
    return !dtype_is_code(product->dtype) || cuda_codes_check_sizes(gpu, product);
}

void cuda_grouped_prepare(const Device *device, Gpu *gpu, const CoarseCall *call) {
    if (general_tiles(&call->grouped) == 0 || !check_call(gpu, &call->grouped)) {
        return;
    }
    Route route = find_route(device, call, &(ScratchCursor){call->scratch});
    CudaModuleKind kind = choose_kernel(gpu, &route.call);
    if (kind == MODULE_GROUPED && dtype_is_code(route.call.product.dtype)) {
        error_record(&gpu->failure, ERROR_RUNTIME,
                     "a grouped product of codes has rows that are not aligned to 16 bytes");
    }
    if (route.decodes) {
        gpu_module(gpu, cuda_codes_module());
    }
    gpu_module(gpu, grouped_module(&route.call, kind));
}

static GroupedArguments describe_arguments(const GroupedMatmulCall *call) {
    const MatmulCall *product = &call->product;
    return (GroupedArguments){
        .a = product->a,
        .b = product->b,
        .result = product->result,
        .a_scales = product->scaling.a,
        .b_scales = product->scaling.b,
        .offsets = call->offsets,
        .groups = (int32_t)call->groups,
        .m = (int32_t)product->m,
        .n = (int32_t)product->n,
        .k = (int32_t)product->k,
        .group_columns = call->grouping == GROUPS_BESIDE ? (int32_t)product->n : 0,
        .group_terms = call->grouping == GROUPS_BELOW ? (int32_t)product->k : 0,
    };
}

void cuda_grouped_run(const Device *device, Gpu *gpu, const CoarseCall *call) {
    int64_t tiles = general_tiles(&call->grouped);
    if (tiles == 0) {
        return;
    }
    Route route = find_route(device, call, &(ScratchCursor){call->scratch});
    if (route.decodes) {
        cuda_codes_decode(gpu, &route.codes);
    }
    GroupedArguments arguments = describe_arguments(&route.call);
    if (choose_kernel(gpu, &route.call) == MODULE_HOPPER_GROUPED) {
        hopper_grouped_run(gpu, &route.call, &arguments);
        return;
    }
    CudaModule module = grouped_module(&route.call, MODULE_GROUPED);
    gpu_launch(gpu, gpu_module(gpu, module), "grouped_matmul",
               (GpuGrid){tiles, module.warps * WARP_LANES, .starts_early = true}, &arguments);
}
