// A nest's accesses to the user's memory, and the bounds in their masks.
#include <inttypes.h>
#include <string.h>

#include "device/cpu/custom/nest.h"
#include "device/cpu/custom/spelling.h"

enum {
    // In shorter rows, a loop that is split only for a selection costs more than it saves.
    FEWEST_PIECES_TO_SPLIT = 16,
};

// --- Bounds ---

static bool is_inline(const Nest *nest, Use use) {
    return nest->plan->places[use.value].role == ROLE_INLINE;
}

static Use without_rearrangements(const Nest *nest, Use use) {
    while (is_inline(nest, use) && is_rearrangement(tile_at(nest->kernel, use.value))) {
        use = nest_operand(nest, use, 0);
    }
    return use;
}

static bool is_conjunction(const Nest *nest, Use use) {
    const TileInstruction *instruction = tile_at(nest->kernel, use.value);
    return is_inline(nest, use) && instruction->code == TILE_POINTWISE && instruction->op == OP_AND;
}

static bool is_bound(const Nest *nest, Use use) {
    for (int64_t index = 0; index < nest->bounds.count; index++) {
        if (memcmp(&nest->bounds.items[index], &use, sizeof use) == 0) {
            return true;
        }
    }
    return false;
}

bool nest_holds(const Nest *nest, Use condition) {
    if (condition.value == 0 || !nest->is_inside) {
        return condition.value == 0;
    }
    condition = without_rearrangements(nest, condition);
    if (is_conjunction(nest, condition)) {
        return nest_holds(nest, nest_operand(nest, condition, 0)) &&
               nest_holds(nest, nest_operand(nest, condition, 1));
    }
    return is_bound(nest, condition);
}

static bool has_row_step(const Nest *nest, Use use, int64_t step) {
    return run_length_with(nest_run(nest, use), step) >= nest->extent;
}

const char *nest_count_true(Nest *nest, Use bound) {
    const char *first = nest_value(nest, nest_operand(nest, bound, 0), PART_ORIGIN);
    const char *limit = nest_value(nest, nest_operand(nest, bound, 1), PART_ORIGIN);
    bool or_equal = tile_at(nest->kernel, bound.value)->code == TILE_FUNCTION;
    return arena_format(&nest->arena, "count_below(%s, %s, %d, %d)", first, limit, or_equal,
                        nest->extent);
}

// For how many of a row's first elements a condition is sure to hold; NULL if that is not known.
static const char *count_inside(Nest *nest, Use condition) {
    const TileInstruction *instruction = tile_at(nest->kernel, condition.value);
    if (!nest_is_settled(nest, condition)) {
        return NULL;
    }
    bool stays_true = has_row_step(nest, condition, 0);
    if (!stays_true && is_ordering(instruction) && is_inline(nest, condition)) {
        Use left = nest_operand(nest, condition, 0);
        Use right = nest_operand(nest, condition, 1);
        if (has_row_step(nest, left, 1) && has_row_step(nest, right, 0)) {
            return nest_count_true(nest, condition);
        }
        stays_true = has_row_step(nest, left, 0) && has_row_step(nest, right, 1);
    }
    return stays_true ? arena_format(&nest->arena, "%s & %d",
                                     nest_value(nest, condition, PART_ORIGIN), nest->extent)
                      : NULL;
}

static void add_bounds(Nest *nest, Use condition, const char **count) {
    condition = without_rearrangements(nest, condition);
    if (is_conjunction(nest, condition)) {
        add_bounds(nest, nest_operand(nest, condition, 0), count);
        add_bounds(nest, nest_operand(nest, condition, 1), count);
        return;
    }
    if (condition.value == 0 || is_bound(nest, condition)) {
        return;
    }
    const char *own = count_inside(nest, condition);
    if (own != NULL) {
        array_push(&nest->bounds, condition);
        *count = *count ? arena_format(&nest->arena, "minimum_i64(%s, %s)", *count, own) : own;
    }
}

const char *nest_find_bounds(Nest *nest) {
    const Step *step = &nest->plan->steps.items[nest->step];
    const Int32Array *members = &step->members;
    const char *count = NULL;
    for (int64_t index = 0; index < members->count; index++) {
        Use member = nest_use(nest, members->items[index]);
        const TileInstruction *instruction = tile_at(nest->kernel, member.value);
        if (instruction->code == TILE_LOAD_AT || instruction->code == TILE_STORE_AT) {
            add_bounds(nest, nest_operand(nest, member, 1), &count);
        } else if (instruction->code == TILE_POINTWISE && instruction->op == OP_SELECT &&
                   nest->extent >= FEWEST_PIECES_TO_SPLIT * nest->width) {
            add_bounds(nest, nest_operand(nest, member, 0), &count);
        }
    }
    if (count != NULL) {
        add_bounds(nest, nest_use(nest, step->bound), &count);
    }
    return count ? arena_format(&nest->arena, "(%s) & -%d", count, nest->width) : NULL;
}

// --- Accesses ---

// Addresses as base + scale × indices, where only the i32 indices change along the row.
typedef struct {
    const char *base;
    int64_t scale;
    Use indices;
} Indexing;

// Adds `scale` times a term. Returns false if the sum has no such form.
static bool add_term(Nest *nest, Indexing *sum, Use term, int64_t scale) {
    term = without_rearrangements(nest, term);
    if (!nest_varies(nest, term)) {
        sum->base = arena_format(&nest->arena, "add_i64(%s, multiply_i64(%s, %" PRId64 "))",
                                 sum->base, nest_value(nest, term, PART_ORIGIN), scale);
        return true;
    }
    const TileInstruction *instruction = tile_at(nest->kernel, term.value);
    if (!is_inline(nest, term) || instruction->code != TILE_POINTWISE) {
        return false;
    }
    Use first = nest_operand(nest, term, 0);
    const RunFacts *factor = &nest->plan->facts[instruction->operands[1]];
    if (instruction->op == OP_ADD) {
        return add_term(nest, sum, first, scale) &&
               add_term(nest, sum, nest_operand(nest, term, 1), scale);
    }
    if (instruction->op == OP_MULTIPLY && factor->is_known && scale == 1) {
        return add_term(nest, sum, first, factor->constant);
    }
    if (instruction->op != OP_CAST || sum->indices.value != 0) {
        return false;
    }
    sum->scale = scale;
    sum->indices = first;
    return tile_at(nest->kernel, first.value)->dtype == DTYPE_I32;
}

static const char *atomic(Nest *nest, Use access, Part part) {
    const TileInstruction *instruction = tile_at(nest->kernel, access.value);
    const char *operands[4];
    for (int index = 0; index < 4; index++) {
        int operand = index == 3 && instruction->operands[index] == 0 ? 2 : index;
        operands[index] = nest_value(nest, nest_operand(nest, access, operand), part);
    }
    return arena_format(&nest->arena, "ATOMIC(%d, %d, %d, %s, %s, %s, %s)", instruction->function,
                        (int)instruction->integer, part == PART_PIECE ? nest->width : 1,
                        operands[0], operands[1], operands[2], operands[3]);
}

// One of the ways that prelude_accesses.h has.
typedef struct {
    const char *name;
    const char *addresses;
    Part mask;
} Way;

static Way scattered_way(Nest *nest, Use addresses) {
    Indexing sum = {"0"};
    if (!add_term(nest, &sum, addresses, 1) || sum.indices.value == 0) {
        return (Way){"each", nest_value(nest, addresses, PART_PIECE), PART_PIECE};
    }
    const char *indices = nest_value(nest, sum.indices, PART_PIECE);
    return (Way){"indexed",
                 arena_format(&nest->arena, "%s, %" PRId64 ", %s", sum.base, sum.scale, indices),
                 PART_PIECE};
}

static Way choose_way(Nest *nest, Use access, Part part) {
    int64_t size = dtype_size((DType)tile_at(nest->kernel, access.value)->integer);
    Use addresses = nest_operand(nest, access, 0);
    Use mask = nest_operand(nest, access, 1);
    if (part != PART_PIECE) {
        return (Way){"one", nest_value(nest, addresses, part), part};
    }
    if (run_length_with(nest_run(nest, addresses), size) < nest->width) {
        return scattered_way(nest, addresses);
    }
    const char *first = nest_value(nest, addresses, PART_FIRST);
    bool is_uniform = nest_holds(nest, mask) || nest_run(nest, mask).length >= nest->width;
    return is_uniform && nest->width == nest->plan->lanes ? (Way){"all", first, PART_FIRST}
                                                          : (Way){"some", first, PART_PIECE};
}

const char *nest_access(Nest *nest, Use access, Part part) {
    const TileInstruction *instruction = tile_at(nest->kernel, access.value);
    if (instruction->code == TILE_ATOMIC) {
        return atomic(nest, access, part);
    }
    Way way = choose_way(nest, access, part);
    const char *mask = nest_value(nest, nest_operand(nest, access, 1), way.mask);
    if (way.mask == PART_PIECE && nest->width < nest->plan->lanes) {
        mask = arena_format(&nest->arena, "%s & FIRST_LANES(%d)", mask, nest->width);
    }
    const char *type = spell_memory_type((DType)instruction->integer);
    if (instruction->code == TILE_LOAD_AT) {
        return arena_format(&nest->arena, "load_%s_%s(%s, %s)", way.name, type, way.addresses,
                            mask);
    }
    return arena_format(&nest->arena, "store_%s_%s(%s, %s, %s)", way.name, type, way.addresses,
                        mask, nest_value(nest, nest_operand(nest, access, 2), part));
}
