// What generated CPU kernels are written in: see tile/source.h. It includes no header, since
// parsing one would take longer than compiling the kernel.

typedef float f32;
typedef unsigned short bf16;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned char byte;
typedef int flag; // 0 or -1, as comparing vectors gives

typedef union {
    void *pointer;
    i64 integer;
} KernelArgument;

// Vectors in memory need no alignment, and may alias anything. The order of the two counts: with
// x86-64's, which keeps aligned moves on the stack, GCC 14 for Arm crashes.
#ifdef __aarch64__
#define LOOSE may_alias, aligned(1)
#else
#define LOOSE aligned(1), may_alias
#endif
#define VECTOR_OF(type) __attribute__((vector_size(LANES * sizeof(type)), LOOSE))
typedef f32 f32v VECTOR_OF(f32);
typedef bf16 bf16v VECTOR_OF(bf16);
typedef i8 i8v VECTOR_OF(i8);
typedef i16 i16v VECTOR_OF(i16);
typedef i32 i32v VECTOR_OF(i32);
typedef u32 u32v VECTOR_OF(u32);
typedef i64 i64v VECTOR_OF(i64);
typedef byte bytev VECTOR_OF(byte);
typedef i32v flagv;

#define INLINE static inline __attribute__((always_inline))
#define EACH_LANE for (int lane = 0; lane < LANES; lane++)
#define YES (-1)
#define NO 0
#define INFINITE __builtin_inff()
#define CAST(type, x) ((type)(x))
#define CAST_VECTOR(type, x) __builtin_convertvector(x, type)

#if LANES == 16
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#elif LANES == 8
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#else
#define LANE_NUMBERS 0, 1, 2, 3
#endif

// --- Every type ---

// Subtracting zero keeps the sign of -0, which adding would not.
#define DEFINE_SELECT(type, bits)                                                                  \
    INLINE type##v splat_##type##v(type x) {                                                       \
        return x - (type##v){0};                                                                   \
    }                                                                                              \
    INLINE type select_##type(flag condition, type a, type b) {                                    \
        return condition ? a : b;                                                                  \
    }                                                                                              \
    INLINE type##v select_##type##v(flagv condition, type##v a, type##v b) {                       \
        bits mask = CAST_VECTOR(bits, condition);                                                  \
        return (type##v)(((bits)a & mask) | ((bits)b & ~mask));                                    \
    }

#define DEFINE_COMPARISON(name, sign, type)                                                        \
    INLINE flag name##_##type(type a, type b) {                                                    \
        return a sign b ? YES : NO;                                                                \
    }                                                                                              \
    INLINE flagv name##_##type##v(type##v a, type##v b) {                                          \
        return CAST_VECTOR(flagv, a sign b);                                                       \
    }

#define DEFINE_EXTREMA(type)                                                                       \
    INLINE type maximum_##type(type a, type b) {                                                   \
        return select_##type(less_##type(a, b), b, a);                                             \
    }                                                                                              \
    INLINE type minimum_##type(type a, type b) {                                                   \
        return select_##type(less_##type(b, a), b, a);                                             \
    }

#define DEFINE_NUMBER(type, bits)                                                                  \
    DEFINE_SELECT(type, bits)                                                                      \
    DEFINE_COMPARISON(less, <, type)                                                               \
    DEFINE_COMPARISON(equal, ==, type)                                                             \
    DEFINE_EXTREMA(type)                                                                           \
    DEFINE_EXTREMA(type##v)                                                                        \
    INLINE type##v ramp_##type##v(type first) {                                                    \
        return first + (type##v){LANE_NUMBERS};                                                    \
    }

DEFINE_SELECT(flag, i32v)
DEFINE_NUMBER(f32, i32v)
DEFINE_NUMBER(i32, i32v)
DEFINE_NUMBER(i64, i64v)

// --- Across lanes ---

// Folds the upper half of the lanes onto the lower, again and again.
#define DEFINE_FOLD(name, type, combine)                                                           \
    INLINE type name(type##v x) {                                                                  \
        _Pragma("GCC unroll 4") for (int half = LANES / 2; half > 0; half /= 2) {                  \
            type##v y = SWAP_LANES(x, half);                                                       \
            x = combine;                                                                           \
        }                                                                                          \
        return x[0];                                                                               \
    }

#ifdef __clang__
#define SWAP_LANES(x, half) __builtin_shufflevector(x, ramp_i32v(0) ^ half)
#else
#define SWAP_LANES(x, half) __builtin_shuffle(x, ramp_i32v(0) ^ half)
#endif

DEFINE_FOLD(lanes_add, f32, x + y)
DEFINE_FOLD(lanes_maximum, f32, maximum_f32v(x, y))
DEFINE_FOLD(all_flagv, flag, (x & y))

// --- Functions of floats ---

#define DEFINE_BY_LANE(name)                                                                       \
    INLINE f32 name##_f32(f32 x) {                                                                 \
        return __builtin_##name##f(x);                                                             \
    }                                                                                              \
    INLINE f32v name##_f32v(f32v x) {                                                              \
        EACH_LANE x[lane] = name##_f32(x[lane]);                                                   \
        return x;                                                                                  \
    }

// A scalar goes through the vector code, so a value does not depend on how it was fused.
#define DEFINE_BY_VECTOR(name, result, expression)                                                 \
    INLINE result##v name##_f32v(f32v x) {                                                         \
        return expression;                                                                         \
    }                                                                                              \
    INLINE result name##_f32(f32 x) {                                                              \
        return name##_f32v(splat_f32v(x))[0];                                                      \
    }

INLINE f32v multiply_add(f32v a, f32v b, f32v addend) {
#if defined(__FMA__) && LANES >= 8
    __asm__("vfmadd213ps %2, %1, %0" : "+v"(a) : "v"(b), "vm"(addend));
    return a;
#else
    return a * b + addend;
#endif
}

INLINE f32v square_root(f32v x) {
#if defined(__AVX__) && LANES >= 8
    __asm__("vsqrtps %0, %0" : "+v"(x));
#else
    EACH_LANE x[lane] = __builtin_sqrtf(x[lane]);
#endif
    return x;
}

// e^x = 2^n e^r with |r| <= ln(2) / 2, where seven terms of the series reach fp32's precision.
INLINE f32v exponential(f32v x) {
    // At these bounds 2^n is 0 and infinity. A NaN passes through.
    x = minimum_f32v(maximum_f32v(x, splat_f32v(-88.0f)), splat_f32v(89.0f));
    // Adding 1.5 × 2^23 leaves the nearest integer in the low bits.
    f32v shifted = multiply_add(x, splat_f32v(1.44269504f), splat_f32v(0x1.8p23f));
    f32v n = shifted - 0x1.8p23f;
    // ln(2) in two parts, the first so short that its product with n is exact.
    f32v r = multiply_add(n, splat_f32v(-0x1.62ep-1f), x);
    r = multiply_add(n, splat_f32v(-0x1.0bfbe8p-15f), r);
    // Pairs of terms are independent of each other, which halves the chain of latencies.
    f32v square = r * r;
    f32v series = multiply_add(r, splat_f32v(1.0f / 120), splat_f32v(1.0f / 24));
    series = multiply_add(square, splat_f32v(1.0f / 720), series);
    series = multiply_add(series, square, multiply_add(r, splat_f32v(1.0f / 6), splat_f32v(0.5f)));
    series = multiply_add(series, square, r) + 1.0f;
    return series * (f32v)(((u32v)shifted + 127) << 23);
}

// x = 2^n (1 + f) with 1 + f between sqrt(1/2) and sqrt(2). Then ln(1 + f) = 2 atanh(s) for
// s = f / (2 + f), where five terms of the series reach fp32's precision.
INLINE f32v logarithm(f32v x) {
    flagv is_denormal = less_f32v(x, splat_f32v(0x1p-126f));
    u32v bits = (u32v)select_f32v(is_denormal, x * 0x1p23f, x);
    i32v exponent = (i32v)(bits - 0x3F3504F3) >> 23; // the bits of sqrt(1/2)
    f32v f = (f32v)(bits - ((u32v)exponent << 23)) - 1.0f;
    f32v n = CAST_VECTOR(f32v, exponent - (is_denormal & 23));
    f32v s = f / (2.0f + f);
    f32v square = s * s;
    f32v series = multiply_add(square, splat_f32v(2.0f / 9), splat_f32v(2.0f / 7));
    series = multiply_add(series, square, splat_f32v(2.0f / 5));
    series = multiply_add(series, square, splat_f32v(2.0f / 3));
    // The first term, 2 s, is f - s f, which keeps the rounding of s out of the largest part.
    f32v rest = multiply_add(s, series * square - f, n * 0x1.0bfbe8p-15f);
    f32v result = multiply_add(n, splat_f32v(0x1.62ep-1f), f + rest);

    f32v zero = splat_f32v(0.0f);
    result = select_f32v(less_f32v(x, splat_f32v(INFINITE)), result, x);
    result = select_f32v(equal_f32v(x, zero), splat_f32v(-INFINITE), result);
    return select_f32v(less_f32v(x, zero), splat_f32v(__builtin_nanf("")), result);
}

// Near zero the usual form cancels, and four terms of the series are exact enough.
INLINE f32v hyperbolic_tangent(f32v x) {
    f32v square = x * x;
    f32v series = x + x * square * (-1.0f / 3 + square * (2.0f / 15 - square * (17.0f / 315)));
    f32v usual = 1.0f - 2.0f / (exponential(x + x) + 1.0f);
    return select_f32v(less_f32v(square, splat_f32v(0.0625f)), series, usual);
}

INLINE f32v nearest_bf16(f32v x) {
#if defined(__AVX512BF16__) && LANES == 16
    __asm__("vcvtneps2bf16 %0, %t0\n vpmovzxwd %t0, %0\n vpslld $16, %0, %0" : "+v"(x));
    return x;
#else
    u32v bits = (u32v)x;
    f32v rounded = (f32v)((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000);
    // Rounding could carry a NaN's payload into its sign.
    return select_f32v(equal_f32v(x, x), rounded, splat_f32v(__builtin_nanf("")));
#endif
}

DEFINE_BY_LANE(sin)
DEFINE_BY_LANE(cos)

DEFINE_BY_VECTOR(negate, f32, -x)
DEFINE_BY_VECTOR(abs, f32, (f32v)((u32v)x & 0x7FFFFFFF))
DEFINE_BY_VECTOR(exp, f32, exponential(x))
DEFINE_BY_VECTOR(log, f32, logarithm(x))
DEFINE_BY_VECTOR(sigmoid, f32, 1.0f / (1.0f + exponential(-x)))
DEFINE_BY_VECTOR(tanh, f32, hyperbolic_tangent(x))
DEFINE_BY_VECTOR(sqrt, f32, square_root(x))
DEFINE_BY_VECTOR(rsqrt, f32, 1.0f / square_root(x))
DEFINE_BY_VECTOR(round, f32, nearest_bf16(x))
DEFINE_BY_VECTOR(high_half, f32, (f32v)(((u32v)x + 0x8000) & 0xFFFF0000))
DEFINE_BY_VECTOR(low_half, i32, (i32v)((u32v)x << 16) >> 16)

INLINE f32v join_halves_f32v(f32v high, i32v low) {
    return (f32v)((u32v)high + (u32v)low);
}

INLINE f32 join_halves_f32(f32 high, i32 low) {
    return join_halves_f32v(splat_f32v(high), splat_i32v(low))[0];
}

// As scalar_noise().
INLINE f32v noise_i32v(i32v counter, i32v key) {
    u32v bits = ((u32v)counter + (u32v)key) * 0x9E3779B1u;
    bits = (bits ^ (bits >> 16) ^ (u32v)key) * 0x85EBCA6Bu;
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35u;
    return CAST_VECTOR(f32v, (i32v)(bits >> 8)) * 0x1p-24f;
}

INLINE f32 noise_i32(i32 counter, i32 key) {
    return noise_i32v(splat_i32v(counter), splat_i32v(key))[0];
}

// --- Memory ---

// `widen` turns the vector x of stored elements into values, and `narrow` turns values back.
#define DEFINE_MEMORY(stored, type, widen, narrow)                                                 \
    INLINE type##v widen_##stored(stored##v x) {                                                   \
        return widen;                                                                              \
    }                                                                                              \
    INLINE stored##v narrow_##stored(type##v x) {                                                  \
        return narrow;                                                                             \
    }                                                                                              \
    INLINE type##v load_##stored##v(const stored *address, flag mask) {                            \
        return mask ? widen_##stored(*(const stored##v *)address) : (type##v){0};                  \
    }                                                                                              \
    INLINE type load_##stored(const stored *address, flag mask) {                                  \
        return mask ? widen_##stored((stored##v){*address})[0] : 0;                                \
    }                                                                                              \
    INLINE void store_##stored##v(stored *address, flag mask, type##v x) {                         \
        if (mask) {                                                                                \
            *(stored##v *)address = narrow_##stored(x);                                            \
        }                                                                                          \
    }                                                                                              \
    INLINE void store_##stored(stored *address, flag mask, type x) {                               \
        if (mask) {                                                                                \
            *address = narrow_##stored(splat_##type##v(x))[0];                                     \
        }                                                                                          \
    }

// GCC widens a vector by halves and joins them, where one instruction would do.
#if defined(__AVX2__) && LANES >= 8
#define WIDEN(instruction, x)                                                                      \
    ({                                                                                             \
        i32v wide;                                                                                 \
        __asm__(instruction " %1, %0" : "=v"(wide) : "vm"(x));                                     \
        wide;                                                                                      \
    })
#else
#define WIDEN(instruction, x) CAST_VECTOR(i32v, x)
#endif

DEFINE_MEMORY(f32, f32, x, x)
DEFINE_MEMORY(i32, i32, x, x)
DEFINE_MEMORY(i64, i64, x, x)
DEFINE_MEMORY(i8, i32, CAST_VECTOR(i32v, x), CAST_VECTOR(i8v, x))
DEFINE_MEMORY(i16, i32, WIDEN("vpmovsxwd", x), CAST_VECTOR(i16v, x))
DEFINE_MEMORY(bf16, f32, (f32v)((u32v)WIDEN("vpmovzxwd", x) << 16),
              CAST_VECTOR(bf16v, (u32v)x >> 16))
DEFINE_MEMORY(byte, flag, -CAST_VECTOR(flagv, x), CAST_VECTOR(bytev, -x))

// --- The entry point ---

#define DEFINE_ENTRY(name)                                                                         \
    void name(const KernelArgument *arguments, long first_program, long end_program) {             \
        for (long program = first_program; program < end_program; program++) {                     \
            run_program(arguments, program);                                                       \
        }                                                                                          \
    }

#ifndef SEVERAL_KERNELS
INLINE void run_program(const KernelArgument *arguments, i64 program);
DEFINE_ENTRY(tile_kernel)
#endif
