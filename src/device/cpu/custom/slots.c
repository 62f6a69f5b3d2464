// Gives a slot to each value that outlives its nest. Values that are never alive together share.
#include <string.h>

#include "base/integer.h"
#include "base/memory.h"
#include "device/cpu/custom/plan.h"
#include "device/cpu/layout.h"

// By home, the last step that reads or writes it.
static int32_t *find_last_steps(const LoopPlan *plan) {
    const Placement *places = plan->places;
    int32_t *last = NEW_ARRAY(int32_t, plan->kernel->instructions.count);
    for (TileValue value = 1; value < plan->kernel->instructions.count; value++) {
        const Placement *place = &places[value];
        if (place->role != ROLE_MEMBER && place->role != ROLE_SCALAR) {
            continue;
        }
        last[place->home] = (int32_t)max64(last[place->home], place->step);
        for (int64_t index = 0; index < place->sources.count; index++) {
            TileValue home = places[place->sources.items[index].value].home;
            last[home] = (int32_t)max64(last[home], place->step);
        }
    }
    return last;
}

// What comes from before a loop is needed again in its next round.
static int32_t extend_over_loops(const LoopPlan *plan, int32_t first, int32_t last) {
    for (int32_t index = last; index < plan->steps.count; index++) {
        const Step *step = &plan->steps.items[index];
        if (step->kind == STEP_END && step->control != 0) {
            int32_t opening = plan->places[step->control].step;
            last = first <= opening && opening < last ? index : last;
        }
    }
    return last;
}

typedef struct {
    int64_t start;
    int64_t end;
    int32_t last_step;
    TileValue owner;
} Slot;

typedef ARRAY(Slot) Slots; // in the order of their offsets

static void drop_dead(Slots *slots, int32_t step) {
    int64_t kept = 0;
    for (int64_t index = 0; index < slots->count; index++) {
        if (slots->items[index].last_step >= step) {
            slots->items[kept++] = slots->items[index];
        }
    }
    slots->count = kept;
}

static Slot *take_first_gap(Slots *slots, int64_t bytes) {
    int64_t index = 0;
    int64_t start = 0;
    for (; index < slots->count && slots->items[index].start - start < bytes; index++) {
        start = slots->items[index].end;
    }
    array_push(slots, (Slot){0});
    Slot *slot = &slots->items[index];
    memmove(slot + 1, slot, (size_t)(slots->count - 1 - index) * sizeof *slot);
    *slot = (Slot){start, start + bytes};
    return slot;
}

// Whether a member can write its pieces over another value's, which its nest has just read.
static bool may_overwrite(const LoopPlan *plan, TileValue member, TileValue old) {
    const TileInstruction *mine = tile_at(plan->kernel, member);
    const TileInstruction *theirs = tile_at(plan->kernel, old);
    const Placement *place = &plan->places[member];
    const Int32Array *members = &plan->steps.items[place->step].members;
    bool may = mine->code != TILE_REDUCE && theirs->code != TILE_VARIABLE &&
               plan->places[old].step < place->step && plan->places[old].axis == place->axis &&
               lane_bytes(mine->dtype) == lane_bytes(theirs->dtype) &&
               tile_same_shape(mine->shape, theirs->shape);
    bool is_written = false;
    for (int64_t index = 0; may && index < members->count; index++) {
        may = !loop_plan_reads(plan, members->items[index], old, is_written);
        is_written |= members->items[index] == member;
    }
    return may;
}

static Slot *find_slot(const LoopPlan *plan, TileValue value, Slots *slots) {
    const Placement *place = &plan->places[value];
    for (int64_t index = 0; place->role == ROLE_MEMBER && index < slots->count; index++) {
        Slot *slot = &slots->items[index];
        if (slot->last_step == place->step && may_overwrite(plan, value, slot->owner)) {
            return slot;
        }
    }
    const TileInstruction *instruction = tile_at(plan->kernel, value);
    int64_t bytes = tile_shape_size(instruction->shape) * lane_bytes(instruction->dtype);
    return take_first_gap(slots, round_up(bytes, CACHE_LINE));
}

static void give_slots(LoopPlan *plan, const Int32Array *values, const int32_t *last,
                       Slots *slots) {
    for (int64_t index = 0; index < values->count; index++) {
        TileValue value = values->items[index];
        const TileInstruction *instruction = tile_at(plan->kernel, value);
        Placement *place = &plan->places[value];
        bool is_whole = is_finished_late(instruction->code) || instruction->code == TILE_VARIABLE;
        place->is_stored |= place->role == ROLE_MEMBER && (is_whole || last[value] > place->step);
        if (place->is_stored && place->home == value) {
            Slot *slot = find_slot(plan, value, slots);
            slot->owner = value;
            slot->last_step = extend_over_loops(plan, place->step, last[value]);
            place->offset = slot->start;
            plan->slot_bytes = max64(plan->slot_bytes, slot->end);
        }
    }
}

void loop_plan_assign_slots(LoopPlan *plan) {
    int32_t *last = find_last_steps(plan);
    Slots slots = {0};
    for (int32_t index = 0; index < plan->steps.count; index++) {
        const Step *step = &plan->steps.items[index];
        drop_dead(&slots, index);
        give_slots(plan, &step->scalars, last, &slots);
        give_slots(plan, &step->members, last, &slots);
    }
    array_free(&slots);
    free(last);
}
