// What custom kernels' dots need of the hardware. An `offset` counts bytes of shared memory.

#define shared_address(offset) ((u32)__cvta_generic_to_shared(shared) + (offset))

// Where the mask is false, it writes zeros.
template <int BYTES> INLINE void start_copy(u32 offset, u64 address, bool mask) {
    if constexpr (BYTES == 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(offset)),
                     "l"(address), "r"(mask ? BYTES : 0)
                     : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared_address(offset)),
                     "l"(address), "r"(mask ? BYTES : 0), "n"(BYTES)
                     : "memory");
    }
}

#define end_copies() asm volatile("cp.async.commit_group;" ::: "memory")

// Returns once at most the newest PENDING groups are still under way.
template <int PENDING> INLINE void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// wgmma reads shared memory by another path than threads write it.
INLINE void barrier_before_dots() {
#if __CUDA_ARCH__ == 900
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
    barrier();
}

// --- Warps ---

#define LOAD_MATRICES(how)                                                                         \
    if constexpr (COUNT == 4) {                                                                    \
        asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];"     \
                     : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)                  \
                     : "r"(shared_address(offset))                                                 \
                     : "memory");                                                                  \
    } else {                                                                                       \
        asm volatile("ldmatrix.sync.aligned.m8n8.x2" how ".shared.b16 {%0, %1}, [%2];"             \
                     : "=r"(words.x), "=r"(words.y)                                                \
                     : "r"(shared_address(offset))                                                 \
                     : "memory");                                                                  \
    }

template <int COUNT, bool TRANSPOSES> INLINE Words load_matrices(u32 offset) {
    Words words = {};
    if constexpr (TRANSPOSES) {
        LOAD_MATRICES(".trans")
    } else {
        LOAD_MATRICES("")
    }
    return words;
}

#define DEFINE_MMA(name, form)                                                                     \
    INLINE void name(f32 &sum_0, f32 &sum_1, f32 &sum_2, f32 &sum_3, Words a, Words b) {           \
        asm("mma.sync.aligned." form ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "         \
            "{%0, %1, %2, %3};"                                                                    \
            : "+f"(sum_0), "+f"(sum_1), "+f"(sum_2), "+f"(sum_3)                                   \
            : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));                         \
    }

DEFINE_MMA(mma_f16, "m16n8k16.row.col.f32.f16.f16")
DEFINE_MMA(mma_bf16, "m16n8k16.row.col.f32.bf16.bf16")
DEFINE_MMA(mma_f32, "m16n8k8.row.col.f32.tf32.tf32")

// --- Warpgroups ---

#define chunk_number(offset) ((shared_address(offset) & 0x3FFFF) / 16)
#define begin_products() asm volatile("wgmma.fence.sync.aligned;" ::: "memory")
#define end_products() asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory")

template <int PENDING> INLINE void await_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The compiler does not know when wgmma uses its registers. This keeps it from moving work on them
// past this point. The emitter defines the same for sums.
INLINE void pin(Words &words) {
    asm volatile("" : "+r"(words.x), "+r"(words.y), "+r"(words.z), "+r"(words.w));
}
