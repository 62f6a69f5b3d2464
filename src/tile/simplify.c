#include "tile/simplify.h"

#include "base/memory.h"
#include "tile/builder.h"
#include "tile/custom.h"

// --- What is needed ---

static bool has_effect(TileCode code) {
    return code == TILE_STORE_AT || code == TILE_ATOMIC || code == TILE_BARRIER ||
           code == TILE_RETURN || code == TILE_LOOP || code == TILE_BREAK;
}

static bool mark(bool *is_needed, TileValue value) {
    bool is_new = !is_needed[value];
    is_needed[value] = true;
    return is_new;
}

static bool *find_needed(const TileKernel *kernel) {
    bool *is_needed = NEW_ARRAY(bool, kernel->instructions.count);
    is_needed[0] = true;
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (TileValue value = (TileValue)kernel->instructions.count - 1; value > 0; value--) {
            const TileInstruction *instruction = tile_at(kernel, value);
            bool is_read = instruction->code == TILE_ASSIGN && is_needed[instruction->operands[0]];
            is_needed[value] |= has_effect(instruction->code) || is_read;
            if (!is_needed[value]) {
                continue;
            }
            const TileRegion *region = &kernel->regions.items[instruction->region];
            if (tile_has_body(instruction->code)) {
                region = &kernel->regions.items[region->parent];
            }
            has_grown |= mark(is_needed, region->owner);
            for (int operand = 0; operand < COUNT_OF(instruction->operands); operand++) {
                has_grown |= mark(is_needed, instruction->operands[operand]);
            }
        }
    }
    return is_needed;
}

// --- Blocks that only move ---

// The block operand of an integer block plus a scalar, or -1.
static int shifted_operand(const TileKernel *kernel, const TileInstruction *sum) {
    if (sum->code != TILE_POINTWISE || dtype_is_float(sum->dtype) ||
        tile_shape_size(sum->shape) == 1) {
        return -1;
    }
    if ((sum->op == OP_ADD || sum->op == OP_SUBTRACT) && tile_is_scalar(kernel, sum->operands[1])) {
        return 0;
    }
    return sum->op == OP_ADD && tile_is_scalar(kernel, sum->operands[0]) ? 1 : -1;
}

// `is_whole` has the variables that cannot be split.
static TileValue base_of(const TileKernel *kernel, TileValue value, const TileValue *bases,
                         const bool *is_whole) {
    const TileInstruction *instruction = tile_at(kernel, value);
    TileValue first = instruction->operands[0];
    int shifted = shifted_operand(kernel, instruction);
    if (shifted >= 0) {
        return bases[instruction->operands[shifted]];
    }
    bool is_split = (instruction->code == TILE_VARIABLE && !is_whole[value]) ||
                    (instruction->code == TILE_READ && !is_whole[first]);
    return is_split ? bases[first] : value;
}

static bool may_split(const TileKernel *kernel, const TileInstruction *variable) {
    int64_t size = tile_shape_size(variable->shape);
    return (variable->dtype == DTYPE_I32 || variable->dtype == DTYPE_I64) && size > 1 &&
           tile_shape_size(tile_at(kernel, variable->operands[0])->shape) == size;
}

// By value: the block from which it differs by a scalar, which may be itself.
static TileValue *find_bases(const TileKernel *kernel) {
    TileValue *bases = NEW_ARRAY(TileValue, kernel->instructions.count);
    bool *is_whole = NEW_ARRAY(bool, kernel->instructions.count);
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (TileValue value = 1; value < kernel->instructions.count; value++) {
            const TileInstruction *instruction = tile_at(kernel, value);
            const TileValue *operands = instruction->operands;
            is_whole[value] |=
                instruction->code == TILE_VARIABLE && !may_split(kernel, instruction);
            bases[value] = base_of(kernel, value, bases, is_whole);
            if (instruction->code == TILE_ASSIGN && bases[operands[0]] != bases[operands[1]]) {
                has_grown |= mark(is_whole, operands[0]);
            }
        }
    }
    free(is_whole);
    return bases;
}

// --- The copy ---

typedef struct {
    const TileKernel *old;
    TileKernel kernel;
    bool simplifies;
    bool *is_needed;
    int32_t *uses;
    TileValue *bases;
    TileValue *copies;
    TileValue *shifts; // from its base, where it has another; of a variable, the scalar variable
} Copier;

static TileValue shift_of(Copier *copier, TileValue value) {
    TileValue shift = copier->shifts[value];
    return shift ? shift : tile_integer(&copier->kernel, tile_at(copier->old, value)->dtype, 0);
}

// Returns whether the instruction works on a split variable, and so has been copied.
static bool copy_split(Copier *copier, TileValue value) {
    const TileInstruction *instruction = tile_at(copier->old, value);
    const TileValue *operands = instruction->operands;
    TileKernel *kernel = &copier->kernel;
    TileValue variable = instruction->code == TILE_VARIABLE ? value : operands[0];
    if (tile_at(copier->old, variable)->code != TILE_VARIABLE ||
        copier->bases[variable] == variable) {
        return false;
    }
    if (instruction->code == TILE_VARIABLE) {
        copier->shifts[value] = tile_variable(kernel, shift_of(copier, operands[0]), TILE_SCALAR);
    } else if (instruction->code == TILE_ASSIGN) {
        tile_assign(kernel, copier->shifts[variable], shift_of(copier, operands[1]));
    } else {
        copier->shifts[value] = tile_read(kernel, copier->shifts[variable]);
        copier->copies[value] = tile_binary(kernel, OP_ADD, copier->copies[copier->bases[value]],
                                            copier->shifts[value]);
    }
    return true;
}

static void note_shift(Copier *copier, TileValue value) {
    const TileInstruction *sum = tile_at(copier->old, value);
    int shifted = shifted_operand(copier->old, sum);
    if (shifted >= 0) {
        copier->shifts[value] =
            tile_binary(&copier->kernel, sum->op, shift_of(copier, sum->operands[shifted]),
                        copier->copies[sum->operands[1 - shifted]]);
    }
}

static bool is_zero(const TileKernel *kernel, TileValue value) {
    const TileInstruction *instruction = tile_at(kernel, value);
    if (instruction->code == TILE_POINTWISE && instruction->op == OP_COPY) {
        return is_zero(kernel, instruction->operands[0]);
    }
    return instruction->code == TILE_CONSTANT && instruction->real == 0;
}

// `sum` is in the new kernel's values, and becomes a dot if it can.
static void fold_into_dot(const Copier *copier, TileValue value, TileInstruction *sum) {
    for (int side = 0; side < 2 && sum->code == TILE_POINTWISE && sum->op == OP_ADD; side++) {
        TileInstruction dot = *tile_at(&copier->kernel, sum->operands[side]);
        TileValue old = tile_at(copier->old, value)->operands[side];
        if (dot.code == TILE_DOT && copier->uses[old] == 1 &&
            tile_at(copier->old, old)->region == tile_at(copier->old, value)->region &&
            tile_shape_size(dot.shape) == tile_shape_size(sum->shape) &&
            is_zero(&copier->kernel, dot.operands[2])) {
            dot.operands[2] = sum->operands[1 - side];
            *sum = dot;
        }
    }
}

static void copy_pure(Copier *copier, TileValue value, TileInstruction copy) {
    if (copier->simplifies) {
        fold_into_dot(copier, value, &copy);
        note_shift(copier, value);
    }
    copier->copies[value] = tile_add_pure(&copier->kernel, copy);
}

static void copy_region(Copier *copier, int32_t region) {
    const Int32Array *values = &copier->old->regions.items[region].instructions;
    for (int64_t index = 0; index < values->count; index++) {
        TileValue value = values->items[index];
        if (!copier->is_needed[value] || (copier->simplifies && copy_split(copier, value))) {
            continue;
        }
        TileInstruction copy = *tile_at(copier->old, value);
        for (int operand = 0; operand < COUNT_OF(copy.operands); operand++) {
            copy.operands[operand] = copier->copies[copy.operands[operand]];
        }
        if (tile_has_body(copy.code)) {
            copier->copies[value] = tile_open(&copier->kernel, copy);
            copy_region(copier, copy.region);
            tile_end(&copier->kernel);
        } else if (tile_is_pure(copy.code)) {
            copy_pure(copier, value, copy);
        } else {
            copier->copies[value] = tile_add_pinned(&copier->kernel, copy);
        }
    }
}

// Copies what is needed. Simplifying on the way leaves more values unused.
static TileKernel copy_kernel(const TileKernel *old, bool simplifies) {
    int64_t count = old->instructions.count;
    Copier copier = {
        .old = old,
        .simplifies = simplifies,
        .kernel = tile_custom_create(),
        .is_needed = find_needed(old),
        .uses = tile_count_uses(old),
        .bases = find_bases(old),
        .copies = NEW_ARRAY(TileValue, count),
        .shifts = NEW_ARRAY(TileValue, count),
    };
    for (int64_t index = 0; index < old->parameters.count; index++) {
        tile_parameter(&copier.kernel, old->parameters.items[index]);
    }
    copy_region(&copier, 0);
    free(copier.is_needed);
    free(copier.uses);
    free(copier.bases);
    free(copier.copies);
    free(copier.shifts);
    return copier.kernel;
}

TileKernel tile_simplify(const TileKernel *kernel) {
    TileKernel needed = copy_kernel(kernel, false);
    TileKernel simplified = copy_kernel(&needed, true);
    TileKernel result = copy_kernel(&simplified, false);
    tile_kernel_free(&needed);
    tile_kernel_free(&simplified);
    return result;
}
