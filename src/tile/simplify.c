#include "tile/simplify.h"

#include "base/memory.h"
#include "tile/copy.h"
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
    TileCopy copy;
    int32_t *uses;
    TileValue *bases;
    TileValue *shifts; // from its base, where it has another; of a variable, the scalar variable
} Simplifier;

static TileValue shift_of(Simplifier *simplifier, TileValue value) {
    TileCopy *copy = &simplifier->copy;
    TileValue shift = simplifier->shifts[value];
    return shift ? shift : tile_integer(&copy->kernel, tile_at(copy->old, value)->dtype, 0);
}

// Of an instruction that declares, assigns or reads a split variable.
static TileValue copy_split(Simplifier *simplifier, TileValue value, TileValue variable) {
    const TileInstruction *instruction = tile_at(simplifier->copy.old, value);
    TileKernel *kernel = &simplifier->copy.kernel;
    TileValue *shifts = simplifier->shifts;
    switch (instruction->code) {
    case TILE_VARIABLE:
        shifts[value] =
            tile_variable(kernel, shift_of(simplifier, instruction->operands[0]), TILE_SCALAR);
        return 0;
    case TILE_ASSIGN:
        tile_assign(kernel, shifts[variable], shift_of(simplifier, instruction->operands[1]));
        return 0;
    default:
        shifts[value] = tile_read(kernel, shifts[variable]);
        return tile_binary(kernel, OP_ADD, simplifier->copy.copies[simplifier->bases[value]],
                           shifts[value]);
    }
}

static void note_shift(Simplifier *simplifier, TileValue value) {
    TileCopy *copy = &simplifier->copy;
    const TileInstruction *sum = tile_at(copy->old, value);
    int shifted = shifted_operand(copy->old, sum);
    if (shifted >= 0) {
        simplifier->shifts[value] =
            tile_binary(&copy->kernel, sum->op, shift_of(simplifier, sum->operands[shifted]),
                        copy->copies[sum->operands[1 - shifted]]);
    }
}

// `sum` is in the new kernel's values, and becomes a dot if it can.
static void fold_into_dot(const Simplifier *simplifier, TileValue value, TileInstruction *sum) {
    const TileCopy *copy = &simplifier->copy;
    for (int side = 0; side < 2 && sum->code == TILE_POINTWISE && sum->op == OP_ADD; side++) {
        TileInstruction dot = *tile_at(&copy->kernel, sum->operands[side]);
        TileValue old = tile_at(copy->old, value)->operands[side];
        if (dot.code == TILE_DOT && simplifier->uses[old] == 1 &&
            tile_at(copy->old, old)->region == tile_at(copy->old, value)->region &&
            tile_shape_size(dot.shape) == tile_shape_size(sum->shape) &&
            tile_is_zero(&copy->kernel, dot.operands[2])) {
            dot.operands[2] = sum->operands[1 - side];
            *sum = dot;
        }
    }
}

static TileValue simplify_one(void *context, TileValue value, TileInstruction renamed) {
    Simplifier *simplifier = context;
    const TileKernel *old = simplifier->copy.old;
    TileValue variable = renamed.code == TILE_VARIABLE ? value : tile_at(old, value)->operands[0];
    if (tile_at(old, variable)->code == TILE_VARIABLE && simplifier->bases[variable] != variable) {
        return copy_split(simplifier, value, variable);
    }
    fold_into_dot(simplifier, value, &renamed);
    note_shift(simplifier, value);
    return tile_copy_plainly(&simplifier->copy, renamed);
}

static TileKernel keep_needed(const TileKernel *kernel) {
    bool *is_needed = find_needed(kernel);
    TileCopy copy = tile_copy_start(kernel);
    TileKernel needed = tile_copy_finish(&copy, is_needed, NULL, NULL);
    free(is_needed);
    return needed;
}

TileKernel tile_simplify(const TileKernel *kernel) {
    TileKernel needed = keep_needed(kernel);
    Simplifier simplifier = {tile_copy_start(&needed), tile_count_uses(&needed),
                             find_bases(&needed), NEW_ARRAY(TileValue, needed.instructions.count)};
    TileKernel simplified = tile_copy_finish(&simplifier.copy, NULL, simplify_one, &simplifier);
    TileKernel result = keep_needed(&simplified);
    free(simplifier.uses);
    free(simplifier.bases);
    free(simplifier.shifts);
    tile_kernel_free(&needed);
    tile_kernel_free(&simplified);
    return result;
}
