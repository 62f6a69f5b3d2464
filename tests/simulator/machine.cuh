// The twin of the product's custom_machine.cuh, and what custom kernels take from CUDA itself.

typedef float f32;
typedef double f64;
typedef int i32;
typedef long long i64;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

struct uint2 {
    u32 x, y;
};

struct uint4 {
    u32 x, y, z, w;
};

typedef uint4 Words;

#define INLINE static inline
#define KERNEL(threads) static void
#define ROLLED
#define fence()

#include "threads.cuh"

static unsigned char *shared;

template <typename To, typename From> To same_bits(From from) {
    To to = {};
    __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

template <typename Type> Type shuffle(Type x, int lanes) {
    return same_bits<Type>(share_in_warp(same_bits<Words>(x))[threadIdx.x % WARP ^ lanes]);
}

// --- Numbers ---

// clang-format off
#define OF_ONE(X) X(fabs) X(exp) X(log) X(sqrt) X(sin) X(cos) X(tanh) X(floor) X(ceil) X(trunc) \
    X(rint) X(round) X(exp2) X(expm1) X(log2) X(log10) X(log1p) X(erf) X(tan) X(asin) X(acos) \
    X(atan) X(sinh) X(cosh)
#define OF_TWO(X) X(fmax) X(fmin) X(fmod) X(pow) X(atan2)
#define DECLARE_ONE(name) f64 name(f64); f32 name##f(f32);
#define DECLARE_TWO(name) f64 name(f64, f64); f32 name##f(f32, f32);
extern "C" { OF_ONE(DECLARE_ONE) OF_TWO(DECLARE_TWO) f64 fma(f64, f64, f64); f32 fmaf(f32, f32, f32); }
// clang-format on

#define encode_f32(x) (same_bits<u32, f32>(x))
#define decode_f32(bits) (same_bits<f32, u32>(bits))
#define encode_f64(x) (same_bits<u64, f64>(x))
#define decode_f64(bits) (same_bits<f64, u64>(bits))
#define encode_f16(x) ((u32)same_bits<u16, _Float16>((f32)(x)))
#define decode_f16(bits) ((f32)same_bits<_Float16, u16>(bits))
#define encode_pair_f16(low, high) (encode_f16(low) | encode_f16(high) << 16)
#define encode_pair_bf16(low, high) (encode_bf16(low) | encode_bf16(high) << 16)
#define truncate_to_i32(x) ((i32)(x))
#define truncate_to_i64(x) ((i64)(x))
#define multiply_high(a, b) ((unsigned __int128)(a) * (b) >> 8 * sizeof(a))

static u32 encode_bf16(f32 x) {
    u32 bits = encode_f32(x);
    return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

static f32 quick_exp2(f32 x) {
    return exp2f(x);
}

static f32 quick_sqrt(f32 x) {
    return sqrtf(x);
}

static f32 quick_rsqrt(f32 x) {
    return 1 / sqrtf(x);
}

static f32 quick_divide(f32 a, f32 b) {
    return a / b;
}

// --- Global memory ---

template <int BYTES> Words load_global(u64 address, bool mask) {
    Words words = {};
    if (mask) {
        require(address % BYTES == 0, "a load is not aligned");
        __builtin_memcpy(&words, (void *)address, BYTES);
    }
    return words;
}

template <int BYTES> void store_global(u64 address, bool mask, Words words) {
    if (mask) {
        require(address % BYTES == 0, "a store is not aligned");
        __builtin_memcpy((void *)address, &words, BYTES);
    }
}

#define __builtin_assume(condition)
#define DEFINE_SIMULATED_ATOMIC(name, expression)                                                  \
    template <typename Type> Type name(Type *address, Type value) {                                \
        Type old = *address;                                                                       \
        *address = expression;                                                                     \
        return old;                                                                                \
    }

DEFINE_SIMULATED_ATOMIC(atomicAdd, old + value)
DEFINE_SIMULATED_ATOMIC(atomicMax, old > value ? old : value)
DEFINE_SIMULATED_ATOMIC(atomicMin, old < value ? old : value)
DEFINE_SIMULATED_ATOMIC(atomicAnd, (old & value))
DEFINE_SIMULATED_ATOMIC(atomicOr, old | value)
DEFINE_SIMULATED_ATOMIC(atomicXor, old ^ value)
DEFINE_SIMULATED_ATOMIC(atomicExch, value)

template <typename Type> Type atomicCAS(Type *address, Type expected, Type value) {
    return atomicExch(address, *address == expected ? value : *address);
}

#include "dots.cuh"

// --- Launching ---

static const u64 *arguments;

template <typename... Parameters, typename... Given>
void call(void (*kernel)(Parameters...), Given... given) {
    if constexpr (sizeof...(Given) == sizeof...(Parameters)) {
        kernel(given...);
    } else {
        call(kernel, given..., arguments[sizeof...(Given)]);
    }
}

static void run_all(void (*body)(), long programs, int threads, long shared_bytes) {
    constexpr long GUARD_BYTES = 1 << 16;
    char *stacks = (char *)malloc(threads * STACK_BYTES);
    shared = (unsigned char *)malloc(shared_bytes + GUARD_BYTES);
    program.threads = threads;
    for (blockIdx.x = 0; blockIdx.x < programs; blockIdx.x++) {
        __builtin_memset(shared, POISON, shared_bytes + GUARD_BYTES);
        run_program(body, stacks);
        require(__builtin_memcmp(shared + shared_bytes, shared + shared_bytes + 1,
                                 GUARD_BYTES - 1) == 0,
                "shared memory is overrun");
    }
    free(shared);
    free(stacks);
}

#define DEFINE_RUN_PROGRAMS                                                                        \
    extern "C" void run_programs(const u64 *given, long programs, int threads,                     \
                                 long shared_bytes) {                                              \
        arguments = given;                                                                         \
        auto body = [] {                                                                           \
            call(tile_kernel);                                                                     \
            await_copies<0>();                                                                     \
            program.is_done[threadIdx.x] = true;                                                   \
        };                                                                                         \
        run_all(body, programs, threads, shared_bytes);                                            \
    }
