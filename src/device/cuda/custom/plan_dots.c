// Chooses what multiplies each dot, and how its factors get there.
#include "base/memory.h"
#include "device/cuda/custom/plan.h"

enum {
    SMALLEST_COPY_BYTES = 4,
};

static bool is_half(const TileInstruction *dot) {
    return dot->function == PRECISION_F16 || dot->function == PRECISION_BF16;
}

static DotUnit unit_of(const Plan *plan, const TileInstruction *dot) {
    int32_t rows = dot->shape.extent[ROW_AXIS];
    int32_t columns = dot->shape.extent[COLUMN_AXIS];
    int32_t depth = tile_at(plan->kernel, dot->operands[0])->shape.extent[COLUMN_AXIS];
    if (dot->function == PRECISION_EXACT || dot->dtype != DTYPE_F32 || rows < 16 || columns < 8 ||
        depth < 16) {
        return UNIT_THREAD;
    }
    bool has_warpgroups = plan->target.capability == 90 && plan->thread_bits >= WARPGROUP_BITS;
    bool fits = rows >= 64 && columns >= 16 && tile_shape_size(dot->shape) <= MOST_WGMMA_SUMS;
    return has_warpgroups && is_half(dot) && fits ? UNIT_WARPGROUP : UNIT_WARP;
}

// A warp has 16 rows. Further warps take further rows while there are any, so that a row's sum
// needs no shared memory and the result can be the first factor of another dot.
static Spread spread_of_sums(const Plan *plan, Place bits, DotUnit unit) {
    Spread spread = {{place_along(COLUMN_AXIS, 2), place_along(COLUMN_AXIS, 4),
                      place_along(ROW_AXIS, 1), place_along(ROW_AXIS, 2),
                      place_along(ROW_AXIS, 4)}};
    Place rows = bits & ~axis_bits(COLUMN_AXIS) & ~place_along(ROW_AXIS, 15);
    Place fewest_columns = place_along(COLUMN_AXIS, unit == UNIT_WARPGROUP ? 63 : 7);
    Place columns = bits & axis_bits(COLUMN_AXIS) & ~fewest_columns;
    for (int bit = LANE_BITS; bit < plan->thread_bits; bit++) {
        spread.holds[bit] = rows ? lowest_bit(rows) : highest_bit(columns);
        rows &= ~spread.holds[bit];
        columns &= ~spread.holds[bit];
    }
    return spread;
}

void plan_dots(Plan *plan) {
    for (TileValue value = 1; value < plan->kernel->instructions.count; value++) {
        if (tile_at(plan->kernel, value)->code == TILE_DOT) {
            ValuePlan *dot = &plan->values[value];
            Place bits = plan_bits(plan, value);
            dot->unit = unit_of(plan, tile_at(plan->kernel, value));
            dot->home = dot->unit == UNIT_THREAD
                            ? spread_in_runs(bits, COLUMN_AXIS, 4, plan->thread_bits)
                            : spread_of_sums(plan, bits, dot->unit);
        }
    }
}

Spread plan_first_factor(const Plan *plan, TileValue dot) {
    const ValuePlan *own = &plan->values[dot];
    Place lanes = own->unit == UNIT_THREAD ? 0 : place_along(COLUMN_AXIS, 7);
    return spread_restrict(own->home, ~axis_bits(COLUMN_AXIS) | lanes);
}

// --- Stagings ---

static DType format_of(const TileInstruction *dot) {
    if (!is_half(dot)) {
        return dot->dtype;
    }
    return dot->function == PRECISION_F16 ? DTYPE_F16 : DTYPE_BF16;
}

// Shared memory is read either way round, so a transposition costs nothing.
static TileValue untransposed(const TileKernel *kernel, TileValue factor) {
    const TileInstruction *view = tile_at(kernel, factor);
    bool is_transposed = view->code == TILE_PERMUTE && tile_source_axis(view, 0) == 0;
    return is_transposed ? view->operands[0] : factor;
}

bool plan_is_within(const Plan *plan, TileValue value, int32_t region) {
    int32_t own = tile_at(plan->kernel, value)->region;
    while (own > region) {
        own = plan->kernel->regions.items[own].parent;
    }
    return own == region;
}

// The instruction of a region that is `value`, or has it in its body.
static TileValue ancestor_in(const TileKernel *kernel, TileValue value, int32_t region) {
    int32_t own = tile_at(kernel, value)->region;
    while (own != region) {
        value = kernel->regions.items[own].owner;
        own = kernel->regions.items[own].parent;
    }
    return value;
}

static TileValue later_in(const TileKernel *kernel, int32_t region, TileValue a, TileValue b) {
    const Int32Array *order = &kernel->regions.items[region].instructions;
    int64_t index = order->count - 1;
    while (order->items[index] != a && order->items[index] != b) {
        index--;
    }
    return order->items[index];
}

static int32_t stage(Plan *plan, TileValue dot, TileValue factor) {
    const TileKernel *kernel = plan->kernel;
    TileValue value = untransposed(kernel, factor);
    Staging wanted = {value, format_of(tile_at(kernel, dot)), COLUMN_AXIS};
    int32_t index = 0;
    while (index < plan->stagings.count && (plan->stagings.items[index].value != value ||
                                            plan->stagings.items[index].format != wanted.format)) {
        index++;
    }
    if (index == plan->stagings.count) {
        array_push(&plan->stagings, wanted);
    }
    Staging *staging = &plan->stagings.items[index];
    int32_t region = tile_at(kernel, value)->region;
    staging->last_user =
        later_in(kernel, region, staging->last_user, ancestor_in(kernel, dot, region));
    return index;
}

// Whether nothing reads a block but through this staging.
static bool is_only_staged(const Plan *plan, int32_t staging, TileValue value) {
    for (TileValue user = value + 1; user < plan->kernel->instructions.count; user++) {
        const TileInstruction *instruction = tile_at(plan->kernel, user);
        for (int index = 0; index < COUNT_OF(instruction->operands); index++) {
            bool is_staged = instruction->code == TILE_DOT && index < 2 &&
                             plan->values[user].stagings[index] == staging;
            if (instruction->operands[index] == value && !is_staged &&
                !(instruction->code == TILE_PERMUTE && is_only_staged(plan, staging, user))) {
                return false;
            }
        }
    }
    return true;
}

static void choose_way_in(Plan *plan, int32_t index) {
    Staging *staging = &plan->stagings.items[index];
    ValuePlan *own = &plan->values[staging->value];
    const TileInstruction *load = tile_at(plan->kernel, staging->value);
    if (load->code == TILE_LOAD_AT && load->integer == staging->format &&
        is_only_staged(plan, index, staging->value)) {
        Contiguity contiguity = plan_contiguity(plan, staging->value);
        own->home = plan_spread_for_access(plan, staging->value);
        int32_t width =
            spread_width(own->home, shape_bits(load->shape), contiguity.axis, contiguity.width);
        own->is_copied = contiguity.axis != BATCH_AXIS &&
                         width * dtype_size(staging->format) >= SMALLEST_COPY_BYTES;
        staging->minor_axis = contiguity.axis == ROW_AXIS ? ROW_AXIS : COLUMN_AXIS;
    } else if (spread_width(own->home, shape_bits(load->shape), ROW_AXIS, 2) >
               spread_width(own->home, shape_bits(load->shape), COLUMN_AXIS, 2)) {
        staging->minor_axis = ROW_AXIS;
    }
}

void plan_stagings(Plan *plan) {
    for (TileValue value = 1; value < plan->kernel->instructions.count; value++) {
        const TileInstruction *dot = tile_at(plan->kernel, value);
        if (dot->code != TILE_DOT) {
            continue;
        }
        ValuePlan *own = &plan->values[value];
        bool is_in_place =
            own->unit != UNIT_THREAD &&
            spread_equal(plan->values[dot->operands[0]].home, plan_first_factor(plan, value));
        own->stagings[0] = is_in_place ? -1 : stage(plan, value, dot->operands[0]);
        own->stagings[1] = stage(plan, value, dot->operands[1]);
    }
    for (int32_t index = 0; index < plan->stagings.count; index++) {
        choose_way_in(plan, index);
    }
}
