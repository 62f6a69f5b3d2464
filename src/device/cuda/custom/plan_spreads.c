// Gives each value its home. Values of one shape that are computed from each other form a group,
// which has one spread. Dots decide theirs, and neighbouring groups follow; where that ends, the
// largest group that is left takes the spread that suits its accesses.
#include "base/integer.h"
#include "base/memory.h"
#include "device/cuda/custom/plan.h"

enum {
    SECTOR_BYTES = 32,
    LONGEST_CHAIN = 48, // bounds the writer's recursion
};

Contiguity plan_contiguity(const Plan *plan, TileValue access) {
    const TileInstruction *instruction = tile_at(plan->kernel, access);
    const RunFacts *addresses = &plan->facts[instruction->operands[0]];
    const RunFacts *mask = &plan->facts[instruction->operands[1]];
    int64_t size = dtype_size((DType)instruction->integer);
    Contiguity best = {TILE_LAST_AXIS, 1, 1};
    for (int axis = TILE_LAST_AXIS; axis >= 0; axis--) {
        Run run = addresses->along[axis];
        int64_t length = min64(run_length_with(run, size), instruction->shape.extent[axis]);
        int64_t width = min64(min64(length, VECTOR_BYTES / size), max64(run.divisor / size, 1));
        if (length > best.run) {
            width = instruction->code == TILE_ATOMIC ? 1 : min64(width, mask->along[axis].length);
            best = (Contiguity){axis, (int32_t)length, (int32_t)width};
        }
    }
    return best;
}

Spread plan_spread_for_access(const Plan *plan, TileValue access) {
    Contiguity contiguity = plan_contiguity(plan, access);
    return spread_in_runs(plan_bits(plan, access), contiguity.axis, contiguity.width,
                          plan->thread_bits);
}

// Whether each instruction of a warp would move whole sectors, or as much as any could.
static bool suits_access(const Plan *plan, TileValue access, Spread spread) {
    Place bits = plan_bits(plan, access);
    Contiguity contiguity = plan_contiguity(plan, access);
    int64_t size = dtype_size((DType)tile_at(plan->kernel, access)->integer);
    int64_t covered = spread_width(spread, bits, contiguity.axis, contiguity.width);
    if (covered * size == VECTOR_BYTES || count_places(bits) <= 2 << plan->thread_bits) {
        return true;
    }
    for (; covered < min64(contiguity.run, SECTOR_BYTES / size); covered *= 2) {
        int holder = spread_holder(spread, place_along(contiguity.axis, covered));
        if (holder < 0 || holder >= LANE_BITS) {
            return false;
        }
    }
    return true;
}

typedef struct {
    TileValue leader; // or the way to it
    bool is_free;     // made of ranges and scalars alone, and so in no group with others
    int32_t chain;
    // Of a leader.
    bool is_decided;
    Spread spread;
    TileValue widest_access;
} Member;

typedef struct {
    Plan *plan;
    const TileKernel *kernel;
    Member *members;
} Groups;

static Member *group_of(Groups *groups, TileValue value) {
    Member *members = groups->members;
    while (members[value].leader != value) {
        members[value].leader = members[members[value].leader].leader;
        value = members[value].leader;
    }
    return &members[value];
}

// Whether an instruction reads an operand in its own spread, or in what broadcasting leaves of
// that.
static bool shares_spread(const TileInstruction *instruction, int operand) {
    switch (instruction->code) {
    case TILE_DOT:
        return operand == 2;
    case TILE_TAKE:
        return operand == 1;
    default:
        return instruction->code != TILE_REDUCE && !is_view(instruction->code);
    }
}

static void classify(Groups *groups, TileValue value) {
    const TileInstruction *instruction = tile_at(groups->kernel, value);
    Member *member = &groups->members[value];
    ValuePlan *own = &groups->plan->values[value];
    bool is_lazy = instruction->code <= TILE_RANGE || tile_is_elementwise(instruction->code) ||
                   is_view(instruction->code);
    *member = (Member){value, .is_free = is_lazy};
    own->is_loose = is_lazy;
    for (int index = 0; index < COUNT_OF(instruction->operands) && is_lazy; index++) {
        TileValue operand = instruction->operands[index];
        bool is_smaller =
            count_places(plan_bits(groups->plan, operand)) < tile_shape_size(instruction->shape);
        member->is_free &= groups->members[operand].is_free;
        member->chain = (int32_t)max64(member->chain, groups->members[operand].chain + 1);
        own->is_loose &= is_smaller || groups->plan->values[operand].is_loose;
    }
    if (tile_is_scalar(groups->kernel, value)) {
        *member = (Member){value, .is_free = true};
        own->is_loose = is_lazy;
    } else if (member->chain > LONGEST_CHAIN && tile_is_elementwise(instruction->code)) {
        *member = (Member){value};
        own->is_loose = false;
        own->is_eager = true;
    }
}

static void join_operands(Groups *groups, TileValue value) {
    const TileInstruction *instruction = tile_at(groups->kernel, value);
    for (int index = 0; index < COUNT_OF(instruction->operands); index++) {
        TileValue operand = instruction->operands[index];
        if (shares_spread(instruction, index) && !groups->members[operand].is_free &&
            plan_bits(groups->plan, operand) == shape_bits(instruction->shape)) {
            group_of(groups, operand)->leader = group_of(groups, value)->leader;
        }
    }
}

static bool decide(Groups *groups, TileValue value, Spread spread) {
    Member *group = group_of(groups, value);
    if (group->is_decided || groups->members[value].is_free) {
        return false;
    }
    group->is_decided = true;
    group->spread = spread_restrict(spread, plan_bits(groups->plan, value));
    return true;
}

static void note_dots_and_accesses(Groups *groups) {
    const Plan *plan = groups->plan;
    for (TileValue value = 1; value < groups->kernel->instructions.count; value++) {
        TileCode code = tile_at(groups->kernel, value)->code;
        TileValue *widest = &group_of(groups, value)->widest_access;
        if (code == TILE_DOT) {
            decide(groups, value, plan->values[value].home);
        } else if (tile_is_access(code)) {
            Contiguity own = plan_contiguity(plan, value);
            Contiguity best = *widest ? plan_contiguity(plan, *widest) : (Contiguity){0};
            bool is_better = own.width > best.width || (own.run > 1 && best.run == 1);
            *widest = is_better ? value : *widest;
        }
    }
}

// Reductions and views take what becomes of their operand's spread.
static void follow_forward(Groups *groups) {
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (TileValue value = 1; value < groups->kernel->instructions.count; value++) {
            const TileInstruction *instruction = tile_at(groups->kernel, value);
            const Member *source = group_of(groups, instruction->operands[0]);
            if (source->is_decided && instruction->code == TILE_REDUCE) {
                has_grown |= decide(groups, value, source->spread);
            } else if (source->is_decided && is_view(instruction->code)) {
                Spread spread = spread_through(groups->kernel, value, source->spread, false);
                has_grown |= decide(groups, value, spread);
            }
        }
    }
}

// An operand that is broadcast or viewed takes the spread in which it is wanted.
static bool follow_backward(Groups *groups) {
    bool has_grown = false;
    for (TileValue value = (TileValue)groups->kernel->instructions.count - 1; value > 0; value--) {
        const TileInstruction *instruction = tile_at(groups->kernel, value);
        const Member *user = group_of(groups, value);
        for (int index = 0; index < COUNT_OF(instruction->operands) && user->is_decided; index++) {
            TileValue operand = instruction->operands[index];
            if (is_view(instruction->code) && index == 0) {
                Spread spread = spread_through(groups->kernel, value, user->spread, true);
                has_grown |= decide(groups, operand, spread);
            } else if (shares_spread(instruction, index)) {
                has_grown |= decide(groups, operand, user->spread);
            }
        }
    }
    return has_grown;
}

static Spread spread_by_itself(Groups *groups, TileValue value) {
    const Plan *plan = groups->plan;
    TileValue access = group_of(groups, value)->widest_access;
    return access ? plan_spread_for_access(plan, access)
                  : spread_in_runs(plan_bits(plan, value), TILE_LAST_AXIS, 4, plan->thread_bits);
}

// Decides the largest group that is left, if there is one.
static bool seed(Groups *groups) {
    TileValue best = 0;
    int64_t best_rank = 0;
    for (TileValue value = 1; value < groups->kernel->instructions.count; value++) {
        const Member *group = group_of(groups, value);
        int64_t rank =
            2 * count_places(plan_bits(groups->plan, value)) + (group->widest_access > 0);
        if (!group->is_decided && !groups->members[value].is_free && rank > best_rank) {
            best = value;
            best_rank = rank;
        }
    }
    return best != 0 && decide(groups, best, spread_by_itself(groups, best));
}

static Spread home_of(Groups *groups, TileValue value) {
    const Plan *plan = groups->plan;
    const TileInstruction *instruction = tile_at(groups->kernel, value);
    const Member *group = group_of(groups, value);
    Spread spread = group->is_decided ? group->spread : spread_by_itself(groups, value);
    if (instruction->code == TILE_DOT) {
        return plan->values[value].home;
    }
    if (instruction->code == TILE_REDUCE) {
        return spread_restrict(plan->values[instruction->operands[0]].home, plan_bits(plan, value));
    }
    bool is_unsuited = tile_is_access(instruction->code) && !suits_access(plan, value, spread);
    return is_unsuited ? plan_spread_for_access(plan, value) : spread;
}

void plan_spreads(Plan *plan) {
    int64_t count = plan->kernel->instructions.count;
    Groups groups = {plan, plan->kernel, NEW_ARRAY(Member, count)};
    groups.members[0].is_free = true;
    plan->values[0].is_loose = true;
    for (TileValue value = 1; value < count; value++) {
        classify(&groups, value);
        join_operands(&groups, value);
    }
    note_dots_and_accesses(&groups);
    do {
        follow_forward(&groups);
    } while (follow_backward(&groups) || seed(&groups));
    for (TileValue value = 1; value < count; value++) {
        plan->values[value].home = home_of(&groups, value);
    }
    free(groups.members);
}
