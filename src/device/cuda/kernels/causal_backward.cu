// Causal attention's backward kernel. A block holds its keys and values, and walks the queries a
// tile at a time. Each warpgroup makes, with its keys as the rows:
//
//     probabilities = exp(scale · keys · queriesᵀ − log-sum-exp)
//     slopes = probabilities × (values · output gradientsᵀ − means)
//     the values' gradient += probabilities · output gradients
//     the keys' gradient += slopes · queries
//
// Both warpgroups' slopes then meet in shared memory. Each multiplies them by half of the keys'
// columns, and has the copy engine add that to the queries' gradient.
//
// The second warpgroup follows the first by a fixed distance, so that one has the tensor cores
// while the other has other work. wgmma's operands take 224 registers, which leaves no room for a
// third to load: the first warp does.
namespace causal {

constexpr int STAGES = 2;
constexpr int STRIPS = KEY_SIZE / CAUSAL_STRIP;

// The meetings at which the second warpgroup waits for the first.
enum {
    FIRST_PRODUCTS_STARTED = 1,
    LAST_PRODUCT_STARTED,
};

// Half as wide as a panel, under the 64-byte swizzle, as half of the keys' columns are not a whole
// number of panels.
struct alignas(1024) Strip {
    uint4 chunks[BLOCK_ROWS][CAUSAL_STRIP / CHUNK];
};

struct Stage {
    Panel queries[KEY_PANELS];
    Panel output_gradients[VALUE_PANELS];
};

struct Shared {
    Strip keys[STRIPS];
    Panel values[VALUE_PANELS][GROUPS];
    Stage stages[STAGES];
    Panel slopes[GROUPS];
    QuerySums outgoing;
    Statistics statistics[STAGES];
    Barriers of_keys; // and values
    Barriers of_stages[STAGES];
    Barriers of_slopes;
};

static_assert(sizeof(Shared) <= SHARED_BYTES, "the host asks for too little");

// As `describe`, for an operand that starts at this row of a strip.
template <bool K_MAJOR> DEVICE unsigned long long describe_strips(const uint4 *row) {
    constexpr unsigned NEXT_STRIP = K_MAJOR ? 1 : sizeof(Strip) / 16;
    constexpr unsigned long long NEXT_8_ROWS = 8 * CAUSAL_STRIP / CHUNK;
    constexpr unsigned long long SWIZZLE_64 = 2;
    unsigned low = (shared_address(row) & 0x3FFFF) / 16 + (NEXT_STRIP << 16);
    return SWIZZLE_64 << 62 | NEXT_8_ROWS << 32 | low;
}

DEVICE void load_keys(const Problem &problem, Shared &shared, const Pass &pass) {
    Barrier &full = shared.of_keys.full;
    barrier_wait(shared.of_keys.empty, pass.turn ^ 1);
    if (elect_one()) {
        barrier_arrive_expecting(full, sizeof shared.keys + sizeof shared.values);
        load_box(shared.keys, problem.key, {0, pass.own_row, pass.head * STRIPS}, full);
        load_box(shared.values, problem.value, {0, pass.own_row, pass.head * VALUE_PANELS}, full);
    }
}

// `count` is that of the block's earlier steps. One block loads the queries for both, and the other
// the output's gradients.
DEVICE void load_stage(const Problem &problem, Shared &shared, const Pass &pass, int step,
                       unsigned count) {
    Stage &stage = shared.stages[count % STAGES];
    Barriers &barriers = shared.of_stages[count % STAGES];
    int row = pass.origin + step * PANEL;
    barrier_wait(barriers.empty, (count / STAGES + 1) % 2);
    if (!elect_one()) {
        return;
    }
    barrier_arrive_expecting(barriers.full, sizeof(Stage) + sizeof(Statistics));
    if (cluster_rank() == 0) {
        multicast_box(stage.queries, problem.query, {0, row, pass.head * KEY_PANELS}, barriers.full,
                      WHOLE_CLUSTER);
    } else {
        multicast_box(stage.output_gradients, problem.output_gradient,
                      {0, row, pass.head * VALUE_PANELS}, barriers.full, WHOLE_CLUSTER);
    }
    load_bytes(&shared.statistics[count % STAGES],
               &statistics_of(problem.arguments, pass.head, step), sizeof(Statistics),
               barriers.full);
}

typedef Sums<PANEL> Square;
typedef Sums<KEY_SIZE / GROUPS> QueryHalf;

DEVICE void fill_columns(Square &square, const float (&of_columns)[PANEL]) {
    const float2 *pairs = (const float2 *)of_columns + lane_index() % 4;
    square.each([&](float &value, int, int column) {
        float2 pair = pairs[column / 2];
        value = column % 2 == 0 ? pair.x : pair.y;
    });
}

// Starts sums += weights · panels.
template <int COLUMNS>
DEVICE void start_mix(Sums<COLUMNS> &sums, const Held<PANEL> &weights, const Panel *panels) {
    begin_batch();
#pragma unroll
    for (int slice = 0; slice < SLICES; slice++) {
        multiply_held<false>(sums.values, weights.slice(slice), slice_down(panels, slice), true);
    }
    end_batch();
}

template <int GROUP> struct Owner {
    const Problem &problem;
    Shared &shared;
    int warp;
    unsigned count = 0; // of steps taken

    int first_key;  // the warp's
    int common_end; // of the queries that see all its keys
    Sums<KEY_SIZE> key_sums;
    Sums<VALUE_SIZE> value_sums;

    DEVICE const Stage &stage() const {
        return shared.stages[count % STAGES];
    }

    DEVICE void mask(Square &scores, int first_query) const {
        int first[2];
        int end[2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            int key = first_key + line_in_warp(half);
            first[half] = key - first_query;
            end[half] = end_of(sequence_of(problem.arguments, key)) - first_query;
        }
        scores.mask(first, end);
    }

    // The statistics and the mask go in before the products, and so take no registers of their own.
    DEVICE void fill(Square &scores, Square &slopes, int first_query) const {
        barrier_wait(shared.of_stages[count % STAGES].full, count / STAGES % 2);
        fill_columns(scores, shared.statistics[count % STAGES].scores);
        if (first_query <= first_key || first_query + PANEL > common_end) {
            mask(scores, first_query);
        }
        fill_columns(slopes, shared.statistics[count % STAGES].slopes);
        pin(slopes.values);
    }

    DEVICE void start_scores(Square &scores) const {
        unsigned long long keys = describe_strips<true>(shared.keys[0].chunks[GROUP * PANEL]);
        pin(scores.values);
        begin_batch();
#pragma unroll
        for (int slice = 0; slice < KEY_SIZE / DEPTH; slice++) {
            int offset = slice / 2 * sizeof(Strip) + slice % 2 * DEPTH * ELEMENT_SIZE;
            multiply<true, true>(scores.values, advance(keys, offset),
                                 slice_across(stage().queries, slice), true);
        }
        end_batch();
    }

    DEVICE void start_slopes(Square &slopes) const {
        begin_batch();
#pragma unroll
        for (int slice = 0; slice < VALUE_SIZE / DEPTH; slice++) {
            multiply<true, true>(slopes.values,
                                 slice_across(&shared.values[0][GROUP], slice, GROUPS),
                                 slice_across(stage().output_gradients, slice), true);
        }
        end_batch();
    }

    // Leaves the probabilities in `scores`.
    DEVICE void finish_both(Square &scores, Square &slopes) const {
        wait_for_batches<1>();
        pin(scores.values);
        float factor = problem.arguments.call.scale * LOG2_E;
        scores.each([&](float &score, int, int) { score = power_of_two(score * factor); });
        pin(scores.values);
        // Here, this wait also keeps the assembler from moving the next above the powers.
        barrier_wait(shared.of_slopes.empty, (count + 1) % 2);
        wait_for_batches<0>();
        pin(slopes.values);
#pragma unroll
        for (int i = 0; i < Square::COUNT; i++) {
            slopes.values[i] *= scores.values[i];
        }
    }

    DEVICE void weigh(const Pass &pass, int step, Held<PANEL> &probabilities,
                      Held<PANEL> &rounded_slopes) const {
        Square scores;
        Square slopes;
        fill(scores, slopes, pass.origin + step * PANEL);
        if (GROUP == 1) {
            meet(FIRST_PRODUCTS_STARTED, OWNER_THREADS);
        }
        start_scores(scores);
        start_slopes(slopes);
        if (GROUP == 0) {
            pass_meeting(FIRST_PRODUCTS_STARTED, OWNER_THREADS);
            if (warp == 0 && step + pass.direction != pass.end_step) {
                load_stage(problem, shared, pass, step + pass.direction, count + 1);
            }
        }
        finish_both(scores, slopes);
        probabilities.take(scores);
        rounded_slopes.take(slopes);
    }

    DEVICE void store_slopes(const Held<PANEL> &slopes) const {
        unsigned lane = fresh_lane();
        int line = warp * WARP_ROWS + lane % 16;
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++) {
            store_square(shared.slopes->chunk(line, slice * DEPTH + lane / 16 * CHUNK),
                         slopes.slice(slice));
        }
    }

    // Each thread arrives by itself. That is as quick as one for the warp, and lets racecheck see
    // that its reads of the statistics come before their next copy.
    DEVICE void publish_slopes() const {
        fence_for_copy_engine();
        barrier_arrive(shared.of_slopes.full);
    }

    DEVICE void start_query_sums(QueryHalf &sums) const {
        unsigned long long keys =
            describe_strips<false>(shared.keys[GROUP * STRIPS / GROUPS].chunks[0]);
        barrier_wait(shared.of_slopes.full, count % 2);
        begin_batch();
#pragma unroll
        for (int slice = 0; slice < BLOCK_ROWS / DEPTH; slice++) {
            multiply<false, false>(sums.values, slice_down(shared.slopes, slice),
                                   advance(keys, slice * DEPTH * CAUSAL_STRIP * ELEMENT_SIZE),
                                   slice > 0);
        }
        end_batch();
    }

    DEVICE QuerySums::OfWarp &await_outgoing() const {
        wait_for_stores<0>();
        __syncwarp();
        return shared.outgoing.warps[warp];
    }

    DEVICE void send(QueryHalf &sums, int head, int step) const {
        pin(sums.values);
        arrive(shared.of_slopes.empty);
        QuerySums::OfWarp &outgoing = await_outgoing();
#pragma unroll
        for (int i = 0; i < QuerySums::CHUNKS; i++) {
            const float *four = sums.values + 4 * i;
            outgoing[i][lane_index()] = {four[0], four[1], four[2], four[3]};
        }
        fence_for_copy_engine();
        __syncwarp();
        if (elect_one()) {
            add_floats(&query_sums_of(problem.arguments, head, step).warps[warp], &outgoing,
                       sizeof outgoing);
        }
    }

    // The queries' product comes last, when the other warpgroup's slopes are there.
    DEVICE void lead(const Held<PANEL> &probabilities, const Held<PANEL> &slopes, int head,
                     int step) {
        QueryHalf query_sums;
        start_mix(value_sums, probabilities, stage().output_gradients);
        store_slopes(slopes);
        start_mix(key_sums, slopes, stage().queries);
        publish_slopes();
        wait_for_batches<1>(); // for the probabilities' registers
        start_query_sums(query_sums);
        pass_meeting(LAST_PRODUCT_STARTED, OWNER_THREADS);
        wait_for_batches<1>();
        release(shared.of_stages[count % STAGES]);
        wait_for_batches<0>();
        send(query_sums, head, step);
    }

    // The keys' product comes last, and runs while the queries' is sent.
    DEVICE void follow(const Held<PANEL> &probabilities, const Held<PANEL> &slopes, int head,
                       int step) {
        QueryHalf query_sums;
        store_slopes(slopes);
        publish_slopes();
        meet(LAST_PRODUCT_STARTED, OWNER_THREADS);
        start_mix(value_sums, probabilities, stage().output_gradients);
        wait_for_batches<0>(); // for the probabilities' registers
        start_query_sums(query_sums);
        start_mix(key_sums, slopes, stage().queries);
        wait_for_batches<1>();
        send(query_sums, head, step);
        wait_for_batches<0>();
        release(shared.of_stages[count % STAGES]);
    }

    DEVICE void take_pass(const Pass &pass) {
        const AttentionArguments &call = problem.arguments.call;
        if (warp == 0) {
            load_keys(problem, shared, pass);
            load_stage(problem, shared, pass, pass.first_step, count);
        }
        first_key = pass.own_row + warp * WARP_ROWS;
        common_end = uniform(end_of(sequence_of(problem.arguments, first_key)));
        key_sums.clear();
        value_sums.clear();
        barrier_wait(shared.of_keys.full, pass.turn);
#pragma unroll 1
        for (int step = pass.first_step; step != pass.end_step; step += pass.direction, count++) {
            Held<PANEL> probabilities;
            Held<PANEL> slopes;
            weigh(pass, step, probabilities, slopes);
            if (GROUP == 0) {
                lead(probabilities, slopes, pass.head, step);
            } else {
                follow(probabilities, slopes, pass.head, step);
            }
        }
        arrive(shared.of_keys.empty);
        Panel &staging = (Panel &)await_outgoing();
        key_sums.store({call.scale, call.scale}, staging, call.key_gradient, first_key, pass.head);
        value_sums.store({1, 1}, staging, call.value_gradient, first_key, pass.head);
    }

    DEVICE void run() {
        for_each_pass<true, PANEL>(problem.arguments, [&](const Pass &pass) { take_pass(pass); });
    }
};

KERNEL(CAUSAL_BACKWARD_THREADS)
__cluster_dims__(CLUSTER, 1, 1) causal_backward(const __grid_constant__ Problem problem) {
    extern __shared__ Shared memory[];
    Shared &shared = memory[0];
    if (threadIdx.x == 0) {
        shared.of_keys.create(1, OWNER_WARPS);
        shared.of_slopes.create(OWNER_THREADS, OWNER_WARPS);
        for (Barriers &barriers : shared.of_stages) {
            barriers.create(1, CLUSTER * OWNER_WARPS);
        }
    }
    publish_barriers();
    int warp = uniform(warp_index());
    if (warp < GROUP_WARPS) {
        Owner<0>{problem, shared, warp}.run();
    } else {
        Owner<1>{problem, shared, warp}.run();
    }
    // A block must outlive the other's last arrivals at its barriers.
    meet_cluster();
}

} // namespace causal
