// What Hopper's pipelined kernels share: the ring of stages, and the order of the matmuls' tiles.
namespace hopper {

// A place in a ring of buffers, and the parity of the lap.
template <int COUNT> struct Cursor {
    int stage = 0;
    unsigned lap = 0;

    __device__ void advance() {
        stage++;
        if (stage == COUNT) {
            stage = 0;
            lap ^= 1;
        }
    }
};

__device__ inline void arrive_as_warp(Barrier &barrier) {
    __syncwarp();
    if (threadIdx.x % 32 == 0) {
        barrier_arrive(barrier);
    }
    __syncwarp();
}

// A warp arrives once at this barrier's twin in each of the cluster's first BLOCKS blocks.
template <int BLOCKS> __device__ inline void arrive_in_cluster(Barrier &barrier) {
    int lane = threadIdx.x % 32;
    if (lane < BLOCKS) {
        barrier_arrive_at(barrier, lane);
    }
}

struct Place {
    int row;
    int column;
};

// A patch is the tiles that one cluster works on together. Patches go down the columns of a band of
// rows, so that those in progress form a square, whose operands meet in L2. Every other band runs
// backwards, to start on the columns of b that are still there. All figures count patches.
__device__ inline Place locate_patch(unsigned patch, int rows, int columns, int band_rows) {
    unsigned band_patches = band_rows * columns;
    unsigned band = patch / band_patches;
    unsigned within = patch % band_patches;
    unsigned height = min(band_rows, rows - (int)band * band_rows);
    int row = band * band_rows + within % height;
    int column = within / height;
    if (band % 2 == 1) {
        column = columns - 1 - column;
    }
    return {row, column};
}

} // namespace hopper
