// Describes tensors to Hopper's copy engine.
#pragma once

#include "device/cuda/gpu.h"

// A matrix, or a stack of them, which is copied in swizzled boxes of rows of 128 or 64 bytes.
typedef struct {
    Rows matrix;
    DType dtype;
    int64_t rows;
    int64_t columns;
    int32_t box_rows;
    int64_t layers;       // 0 for a map of two axes
    int64_t layer_stride; // in elements; layers may overlap
    int32_t box_layers;   // 0 stands for 1
    bool is_narrow;       // a box's rows have 64 bytes, and that width's swizzle
} TensorLayout;

enum {
    TENSOR_MAP_LARGEST_SIZE = 1 << 30, // the copy engine's coordinates have 32 bits
};

// Whether the copy engine can take such rows.
static inline bool tensor_map_takes(Rows rows, DType dtype, int64_t columns) {
    return rows_are_aligned(rows, dtype) && rows.stride >= columns;
}

void tensor_map_encode(Gpu *gpu, const TensorLayout *layout, CUtensorMap *map);
