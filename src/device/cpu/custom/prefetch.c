// Writes the prefetches that streams.c has planned.
#include <inttypes.h>

#include "base/integer.h"
#include "device/cpu/custom/nest.h"

enum {
    BYTES_AHEAD = 8192, // about what memory delivers while one line is awaited
};

static int64_t element_bytes(const Nest *nest, TileValue access) {
    return dtype_size((DType)tile_at(nest->kernel, access)->integer);
}

static int64_t turns_ahead(const Nest *nest, TileValue access) {
    int64_t count = tile_shape_size(tile_at(nest->kernel, access)->shape);
    return divide_up(BYTES_AHEAD, count * element_bytes(nest, access));
}

// That of the current row, of an access with the nest's shape.
static const char *trail(Nest *nest, TileValue access) {
    const char *trail =
        arena_format(&nest->arena, "TRAILS(%" PRId64 ")", nest->plan->places[access].trails);
    int64_t stride = 1;
    for (int axis = TILE_LAST_AXIS; axis >= 0; axis--) {
        int32_t extent = tile_at(nest->kernel, access)->shape.extent[axis];
        if (axis != nest->axis && extent > 1) {
            trail = arena_format(&nest->arena, "%s + i%d * %" PRId64, trail, axis, stride);
            stride *= extent;
        }
    }
    return trail;
}

static Int32Array fetched_in_loops(const Nest *nest) {
    TileValue first = nest->plan->steps.items[nest->step].members.items[0];
    return tile_at(nest->kernel, first)->code == TILE_DOT ? (Int32Array){0}
                                                          : nest->plan->places[first].fetched;
}

void nest_follow_trails(Nest *nest) {
    const Int32Array *members = &nest->plan->steps.items[nest->step].members;
    for (int64_t index = 0; index < members->count; index++) {
        Use member = nest_use(nest, members->items[index]);
        if (nest->plan->places[member.value].trails != NO_TRAILS) {
            lines_add(&nest->row, "follow(%s, %s);", trail(nest, member.value),
                      nest_value(nest, nest_operand(nest, member, 0), PART_ORIGIN));
        }
    }
    Int32Array fetched = fetched_in_loops(nest);
    for (int64_t index = 0; index < fetched.count; index++) {
        lines_add(&nest->row, "u64 next%d = foresee(%s, %" PRId64 ");", fetched.items[index],
                  trail(nest, fetched.items[index]), turns_ahead(nest, fetched.items[index]));
    }
}

void nest_prefetch(Nest *nest) {
    Int32Array fetched = fetched_in_loops(nest);
    for (int64_t index = 0; index < fetched.count; index++) {
        lines_add(&nest->piece, "prefetch(next%d + i%d * %" PRId64 ");", fetched.items[index],
                  nest->axis, element_bytes(nest, fetched.items[index]));
    }
}

const char *nest_list_streams(Nest *nest, TileValue dot) {
    const Int32Array *fetched = &nest->plan->places[dot].fetched;
    const char *list = "";
    for (int64_t index = 0; index < fetched->count; index++) {
        TileValue access = fetched->items[index];
        const Placement *place = &nest->plan->places[access];
        int64_t length = tile_at(nest->kernel, access)->shape.extent[place->axis];
        list = arena_format(&nest->arena, "%s{TRAILS(%" PRId64 "), %" PRId64 ", %" PRId64 "}, ",
                            list, place->trails, loop_plan_row_count(nest->plan, access),
                            length * element_bytes(nest, access));
    }
    return fetched->count == 0
               ? "0, 0"
               : arena_format(&nest->arena, "(Stream[]){%s}, %" PRId64, list, fetched->count);
}
