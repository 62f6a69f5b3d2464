// What every hand-written kernel starts with. ELEMENT_SIZE is 4 for f32, and 2 for bf16.

#define DEVICE __device__ __forceinline__
// Without a count of blocks, the assembler spills to fit one more on a multiprocessor.
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads, 1)
#define NEGATIVE_INFINITY __uint_as_float(0xFF800000u)

constexpr unsigned ALL_LANES = 0xFFFFFFFFu;
constexpr int CHUNK = 16 / ELEMENT_SIZE; // elements in the widest access

#if ELEMENT_SIZE == 2
typedef unsigned short Element;

DEVICE float to_float(Element element) {
    return __uint_as_float((unsigned)element << 16);
}

DEVICE Element to_element(float value) {
    Element element;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(element) : "f"(value));
    return element;
}
#else
typedef float Element;

DEVICE Element to_element(float value) {
    return value;
}
#endif

DEVICE float to_float(float value) {
    return value;
}

// Values that one instruction moves.
template <typename Value, int COUNT>
struct alignas(sizeof(Value) * COUNT < 16 ? sizeof(Value) * COUNT : 16) Pack {
    Value values[COUNT];
};

// For a kernel that is launched to start early: nothing may be read or written before this.
DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE int lane_index() {
    return threadIdx.x % WARP_LANES;
}

DEVICE int warp_index() {
    return threadIdx.x / WARP_LANES;
}

DEVICE Element *row_of(Rows rows, int64_t row) {
    return (Element *)rows.data + row * rows.stride;
}

DEVICE bool is_aligned(Rows rows) {
    return ((int64_t)rows.data | rows.stride * ELEMENT_SIZE) % 16 == 0;
}

// Rises with the score, and is never 0. Both zeros are equal, as are NaN and -infinity.
DEVICE unsigned rank_of(float score) {
    unsigned bits = score == 0 ? 0 : __float_as_uint(fmaxf(score, NEGATIVE_INFINITY));
    return bits >> 31 ? ~bits : bits | 0x80000000u;
}

// Over each group of LANES neighbouring lanes. The whole warp must call these.
template <int LANES> DEVICE float sum_of_lanes(float value) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    }
    return value;
}

template <int LANES> DEVICE float max_of_lanes(float value) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2) {
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

// The sum over this lane and those before it. The whole warp must call this.
DEVICE int sum_through_lane(int value) {
#pragma unroll
    for (int distance = 1; distance < WARP_LANES; distance *= 2) {
        int earlier = __shfl_up_sync(ALL_LANES, value, distance);
        value += lane_index() >= distance ? earlier : 0;
    }
    return value;
}
