#include "device/cuda/tensor_map.h"

#include "base/integer.h"

enum {
    BOX_ROW_BYTES = 128,
};

void tensor_map_encode(Gpu *gpu, const TensorLayout *layout, CUtensorMap *map) {
    int64_t size = dtype_size(layout->dtype);
    CUtensorMapDataType type = layout->dtype == DTYPE_F32    ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32
                               : layout->dtype == DTYPE_BF16 ? CU_TENSOR_MAP_DATA_TYPE_BFLOAT16
                                                             : CU_TENSOR_MAP_DATA_TYPE_UINT8;
    const cuuint64_t sizes[] = {layout->columns, layout->rows, layout->layers};
    const cuuint64_t strides[] = {layout->matrix.stride * size, layout->layer_stride * size};
    int64_t row_bytes = layout->is_narrow ? BOX_ROW_BYTES / 2 : BOX_ROW_BYTES;
    CUtensorMapSwizzle swizzle =
        layout->is_narrow ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B;
    const cuuint32_t box[] = {row_bytes / size, layout->box_rows, max64(layout->box_layers, 1)};
    const cuuint32_t element_steps[] = {1, 1, 1};
    GPU_CALL(gpu, cuTensorMapEncodeTiled, map, type, layout->layers > 0 ? 3 : 2,
             layout->matrix.data, sizes, strides, box, element_steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
             swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}
