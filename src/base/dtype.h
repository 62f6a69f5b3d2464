// Number formats, and conversions between them that round to nearest, ties to even.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef enum {
    DTYPE_F32,
    DTYPE_BF16,
    DTYPE_F16, // a storage format of weight files; graphs do not compute in it
    DTYPE_I8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_BOOL, // one byte, 0 or 1
    DTYPE_F64,  // of users' kernels alone
    // Codes of one byte: see kernels/codecs.h. Graphs cast to and from them, and multiply matrices.
    DTYPE_E4M3,
    DTYPE_E5M2,
    DTYPE_E8M0,
    DTYPE_HIF8,
    DTYPE_COUNT,
} DType;

int64_t dtype_size(DType dtype);
const char *dtype_name(DType dtype);
bool dtype_is_float(DType dtype);

static inline bool dtype_is_code(DType dtype) {
    return dtype >= DTYPE_E4M3;
}

// The value nearest to `value` that the format holds; integers truncate.
double dtype_round(DType dtype, double value);

// One element of an array, which need not be aligned.
double dtype_load(DType dtype, const void *elements, int64_t index);
void dtype_store(DType dtype, void *elements, int64_t index, double value);

// Converts `count` elements between arrays that do not overlap and need not be aligned.
void dtype_convert(DType to, void *target, DType from, const void *source, int64_t count);

float f16_to_float(uint16_t bits);
uint16_t f16_from_float(float value);

static inline float bf16_to_float(uint16_t bits) {
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

static inline uint16_t bf16_from_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    // Rounding could carry a NaN's payload into the exponent and the sign.
    bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
    uint32_t rounded = bits + 0x7FFF + ((bits >> 16) & 1);
    return (uint16_t)((is_nan ? bits | 0x400000 : rounded) >> 16);
}

// An fp32 number as its nearest bf16 and a 16-bit remainder, with no bit lost. Ties round away
// from zero, so that the remainder fits.
static inline uint16_t float_high_half(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((bits + 0x8000) >> 16);
}

static inline int16_t float_low_half(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (int16_t)(uint16_t)bits;
}

static inline float float_from_halves(uint16_t high, int16_t low) {
    uint32_t bits = ((uint32_t)high << 16) + (uint32_t)low;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Finite magnitudes are ordered as their bits are, and a maximum of integers vectorizes.
static inline float floats_largest_magnitude(const float *elements, int count) {
    int32_t largest = 0;
    for (int index = 0; index < count; index++) {
        int32_t bits;
        memcpy(&bits, &elements[index], sizeof bits);
        bits &= INT32_MAX;
        largest = bits > largest ? bits : largest;
    }
    float magnitude;
    memcpy(&magnitude, &largest, sizeof magnitude);
    return magnitude;
}
