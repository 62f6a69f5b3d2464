// Our own bf16 matmul for Hopper (compute capability 9.0). Its point is the epilogue: pointwise
// work on the product, which overlaps the next tile's multiplication and costs no pass over memory.
// Every element is summed in order of k, so results are repeatable, and the same in every variant.
//
// An epilogue is CUDA source that defines
//
//   struct EpilogueArguments { long long values[N]; }; // N >= 1
//   __device__ void epilogue(const EpilogueArguments &arguments, const hopper::Product &product,
//                            long long row, long long column, int thread);
//
// Its space is [m, n / parts]. One warp calls it, converged, for each block of `block_rows` ×
// HOPPER_BLOCK_COLUMNS elements. The block's first element, (row, column), is inside the space; the
// epilogue masks the rest. Thread t should take the 8 columns from 8 (t % 8), in rows t / 8 + 4 i.
// It reads them, rounded to bf16, with
//
//   uint4 hopper::load_product(product, int part, int row_in_block, int column_in_block);
//
// where part p of column c is the product's column p * n / parts + c. It does its own global loads
// (all of them first) and stores, in 136 registers, with no barriers and no shared memory. It may
// update a tensor in place, but neither writes a or b nor touches a stored product in memory.
// With `prefetch` it also defines
//
//   __device__ void epilogue_prefetch(const EpilogueArguments &arguments, long long row,
//                                     long long column, int thread);
//
// which some warp calls earlier for each block, and which passes an address in each 128 bytes that
// the block will load to `hopper::prefetch`. The kernel's other names are in `namespace hopper`, or
// start with HOPPER_.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "device/cuda/gpu.h"

enum {
    HOPPER_VARIANTS = 2, // tile and cluster shapes, for a tuner to choose among; 0 suits most calls
    HOPPER_BLOCK_COLUMNS = 64,
    HOPPER_BLOCK_THREADS = 32,
};

// What a kernel is compiled for. It then runs calls of any size.
typedef struct {
    int32_t variant;
    bool transpose_a;
    bool transpose_b;
    bool store_product; // in the call's `result`, which is otherwise unused
    bool has_epilogue;
    bool prefetch;
    int32_t parts;      // 1 or 2
    int32_t block_rows; // 32, or 16 if that many loads would not fit in the registers
} HopperOptions;

// The options of a call's matmul with no epilogue.
HopperOptions hopper_plain_options(const MatmulCall *call, int32_t variant);

const char *hopper_variant_name(int32_t variant);

// The kernel takes bf16 to bf16 without `accumulate`, with rows aligned to 16 bytes, k above 0, and
// n / parts a multiple of 8.
bool hopper_matmul_supports(const HopperOptions *options, const MatmulCall *call);

// Appends the source of `tile_kernel`, to be compiled for sm_90a. `prelude` comes before all that
// is ours, and `epilogue` before the kernel; either may be NULL. If the prelude defines
// HOPPER_WAIT_CYCLES, a wait that lasts longer traps.
void hopper_matmul_source(Buffer *source, const HopperOptions *options, const char *prelude,
                          const char *epilogue);

// Loaded code, which lives as long as its GPU.
typedef struct {
    HopperOptions options;
    CUfunction function;
    int32_t clusters; // that the GPU runs at once
} HopperKernel;

// Compiles and loads that source, on a GPU of HOPPER_CAPABILITY whose context is the calling
// thread's. May be called from several threads at once.
bool hopper_matmul_build(Gpu *gpu, const HopperOptions *options, const char *prelude,
                         const char *epilogue, HopperKernel *kernel, Error *error);

// Queues a supported call, with the N values of the epilogue's arguments, or NULL without one. It
// needs no scratch and no preparation, and may be recorded.
void hopper_matmul_run(Gpu *gpu, const HopperKernel *kernel, const MatmulCall *call,
                       const KernelArgument *values);
