// Decides what kind of thing each value is, along which axis its pieces lie, and which values can
// share a variable's slot.
#include "base/integer.h"
#include "base/memory.h"
#include "device/cpu/custom/plan.h"

enum {
    MOST_INLINE_OPERATIONS = 48, // counted as a tree, which bounds every walk through them
    ANY_AXIS = -1,
};

// --- Roles ---

// What an instruction needs of an operand that it does not read piece by piece.
typedef enum {
    NEEDS_NOTHING,
    NEEDS_SLOT,
    NEEDS_ROWS, // a slot in the order of the axes
} Need;

static void need_slot(const TileKernel *kernel, Need *needs, TileValue value) {
    while (tile_at(kernel, value)->code == TILE_PERMUTE) {
        value = tile_at(kernel, value)->operands[0];
    }
    needs[value] = (Need)max64(needs[value], NEEDS_SLOT);
}

static Need *find_needs(const TileKernel *kernel) {
    Need *needs = NEW_ARRAY(Need, kernel->instructions.count);
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        const TileInstruction *instruction = tile_at(kernel, value);
        if (instruction->code == TILE_RESHAPE) {
            needs[instruction->operands[0]] = NEEDS_ROWS;
        } else if (instruction->code == TILE_TAKE) {
            need_slot(kernel, needs, instruction->operands[0]);
        } else if (instruction->code == TILE_DOT) {
            need_slot(kernel, needs, instruction->operands[0]);
            need_slot(kernel, needs, instruction->operands[1]);
        }
    }
    return needs;
}

static bool is_cheap_on_indices(const TileKernel *kernel, const TileInstruction *instruction) {
    if (dtype_is_float(instruction->dtype) ||
        dtype_is_float(tile_at(kernel, instruction->operands[0])->dtype)) {
        return instruction->code == TILE_RANGE;
    }
    if (instruction->code == TILE_FUNCTION) {
        return instruction->function < FUNCTION_QUOTIENT ||
               instruction->function == FUNCTION_LESS_OR_EQUAL;
    }
    return instruction->code == TILE_POINTWISE || instruction->code == TILE_RANGE;
}

// What turns indices into addresses, which are twice as wide.
static bool is_widening(const TileInstruction *instruction) {
    Op op = instruction->op;
    return instruction->code == TILE_POINTWISE && instruction->dtype == DTYPE_I64 &&
           (op == OP_CAST || op == OP_ADD || op == OP_MULTIPLY);
}

// Whether all of its operands that are as large as it are inline.
static bool has_inline_operands(const LoopPlan *plan, const TileInstruction *instruction) {
    bool has = true;
    for (int index = 0; index < COUNT_OF(instruction->operands); index++) {
        TileValue operand = instruction->operands[index];
        has &= tile_shape_size(tile_at(plan->kernel, operand)->shape) <
                   tile_shape_size(instruction->shape) ||
               plan->places[operand].role == ROLE_INLINE;
    }
    return has;
}

// How many operations it takes to compute a value where it is used; 0 if that is not done.
static int32_t inline_cost(const LoopPlan *plan, const int32_t *costs, TileValue value) {
    const TileInstruction *instruction = tile_at(plan->kernel, value);
    int32_t cost = 1;
    for (int index = 0; index < COUNT_OF(instruction->operands); index++) {
        cost += costs[instruction->operands[index]];
    }
    bool is_cheap = is_cheap_on_indices(plan->kernel, instruction) &&
                    (is_widening(instruction) || has_inline_operands(plan, instruction));
    bool is_block = tile_shape_size(instruction->shape) > 1;
    return is_block && (is_cheap || is_rearrangement(instruction)) && cost <= MOST_INLINE_OPERATIONS
               ? cost
               : 0;
}

static Role role_of(const TileInstruction *instruction, bool may_be_inline) {
    TileCode code = instruction->code;
    if (tile_has_body(code) || code == TILE_BREAK || code == TILE_RETURN || code == TILE_BARRIER) {
        return ROLE_CONTROL;
    }
    if (tile_shape_size(instruction->shape) == 1 && !is_finished_late(code)) {
        return ROLE_SCALAR;
    }
    if (code == TILE_RESHAPE) {
        return ROLE_VIEW;
    }
    return may_be_inline ? ROLE_INLINE : ROLE_MEMBER;
}

static void choose_roles(LoopPlan *plan, const Need *needs) {
    const TileKernel *kernel = plan->kernel;
    int32_t *costs = NEW_ARRAY(int32_t, kernel->instructions.count);
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        const TileInstruction *instruction = tile_at(kernel, value);
        bool is_free = needs[value] == NEEDS_NOTHING;
        costs[value] = is_free ? inline_cost(plan, costs, value) : 0;
        plan->places[value] = (Placement){
            .role = role_of(instruction, costs[value] > 0),
            .home = instruction->code == TILE_ASSIGN ? instruction->operands[0] : value,
            .is_stored = !is_free,
            .trails = NO_TRAILS,
        };
    }
    free(costs);
}

// --- Axes ---

static bool is_contiguous(const LoopPlan *plan, const TileInstruction *access, int axis) {
    Run run = plan->facts[access->operands[0]].along[axis];
    return access->shape.extent[axis] > 1 &&
           run_length_with(run, dtype_size((DType)access->integer)) > 1;
}

// `wishes` has those of earlier values.
static int wished_axis(const LoopPlan *plan, const int *wishes, TileValue value) {
    const TileInstruction *instruction = tile_at(plan->kernel, value);
    TileCode code = instruction->code;
    for (int axis = TILE_LAST_AXIS; axis >= 0; axis--) {
        bool follows_source = code == TILE_PERMUTE && tile_source_axis(instruction, axis) ==
                                                          wishes[instruction->operands[0]];
        if (follows_source || (tile_is_access(code) && is_contiguous(plan, instruction, axis))) {
            return axis;
        }
    }
    if (!tile_is_elementwise(code) && code != TILE_REDUCE && code != TILE_SCAN) {
        bool is_anywhere = code == TILE_RANGE || code == TILE_PERMUTE;
        return is_anywhere ? ANY_AXIS : innermost_axis(instruction->shape);
    }
    int64_t size = tile_shape_size(loop_plan_nest_shape(plan, value));
    for (int index = 0; index < COUNT_OF(instruction->operands); index++) {
        TileValue operand = instruction->operands[index];
        if (operand != 0 && wishes[operand] != ANY_AXIS &&
            tile_shape_size(tile_at(plan->kernel, operand)->shape) == size) {
            return wishes[operand];
        }
    }
    return ANY_AXIS;
}

// A block lies as it does in the user's memory, so that a transposed one is loaded in vectors too.
static void choose_axes(LoopPlan *plan, const Need *needs) {
    int *wishes = NEW_ARRAY(int, plan->kernel->instructions.count);
    for (TileValue value = 1; value < plan->kernel->instructions.count; value++) {
        TileShape shape = loop_plan_nest_shape(plan, value);
        int wish = wished_axis(plan, wishes, value);
        bool is_granted = wish != ANY_AXIS && shape.extent[wish] > 1 && needs[value] != NEEDS_ROWS;
        plan->places[value].axis = is_granted ? wish : innermost_axis(shape);
        wishes[value] = wish == ANY_AXIS ? ANY_AXIS : plan->places[value].axis;
    }
    free(wishes);
}

// --- Sources ---

static bool is_read_in_place(const TileInstruction *instruction, int operand) {
    switch (instruction->code) {
    case TILE_DOT:
        return operand == 2;
    case TILE_TAKE:
        return operand == 1;
    default:
        return instruction->code != TILE_PERMUTE;
    }
}

static void list_sources(LoopPlan *plan) {
    for (TileValue value = 1; value < plan->kernel->instructions.count; value++) {
        const TileInstruction *instruction = tile_at(plan->kernel, value);
        Placement *place = &plan->places[value];
        if (place->role == ROLE_INLINE || place->role == ROLE_VIEW) {
            continue;
        }
        int first = instruction->code == TILE_ASSIGN;
        for (int index = first; index < COUNT_OF(instruction->operands); index++) {
            Source operand = {instruction->operands[index], is_read_in_place(instruction, index)};
            if (operand.value != 0) {
                loop_plan_find_sources(plan, operand, &place->sources);
            }
        }
    }
}

// --- Variables ---

static bool assigns_to(const LoopPlan *plan, TileValue value, TileValue variable) {
    const TileInstruction *instruction = tile_at(plan->kernel, value);
    return instruction->code == TILE_ASSIGN && instruction->operands[0] == variable;
}

static bool has_source(const Placement *place, TileValue value) {
    for (int64_t index = 0; index < place->sources.count; index++) {
        if (place->sources.items[index].value == value) {
            return true;
        }
    }
    return false;
}

// Whether the variable keeps its value as long as the read at this position is used.
static bool stays_unchanged(const LoopPlan *plan, int64_t position) {
    TileValue read = plan->order.items[position];
    TileValue variable = tile_at(plan->kernel, read)->operands[0];
    bool is_assigned = false;
    bool is_needed = false; // by the inner body that is open, which may repeat
    for (int depth = 0; depth >= 0 && ++position < plan->order.count;) {
        TileValue value = plan->order.items[position];
        if (value < 0) {
            depth--;
            continue;
        }
        is_needed = (is_needed && depth > 0) || has_source(&plan->places[value], read);
        is_assigned |= assigns_to(plan, value, variable);
        if (is_needed && is_assigned) {
            return false;
        }
        depth += tile_has_body(tile_at(plan->kernel, value)->code);
    }
    return true;
}

static void make_views(LoopPlan *plan) {
    for (int64_t position = 0; position < plan->order.count; position++) {
        TileValue value = (TileValue)max64(plan->order.items[position], 0);
        const TileInstruction *instruction = tile_at(plan->kernel, value);
        Placement *place = &plan->places[value];
        if (instruction->code == TILE_READ && place->role == ROLE_MEMBER &&
            stays_unchanged(plan, position)) {
            place->role = ROLE_VIEW;
            array_free(&place->sources);
        }
        if (place->role == ROLE_VIEW) {
            place->home = plan->places[instruction->operands[0]].home;
        }
    }
}

// Whether the dot that is assigned at this position could have been assigned at once.
static bool may_sum_in_place(const LoopPlan *plan, int64_t position, TileValue dot,
                             TileValue variable) {
    for (TileValue value; (value = plan->order.items[--position]) != dot;) {
        if (value < 0 || plan->places[value].role == ROLE_CONTROL) {
            return false;
        }
        const Placement *place = &plan->places[value];
        bool is_written = place->home == variable && place->role != ROLE_VIEW;
        if (is_written || loop_plan_reads(plan, value, variable, true)) {
            return false;
        }
    }
    return !loop_plan_reads(plan, dot, variable, false);
}

static void sum_dots_in_variables(LoopPlan *plan) {
    const TileKernel *kernel = plan->kernel;
    int32_t *uses = tile_count_uses(kernel);
    for (int64_t position = 0; position < plan->order.count; position++) {
        TileValue value = (TileValue)max64(plan->order.items[position], 0);
        const TileInstruction *assignment = tile_at(kernel, value);
        TileValue variable = assignment->operands[0];
        TileValue dot = assignment->operands[1];
        if (assignment->code == TILE_ASSIGN && plan->places[value].role == ROLE_MEMBER &&
            tile_at(kernel, dot)->code == TILE_DOT && uses[dot] == 1 &&
            tile_shape_size(tile_at(kernel, dot)->shape) == tile_shape_size(assignment->shape) &&
            may_sum_in_place(plan, position, dot, variable)) {
            plan->places[dot].home = variable;
            plan->places[value].role = ROLE_NONE;
            array_free(&plan->places[value].sources);
        }
    }
    free(uses);
}

void loop_plan_assign_roles(LoopPlan *plan) {
    Need *needs = find_needs(plan->kernel);
    choose_roles(plan, needs);
    choose_axes(plan, needs);
    free(needs);
    list_sources(plan);
    make_views(plan);
    sum_dots_in_variables(plan);
}
