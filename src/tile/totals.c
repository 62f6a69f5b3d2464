#include "tile/totals.h"

#include "base/memory.h"
#include "tile/copy.h"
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
    TileCopy copy;
    Total *totals;
    TileValue *updates;
} Rewriter;

static bool is_total(const Rewriter *rewriter, TileValue variable) {
    return rewriter->totals[variable].is_reduced && !rewriter->totals[variable].is_spoilt;
}

// What a new value adds to a total.
static TileValue reduce_for(Rewriter *rewriter, TileValue variable, TileValue x) {
    TileKernel *kernel = &rewriter->copy.kernel;
    Total total = rewriter->totals[variable];
    const TileInstruction *source = tile_at(kernel, x);
    if (source->code == TILE_POINTWISE && source->op == OP_COPY) {
        return reduce_for(rewriter, variable, source->operands[0]);
    }
    if (total.op == OP_ADD && !tile_is_zero(kernel, x)) {
        x = tile_broadcast(kernel, x, tile_at(rewriter->copy.old, variable)->shape);
    }
    return tile_reduce(kernel, total.op, x, total.axis);
}

// The new value of an instruction on a total; or 0. `operands` are new values.
static TileValue rewrite(Rewriter *rewriter, TileValue value, const TileValue *operands) {
    const TileInstruction *old = tile_at(rewriter->copy.old, value);
    TileKernel *kernel = &rewriter->copy.kernel;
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
        int own = variable_read_by(rewriter->copy.old, old->operands[0]) == variable ? 0 : 1;
        return tile_binary(kernel, old->op, operands[own],
                           reduce_for(rewriter, variable, operands[1 - own]));
    }
    return is_total(rewriter, variable_read_by(rewriter->copy.old, old->operands[0])) ? operands[0]
                                                                                      : 0;
}

static TileValue copy_or_rewrite(void *context, TileValue value, TileInstruction renamed) {
    Rewriter *rewriter = context;
    TileValue rewritten = rewrite(rewriter, value, renamed.operands);
    return rewritten != 0 ? rewritten : tile_copy_plainly(&rewriter->copy, renamed);
}

TileKernel tile_reduce_totals_early(const TileKernel *kernel) {
    Total *totals = NEW_ARRAY(Total, kernel->instructions.count);
    Rewriter rewriter = {tile_copy_start(kernel), totals, find_updates(kernel, totals)};
    note_reads(kernel, rewriter.updates, totals);
    TileKernel rewritten = tile_copy_finish(&rewriter.copy, NULL, copy_or_rewrite, &rewriter);
    TileKernel result = tile_simplify(&rewritten);
    tile_kernel_free(&rewritten);
    free(totals);
    free(rewriter.updates);
    return result;
}
