#include "device/cuda/custom/shared.h"

#include <inttypes.h>

#include "base/integer.h"

enum {
    WIDEST_ROW_BYTES = 128,
    SWIZZLE_BYTES = 1024, // after which its pattern repeats
    LARGEST_EXCHANGE_BYTES = 32 * 1024,
};

static int64_t append_bits(SharedTile *tile, Place bits, int64_t bytes) {
    for (; bits != 0; bits &= bits - 1, bytes *= 2) {
        tile->offsets[__builtin_ctzll(bits)] = (int32_t)bytes;
    }
    return bytes;
}

SharedTile shared_lay_out(Place bits, DType format, int minor_axis) {
    SharedTile tile = {format, .minor_axis = minor_axis};
    Place row = bits & place_along(minor_axis, WIDEST_ROW_BYTES / dtype_size(format) - 1);
    tile.row_bytes = (int32_t)append_bits(&tile, row, dtype_size(format));
    int64_t panel_bytes = append_bits(&tile, bits & ~axis_bits(minor_axis), tile.row_bytes);
    tile.bytes = append_bits(&tile, bits & axis_bits(minor_axis) & ~row, panel_bytes);
    return tile;
}

SharedTile shared_lay_out_plainly(Place bits, DType format, int minor_axis) {
    SharedTile tile = {format, .minor_axis = minor_axis, .row_bytes = VECTOR_BYTES};
    int64_t row_bytes = append_bits(&tile, bits & axis_bits(minor_axis), dtype_size(format));
    tile.bytes = append_bits(&tile, bits & ~axis_bits(minor_axis), row_bytes);
    return tile;
}

void shared_take(Writer *writer, SharedTile *tile, int32_t count) {
    int64_t alignment = min64(max64(tile->bytes, VECTOR_BYTES), SWIZZLE_BYTES);
    SharedRange range = {0, count * tile->bytes};
    for (int64_t index = 0; index < writer->taken.count; index++) {
        SharedRange other = writer->taken.items[index];
        if (other.start < range.end && range.start < other.end) {
            range.start = round_up(other.end, alignment);
            range.end = range.start + count * tile->bytes;
            index = -1;
        }
    }
    array_push(&writer->taken, range);
    writer->shared_bytes = max64(writer->shared_bytes, range.end);
    tile->start = range.start;
    tile->base = WORDS(writer, "%" PRId64, range.start);
}

void shared_give_back(Writer *writer, const SharedTile *tile) {
    SharedRange *range = writer->taken.items;
    while (range->start != tile->start) {
        range++;
    }
    *range = writer->taken.items[--writer->taken.count];
}

int32_t shared_offset(const SharedTile *tile, Place place) {
    int32_t offset = 0;
    for (; place != 0; place &= place - 1) {
        offset += tile->offsets[__builtin_ctzll(place)];
    }
    return offset;
}

SharedTile shared_view(const Writer *writer, SharedTile tile, TileValue view) {
    SharedTile seen = tile;
    for (int bit = 0; bit < PLACE_BITS; bit++) {
        seen.offsets[bit] =
            shared_offset(&tile, place_through(writer->kernel, view, (Place)1 << bit, true));
    }
    for (int axis = 0; axis < TILE_RANK; axis++) {
        bool is_minor = tile_source_axis(tile_at(writer->kernel, view), axis) == tile.minor_axis;
        seen.minor_axis = is_minor ? axis : seen.minor_axis;
    }
    return seen;
}

const char *shared_thread_offset(Writer *writer, const SharedTile *tile, Spread spread) {
    int64_t weights[MOST_THREAD_BITS];
    for (int bit = 0; bit < MOST_THREAD_BITS; bit++) {
        weights[bit] = shared_offset(tile, spread.holds[bit]);
    }
    return thread_sum(writer, weights);
}

// The bits of an offset that the swizzle changes.
static int32_t swizzled_bits(const SharedTile *tile) {
    return (tile->row_bytes - 1) & ~(VECTOR_BYTES - 1);
}

SharedCursor shared_cursor(Writer *writer, const SharedTile *tile, Spread spread) {
    return (SharedCursor){*tile, write_variable(writer, "u32", "swizzle(%s, %d)",
                                                shared_thread_offset(writer, tile, spread),
                                                swizzled_bits(tile))};
}

// The swizzle is linear in the bits, so it can be done apart for the thread and the place.
const char *shared_address(Writer *writer, const SharedCursor *cursor, Place place) {
    int32_t changed = swizzled_bits(&cursor->tile);
    int32_t offset = shared_offset(&cursor->tile, place);
    return WORDS(writer, "%s + (%s ^ %d) + %d", cursor->tile.base, cursor->thread,
                 (offset ^ offset >> 3) & changed, offset & ~changed);
}

// The widest vectors in which a block can move to or from a tile.
static Vector shared_vector(const SharedTile *tile, const Block *block) {
    int32_t most = VECTOR_BYTES / (int32_t)dtype_size(tile->format);
    return (Vector){tile->format, tile->minor_axis,
                    spread_width(block->spread, block->bits, tile->minor_axis, most)};
}

// Of the block's own bits, those in `fixed` are as in `part`.
static void write_part(Writer *writer, const SharedCursor *cursor, const Block *block, Place fixed,
                       Place part) {
    Vector vector = shared_vector(&cursor->tile, block);
    const char *if_owner = owner_prefix(writer, block->spread);
    write_line(writer, "barrier();");
    FOR_EACH_PLACE(place, vector_starts(block, vector) & ~fixed) {
        vector.first = place | part;
        write_line(writer, "%sstore_shared<%d>(%s, %s);", if_owner, vector_bytes(vector),
                   shared_address(writer, cursor, place), vector_encode(writer, block, vector));
    }
}

void shared_write(Writer *writer, const SharedTile *tile, const Block *block, bool is_for_dots) {
    SharedCursor cursor = shared_cursor(writer, tile, block->spread);
    write_part(writer, &cursor, block, 0, 0);
    write_line(writer, is_for_dots ? "barrier_before_dots();" : "barrier();");
}

const char *shared_read(Writer *writer, const SharedCursor *cursor, const Block *block,
                        Place place) {
    if (*block_at(block, place) == NULL) {
        Vector vector = shared_vector(&cursor->tile, block);
        vector.first = place & vector_starts(block, vector);
        const char *words =
            write_variable(writer, "Words", "load_shared<%d>(%s)", vector_bytes(vector),
                           shared_address(writer, cursor, vector.first));
        vector_decode(writer, block, vector, words);
    }
    return *block_at(block, place);
}

// The axis along which the writers and the readers together have the widest vectors.
static int best_minor_axis(const Block *from, const Block *to) {
    int best = TILE_LAST_AXIS;
    int32_t best_width = 0;
    for (int axis = TILE_LAST_AXIS; axis >= 0; axis--) {
        int32_t width = spread_width(from->spread, from->bits, axis, 4) +
                        spread_width(to->spread, to->bits, axis, 4);
        if ((from->bits & axis_bits(axis)) && width > best_width) {
            best = axis;
            best_width = width;
        }
    }
    return best;
}

Block shared_exchange(Writer *writer, const Block *block, Spread spread, DType format) {
    Block result = block_create(writer, block->bits, spread, block->dtype);
    int minor_axis = best_minor_axis(block, &result);
    // A large block goes in rounds, which differ in bits that are the threads' own on both sides.
    Place in_vectors = place_along(minor_axis, VECTOR_BYTES - 1);
    Place spare = block_own_bits(block) & block_own_bits(&result) & ~in_vectors;
    Place rounds = 0;
    while (spare != rounds &&
           count_places(block->bits & ~rounds) * dtype_size(format) > LARGEST_EXCHANGE_BYTES) {
        rounds |= highest_bit(spare & ~rounds);
    }
    SharedTile tile = shared_lay_out(block->bits & ~rounds, format, minor_axis);
    shared_take(writer, &tile, 1);
    SharedCursor writing = shared_cursor(writer, &tile, block->spread);
    SharedCursor reading = shared_cursor(writer, &tile, result.spread);
    FOR_EACH_PLACE(round, rounds) {
        write_part(writer, &writing, block, rounds, round);
        write_line(writer, "barrier();");
        FOR_EACH_PLACE(place, block_own_bits(&result) & ~rounds) {
            shared_read(writer, &reading, &result, place | round);
        }
    }
    shared_give_back(writer, &tile);
    return result;
}
