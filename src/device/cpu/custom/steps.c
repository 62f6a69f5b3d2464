// Forms the steps from the end of the program backwards, and puts each instruction into the last
// that it can join. So a value is made in the nest that first needs it, and is seldom stored.
//
// Until the end, steps are numbered backwards too. A deadline is twice the number of the step by
// which something must be done, plus one if it must be done before that step's loops.
#include <string.h>

#include "base/integer.h"
#include "base/memory.h"
#include "device/cpu/custom/plan.h"

#define ANY_POINTER UINT64_MAX

typedef struct {
    LoopPlan *plan;
    int32_t fence;       // the earliest step so far that is not a nest
    int64_t *next_read;  // by home: the deadline of a write
    int64_t *next_write; // by variable: the deadline of a direct read, or of a write
    uint64_t *pointers;  // by value: a bit for each parameter to which it may be an offset
    Int32Array accesses; // those up to the fence
} Former;

// --- Accesses that may meet ---

static uint64_t pointers_of(const Former *former, const TileInstruction *instruction) {
    uint64_t pointers = 0;
    if (instruction->dtype != DTYPE_I64 ||
        (instruction->code == TILE_POINTWISE && instruction->op == OP_MULTIPLY)) {
        return 0;
    }
    if (instruction->code == TILE_ARGUMENT) {
        return UINT64_C(1) << instruction->parameter % 64;
    }
    for (int index = 0; index < COUNT_OF(instruction->operands); index++) {
        pointers |= former->pointers[instruction->operands[index]];
    }
    return tile_is_access(instruction->code) ? ANY_POINTER : pointers;
}

static void trace_pointers(Former *former) {
    const TileKernel *kernel = former->plan->kernel;
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (TileValue value = 1; value < kernel->instructions.count; value++) {
            const TileInstruction *instruction = tile_at(kernel, value);
            TileValue holder = instruction->code == TILE_ASSIGN ? instruction->operands[0] : value;
            uint64_t more = pointers_of(former, instruction) & ~former->pointers[holder];
            former->pointers[holder] |= more;
            has_grown |= more != 0;
        }
    }
}

// Only one whole run is sure to: shorter ones may repeat, as after `% n`, and rows may overlap.
static bool has_distinct_addresses(const LoopPlan *plan, TileValue access) {
    const TileInstruction *instruction = tile_at(plan->kernel, access);
    int axis = plan->places[access].axis;
    Run run = plan->facts[instruction->operands[0]].along[axis];
    return run.step != 0 && run.length >= instruction->shape.extent[axis] &&
           loop_plan_row_count(plan, access) == 1;
}

// Whether two accesses can take turns piece by piece. Those through one parameter can if each
// element meets only itself. Two parameters may still be one array, as they may on a GPU, where
// only such accesses keep their order.
static bool may_interleave(const Former *former, TileValue earlier, TileValue later) {
    const TileInstruction *first = tile_at(former->plan->kernel, earlier);
    const TileInstruction *second = tile_at(former->plan->kernel, later);
    if (first->code == TILE_ATOMIC || second->code == TILE_ATOMIC) {
        return false;
    }
    if (first->operands[0] == second->operands[0]) {
        return first->integer == second->integer && has_distinct_addresses(former->plan, earlier);
    }
    uint64_t a = former->pointers[first->operands[0]];
    uint64_t b = former->pointers[second->operands[0]];
    return a != 0 && b != 0 && (a & b) == 0;
}

// --- Deadlines ---

static int64_t deadline_for(const LoopPlan *plan, TileValue later, bool may_share) {
    const Placement *place = &plan->places[later];
    return 2 * place->step + (!may_share || place->role != ROLE_MEMBER);
}

static int64_t memory_deadline(const Former *former, TileValue access) {
    const TileKernel *kernel = former->plan->kernel;
    int64_t deadline = 0;
    for (int64_t index = 0; index < former->accesses.count; index++) {
        TileValue later = former->accesses.items[index];
        if (tile_at(kernel, access)->code != TILE_LOAD_AT ||
            tile_at(kernel, later)->code != TILE_LOAD_AT) {
            bool may_share = may_interleave(former, access, later);
            deadline = max64(deadline, deadline_for(former->plan, later, may_share));
        }
    }
    return deadline;
}

static int64_t deadline_of(const Former *former, TileValue value) {
    const Placement *places = former->plan->places;
    const Placement *place = &places[value];
    TileCode code = tile_at(former->plan->kernel, value)->code;
    int64_t deadline = max64(former->next_read[place->home], former->next_write[place->home]);
    deadline = max64(deadline | is_finished_late(code), 2 * former->fence);
    for (int64_t index = 0; index < place->sources.count; index++) {
        Source source = place->sources.items[index];
        deadline =
            max64(deadline, former->next_write[places[source.value].home] | !source.is_direct);
    }
    return tile_is_access(code) ? max64(deadline, memory_deadline(former, value)) : deadline;
}

static void set_deadlines(Former *former, TileValue value) {
    const LoopPlan *plan = former->plan;
    const Placement *place = &plan->places[value];
    for (int64_t index = 0; index < place->sources.count; index++) {
        Source source = place->sources.items[index];
        int64_t *next_read = &former->next_read[plan->places[source.value].home];
        *next_read = max64(*next_read, deadline_for(plan, value, source.is_direct));
    }
    former->next_write[place->home] = deadline_for(plan, value, true);
    if (tile_is_access(tile_at(plan->kernel, value)->code)) {
        array_push(&former->accesses, value);
    }
}

// --- Steps ---

static int32_t add_step(LoopPlan *plan, Step step) {
    array_push(&plan->steps, step);
    return (int32_t)plan->steps.count - 1;
}

static int32_t add_fence(Former *former, StepKind kind, TileValue control) {
    former->accesses.count = 0;
    former->fence = add_step(former->plan, (Step){kind, .control = control});
    return former->fence;
}

static int32_t find_nest(LoopPlan *plan, TileValue member, int64_t deadline) {
    Step wanted = {STEP_NEST, .shape = loop_plan_nest_shape(plan, member),
                   .axis = plan->places[member].axis};
    for (int64_t index = divide_up(deadline, 2); index < plan->steps.count; index++) {
        const Step *step = &plan->steps.items[index];
        if (step->kind == STEP_NEST && step->axis == wanted.axis &&
            tile_same_shape(step->shape, wanted.shape)) {
            return (int32_t)index;
        }
    }
    return add_step(plan, wanted);
}

static void place_instruction(Former *former, TileValue value) {
    LoopPlan *plan = former->plan;
    Placement *place = &plan->places[value];
    if (place->role == ROLE_CONTROL) {
        place->step = add_fence(former, STEP_CONTROL, value);
    } else if (place->role == ROLE_SCALAR) {
        place->step = (int32_t)(deadline_of(former, value) / 2);
    } else if (place->role == ROLE_MEMBER) {
        place->step = find_nest(plan, value, deadline_of(former, value));
    } else {
        return;
    }
    set_deadlines(former, value);
}

static void turn_forward(LoopPlan *plan) {
    Step *steps = plan->steps.items;
    int32_t last = (int32_t)plan->steps.count - 1;
    for (int32_t index = 0; index < last - index; index++) {
        Step kept = steps[index];
        steps[index] = steps[last - index];
        steps[last - index] = kept;
    }
    for (int64_t position = 0; position < plan->order.count; position++) {
        TileValue value = plan->order.items[position];
        if (value < 0) {
            continue;
        }
        Placement *place = &plan->places[value];
        place->step = last - place->step;
        if (place->role == ROLE_SCALAR) {
            array_push(&steps[place->step].scalars, value);
        } else if (place->role == ROLE_MEMBER) {
            array_push(&steps[place->step].members, value);
        }
    }
}

void loop_plan_form_steps(LoopPlan *plan) {
    int64_t count = plan->kernel->instructions.count;
    Former former = {
        .plan = plan,
        .next_read = NEW_ARRAY(int64_t, count),
        .next_write = NEW_ARRAY(int64_t, count),
        .pointers = NEW_ARRAY(uint64_t, count),
    };
    trace_pointers(&former);
    add_fence(&former, STEP_END, 0);
    for (int64_t position = plan->order.count - 1; position >= 0; position--) {
        TileValue value = plan->order.items[position];
        if (value < 0) {
            add_fence(&former, STEP_END, -value);
        } else {
            place_instruction(&former, value);
        }
    }
    turn_forward(plan);
    free(former.next_read);
    free(former.next_write);
    free(former.pointers);
    array_free(&former.accesses);
}
