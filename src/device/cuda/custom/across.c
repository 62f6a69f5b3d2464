// The instructions whose elements meet others along an axis. Each bit of that axis is met where it
// lies: in the thread's own registers, by a shuffle among lanes, or through shared memory.
#include "device/cuda/custom/statements.h"

static bool is_lane(int holder) {
    return holder >= 0 && holder < LANE_BITS;
}

// Combines the pairs of elements that differ in one bit, which no warp may stand for.
static Block fold_bit(Writer *writer, Op op, const Block *block, Place bit) {
    Block folded = block_create(writer, block->bits & ~bit, block->spread, block->dtype);
    int holder = spread_holder(block->spread, bit);
    FOR_EACH_PLACE(place, block_own_bits(&folded)) {
        const char *own = *block_at(block, place);
        const char *other = holder < 0 ? *block_at(block, place | bit)
                                       : write_variable(writer, held_type(block->dtype),
                                                        "shuffle(%s, %d)", own, 1 << holder);
        *block_at(&folded, place) = write_combination(writer, op, block->dtype, own, other);
    }
    return folded;
}

static Block fold_within_warps(Writer *writer, Op op, Block block, int axis) {
    for (Place own; (own = block_own_bits(&block) & axis_bits(axis)) != 0;) {
        block = fold_bit(writer, op, &block, lowest_bit(own));
    }
    for (int lane = 0; lane < LANE_BITS; lane++) {
        if (block.spread.holds[lane] & axis_bits(axis)) {
            block = fold_bit(writer, op, &block, block.spread.holds[lane]);
        }
    }
    return block;
}

// Gives the axis's bits to lanes that hold copies, or else to registers, which is quicker for a
// few.
static Spread out_of_warps(Spread spread, Place bits) {
    spread = spread_restrict(spread, ~bits);
    for (int lane = 0; lane < LANE_BITS && count_places(bits) > 4; lane++) {
        if (spread.holds[lane] == 0) {
            spread.holds[lane] = highest_bit(bits);
            bits &= ~spread.holds[lane];
        }
    }
    return spread;
}

void write_reduction(Writer *writer, TileValue value) {
    const TileInstruction *reduce = tile_at(writer->kernel, value);
    TileValue x = reduce->operands[0];
    Block block = writer_block(writer, x, writer->plan->values[x].home);
    block = fold_within_warps(writer, reduce->op, block, reduce->axis);
    Place left = block.bits & axis_bits(reduce->axis);
    if (left != 0) {
        block = shared_exchange(writer, &block, out_of_warps(block.spread, left), block.dtype);
        block = fold_within_warps(writer, reduce->op, block, reduce->axis);
    }
    writer_define(writer, value, block);
}

// Adds the total of each run's earlier half to the running totals of its later half.
static void add_earlier_half(Writer *writer, const TileInstruction *scan, const Block *running,
                             const Block *halves, Place bit) {
    int holder = spread_holder(running->spread, bit);
    Place earlier = scan->integer ? bit : 0;
    FOR_EACH_PLACE(place, block_own_bits(running)) {
        if (holder < 0 && (place & bit) == earlier) {
            continue;
        }
        const char **own = block_at(running, place);
        const char *other = *block_at(halves, (place & ~bit) | earlier);
        if (is_lane(holder)) {
            other = WORDS(writer, "shuffle(%s, %d)", other, 1 << holder);
        }
        const char *sum = write_combination(writer, scan->op, scan->dtype, other, *own);
        *own = holder < 0 ? sum
                          : write_variable(writer, held_type(scan->dtype),
                                           "(thread >> %d & 1) == %d ? %s : %s", holder,
                                           !scan->integer, sum, *own);
    }
}

// Doubles the length of the runs that have been scanned, bit by bit.
void write_scan(Writer *writer, TileValue value) {
    const TileInstruction *scan = tile_at(writer->kernel, value);
    Spread home = writer->plan->values[value].home;
    Block running = writer_block(writer, scan->operands[0], home);
    Block totals = writer_block(writer, scan->operands[0], home);
    for (Place left; (left = totals.bits & axis_bits(scan->axis)) != 0;) {
        Place bit = lowest_bit(left);
        if (spread_holder(totals.spread, bit) >= LANE_BITS) {
            Spread both = spread_restrict(totals.spread, ~bit);
            totals = shared_exchange(writer, &totals, both, totals.dtype);
        }
        add_earlier_half(writer, scan, &running, &totals, bit);
        totals = fold_bit(writer, scan->op, &totals, bit);
    }
    running.encoding = ARENA_NEW(&writer->words, Encoding); // that was its operand's
    writer_define(writer, value, running);
}

void write_take(Writer *writer, TileValue value) {
    const TileInstruction *take = tile_at(writer->kernel, value);
    Spread home = writer->plan->values[value].home;
    Block table =
        writer_block(writer, take->operands[0], writer->plan->values[take->operands[0]].home);
    Block indices = writer_block(writer, take->operands[1], home);
    Block result = block_create(writer, shape_bits(take->shape), home, take->dtype);
    SharedTile tile = shared_lay_out_plainly(table.bits, table.dtype, take->axis);
    shared_take(writer, &tile, 1);
    shared_write(writer, &tile, &table, false);
    Place others = ~axis_bits(take->axis);
    SharedCursor rows = shared_cursor(writer, &tile, spread_restrict(home, others));
    int last = tile_at(writer->kernel, take->operands[0])->shape.extent[take->axis] - 1;
    FOR_EACH_PLACE(place, block_own_bits(&result)) {
        Vector one = {table.dtype, take->axis, 1, place};
        const char *words =
            write_variable(writer, "Words", "load_shared<%d>(%s + (%s & %d) * %d)",
                           vector_bytes(one), shared_address(writer, &rows, place & others),
                           *block_at(&indices, place), last, vector_bytes(one));
        vector_decode(writer, &result, one, words);
    }
    shared_give_back(writer, &tile);
    writer_define(writer, value, result);
}
