// A kernel reaches memory in only some of its nests, and the processor fetches nothing during the
// others. So an access leaves a trail for each of its rows, from which a later dot or nest foresees
// the next ones and prefetches them.
#include <string.h>

#include "base/memory.h"
#include "device/cpu/custom/host_calls.h"
#include "device/cpu/custom/plan.h"
#include "device/cpu/layout.h"

enum {
    FEWEST_BYTES = 1024,
};

// By value, whether it may differ from one program or round of a loop to the next.
static bool *find_moving(const TileKernel *kernel) {
    bool *is_moving = NEW_ARRAY(bool, kernel->instructions.count);
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        const TileInstruction *instruction = tile_at(kernel, value);
        TileCode code = instruction->code;
        is_moving[value] = code == TILE_PROGRAM_ID || code == TILE_FOR || code == TILE_READ;
        for (int index = 0; index < COUNT_OF(instruction->operands); index++) {
            is_moving[value] |= is_moving[instruction->operands[index]];
        }
    }
    return is_moving;
}

static bool is_stream(const LoopPlan *plan, TileValue value) {
    const TileInstruction *access = tile_at(plan->kernel, value);
    if (access->code != TILE_LOAD_AT && access->code != TILE_STORE_AT) {
        return false;
    }
    int axis = plan->places[value].axis;
    int64_t size = dtype_size((DType)access->integer);
    Run run = plan->facts[access->operands[0]].along[axis];
    // A tile's rows are mostly contiguous, though `% n` at its edge may spoil the proof.
    bool is_tile = tile_shape_size(access->shape) > access->shape.extent[axis];
    return tile_shape_size(access->shape) * size >= FEWEST_BYTES &&
           access->shape.extent[axis] * size >= CACHE_LINE / 2 &&
           (is_tile || run_length_with(run, size) >= access->shape.extent[axis]) &&
           loop_plan_is_index(plan, access->operands[0]);
}

static int32_t region_of(const LoopPlan *plan, const Step *nest) {
    return tile_at(plan->kernel, nest->members.items[0])->region;
}

static TileValue first_dot(const LoopPlan *plan, const Step *nest) {
    for (int64_t index = 0; index < nest->members.count; index++) {
        if (tile_at(plan->kernel, nest->members.items[index])->code == TILE_DOT) {
            return nest->members.items[index];
        }
    }
    return 0;
}

// From the best to the worst.
typedef enum {
    FETCHER_DOT,       // in the same body
    FETCHER_NEIGHBOUR, // another nest of the same shape, in the same body
    FETCHER_STRANGER,  // one in another body
    FETCHER_KINDS,
} FetcherKind;

// The next one after an access, round and round. A nest is named by its first member.
static TileValue find_fetcher(const LoopPlan *plan, TileValue access, FetcherKind kind) {
    int32_t own = plan->places[access].step;
    const Step *nest = &plan->steps.items[own];
    for (int64_t ahead = kind != FETCHER_DOT; ahead < plan->steps.count; ahead++) {
        const Step *other = &plan->steps.items[(own + ahead) % plan->steps.count];
        if (other->kind != STEP_NEST ||
            (kind != FETCHER_STRANGER && region_of(plan, other) != region_of(plan, nest))) {
            continue;
        }
        bool is_alike = other->axis == nest->axis && tile_same_shape(other->shape, nest->shape);
        TileValue dot = first_dot(plan, other);
        if (kind == FETCHER_DOT ? dot != 0 : is_alike && dot == 0) {
            return dot != 0 ? dot : other->members.items[0];
        }
    }
    return 0;
}

void loop_plan_find_streams(LoopPlan *plan) {
    bool *is_moving = find_moving(plan->kernel);
    for (TileValue value = 1; value < plan->kernel->instructions.count; value++) {
        const TileInstruction *access = tile_at(plan->kernel, value);
        if (!is_stream(plan, value) || !is_moving[access->operands[0]]) {
            continue;
        }
        TileValue fetcher = 0;
        for (FetcherKind kind = 0; fetcher == 0 && kind < FETCHER_KINDS; kind++) {
            fetcher = find_fetcher(plan, value, kind);
        }
        if (fetcher != 0) {
            array_push(&plan->places[fetcher].fetched, value);
            plan->places[value].trails = plan->slot_bytes;
            plan->slot_bytes +=
                round_up(loop_plan_row_count(plan, value) * (int64_t)sizeof(Trail), CACHE_LINE);
        }
    }
    free(is_moving);
}
