// Custom kernels' atomics, all relaxed. Each takes an address, a value and what is expected there.

template <typename Type> INLINE Type *in_global(u64 address) {
    __builtin_assume(__isGlobal((void *)address));
    return (Type *)address;
}

#define DEFINE_ATOMIC(name, held, stored, function)                                                \
    INLINE held atomic_##name(u64 address, held value, held) {                                     \
        return function(in_global<stored>(address), (stored)value);                                \
    }

#define DEFINE_INTEGER_ATOMICS(bits)                                                               \
    DEFINE_ATOMIC(add_i##bits, u##bits, u##bits, atomicAdd)                                        \
    DEFINE_ATOMIC(maximum_i##bits, u##bits, i##bits, atomicMax)                                    \
    DEFINE_ATOMIC(minimum_i##bits, u##bits, i##bits, atomicMin)                                    \
    DEFINE_ATOMIC(maximum_unsigned_i##bits, u##bits, u##bits, atomicMax)                           \
    DEFINE_ATOMIC(minimum_unsigned_i##bits, u##bits, u##bits, atomicMin)                           \
    DEFINE_ATOMIC(and_i##bits, u##bits, u##bits, atomicAnd)                                        \
    DEFINE_ATOMIC(or_i##bits, u##bits, u##bits, atomicOr)                                          \
    DEFINE_ATOMIC(xor_i##bits, u##bits, u##bits, atomicXor)                                        \
    DEFINE_ATOMIC(exchange_i##bits, u##bits, u##bits, atomicExch)                                  \
    INLINE u##bits atomic_compare_exchange_i##bits(u64 address, u##bits value, u##bits expected) { \
        return atomicCAS(in_global<u##bits>(address), expected, value);                            \
    }

DEFINE_INTEGER_ATOMICS(32)
DEFINE_INTEGER_ATOMICS(64)
DEFINE_ATOMIC(add_f32, f32, f32, atomicAdd)
DEFINE_ATOMIC(add_f64, f64, f64, atomicAdd)

#if __CUDA_ARCH__ >= 900
#define DEFINE_HALF_ADD(type)                                                                      \
    INLINE f32 atomic_add_##type(u64 address, f32 value, f32) {                                    \
        u16 old;                                                                                   \
        asm volatile("atom.global.add.noftz." #type " %0, [%1], %2;"                               \
                     : "=h"(old)                                                                   \
                     : "l"(address), "h"((u16)encode_##type(value))                                \
                     : "memory");                                                                  \
        return decode_##type(old);                                                                 \
    }
#else
#define DEFINE_HALF_ADD(type)                                                                      \
    INLINE f32 atomic_add_##type(u64 address, f32 value, f32) {                                    \
        for (u16 old = 0, found;; old = found) {                                                   \
            u16 sum = encode_##type(decode_##type(old) + value);                                   \
            found = atomicCAS(in_global<u16>(address), old, sum);                                  \
            if (found == old) {                                                                    \
                return decode_##type(old);                                                         \
            }                                                                                      \
        }                                                                                          \
    }
#endif

DEFINE_HALF_ADD(f16)
DEFINE_HALF_ADD(bf16)
