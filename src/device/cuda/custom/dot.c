// Hands each dot to the unit that the plan chose, and writes those that threads multiply.
#include "device/cuda/custom/dot.h"

Dot dot_at(Writer *writer, TileValue value) {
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

Reader dot_reader(const Dot *dot, int side, Spread spread) {
    const TileInstruction *factor = tile_at(dot->writer->kernel, dot->instruction->operands[side]);
    Reader reader = {block_create(dot->writer, shape_bits(factor->shape), spread, factor->dtype)};
    reader.cursor = shared_cursor(dot->writer, &dot->tiles[side], reader.block.spread);
    return reader;
}

const char *dot_read(const Dot *dot, const Reader *reader, Place place) {
    return shared_read(dot->writer, &reader->cursor, &reader->block, place);
}

static void multiply_by_threads(const Dot *dot) {
    Spread home = dot->plan->home;
    Reader first = dot_reader(dot, 0, spread_restrict(home, ~axis_bits(COLUMN_AXIS)));
    Reader second = dot_reader(dot, 1, spread_restrict(home, ~axis_bits(ROW_AXIS)));
    for (int32_t k = 0; k < dot->depth; k++) {
        FOR_EACH_PLACE(place, block_own_bits(&dot->sums)) {
            const char *a = dot_read(dot, &first, in_first(place, k));
            const char *b = dot_read(dot, &second, in_second(place, k));
            write_line(dot->writer, "%s += %s * %s;", *block_at(&dot->sums, place), a, b);
        }
    }
}

static void declare_sums(const Dot *dot) {
    Block initial = writer_block(dot->writer, dot->instruction->operands[2], dot->plan->home);
    FOR_EACH_PLACE(place, block_own_bits(&dot->sums)) {
        *block_at(&dot->sums, place) = write_variable(dot->writer, held_type(dot->sums.dtype), "%s",
                                                      *block_at(&initial, place));
    }
}

void write_dot(Writer *writer, TileValue value) {
    Dot dot = dot_at(writer, value);
    find_factors(&dot);
    switch (dot.plan->unit) {
    case UNIT_THREAD:
        declare_sums(&dot);
        multiply_by_threads(&dot);
        break;
    case UNIT_WARP:
        declare_sums(&dot);
        multiply_by_warps(&dot);
        break;
    case UNIT_WARPGROUP:
        multiply_by_warpgroups(&dot);
        break;
    }
    writer_define(writer, value, dot.sums);
}
