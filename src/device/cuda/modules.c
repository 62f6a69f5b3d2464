#include "device/cuda/modules.h"

#include "base/integer.h"
#include "device/cuda/grouped_module.h"

extern const char embedded_base_codecs[];
extern const char embedded_cuda_arguments[];
extern const char embedded_cuda_attention[];
extern const char embedded_cuda_attention_backward[];
extern const char embedded_cuda_attention_decode[];
extern const char embedded_cuda_attention_forward[];
extern const char embedded_cuda_causal[];
extern const char embedded_cuda_causal_backward[];
extern const char embedded_cuda_causal_backward_glue[];
extern const char embedded_cuda_causal_forward[];
extern const char embedded_cuda_codes[];
extern const char embedded_cuda_common[];
extern const char embedded_cuda_glue[];
extern const char embedded_cuda_grouped_matmul[];
extern const char embedded_cuda_groups[];
extern const char embedded_cuda_hopper_copy[];
extern const char embedded_cuda_hopper_grouped[];
extern const char embedded_cuda_hopper_grouped_loads[];
extern const char embedded_cuda_hopper_grouped_matmul[];
extern const char embedded_cuda_hopper_grouped_stores[];
extern const char embedded_cuda_hopper_pipeline[];
extern const char embedded_cuda_hopper_wgmma[];
extern const char embedded_cuda_listed[];
extern const char embedded_cuda_listed_general[];
extern const char embedded_cuda_listed_glue[];
extern const char embedded_cuda_listed_hopper[];
extern const char embedded_cuda_listed_hopper_attend[];
extern const char embedded_cuda_listed_hopper_query_gradient[];
extern const char embedded_cuda_listed_hopper_scores[];
extern const char embedded_cuda_listed_hopper_scores_backward[];
extern const char embedded_cuda_listed_hopper_search[];
extern const char embedded_cuda_listed_hopper_table_gradient[];
extern const char embedded_cuda_routing[];
extern const char embedded_cuda_scatter[];
extern const char embedded_cuda_search_select[];
extern const char embedded_cuda_softmax[];
extern const char embedded_cuda_swap[];
extern const char embedded_cuda_tiles[];

enum {
    CHUNK_BYTES = 16,
    WARPGROUP_WARPS = 4,
    PANEL_BYTES = 2 * LISTED_TILE * LISTED_TILE,
};

#define HOPPER_CAUSAL                                                                              \
    embedded_cuda_hopper_copy, embedded_cuda_hopper_wgmma, embedded_cuda_hopper_pipeline,          \
        embedded_cuda_causal

#define HOPPER_LISTED                                                                              \
    embedded_cuda_hopper_copy, embedded_cuda_hopper_wgmma, embedded_cuda_listed,                   \
        embedded_cuda_listed_hopper

// What follows the files that all modules start with, up to a NULL.
static const char *const PARTS[][11] = {
    [MODULE_ATTENTION_FORWARD] = {embedded_cuda_tiles, embedded_cuda_attention,
                                  embedded_cuda_softmax, embedded_cuda_attention_forward,
                                  embedded_cuda_attention_decode},
    [MODULE_ATTENTION_BACKWARD] = {embedded_cuda_tiles, embedded_cuda_attention,
                                   embedded_cuda_attention_backward},
    [MODULE_CAUSAL_FORWARD] = {HOPPER_CAUSAL, embedded_cuda_causal_forward},
    [MODULE_CAUSAL_BACKWARD] = {HOPPER_CAUSAL, embedded_cuda_causal_backward_glue,
                                embedded_cuda_causal_backward},
    [MODULE_CODES] = {"#define INLINE DEVICE\n", embedded_base_codecs, embedded_cuda_codes},
    [MODULE_GLUE] = {embedded_cuda_glue},
    [MODULE_GROUPED] = {embedded_cuda_tiles, embedded_cuda_groups, embedded_cuda_grouped_matmul},
    [MODULE_HOPPER_GROUPED] = {"#define INLINE DEVICE\n", embedded_base_codecs,
                               embedded_cuda_groups, embedded_cuda_hopper_copy,
                               embedded_cuda_hopper_wgmma, embedded_cuda_hopper_pipeline,
                               embedded_cuda_hopper_grouped, embedded_cuda_hopper_grouped_loads,
                               embedded_cuda_hopper_grouped_stores,
                               embedded_cuda_hopper_grouped_matmul},
    [MODULE_ROUTING] = {embedded_cuda_routing},
    [MODULE_LISTED] = {embedded_cuda_tiles, embedded_cuda_softmax, embedded_cuda_listed,
                       embedded_cuda_listed_general, embedded_cuda_listed_glue,
                       embedded_cuda_search_select},
    [MODULE_HOPPER_ATTEND] = {HOPPER_LISTED, embedded_cuda_softmax,
                              embedded_cuda_listed_hopper_attend},
    [MODULE_HOPPER_QUERY_GRADIENT] = {HOPPER_LISTED, embedded_cuda_listed_hopper_query_gradient},
    [MODULE_HOPPER_TABLE_GRADIENT] = {HOPPER_LISTED, embedded_cuda_listed_hopper_table_gradient},
    [MODULE_HOPPER_SCORES] = {HOPPER_LISTED, embedded_cuda_listed_hopper_scores},
    [MODULE_HOPPER_SCORES_BACKWARD] = {HOPPER_LISTED, embedded_cuda_listed_hopper_scores_backward},
    [MODULE_HOPPER_SEARCH] = {HOPPER_LISTED, embedded_cuda_listed_hopper_search},
    [MODULE_SCATTER] = {embedded_cuda_scatter},
    [MODULE_SWAP] = {embedded_cuda_swap},
};

static int64_t tile_bytes(const CudaModule *module, int64_t rows, int64_t columns) {
    return rows * (round_up(columns, 16) * module->element_size + CHUNK_BYTES);
}

// Follows each kernel's `struct Shared`, which asserts that it fits. 0 for any other module.
static int64_t count_hopper_panels(const CudaModule *module) {
    int64_t keys = module->key_size / LISTED_TILE;
    switch (module->kind) {
    case MODULE_HOPPER_ATTEND:
    case MODULE_HOPPER_SCORES_BACKWARD:
        return 3 * keys + 1;
    case MODULE_HOPPER_QUERY_GRADIENT:
        return 2 * keys + module->value_size / LISTED_TILE + 2;
    case MODULE_HOPPER_TABLE_GRADIENT:
        return (divide_up(keys, 2) + 2) * 2 * module->head_tiles;
    case MODULE_HOPPER_SCORES:
        return 3 * keys;
    case MODULE_HOPPER_SEARCH:
        return (SEARCH_ROWS + 2) * keys;
    default:
        return 0;
    }
}

// Follows `struct Tiles` in kernels/attention.cu, which asserts that the two agree.
static int64_t attention_tiles_bytes(const CudaModule *module) {
    int64_t own = module->warps * WARP_ROWS;
    int64_t bytes = tile_bytes(module, own + module->step, module->key_size) +
                    tile_bytes(module, module->step, module->value_size) +
                    tile_bytes(module, own, module->step);
    if (module->kind == MODULE_ATTENTION_BACKWARD) {
        bytes += tile_bytes(module, own, module->value_size);
        bytes += 2 * (own + module->step) * (int64_t)sizeof(float);
    }
    return bytes;
}

int64_t cuda_module_shared_bytes(const CudaModule *module) {
    if (module->kind == MODULE_HOPPER_GROUPED) {
        return grouped_module_shared_bytes(&module->grouped);
    }
    if (module->kind == MODULE_CAUSAL_FORWARD || module->kind == MODULE_CAUSAL_BACKWARD) {
        return CAUSAL_SHARED_BYTES;
    }
    if (count_hopper_panels(module) > 0) {
        return count_hopper_panels(module) * PANEL_BYTES + 1024;
    }
    return attention_tiles_bytes(module);
}

CudaModule cuda_attention_module(const CoarseCall *call, int64_t shared_limit) {
    CudaModule module = {
        .kind =
            call->kind == COARSE_ATTENTION ? MODULE_ATTENTION_FORWARD : MODULE_ATTENTION_BACKWARD,
        .element_size = (int32_t)dtype_size(call->attention.dtype),
        .key_size = (int32_t)call->attention.key_size,
        .value_size = (int32_t)call->attention.value_size,
        .warps = 4,
        .step = 32,
    };
    // A block does not overlap its loads with its products, so leave room for a second one.
    if (2 * cuda_module_shared_bytes(&module) > shared_limit) {
        module.step = 16;
    }
    while (module.warps > 1 && cuda_module_shared_bytes(&module) > shared_limit) {
        module.warps /= 2;
    }
    return module;
}

CudaModule cuda_causal_module(CoarseKind kind) {
    return (CudaModule){kind == COARSE_ATTENTION ? MODULE_CAUSAL_FORWARD : MODULE_CAUSAL_BACKWARD,
                        (int32_t)dtype_size(DTYPE_BF16), CAUSAL_KEY_SIZE, CAUSAL_VALUE_SIZE};
}

CudaModule cuda_codes_module(void) {
    return (CudaModule){MODULE_CODES, (int32_t)dtype_size(DTYPE_BF16)};
}

CudaModule cuda_glue_module(void) {
    return (CudaModule){MODULE_GLUE, (int32_t)dtype_size(DTYPE_BF16)};
}

CudaModule cuda_routing_module(void) {
    return (CudaModule){MODULE_ROUTING, (int32_t)dtype_size(DTYPE_F32)};
}

CudaModule cuda_swap_module(void) {
    return (CudaModule){MODULE_SWAP, (int32_t)dtype_size(DTYPE_F32)};
}

CudaModule cuda_scatter_module(const ScatterCall *call) {
    int32_t size = (int32_t)dtype_size(call->dtype);
    bool whole_chunks = call->columns * size % CHUNK_BYTES == 0 &&
                        rows_are_aligned(call->target, call->dtype) &&
                        rows_are_aligned(call->updates, call->dtype);
    return (CudaModule){MODULE_SCATTER, size, .width = whole_chunks ? CHUNK_BYTES / size : 1};
}

CudaModule cuda_listed_module(DType dtype) {
    return (CudaModule){MODULE_LISTED, (int32_t)dtype_size(dtype),
                        .warps = LISTED_THREADS / WARP_LANES};
}

CudaModule cuda_hopper_listed_module(CudaModuleKind kind, const ListedShape *shape) {
    CudaModule module = {kind, (int32_t)dtype_size(DTYPE_BF16), (int32_t)shape->lookers.size,
                         (int32_t)shape->value_size, WARPGROUP_WARPS};
    if (kind == MODULE_HOPPER_ATTEND || kind == MODULE_HOPPER_QUERY_GRADIENT) {
        module.warps *= 2;
    } else if (kind == MODULE_HOPPER_TABLE_GRADIENT) {
        module.warps *= (int32_t)divide_up(module.key_size / LISTED_TILE, 2);
        module.head_tiles = (int32_t)divide_up(shape->lookers.heads, LISTED_TILE);
    }
    return module;
}

// Only bf16 heads of the usual sizes leave the registers to do more at once.
DecodeShape cuda_module_decode_shape(const CudaModule *module) {
    bool is_small = module->element_size == 2 && max64(module->key_size, module->value_size) <= 128;
    return is_small ? (DecodeShape){2, 2, 2 * PLAIN_THREADS} : (DecodeShape){1, 1, PLAIN_THREADS};
}

void cuda_module_source(const CudaModule *module, Buffer *source) {
    DecodeShape decode = cuda_module_decode_shape(module);
    buffer_format(source, "#define DECODE_HEADS %d\n", decode.heads);
    buffer_format(source, "#define DECODE_DEPTH %d\n", decode.depth);
    buffer_format(source, "#define WIDE_DECODE_THREADS %d\n", decode.wide_threads);
    buffer_format(source, "#define ELEMENT_SIZE %d\n", module->element_size);
    buffer_format(source, "#define KEY_SIZE %d\n", module->key_size);
    buffer_format(source, "#define VALUE_SIZE %d\n", module->value_size);
    buffer_format(source, "#define WARPS %d\n", module->warps);
    buffer_format(source, "#define STEP %d\n", module->step);
    buffer_format(source, "#define WIDTH %d\n", module->width);
    buffer_format(source, "#define HEAD_TILES %d\n", module->head_tiles);
    buffer_format(source, "#define SHARED_BYTES %ld\n", cuda_module_shared_bytes(module));
    buffer_format(source, "#define BACKWARD %d\n",
                  module->kind == MODULE_ATTENTION_BACKWARD ||
                      module->kind == MODULE_CAUSAL_BACKWARD);
    if (module->kind == MODULE_GROUPED || module->kind == MODULE_HOPPER_GROUPED) {
        grouped_module_macros(&module->grouped, source);
    }
    buffer_append_string(source, embedded_cuda_arguments);
    buffer_append_string(source, embedded_cuda_common);
    for (const char *const *part = PARTS[module->kind]; *part != NULL; part++) {
        buffer_append_string(source, *part);
    }
}
