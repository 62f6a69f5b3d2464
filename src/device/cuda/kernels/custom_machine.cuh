// What custom kernels need of the hardware. The tests' simulator has a twin of this file and of
// custom_dots.cuh, so all that is plain C++ belongs in custom_prelude.cuh.

// Notes of what is unused would crowd a real error out of the log.
#pragma nv_diag_suppress 177, 550

typedef float f32;
typedef double f64;
typedef int i32;
typedef long long i64;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef uint4 Words;

#define INLINE static __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define ROLLED _Pragma("unroll 1")

extern __shared__ __align__(1024) unsigned char shared[];

#define barrier __syncthreads
#define fence() asm volatile("fence.acq_rel.gpu;" ::: "memory")
#define shuffle(x, lanes) __shfl_xor_sync(~0u, x, lanes)

// --- Numbers ---

#define encode_f32 __float_as_uint
#define decode_f32 __uint_as_float
#define encode_f64(x) ((u64)__double_as_longlong(x))
#define decode_f64 __longlong_as_double

#define DEFINE_HALF(type)                                                                          \
    INLINE u32 encode_##type(f32 x) {                                                              \
        u16 bits;                                                                                  \
        asm("cvt.rn." #type ".f32 %0, %1;" : "=h"(bits) : "f"(x));                                 \
        return bits;                                                                               \
    }                                                                                              \
    INLINE u32 encode_pair_##type(f32 low, f32 high) {                                             \
        u32 bits;                                                                                  \
        asm("cvt.rn." #type "x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));              \
        return bits;                                                                               \
    }

DEFINE_HALF(f16)
DEFINE_HALF(bf16)

INLINE f32 decode_f16(u32 bits) {
    f32 x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"((u16)bits));
    return x;
}

#define DEFINE_QUICK(name, instruction)                                                            \
    INLINE f32 name(f32 x) {                                                                       \
        asm(instruction " %0, %0;" : "+f"(x));                                                     \
        return x;                                                                                  \
    }

DEFINE_QUICK(quick_exp2, "ex2.approx.ftz.f32")
DEFINE_QUICK(quick_sqrt, "sqrt.approx.f32")
DEFINE_QUICK(quick_rsqrt, "rsqrt.approx.f32")

INLINE f32 quick_divide(f32 a, f32 b) {
    asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

// These saturate, where a cast would be undefined.
#define truncate_to_i32(x) (sizeof(x) == 4 ? __float2int_rz(x) : __double2int_rz(x))
#define truncate_to_i64(x) (sizeof(x) == 4 ? __float2ll_rz(x) : __double2ll_rz(x))
#define multiply_high(a, b) (sizeof(a) == 4 ? __umulhi(a, b) : __umul64hi(a, b))

// --- Global memory ---

// A branch around each access would keep several from being under way at once.
#define IF(mask, instruction) "{ .reg .pred on; setp.ne.b32 on, " mask ", 0; @on " instruction "; }"

template <int BYTES> INLINE Words load_global(u64 address, bool mask) {
    Words words = {};
    if constexpr (BYTES == 16) {
        asm volatile(IF("%5", "ld.global.v4.b32 {%0, %1, %2, %3}, [%4]")
                     : "+r"(words.x), "+r"(words.y), "+r"(words.z), "+r"(words.w)
                     : "l"(address), "r"((u32)mask)
                     : "memory");
    } else if constexpr (BYTES == 8) {
        asm volatile(IF("%3", "ld.global.v2.b32 {%0, %1}, [%2]")
                     : "+r"(words.x), "+r"(words.y)
                     : "l"(address), "r"((u32)mask)
                     : "memory");
    } else {
        asm volatile(IF("%2", "ld.global.u%3 %0, [%1]")
                     : "+r"(words.x)
                     : "l"(address), "r"((u32)mask), "n"(8 * BYTES)
                     : "memory");
    }
    return words;
}

template <int BYTES> INLINE void store_global(u64 address, bool mask, Words words) {
    if constexpr (BYTES == 16) {
        asm volatile(IF("%1", "st.global.v4.b32 [%0], {%2, %3, %4, %5}")::"l"(address),
                     "r"((u32)mask), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)
                     : "memory");
    } else if constexpr (BYTES == 8) {
        asm volatile(IF("%1", "st.global.v2.b32 [%0], {%2, %3}")::"l"(address), "r"((u32)mask),
                     "r"(words.x), "r"(words.y)
                     : "memory");
    } else {
        asm volatile(IF("%1", "st.global.u%3 [%0], %2")::"l"(address), "r"((u32)mask), "r"(words.x),
                     "n"(8 * BYTES)
                     : "memory");
    }
}
