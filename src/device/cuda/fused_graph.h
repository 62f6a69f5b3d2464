// Attention over packed sequences in bf16, as the graphs that cuDNN recognizes as its fused
// kernels. cuDNN matches them as patterns: it does not run the operations one by one.
#pragma once

#include "device/cuda/cudnn_builder.h"

#ifdef HAVE_CUDNN

// The tensors that have rows, each with its own stride and offsets.
typedef enum {
    RAGGED_QUERY,
    RAGGED_KEY,
    RAGGED_VALUE,
    RAGGED_OUTPUT,
    RAGGED_STATISTICS,
    RAGGED_COUNT,
} Ragged;

// All that decides a graph. Its fields are 64-bit, so that it has no padding and can be compared.
typedef struct {
    int64_t backward;
    int64_t deterministic;
    // All sequences are `longest` long. There are no lengths, offsets or stored shares, and the
    // statistics and the scratch are in cuDNN's own order, [sequences, heads, longest, size].
    int64_t dense;
    int64_t causal;
    // On Hopper the causal mask and the products' lengths are enough to hide what lies past a
    // sequence's end. NVIDIA's own graphs mask it again, for a tenth of the forward kernel's time.
    int64_t masks_padding;
    int64_t sequences;
    int64_t longest;
    int64_t heads;
    int64_t key_heads;
    int64_t key_size;
    int64_t value_size;
    int64_t strides[RAGGED_COUNT];
} FusedShape;

// The ids of the graphs' operands. Every gradient and scratch tensor must have the stride of the
// input that it belongs to: given another, cuDNN reports success and computes wrong values.
typedef enum {
    FUSED_LENGTHS = 1, // int32 [sequences]
    FUSED_OFFSETS,     // int64 [sequences + 1], in elements; one for each Ragged
    // One for each Ragged; the last two are results of the forward graph.
    FUSED_INPUTS = FUSED_OFFSETS + RAGGED_COUNT,
    FUSED_GRADIENTS = FUSED_INPUTS + RAGGED_COUNT,     // likewise; the last is scratch
    FUSED_QUERY_SUMS = FUSED_GRADIENTS + RAGGED_COUNT, // f32 scratch, unless deterministic
    // Scratch for each query head's share of a gradient, in rows that are longer by the group's
    // size.
    FUSED_KEY_SHARES,
    FUSED_VALUE_SHARES,
    // Floats in the host's memory.
    FUSED_SCALE,
    FUSED_ONE,
    FUSED_PADDING_SCORE,
    FUSED_FUTURE_SCORE,
    FUSED_ID_COUNT,
} FusedId;

// Adds the operations to an empty graph.
void fused_graph_build(CudnnGraph *graph, const FusedShape *shape);

#endif
