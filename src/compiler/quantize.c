#include "compiler/quantize.h"

#include <float.h>

#include "base/integer.h"
#include "graph/builder.h"

int32_t scaling_block(Scaling scaling) {
    if (scaling == SCALING_BLOCK) {
        return 128;
    }
    return scaling == SCALING_MX ? 32 : 0;
}

static bool has_square_blocks(Scaling scaling, TensorRole role) {
    return scaling == SCALING_BLOCK && role == TENSOR_WEIGHT;
}

Shape shape_of_scales(Scaling scaling, TensorRole role, Shape shape, int inner_axis) {
    int32_t block = scaling_block(scaling);
    if (block == 0) {
        return SHAPE(1, 1);
    }
    for (int axis = 0; axis < 2; axis++) {
        if (axis == inner_axis || has_square_blocks(scaling, role)) {
            shape = shape_resized(shape, axis, divide_up(shape.dims[axis], block));
        }
    }
    return shape;
}

// --- Elements ---

// A kernel that finds a scale and one that applies it each have a cast of their own. If they shared
// one, the fuser might store that, at twice the size of its operand.
typedef enum {
    FOR_SCALES = 1,
    FOR_ROWS,
    FOR_COLUMNS,
} Purpose;

static Value widened(Graph *graph, Value x, Purpose purpose) {
    Node cast = {OP_CAST, DTYPE_F32, graph_shape(graph, x), 1, &x, {.index = (int32_t)purpose}};
    return graph_add_node(graph, cast);
}

static Value magnitude(Graph *graph, Value x) {
    return graph_unary(graph, OP_ABS, x);
}

static Value stored(Graph *graph, Value x, bool is_column_major) {
    Node copy = {OP_COPY, graph_dtype(graph, x), graph_shape(graph, x), 1, &x};
    copy.attributes.is_column_major = is_column_major;
    return graph_add_node(graph, copy);
}

// --- One scale for the tensor ---

static int count_pieces(const Graph *graph, const Quantized *tensor) {
    return tensor->in_pieces ? graph_node(graph, tensor->matrix)->operand_count : 1;
}

static Value piece_of(const Graph *graph, const Quantized *tensor, int index) {
    return tensor->in_pieces ? graph_node(graph, tensor->matrix)->operands[index] : tensor->matrix;
}

static Value find_peak(Ledger *ledger, const Quantized *tensor) {
    Graph *graph = ledger->graph;
    Int32Array parts = {0};
    for (int index = 0; index < count_pieces(graph, tensor); index++) {
        Value piece = widened(graph, piece_of(graph, tensor, index), FOR_SCALES);
        array_push(&parts, ledger_partial(ledger, OP_MAX, magnitude(graph, piece)));
    }
    Value all = graph_concatenate(graph, parts.items, (int)parts.count, 0);
    array_free(&parts);
    return graph_reduce(graph, OP_MAX,
                        graph_reshape(graph, all, SHAPE(1, graph_size(graph, all, 0))), 1);
}

static void choose_factor(Ledger *ledger, Quantized *tensor) {
    Graph *graph = ledger->graph;
    Scaling scaling = ledger->options->scaling;
    if (scaling == SCALING_DELAYED) {
        ledger_recall(ledger, tensor->slot, &tensor->factor, &tensor->scales);
        return;
    }
    Value target = graph_constant(graph, DTYPE_F32, code_format(scaling, tensor->role).target);
    Value peak = graph_at_least(graph, find_peak(ledger, tensor), LEAST_PEAK);
    tensor->factor = graph_divide(graph, target, peak);
    tensor->scales = graph_divide(graph, graph_constant_like(graph, peak, 1), tensor->factor);
}

static Value encode(Ledger *ledger, const Quantized *tensor, Value wide, Value factors) {
    Graph *graph = ledger->graph;
    CodeFormat format = code_format(ledger->options->scaling, tensor->role);
    Value scaled = graph_multiply(graph, wide, factors);
    Value codes = graph_cast(graph, scaled, format.dtype);
    if (!tensor->is_noted) {
        ledger_note(ledger, tensor->slot, magnitude(graph, wide), magnitude(graph, scaled));
    }
    return codes;
}

// Both operands have the same codes, which the graph makes once.
static Operand quantize_whole(Ledger *ledger, Quantized *tensor, int inner_axis) {
    Graph *graph = ledger->graph;
    if (tensor->factor == 0) {
        choose_factor(ledger, tensor);
    }
    int count = count_pieces(graph, tensor);
    Value *pieces = NEW_ARRAY(Value, count);
    for (int index = 0; index < count; index++) {
        Value wide = widened(graph, piece_of(graph, tensor, index), FOR_ROWS);
        Value codes = encode(ledger, tensor, wide, tensor->factor);
        pieces[index] = inner_axis == 0 ? stored(graph, codes, true) : codes;
    }
    Node joined = {OP_CONCATENATE,
                   graph_dtype(graph, pieces[0]),
                   graph_shape(graph, tensor->matrix),
                   count,
                   pieces,
                   {.axis = 1, .is_column_major = inner_axis == 0}};
    Value codes = count > 1 ? graph_add_node(graph, joined) : pieces[0];
    free(pieces);
    return (Operand){codes, tensor->scales};
}

// --- A scale for each block ---

// [rows, columns] -> [rows, columns / block]
static Value peaks_along_rows(Graph *graph, Value x, int32_t block) {
    int64_t blocks = graph_size(graph, x, 1) / block;
    Value peaks =
        graph_reduce(graph, OP_MAX, graph_reshape_rows(graph, x, SHAPE(blocks, block)), 2);
    return graph_reshape_rows(graph, peaks, SHAPE(blocks));
}

// [rows, columns] -> [rows / block, columns]
static Value peaks_down_columns(Graph *graph, Value x, int32_t block) {
    Shape shape = SHAPE(divide_up(graph_size(graph, x, 0), block), graph_size(graph, x, 1));
    Attributes attributes = {.end_axis = 1, .reduction = OP_MAX, .block = block};
    return graph_add_node(graph, (Node){OP_PARTIAL, DTYPE_F32, shape, 1, &x, attributes});
}

static Value find_block_scales(Graph *graph, Scaling scaling, const Quantized *tensor,
                               int inner_axis) {
    int32_t block = scaling_block(scaling);
    bool is_square = has_square_blocks(scaling, tensor->role);
    Value peaks = magnitude(graph, widened(graph, tensor->matrix, FOR_SCALES));
    peaks = is_square || inner_axis == 0 ? peaks_down_columns(graph, peaks, block) : peaks;
    peaks = is_square || inner_axis == 1 ? peaks_along_rows(graph, peaks, block) : peaks;
    Value target = graph_constant(graph, DTYPE_F32, code_format(scaling, tensor->role).target);
    return graph_cast(graph, graph_at_least(graph, graph_divide(graph, peaks, target), FLT_MIN),
                      DTYPE_E8M0);
}

// Repeats each block's factor for all of its elements.
static Value spread(Graph *graph, Value factors, Value matrix, int32_t block) {
    Shape shape = graph_shape(graph, matrix);
    if (graph_size(graph, factors, 0) != shape.dims[0]) {
        Value blocks = graph_quotient(graph, graph_row_numbers(graph, matrix), block);
        factors = graph_gather(graph, stored(graph, factors, false), blocks);
    }
    int64_t columns = graph_size(graph, factors, 1);
    Shape wide = shape_with_rows(shape, SHAPE(columns, shape.dims[1] / columns));
    factors = graph_broadcast(graph, graph_reshape_rows(graph, factors, SHAPE(columns, 1)), wide);
    return graph_reshape(graph, factors, shape);
}

static Operand quantize_blocks(Ledger *ledger, Quantized *tensor, int inner_axis) {
    Graph *graph = ledger->graph;
    Scaling scaling = ledger->options->scaling;
    bool is_square = has_square_blocks(scaling, tensor->role);
    if (!is_square || tensor->scales == 0) {
        tensor->scales = find_block_scales(graph, scaling, tensor, inner_axis);
    }
    Value factors = graph_divide(graph, graph_constant(graph, DTYPE_F32, 1),
                                 graph_cast(graph, tensor->scales, DTYPE_F32));
    factors = spread(graph, factors, tensor->matrix, scaling_block(scaling));
    Value wide = widened(graph, tensor->matrix, is_square || inner_axis ? FOR_ROWS : FOR_COLUMNS);
    Value codes = encode(ledger, tensor, wide, factors);
    return (Operand){inner_axis == 0 ? stored(graph, codes, true) : codes, tensor->scales};
}

Operand quantize(Ledger *ledger, Quantized *tensor, int inner_axis) {
    if (tensor->operands[inner_axis].codes == 0) {
        tensor->operands[inner_axis] = scaling_block(ledger->options->scaling) != 0
                                           ? quantize_blocks(ledger, tensor, inner_axis)
                                           : quantize_whole(ledger, tensor, inner_axis);
        tensor->is_noted = true;
    }
    return tensor->operands[inner_axis];
}
