// Dots by mma, for which each warp holds fragments of the factors in registers.
#include "device/cuda/custom/dot.h"

const char *dot_pack_first(const Dot *dot, Place corner) {
    const char *format = dtype_name(dot->format);
    const char *words[4];
    for (int word = 0; word < 4; word++) {
        Place place = corner | ROW(word % 2 * 8);
        if (dot->format == DTYPE_F32) {
            const char *element = *block_at(&dot->first, place | COLUMN(word / 2));
            words[word] = WORDS(dot->writer, "encode_f32(%s)", element);
        } else {
            place |= COLUMN(word / 2 * 8);
            words[word] =
                WORDS(dot->writer, "encode_pair_%s(%s, %s)", format, *block_at(&dot->first, place),
                      *block_at(&dot->first, place | COLUMN(1)));
        }
    }
    return write_variable(dot->writer, "Words", "{%s, %s, %s, %s}", words[0], words[1], words[2],
                          words[3]);
}

// How the warps of a dot read one factor's fragments. In TF32 the lanes take k in the order in
// which they hold sums, which is not mma's own; it is the same for both factors, and so as good.
typedef struct {
    Reader reader;
    Block fragments; // by corner
} Fragments;

static Fragments fragments_of(const Dot *dot, int side) {
    int k_axis = side == 0 ? COLUMN_AXIS : ROW_AXIS;
    int other_axis = side == 0 ? ROW_AXIS : COLUMN_AXIS;
    Spread spread = spread_restrict(dot->plan->home, ~axis_bits(k_axis));
    if (dot->format == DTYPE_F32) {
        for (int lane = 0; lane < LANE_BITS; lane++) {
            spread.holds[lane] = lane < 2 ? place_along(k_axis, 2 << lane)
                                          : place_along(other_axis, 1 << (lane - 2));
        }
    } else {
        // For ldmatrix, each lane names a row of 8 elements.
        int major_axis = dot->tiles[side].minor_axis == k_axis ? other_axis : k_axis;
        for (int lane = 0; lane < 3; lane++) {
            spread.holds[lane] = place_along(major_axis, 1 << lane);
        }
        spread.holds[3] = ROW(8);
        spread.holds[4] = side == 0 ? COLUMN(8) : 0;
    }
    Fragments fragments = {dot_reader(dot, side, spread)};
    fragments.fragments = block_create(dot->writer, fragments.reader.block.bits, spread, DTYPE_I32);
    return fragments;
}

static const char *read_tf32_fragment(const Dot *dot, const Reader *reader, int side,
                                      Place corner) {
    static const Place FIRST[4][2] = {{0, 0}, {8, 0}, {0, 1}, {8, 1}};
    const char *words = "";
    for (int word = 0; word < (side == 0 ? 4 : 2); word++) {
        Place offset = side == 0 ? ROW(FIRST[word][0]) | COLUMN(FIRST[word][1]) : ROW(word);
        words =
            WORDS(dot->writer, "%sencode_f32(%s), ", words, dot_read(dot, reader, corner | offset));
    }
    return write_variable(dot->writer, "Words", "{%s}", words);
}

static const char *fragment_at(const Dot *dot, const Fragments *fragments, int side, Place corner) {
    const char **name = block_at(&fragments->fragments, corner);
    const Reader *reader = &fragments->reader;
    if (*name != NULL) {
        return *name;
    }
    if (dot->plan->stagings[side] < 0) {
        *name = dot_pack_first(dot, corner);
    } else if (dot->format == DTYPE_F32) {
        *name = read_tf32_fragment(dot, reader, side, corner);
    } else {
        bool is_k_major = dot->tiles[side].minor_axis == (side == 0 ? COLUMN_AXIS : ROW_AXIS);
        *name = write_variable(dot->writer, "Words", "load_matrices<%d, %s>(%s)", side == 0 ? 4 : 2,
                               is_k_major ? "false" : "true",
                               shared_address(dot->writer, &reader->cursor, corner));
    }
    return *name;
}

void multiply_by_warps(const Dot *dot) {
    Fragments first = fragments_of(dot, 0);
    Fragments second = fragments_of(dot, 1);
    const Block *sums = &dot->sums;
    for (int32_t k = 0; k < dot->depth; k += dot->format == DTYPE_F32 ? 8 : 16) {
        FOR_EACH_PLACE(corner, block_own_bits(sums) & ~ROW(8) & ~COLUMN(1)) {
            const char *a = fragment_at(dot, &first, 0, in_first(corner, k));
            const char *b = fragment_at(dot, &second, 1, in_second(corner, k));
            write_line(dot->writer, "mma_%s(%s, %s, %s, %s, %s, %s);", dtype_name(dot->format),
                       *block_at(sums, corner), *block_at(sums, corner | COLUMN(1)),
                       *block_at(sums, corner | ROW(8)),
                       *block_at(sums, corner | ROW(8) | COLUMN(1)), a, b);
        }
    }
}
