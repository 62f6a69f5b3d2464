// What custom kernels are written in, on top of custom_machine.cuh.

// --- Elements as bits. Decoding ignores those above the type's own. ---

#define encode_bool(x) ((u32)(x))
#define encode_i8(x) ((x)&0xFF)
#define encode_i16(x) ((x)&0xFFFF)
#define encode_i32(x) (x)
#define encode_i64(x) (x)
#define decode_bool(bits) (((bits)&0xFF) != 0)
#define decode_i8(bits) ((u32)(signed char)(bits))
#define decode_i16(bits) ((u32)(short)(bits))
#define decode_i32(bits) (bits)
#define decode_i64(bits) (bits)
#define decode_bf16(bits) decode_f32((bits) << 16)

// --- Functions ---

INLINE f32 quick_exp(f32 x) {
    return quick_exp2(x * 1.44269504f);
}

INLINE f64 quick_exp(f64 x) {
    return exp(x);
}

INLINE f64 quick_exp2(f64 x) {
    return exp2(x);
}

INLINE f64 quick_sqrt(f64 x) {
    return sqrt(x);
}

INLINE f64 quick_rsqrt(f64 x) {
    return 1 / sqrt(x);
}

INLINE f64 quick_divide(f64 a, f64 b) {
    return a / b;
}

// --- Shared memory ---

// Moves a 16-byte chunk within its row by the row's number, so that a column of them spans all
// banks.
INLINE u32 swizzle(u32 offset, u32 changed_bits) {
    return offset ^ (offset >> 3 & changed_bits);
}

template <int BYTES> INLINE Words load_shared(u32 offset) {
    if constexpr (BYTES == 16) {
        return *(uint4 *)(shared + offset);
    } else if constexpr (BYTES == 8) {
        uint2 pair = *(uint2 *)(shared + offset);
        return {pair.x, pair.y};
    } else if constexpr (BYTES == 4) {
        return {*(u32 *)(shared + offset)};
    } else {
        return {BYTES == 2 ? *(u16 *)(shared + offset) : (u32)shared[offset]};
    }
}

template <int BYTES> INLINE void store_shared(u32 offset, Words words) {
    if constexpr (BYTES == 16) {
        *(uint4 *)(shared + offset) = words;
    } else if constexpr (BYTES == 8) {
        *(uint2 *)(shared + offset) = {words.x, words.y};
    } else if constexpr (BYTES == 4) {
        *(u32 *)(shared + offset) = words.x;
    } else if constexpr (BYTES == 2) {
        *(u16 *)(shared + offset) = words.x;
    } else {
        shared[offset] = words.x;
    }
}
