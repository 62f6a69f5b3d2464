// The hand-written kernels. A module is a few files of kernels/, specialized by constants.
#pragma once

#include "base/buffer.h"
#include "base/dtype.h"
#include "device/cuda/kernels/arguments.h"
#include "device/listed_plan.h"

typedef enum {
    MODULE_ATTENTION_FORWARD,
    MODULE_ATTENTION_BACKWARD,
    MODULE_CAUSAL_FORWARD,
    MODULE_CAUSAL_BACKWARD,
    MODULE_CODES,
    MODULE_GLUE,
    MODULE_GROUPED,
    MODULE_HOPPER_GROUPED,
    MODULE_ROUTING,
    MODULE_LISTED, // the general kernels for lists of keys
    MODULE_HOPPER_ATTEND,
    MODULE_HOPPER_QUERY_GRADIENT,
    MODULE_HOPPER_TABLE_GRADIENT,
    MODULE_HOPPER_SCORES,
    MODULE_HOPPER_SCORES_BACKWARD,
    MODULE_HOPPER_SEARCH,
    MODULE_SCATTER,
    MODULE_SWAP,
} CudaModuleKind;

// What a kernel for grouped products is compiled for. The fields after the types are flags.
typedef struct {
    DType a_dtype;
    DType b_dtype;
    DType result_dtype;
    int32_t of_sums;
    int32_t transpose_a;
    int32_t transpose_b;
    int32_t accumulate;
    int32_t has_factor; // one scale for each operand
    int32_t has_blocks;
    int32_t promotes; // moves the tensor cores' sums to fp32 after each 128 terms
} GroupedForm;

// Has no padding, and so can be a key. The fields that a kind does not use are 0.
typedef struct {
    CudaModuleKind kind;
    int32_t element_size;
    int32_t key_size;
    int32_t value_size;
    int32_t warps;      // in a block
    int32_t step;       // rows of the other side that a block of attention holds at once
    int32_t width;      // columns that a thread of scatter moves at once
    int32_t head_tiles; // over which the gradient of a listed table is summed
    GroupedForm grouped;
} CudaModule;

// Its tiles fit in `shared_limit` bytes on every GPU from Ampere on.
CudaModule cuda_attention_module(const CoarseCall *call, int64_t shared_limit);
CudaModule cuda_causal_module(CoarseKind kind);
CudaModule cuda_codes_module(void);
CudaModule cuda_glue_module(void);
CudaModule cuda_routing_module(void);
CudaModule cuda_swap_module(void);
CudaModule cuda_scatter_module(const ScatterCall *call);
CudaModule cuda_listed_module(DType dtype);

// Each has one kernel, `hopper_listed`.
CudaModule cuda_hopper_listed_module(CudaModuleKind kind, const ListedShape *shape);

// The dynamic shared memory of an attention module's tiled kernels, or of one for Hopper.
int64_t cuda_module_shared_bytes(const CudaModule *module);

// How the decoding kernels of an attention module are built.
typedef struct {
    int32_t heads;        // that a block of the kernel for many rows takes
    int32_t depth;        // keys that a team of lanes loads at once
    int32_t wide_threads; // in a block of the kernel for few rows
} DecodeShape;

DecodeShape cuda_module_decode_shape(const CudaModule *module);

void cuda_module_source(const CudaModule *module, Buffer *source);

// Whether every row starts on a 16-byte boundary.
static inline bool rows_are_aligned(Rows rows, DType dtype) {
    return ((uintptr_t)rows.data | (uintptr_t)(rows.stride * dtype_size(dtype))) % 16 == 0;
}
