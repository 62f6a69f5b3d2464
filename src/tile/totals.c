#include "tile/totals.h"

#include "base/memory.h"
#include "tile/builder.h"
#include "tile/custom.h"
#include "tile/simplify.h"

enum {
    SHORTEST_AXIS = 256, // the end of a reduction takes as long as many of its vectors
};

// --- Which variables are totals ---

// What is known of a variable, from its uses so far.
typedef struct {
    Op op;
    int axis;
    bool is_reduced;
    bool is_spoilt; // it has a use that needs its elements
} Total;

static TileValue variable_read_by(const TileKernel *kernel, TileValue value) {
    const TileInstruction *instruction = tile_at(kernel, value);
    return instruction->code == TILE_READ ? instruction->operands[0] : 0;
}

static void note_op(Total *total, Op op) {
    total->is_spoilt |= total->op != OP_NONE && total->op != op;
    total->op = op;
}

// By value, the variable whose new value it is, if it is `variable op something` and nothing else.
static TileValue *find_updates(const TileKernel *kernel, Total *totals) {
    TileValue *updates = NEW_ARRAY(TileValue, kernel->instructions.count);
    int32_t *uses = tile_count_uses(kernel);
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        const TileValue *operands = tile_at(kernel, value)->operands;
        if (tile_at(kernel, value)->code != TILE_ASSIGN) {
            continue;
        }
        const TileInstruction *update = tile_at(kernel, operands[1]);
        bool is_first = variable_read_by(kernel, update->operands[0]) == operands[0];
        bool is_second = variable_read_by(kernel, update->operands[1]) == operands[0];
        if (update->code == TILE_POINTWISE && uses[operands[1]] == 1 && is_first != is_second) {
            updates[operands[1]] = operands[0];
            note_op(&totals[operands[0]], update->op);
        } else {
            totals[operands[0]].is_spoilt = true;
        }
    }
    free(uses);
    return updates;
}

static void note_reduction(const TileKernel *kernel, const TileInstruction *reduction,
                           Total *total) {
    int32_t extent = tile_at(kernel, reduction->operands[0])->shape.extent[reduction->axis];
    total->is_spoilt |=
        extent < SHORTEST_AXIS || (total->is_reduced && total->axis != reduction->axis);
    total->is_reduced = true;
    total->axis = reduction->axis;
    note_op(total, reduction->op);
}

static void note_reads(const TileKernel *kernel, const TileValue *updates, Total *totals) {
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        const TileInstruction *instruction = tile_at(kernel, value);
        for (int index = 0; index < COUNT_OF(instruction->operands); index++) {
            TileValue variable = variable_read_by(kernel, instruction->operands[index]);
            if (variable != 0 && instruction->code == TILE_REDUCE) {
                note_reduction(kernel, instruction, &totals[variable]);
            } else if (updates[value] != variable) {
                totals[variable].is_spoilt = true;
            }
        }
    }
}

// --- The copy ---

typedef struct {
    const TileKernel *old;
    TileKernel kernel;
    Total *totals;
    TileValue *updates;
    TileValue *copies;
} Rewriter;

static bool is_total(const Rewriter *rewriter, TileValue variable) {
    return rewriter->totals[variable].is_reduced && !rewriter->totals[variable].is_spoilt;
}

// What a new value adds to a total.
static TileValue reduce_for(Rewriter *rewriter, TileValue variable, TileValue x) {
    TileKernel *kernel = &rewriter->kernel;
    Total total = rewriter->totals[variable];
    const TileInstruction *source = tile_at(kernel, x);
    if (source->code == TILE_POINTWISE && source->op == OP_COPY) {
        return reduce_for(rewriter, variable, source->operands[0]);
    }
    bool is_zero = source->code == TILE_CONSTANT && source->integer == 0 && source->real == 0;
    if (total.op == OP_ADD && !is_zero) {
        x = tile_broadcast(kernel, x, tile_at(rewriter->old, variable)->shape);
    }
    return tile_reduce(kernel, total.op, x, total.axis);
}

// The new value of an instruction on a total; or 0. `operands` are new values.
static TileValue rewrite(Rewriter *rewriter, TileValue value, const TileValue *operands) {
    const TileInstruction *old = tile_at(rewriter->old, value);
    TileKernel *kernel = &rewriter->kernel;
    if (is_total(rewriter, value)) {
        TileShape shape = old->shape;
        shape.extent[rewriter->totals[value].axis] = 1;
        return tile_variable(kernel, reduce_for(rewriter, value, operands[0]), shape);
    }
    if (is_total(rewriter, old->operands[0]) && old->code == TILE_ASSIGN) {
        tile_assign(kernel, operands[0], operands[1]);
        return operands[1];
    }
    if (is_total(rewriter, old->operands[0])) {
        return tile_read(kernel, operands[0]);
    }
    TileValue variable = rewriter->updates[value];
    if (is_total(rewriter, variable)) {
        int own = variable_read_by(rewriter->old, old->operands[0]) == variable ? 0 : 1;
        return tile_binary(kernel, old->op, operands[own],
                           reduce_for(rewriter, variable, operands[1 - own]));
    }
    return is_total(rewriter, variable_read_by(rewriter->old, old->operands[0])) ? operands[0] : 0;
}

static void copy_region(Rewriter *rewriter, int32_t region) {
    const Int32Array *values = &rewriter->old->regions.items[region].instructions;
    TileKernel *kernel = &rewriter->kernel;
    for (int64_t index = 0; index < values->count; index++) {
        TileValue value = values->items[index];
        TileInstruction copy = *tile_at(rewriter->old, value);
        for (int operand = 0; operand < COUNT_OF(copy.operands); operand++) {
            copy.operands[operand] = rewriter->copies[copy.operands[operand]];
        }
        rewriter->copies[value] = rewrite(rewriter, value, copy.operands);
        if (tile_has_body(copy.code)) {
            rewriter->copies[value] = tile_open(kernel, copy);
            copy_region(rewriter, copy.region);
            tile_end(kernel);
        } else if (rewriter->copies[value] == 0) {
            rewriter->copies[value] =
                (tile_is_pure(copy.code) ? tile_add_pure : tile_add_pinned)(kernel, copy);
        }
    }
}

TileKernel tile_reduce_totals_early(const TileKernel *kernel) {
    int64_t count = kernel->instructions.count;
    Total *totals = NEW_ARRAY(Total, count);
    Rewriter rewriter = {kernel, tile_custom_create(), totals, find_updates(kernel, totals),
                         NEW_ARRAY(TileValue, count)};
    note_reads(kernel, rewriter.updates, totals);
    for (int64_t index = 0; index < kernel->parameters.count; index++) {
        tile_parameter(&rewriter.kernel, kernel->parameters.items[index]);
    }
    copy_region(&rewriter, 0);
    TileKernel result = tile_simplify(&rewriter.kernel);
    tile_kernel_free(&rewriter.kernel);
    free(totals);
    free(rewriter.updates);
    free(rewriter.copies);
    return result;
}
