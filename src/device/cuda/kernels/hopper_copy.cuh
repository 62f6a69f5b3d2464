// Hopper's barriers and its copy engine (TMA), one PTX instruction to a function.
namespace hopper {

// A CUtensorMap, which the host encodes. The copy engine reads it from the kernel's parameters.
struct alignas(128) TensorMap {
    unsigned char opaque[128];
};

// An mbarrier. A phase ends once all its arrivals, and all the bytes that they announced, are in.
struct Barrier {
    unsigned long long state;
};

__device__ inline unsigned shared_address(const void *pointer) {
    return (unsigned)__cvta_generic_to_shared(pointer);
}

// True in one thread of a converged warp, always the same.
__device__ inline bool elect_one() {
    unsigned elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
                 : "=r"(elected));
    return elected != 0;
}

__device__ inline void barrier_create(Barrier &barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(&barrier)),
                 "r"(arrivals)
                 : "memory");
}

// Every thread of the cluster calls this before any barrier is used.
__device__ inline void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;\n"
                 "barrier.cluster.arrive.relaxed;\n"
                 "barrier.cluster.wait;" ::
                     : "memory");
    __syncthreads();
}

__device__ inline void barrier_arrive(Barrier &barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(&barrier))
                 : "memory");
}

// Arrives at this barrier's twin in the cluster's block number `rank`.
__device__ inline void barrier_arrive_at(Barrier &barrier, int rank) {
    asm volatile("{ .reg .b32 twin;\n"
                 "mapa.shared::cluster.u32 twin, %0, %1;\n"
                 "mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(shared_address(&barrier)),
                 "r"(rank)
                 : "memory");
}

__device__ inline void barrier_arrive_expecting(Barrier &barrier, int bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)),
        "r"(bytes)
        : "memory");
}

__device__ inline bool barrier_try_wait(Barrier &barrier, unsigned parity) {
    unsigned ended;
    asm volatile("{ .reg .pred p;\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;\n"
                 "selp.b32 %0, 1, 0, p; }"
                 : "=r"(ended)
                 : "r"(shared_address(&barrier)), "r"(parity)
                 : "memory");
    return ended != 0;
}

// Waits for the end of the phase with this parity. A new barrier is in phase 0, and counts the
// phase before it, of parity 1, as ended.
__device__ inline void barrier_wait(Barrier &barrier, unsigned parity) {
#ifdef HOPPER_WAIT_CYCLES
    if (barrier_try_wait(barrier, parity)) {
        return;
    }
    unsigned start = clock();
#endif
    while (!barrier_try_wait(barrier, parity)) {
#ifdef HOPPER_WAIT_CYCLES
        if ((unsigned)clock() - start > HOPPER_WAIT_CYCLES) {
            __trap();
        }
#endif
    }
}

// A meeting of some of the block's warps. Number 0 belongs to __syncthreads.
__device__ inline void meet(int number, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// Counts towards such a meeting, and does not wait for it.
__device__ inline void pass_meeting(int number, int threads) {
    asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// Of all threads of the cluster. After it, their earlier accesses to other blocks have landed.
__device__ inline void meet_cluster() {
    asm volatile("barrier.cluster.arrive.release;\n"
                 "barrier.cluster.wait;" ::
                     : "memory");
}

// Writes to the twin of `target` in the cluster's block number `rank`, as one arrival at that
// block's barrier.
__device__ inline void send_chunk(int4 &target, int4 chunk, Barrier &barrier, int rank) {
    asm volatile("{ .reg .b32 target, twin;\n"
                 "mapa.shared::cluster.u32 target, %0, %2;\n"
                 "mapa.shared::cluster.u32 twin, %1, %2;\n"
                 "mbarrier.arrive.expect_tx.shared::cluster.b64 _, [twin], 16;\n"
                 "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32"
                 " [target], {%3, %4, %5, %6}, [twin]; }" ::"r"(shared_address(&target)),
                 "r"(shared_address(&barrier)), "r"(rank), "r"(chunk.x), "r"(chunk.y), "r"(chunk.z),
                 "r"(chunk.w)
                 : "memory");
}

// Lets the copy engine see this thread's earlier writes to shared memory.
__device__ inline void fence_for_copy_engine() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void prefetch_map(const TensorMap &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Loads the box whose first element is at (row, column). Elements outside the tensor read as zero,
// and count towards the barrier's bytes.
__device__ inline void load_box(void *target, const TensorMap &map, int row, int column,
                                Barrier &barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(target)),
                 "l"(&map), "r"(column), "r"(row), "r"(shared_address(&barrier))
                 : "memory");
}

// The same into each block of the cluster whose bit is set; each one's own barrier gets the bytes.
__device__ inline void multicast_box(void *target, const TensorMap &map, int row, int column,
                                     Barrier &barrier, unsigned short blocks) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(target)),
        "l"(&map), "r"(column), "r"(row), "r"(shared_address(&barrier)), "h"(blocks)
        : "memory");
}

// A box's first element in a stack of matrices.
struct Corner {
    int column;
    int row;
    int layer;
};

__device__ inline void load_box(void *target, const TensorMap &map, Corner corner,
                                Barrier &barrier) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(shared_address(target)),
                 "l"(&map), "r"(corner.column), "r"(corner.row), "r"(corner.layer),
                 "r"(shared_address(&barrier))
                 : "memory");
}

__device__ inline void multicast_box(void *target, const TensorMap &map, Corner corner,
                                     Barrier &barrier, unsigned short blocks) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared_address(target)),
        "l"(&map), "r"(corner.column), "r"(corner.row), "r"(corner.layer),
        "r"(shared_address(&barrier)), "h"(blocks)
        : "memory");
}

// Elements outside the tensor are dropped.
__device__ inline void store_box(const TensorMap &map, int row, int column, const void *source) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];\n"
                 "cp.async.bulk.commit_group;" ::"l"(&map),
                 "r"(column), "r"(row), "r"(shared_address(source))
                 : "memory");
}

// The same, but adds to what the tensor holds.
__device__ inline void add_box(const TensorMap &map, int row, int column, const void *source) {
    asm volatile(
        "cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {%1, %2}], [%3];\n"
        "cp.async.bulk.commit_group;" ::"l"(&map),
        "r"(column), "r"(row), "r"(shared_address(source))
        : "memory");
}

// These two move consecutive bytes, a multiple of 16.
__device__ inline void load_bytes(void *target, const void *source, int bytes, Barrier &barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];" ::"r"(shared_address(target)),
                 "l"(source), "r"(bytes), "r"(shared_address(&barrier))
                 : "memory");
}

__device__ inline void add_floats(void *target, const void *source, int bytes) {
    asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;\n"
                 "cp.async.bulk.commit_group;" ::"l"(target),
                 "r"(shared_address(source)), "r"(bytes)
                 : "memory");
}

// Returns once all but this thread's newest PENDING stores have read their shared memory.
template <int PENDING> __device__ inline void wait_for_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// The kernel may start while the one before it drains, and touches no tensor until this returns.
__device__ inline void wait_for_earlier_kernels() {
    asm volatile("griddepcontrol.wait;" ::: "memory");
}

// Lets a next kernel that waits in the same way take each multiprocessor as it falls free.
__device__ inline void admit_next_kernel() {
    asm volatile("griddepcontrol.launch_dependents;");
}

} // namespace hopper
