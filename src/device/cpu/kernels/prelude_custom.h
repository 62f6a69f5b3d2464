// The arithmetic of custom kernels: see tile/custom.h. prelude.h comes before it.

typedef unsigned long long u64;
typedef u64 u64v VECTOR_OF(u64);
typedef double f64;
typedef f64 f64v VECTOR_OF(f64);

#define OUT_OF_LINE static __attribute__((noinline, unused))
#define NOT_A_NUMBER __builtin_nanf("")
#define REREAD_MEMORY __asm__ volatile("" ::: "memory")

// `expression` is of the lanes' a and b, or of as many of them as it needs.
#define BY_LANE(type, expression, first, second, third)                                            \
    ({                                                                                             \
        type##v result;                                                                            \
        _Pragma("GCC unroll 1") EACH_LANE {                                                        \
            type a = (first)[lane], b = (second)[lane], c = (third)[lane];                         \
            result[lane] = expression;                                                             \
        }                                                                                          \
        result;                                                                                    \
    })

// Folds the upper half of the lanes onto the lower, again and again.
#define FOLD(type, combine, vector)                                                                \
    ({                                                                                             \
        type##v x = vector;                                                                        \
        _Pragma("GCC unroll 4") for (int half = LANES / 2; half > 0; half /= 2) {                  \
            x = combine(x, swap_##type##v(x, half));                                               \
        }                                                                                          \
        x[0];                                                                                      \
    })

// Running totals in place, along the middle axis of [outer, length, inner].
#define SCAN(type, combine, block, outer, length, inner, from_end)                                 \
    for (i64 line = 0; line < outer; line++) {                                                     \
        i64 step = from_end ? -inner : inner;                                                      \
        type##_cell *at = block + (line * length + (from_end ? length - 1 : 0)) * inner;           \
        for (i64 index = 1; index < length; index++, at += step) {                                 \
            for (i64 column = 0; column < inner; column++) {                                       \
                at[step + column] = combine(at[column], at[step + column]);                        \
            }                                                                                      \
        }                                                                                          \
    }

// Of `extent` numbers that go up by one from `first`, how many are below `bound`, or not above it.
INLINE i64 count_below(i64 first, i64 bound, int or_equal, i64 extent) {
    u64 distance = (u64)bound - (u64)first;
    return bound < first ? 0 : distance < (u64)extent ? (i64)distance + or_equal : extent;
}

#define DEFINE_BINARY(name, type, expression)                                                      \
    INLINE type name##_##type(type a, type b) {                                                    \
        return expression;                                                                         \
    }

#define DEFINE_UNARY(name, type, expression)                                                       \
    INLINE type name##_##type(type a) {                                                            \
        return expression;                                                                         \
    }

#define DEFINE_SWAP(type, bits)                                                                    \
    INLINE type##v swap_##type##v(type##v x, int half) {                                           \
        return SHUFFLE(x, ramp_##bits##v(0) ^ half);                                               \
    }

#if LANES == 16
#define EVEN_NUMBERS 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#elif LANES == 8
#define EVEN_NUMBERS 0, 2, 4, 6, 8, 10, 12, 14
#else
#define EVEN_NUMBERS 0, 2, 4, 6
#endif

#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#define EVEN_LANES(a, b) SHUFFLE(a, b, EVEN_NUMBERS)
#else
#define SHUFFLE __builtin_shuffle
#define EVEN_LANES(a, b) SHUFFLE(a, b, (i32v){EVEN_NUMBERS})
#endif

// GCC compares vectors that take two registers lane by lane, unless it is given their halves.
#define DEFINE_WIDE_COMPARISON(name, sign, type)                                                   \
    INLINE flag name##_##type(type a, type b) {                                                    \
        return a sign b ? YES : NO;                                                                \
    }                                                                                              \
    INLINE flagv name##_##type##v(type##v a, type##v b) {                                          \
        union {                                                                                    \
            type##v whole;                                                                         \
            type __attribute__((vector_size(sizeof(i32v)))) halves[2];                             \
        } left = {a}, right = {b};                                                                 \
        return EVEN_LANES((i32v)(left.halves[0] sign right.halves[0]),                             \
                          (i32v)(left.halves[1] sign right.halves[1]));                            \
    }

#define DEFINE_COMPARISONS(DEFINE, type)                                                           \
    DEFINE(is_less, <, type)                                                                       \
    DEFINE(is_equal, ==, type)                                                                     \
    DEFINE(is_less_or_equal, <=, type)

DEFINE_COMPARISONS(DEFINE_COMPARISON, f32)
DEFINE_COMPARISONS(DEFINE_COMPARISON, i32)
DEFINE_COMPARISONS(DEFINE_WIDE_COMPARISON, i64)

// --- Bools ---

#define DEFINE_FLAG(type)                                                                          \
    DEFINE_BINARY(add, type, a ^ b)                                                                \
    DEFINE_BINARY(subtract, type, a ^ b)                                                           \
    DEFINE_BINARY(multiply, type, (a & b))                                                         \
    DEFINE_BINARY(larger, type, a | b)                                                             \
    DEFINE_BINARY(smaller, type, (a & b))                                                          \
    DEFINE_BINARY(is_equal, type, ~(a ^ b))                                                        \
    DEFINE_BINARY(is_less, type, (~a & b))                                                         \
    DEFINE_BINARY(is_less_or_equal, type, ~a | b)

DEFINE_FLAG(flag)
DEFINE_FLAG(flagv)

// --- Integers, which wrap around ---

#define DEFINE_WRAPPING(type, bare, bits)                                                          \
    DEFINE_BINARY(add, type, (type)((bare)a + (bare)b))                                            \
    DEFINE_BINARY(subtract, type, (type)((bare)a - (bare)b))                                       \
    DEFINE_BINARY(multiply, type, (type)((bare)a * (bare)b))                                       \
    DEFINE_BINARY(larger, type, select_##type(is_less_##type(a, b), b, a))                         \
    DEFINE_BINARY(smaller, type, select_##type(is_less_##type(b, a), b, a))                        \
    DEFINE_BINARY(shift_left, type, (type)((bare)a << (bare)(b & (bits - 1))))                     \
    DEFINE_BINARY(shift_right, type, a >> (b & (bits - 1)))                                        \
    DEFINE_BINARY(shift_right_unsigned, type, (type)((bare)a >> (bare)(b & (bits - 1))))           \
    DEFINE_UNARY(negate, type, (type)(-(bare)a))                                                   \
    DEFINE_UNARY(abs, type, larger_##type(a, negate_##type(a)))

#define DEFINE_INTEGER(type, bare, bits)                                                           \
    DEFINE_WRAPPING(type, bare, bits)                                                              \
    DEFINE_WRAPPING(type##v, bare##v, bits)                                                        \
    DEFINE_SWAP(type, type)                                                                        \
    DEFINE_BINARY(quotient, type, b == 0 || b == -1 ? multiply_##type(a, b) : a / b)               \
    DEFINE_BINARY(remainder, type, b == 0 || b == -1 ? 0 : a % b)                                  \
    DEFINE_BINARY(quotient_unsigned, type, b == 0 ? 0 : (type)((bare)a / (bare)b))                 \
    DEFINE_BINARY(remainder_unsigned, type, b == 0 ? 0 : (type)((bare)a % (bare)b))                \
    INLINE type##v stride_##type##v(type first, type step) {                                       \
        return (type##v)((bare)first + (bare)step * (bare##v){LANE_NUMBERS});                      \
    }

DEFINE_INTEGER(i32, u32, 32)
DEFINE_INTEGER(i64, u64, 64)

// An f64 quotient of such small numbers never rounds up to the next integer.
DEFINE_BINARY(quotient, i32v, CAST_VECTOR(i32v, CAST_VECTOR(f64v, a) / CAST_VECTOR(f64v, b)))
DEFINE_BINARY(remainder, i32v, subtract_i32v(a, multiply_i32v(quotient_i32v(a, b), b)))

DEFINE_BINARY(multiply_high_unsigned, i32, (i32)((u64)(u32)a *(u32)b >> 32))
DEFINE_BINARY(multiply_high_unsigned, i64, (i64)((unsigned __int128)(u64)a *(u64)b >> 64))

typedef u64 pairv __attribute__((vector_size(sizeof(i32v))));

// Of the first lanes of each pair.
INLINE pairv whole_products(pairv a, pairv b) {
#if defined(__AVX2__) && LANES >= 8
    __asm__("vpmuludq %1, %0, %0" : "+v"(a) : "v"(b));
    return a;
#else
    return (a & 0xFFFFFFFF) * (b & 0xFFFFFFFF);
#endif
}

INLINE i32v multiply_high_unsigned_i32v(i32v a, i32v b) {
    pairv even = whole_products((pairv)a, (pairv)b);
    pairv odd = whole_products((pairv)a >> 32, (pairv)b >> 32);
    return (i32v)(even >> 32 | (odd & 0xFFFFFFFF00000000));
}

// --- Floats ---

#define DEFINE_REAL(type)                                                                          \
    DEFINE_BINARY(add, type, a + b)                                                                \
    DEFINE_BINARY(subtract, type, a - b)                                                           \
    DEFINE_BINARY(multiply, type, (a * b))                                                         \
    DEFINE_BINARY(divide, type, a / b)

// Of a NaN and a number, the number.
#define DEFINE_REAL_EXTREMA(type)                                                                  \
    DEFINE_BINARY(larger, type,                                                                    \
                  select_##type(is_less_##type(a, b) | ~is_equal_##type(a, a), b, a))              \
    DEFINE_BINARY(smaller, type, select_##type(is_less_##type(b, a) | ~is_equal_##type(a, a), b, a))

DEFINE_REAL(f32)
DEFINE_REAL(f32v)
DEFINE_REAL_EXTREMA(f32)
DEFINE_SWAP(f32, i32)

#if defined(__AVX512DQ__) && LANES == 16
#define RANGE(mode, a, b)                                                                          \
    ({                                                                                             \
        __asm__("vrangeps $" #mode ", %1, %0, %0" : "+v"(a) : "v"(b));                             \
        a;                                                                                         \
    })
DEFINE_BINARY(larger, f32v, RANGE(5, a, b))
DEFINE_BINARY(smaller, f32v, RANGE(4, a, b))
#else
DEFINE_REAL_EXTREMA(f32v)
#endif

// --- Floats of 16 bits. A code is their bits. ---

typedef unsigned short f16;
typedef f16 f16v VECTOR_OF(f16);

#if defined(__F16C__) && LANES >= 8
INLINE f32v from_f16(f16v x) {
    f32v wide;
    __asm__("vcvtph2ps %1, %0" : "=v"(wide) : "vm"(x));
    return wide;
}

INLINE f16v to_f16(f32v x) {
    f16v narrow;
    __asm__("vcvtps2ph $0, %1, %0" : "=v"(narrow) : "v"(x));
    return narrow;
}
#else
INLINE f32v from_f16(f16v x) {
    i32v bits = CAST_VECTOR(i32v, x);
    i32v magnitude = bits & 0x7FFF;
    i32v normal = (magnitude << 13) + (112 << 23) + ((magnitude >= 0x7C00) & (112 << 23));
    i32v subnormal = (i32v)(CAST_VECTOR(f32v, magnitude) * 0x1p-24f);
    return (f32v)((u32v)select_i32v(magnitude < 0x400, subnormal, normal) | (u32v)bits >> 15 << 31);
}

INLINE f16v to_f16(f32v x) {
    i32v magnitude = (i32v)x & 0x7FFFFFFF;
    i32v bounded = minimum_i32v(magnitude, splat_i32v(143 << 23)); // 2^16, which is infinite
    i32v normal = (bounded - (112 << 23) + 0xFFF + (bounded >> 13 & 1)) >> 13;
    // Numbers near 1/2 are as far apart as the subnormal ones, so the sum does the rounding.
    i32v subnormal = (i32v)((f32v)bounded + 0.5f) - (126 << 23);
    i32v bits = select_i32v(bounded < 113 << 23, subnormal, normal);
    bits = select_i32v(magnitude > 0x7F800000, splat_i32v(0x7E00), bits);
    return CAST_VECTOR(f16v, bits | ((i32v)x >> 16 & 0x8000));
}
#endif

#define DEFINE_FORMAT(format, encoded, decoded, rounded)                                           \
    INLINE i32v encode_##format##v(f32v x) {                                                       \
        return encoded;                                                                            \
    }                                                                                              \
    INLINE f32v decode_##format##v(i32v x) {                                                       \
        return decoded;                                                                            \
    }                                                                                              \
    INLINE i32 encode_##format(f32 x) {                                                            \
        return encode_##format##v(splat_f32v(x))[0];                                               \
    }                                                                                              \
    INLINE f32 decode_##format(i32 x) {                                                            \
        return decode_##format##v(splat_i32v(x))[0];                                               \
    }                                                                                              \
    DEFINE_BY_VECTOR(round_to_##format, f32, rounded)

DEFINE_FORMAT(bf16, (i32v)((u32v)nearest_bf16(x) >> 16), (f32v)((u32v)x << 16), nearest_bf16(x))
DEFINE_FORMAT(f16, CAST_VECTOR(i32v, to_f16(x)), from_f16(CAST_VECTOR(f16v, x)),
              from_f16(to_f16(x)))

// --- Types that a kernel defines if it has them ---

#define DEFINE_F16 DEFINE_MEMORY(f16, f32, from_f16(x), to_f16(x))

// After prelude_codes.h.
#define DEFINE_FP8(format)                                                                         \
    typedef code format;                                                                           \
    typedef codev format##v;                                                                       \
    DEFINE_MEMORY(format, f32, decode_##format##v(widen_code(x)),                                  \
                  narrow_code(encode_##format##v(x)))                                              \
    DEFINE_BY_VECTOR(round_to_##format, f32, decode_##format##v(encode_##format##v(x)))

#define DEFINE_F64                                                                                 \
    DEFINE_SELECT(f64, i64v)                                                                       \
    DEFINE_COMPARISONS(DEFINE_WIDE_COMPARISON, f64)                                                \
    DEFINE_REAL(f64)                                                                               \
    DEFINE_REAL(f64v)                                                                              \
    DEFINE_REAL_EXTREMA(f64)                                                                       \
    DEFINE_REAL_EXTREMA(f64v)                                                                      \
    DEFINE_SWAP(f64, i64)                                                                          \
    DEFINE_MEMORY(f64, f64, x, x)                                                                  \
    DEFINE_UNARY(negate, f64, -a)                                                                  \
    DEFINE_UNARY(negate, f64v, -a)                                                                 \
    DEFINE_UNARY(abs, f64, __builtin_fabs(a))                                                      \
    DEFINE_UNARY(abs, f64v, (f64v)((u64v)a << 1 >> 1))                                             \
    DEFINE_UNARY(rsqrt, f64, 1 / __builtin_sqrt(a))                                                \
    DEFINE_UNARY(sigmoid, f64, 1 / (1 + __builtin_exp(-a)))
