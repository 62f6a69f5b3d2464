// Hopper's tensor core instructions, and the layout of shared memory that they read.
namespace hopper {

constexpr int WARPGROUP = 128; // threads
constexpr int PANEL = 64;      // a panel's rows and columns
constexpr int DEPTH = 16;      // of k, in one wgmma

// The unit of every copy: 64 × 64 bf16 elements, in the order of the tensor's own rows. Under the
// 128-byte swizzle, chunk c of row r lies at c ^ (r % 8), so a column of chunks spans all banks.
struct alignas(1024) Panel {
    uint4 chunks[PANEL][8];

    __device__ const uint4 &chunk(int row, int column) const {
        return chunks[row][(column >> 3) ^ (row & 7)];
    }
};

// Describes to wgmma slice number `slice`, 16 deep, of an operand in consecutive panels.
// K_MAJOR says that k runs along a panel's rows, and otherwise down its columns.
template <bool K_MAJOR>
__device__ inline unsigned long long describe(const Panel *panels, int slice) {
    // Addresses and distances count 16-byte chunks.
    constexpr unsigned ROW = 8;
    constexpr unsigned NEXT_SLICE = K_MAJOR ? DEPTH / 8 : DEPTH * ROW;
    constexpr unsigned NEXT_PANEL = K_MAJOR ? 1 : PANEL * ROW; // "leading"; unused if K-major
    constexpr unsigned long long NEXT_8_ROWS = 8 * ROW;        // "stride"
    constexpr unsigned long long SWIZZLE_128 = 1;
    unsigned start = (shared_address(panels) & 0x3FFFF) / 16;
    unsigned low = start + slice * NEXT_SLICE + (NEXT_PANEL << 16);
    return SWIZZLE_128 << 62 | NEXT_8_ROWS << 32 | low;
}

// PTX wants every register of the sums named.
// clang-format off
#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_32 NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23, " \
    "%24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_48 NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39, " \
    "%40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_64 NAMES_48 ", %48, %49, %50, %51, %52, %53, %54, %55, " \
    "%56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_80 NAMES_64 ", %64, %65, %66, %67, %68, %69, %70, %71, " \
    "%72, %73, %74, %75, %76, %77, %78, %79"
#define NAMES_96 NAMES_80 ", %80, %81, %82, %83, %84, %85, %86, %87, " \
    "%88, %89, %90, %91, %92, %93, %94, %95"
#define NAMES_112 NAMES_96 ", %96, %97, %98, %99, %100, %101, %102, %103, " \
    "%104, %105, %106, %107, %108, %109, %110, %111"
#define NAMES_128 NAMES_112 ", %112, %113, %114, %115, %116, %117, %118, %119, " \
    "%120, %121, %122, %123, %124, %125, %126, %127"
#define SUMS_16 SIXTEEN(0)
#define SUMS_32 SUMS_16, SIXTEEN(16)
#define SUMS_48 SUMS_32, SIXTEEN(32)
#define SUMS_64 SUMS_48, SIXTEEN(48)
#define SUMS_80 SUMS_64, SIXTEEN(64)
#define SUMS_96 SUMS_80, SIXTEEN(80)
#define SUMS_112 SUMS_96, SIXTEEN(96)
#define SUMS_128 SUMS_112, SIXTEEN(112)

// HOPPER_CODES names the formats of a and b, if they are FP8. Those are always K-major.
#ifdef HOPPER_CODES
#define TYPES "k32.f32." HOPPER_CODES
#define TRANSPOSES(a, b)
#else
#define TYPES "k16.f32.bf16.bf16"
#define TRANSPOSES(a, b) ", %" #a ", %" #b
#endif

// The arguments after `columns` are the numbers of the operands that follow the sums.
#define WGMMA(columns, a_at, b_at, add_at, a_order_at, b_order_at) \
    if constexpr (COLUMNS == columns) { \
        asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #add_at ", 0;\n" \
                     "wgmma.mma_async.sync.aligned.m64n" #columns TYPES " {" NAMES_##a_at "}, " \
                     "%" #a_at ", %" #b_at ", add, 1, 1" TRANSPOSES(a_order_at, b_order_at) "; }" \
                     : SUMS_##a_at \
                     : "l"(a), "l"(b), "r"((int)add), "n"(A_K_MAJOR ? 0 : 1), \
                       "n"(B_K_MAJOR ? 0 : 1)); \
    }

// Starts sums[64, COLUMNS] = a · b, or += if `add`, across a warpgroup. In warp w, lane l holds
// sums[4 j + 2 i + e] = element (16 w + 8 i + l / 4, 8 j + 2 (l % 4) + e).
template <bool A_K_MAJOR, bool B_K_MAJOR, int COLUMNS, int COUNT>
__device__ inline void multiply_columns(float (&sums)[COUNT], unsigned long long a,
                                        unsigned long long b, bool add) {
    static_assert(COLUMNS % 32 == 0 && COLUMNS <= 256 && COLUMNS <= 2 * COUNT, "no such wgmma");
    WGMMA(32, 16, 17, 18, 19, 20)
    WGMMA(64, 32, 33, 34, 35, 36)
    WGMMA(96, 48, 49, 50, 51, 52)
    WGMMA(128, 64, 65, 66, 67, 68)
    WGMMA(160, 80, 81, 82, 83, 84)
    WGMMA(192, 96, 97, 98, 99, 100)
    WGMMA(224, 112, 113, 114, 115, 116)
    WGMMA(256, 128, 129, 130, 131, 132)
}

#define WGMMA_HELD(columns, count, a_and_b, add_at, b_order_at) \
    if constexpr (COUNT == count) { \
        asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #add_at ", 0;\n" \
                     "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.bf16.bf16 {" \
                     NAMES_##count "}, " a_and_b ", add, 1, 1, %" #b_order_at "; }" \
                     : SUMS_##count \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"((int)add), \
                       "n"(B_K_MAJOR ? 0 : 1)); \
    }

// The same in bf16, where registers hold a's 16 columns as pairs, in the order of the sums. They
// must stay as they are until the batch has ended.
template <bool B_K_MAJOR, int COUNT>
__device__ inline void multiply_held(float (&sums)[COUNT], const unsigned *a, unsigned long long b,
                                     bool add) {
    static_assert(COUNT == 64 || COUNT == 96, "no such wgmma");
    WGMMA_HELD(128, 64, "{%64, %65, %66, %67}, %68", 69, 70)
    WGMMA_HELD(192, 96, "{%96, %97, %98, %99}, %100", 101, 102)
}
// clang-format on

// The same for as many columns as `sums` holds.
template <bool A_K_MAJOR, bool B_K_MAJOR, int COUNT>
__device__ inline void multiply(float (&sums)[COUNT], unsigned long long a, unsigned long long b,
                                bool add) {
    multiply_columns<A_K_MAJOR, B_K_MAJOR, 2 * COUNT>(sums, a, b, add);
}

#undef FOUR
#undef SIXTEEN
#undef TYPES
#undef TRANSPOSES
#undef WGMMA
#undef WGMMA_HELD

__device__ inline void begin_batch() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void end_batch() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Returns once at most the newest PENDING batches are still running.
template <int PENDING> __device__ inline void wait_for_batches() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The compiler does not know that wgmma ends late; this keeps it from reading the sums early.
template <int COUNT> __device__ inline void pin(float (&sums)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        asm volatile("" : "+f"(sums[i])::"memory");
    }
}

__device__ inline unsigned round_pair(float low, float high) {
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// A warp stores 16 × 16 elements, which it holds in the order of the sums. Lane l names the chunk
// at (l % 16, 8 (l / 16)).
__device__ inline void store_square(const uint4 &chunk, const unsigned *pairs) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     shared_address(&chunk)),
                 "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                 : "memory");
}

// The reverse.
__device__ inline void load_square(unsigned *pairs, const uint4 &chunk) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(shared_address(&chunk))
                 : "memory");
}

// Stores them transposed. Lane l names the chunk at (l % 8 + 8 (l / 16), 8 (l / 8 % 2)).
__device__ inline void store_square_transposed(const uint4 &chunk, const unsigned *pairs) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     shared_address(&chunk)),
                 "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                 : "memory");
}

// Warpgroups trade registers: some shrink to COUNT a thread, so that others can grow.
template <int COUNT> __device__ inline void shrink_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT> __device__ inline void grow_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

} // namespace hopper
