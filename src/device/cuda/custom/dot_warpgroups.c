// Dots by wgmma, which reads factors from shared memory while the threads go on.
#include "device/cuda/custom/dot.h"
#include "device/cuda/custom/wgmma.h"

enum {
    WIDEST_WGMMA = 256,
};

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
    write_line(writer, "f32 sums%d[%d][%d];", dot->value, (int)count_places(corners_of(dot)),
               (int)count_places(bits_of_wgmma(dot)));
    name_sums(dot);
    FOR_EACH_PLACE(place, block_own_bits(&dot->sums)) {
        write_line(writer, "%s = %s;", *block_at(&dot->sums, place), *block_at(&initial, place));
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
        *name = is_in_registers ? dot_pack_first(dot, corner) : factor_at(dot, 0, first, corner);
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
void multiply_by_warpgroups(const Dot *dot) {
    Writer *writer = dot->writer;
    if (!dot->plan->overlaps) {
        declare_sums(dot, dot->instruction->operands[2]);
    }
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

// --- Products that outlast their round ---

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
