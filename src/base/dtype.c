#include "base/dtype.h"

#include <math.h>

#define INLINE static inline
#include "base/kernels/codecs.h"

static const struct {
    const char *name;
    int64_t size;
    bool is_float;
    int (*encode)(float value);
    float (*decode)(int code);
} FORMATS[DTYPE_COUNT] = {
    [DTYPE_F32] = {"f32", 4, true},
    [DTYPE_BF16] = {"bf16", 2, true},
    [DTYPE_F16] = {"f16", 2, true},
    [DTYPE_I16] = {"i16", 2, false},
    [DTYPE_I32] = {"i32", 4, false},
    [DTYPE_I64] = {"i64", 8, false},
    [DTYPE_I8] = {"i8", 1, false},
    [DTYPE_BOOL] = {"bool", 1, false},
    [DTYPE_F64] = {"f64", 8, true},
    [DTYPE_E4M3] = {"e4m3", 1, false, encode_e4m3, decode_e4m3},
    [DTYPE_E5M2] = {"e5m2", 1, false, encode_e5m2, decode_e5m2},
    [DTYPE_E8M0] = {"e8m0", 1, false, encode_e8m0, decode_e8m0},
    [DTYPE_HIF8] = {"hif8", 1, false, encode_hif8, decode_hif8},
};

typedef union {
    float f32;
    double f64;
    uint16_t half;
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    uint8_t byte;
} Element;

int64_t dtype_size(DType dtype) {
    return FORMATS[dtype].size;
}

const char *dtype_name(DType dtype) {
    return FORMATS[dtype].name;
}

bool dtype_is_float(DType dtype) {
    return FORMATS[dtype].is_float;
}

// With a mask, as a branch around arithmetic on floats would keep a loop from vectorizing.
static inline uint32_t choose(bool condition, uint32_t if_true, uint32_t if_false) {
    uint32_t mask = -(uint32_t)condition;
    return (if_true & mask) | (if_false & ~mask);
}

// What the biases of the two formats' exponents differ by, in an fp32 number's bits.
#define F16_REBIAS ((127U - 15) << 23)

inline float f16_to_float(uint16_t bits) {
    uint32_t magnitude = bits & 0x7FFF;
    uint32_t wide = (magnitude << 13) + F16_REBIAS;
    wide = choose(magnitude >= 0x7C00, wide + F16_REBIAS, wide);
    wide = choose(magnitude < 0x400, codec_bits((float)(int32_t)magnitude * 0x1p-24F), wide);
    return codec_float(wide | (uint32_t)(bits & 0x8000) << 16);
}

inline uint16_t f16_from_float(float value) {
    uint32_t magnitude = codec_bits(value) & 0x7FFFFFFF;
    // Rounding up carries into the exponent.
    uint32_t half = (magnitude - F16_REBIAS + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
    // Numbers near 0.5 are as far apart as f16's subnormal ones, so the sum does the rounding.
    uint32_t subnormal = codec_bits(codec_float(magnitude) + 0.5F) - codec_bits(0.5F);
    half = choose(magnitude < codec_bits(0x1p-14F), subnormal, half);
    half = choose(magnitude >= codec_bits(65520.0F), 0x7C00, half);
    half = choose(magnitude > codec_bits(INFINITY), 0x7E00, half);
    return (uint16_t)(half | ((codec_bits(value) >> 16) & 0x8000));
}

double dtype_load(DType dtype, const void *elements, int64_t index) {
    Element element = {.i64 = 0};
    memcpy(&element, (const char *)elements + index * dtype_size(dtype), (size_t)dtype_size(dtype));
    switch (dtype) {
    case DTYPE_F32:
        return element.f32;
    case DTYPE_F64:
        return element.f64;
    case DTYPE_BF16:
        return bf16_to_float(element.half);
    case DTYPE_F16:
        return f16_to_float(element.half);
    case DTYPE_I8:
        return element.i8;
    case DTYPE_I16:
        return element.i16;
    case DTYPE_I32:
        return element.i32;
    case DTYPE_I64:
        return (double)element.i64;
    case DTYPE_BOOL:
        return element.byte != 0;
    default:
        return FORMATS[dtype].decode(element.byte);
    }
}

static int64_t truncated(double value) {
    return fabs(value) < 0x1p63 ? (int64_t)value : 0;
}

void dtype_store(DType dtype, void *elements, int64_t index, double value) {
    Element element;
    switch (dtype) {
    case DTYPE_F32:
        element.f32 = (float)value;
        break;
    case DTYPE_F64:
        element.f64 = value;
        break;
    case DTYPE_BF16:
        element.half = bf16_from_float((float)value);
        break;
    case DTYPE_F16:
        element.half = f16_from_float((float)value);
        break;
    case DTYPE_I8:
        element.i8 = (int8_t)truncated(value);
        break;
    case DTYPE_I16:
        element.i16 = (int16_t)truncated(value);
        break;
    case DTYPE_I32:
        element.i32 = (int32_t)truncated(value);
        break;
    case DTYPE_I64:
        element.i64 = truncated(value);
        break;
    case DTYPE_BOOL:
        element.byte = value != 0;
        break;
    default:
        element.byte = (uint8_t)FORMATS[dtype].encode((float)value);
    }
    memcpy((char *)elements + index * dtype_size(dtype), &element, (size_t)dtype_size(dtype));
}

double dtype_round(DType dtype, double value) {
    Element element;
    dtype_store(dtype, &element, 0, value);
    return dtype_load(dtype, &element, 0);
}

// Whole models pass through these two on loading and saving, so they are loops that vectorize, once
// they are inlined with their conversion.
static inline void widen(char *restrict target, const char *restrict source, int64_t count,
                         float (*convert)(uint16_t)) {
    for (int64_t index = 0; index < count; index++) {
        uint16_t bits;
        memcpy(&bits, source + 2 * index, sizeof bits);
        float value = convert(bits);
        memcpy(target + 4 * index, &value, sizeof value);
    }
}

static inline void narrow(char *restrict target, const char *restrict source, int64_t count,
                          uint16_t (*convert)(float)) {
    for (int64_t index = 0; index < count; index++) {
        float value;
        memcpy(&value, source + 4 * index, sizeof value);
        uint16_t bits = convert(value);
        memcpy(target + 2 * index, &bits, sizeof bits);
    }
}

void dtype_convert(DType to, void *target, DType from, const void *source, int64_t count) {
    if (count == 0) {
        return;
    }
    if (to == from) {
        memcpy(target, source, (size_t)(count * dtype_size(to)));
    } else if (to == DTYPE_F32 && from == DTYPE_BF16) {
        widen(target, source, count, bf16_to_float);
    } else if (to == DTYPE_BF16 && from == DTYPE_F32) {
        narrow(target, source, count, bf16_from_float);
    } else if (to == DTYPE_F32 && from == DTYPE_F16) {
        widen(target, source, count, f16_to_float);
    } else if (to == DTYPE_F16 && from == DTYPE_F32) {
        narrow(target, source, count, f16_from_float);
    } else {
        for (int64_t index = 0; index < count; index++) {
            dtype_store(to, target, index, dtype_load(from, source, index));
        }
    }
}
