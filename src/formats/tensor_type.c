#include "formats/tensor_type.h"

#include <math.h>

enum {
    Q8_COUNT = 32,
    Q8_LARGEST = 127,
};

typedef struct {
    uint16_t scale; // f16
    int8_t multiples[Q8_COUNT];
} Q8Block;

static const TensorTypeFacts FACTS[] = {
    [TENSOR_F32] = {"f32", DTYPE_F32, 1, 4, INFINITY},
    [TENSOR_F16] = {"f16", DTYPE_F16, 1, 2, 65520.0F},
    [TENSOR_BF16] = {"bf16", DTYPE_BF16, 1, 2, 0x1.FFp127F},
    [TENSOR_Q8_0] = {"q8_0", DTYPE_I8, Q8_COUNT, sizeof(Q8Block), 65520.0F * Q8_LARGEST},
    [TENSOR_I64] = {"i64", DTYPE_I64, 1, 8, 0x1p24F},
};

const TensorTypeFacts *tensor_type_facts(TensorType type) {
    return &FACTS[type];
}

TensorType tensor_type_of(DType dtype) {
    TensorType type = TENSOR_F32;
    while (type < TENSOR_I64 && FACTS[type].dtype != dtype) {
        type++;
    }
    return type;
}

int64_t tensor_type_size(TensorType type, int64_t count) {
    return count / FACTS[type].block_count * FACTS[type].block_size;
}

// As roundf(), which is a call: ties go away from zero. Adding 0.5 would also round up the number
// just below it.
static int8_t round_away(float value) {
    return (int8_t)(int32_t)(value + copysignf(0x1.FFFFFEp-2F, value));
}

// The reference multiplies by the inverse of the scale before that is rounded to f16.
static Q8Block quantize(const float *elements) {
    float scale = floats_largest_magnitude(elements, Q8_COUNT) / Q8_LARGEST;
    float inverse = scale > 0x1p-128F ? 1 / scale : 0;
    Q8Block block = {f16_from_float(scale)};
    for (int index = 0; index < Q8_COUNT; index++) {
        block.multiples[index] = round_away(elements[index] * inverse);
    }
    return block;
}

void tensor_type_encode(TensorType type, const float *elements, int64_t count, void *bytes) {
    if (type != TENSOR_Q8_0) {
        dtype_convert(FACTS[type].dtype, bytes, DTYPE_F32, elements, count);
        return;
    }
    for (int64_t index = 0; index < count / Q8_COUNT; index++) {
        Q8Block block = quantize(elements + index * Q8_COUNT);
        memcpy((char *)bytes + index * sizeof block, &block, sizeof block);
    }
}
