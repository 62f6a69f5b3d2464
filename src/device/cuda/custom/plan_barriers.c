// Users cannot know which thread holds which element. So where a program comes back to an
// argument's memory in another spread, and one of the two accesses writes, a barrier keeps them in
// order.
//
// Three things are left to the user's own barriers: arguments that overlap, addresses that repeat
// within a block, and those that a loop moves by less than their block covers.
#include "base/memory.h"
#include "device/cuda/custom/plan.h"

enum {
    MOST_PENDING = 64
};

// Offsets reach an address through casts and products, and so are not taken for origins.
static uint64_t origins_of(const Plan *plan, const TileInstruction *instruction) {
    if (instruction->code == TILE_ARGUMENT) {
        return UINT64_C(1) << (instruction->parameter % 64);
    }
    if (instruction->code == TILE_LOAD_AT) {
        return UINT64_MAX;
    }
    bool is_offset = instruction->code == TILE_FUNCTION ||
                     (instruction->code == TILE_POINTWISE &&
                      (instruction->op == OP_CAST || instruction->op == OP_MULTIPLY));
    uint64_t origins = 0;
    for (int index = 0; index < COUNT_OF(instruction->operands) && !is_offset; index++) {
        origins |= plan->values[instruction->operands[index]].origins;
    }
    return origins;
}

static void find_origins(Plan *plan) {
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (TileValue value = 1; value < plan->kernel->instructions.count; value++) {
            const TileInstruction *instruction = tile_at(plan->kernel, value);
            TileValue target = instruction->code == TILE_ASSIGN ? instruction->operands[0] : value;
            uint64_t *origins = &plan->values[target].origins;
            uint64_t more = instruction->dtype == DTYPE_I64 ? origins_of(plan, instruction) : 0;
            has_grown |= (more & ~*origins) != 0;
            *origins |= more;
        }
    }
}

uint64_t plan_memory_of(const Plan *plan, TileValue access) {
    uint64_t origins = plan->values[tile_at(plan->kernel, access)->operands[0]].origins;
    return origins ? origins : UINT64_MAX;
}

static bool conflict(const Plan *plan, TileValue earlier, TileValue later) {
    const TileInstruction *first = tile_at(plan->kernel, earlier);
    const TileInstruction *second = tile_at(plan->kernel, later);
    if ((first->code == second->code && first->code != TILE_STORE_AT) ||
        (plan_memory_of(plan, earlier) & plan_memory_of(plan, later)) == 0) {
        return false;
    }
    // All the holders of a copy load it, and one of them stores it.
    Spread spread = plan->values[earlier].home;
    bool has_one_thread = spread_copies(spread, plan->thread_bits) == 0 ||
                          (first->code != TILE_LOAD_AT && second->code != TILE_LOAD_AT);
    return first->operands[0] != second->operands[0] || !has_one_thread ||
           !spread_equal(spread, plan->values[later].home);
}

// Whether an instruction, or one in its body, must wait for any of these accesses.
static bool must_wait(const Plan *plan, TileValue value, const Int32Array *pending) {
    const TileInstruction *instruction = tile_at(plan->kernel, value);
    bool waits = false;
    if (tile_has_body(instruction->code)) {
        const Int32Array *body = &plan->kernel->regions.items[instruction->region].instructions;
        for (int64_t index = 0; index < body->count && !waits; index++) {
            waits = must_wait(plan, body->items[index], pending);
        }
    }
    for (int64_t index = 0; index < pending->count && tile_is_access(instruction->code); index++) {
        waits |= conflict(plan, pending->items[index], value);
    }
    return waits;
}

static void list_accesses(const Plan *plan, TileValue value, Int32Array *accesses) {
    const TileInstruction *instruction = tile_at(plan->kernel, value);
    if (tile_is_access(instruction->code)) {
        array_push(accesses, value);
    } else if (tile_has_body(instruction->code)) {
        const Int32Array *body = &plan->kernel->regions.items[instruction->region].instructions;
        for (int64_t index = 0; index < body->count; index++) {
            list_accesses(plan, body->items[index], accesses);
        }
    }
}

// `pending` has the region's accesses since its last barrier.
static void place_barriers(Plan *plan, int32_t region, Int32Array *pending) {
    const Int32Array *values = &plan->kernel->regions.items[region].instructions;
    for (int64_t index = 0; index < values->count; index++) {
        TileValue value = values->items[index];
        const TileInstruction *instruction = tile_at(plan->kernel, value);
        bool is_fenced = instruction->code == TILE_BARRIER ||
                         (instruction->code == TILE_ATOMIC && !tile_is_relaxed(instruction));
        bool *waits = &plan->values[value].follows_barrier;
        *waits |= !is_fenced && (pending->count > MOST_PENDING || must_wait(plan, value, pending));
        pending->count = is_fenced || *waits ? 0 : pending->count;
        if (!is_fenced) {
            list_accesses(plan, value, pending);
        }
    }
}

void plan_barriers(Plan *plan) {
    find_origins(plan);
    for (int32_t region = 0; region < plan->kernel->regions.count; region++) {
        TileCode owner = tile_at(plan->kernel, plan->kernel->regions.items[region].owner)->code;
        Int32Array pending = {0};
        place_barriers(plan, region, &pending);
        if (owner == TILE_FOR || owner == TILE_LOOP) {
            place_barriers(plan, region, &pending);
        }
        array_free(&pending);
    }
}
