// What both kernels of a grouped product share: each group's part of the work, and the search for
// the group of a tile. The host defines the GROUPED_ macros.

#if GROUPED_RESULT_SIZE == 2
typedef Element Result;

DEVICE Result to_result(float value) {
    return to_element(value);
}
#else
typedef float Result;

DEVICE Result to_result(float value) {
    return value;
}
#endif

DEVICE int divide_up(int dividend, int divisor) {
    return (dividend + divisor - 1) / divisor;
}

// The rows of a, and the part of k, that a group multiplies.
struct Share {
    int first_row;
    int rows;
    int first_term;
    int end_term;
};

// Where rows are divided, the padded ones are one more group, which sums nothing. Offsets are
// clamped, so that none leads outside an operand.
DEVICE Share share_of(const GroupedArguments &call, int group) {
    if (group >= call.groups + !GROUPED_OF_SUMS) {
        return {};
    }
    int limit = GROUPED_OF_SUMS ? call.k : call.m;
    bool is_padding = group == call.groups;
    int first = min(max(call.offsets[group], 0), limit);
    int end = is_padding ? limit : min(max(call.offsets[group + 1], first), limit);
    Share share = GROUPED_OF_SUMS ? Share{0, call.m, first, end}
                                  : Share{first, end - first, 0, is_padding ? 0 : call.k};
    if (GROUPED_ACCUMULATE && share.first_term == share.end_term) {
        share.rows = 0;
    }
    return share;
}

// The result's row `row` of a group, where `row` counts as in a.
DEVICE int result_row(const GroupedArguments &call, int group, int row) {
    return GROUPED_OF_SUMS ? group * call.m + row : row;
}

DEVICE Result *result_at(const GroupedArguments &call, int row, int column) {
    return (Result *)call.result.data + row * call.result.stride + column;
}

// What the sums are multiplied by: the operands' scales, if each has one.
DEVICE float common_factor(const GroupedArguments &call) {
    bool has_factors = call.a_scales.data != nullptr && call.a_scales.inner_block == 0;
    return has_factors ? *(const float *)call.a_scales.data * *(const float *)call.b_scales.data
                       : 1;
}

// Tiles of up to HEIGHT rows are numbered group by group. A whole warp looks for them in ascending
// order, a lane to a group.
template <int HEIGHT> struct TileSearch {
    int tile_columns;
    int first_group = 0;
    int tiles_before = 0; // that group; once a search has failed, all that there are

    // Finds the tile's group, and its number within it. False if there is no such tile.
    DEVICE bool find(const GroupedArguments &call, int tile, int &group, int &within) {
        for (; first_group <= call.groups; first_group += WARP_LANES) {
            int rows = share_of(call, first_group + lane_index()).rows;
            int count = divide_up(rows, HEIGHT) * tile_columns;
            int end = sum_through_lane(count) + tiles_before;
            unsigned later = __ballot_sync(ALL_LANES, tile < end);
            if (later != 0) {
                int lane = __ffs(later) - 1;
                group = first_group + lane;
                within = tile - __shfl_sync(ALL_LANES, end - count, lane);
                return true;
            }
            tiles_before = __shfl_sync(ALL_LANES, end, WARP_LANES - 1);
        }
        return false;
    }
};
