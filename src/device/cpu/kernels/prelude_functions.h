// Functions of f32 that custom kernels have as vectors; others take the C library, lane by lane.
// prelude_accesses.h comes before it.

#if defined(__AVX512F__) && LANES == 16
#define TO_INTEGER "vrndscaleps"
#elif defined(__AVX__) && LANES == 8
#define TO_INTEGER "vroundps"
#endif

#ifdef TO_INTEGER
#define WHOLE(function, mode, x)                                                                   \
    ({                                                                                             \
        __asm__(TO_INTEGER " $" #mode ", %0, %0" : "+v"(x));                                       \
        x;                                                                                         \
    })
#else
#define WHOLE(function, mode, x) BY_LANE(f32, __builtin_##function(a), x, x, x)
#endif

DEFINE_BY_VECTOR(rint, f32, WHOLE(rintf, 8, x))
DEFINE_BY_VECTOR(floor, f32, WHOLE(floorf, 9, x))
DEFINE_BY_VECTOR(ceil, f32, WHOLE(ceilf, 10, x))
DEFINE_BY_VECTOR(trunc, f32, WHOLE(truncf, 11, x))

INLINE f32 fma_f32(f32 x, f32 y, f32 addend) {
    return __builtin_fmaf(x, y, addend);
}

INLINE f32v fma_f32v(f32v x, f32v y, f32v addend) {
#if defined(__FMA__) && LANES >= 8
    return multiply_add(x, y, addend);
#else
    return BY_LANE(f32, fma_f32(a, b, c), x, y, addend);
#endif
}

// The coefficients start with the highest power's.
#define POLYNOMIAL(x, ...)                                                                         \
    ({                                                                                             \
        const f32 coefficients[] = {__VA_ARGS__};                                                  \
        f32v sum = splat_f32v(coefficients[0]);                                                    \
        _Pragma("GCC unroll 8") for (u32 at = 1; at < sizeof coefficients / sizeof(f32); at++) {   \
            sum = multiply_add(sum, x, splat_f32v(coefficients[at]));                              \
        }                                                                                          \
        sum;                                                                                       \
    })

// A NaN passes through.
INLINE f32v clamp_size(f32v x, f32 limit) {
#if defined(__AVX__) && LANES >= 8
    __asm__("vminps %0, %1, %0\n vmaxps %0, %2, %0"
            : "+&v"(x)
            : "v"(splat_f32v(limit)), "v"(splat_f32v(-limit)));
    return x;
#else
    return minimum_f32v(maximum_f32v(x, splat_f32v(-limit)), splat_f32v(limit));
#endif
}

// Adding it leaves the nearest integer in the low bits.
#define ROUNDER 0x1.8p23f

// x 2^n, where `shifted` is n + ROUNDER, and 2^n alone may be out of range.
INLINE f32v scale(f32v x, f32v shifted) {
#if HAS_MASKS
    __asm__("vscalefps %1, %0, %0" : "+v"(x) : "v"(shifted - ROUNDER));
    return x;
#else
    u32v half = (u32v)shifted >> 1;
    return x * (f32v)((half + 127) << 23) * (f32v)(((u32v)shifted - half + 127) << 23);
#endif
}

// 2^x = 2^n 2^r with |r| <= 1/2, by the series of e^(r ln 2).
INLINE f32v power_of_two(f32v x) {
    x = clamp_size(x, 160);
    f32v shifted = x + ROUNDER;
    f32v r = x - (shifted - ROUNDER);
    return scale(POLYNOMIAL(r, 1.5403530e-4f, 1.3333558e-3f, 9.6181291e-3f, 5.5504109e-2f,
                            0.24022651f, 0.69314718f, 1.0f),
                 shifted);
}

// Unlike exponential(), it is finite up to the greatest float.
INLINE f32v power_of_e(f32v x) {
    x = clamp_size(x, 110);
    f32v shifted = multiply_add(x, splat_f32v(1.44269504f), splat_f32v(ROUNDER));
    f32v r = multiply_add(shifted - ROUNDER, splat_f32v(-0x1.62ep-1f), x);
    r = multiply_add(shifted - ROUNDER, splat_f32v(-0x1.0bfbe8p-15f), r);
    return scale(POLYNOMIAL(r, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f),
                 shifted);
}

// x = 2^n m with m near 1, so that the result is exact for a power of two.
INLINE f32v binary_logarithm(f32v x) {
    flagv is_normal = (x >= 0x1p-126f) & (x < INFINITE);
    i32v n = (i32v)((u32v)x - 0x3F3504F3) >> 23 & is_normal; // the bits of sqrt(1/2)
    f32v near_one = (f32v)((u32v)x - ((u32v)n << 23));
    return multiply_add(logarithm(near_one), splat_f32v(1.44269504f), CAST_VECTOR(f32v, n));
}

// The ratio makes up for the rounding of 1 + x.
INLINE f32v logarithm_of_one_plus(f32v x) {
    f32v sum = 1.0f + x;
    f32v result = logarithm(sum) * (x / (sum - 1.0f));
    return select_f32v((sum == 1.0f) | (x == INFINITE), x, result);
}

// Minimax fits: of erf(x) / x - 1 below 1, and of log2(erfc(x)) up to 4, where the result is 1.
INLINE f32v error_function(f32v x) {
    f32v square = x * x;
    f32v size = minimum_f32v(abs_f32v(x), splat_f32v(4.0f));
    f32v near = POLYNOMIAL(square, 7.88911493e-5f, -8.02083989e-4f, 5.18953521e-3f, -2.68544443e-2f,
                           0.112836003f, -0.37612626f, 0.128379166f);
    f32v far = POLYNOMIAL(size, 2.67729571e-4f, -4.24098456e-3f, 3.14585306e-2f, -0.148651719f,
                          -0.920764804f, -1.62597525f, -5.10274956e-4f);
    far = (f32v)((u32v)(1.0f - power_of_two(far)) | ((u32v)x & 0x80000000));
    return select_f32v(size < 1.0f, multiply_add(near, x, x), far);
}

OUT_OF_LINE f32v sine_by_lane(f32v x, int quarters) {
    return BY_LANE(f32, quarters ? __builtin_cosf(a) : __builtin_sinf(a), x, x, x);
}

// sin(x + quarters pi / 2), with minimax fits up to pi / 4. Taking off the multiples of pi / 2
// needs fused operations, and an angle that is not huge.
INLINE f32v sine_after(f32v x, int quarters) {
#if defined(__FMA__) && LANES >= 8
    f32v shifted = multiply_add(x, splat_f32v(0.636619772f), splat_f32v(ROUNDER));
    f32v n = shifted - ROUNDER;
    f32v r = multiply_add(n, splat_f32v(-0x1.921fb6p0f), x);
    r = multiply_add(n, splat_f32v(0x1.777a5cp-25f), r);
    r = multiply_add(n, splat_f32v(0x1.ee59dap-50f), r);
    f32v square = r * r;
    f32v odd = POLYNOMIAL(square, -1.95043147e-4f, 8.332083e-3f, -0.166666538f);
    f32v even = POLYNOMIAL(square, 2.44238836e-5f, -1.38872431e-3f, 4.16666456e-2f, -0.5f, 1.0f);
    u32v quadrant = (u32v)shifted + quarters;
    f32v size = select_f32v((quadrant & 1) != 0, even, multiply_add(odd * square, r, r));
    f32v result = (f32v)((u32v)size ^ quadrant >> 1 << 31);
    result = quarters ? result : select_f32v(x == 0.0f, x, result); // keeps the sign of -0
    flagv is_huge = abs_f32v(x) > 0x1p17f;
    return lane_bits(is_huge) ? select_f32v(is_huge, sine_by_lane(x, quarters), result) : result;
#else
    return sine_by_lane(x, quarters);
#endif
}

DEFINE_BY_VECTOR(natural_exp, f32, power_of_e(x))
DEFINE_BY_VECTOR(exp2, f32, power_of_two(x))
DEFINE_BY_VECTOR(log2, f32, binary_logarithm(x))
DEFINE_BY_VECTOR(log1p, f32, logarithm_of_one_plus(x))
DEFINE_BY_VECTOR(erf, f32, error_function(x))
DEFINE_BY_VECTOR(sine, f32, sine_after(x, 0))
DEFINE_BY_VECTOR(cosine, f32, sine_after(x, 1))
