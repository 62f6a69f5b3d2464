// How custom kernels reach their scratch and the user's memory. prelude_custom.h comes before it.

// Slots are used for one type after another, and users cast their pointers.
#define DEFINE_CELL(type) typedef type type##_cell __attribute__((may_alias))
DEFINE_CELL(f32);
DEFINE_CELL(f64);
DEFINE_CELL(i32);
DEFINE_CELL(i64);
DEFINE_CELL(flag);

#define BITCAST(type, x)                                                                           \
    ((union {                                                                                      \
         __typeof__(x) from;                                                                       \
         type to;                                                                                  \
     }){x}                                                                                         \
         .to)

// --- Scratch ---

#define SLOT(type, offset) ((type##_cell *)(scratch + offset))
#define PIECE(type, cell) (*(type##v *)(cell))
#define FIRST_LANES(count) (ramp_i32v(0) < count)

#define WRITE_LANES(cell, count, vector)                                                           \
    do {                                                                                           \
        __auto_type lanes = vector;                                                                \
        __builtin_memcpy(cell, &lanes, count * sizeof lanes[0]);                                   \
    } while (0)

// Fills a row from `start` on with the piece before that.
#define REPEAT_LAST(type, row, start, extent)                                                      \
    do {                                                                                           \
        type##v last = PIECE(type, row + start - LANES);                                           \
        for (i64 index = start; index < extent; index += LANES) {                                  \
            PIECE(type, row + index) = last;                                                       \
        }                                                                                          \
    } while (0)

// `offset` may depend on the lane.
#define READ_LANES(type, cell, count, offset)                                                      \
    ({                                                                                             \
        type##v lanes = {0};                                                                       \
        _Pragma("GCC unroll 16") for (int lane = 0; lane < count; lane++) {                        \
            lanes[lane] = (cell)[offset];                                                          \
        }                                                                                          \
        lanes;                                                                                     \
    })

// --- Masks ---

#define ALL_LANES ((1u << LANES) - 1)
#define EACH_LANE_OF(bits) for (int lane; bits && (lane = __builtin_ctz(bits), 1); bits &= bits - 1)

#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__) && LANES == 16
#define HAS_MASKS 1
#else
#define HAS_MASKS 0
#endif

INLINE u32 lane_bits(flagv mask) {
#if HAS_MASKS
    unsigned short bits;
    __asm__("vpmovd2m %1, %0" : "=k"(bits) : "v"(mask));
    return bits;
#elif defined(__AVX__) && LANES == 8
    u32 bits;
    __asm__("vmovmskps %1, %0" : "=r"(bits) : "x"(mask));
    return bits;
#else
    return FOLD(i32, add_i32v, mask & (1 << ramp_i32v(0)));
#endif
}

OUT_OF_LINE void copy_lanes(char *target, const char *source, u32 bits, int size) {
    EACH_LANE_OF(bits) {
        __builtin_memcpy(target + lane * size, source + lane * size, size);
    }
}

// Neither touches the memory of another lane. `suffix` is the bits of an element.
#define LOAD_ANY(suffix, vector, address, bits)                                                    \
    if (bits == ALL_LANES) {                                                                       \
        vector = *address;                                                                         \
    } else {                                                                                       \
        __auto_type some = vector;                                                                 \
        copy_lanes((char *)&some, (const char *)address, bits, suffix / 8);                        \
        vector = some;                                                                             \
    }

#define STORE_ANY(suffix, vector, address, bits)                                                   \
    if (bits == ALL_LANES) {                                                                       \
        *address = vector;                                                                         \
    } else {                                                                                       \
        __auto_type some = vector;                                                                 \
        copy_lanes((char *)address, (const char *)&some, bits, suffix / 8);                        \
    }

// For elements of which one register holds a vector.
#if HAS_MASKS
#define LOAD_NARROW(suffix, vector, address, bits)                                                 \
    __asm__("vmovdqu" #suffix " %1, %0%{%2%}%{z%}"                                                 \
            : "=v"(vector)                                                                         \
            : "m"(*address), "Yk"((unsigned short)bits));
#define STORE_NARROW(suffix, vector, address, bits)                                                \
    __asm__("vmovdqu" #suffix " %1, %0%{%2%}"                                                      \
            : "+m"(*address)                                                                       \
            : "v"(vector), "Yk"((unsigned short)bits));
#else
#define LOAD_NARROW LOAD_ANY
#define STORE_NARROW STORE_ANY
#endif

// --- The user's memory ---

#define TRAILS(offset) ((Trail *)(scratch + offset))

INLINE void follow(Trail *trail, u64 address) {
    *trail = (Trail){address, address - trail->address};
}

INLINE u64 foresee(const Trail *trail, int turns) {
    return trail->address + turns * trail->distance;
}

INLINE void prefetch(u64 address) {
    __builtin_prefetch((const void *)address, 0, 2);
}

INLINE i64 indexed(i64 base, i64 scale, i32 index) {
    return add_i64(base, multiply_i64(scale, index));
}

// Indices often are where the emitter cannot prove it, as after `% n`.
INLINE int are_consecutive(i32v indices, flagv mask) {
    return lane_bits((indices != stride_i32v(indices[0], 1)) & mask) == 0;
}

#define EACH_LANE_IN(mask, statement)                                                              \
    u32 bits = lane_bits(mask);                                                                    \
    if (bits == ALL_LANES) {                                                                       \
        _Pragma("GCC unroll 16") EACH_LANE statement;                                              \
    } else {                                                                                       \
        EACH_LANE_OF(bits) statement;                                                              \
    }

// `address` depends on the lane.
#define GATHER(stored, address, mask)                                                              \
    ({                                                                                             \
        stored##v elements = {0};                                                                  \
        EACH_LANE_IN(mask, elements[lane] = *(stored##_element *)(address))                        \
        widen_##stored(elements);                                                                  \
    })

#define SCATTER(stored, address, mask, vector)                                                     \
    ({                                                                                             \
        stored##v elements = narrow_##stored(vector);                                              \
        EACH_LANE_IN(mask, *(stored##_element *)(address) = elements[lane])                        \
    })

// A kernel defines these for the types that it has. `kind` is NARROW or ANY.
#define DEFINE_ACCESSES(stored, type, kind, suffix)                                                \
    typedef stored stored##_element __attribute__((may_alias));                                    \
    INLINE type load_one_##stored(i64 address, flag mask) {                                        \
        return mask ? widen_##stored((stored##v){*(stored##_element *)address})[0] : 0;            \
    }                                                                                              \
    INLINE void store_one_##stored(i64 address, flag mask, type x) {                               \
        if (mask) {                                                                                \
            *(stored##_element *)address = narrow_##stored(splat_##type##v(x))[0];                 \
        }                                                                                          \
    }                                                                                              \
    INLINE type##v load_all_##stored(i64 address, flag mask) {                                     \
        return load_##stored##v((stored *)address, mask);                                          \
    }                                                                                              \
    INLINE void store_all_##stored(i64 address, flag mask, type##v x) {                            \
        store_##stored##v((stored *)address, mask, x);                                             \
    }                                                                                              \
    INLINE type##v load_some_##stored(i64 address, flagv mask) {                                   \
        stored##v x = {0};                                                                         \
        u32 bits = lane_bits(mask);                                                                \
        if (bits != 0) {                                                                           \
            LOAD_##kind(suffix, x, (stored##v *)address, bits)                                     \
        }                                                                                          \
        return widen_##stored(x);                                                                  \
    }                                                                                              \
    INLINE void store_some_##stored(i64 address, flagv mask, type##v wide) {                       \
        u32 bits = lane_bits(mask);                                                                \
        if (bits != 0) {                                                                           \
            stored##v x = narrow_##stored(wide);                                                   \
            STORE_##kind(suffix, x, (stored##v *)address, bits)                                    \
        }                                                                                          \
    }                                                                                              \
    OUT_OF_LINE type##v load_each_##stored(i64v addresses, flagv mask) {                           \
        return GATHER(stored, addresses[lane], mask);                                              \
    }                                                                                              \
    OUT_OF_LINE void store_each_##stored(i64v addresses, flagv mask, type##v wide) {               \
        SCATTER(stored, addresses[lane], mask, wide);                                              \
    }                                                                                              \
    OUT_OF_LINE type##v gather_##stored(i64 base, i64 scale, i32v indices, flagv mask) {           \
        return GATHER(stored, indexed(base, scale, indices[lane]), mask);                          \
    }                                                                                              \
    OUT_OF_LINE void scatter_##stored(i64 base, i64 scale, i32v indices, flagv mask, type##v x) {  \
        SCATTER(stored, indexed(base, scale, indices[lane]), mask, x);                             \
    }                                                                                              \
    INLINE type##v load_indexed_##stored(i64 base, i64 scale, i32v indices, flagv mask) {          \
        return scale == sizeof(stored) && are_consecutive(indices, mask)                           \
                   ? load_some_##stored(indexed(base, scale, indices[0]), mask)                    \
                   : gather_##stored(base, scale, indices, mask);                                  \
    }                                                                                              \
    INLINE void store_indexed_##stored(i64 base, i64 scale, i32v indices, flagv mask, type##v x) { \
        if (scale == sizeof(stored) && are_consecutive(indices, mask)) {                           \
            store_some_##stored(indexed(base, scale, indices[0]), mask, x);                        \
        } else {                                                                                   \
            scatter_##stored(base, scale, indices, mask, x);                                       \
        }                                                                                          \
    }

// Of scalars, with a count of 1, or of vectors.
#define ATOMIC(atomic_kind, dtype, count, addresses, mask, values, expected)                       \
    ({                                                                                             \
        __auto_type where = addresses;                                                             \
        __auto_type which = mask;                                                                  \
        __auto_type lanes = values;                                                                \
        __auto_type compared = expected;                                                           \
        host->atomic(&(AtomicCall){atomic_kind, dtype, count, (const i64 *)&where,                 \
                                   (const flag *)&which, &lanes, &compared});                      \
        lanes;                                                                                     \
    })
