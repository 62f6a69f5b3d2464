// Finds the loops whose dots' factors can be copied some rounds ahead.
#include "base/memory.h"
#include "device/cuda/custom/plan.h"

typedef struct {
    Plan *plan;
    TileValue owner;
    int32_t region;
    const Int32Array *body;
    uint64_t written; // the origins of what it writes
} Loop;

static const TileInstruction *at(const Loop *loop, TileValue value) {
    return tile_at(loop->plan->kernel, value);
}

// After these a program may count on seeing any write, whichever argument it went through.
static bool awaits_writes(const Loop *loop, TileValue value) {
    const TileInstruction *instruction = at(loop, value);
    bool acquires = instruction->code == TILE_ATOMIC && !tile_is_relaxed(instruction);
    return instruction->code == TILE_BARRIER || (acquires && loop->plan->uses[value] > 0);
}

// Whether it has no inner loop and no return. Also notes what it writes.
static bool is_plain(Loop *loop) {
    for (TileValue value = loop->owner + 1; value < loop->plan->kernel->instructions.count;
         value++) {
        TileCode code = at(loop, value)->code;
        if (!plan_is_within(loop->plan, value, loop->region)) {
            continue;
        }
        if (code == TILE_RETURN || code == TILE_FOR || code == TILE_LOOP) {
            return false;
        }
        if (awaits_writes(loop, value)) {
            loop->written = UINT64_MAX;
        } else if (code == TILE_STORE_AT || code == TILE_ATOMIC) {
            loop->written |= plan_memory_of(loop->plan, value);
        }
    }
    return true;
}

static bool is_known_ahead(const Loop *loop, TileValue value) {
    return value == loop->owner || !plan_is_within(loop->plan, value, loop->region) ||
           loop->plan->values[value].runs_ahead;
}

static bool has_operands_ahead(const Loop *loop, TileValue value) {
    const TileInstruction *instruction = at(loop, value);
    bool is_known = instruction->code != TILE_LOAD_AT ||
                    (plan_memory_of(loop->plan, value) & loop->written) == 0;
    for (int index = 0; index < COUNT_OF(instruction->operands); index++) {
        is_known &= is_known_ahead(loop, instruction->operands[index]);
    }
    return is_known;
}

static bool has_assignments_ahead(const Loop *loop, TileValue variable) {
    for (TileValue value = loop->owner + 1; value < loop->plan->kernel->instructions.count;
         value++) {
        if (at(loop, value)->code == TILE_ASSIGN && at(loop, value)->operands[0] == variable &&
            !is_known_ahead(loop, value)) {
            return false;
        }
    }
    return true;
}

static bool may_run_ahead(const Loop *loop, TileValue value) {
    TileCode code = at(loop, value)->code;
    bool is_scalar_state = code == TILE_READ || code == TILE_ASSIGN || code == TILE_LOAD_AT;
    return loop->plan->values[value].is_loose ||
           (is_scalar_state && tile_is_scalar(loop->plan->kernel, value));
}

// Variables depend on themselves, so this starts from all that might, and strikes out.
static void find_ahead(const Loop *loop) {
    ValuePlan *values = loop->plan->values;
    for (int64_t index = 0; index < loop->body->count; index++) {
        values[loop->body->items[index]].runs_ahead = may_run_ahead(loop, loop->body->items[index]);
    }
    for (bool has_shrunk = true; has_shrunk;) {
        has_shrunk = false;
        for (int64_t index = 0; index < loop->body->count; index++) {
            TileValue value = loop->body->items[index];
            const TileInstruction *instruction = at(loop, value);
            bool has_variable = instruction->code == TILE_READ || instruction->code == TILE_ASSIGN;
            if (values[value].runs_ahead &&
                (!has_operands_ahead(loop, value) ||
                 (has_variable && !has_assignments_ahead(loop, instruction->operands[0])))) {
                values[value].runs_ahead = false;
                has_shrunk = true;
            }
        }
    }
}

// --- Products that outlast their round ---

// The assignment by which a dot adds to a variable that the loop does nothing else with, or 0.
static TileValue accumulation_of(const Loop *loop, TileValue dot) {
    const Plan *plan = loop->plan;
    TileValue read = at(loop, dot)->operands[2];
    TileValue variable = at(loop, read)->operands[0];
    if (at(loop, read)->code != TILE_READ || at(loop, read)->region != loop->region ||
        plan->uses[read] != 1 || plan->uses[dot] != 1 ||
        plan_is_within(plan, variable, loop->region) ||
        plan_bits(plan, variable) != plan_bits(plan, dot) ||
        !spread_equal(plan->values[variable].home, plan->values[dot].home)) {
        return 0;
    }
    TileValue assignment = 0;
    for (TileValue value = loop->owner + 1; value < plan->kernel->instructions.count; value++) {
        const TileInstruction *user = at(loop, value);
        if (value == read || user->operands[0] != variable ||
            !plan_is_within(plan, value, loop->region)) {
            continue;
        }
        if (user->operands[1] != dot || user->region != loop->region) {
            return 0;
        }
        assignment = value;
    }
    return assignment;
}

static bool can_overlap(const Loop *loop, TileValue dot) {
    const Plan *plan = loop->plan;
    const ValuePlan *own = &plan->values[dot];
    for (int factor = 0; factor < 2; factor++) {
        if (own->stagings[factor] < 0) {
            return false;
        }
        const Staging *staging = &plan->stagings.items[own->stagings[factor]];
        if (!staging->is_pipelined && plan_is_within(plan, staging->value, loop->region)) {
            return false;
        }
    }
    return own->unit == UNIT_WARPGROUP && at(loop, dot)->region == loop->region &&
           accumulation_of(loop, dot) != 0;
}

static bool can_all_overlap(const Loop *loop) {
    const Plan *plan = loop->plan;
    int64_t sums = 0;
    for (TileValue value = loop->owner + 1; value < plan->kernel->instructions.count; value++) {
        if (at(loop, value)->code != TILE_DOT || !plan_is_within(plan, value, loop->region)) {
            continue;
        }
        if (!can_overlap(loop, value)) {
            return false;
        }
        sums += tile_shape_size(at(loop, value)->shape);
    }
    return sums <= MOST_WGMMA_SUMS;
}

static void mark_overlap(const Loop *loop) {
    Plan *plan = loop->plan;
    plan->values[loop->owner].overlaps = true;
    for (int64_t index = 0; index < loop->body->count; index++) {
        TileValue value = loop->body->items[index];
        if (at(loop, value)->code == TILE_DOT) {
            plan->values[value].overlaps = true;
            plan->values[at(loop, value)->operands[2]].overlaps = true;
            plan->values[accumulation_of(loop, value)].overlaps = true;
        }
    }
}

static void plan_loop(Loop *loop) {
    Plan *plan = loop->plan;
    ValuePlan *own = &plan->values[loop->owner];
    find_ahead(loop);
    for (int64_t index = 0; index < plan->stagings.count; index++) {
        Staging *staging = &plan->stagings.items[index];
        if (plan->values[staging->value].is_copied &&
            at(loop, staging->value)->region == loop->region) {
            staging->is_pipelined = has_operands_ahead(loop, staging->value);
            own->is_pipelined |= staging->is_pipelined;
        }
    }
    if (own->is_pipelined && can_all_overlap(loop)) {
        mark_overlap(loop);
    }
}

void plan_pipelines(Plan *plan) {
    if (plan->stages < 2 || plan->stagings.count == 0) {
        return;
    }
    for (int32_t region = 1; region < plan->kernel->regions.count; region++) {
        const TileRegion *body = &plan->kernel->regions.items[region];
        Loop loop = {plan, body->owner, region, &body->instructions};
        if (at(&loop, body->owner)->code == TILE_FOR && is_plain(&loop)) {
            plan_loop(&loop);
        }
    }
}
