// Gives a nest the values that it asks for. Where tile/runs.h knows the step between a piece's
// elements, only the first is computed.
#include <inttypes.h>

#include "base/memory.h"
#include "device/cpu/custom/nest.h"
#include "device/cpu/custom/spelling.h"

// --- Uses ---

static Use trimmed(const Nest *nest, Use use) {
    for (int axis = 0; axis < TILE_RANK; axis++) {
        if (tile_at(nest->kernel, use.value)->shape.extent[axis] == 1) {
            use.loops[axis] = NO_AXIS;
        }
    }
    return use;
}

Use nest_use(const Nest *nest, TileValue value) {
    return trimmed(nest, (Use){value, {0, 1, 2}});
}

Use nest_operand(const Nest *nest, Use use, int operand) {
    const TileInstruction *instruction = tile_at(nest->kernel, use.value);
    Use result = {instruction->operands[operand]};
    for (int axis = 0; axis < TILE_RANK; axis++) {
        int source = instruction->code == TILE_PERMUTE ? tile_source_axis(instruction, axis) : axis;
        result.loops[source] = use.loops[axis];
    }
    return trimmed(nest, result);
}

// The value's own axis that lies along the row, or NO_AXIS.
static int row_axis(const Nest *nest, Use use) {
    int axis = TILE_LAST_AXIS;
    while (axis > NO_AXIS && use.loops[axis] != nest->axis) {
        axis--;
    }
    return axis;
}

bool nest_varies(const Nest *nest, Use use) {
    return row_axis(nest, use) != NO_AXIS;
}

Run nest_run(const Nest *nest, Use use) {
    int axis = row_axis(nest, use);
    return axis == NO_AXIS ? (Run){RUN_UNLIMITED, 0, 1} : nest->plan->facts[use.value].along[axis];
}

static bool is_member(const Nest *nest, TileValue value) {
    const Placement *place = &nest->plan->places[value];
    return place->role == ROLE_MEMBER && place->step == nest->step;
}

bool nest_is_settled(const Nest *nest, Use use) {
    Sources sources = {0};
    loop_plan_find_sources(nest->plan, (Source){use.value}, &sources);
    const Int32Array *members = &nest->plan->steps.items[nest->step].members;
    const Placement *places = nest->plan->places;
    bool is_settled = true;
    for (int64_t index = 0; index < sources.count; index++) {
        TileValue source = sources.items[index].value;
        is_settled &= !is_member(nest, source);
        for (int64_t at = 0; places[source].role == ROLE_VIEW && at < members->count; at++) {
            is_settled &= places[members->items[at]].home != places[source].home;
        }
    }
    array_free(&sources);
    return is_settled;
}

// --- Slots ---

static const char *type_of(const Nest *nest, Use use) {
    return spell_type(tile_at(nest->kernel, use.value)->dtype);
}

const char *nest_cell(Nest *nest, Use use, Part part) {
    BlockView view = loop_plan_view(nest->plan, use.value);
    const char *cell =
        arena_format(&nest->arena, "SLOT(%s, %" PRId64 ")", type_of(nest, use), view.offset);
    for (int axis = 0; axis < TILE_RANK; axis++) {
        int loop = use.loops[axis];
        if (loop != NO_AXIS && (part != PART_ORIGIN || loop != nest->axis)) {
            cell =
                arena_format(&nest->arena, "%s + i%d * %" PRId64, cell, loop, view.strides[axis]);
        }
    }
    return cell;
}

static int64_t row_stride(const Nest *nest, Use use) {
    int axis = row_axis(nest, use);
    return axis == NO_AXIS ? 0 : loop_plan_view(nest->plan, use.value).strides[axis];
}

// A piece that is narrower than a vector reads past its end, for which the scratch has room.
static const char *read_slot(Nest *nest, Use use, Part part) {
    const char *cell = nest_cell(nest, use, part);
    if (part != PART_PIECE) {
        return arena_format(&nest->arena, "*(%s)", cell);
    }
    int64_t stride = row_stride(nest, use);
    if (stride == 1) {
        return arena_format(&nest->arena, "PIECE(%s, %s)", type_of(nest, use), cell);
    }
    return arena_format(&nest->arena, "READ_LANES(%s, %s, %d, lane * %" PRId64 ")",
                        type_of(nest, use), cell, nest->width, stride);
}

static const char *take(Nest *nest, Use use, Part part) {
    int axis = tile_at(nest->kernel, use.value)->axis;
    Use table = nest_operand(nest, use, 0);
    if (tile_is_scalar(nest->kernel, table.value)) {
        return nest_value(nest, table, part);
    }
    table.loops[axis] = NO_AXIS;
    const char *cell = nest_cell(nest, table, part);
    const char *offset = arena_format(&nest->arena, "(%s%s & %d) * %" PRId64,
                                      nest_value(nest, nest_operand(nest, use, 1), part),
                                      part == PART_PIECE ? "[lane]" : "",
                                      tile_at(nest->kernel, table.value)->shape.extent[axis] - 1,
                                      loop_plan_view(nest->plan, table.value).strides[axis]);
    if (part != PART_PIECE) {
        return arena_format(&nest->arena, "(%s)[%s]", cell, offset);
    }
    return arena_format(&nest->arena, "READ_LANES(%s, %s, %d, %s + lane * %" PRId64 ")",
                        type_of(nest, use), cell, nest->width, offset, row_stride(nest, table));
}

// --- Instructions ---

static const char *elementwise(Nest *nest, Use use, Part part) {
    const TileInstruction *instruction = tile_at(nest->kernel, use.value);
    if (is_rearrangement(instruction)) {
        return nest_value(nest, nest_operand(nest, use, 0), part);
    }
    if (instruction->code == TILE_POINTWISE && instruction->op == OP_SELECT &&
        part != PART_ORIGIN && nest_holds(nest, nest_operand(nest, use, 0))) {
        return nest_value(nest, nest_operand(nest, use, 1), part);
    }
    const char *operands[3] = {0};
    for (int index = 0; index < COUNT_OF(operands) && instruction->operands[index]; index++) {
        operands[index] = nest_value(nest, nest_operand(nest, use, index), part);
    }
    return spell_elementwise(&nest->arena, nest->kernel, use.value, operands, part == PART_PIECE);
}

const char *nest_compute(Nest *nest, Use use, Part part) {
    const TileInstruction *instruction = tile_at(nest->kernel, use.value);
    switch (instruction->code) {
    case TILE_CONSTANT:
        return spell_constant(&nest->arena, instruction);
    case TILE_ARGUMENT:
        return arena_format(&nest->arena, "arguments[%d].integer", instruction->parameter);
    case TILE_PROGRAM_ID:
        return instruction->axis == 0 ? "program" : "0";
    case TILE_RANGE: {
        int loop = use.loops[instruction->axis];
        return part == PART_ORIGIN && loop == nest->axis ? "0"
                                                         : arena_format(&nest->arena, "i%d", loop);
    }
    case TILE_VARIABLE:
    case TILE_READ:
    case TILE_SCAN:
        return nest_value(nest, nest_operand(nest, use, 0), part);
    case TILE_ASSIGN:
        return nest_value(nest, nest_operand(nest, use, 1), part);
    case TILE_DOT:
        return nest_value(nest, nest_operand(nest, use, 2), part);
    case TILE_TAKE:
        return take(nest, use, part);
    default:
        return tile_is_access(instruction->code) ? nest_access(nest, use, part)
                                                 : elementwise(nest, use, part);
    }
}

// --- Names ---

typedef struct {
    Use use;
    int32_t part;
} NameKey;

static const char *declare(Nest *nest, Use use, Part part, const char *expression) {
    static const char PREFIXES[] = {[PART_ORIGIN] = 'o', [PART_FIRST] = 'f', [PART_PIECE] = 'p'};
    const char *name =
        arena_format(&nest->arena, "%c%d_%" PRId64, PREFIXES[part], use.value, nest->names.count);
    lines_add(part == PART_ORIGIN ? &nest->row : &nest->piece, "%s%s %s = %s;", type_of(nest, use),
              part == PART_PIECE ? "v" : "", name, expression);
    map_put(part == PART_ORIGIN ? &nest->row_names : &nest->piece_names, &(NameKey){use, part},
            sizeof(NameKey), nest->names.count);
    array_push(&nest->names, name);
    return name;
}

static const char *spread(Nest *nest, Use use, int64_t step) {
    const char *first = nest_value(nest, use, PART_FIRST);
    if (step == 0) {
        return arena_format(&nest->arena, "splat_%sv(%s)", type_of(nest, use), first);
    }
    return arena_format(&nest->arena, "stride_%sv(%s, %" PRId64 ")", type_of(nest, use), first,
                        step);
}

static const char *advance(Nest *nest, Use use, int64_t step) {
    const char *origin = nest_value(nest, use, PART_ORIGIN);
    if (step == 0) {
        return origin;
    }
    return arena_format(&nest->arena, "add_%s(%s, i%d * %" PRId64 ")", type_of(nest, use), origin,
                        nest->axis, step);
}

static const char *derive(Nest *nest, Use use, Part part) {
    Run run = nest_run(nest, use);
    if (part == PART_PIECE && run.length >= nest->width) {
        return spread(nest, use, run.step);
    }
    if (part == PART_FIRST && run.length >= nest->extent && nest_is_settled(nest, use)) {
        return advance(nest, use, run.step);
    }
    if (is_member(nest, use.value)) {
        return arena_format(&nest->arena, "%s[0]", nest_value(nest, use, PART_PIECE));
    }
    return nest->plan->places[use.value].role == ROLE_INLINE ? nest_compute(nest, use, part)
                                                             : read_slot(nest, use, part);
}

const char *nest_value(Nest *nest, Use use, Part part) {
    bool is_flag = tile_at(nest->kernel, use.value)->dtype == DTYPE_BOOL;
    if (use.value == 0 || (is_flag && part != PART_ORIGIN && nest_holds(nest, use))) {
        return part == PART_PIECE ? "splat_flagv(YES)" : "YES";
    }
    if (part != PART_PIECE && tile_is_scalar(nest->kernel, use.value)) {
        return arena_format(&nest->arena, "v%d", use.value);
    }
    if (part == PART_FIRST && !nest_varies(nest, use)) {
        part = PART_ORIGIN;
    }
    // A variable may change between two reads, which have names of their own.
    bool is_variable = tile_at(nest->kernel, use.value)->code == TILE_VARIABLE;
    if (is_variable && !tile_is_scalar(nest->kernel, use.value)) {
        return read_slot(nest, use, part);
    }
    int64_t index = map_get(part == PART_ORIGIN ? &nest->row_names : &nest->piece_names,
                            &(NameKey){use, part}, sizeof(NameKey), -1);
    return index >= 0 ? nest->names.items[index]
                      : declare(nest, use, part, derive(nest, use, part));
}

void nest_define(Nest *nest, TileValue member) {
    Use use = nest_use(nest, member);
    Part part = nest_run(nest, use).length >= nest->width ? PART_FIRST : PART_PIECE;
    declare(nest, use, part, nest_compute(nest, use, part));
}
