#include "base/nf4.h"

#include <math.h>

#include "base/dtype.h"

// Quantiles of the normal distribution, with an exact zero.
const float NF4_LEVELS[NF4_LEVEL_COUNT] = {
    -1.0F,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
    -0.091050036F, 0.0F,        0.0795803F,   0.1609302F,  0.2461123F,   0.33791524F,
    0.44070983F,   0.562617F,   0.72295684F,  1.0F,
};

// Counts the midpoints below `ratio`, with no branch, so that its caller's loop vectorizes.
static inline int32_t nearest_level(float ratio) {
    int32_t code = 0;
#pragma GCC unroll 16
    for (int level = 1; level < NF4_LEVEL_COUNT; level++) {
        code += ratio > (NF4_LEVELS[level - 1] + NF4_LEVELS[level]) / 2;
    }
    return code;
}

float nf4_encode(const float elements[NF4_BLOCK], int8_t bytes[NF4_BLOCK_BYTES]) {
    float scale = floats_largest_magnitude(elements, NF4_BLOCK);
    float inverse = isnormal(scale) ? 1 / scale : 0;
    int32_t codes[NF4_BLOCK];
    for (int index = 0; index < NF4_BLOCK; index++) {
        codes[index] = nearest_level(elements[index] * inverse);
    }
    for (int index = 0; index < NF4_BLOCK_BYTES; index++) {
        int32_t pair = NF4_LEVEL_COUNT * codes[index] + codes[NF4_BLOCK_BYTES + index];
        bytes[index] = (int8_t)(pair - NF4_BYTE_BIAS);
    }
    return scale;
}
