// The kernels before and after causal_backward, and the scratch through which they meet it.
namespace causal {

// What the products for a tile of queries start from, in place of zeros.
struct Statistics {
    float scores[PANEL]; // minus the log-sum-exp, before the scale
    float slopes[PANEL]; // minus the weighted mean of the probabilities' gradients
};

// The gradient of a tile of queries, before the scale, in the order in which registers hold it.
// Each warpgroup has half of the columns.
struct QuerySums {
    static constexpr int CHUNKS = KEY_SIZE / GROUPS / CHUNK;
    typedef float4 OfWarp[CHUNKS][WARP_LANES];

    OfWarp warps[OWNER_WARPS];
};

DEVICE Statistics &statistics_of(const CausalArguments &arguments, int head, int tile) {
    return ((Statistics *)arguments.statistics)[head * arguments.tiles + tile];
}

DEVICE QuerySums &query_sums_of(const CausalArguments &arguments, int head, int tile) {
    return ((QuerySums *)arguments.query_sums)[head * arguments.tiles + tile];
}

DEVICE uint4 &chunk_of(Rows rows, int row, int column) {
    return *(uint4 *)(row_of(rows, row) + column);
}

// One of LANES neighbouring threads' parts of a query's mean.
template <int LANES> DEVICE float part_of_mean(const AttentionArguments &call, int row, int head) {
    typedef Pack<Element, CHUNK> Chunk;
    float sum = 0;
#pragma unroll
    for (int first = 0; first < VALUE_SIZE; first += LANES * CHUNK) {
        int column = head * VALUE_SIZE + first + threadIdx.x % LANES * CHUNK;
        Chunk output = (Chunk &)chunk_of(call.output, row, column);
        Chunk gradient = (Chunk &)chunk_of(call.output_gradient, row, column);
#pragma unroll
        for (int i = 0; i < CHUNK; i++) {
            sum += to_float(output.values[i]) * to_float(gradient.values[i]);
        }
    }
    return sum;
}

// A block for each tile of each head's queries: makes its statistics, and clears its sums.
KERNEL(PLAIN_THREADS) causal_backward_start(const CausalArguments arguments) {
    constexpr int LANES = PLAIN_THREADS / PANEL;
    const AttentionArguments &call = arguments.call;
    int head = blockIdx.x % call.heads;
    int tile = blockIdx.x / call.heads;
    Tiling tiling(arguments);
    if (tiling.first_row(tile) >= tiling.live_rows) {
        return;
    }
    int line = threadIdx.x / LANES;
    int row = tiling.first_row(tile) + line;
    float log_sum_exp = row < 0 ? 0 : call.log_sum_exp[(int64_t)row * call.heads + head];
    float mean = sum_of_lanes<LANES>(row < 0 ? 0 : part_of_mean<LANES>(call, row, head));
    if (threadIdx.x % LANES == 0) {
        statistics_of(arguments, head, tile).scores[line] = -log_sum_exp / call.scale;
        statistics_of(arguments, head, tile).slopes[line] = -mean;
    }
    float4 *sums = (float4 *)&query_sums_of(arguments, head, tile);
    for (int i = threadIdx.x; i < sizeof(QuerySums) / sizeof(float4); i += PLAIN_THREADS) {
        sums[i] = {};
    }
}

DEVICE void round_query_sums(const CausalArguments &arguments, int head, int tile, int first_row) {
    constexpr int ROW_CHUNKS = KEY_SIZE / CHUNK;
    const AttentionArguments &call = arguments.call;
    const QuerySums &sums = query_sums_of(arguments, head, tile);
    // Four lanes held a chunk of each of two rows, which are 8 apart.
#pragma unroll
    for (int first = 0; first < PANEL / 2 * ROW_CHUNKS; first += PLAIN_THREADS) {
        int chunk = (first + threadIdx.x) % ROW_CHUNKS;
        int pair = (first + threadIdx.x) / ROW_CHUNKS;
        int warp = chunk / QuerySums::CHUNKS * GROUP_WARPS + pair / 8;
        const float4 *lanes = &sums.warps[warp][chunk % QuerySums::CHUNKS][pair % 8 * 4];
        Pack<unsigned, 4> rounded[2];
#pragma unroll
        for (int lane = 0; lane < 4; lane++) {
            float4 held = lanes[lane];
            rounded[0].values[lane] = round_pair(held.x * call.scale, held.y * call.scale);
            rounded[1].values[lane] = round_pair(held.z * call.scale, held.w * call.scale);
        }
#pragma unroll
        for (int half = 0; half < 2; half++) {
            int row = first_row + pair / 8 * WARP_ROWS + half * 8 + pair % 8;
            if (row >= 0) {
                chunk_of(call.query_gradient, row, head * KEY_SIZE + chunk * CHUNK) =
                    (uint4 &)rounded[half];
            }
        }
    }
}

// The same blocks write the queries' gradient.
KERNEL(PLAIN_THREADS) causal_backward_finish(const CausalArguments arguments) {
    const AttentionArguments &call = arguments.call;
    int head = blockIdx.x % call.heads;
    int tile = blockIdx.x / call.heads;
    Tiling tiling(arguments);
    if (tiling.first_row(tile) < tiling.live_rows) {
        round_query_sums(arguments, head, tile, tiling.first_row(tile));
    }
}

} // namespace causal
