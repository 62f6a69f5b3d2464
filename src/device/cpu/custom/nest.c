#include "device/cpu/custom/nest.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/integer.h"
#include "device/cpu/custom/spelling.h"

enum {
    ACCUMULATORS = 4, // of a reduction along a long row, to hide the latency of its operation
    FEWEST_PIECES_FOR_ACCUMULATORS = 16,
};

void lines_add(Lines *lines, const char *format, ...) {
    lines->depth -= format[0] == '}';
    va_list arguments;
    va_start(arguments, format);
    buffer_format_line(lines->buffer, lines->depth, format, arguments);
    va_end(arguments);
    lines->depth += format[strlen(format) - 1] == '{';
}

static void nest_free(Nest *nest) {
    arena_free(&nest->arena);
    array_free(&nest->names);
    array_free(&nest->bounds);
    map_free(&nest->row_names);
    map_free(&nest->piece_names);
}

static const char *type_of(const Nest *nest, TileValue value) {
    return spell_type(tile_at(nest->kernel, value)->dtype);
}

// --- Scalars ---

static void write_scalar(Nest *nest, TileValue value) {
    const Placement *place = &nest->plan->places[value];
    TileCode code = tile_at(nest->kernel, value)->code;
    Use use = nest_use(nest, value);
    const char *expression = nest_compute(nest, use, PART_ORIGIN);
    if (code == TILE_STORE_AT) {
        lines_add(&nest->row, "%s;", expression);
    } else if (code == TILE_ASSIGN) {
        lines_add(&nest->row, "v%d = %s;", place->home, expression);
    } else {
        lines_add(&nest->row, "%s v%d = %s;", type_of(nest, value), value, expression);
    }
    if (place->is_stored) {
        lines_add(&nest->row, "*%s = v%d;", nest_cell(nest, use, PART_ORIGIN), value);
    }
}

void nest_write_scalars(const LoopPlan *plan, int32_t step, Lines *lines) {
    const Int32Array *scalars = &plan->steps.items[step].scalars;
    Nest nest = {plan, plan->kernel, step, .extent = 1, .width = 1, .row = *lines};
    for (int64_t index = 0; index < scalars->count; index++) {
        write_scalar(&nest, scalars->items[index]);
    }
    nest_free(&nest);
}

// --- Pieces ---

static void write_piece(Nest *nest, TileValue value, const char *piece) {
    const char *cell = nest_cell(nest, nest_use(nest, value), PART_PIECE);
    if (nest->width < nest->plan->lanes) {
        lines_add(&nest->piece, "WRITE_LANES(%s, %d, %s);", cell, nest->width, piece);
    } else {
        lines_add(&nest->piece, "PIECE(%s, %s) = %s;", type_of(nest, value), cell, piece);
    }
}

static bool reduces_rows(const Nest *nest, TileValue member) {
    const TileInstruction *instruction = tile_at(nest->kernel, member);
    return instruction->code == TILE_REDUCE && instruction->axis == nest->axis;
}

static bool sums_tail(const Nest *nest, TileValue reduction) {
    return nest->plan->steps.items[nest->step].bound != 0 &&
           tile_at(nest->kernel, reduction)->op == OP_ADD;
}

static int accumulator_count(const Nest *nest) {
    return nest->extent >= FEWEST_PIECES_FOR_ACCUMULATORS * nest->width ? ACCUMULATORS : 1;
}

static const char *combination(Nest *nest, TileValue reduction) {
    return arena_format(&nest->arena, "%s_%sv",
                        spell_combination(tile_at(nest->kernel, reduction)->op),
                        type_of(nest, reduction));
}

static const char *identity(Nest *nest, TileValue reduction) {
    const TileInstruction *instruction = tile_at(nest->kernel, reduction);
    return arena_format(&nest->arena, "splat_%sv(%s)", type_of(nest, reduction),
                        spell_identity(instruction->op, instruction->dtype));
}

// The accumulators take turns by changing places, which spares the compiler an unrolled loop.
static void accumulate_along_row(Nest *nest, TileValue reduction, const char *piece) {
    const char *type = type_of(nest, reduction);
    if (nest->width < nest->plan->lanes) {
        piece = arena_format(&nest->arena, "select_%sv(FIRST_LANES(%d), %s, %s)", type, nest->width,
                             piece, identity(nest, reduction));
    }
    lines_add(&nest->piece, "%sv r%d = %s(r%d_0, %s);", type, reduction,
              combination(nest, reduction), reduction, piece);
    if (sums_tail(nest, reduction)) {
        lines_add(&nest->piece, "t%d = %s;", reduction, piece);
    }
    int last = accumulator_count(nest) - 1;
    for (int index = 0; index < last; index++) {
        lines_add(&nest->piece, "r%d_%d = r%d_%d;", reduction, index, reduction, index + 1);
    }
    lines_add(&nest->piece, "r%d_%d = r%d;", reduction, last, reduction);
}

static void accumulate(Nest *nest, TileValue reduction) {
    const TileInstruction *instruction = tile_at(nest->kernel, reduction);
    const char *piece = nest_value(nest, nest_use(nest, instruction->operands[0]), PART_PIECE);
    if (reduces_rows(nest, reduction)) {
        accumulate_along_row(nest, reduction, piece);
        return;
    }
    write_piece(nest, reduction,
                arena_format(&nest->arena, "i%d == 0 ? %s : %s(PIECE(%s, %s), %s)",
                             instruction->axis, piece, combination(nest, reduction),
                             type_of(nest, reduction),
                             nest_cell(nest, nest_use(nest, reduction), PART_PIECE), piece));
}

static bool sums_in_place(const LoopPlan *plan, TileValue member) {
    const TileInstruction *dot = tile_at(plan->kernel, member);
    return dot->code == TILE_DOT && tile_at(plan->kernel, dot->operands[2])->code == TILE_READ &&
           plan->places[dot->operands[2]].home == plan->places[member].home;
}

static void write_member(Nest *nest, TileValue member) {
    Use use = nest_use(nest, member);
    switch (tile_at(nest->kernel, member)->code) {
    case TILE_REDUCE:
        accumulate(nest, member);
        break;
    case TILE_STORE_AT:
        lines_add(&nest->piece, "%s;", nest_compute(nest, use, PART_PIECE));
        break;
    case TILE_VARIABLE:
    case TILE_ASSIGN:
    case TILE_SCAN: // these two start from a copy of their operand
    case TILE_DOT:
        if (!sums_in_place(nest->plan, member)) {
            write_piece(nest, member, nest_compute(nest, use, PART_PIECE));
        }
        break;
    default:
        nest_define(nest, member);
        if (nest->plan->places[member].is_stored) {
            write_piece(nest, member, nest_value(nest, use, PART_PIECE));
        }
    }
}

// Goes on from where the loop before it stopped.
static void write_loop(Nest *nest, const Step *step, const char *end) {
    map_free(&nest->piece_names);
    nest->piece_names = (Map){0};
    lines_add(&nest->piece, "for (; i%d < %s; i%d += %d) {", nest->axis, end, nest->axis,
              nest->width);
    if (nest->is_inside || nest->bounds.count == 0) {
        nest_prefetch(nest);
    }
    for (int64_t index = 0; index < step->members.count; index++) {
        write_member(nest, step->members.items[index]);
    }
    lines_add(&nest->piece, "}");
}

// --- Rows ---

static void begin_reduction(Nest *nest, TileValue reduction) {
    for (int index = 0; index < accumulator_count(nest); index++) {
        lines_add(&nest->row, "%sv r%d_%d = %s;", type_of(nest, reduction), reduction, index,
                  identity(nest, reduction));
    }
    if (sums_tail(nest, reduction)) {
        lines_add(&nest->row, "%sv t%d = {0};", type_of(nest, reduction), reduction);
    }
}

static void end_reduction(Nest *nest, TileValue reduction) {
    const char *combine = combination(nest, reduction);
    for (int half = accumulator_count(nest) / 2; half > 0; half /= 2) {
        for (int index = 0; index < half; index++) {
            lines_add(&nest->piece, "r%d_%d = %s(r%d_%d, r%d_%d);", reduction, index, combine,
                      reduction, index, reduction, index + half);
        }
    }
    lines_add(&nest->piece, "*(%s) = FOLD(%s, %s, r%d_0);",
              nest_cell(nest, nest_use(nest, reduction), PART_ORIGIN), type_of(nest, reduction),
              combine, reduction);
}

static void for_row_reductions(Nest *nest, const Step *step, void (*write)(Nest *, TileValue)) {
    for (int64_t index = 0; index < step->members.count; index++) {
        if (reduces_rows(nest, step->members.items[index])) {
            write(nest, step->members.items[index]);
        }
    }
}

// The last piece stands for all of the others up to the row's end.
static void write_tail(Nest *nest, const Step *step) {
    lines_add(&nest->piece, "if (end < %d) {", nest->extent);
    for (int64_t index = 0; index < step->members.count; index++) {
        TileValue member = step->members.items[index];
        const char *type = type_of(nest, member);
        if (!reduces_rows(nest, member) && nest->plan->places[member].has_tail_read) {
            lines_add(&nest->piece, "REPEAT_LAST(%s, %s, end, %d);", type,
                      nest_cell(nest, nest_use(nest, member), PART_ORIGIN), nest->extent);
        } else if (reduces_rows(nest, member) && sums_tail(nest, member)) {
            lines_add(&nest->piece,
                      "r%d_0 = add_%sv(r%d_0, multiply_%sv(t%d, splat_%sv((%d - end) / LANES)));",
                      member, type, member, type, member, type, nest->extent);
        }
    }
    lines_add(&nest->piece, "}");
}

// The loops are written aside, as they add to what comes before them.
static void write_row(Nest *nest, const Step *step) {
    Buffer loops = {0};
    nest->piece = (Lines){&loops, nest->row.depth};
    for_row_reductions(nest, step, begin_reduction);
    lines_add(&nest->piece, "i64 i%d = 0;", nest->axis);
    nest_follow_trails(nest);
    const char *inside = nest_find_bounds(nest);
    if (inside != NULL) {
        lines_add(&nest->row, "i64 inside = %s;", inside);
        nest->is_inside = true;
        write_loop(nest, step, "inside");
        nest->is_inside = false;
    }
    if (step->bound != 0) {
        lines_add(&nest->row, "i64 end = minimum_i64((%s + 2 * LANES - 1) & -LANES, %d);",
                  nest_count_true(nest, nest_use(nest, step->bound)), nest->extent);
        write_loop(nest, step, "end");
        write_tail(nest, step);
    } else {
        write_loop(nest, step, arena_format(&nest->arena, "%d", nest->extent));
    }
    for_row_reductions(nest, step, end_reduction);
    buffer_append(nest->row.buffer, loops.bytes, loops.size);
    buffer_free(&loops);
}

static void write_rows(Nest *nest, const Step *step) {
    int depth = nest->row.depth;
    for (int axis = 0; axis < TILE_RANK; axis++) {
        if (axis != nest->axis && step->shape.extent[axis] > 1) {
            lines_add(&nest->row, "for (i64 i%d = 0; i%d < %d; i%d++) {", axis, axis,
                      step->shape.extent[axis], axis);
        }
    }
    if (nest->row.depth == depth) {
        lines_add(&nest->row, "{");
    }
    write_row(nest, step);
    while (nest->row.depth > depth) {
        lines_add(&nest->row, "}");
    }
}

// --- After the loops ---

static void write_scan(Nest *nest, TileValue scan) {
    const TileInstruction *instruction = tile_at(nest->kernel, scan);
    BlockView view = loop_plan_view(nest->plan, scan);
    const char *type = type_of(nest, scan);
    int64_t length = instruction->shape.extent[instruction->axis];
    int64_t inner = view.strides[instruction->axis];
    lines_add(&nest->row,
              "SCAN(%s, %s_%s, SLOT(%s, %" PRId64 "), %" PRId64 ", %" PRId64 ", %" PRId64 ", %d)",
              type, spell_combination(instruction->op), type, type, view.offset,
              tile_shape_size(instruction->shape) / length / inner, length, inner,
              instruction->integer != 0);
}

static const char *factor(Nest *nest, TileValue value) {
    BlockView view = loop_plan_view(nest->plan, value);
    return arena_format(&nest->arena,
                        "{scratch + %" PRId64 ", {%" PRId64 ", %" PRId64 ", %" PRId64 "}}",
                        view.offset, view.strides[0], view.strides[1], view.strides[2]);
}

static void write_dot(Nest *nest, TileValue dot) {
    const TileInstruction *instruction = tile_at(nest->kernel, dot);
    const int32_t *left = tile_at(nest->kernel, instruction->operands[0])->shape.extent;
    lines_add(&nest->row,
              "host->dot(host->engine, &(DotCall){scratch + %" PRId64
              ", %s, %s, %d, %d, %d, %d, %d, %d, scratch + %" PRId64 ", %s});",
              loop_plan_view(nest->plan, dot).offset, factor(nest, instruction->operands[0]),
              factor(nest, instruction->operands[1]), left[0], left[1], left[2],
              instruction->shape.extent[TILE_LAST_AXIS], instruction->dtype, instruction->function,
              nest->plan->slot_bytes, nest_list_streams(nest, dot));
}

static void finish_member(Nest *nest, TileValue member) {
    TileCode code = tile_at(nest->kernel, member)->code;
    if (code == TILE_SCAN) {
        write_scan(nest, member);
    } else if (code == TILE_DOT) {
        write_dot(nest, member);
    }
    if (tile_is_scalar(nest->kernel, member)) {
        lines_add(&nest->row, "%s v%d = *%s;", type_of(nest, member), member,
                  nest_cell(nest, nest_use(nest, member), PART_ORIGIN));
    }
}

void nest_write(const LoopPlan *plan, int32_t index, Lines *lines) {
    const Step *step = &plan->steps.items[index];
    int32_t extent = step->shape.extent[step->axis];
    Nest nest = {
        .plan = plan,
        .kernel = plan->kernel,
        .step = index,
        .axis = step->axis,
        .extent = extent,
        .width = (int32_t)min64(extent, plan->lanes),
        .row = *lines,
    };
    if (step->members.count > 1 || !sums_in_place(plan, step->members.items[0])) {
        write_rows(&nest, step);
    }
    for (int64_t member = 0; member < step->members.count; member++) {
        finish_member(&nest, step->members.items[member]);
    }
    nest_free(&nest);
}
