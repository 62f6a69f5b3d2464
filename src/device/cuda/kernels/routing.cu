// What sends tokens to experts: the choice of each row's largest scores, and the sort by group.

// A warp takes a row, and reads it from the cache for each choice: the best that comes after the
// last one.
KERNEL(PLAIN_THREADS) choose_top(const TopArguments call) {
    await_earlier_kernels();
    int64_t row = (int64_t)blockIdx.x * (PLAIN_THREADS / WARP_LANES) + warp_index();
    if (row >= call.rows) {
        return;
    }
    const float *scores = call.scores + row * call.columns;
    unsigned last_rank = ~0u;
    int last_column = -1;
    for (int choice = 0; choice < call.count; choice++) {
        unsigned best_rank = 0;
        int best_column = 0;
#pragma unroll 4
        for (int column = lane_index(); column < call.columns; column += WARP_LANES) {
            unsigned rank = rank_of(scores[column]);
            bool is_left = rank < last_rank || (rank == last_rank && column > last_column);
            if (is_left && rank > best_rank) {
                best_rank = rank;
                best_column = column;
            }
        }
        last_rank = __reduce_max_sync(ALL_LANES, best_rank);
        last_column =
            __reduce_min_sync(ALL_LANES, best_rank == last_rank ? best_column : call.columns);
        if (lane_index() == 0) {
            call.chosen[row * call.count + choice] = last_column;
        }
    }
}

// A warp visits the keys from `first` to `end` in order, a lane to a key, with several loads in
// flight. A lane past the end gets a key that follows all groups.
template <typename Visit>
DEVICE void visit_keys(const SortArguments &call, int first, int end, Visit visit) {
    constexpr int BATCH = SORT_WARP_KEYS / WARP_LANES;
    for (; first < end; first += SORT_WARP_KEYS) {
        int keys[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            int row = first + i * WARP_LANES + lane_index();
            keys[i] = row < end ? min(max(call.keys[row], 0), call.groups - 1) : call.groups;
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            visit(first + i * WARP_LANES + lane_index(), keys[i]);
        }
    }
}

DEVICE void finish_sort(const SortArguments &call, int live) {
    if (threadIdx.x == 0) {
        call.offsets[call.groups] = live;
    }
    for (int row = live + threadIdx.x; row < call.rows; row += blockDim.x) {
        call.places[row] = 0;
        call.sources[row] = 0;
    }
}

// A block reads all keys for one group, and each of its warps a run of them: once to count, and
// once to place. So no block waits for another. One more block takes the padded rows.
KERNEL(SORT_THREADS) sort_keys(const SortArguments call) {
    __shared__ int smaller_counts[WARP_LANES];
    __shared__ int equal_counts[WARP_LANES];
    await_earlier_kernels();
    int live = call.live_rows == nullptr ? call.rows : min(max(*call.live_rows, 0), call.rows);
    int group = blockIdx.x;
    if (group == call.groups) {
        finish_sort(call, live);
        return;
    }
    int warps = blockDim.x / WARP_LANES;
    int run = (live + blockDim.x - 1) / blockDim.x * WARP_LANES;
    int first = warp_index() * run;
    int end = min(first + run, live);
    int smaller = 0;
    int equal = 0;
    visit_keys(call, first, end, [&](int, int key) {
        smaller += key < group;
        equal += key == group;
    });
    smaller = __reduce_add_sync(ALL_LANES, smaller);
    equal = __reduce_add_sync(ALL_LANES, equal);
    int lane = lane_index();
    if (lane == 0) {
        smaller_counts[warp_index()] = smaller;
        equal_counts[warp_index()] = equal;
    }
    __syncthreads();
    int next = __reduce_add_sync(ALL_LANES, (lane < warps ? smaller_counts[lane] : 0) +
                                                (lane < warp_index() ? equal_counts[lane] : 0));
    if (threadIdx.x == 0) {
        call.offsets[group] = next;
    }
    visit_keys(call, first, equal > 0 ? end : first, [&](int row, int key) {
        unsigned members = __ballot_sync(ALL_LANES, key == group);
        if (key == group) {
            int place = next + __popc(members & ((1u << lane) - 1));
            call.places[row] = place;
            call.sources[place] = row;
        }
        next += __popc(members);
    });
}
