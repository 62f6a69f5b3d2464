// Chooses a row's highest scores. The lowest one that is chosen is found a digit at a time, and
// then the row is compacted in order.

constexpr int DIGIT_BITS = 8;
constexpr int DIGITS = 32 / DIGIT_BITS;
constexpr int BINS = 1 << DIGIT_BITS;
constexpr int SELECT_WARPS = SELECT_THREADS / WARP_LANES;

// All scores above `rank` are chosen, and the first `ties` of those that have it.
struct Threshold {
    unsigned rank;
    int ties;

    // Takes the digit in whose bin the count is reached, from the top. Each warp does this alike.
    DEVICE void narrow(const int *bins, int shift) {
        constexpr int OWN = BINS / WARP_LANES;
        int digit = BINS - 1 - lane_index() * OWN;
        int own = 0;
        for (int i = 0; i < OWN; i++) {
            own += bins[digit - i];
        }
        int through = sum_through_lane(own);
        int finder = __ffs(__ballot_sync(ALL_LANES, through >= ties)) - 1;
        int wanted = ties - (through - own);
        for (; lane_index() == finder && bins[digit] < wanted; digit--) {
            wanted -= bins[digit];
        }
        rank |= (unsigned)__shfl_sync(ALL_LANES, digit, finder) << shift;
        ties = __shfl_sync(ALL_LANES, wanted, finder);
    }
};

DEVICE Threshold find_threshold(const float *scores, int length, int count) {
    __shared__ int bins[DIGITS][BINS];
    for (int i = threadIdx.x; i < DIGITS * BINS; i += SELECT_THREADS) {
        bins[i / BINS][i % BINS] = 0;
    }
    __syncthreads();
    Threshold threshold = {0, count};
    unsigned known = 0;
#pragma unroll 1
    for (int digit = DIGITS - 1; digit >= 0; digit--) {
        int shift = digit * DIGIT_BITS;
#pragma unroll 4
        for (int slot = threadIdx.x; slot < length; slot += SELECT_THREADS) {
            unsigned rank = rank_of(scores[slot]);
            if ((rank & known) == threshold.rank) {
                atomicAdd(&bins[digit][(rank >> shift) % BINS], 1);
            }
        }
        __syncthreads();
        threshold.narrow(bins[digit], shift);
        known |= (BINS - 1u) << shift;
    }
    return threshold;
}

// Walks the warp's own stretch of the row, and adds to the counts of the scores above and at the
// threshold. `visit` gets each slot that is chosen if they were those of the earlier stretches.
template <typename Visit>
DEVICE void walk_stretch(const float *scores, int length, Threshold threshold, int &above,
                         int &tied, Visit visit) {
    int rounds = (length + SELECT_THREADS - 1) / SELECT_THREADS;
    unsigned earlier_lanes = (1u << lane_index()) - 1;
#pragma unroll 4
    for (int round = 0; round < rounds; round++) {
        int slot = (warp_index() * rounds + round) * WARP_LANES + lane_index();
        unsigned rank = slot < length ? rank_of(scores[slot]) : 0; // below that of any score
        unsigned aboves = __ballot_sync(ALL_LANES, rank > threshold.rank);
        unsigned ties = __ballot_sync(ALL_LANES, rank == threshold.rank);
        int earlier_ties = tied + __popc(ties & earlier_lanes);
        if (rank > threshold.rank || (rank == threshold.rank && earlier_ties < threshold.ties)) {
            visit(slot, above + __popc(aboves & earlier_lanes) + min(earlier_ties, threshold.ties));
        }
        above += __popc(aboves);
        tied += __popc(ties);
    }
}

// A block for each row of the chunk. A row that takes all its candidates has no scores.
KERNEL(SELECT_THREADS) search_select(const ListedArguments call) {
    __shared__ int aboves[SELECT_WARPS];
    __shared__ int ties[SELECT_WARPS];
    int row = call.first_row + blockIdx.x;
    int length = List(call, row).length;
    int32_t *chosen = call.chosen + (int64_t)row * call.count;
    if (length <= call.count || call.count == 0) {
        int lacking = row < count_live_rows(call) ? -1 : 0;
        for (int slot = threadIdx.x; slot < call.count; slot += SELECT_THREADS) {
            chosen[slot] = slot < length ? (slot + 1) * call.step - 1 : lacking;
        }
        return;
    }
    const float *scores = call.scores + (int64_t)blockIdx.x * call.length;
    Threshold threshold = find_threshold(scores, length, call.count);
    int above = 0;
    int tied = 0;
    walk_stretch(scores, length, threshold, above, tied, [](int, int) {});
    if (lane_index() == 0) {
        aboves[warp_index()] = above;
        ties[warp_index()] = tied;
    }
    __syncthreads();
    above = __reduce_add_sync(ALL_LANES, lane_index() < warp_index() ? aboves[lane_index()] : 0);
    tied = __reduce_add_sync(ALL_LANES, lane_index() < warp_index() ? ties[lane_index()] : 0);
    walk_stretch(scores, length, threshold, above, tied,
                 [&](int slot, int place) { chosen[place] = (slot + 1) * call.step - 1; });
}
