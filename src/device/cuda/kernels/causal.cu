// What Hopper's kernels for causal attention share.
//
// Each of a block's two warpgroups owns a tile of one head's rows: queries in the forward kernel,
// and keys in the backward one. The rows of a cluster are a band. Its blocks walk the other side
// together, and load each of its tiles once for all.
namespace causal {

using namespace hopper;

static_assert(CAUSAL_TILE == PANEL && CAUSAL_CLUSTER == 2);
constexpr int CLUSTER = CAUSAL_CLUSTER;
constexpr int GROUPS = 2; // warpgroups that own rows
constexpr int GROUP_WARPS = WARPGROUP / WARP_LANES;
constexpr int OWNER_WARPS = GROUPS * GROUP_WARPS;
constexpr int OWNER_THREADS = GROUPS * WARPGROUP;
constexpr int BLOCK_ROWS = GROUPS * PANEL;
constexpr int BAND_ROWS = CLUSTER * BLOCK_ROWS;
constexpr int KEY_PANELS = KEY_SIZE / PANEL;
constexpr int VALUE_PANELS = VALUE_SIZE / PANEL;
constexpr int SLICES = PANEL / DEPTH;
constexpr unsigned short WHOLE_CLUSTER = (1 << CLUSTER) - 1;
constexpr float LOG2_E = 1.4426950408889634f;

// The main kernels' parameter; causal_attention.c fills its twin, and says what the boxes are.
struct Problem {
    TensorMap query;
    TensorMap key;
    TensorMap value;
    TensorMap output_gradient;
    CausalArguments arguments;
};

// Tells the compiler that a warp's threads agree.
DEVICE int uniform(int value) {
    return __shfl_sync(ALL_LANES, value, 0);
}

// Addresses that come from this are worked out in place, and take no registers through a loop.
DEVICE unsigned fresh_lane() {
    unsigned lane;
    asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

DEVICE int cluster_rank() {
    return blockIdx.x % CLUSTER;
}

// Tiles ignore where sequences start, and are laid so that the last ends with the live rows. So no
// other row is ever read. The first may start below row 0, where the copy engine gives zeros.
struct Tiling {
    int live_rows;
    int bands;

    DEVICE Tiling(const CausalArguments &arguments)
        : live_rows(uniform(*arguments.live_rows)), bands((live_rows + BAND_ROWS - 1) / BAND_ROWS) {
    }

    DEVICE int first_row(int tile) const {
        return live_rows - bands * BAND_ROWS + tile * PANEL;
    }
};

// A row below 0 is in none.
DEVICE Span sequence_of(const CausalArguments &arguments, int row) {
    return row < 0 ? Span{0, 0} : arguments.sequence_of[row];
}

DEVICE int end_of(Span span) {
    return span.start + span.length;
}

// A block's work for one band: the steps of the other side, in the order in which it takes them.
struct Pass {
    int turn; // 0 or 1
    int head;
    int origin;  // the first row of step 0
    int own_row; // the block's first
    int first_step;
    int end_step;
    int direction;
};

// A cluster takes a band, and then its mirror image. In one long sequence, all clusters thus have
// the same work. They start from the end that all share, and come back to it for the second band,
// so that they are all at two places of the other side, which stay in L2.
template <bool OWNS_KEYS, int STEP_ROWS, typename Work>
DEVICE void for_each_pass(const CausalArguments &arguments, Work work) {
    int pairs = (arguments.tiles * PANEL / BAND_ROWS + 1) / 2;
    int head = blockIdx.x / CLUSTER / pairs;
    int early = blockIdx.x / CLUSTER % pairs;
    Tiling tiling(arguments);
    int origin = tiling.first_row(0);
    int late = tiling.bands - 1 - early;
#pragma unroll 1
    for (int turn = 0; turn < 2 && early + turn <= late; turn++) {
        bool is_early = turn == (OWNS_KEYS ? 0 : 1);
        int first = origin + (is_early ? early : late) * BAND_ROWS;
        int last = first + BAND_ROWS - 1;
        int lowest = OWNS_KEYS ? first : uniform(sequence_of(arguments, first).start);
        int highest = OWNS_KEYS ? uniform(end_of(sequence_of(arguments, last))) - 1 : last;
        int low = (lowest - origin) / STEP_ROWS;
        int high = (highest - origin) / STEP_ROWS;
        int own_row = first + cluster_rank() * BLOCK_ROWS;
        work(is_early ? Pass{turn, head, origin, own_row, high, low - 1, -1}
                      : Pass{turn, head, origin, own_row, low, high + 1, 1});
    }
}

// Of a buffer in shared memory.
struct Barriers {
    Barrier full;
    Barrier empty;

    DEVICE void create(int writers, int readers) {
        barrier_create(full, writers);
        barrier_create(empty, readers);
    }
};

// Once for the warp.
DEVICE void arrive(Barrier &barrier) {
    __syncwarp();
    if (elect_one()) {
        barrier_arrive(barrier);
    }
}

// A warp has done with a buffer that the whole cluster fills.
DEVICE void release(Barriers &barriers) {
    arrive_in_cluster<CLUSTER>(barriers.empty);
}

DEVICE float power_of_two(float exponent) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
    return power;
}

// Moves a descriptor on. The compiler keeps this in uniform registers.
DEVICE unsigned long long advance(unsigned long long descriptor, unsigned bytes) {
    return descriptor & 0xFFFFFFFF00000000ull | (unsigned)descriptor + bytes / 16;
}

// Of a slice of an operand whose panels lie `stride` apart along k, which runs along their rows.
DEVICE unsigned long long slice_across(const Panel *panels, int slice, int stride = 1) {
    return advance(describe<true>(panels, 0),
                   slice / SLICES * stride * sizeof(Panel) + slice % SLICES * DEPTH * ELEMENT_SIZE);
}

// And of one where k runs down their columns.
DEVICE unsigned long long slice_down(const Panel *panels, int slice) {
    return advance(describe<false>(panels, 0), slice * sizeof(Panel) / SLICES);
}

// Of a product, a lane has parts of two rows, its halves.
DEVICE int line_in_warp(int half) {
    return lane_index() / 4 + half * 8;
}

// A warpgroup's product, in the order of `multiply_columns`.
template <int COLUMNS> struct Sums {
    static constexpr int COUNT = COLUMNS / 2;
    float values[COUNT];

    // `visit` gets a value, its half, and its column less that of the lane's first.
    template <typename Visit> DEVICE void each(Visit visit) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            visit(values[i], i / 2 % 2, i / 4 * 8 + i % 2);
        }
    }

    DEVICE void clear() {
        each([](float &value, int, int) { value = 0; });
        pin(values);
    }

    // Leaves, in each half, the columns from `first` and below `end`.
    DEVICE void mask(const int (&first)[2], const int (&end)[2]) {
        int own = lane_index() % 4 * 2;
        each([&](float &value, int half, int column) {
            bool stays = column >= first[half] - own && column < end[half] - own;
            value = stays ? value : NEGATIVE_INFINITY;
        });
    }

    // Stores a warp's rows of a head, but for those below 0. They pass through the first rows of
    // `staging`, so that global memory gets whole lines.
    DEVICE void store(const float (&factors)[2], Panel &staging, Rows rows, int first_row,
                      int head) {
        unsigned lane = fresh_lane();
        pin(values);
#pragma unroll
        for (int panel = 0; panel < COLUMNS / PANEL; panel++) {
#pragma unroll
            for (int slice = 0; slice < SLICES; slice++) {
                const float *square = values + (panel * SLICES + slice) * 8;
                unsigned pairs[4];
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    pairs[i] = round_pair(square[2 * i] * factors[i % 2],
                                          square[2 * i + 1] * factors[i % 2]);
                }
                store_square(staging.chunk(lane % 16, slice * DEPTH + lane / 16 * CHUNK), pairs);
            }
            __syncwarp();
            int column = lane % 8 * CHUNK;
#pragma unroll
            for (int i = 0; i < WARP_ROWS; i += 4) {
                int line = i + lane / 8;
                if (first_row + line >= 0) {
                    *(uint4 *)(row_of(rows, first_row + line) + head * COLUMNS + panel * PANEL +
                               column) = staging.chunk(line, column);
                }
            }
            __syncwarp();
        }
    }
};

// The same rounded, as the first operand of another product.
template <int COLUMNS> struct Held {
    unsigned pairs[COLUMNS / 4];

    DEVICE void take(const Sums<COLUMNS> &sums) {
#pragma unroll
        for (int i = 0; i < COLUMNS / 4; i++) {
            pairs[i] = round_pair(sums.values[2 * i], sums.values[2 * i + 1]);
            asm volatile("" : "+r"(pairs[i])::"memory"); // before the batch begins
        }
    }

    DEVICE const unsigned *slice(int index) const {
        return pairs + 4 * index;
    }
};

template <typename Word> DEVICE void clear_row(Word *row, int words) {
    for (int i = threadIdx.x; i < words; i += PLAIN_THREADS) {
        row[i] = {};
    }
}

DEVICE void clear_results(const AttentionArguments &call, int row) {
    int key_chunks = call.heads * KEY_SIZE / CHUNK;
    int value_chunks = call.heads * VALUE_SIZE / CHUNK;
    if (BACKWARD) {
        clear_row((uint4 *)row_of(call.query_gradient, row), key_chunks);
        clear_row((uint4 *)row_of(call.key_gradient, row), key_chunks);
        clear_row((uint4 *)row_of(call.value_gradient, row), value_chunks);
    } else {
        clear_row((uint4 *)row_of(call.output, row), value_chunks);
        clear_row(call.log_sum_exp + (int64_t)row * call.heads, call.heads);
    }
}

// Runs first. Finds each live row's sequence, and gives the other rows zeros as their results.
KERNEL(PLAIN_THREADS) causal_prepare(const CausalArguments arguments) {
    const AttentionArguments &call = arguments.call;
    for (int sequence = blockIdx.x; sequence < call.sequences; sequence += gridDim.x) {
        Span span = call.query_spans[sequence];
        for (int row = threadIdx.x; row < span.length; row += PLAIN_THREADS) {
            arguments.sequence_of[span.start + row] = span;
        }
    }
    int live_rows = 0;
    for (int sequence = lane_index(); sequence < call.sequences; sequence += WARP_LANES) {
        live_rows += call.query_spans[sequence].length;
    }
    live_rows = __reduce_add_sync(ALL_LANES, live_rows);
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        *arguments.live_rows = live_rows;
    }
    for (int row = live_rows + blockIdx.x; row < call.query_rows; row += gridDim.x) {
        clear_results(call, row);
    }
}

} // namespace causal
