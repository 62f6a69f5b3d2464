// Finds the nests that can stop early. Users cover a row of 781 with a block of 1024 and a mask.
// Past that bound, loads give zeros and stores do nothing, so most blocks have a tail of equal
// elements. A nest computes one piece of it, and knows the rest.
#include "base/memory.h"
#include "device/cpu/custom/plan.h"

enum {
    FEWEST_PIECES = 8,
    ANY_BOUND = -1,
};

// By value, a bound, ANY_BOUND, or 0 for none.
typedef struct {
    const LoopPlan *plan;
    TileValue *false_past;
    TileValue *equal_past;
} Tails;

// A bound is the same for all rows, and is true for the first elements of the last axis alone.
static bool is_bound(const LoopPlan *plan, TileValue value) {
    const TileInstruction *instruction = tile_at(plan->kernel, value);
    int32_t extent = instruction->shape.extent[TILE_LAST_AXIS];
    Run left = plan->facts[instruction->operands[0]].along[TILE_LAST_AXIS];
    return is_ordering(instruction) && loop_plan_is_index(plan, value) &&
           tile_shape_size(instruction->shape) == extent && extent >= FEWEST_PIECES * plan->lanes &&
           run_length_with(left, 1) >= extent &&
           tile_is_scalar(plan->kernel, instruction->operands[1]);
}

static TileValue find_false_past(const Tails *tails, TileValue value) {
    const TileInstruction *instruction = tile_at(tails->plan->kernel, value);
    TileValue first = tails->false_past[instruction->operands[0]];
    if (instruction->code == TILE_POINTWISE && instruction->op == OP_AND) {
        return first != 0 ? first : tails->false_past[instruction->operands[1]];
    }
    if (is_rearrangement(instruction) && instruction->code != TILE_PERMUTE) {
        return first;
    }
    return is_bound(tails->plan, value) ? value : 0;
}

static TileValue common_bound(TileValue a, TileValue b) {
    if (a == ANY_BOUND || b == ANY_BOUND) {
        return a == ANY_BOUND ? b : a;
    }
    return a == b ? a : 0;
}

static TileValue find_equal_past(const Tails *tails, TileValue value) {
    const TileInstruction *instruction = tile_at(tails->plan->kernel, value);
    const TileValue *operands = instruction->operands;
    if (instruction->shape.extent[TILE_LAST_AXIS] == 1) {
        return ANY_BOUND;
    }
    if (tile_is_access(instruction->code)) {
        return tails->false_past[operands[1]];
    }
    if (tails->false_past[value] != 0 || !tile_is_elementwise(instruction->code)) {
        return tails->false_past[value];
    }
    if (instruction->code == TILE_POINTWISE && instruction->op == OP_SELECT &&
        tails->false_past[operands[0]] != 0) {
        return common_bound(tails->false_past[operands[0]], tails->equal_past[operands[2]]);
    }
    return common_bound(
        tails->equal_past[operands[0]],
        common_bound(tails->equal_past[operands[1]], tails->equal_past[operands[2]]));
}

// Past which bound a member adds nothing new to what leaves its nest.
static TileValue idle_past(const Tails *tails, TileValue member) {
    const TileInstruction *instruction = tile_at(tails->plan->kernel, member);
    if (instruction->code == TILE_REDUCE) {
        return instruction->axis == TILE_LAST_AXIS ? tails->equal_past[instruction->operands[0]]
                                                   : 0;
    }
    const Placement *place = &tails->plan->places[member];
    bool leaves = place->is_stored || place->home != member || instruction->code == TILE_STORE_AT ||
                  instruction->code == TILE_ATOMIC;
    return leaves ? tails->equal_past[member] : ANY_BOUND;
}

static TileValue bound_of_nest(const Tails *tails, const Step *step) {
    bool is_long = step->shape.extent[TILE_LAST_AXIS] > 1;
    TileValue bound = is_long && step->axis == TILE_LAST_AXIS ? ANY_BOUND : 0;
    for (int64_t index = 0; index < step->members.count; index++) {
        bound = common_bound(bound, idle_past(tails, step->members.items[index]));
    }
    return bound == ANY_BOUND ? 0 : bound;
}

static void find_readers_of_tails(LoopPlan *plan) {
    for (TileValue value = 1; value < plan->kernel->instructions.count; value++) {
        const Placement *reader = &plan->places[value];
        for (int64_t index = 0; index < reader->sources.count; index++) {
            Source source = reader->sources.items[index];
            Placement *place = &plan->places[source.value];
            place->has_tail_read |=
                place->role == ROLE_MEMBER && place->step != reader->step &&
                (!source.is_direct ||
                 plan->steps.items[place->step].bound != plan->steps.items[reader->step].bound);
        }
    }
}

void loop_plan_cut_tails(LoopPlan *plan) {
    int64_t count = plan->kernel->instructions.count;
    Tails tails = {plan, NEW_ARRAY(TileValue, count), NEW_ARRAY(TileValue, count)};
    for (TileValue value = 0; value < count; value++) {
        tails.false_past[value] = find_false_past(&tails, value);
        tails.equal_past[value] = find_equal_past(&tails, value);
    }
    for (int64_t index = 0; index < plan->steps.count; index++) {
        plan->steps.items[index].bound = bound_of_nest(&tails, &plan->steps.items[index]);
    }
    find_readers_of_tails(plan);
    free(tails.false_past);
    free(tails.equal_past);
}
