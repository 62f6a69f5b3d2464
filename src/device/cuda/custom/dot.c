// Dots, on whichever unit the plan chose. The first factor's places are (batch, row, k), and the
// second's (batch, k, column).
#include "base/integer.h"
#include "device/cuda/custom/statements.h"
#include "device/cuda/custom/wgmma.h"

enum {
    WIDEST_WGMMA = 256,
};

#define ROW(coordinate) place_along(ROW_AXIS, coordinate)
#define COLUMN(coordinate) place_along(COLUMN_AXIS, coordinate)

typedef struct {
    Writer *writer;
    TileValue value;
    const TileInstruction *instruction;
    const ValuePlan *plan;
    int32_t depth;
    DType format;
    SharedTile tiles[2];
    Block first; // if it is in registers
    Block sums;
} Dot;

static Dot dot_at(Writer *writer, TileValue value) {
    const TileInstruction *instruction = tile_at(writer->kernel, value);
    const ValuePlan *plan = &writer->plan->values[value];
    return (Dot){
        .writer = writer,
        .value = value,
        .instruction = instruction,
        .plan = plan,
        .depth = tile_at(writer->kernel, instruction->operands[0])->shape.extent[COLUMN_AXIS],
        .format = writer->plan->stagings.items[plan->stagings[1]].format,
        .sums =
            block_create(writer, shape_bits(instruction->shape), plan->home, instruction->dtype),
    };
}

static void find_factors(Dot *dot) {
    Writer *writer = dot->writer;
    for (int side = 0; side < 2; side++) {
        TileValue factor = dot->instruction->operands[side];
        int32_t staging = dot->plan->stagings[side];
        if (staging < 0) {
            Spread spread = plan_first_factor(writer->plan, dot->value);
            dot->first = writer_block_to_encode(writer, factor, spread, dot->format);
        } else if (writer->plan->stagings.items[staging].value == factor) {
            dot->tiles[side] = writer->staged[staging];
        } else {
            dot->tiles[side] = shared_view(writer, writer->staged[staging], factor);
        }
    }
}

static Place in_first(Place place, int32_t k) {
    return (place & ~axis_bits(COLUMN_AXIS)) | COLUMN(k);
}

static Place in_second(Place place, int32_t k) {
    return (place & ~axis_bits(ROW_AXIS)) | ROW(k);
}

// A factor that threads read from its tile, element by element.
typedef struct {
    Block block;
    SharedCursor cursor;
} Reader;

static Reader reader_of(const Dot *dot, int side, Spread spread) {
    const TileInstruction *factor = tile_at(dot->writer->kernel, dot->instruction->operands[side]);
    Reader reader = {block_create(dot->writer, shape_bits(factor->shape), spread, factor->dtype)};
    reader.cursor = shared_cursor(dot->writer, &dot->tiles[side], reader.block.spread);
    return reader;
}

static const char *read_element(const Dot *dot, const Reader *reader, Place place) {
    return shared_read(dot->writer, &reader->cursor, &reader->block, place);
}

// --- Threads ---

static void multiply_by_threads(const Dot *dot) {
    Spread home = dot->plan->home;
    Reader first = reader_of(dot, 0, spread_restrict(home, ~axis_bits(COLUMN_AXIS)));
    Reader second = reader_of(dot, 1, spread_restrict(home, ~axis_bits(ROW_AXIS)));
    for (int32_t k = 0; k < dot->depth; k++) {
        FOR_EACH_PLACE(place, block_own_bits(&dot->sums)) {
            const char *a = read_element(dot, &first, in_first(place, k));
            const char *b = read_element(dot, &second, in_second(place, k));
            write_line(dot->writer, "%s += %s * %s;", *block_at(&dot->sums, place), a, b);
        }
    }
}

// --- Warps ---

// The four registers of 16 rows of a first factor that is in registers.
static const char *pack_first(const Dot *dot, Place corner) {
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
    Fragments fragments = {reader_of(dot, side, spread)};
    fragments.fragments = block_create(dot->writer, fragments.reader.block.bits, spread, DTYPE_I32);
    return fragments;
}

static const char *read_tf32_fragment(const Dot *dot, const Reader *reader, int side,
                                      Place corner) {
    static const Place FIRST[4][2] = {{0, 0}, {8, 0}, {0, 1}, {8, 1}};
    const char *words = "";
    for (int word = 0; word < (side == 0 ? 4 : 2); word++) {
        Place offset = side == 0 ? ROW(FIRST[word][0]) | COLUMN(FIRST[word][1]) : ROW(word);
        words = WORDS(dot->writer, "%sencode_f32(%s), ", words,
                      read_element(dot, reader, corner | offset));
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
        *name = pack_first(dot, corner);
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

static void multiply_by_warps(const Dot *dot) {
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

// --- Warpgroups ---

// The thread's own bits within one wgmma. The others tell its arrays of sums apart.
static Place bits_of_wgmma(const Dot *dot) {
    return block_own_bits(&dot->sums) & (ROW(8) | COLUMN(WIDEST_WGMMA - 1));
}

static Place corners_of(const Dot *dot) {
    return block_own_bits(&dot->sums) & ~bits_of_wgmma(dot);
}

static const char *sums_array(const Dot *dot, Place place) {
    return WORDS(dot->writer, "sums%d[%d]", dot->value, (int)place_number(place, corners_of(dot)));
}

static void name_sums(const Dot *dot) {
    Place groups = bits_of_wgmma(dot) & ~ROW(8) & ~COLUMN(1);
    FOR_EACH_PLACE(place, block_own_bits(&dot->sums)) {
        int64_t index = 4 * place_number(place, groups) + place_number(place, ROW(8) | COLUMN(1));
        *block_at(&dot->sums, place) =
            WORDS(dot->writer, "%s[%d]", sums_array(dot, place), (int)index);
    }
}

static void declare_sums(const Dot *dot, TileValue addend) {
    Writer *writer = dot->writer;
    Block initial = writer_block(writer, addend, dot->plan->home);
    if (dot->plan->unit == UNIT_WARPGROUP) {
        write_line(writer, "f32 sums%d[%d][%d];", dot->value, (int)count_places(corners_of(dot)),
                   (int)count_places(bits_of_wgmma(dot)));
        name_sums(dot);
    }
    FOR_EACH_PLACE(place, block_own_bits(&dot->sums)) {
        const char **sum = block_at(&dot->sums, place);
        if (*sum != NULL) {
            write_line(writer, "%s = %s;", *sum, *block_at(&initial, place));
        } else {
            *sum = write_variable(writer, held_type(dot->sums.dtype), "%s",
                                  *block_at(&initial, place));
        }
    }
}

static void pin_sums(const Dot *dot) {
    FOR_EACH_PLACE(corner, corners_of(dot)) {
        write_line(dot->writer, "pin(%s);", sums_array(dot, corner));
    }
}

static bool is_transposed(const Dot *dot, int side) {
    return dot->plan->stagings[side] >= 0 &&
           dot->tiles[side].minor_axis != (side == 0 ? COLUMN_AXIS : ROW_AXIS);
}

// Of the part of a factor at which this thread's warpgroup starts.
static const char *describe(const Dot *dot, int side) {
    Spread groups =
        spread_restrict(dot->plan->home, ~axis_bits(side == 0 ? COLUMN_AXIS : ROW_AXIS));
    memset(groups.holds, 0, WARPGROUP_BITS * sizeof(Place));
    return wgmma_describe(dot->writer, &dot->tiles[side], groups);
}

static const char *factor_at(const Dot *dot, int side, const char *descriptor, Place corner) {
    return WORDS(dot->writer, "%s + %d", descriptor,
                 shared_offset(&dot->tiles[side], corner) / VECTOR_BYTES);
}

static void start_warpgroups(const Dot *dot) {
    Writer *writer = dot->writer;
    bool is_in_registers = dot->plan->stagings[0] < 0;
    const char *first = is_in_registers ? NULL : describe(dot, 0);
    const char *second = describe(dot, 1);
    Place rows = corners_of(dot) & ~axis_bits(COLUMN_AXIS);
    Block firsts =
        block_create(writer, rows | COLUMN((dot->depth - 1) & ~15), (Spread){0}, DTYPE_I32);
    FOR_EACH_PLACE(corner, firsts.bits) {
        const char **name = block_at(&firsts, corner);
        *name = is_in_registers ? pack_first(dot, corner) : factor_at(dot, 0, first, corner);
        if (is_in_registers) {
            write_line(writer, "pin(%s);", *name);
        }
    }
    const char *wgmma =
        wgmma_function(writer, (WgmmaForm){dot->format,
                                           2 * (int32_t)count_places(bits_of_wgmma(dot)),
                                           is_in_registers,
                                           {is_transposed(dot, 0), is_transposed(dot, 1)}});
    pin_sums(dot);
    write_line(writer, "begin_products();");
    for (int32_t k = 0; k < dot->depth; k += 16) {
        FOR_EACH_PLACE(corner, corners_of(dot)) {
            write_line(writer, "%s(%s, %s, %s);", wgmma, sums_array(dot, corner),
                       *block_at(&firsts, in_first(corner, k)),
                       factor_at(dot, 1, second, in_second(corner, k)));
        }
    }
    write_line(writer, "end_products();");
}

// A pipeline's next copies are started while the tensor cores work.
static void multiply_by_warpgroups(const Dot *dot) {
    Writer *writer = dot->writer;
    start_warpgroups(dot);
    if (dot->plan->overlaps) {
        write_line(writer, "await_products<1>();");
    }
    if (writer->unfetched != 0 &&
        tile_at(writer->kernel, writer->unfetched)->region == dot->instruction->region) {
        write_fetch(writer);
    }
    if (!dot->plan->overlaps) {
        write_line(writer, "await_products<0>();");
    }
    pin_sums(dot);
}

void write_dot(Writer *writer, TileValue value) {
    Dot dot = dot_at(writer, value);
    find_factors(&dot);
    if (!dot.plan->overlaps) {
        declare_sums(&dot, dot.instruction->operands[2]);
    }
    switch (dot.plan->unit) {
    case UNIT_THREAD:
        multiply_by_threads(&dot);
        break;
    case UNIT_WARP:
        multiply_by_warps(&dot);
        break;
    case UNIT_WARPGROUP:
        multiply_by_warpgroups(&dot);
        break;
    }
    writer_define(writer, value, dot.sums);
}

static TileValue variable_of(const Dot *dot) {
    return tile_at(dot->writer->kernel, dot->instruction->operands[2])->operands[0];
}

void write_sums_before_loop(Writer *writer, TileValue value) {
    Dot dot = dot_at(writer, value);
    declare_sums(&dot, variable_of(&dot));
}

void write_sums_after_loop(Writer *writer, TileValue value) {
    Dot dot = dot_at(writer, value);
    Block variable = writer_variable(writer, variable_of(&dot));
    name_sums(&dot);
    write_line(writer, "await_products<0>();");
    pin_sums(&dot);
    FOR_EACH_PLACE(place, block_own_bits(&variable)) {
        write_line(writer, "%s = %s;", *block_at(&variable, place), *block_at(&dot.sums, place));
    }
}
