#include "compiler/lower_values.h"

// The parameter that holds a value's address, or -1.
static int32_t parameter_of(const Lowering *lowering, Value value) {
    for (int32_t index = 0; index < lowering->arguments->count; index++) {
        Argument argument = lowering->arguments->items[index];
        if (argument.kind == ARGUMENT_PLACE && argument.value == value) {
            return index;
        }
    }
    return -1;
}

TileValue lower_bounds(Lowering *lowering, TileValue offsets) {
    // Offsets that are the same all along an axis do not depend on that coordinate.
    TileShape shape = tile_at(&lowering->kernel, offsets)->shape;
    TileValue rows = shape.extent[lowering->row.axis] > 1 ? lowering->row.in_bounds : 0;
    TileValue columns = shape.extent[lowering->column.axis] > 1 ? lowering->column.in_bounds : 0;
    return tile_both(&lowering->kernel, rows, columns);
}

static TileValue lower_atom(Lowering *lowering, Atom atom) {
    TileKernel *kernel = &lowering->kernel;
    switch (atom.kind) {
    case ATOM_ROW:
        return lowering->row.positions;
    case ATOM_COLUMN:
        return lowering->column.positions;
    case ATOM_QUOTIENT:
        return tile_quotient(kernel, lower_index(lowering, atom.source), atom.size);
    case ATOM_REMAINDER:
        return tile_remainder(kernel, lower_index(lowering, atom.source), atom.size);
    default:
        break;
    }
    TileValue last = tile_integer(kernel, lowering->index_type, atom.size - 1);
    if (atom.kind == ATOM_MIRROR) {
        return tile_binary(kernel, OP_SUBTRACT, last, lower_index(lowering, atom.source));
    }
    TileValue row = lower_value(lowering, (Value)atom.table, atom.source);
    row = tile_binary(kernel, OP_MINIMUM, tile_cast(kernel, row, lowering->index_type), last);
    return tile_binary(kernel, OP_MAXIMUM, row, tile_integer(kernel, lowering->index_type, 0));
}

TileValue lower_index(Lowering *lowering, Index index) {
    TileKernel *kernel = &lowering->kernel;
    IndexSum sum = lowering->indices->sums.items[index];
    // Atoms are numbered by the history of the whole graph. Factors order them the same way in
    // every layer, which gives identical layers identical source.
    TileValue total = tile_integer(kernel, lowering->index_type, sum.constant);
    for (int64_t previous = INT64_MAX; previous > 0;) {
        int64_t factor = 0;
        for (int64_t term = 0; term < sum.term_count; term++) {
            int64_t candidate = sum.terms[term].factor;
            factor = candidate < previous && candidate > factor ? candidate : factor;
        }
        for (int64_t term = 0; term < sum.term_count; term++) {
            if (sum.terms[term].factor == factor) {
                TileValue atom =
                    lower_atom(lowering, lowering->indices->atoms.items[sum.terms[term].atom]);
                total = tile_binary(kernel, OP_ADD, total, tile_scale(kernel, atom, factor));
            }
        }
        previous = factor;
    }
    return total;
}

static TileValue lower_constant(Lowering *lowering, const Node *node) {
    double constant = dtype_round(node->dtype, node->attributes.constant);
    if (dtype_is_float(node->dtype)) {
        return tile_real(&lowering->kernel, constant);
    }
    return tile_integer(&lowering->kernel, tile_value_type(node->dtype), (int64_t)constant);
}

// Whether the op's result fits its type without rounding.
static bool is_exact(Op op) {
    return op == OP_COPY || op == OP_NEGATE || op == OP_ABS || op == OP_MAXIMUM ||
           op == OP_MINIMUM || op == OP_SELECT || op == OP_HIGH_HALF;
}

static TileValue lower_cast(TileKernel *kernel, TileValue x, DType from, DType to) {
    if (from == to) {
        return x;
    }
    x = dtype_is_code(from) ? tile_decode(kernel, x, from) : x;
    return dtype_is_code(to) ? tile_encode(kernel, tile_cast(kernel, x, DTYPE_F32), to)
                             : tile_cast(kernel, x, tile_value_type(to));
}

static TileValue lower_pointwise(Lowering *lowering, const Node *node, Index index) {
    TileKernel *kernel = &lowering->kernel;
    TileValue operands[3] = {0};
    for (int operand = 0; operand < node->operand_count; operand++) {
        operands[operand] = lower_value(lowering, node->operands[operand], index);
    }
    if (node->op == OP_QUOTIENT) {
        return tile_quotient(kernel, operands[0], tile_at(kernel, operands[1])->integer);
    }
    DType first = graph_operand(lowering->graph, node, 0)->dtype;
    TileValue result =
        node->op == OP_COPY || node->op == OP_CAST
            ? lower_cast(kernel, operands[0], first, node->dtype)
            : tile_pointwise(kernel, node->op, operands[0], operands[1], operands[2]);
    return node->dtype == DTYPE_BF16 && !is_exact(node->op) ? tile_round(kernel, result) : result;
}

// An epilogue finds the product in a [parts, rows, columns] block.
static TileValue load_product(Lowering *lowering, Index index) {
    TileKernel *kernel = &lowering->kernel;
    const Step *step = lowering->step;
    bool is_first_part =
        index == epilogue_product_index(lowering->indices, step->space, step->product_parts, 0);
    TileValue rows = tile_range(kernel, DTYPE_I32, lowering->row.axis, lowering->row.extent);
    TileValue columns =
        tile_range(kernel, DTYPE_I32, lowering->column.axis, lowering->column.extent);
    rows = tile_shift(kernel, rows, is_first_part ? 0 : lowering->row.extent);
    TileValue offsets =
        tile_binary(kernel, OP_ADD, tile_scale(kernel, rows, lowering->column.extent), columns);
    return tile_load(kernel, parameter_of(lowering, lowering->product), offsets, 0);
}

static TileValue compute(Lowering *lowering, Value value, Index index) {
    const Node *node = graph_node(lowering->graph, value);
    if (value == lowering->product) {
        return load_product(lowering, index);
    }
    if (step_find_read(lowering->step, value) != NULL) {
        TileValue offsets = lower_index(lowering, index);
        return tile_load(&lowering->kernel, parameter_of(lowering, value), offsets,
                         lower_bounds(lowering, offsets));
    }
    switch (node_kind(node)) {
    case KIND_SOURCE:
        return node->op == OP_IOTA
                   ? tile_cast(&lowering->kernel, lower_index(lowering, index), DTYPE_I32)
                   : lower_constant(lowering, node);
    case KIND_VIEW:
        return lower_value(lowering, node->operands[0],
                           index_through_view(lowering->indices, lowering->graph, node, index));
    case KIND_GATHER:
        return lower_value(lowering, node->operands[0],
                           gather_table_index(lowering->indices, lowering->graph, node, index));
    case KIND_REDUCTION:
        return (TileValue)map_get(&lowering->reductions, &value, sizeof value, 0);
    default:
        return lower_pointwise(lowering, node, index);
    }
}

TileValue lower_value(Lowering *lowering, Value value, Index index) {
    Access key = {value, index};
    TileValue block = (TileValue)map_get(&lowering->known, &key, sizeof key, 0);
    if (block == 0) {
        block = compute(lowering, value, index);
        map_put(&lowering->known, &key, sizeof key, block);
    }
    return block;
}
