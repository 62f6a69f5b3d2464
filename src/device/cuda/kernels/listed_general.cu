// Lists of keys, for any size, type and GPU. A block makes one tile of one product of one row, and
// the weights of a chunk of rows pass from kernel to kernel in fp32.

constexpr int STAGED_DEPTH = 32;
typedef Fragment<LISTED_TILE> Tile;

// A block's tile of a `height` × `width` matrix.
struct Corner {
    int row;
    int top;
    int left;

    DEVICE Corner(const ListedArguments &call, int height, int width) {
        row = call.first_row + blockIdx.x / tiles_in(width) / tiles_in(height);
        top = blockIdx.x / tiles_in(width) % tiles_in(height) * LISTED_TILE;
        left = blockIdx.x % tiles_in(width) * LISTED_TILE;
    }

    DEVICE int down(int half) const {
        return top + warp_index() * WARP_ROWS + Tile::row(half);
    }

    DEVICE int across(int i) const {
        return left + Tile::column(i);
    }
};

// The operands are matrices that give 0 outside their bounds.
struct Heads {
    const Element *data;
    int heads;
    int size;

    DEVICE Element operator()(int head, int column) const {
        return head < heads && column < size ? data[head * size + column] : 0;
    }
};

struct Keys {
    const List &list;
    Rows table;
    int size;

    DEVICE Element operator()(int slot, int column) const {
        int entry = list.entry(slot);
        return entry >= 0 && column < size ? row_of(table, entry)[column] : 0;
    }
};

// A row's [heads, length] in the scratch, each line followed by a factor. The backward calls have
// two such layers.
struct Weights {
    float *data;
    int heads;
    int length;
    int stride;

    DEVICE Weights(const List &list, int row, int layer)
        : heads(list.call.heads), length(list.length), stride(list.call.length + 1) {
        int64_t index = layer * list.call.chunk_rows + row - list.call.first_row;
        data = (float *)list.call.weights + index * heads * stride;
    }

    DEVICE bool has(int head, int slot) const {
        return head < heads && slot < length;
    }

    DEVICE float &at(int head, int slot) const {
        return data[(int64_t)head * stride + slot];
    }

    DEVICE float &factor(int head) const {
        return at(head, stride - 1);
    }

    DEVICE Element operator()(int head, int slot) const {
        return has(head, slot) ? to_element(at(head, slot)) : 0;
    }
};

DEVICE Heads queries_of(const ListedArguments &call, int row) {
    return {row_of(call.query, row), call.heads, call.size};
}

DEVICE Heads output_gradients_of(const ListedArguments &call, int row) {
    return {row_of(call.output_gradient, row), call.heads, call.value_size};
}

DEVICE Element *staged_tile(int side) {
    __shared__ __align__(16) Element tiles[2][LISTED_TILE * pitch(STAGED_DEPTH)];
    return tiles[side];
}

template <bool SUMS_COLUMNS, typename Matrix>
DEVICE void stage(Element *tile, const Matrix &matrix, int first, int first_k) {
#pragma unroll 2
    for (int i = threadIdx.x; i < LISTED_TILE * STAGED_DEPTH; i += THREADS) {
        int kept = SUMS_COLUMNS ? i / STAGED_DEPTH : i % LISTED_TILE;
        int k = SUMS_COLUMNS ? i % STAGED_DEPTH : i / LISTED_TILE;
        tile[kept * pitch(STAGED_DEPTH) + k] =
            SUMS_COLUMNS ? matrix(first + kept, first_k + k) : matrix(first_k + k, first + kept);
    }
}

// Adds a tile of the product that sums over `depth` columns, or else rows, of each matrix.
template <bool A_SUMS_COLUMNS, bool B_SUMS_COLUMNS, typename A, typename B>
DEVICE void add_product(Tile &sum, Corner corner, const A &a, const B &b, int depth) {
#pragma unroll 1
    for (int k = 0; k < depth; k += STAGED_DEPTH) {
        __syncthreads();
        stage<A_SUMS_COLUMNS>(staged_tile(0), a, corner.top, k);
        stage<B_SUMS_COLUMNS>(staged_tile(1), b, corner.left, k);
        __syncthreads();
        Tile part; // a long sum loses less in two stages
        multiply<STAGED_DEPTH, true>(
            part, staged_tile(0) + warp_index() * WARP_ROWS * pitch(STAGED_DEPTH), staged_tile(1));
        sum.each([&](float &value, int half, int i) { value += part.values[half][i]; });
    }
}

// Of [heads, length].
DEVICE Tile meet_keys(const List &list, Corner corner, Heads heads) {
    Tile products;
    int depth = corner.left < list.length ? heads.size : 0;
    add_product<true, true>(products, corner, heads, Keys{list, list.call.table, heads.size},
                            depth);
    return products;
}

// result[heads, size] = the first layer of weights · the listed rows of `table`.
template <bool HAS_FACTORS>
DEVICE void mix_keys(const ListedArguments &call, Rows table, int size, Rows result) {
    Corner corner(call, call.heads, size);
    List list(call, corner.row);
    Weights weights(list, corner.row, 0);
    Tile sums;
    add_product<true, false>(sums, corner, weights, Keys{list, table, size}, list.length);
    sums.each([&](float sum, int half, int i) {
        int head = corner.down(half);
        if (head < call.heads && corner.across(i) < size) {
            row_of(result, corner.row)[head * size + corner.across(i)] =
                to_element(HAS_FACTORS ? sum * weights.factor(head) : sum);
        }
    });
}

// The one head of one row of the chunk that a warp takes.
struct WarpHead {
    int row;
    int head;
    bool exists;

    DEVICE WarpHead(const ListedArguments &call) {
        int64_t index = thread_in_grid() / WARP_LANES;
        row = call.first_row + index / call.heads;
        head = index % call.heads;
        exists = index / call.heads < call.chunk_rows;
    }
};

KERNEL(THREADS) listed_logits(const ListedArguments call) {
    Corner corner(call, call.heads, call.length);
    List list(call, corner.row);
    Weights logits(list, corner.row, 0);
    meet_keys(list, corner, queries_of(call, corner.row)).each([&](float product, int half, int i) {
        int slot = corner.across(i);
        if (logits.has(corner.down(half), slot)) {
            logits.at(corner.down(half), slot) =
                list.entry(slot) >= 0 ? product * call.scale : NEGATIVE_INFINITY;
        }
    });
}

// The product rounds the weights, so the division waits until after it. Then the best key's weight,
// whose error would scale all of the output, is exactly 1.
KERNEL(PLAIN_THREADS) listed_softmax(const ListedArguments call) {
    WarpHead own(call);
    if (!own.exists) {
        return;
    }
    List list(call, own.row);
    Weights weights(list, own.row, 0);
    float *logits = &weights.at(own.head, 0);
    float largest = NEGATIVE_INFINITY;
    for (int slot = lane_index(); slot < list.length; slot += WARP_LANES) {
        largest = fmaxf(largest, logits[slot]);
    }
    Softmax softmax = {max_of_lanes<WARP_LANES>(largest)};
    for (int slot = lane_index(); slot < list.length; slot += WARP_LANES) {
        logits[slot] = softmax.weight(logits[slot]);
        softmax.total += logits[slot];
    }
    float sink = call.sinks != nullptr ? call.sinks[own.head] : NEGATIVE_INFINITY;
    float factor = softmax.raise(sink);
    softmax.total = sum_of_lanes<WARP_LANES>(softmax.total) + softmax.weight(sink);
    if (lane_index() == 0) {
        weights.factor(own.head) = softmax.normalize(factor);
        call.log_sum_exp[(int64_t)own.row * call.heads + own.head] =
            own.row < count_live_rows(call) ? softmax.log_sum_exp() : 0;
    }
}

KERNEL(THREADS) listed_output(const ListedArguments call) {
    mix_keys<true>(call, call.values, call.value_size, call.output);
}

// A slope is the gradient of a query-key product. The second layer gets the probabilities.
KERNEL(THREADS) listed_attention_slopes(const ListedArguments call) {
    Corner corner(call, call.heads, call.length);
    List list(call, corner.row);
    Weights slopes(list, corner.row, 0);
    Weights probabilities(list, corner.row, 1);
    Tile pushes = meet_keys(list, corner, output_gradients_of(call, corner.row));
    meet_keys(list, corner, queries_of(call, corner.row)).each([&](float product, int half, int i) {
        int head = corner.down(half);
        int slot = corner.across(i);
        if (slopes.has(head, slot)) {
            int64_t at = (int64_t)corner.row * call.heads + head;
            float probability =
                list.entry(slot) >= 0 ? __expf(product * call.scale - call.log_sum_exp[at]) : 0;
            probabilities.at(head, slot) = probability;
            slopes.at(head, slot) =
                probability * call.scale * (pushes.values[half][i] - call.pulls[at]);
        }
    });
}

// The second layer gets the terms of the coefficients' gradients.
KERNEL(THREADS) listed_scores_slopes(const ListedArguments call) {
    Corner corner(call, call.heads, call.length);
    List list(call, corner.row);
    Weights slopes(list, corner.row, 0);
    Weights terms(list, corner.row, 1);
    meet_keys(list, corner, queries_of(call, corner.row)).each([&](float product, int half, int i) {
        int head = corner.down(half);
        int slot = corner.across(i);
        if (slopes.has(head, slot)) {
            float gradient =
                product > 0 ? call.scores_gradient[(int64_t)corner.row * call.length + slot] : 0;
            slopes.at(head, slot) = gradient * coefficient_of(call, corner.row, head);
            terms.at(head, slot) = gradient * product;
        }
    });
}

KERNEL(PLAIN_THREADS) listed_coefficients_gradient(const ListedArguments call) {
    WarpHead own(call);
    if (!own.exists) {
        return;
    }
    List list(call, own.row);
    Weights terms(list, own.row, 1);
    float sum = 0;
    for (int slot = lane_index(); slot < list.length; slot += WARP_LANES) {
        sum += terms.at(own.head, slot);
    }
    sum = sum_of_lanes<WARP_LANES>(sum);
    if (lane_index() == 0) {
        call.coefficients_gradient[(int64_t)own.row * call.heads + own.head] = sum;
    }
}

KERNEL(THREADS) listed_query_gradient(const ListedArguments call) {
    mix_keys<false>(call, call.table, call.size, call.query_gradient);
}

// Scores have no values, and a `value_size` of 0.
KERNEL(THREADS) listed_table_gradient(const ListedArguments call) {
    Corner corner(call, call.length, call.size);
    List list(call, corner.row);
    if (corner.top >= list.length) {
        return;
    }
    Tile sums;
    add_product<false, false>(sums, corner, Weights(list, corner.row, 0),
                              queries_of(call, corner.row), call.heads);
    add_product<false, false>(sums, corner, Weights(list, corner.row, 1),
                              output_gradients_of(call, corner.row),
                              corner.left < call.value_size ? call.heads : 0);
#pragma unroll
    for (int half = 0; half < 2; half++) {
        Share share(list, corner.row, corner.down(half));
#pragma unroll
        for (int i = 0; i < Tile::COUNT; i += 4) {
            const float *four = &sums.values[half][i];
            share.add(corner.left + 4 * i, {four[0], four[1], four[2], four[3]});
        }
    }
}

// A search keeps only the scores of its chunk, and needs none past a row's candidates.
KERNEL(THREADS) listed_scores(const ListedArguments call) {
    Corner corner(call, call.length, 1);
    List list(call, corner.row);
    bool is_search = call.positions != nullptr;
    if (is_search && (corner.top >= list.length || list.length <= call.count)) {
        return;
    }
    float scores[2] = {};
    for (; corner.left < call.heads && corner.top < list.length; corner.left += LISTED_TILE) {
        Tile products;
        add_product<true, true>(products, corner, Keys{list, call.table, call.size},
                                queries_of(call, corner.row), call.size);
        products.each([&](float product, int half, int i) {
            scores[half] +=
                score_term(call, product, coefficient_of(call, corner.row, corner.across(i)));
        });
    }
    float *results = call.scores + (int64_t)(corner.row - call.first_row) * call.length;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        float score = sum_of_lanes<4>(scores[half]);
        int slot = corner.down(half);
        if (slot < call.length && lane_index() % 4 == 0) {
            results[slot] = list.entry(slot) >= 0 ? score : 0;
        }
    }
}
