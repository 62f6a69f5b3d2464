// Causal attention's forward kernel. Two warpgroups hold their queries in registers, and a warp of
// a third loads keys and values for them. They take turns at the tensor cores, so that one's
// softmax hides behind the other's products.
namespace causal {

constexpr int STAGES = 2;
constexpr int STEP_KEYS = CLUSTER * PANEL; // each block loads a tile of them, for both
constexpr int OWNER_REGISTERS = 240;
constexpr int LOADER_REGISTERS = 24;
constexpr int FIRST_TURN = 1; // the first warpgroup's meeting; the second's has the next number
constexpr float LN_2 = 0.6931471805599453f;
constexpr float LOWEST_SCORE = -1e30f; // finite, for a row that has seen no key yet

struct Shared {
    Panel queries[KEY_PANELS][GROUPS];
    Panel keys[STAGES][KEY_PANELS][CLUSTER];
    Panel values[STAGES][CLUSTER][VALUE_PANELS];
    Panel staging[GROUPS];
    Barriers of_queries;
    Barriers of_keys[STAGES];
    Barriers of_values[STAGES];
};

static_assert(sizeof(Shared) <= SHARED_BYTES, "the host asks for too little");

struct Loader {
    const Problem &problem;
    Shared &shared;
    Cursor<STAGES> keys;
    Cursor<STAGES> values;

    DEVICE void load_queries(const Pass &pass) const {
        Barrier &full = shared.of_queries.full;
        barrier_wait(shared.of_queries.empty, pass.turn ^ 1);
        if (elect_one()) {
            barrier_arrive_expecting(full, sizeof shared.queries);
            load_box(shared.queries, problem.query, {0, pass.own_row, pass.head * KEY_PANELS},
                     full);
        }
    }

    DEVICE static int own_row(const Pass &pass, int step) {
        return pass.origin + step * STEP_KEYS + cluster_rank() * PANEL;
    }

    DEVICE void load_keys(const Pass &pass, int step) {
        Barriers &barriers = shared.of_keys[keys.stage];
        barrier_wait(barriers.empty, keys.lap ^ 1);
        if (elect_one()) {
            barrier_arrive_expecting(barriers.full, sizeof shared.keys[0]);
#pragma unroll
            for (int panel = 0; panel < KEY_PANELS; panel++) {
                Corner corner = {0, own_row(pass, step), pass.head * KEY_PANELS + panel};
                multicast_box(&shared.keys[keys.stage][panel][cluster_rank()], problem.key, corner,
                              barriers.full, WHOLE_CLUSTER);
            }
        }
        keys.advance();
    }

    DEVICE void load_values(const Pass &pass, int step) {
        Barriers &barriers = shared.of_values[values.stage];
        barrier_wait(barriers.empty, values.lap ^ 1);
        if (elect_one()) {
            Corner corner = {0, own_row(pass, step), pass.head * VALUE_PANELS};
            barrier_arrive_expecting(barriers.full, sizeof shared.values[0]);
            multicast_box(shared.values[values.stage][cluster_rank()], problem.value, corner,
                          barriers.full, WHOLE_CLUSTER);
        }
        values.advance();
    }

    // Keys go one step ahead of values, as they are used.
    DEVICE void take_pass(const Pass &pass) {
        load_queries(pass);
        load_keys(pass, pass.first_step);
#pragma unroll 1
        for (int step = pass.first_step; step != pass.end_step; step += pass.direction) {
            if (step + pass.direction != pass.end_step) {
                load_keys(pass, step + pass.direction);
            }
            load_values(pass, step);
        }
    }

    DEVICE void run() {
        for_each_pass<false, STEP_KEYS>(problem.arguments,
                                        [&](const Pass &pass) { take_pass(pass); });
    }
};

struct Owner {
    const CausalArguments &arguments;
    Shared &shared;
    int warp;
    Cursor<STAGES> keys;
    Cursor<STAGES> values;

    int first_row;    // the warp's
    int common_start; // of the keys that all its rows see
    Held<KEY_SIZE> queries;
    Sums<STEP_KEYS> scores;
    Held<STEP_KEYS> weights;
    Sums<VALUE_SIZE> output;
    float highest[2]; // score, as an exponent of two
    float totals[2];  // of the lane's weights
    float shrinks[2]; // what the last step did to the earlier weights

    DEVICE int own_row(int half) const {
        return first_row + line_in_warp(half);
    }

    DEVICE void take_queries(const Pass &pass) {
        unsigned lane = fresh_lane();
        int line = warp * WARP_ROWS + lane % 16;
        barrier_wait(shared.of_queries.full, pass.turn);
#pragma unroll
        for (int slice = 0; slice < KEY_SIZE / DEPTH; slice++) {
            int column = slice % SLICES * DEPTH + lane / 16 * CHUNK;
            load_square(queries.pairs + 4 * slice,
                        shared.queries[slice / SLICES]->chunk(line, column));
        }
    }

    DEVICE void await_turn() const {
        meet(FIRST_TURN + warp / GROUP_WARPS, OWNER_THREADS);
    }

    DEVICE void hand_over() const {
        pass_meeting(FIRST_TURN + 1 - warp / GROUP_WARPS, OWNER_THREADS);
    }

    DEVICE void start_scores() {
        begin_batch();
#pragma unroll
        for (int slice = 0; slice < KEY_SIZE / DEPTH; slice++) {
            multiply_held<true>(scores.values, queries.slice(slice),
                                slice_across(shared.keys[keys.stage][0], slice, CLUSTER),
                                slice > 0);
        }
        end_batch();
    }

    DEVICE void start_output() {
        barrier_wait(shared.of_values[values.stage].full, values.lap);
        begin_batch();
#pragma unroll
        for (int slice = 0; slice < STEP_KEYS / DEPTH; slice++) {
            const Panel *tile = shared.values[values.stage][slice / SLICES];
            multiply_held<false>(output.values, weights.slice(slice),
                                 slice_down(tile, slice % SLICES), true);
        }
        end_batch();
    }

    DEVICE void mask(int first_key) {
        int first[2];
        int end[2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            first[half] = sequence_of(arguments, own_row(half)).start - first_key;
            end[half] = own_row(half) + 1 - first_key;
        }
        scores.mask(first, end);
    }

    // Once the scores are in, turns them into weights.
    DEVICE void weigh(int first_key) {
        pin(scores.values);
        release(shared.of_keys[keys.stage]);
        keys.advance();
        if (first_key < common_start || first_key + STEP_KEYS > first_row) {
            mask(first_key);
        }
        float factor = arguments.call.scale * LOG2_E;
        float tops[2] = {NEGATIVE_INFINITY, NEGATIVE_INFINITY};
        scores.each([&](float score, int half, int) { tops[half] = fmaxf(tops[half], score); });
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float top = fmaxf(highest[half], max_of_lanes<4>(tops[half]) * factor);
            shrinks[half] = power_of_two(highest[half] - top);
            highest[half] = top;
            totals[half] *= shrinks[half];
        }
        scores.each([&](float &score, int half, int) {
            score = power_of_two(fmaf(score, factor, -highest[half]));
            totals[half] += score;
        });
        weights.take(scores);
    }

    DEVICE void finish_output() {
        wait_for_batches<0>();
        pin(output.values);
        release(shared.of_values[values.stage]);
        values.advance();
    }

    // Most steps of a long sequence find no higher score.
    DEVICE void shrink_output() {
        if (__any_sync(ALL_LANES, shrinks[0] != 1 || shrinks[1] != 1)) {
            output.each([&](float &sum, int half, int) { sum *= shrinks[half]; });
        }
        pin(output.values);
    }

    DEVICE void store(int head) {
        const AttentionArguments &call = arguments.call;
        float factors[2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float total = sum_of_lanes<4>(totals[half]);
            factors[half] = __fdividef(1, total);
            if (own_row(half) >= 0 && lane_index() % 4 == 0) {
                call.log_sum_exp[(int64_t)own_row(half) * call.heads + head] =
                    (highest[half] + __log2f(total)) * LN_2;
            }
        }
        Panel &staging = *(Panel *)shared.staging->chunks[warp * WARP_ROWS];
        output.store(factors, staging, call.output, first_row, head);
    }

    // A turn makes one step's scores, and adds the step before it to the output.
    DEVICE void take_pass(const Pass &pass) {
        first_row = pass.own_row + warp * WARP_ROWS;
        common_start = uniform(sequence_of(arguments, first_row + WARP_ROWS - 1).start);
        take_queries(pass);
        output.clear();
        highest[0] = highest[1] = LOWEST_SCORE;
        totals[0] = totals[1] = 0;
        barrier_wait(shared.of_keys[keys.stage].full, keys.lap);
        start_scores();
        wait_for_batches<0>();
        arrive(shared.of_queries.empty);
        weigh(pass.origin + pass.first_step * STEP_KEYS);
#pragma unroll 1
        for (int step = pass.first_step + pass.direction; step != pass.end_step;
             step += pass.direction) {
            barrier_wait(shared.of_keys[keys.stage].full, keys.lap);
            await_turn();
            start_scores();
            start_output();
            hand_over();
            finish_output();
            weigh(pass.origin + step * STEP_KEYS);
            shrink_output();
        }
        start_output();
        finish_output();
        store(pass.head);
    }

    // The second warpgroup hands over once more than it takes a turn, and the first takes that.
    DEVICE void run() {
        if (warp >= GROUP_WARPS) {
            hand_over();
        }
        for_each_pass<false, STEP_KEYS>(arguments, [&](const Pass &pass) { take_pass(pass); });
        if (warp < GROUP_WARPS) {
            await_turn();
        }
    }
};

KERNEL(CAUSAL_FORWARD_THREADS)
__cluster_dims__(CLUSTER, 1, 1) causal_forward(const __grid_constant__ Problem problem) {
    extern __shared__ Shared memory[];
    Shared &shared = memory[0];
    if (threadIdx.x == 0) {
        shared.of_queries.create(1, OWNER_WARPS);
        for (int stage = 0; stage < STAGES; stage++) {
            shared.of_keys[stage].create(1, CLUSTER * OWNER_WARPS);
            shared.of_values[stage].create(1, CLUSTER * OWNER_WARPS);
        }
    }
    publish_barriers();
    int warp = uniform(warp_index());
    if (warp < OWNER_WARPS) {
        grow_registers<OWNER_REGISTERS>();
        Owner{problem.arguments, shared, warp}.run();
    } else {
        shrink_registers<LOADER_REGISTERS>();
        if (warp == OWNER_WARPS) {
            Loader{problem, shared}.run();
        }
    }
    // A block must outlive the other's last arrivals at its barriers.
    meet_cluster();
}

} // namespace causal
