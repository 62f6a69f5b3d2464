// A kernel that makes several passes over a row reaches memory in only some of them, and the
// processor fetches nothing during the others. So each long access notes how far it moved since its
// last turn, and the nest after it fetches the row that would come next.
#include <string.h>

#include "base/memory.h"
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

static bool is_long_row(const LoopPlan *plan, TileValue value) {
    const TileInstruction *access = tile_at(plan->kernel, value);
    if (access->code != TILE_LOAD_AT && access->code != TILE_STORE_AT) {
        return false;
    }
    int64_t count = tile_shape_size(access->shape);
    int64_t size = dtype_size((DType)access->integer);
    Run run = plan->facts[access->operands[0]].along[plan->places[value].axis];
    return count * size >= FEWEST_BYTES &&
           count == access->shape.extent[plan->places[value].axis] &&
           run_length_with(run, size) >= count && loop_plan_is_index(plan, access->operands[0]);
}

static int32_t region_of(const LoopPlan *plan, const Step *nest) {
    return tile_at(plan->kernel, nest->members.items[0])->region;
}

// The next other nest of the same shape, round and round; or NULL.
static Step *next_nest(LoopPlan *plan, int32_t own, bool in_same_region) {
    const Step *nest = &plan->steps.items[own];
    for (int64_t ahead = 1; ahead < plan->steps.count; ahead++) {
        Step *other = &plan->steps.items[(own + ahead) % plan->steps.count];
        if (other->kind == STEP_NEST &&
            memcmp(&other->shape, &nest->shape, sizeof nest->shape) == 0 &&
            (!in_same_region || region_of(plan, other) == region_of(plan, nest))) {
            return other;
        }
    }
    return NULL;
}

void loop_plan_find_streams(LoopPlan *plan) {
    bool *is_moving = find_moving(plan->kernel);
    for (TileValue value = 1; value < plan->kernel->instructions.count; value++) {
        Placement *place = &plan->places[value];
        if (!is_long_row(plan, value) || !is_moving[tile_at(plan->kernel, value)->operands[0]]) {
            continue;
        }
        Step *fetcher = next_nest(plan, place->step, true);
        fetcher = fetcher != NULL ? fetcher : next_nest(plan, place->step, false);
        if (fetcher != NULL) {
            array_push(&fetcher->fetched, value);
            place->stream = plan->slot_bytes;
            plan->slot_bytes += CACHE_LINE;
        }
    }
    free(is_moving);
}
