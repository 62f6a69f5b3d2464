#include "device/cpu/custom/plan.h"

#include "base/memory.h"

static void list_region(LoopPlan *plan, int32_t region) {
    const Int32Array *values = &plan->kernel->regions.items[region].instructions;
    for (int64_t index = 0; index < values->count; index++) {
        TileValue value = values->items[index];
        const TileInstruction *instruction = tile_at(plan->kernel, value);
        array_push(&plan->order, value);
        if (tile_has_body(instruction->code)) {
            list_region(plan, instruction->region);
            array_push(&plan->order, -value);
        }
    }
}

LoopPlan loop_plan_create(const TileKernel *kernel, int32_t lanes) {
    LoopPlan plan = {
        .kernel = kernel,
        .lanes = lanes,
        .facts = tile_analyze_runs(kernel),
        .places = NEW_ARRAY(Placement, kernel->instructions.count),
    };
    list_region(&plan, 0);
    loop_plan_assign_roles(&plan);
    loop_plan_form_steps(&plan);
    loop_plan_assign_slots(&plan);
    loop_plan_cut_tails(&plan);
    loop_plan_find_streams(&plan);
    return plan;
}

void loop_plan_free(LoopPlan *plan) {
    for (TileValue value = 0; value < plan->kernel->instructions.count; value++) {
        array_free(&plan->places[value].sources);
        array_free(&plan->places[value].fetched);
    }
    for (int64_t step = 0; step < plan->steps.count; step++) {
        array_free(&plan->steps.items[step].scalars);
        array_free(&plan->steps.items[step].members);
    }
    array_free(&plan->steps);
    array_free(&plan->order);
    free(plan->places);
    free(plan->facts);
}

void loop_plan_find_sources(const LoopPlan *plan, Source source, Sources *sources) {
    const TileInstruction *instruction = tile_at(plan->kernel, source.value);
    bool moves = instruction->code == TILE_PERMUTE || instruction->code == TILE_RESHAPE;
    if (plan->places[source.value].role != ROLE_INLINE && instruction->code != TILE_RESHAPE) {
        array_push(sources, source);
        return;
    }
    for (int index = 0; index < COUNT_OF(instruction->operands); index++) {
        Source operand = {instruction->operands[index], source.is_direct && !moves};
        if (operand.value != 0) {
            loop_plan_find_sources(plan, operand, sources);
        }
    }
}

bool loop_plan_reads(const LoopPlan *plan, TileValue value, TileValue home, bool or_directly) {
    const Sources *sources = &plan->places[value].sources;
    for (int64_t index = 0; index < sources->count; index++) {
        Source source = sources->items[index];
        if (plan->places[source.value].home == home && (or_directly || !source.is_direct)) {
            return true;
        }
    }
    return false;
}

bool loop_plan_is_index(const LoopPlan *plan, TileValue value) {
    Sources sources = {0};
    loop_plan_find_sources(plan, (Source){value}, &sources);
    int64_t size = tile_shape_size(tile_at(plan->kernel, value)->shape);
    bool is_index = true;
    for (int64_t index = 0; index < sources.count; index++) {
        is_index &=
            tile_shape_size(tile_at(plan->kernel, sources.items[index].value)->shape) < size;
    }
    array_free(&sources);
    return is_index;
}

TileShape loop_plan_nest_shape(const LoopPlan *plan, TileValue member) {
    const TileInstruction *instruction = tile_at(plan->kernel, member);
    bool is_reduction = instruction->code == TILE_REDUCE;
    return tile_at(plan->kernel, is_reduction ? instruction->operands[0] : member)->shape;
}

int64_t loop_plan_row_count(const LoopPlan *plan, TileValue member) {
    TileShape shape = loop_plan_nest_shape(plan, member);
    return tile_shape_size(shape) / shape.extent[plan->places[member].axis];
}

BlockView loop_plan_view(const LoopPlan *plan, TileValue value) {
    const TileInstruction *instruction = tile_at(plan->kernel, value);
    const Placement *place = &plan->places[value];
    if (instruction->code == TILE_PERMUTE && place->role == ROLE_INLINE) {
        BlockView source = loop_plan_view(plan, instruction->operands[0]);
        BlockView view = {source.offset};
        for (int axis = 0; axis < TILE_RANK; axis++) {
            view.strides[axis] = source.strides[tile_source_axis(instruction, axis)];
        }
        return view;
    }
    BlockView view = {plan->places[place->home].offset};
    view.strides[place->axis] = 1;
    int64_t stride = instruction->shape.extent[place->axis];
    for (int axis = TILE_LAST_AXIS; axis >= 0; axis--) {
        if (axis != place->axis) {
            view.strides[axis] = stride;
            stride *= instruction->shape.extent[axis];
        }
    }
    return view;
}
