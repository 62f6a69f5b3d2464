// Tensor parallelism. Weights are split along their heads, intermediate features or vocabulary, and
// the rest follows from op to op. A product that sums over a split axis leaves each rank a share of
// the tokens, so the norms and the residual stream are split too.
#include <inttypes.h>

#include "compiler/passes.h"
#include "graph/collectives.h"
#include "graph/custom.h"
#include "graph/rewrite.h"

enum {
    MOST_SECTIONS = 8
};

typedef enum {
    HELD_WHOLE,
    HELD_BY_TOKENS,
    HELD_SPLIT,
} HoldingKind;

// What a rank has of a value. A split axis is a run of sections, and it has its part of each.
typedef struct {
    HoldingKind kind;
    int32_t axis;
    int32_t section_count;
    int64_t sections[MOST_SECTIONS]; // their whole sizes
} Holding;

static Holding *holding_of(const Rewrite *rewrite, Value old) {
    return (Holding *)rewrite->context + old;
}

static Holding split_along(int32_t axis, int64_t size) {
    return (Holding){HELD_SPLIT, axis, 1, {size}};
}

static int32_t count_parts(const Graph *graph) {
    return mesh_size(&graph->mesh, MESH_TENSOR);
}

static Shape held_shape(Graph *graph, Shape shape, Holding holding) {
    if (holding.kind == HELD_BY_TOKENS) {
        return graph_share_shape(graph, shape, MESH_TENSOR);
    }
    for (int32_t index = 0; index < holding.section_count; index++) {
        if (holding.sections[index] % count_parts(graph) != 0) {
            (void)graph_refuse(
                graph, "tp=%" PRId32 " does not divide the %" PRId64 " heads or features of %s",
                count_parts(graph), holding.sections[index], graph->scope);
        }
    }
    if (holding.kind == HELD_SPLIT) {
        shape.dims[holding.axis] /= count_parts(graph);
    }
    return shape;
}

// --- From one holding to another ---

static Value take_sections(Graph *graph, Value whole, Holding holding) {
    Value pieces[MOST_SECTIONS];
    int64_t start = 0;
    for (int32_t index = 0; index < holding.section_count; index++) {
        int64_t size = holding.sections[index] / count_parts(graph);
        int64_t own = start + size * mesh_place(&graph->mesh, MESH_TENSOR);
        pieces[index] = graph_slice(graph, whole, holding.axis, own, size);
        start += holding.sections[index];
    }
    return graph_concatenate(graph, pieces, holding.section_count, holding.axis);
}

// A broadcast is made again at the rank's size, or its gradient would be padded to the whole.
static Value take_part(Graph *graph, Value whole, Holding holding) {
    const Node *node = graph_node(graph, whole);
    if (node->op != OP_BROADCAST) {
        return holding.kind == HELD_SPLIT ? take_sections(graph, whole, holding)
                                          : graph_take_share(graph, whole, MESH_TENSOR);
    }
    Value source = node->operands[0];
    bool is_stretched = graph_size(graph, source, holding.axis) == 1;
    return graph_broadcast(graph, is_stretched ? source : take_part(graph, source, holding),
                           held_shape(graph, node->shape, holding));
}

static bool holdings_equal(Holding a, Holding b) {
    return a.kind == b.kind && a.axis == b.axis && a.section_count == b.section_count &&
           memcmp(a.sections, b.sections, (size_t)a.section_count * sizeof *a.sections) == 0;
}

// A broadcast is made again after its source has been gathered.
static Value gather_tokens(Graph *graph, Value share, Shape whole) {
    const Node *node = graph_node(graph, share);
    if (node->op != OP_BROADCAST || graph_operand(graph, node, 0)->shape.token_axis == 0) {
        return graph_all_gather(graph, share, MESH_TENSOR);
    }
    return graph_broadcast(graph, graph_all_gather(graph, node->operands[0], MESH_TENSOR), whole);
}

static Value held_as(const Rewrite *rewrite, Value old, Holding wanted) {
    Graph *graph = rewrite->graph;
    Holding holding = *holding_of(rewrite, old);
    Value value = rewrite->renamed[old];
    if (holdings_equal(holding, wanted)) {
        return value;
    }
    if (holding.kind == HELD_SPLIT) {
        return graph_fail(graph, "a tensor that is split over the ranks is needed in another form");
    }
    if (holding.kind == HELD_BY_TOKENS) {
        value = gather_tokens(graph, value, graph_shape(rewrite->old, old));
    }
    return wanted.kind == HELD_WHOLE ? value : take_part(graph, value, wanted);
}

// The node, with its first `count` operands held in one way and the others whole.
static Value compute_as(const Rewrite *rewrite, Value old, Holding of_operands, int count,
                        Holding of_result) {
    const Node *node = graph_node(rewrite->old, old);
    Value *operands = NEW_ARRAY(Value, node->operand_count);
    for (int operand = 0; operand < node->operand_count; operand++) {
        Holding wanted = operand < count ? of_operands : (Holding){HELD_WHOLE};
        operands[operand] = held_as(rewrite, node->operands[operand], wanted);
    }
    Shape shape = held_shape(rewrite->graph, node->shape, of_result);
    Value value = rewrite_copy_as(rewrite, old, shape, operands);
    free(operands);
    *holding_of(rewrite, old) = of_result;
    return value;
}

static Value compute_whole(const Rewrite *rewrite, Value old) {
    return compute_as(rewrite, old, (Holding){HELD_WHOLE}, 0, (Holding){HELD_WHOLE});
}

static Value sum_by_tokens(const Rewrite *rewrite, Value old, Value terms) {
    *holding_of(rewrite, old) = (Holding){HELD_BY_TOKENS};
    return graph_reduce_scatter(rewrite->graph, terms, MESH_TENSOR);
}

// --- Weights ---

// A vocabulary is seldom chosen to divide, so one that does not is kept whole.
static int32_t find_split_axis(const Graph *graph, const Weight *weight) {
    for (int32_t axis = 0; axis < weight->shape.rank; axis++) {
        AxisRole role = weight->axes[axis];
        if (role == AXIS_HEADS || role == AXIS_INTERMEDIATE ||
            (role == AXIS_VOCABULARY && weight->shape.dims[axis] % count_parts(graph) == 0)) {
            return axis;
        }
    }
    return -1;
}

// Its weights lie one after another along the first axis.
static Holding holding_of_parameter(const Binding *binding, int32_t axis) {
    Holding holding = {HELD_SPLIT, axis};
    for (int32_t index = 0; index < (axis == 0 ? binding->weight_count : 1); index++) {
        const Weight *weight = &binding->weights[index];
        int32_t sections = weight->sections > 1 ? weight->sections : 1;
        for (int32_t section = 0; section < sections; section++) {
            holding.sections[holding.section_count++] = weight->shape.dims[axis] / sections;
        }
    }
    return holding;
}

static Value split_read(const Rewrite *rewrite, Value old) {
    Graph *graph = rewrite->graph;
    Binding *binding = &graph->bindings.items[graph_node(rewrite->old, old)->attributes.index];
    int32_t axis = binding->weight_count > 0 ? find_split_axis(graph, binding->weights) : -1;
    if (axis >= 0 && !dtype_is_float(binding->dtype)) {
        return graph_refuse(graph, "quantized weights cannot be split by tp; use fsdp or pp");
    }
    if (axis >= 0) {
        *holding_of(rewrite, old) = holding_of_parameter(binding, axis);
        binding->shape = held_shape(graph, binding->shape, *holding_of(rewrite, old));
        binding->placement.is_split = true;
        binding->placement.split_axis = axis;
    }
    return rewrite_copy(rewrite, old);
}

// --- Views ---

// The split axis becomes the last one that has as many elements before it, and is not of size 1.
static Value split_reshape(const Rewrite *rewrite, Value old, Holding source) {
    const Node *node = graph_node(rewrite->old, old);
    Shape from = graph_operand(rewrite->old, node, 0)->shape;
    int64_t before = shape_product(from, 0, source.axis);
    for (int32_t axis = node->shape.rank - 1; axis >= 0; axis--) {
        int64_t size = node->shape.dims[axis];
        bool is_kept = size == from.dims[source.axis];
        if (shape_product(node->shape, 0, axis) == before && (size > 1 || is_kept) &&
            (is_kept || source.section_count == 1)) {
            Holding result = is_kept ? source : split_along(axis, size);
            result.axis = axis;
            return compute_as(rewrite, old, source, 1, result);
        }
    }
    return compute_whole(rewrite, old);
}

// A slice of the split axis must be one of its sections.
static Value split_slice(const Rewrite *rewrite, Value old, Holding source) {
    Graph *graph = rewrite->graph;
    const Node *node = graph_node(rewrite->old, old);
    int64_t size = node->shape.dims[source.axis];
    int64_t start = 0;
    for (int32_t index = 0; index < source.section_count; start += source.sections[index++]) {
        if (start == node->attributes.start && size == source.sections[index]) {
            *holding_of(rewrite, old) = split_along(source.axis, size);
            return graph_slice(graph, rewrite->renamed[node->operands[0]], source.axis,
                               start / count_parts(graph), size / count_parts(graph));
        }
    }
    return compute_whole(rewrite, old);
}

static Value split_view(const Rewrite *rewrite, Value old, Holding source) {
    const Node *node = graph_node(rewrite->old, old);
    if (source.kind != HELD_SPLIT || node->op == OP_BROADCAST) {
        return compute_as(rewrite, old, source, 1, source);
    }
    if (node->op == OP_RESHAPE) {
        return split_reshape(rewrite, old, source);
    }
    if (node->op != OP_TRANSPOSE && node->attributes.axis != source.axis) {
        return compute_as(rewrite, old, source, 1, source);
    }
    return node->op == OP_SLICE ? split_slice(rewrite, old, source) : compute_whole(rewrite, old);
}

// --- The rest ---

static Value split_reduction(const Rewrite *rewrite, Value old, Holding source) {
    const Node *node = graph_node(rewrite->old, old);
    if (source.axis < node->attributes.axis || source.axis >= node->attributes.end_axis) {
        return compute_as(rewrite, old, source, 1, source);
    }
    Value own = compute_as(rewrite, old, source, 1, (Holding){HELD_WHOLE});
    return graph_all_reduce(rewrite->graph, node->op, own, MESH_TENSOR);
}

static Value split_matmul(const Rewrite *rewrite, Value old) {
    const Node *node = graph_node(rewrite->old, old);
    Holding input = *holding_of(rewrite, node->operands[0]);
    Holding weight = *holding_of(rewrite, node->operands[1]);
    if (weight.kind != HELD_SPLIT) {
        bool has_own_rows = input.kind != HELD_WHOLE && input.axis == 0;
        input = has_own_rows ? input : (Holding){HELD_WHOLE};
        return compute_as(rewrite, old, input, 1, input);
    }
    bool sums_over_split = weight.axis == node->attributes.transpose_b;
    Holding columns = weight;
    columns.axis = 1;
    Value x =
        held_as(rewrite, node->operands[0], sums_over_split ? columns : (Holding){HELD_WHOLE});
    Value product = graph_matmul(rewrite->graph, x, node->attributes.transpose_a,
                                 rewrite->renamed[node->operands[1]], node->attributes.transpose_b);
    *holding_of(rewrite, old) = columns;
    return sums_over_split ? sum_by_tokens(rewrite, old, product) : product;
}

// A rank gives zeros for the rows of a table that others hold.
static Value split_lookup(const Rewrite *rewrite, Value old) {
    Graph *graph = rewrite->graph;
    const Node *node = graph_node(rewrite->old, old);
    Value table = rewrite->renamed[node->operands[0]];
    double rows = (double)graph_size(graph, table, 0);
    Value indices = held_as(rewrite, node->operands[1], (Holding){HELD_WHOLE});
    indices = graph_shift(graph, indices, -rows * mesh_place(&graph->mesh, MESH_TENSOR));
    Value column = graph_reshape_rows(graph, indices, SHAPE(1));
    Value is_late_enough =
        graph_binary(graph, OP_LESS, graph_constant_like(graph, column, -1), column);
    Value is_early_enough = graph_is_below(graph, column, rows);
    Value is_own = graph_binary(graph, OP_AND, is_late_enough, is_early_enough);
    Value found = graph_gather(graph, table, indices);
    return sum_by_tokens(rewrite, old,
                         graph_select(graph, is_own, found, graph_constant_like(graph, found, 0)));
}

// How an op that treats each head by itself needs an operand. They may differ in how many they
// have.
static Holding holding_by_heads(const Graph *graph, const Node *node, int operand) {
    Shape shape = graph_operand(graph, node, operand)->shape;
    bool has_heads = op_info(node->op)->looks_up
                         ? operand == LISTED_QUERY || operand == LISTED_PER_HEAD
                         : operand <= ATTENTION_VALUE;
    int32_t axis = shape.token_axis != 0;
    return has_heads ? split_along(axis, shape.dims[axis]) : (Holding){HELD_WHOLE};
}

// The same for one that treats each token by itself.
static Holding holding_by_tokens(const Graph *graph, const Node *node, int operand) {
    bool is_table = op_info(node->op)->looks_up ? operand == LISTED_TABLE
                                                : node->op == OP_GATHER && operand == 0;
    bool has_tokens = graph_operand(graph, node, operand)->shape.token_axis != 0;
    return (Holding){has_tokens && !is_table ? HELD_BY_TOKENS : HELD_WHOLE};
}

static Value compute_by(const Rewrite *rewrite, Value old,
                        Holding (*holding_for)(const Graph *, const Node *, int),
                        Holding of_result) {
    const Node *node = graph_node(rewrite->old, old);
    Value operands[ATTENTION_PAGES + 1];
    for (int operand = 0; operand < node->operand_count; operand++) {
        operands[operand] =
            held_as(rewrite, node->operands[operand], holding_for(rewrite->old, node, operand));
    }
    *holding_of(rewrite, old) = of_result;
    return rewrite_copy_as(rewrite, old, held_shape(rewrite->graph, node->shape, of_result),
                           operands);
}

static Value split_by_heads(const Rewrite *rewrite, Value old) {
    const Node *node = graph_node(rewrite->old, old);
    if (node->op != OP_LISTED_SCORES) {
        return compute_by(rewrite, old, holding_by_heads, split_along(1, node->shape.dims[1]));
    }
    return sum_by_tokens(rewrite, old,
                         compute_by(rewrite, old, holding_by_heads, (Holding){HELD_WHOLE}));
}

static bool works_by_heads(const Node *node) {
    return node->op == OP_ATTENTION || node->op == OP_ALL_TO_ALL || node->op == OP_BATCHED_MATMUL ||
           op_info(node->op)->looks_up;
}

// Each rank routes its own tokens, and has whole experts for them.
static bool works_by_tokens(const Rewrite *rewrite, const Node *node) {
    if (node->op == OP_GATHER) {
        return holding_of(rewrite, node->operands[1])->kind == HELD_BY_TOKENS;
    }
    return node->op == OP_TOP || node->op == OP_SORT || node->op == OP_PERMUTE ||
           node->op == OP_GROUPED_MATMUL || op_info(node->op)->looks_up;
}

// That of the first operand which is not whole.
static Holding leading_holding(const Rewrite *rewrite, const Node *node) {
    for (int operand = 0; operand < node->operand_count; operand++) {
        if (holding_of(rewrite, node->operands[operand])->kind != HELD_WHOLE) {
            return *holding_of(rewrite, node->operands[operand]);
        }
    }
    return (Holding){HELD_WHOLE};
}

// Its weights are as long as a row, and so stay whole.
static Value split_custom(const Rewrite *rewrite, Value old, Holding lead) {
    const Node *node = graph_node(rewrite->old, old);
    const CustomOp *op = node->attributes.custom;
    if (lead.kind == HELD_SPLIT && lead.axis == node->shape.rank - 1 && !op->is_pointwise) {
        return graph_refuse(rewrite->graph, "%s needs whole rows, which tp divides in %s", op->name,
                            node->scope);
    }
    return compute_as(rewrite, old, lead, op->inputs, lead);
}

static Value split_by_op(const Rewrite *rewrite, Value old, Holding lead) {
    const Node *node = graph_node(rewrite->old, old);
    bool is_split = lead.kind == HELD_SPLIT;
    if (node->op == OP_MATMUL) {
        return split_matmul(rewrite, old);
    }
    if (node->op == OP_CUSTOM) {
        return split_custom(rewrite, old, lead);
    }
    if (node->op == OP_GATHER && is_split && lead.axis == 0) {
        return split_lookup(rewrite, old);
    }
    if (works_by_heads(node) && is_split && lead.axis == 1) {
        return split_by_heads(rewrite, old);
    }
    if (works_by_tokens(rewrite, node)) {
        return compute_by(rewrite, old, holding_by_tokens, (Holding){HELD_BY_TOKENS});
    }
    if (node->op == OP_RESULT) {
        return compute_as(rewrite, old, lead, 1,
                          node->shape.token_axis != 0 ? lead : (Holding){HELD_WHOLE});
    }
    if (node->op == OP_CONCATENATE && node->attributes.axis != lead.axis) {
        return compute_as(rewrite, old, lead, node->operand_count, lead);
    }
    return compute_whole(rewrite, old);
}

static Value split(const Rewrite *rewrite, Value old) {
    const Node *node = graph_node(rewrite->old, old);
    Holding lead = leading_holding(rewrite, node);
    if (lead.kind == HELD_WHOLE && node->op != OP_SORT) {
        return node->op == OP_READ ? split_read(rewrite, old) : rewrite_copy(rewrite, old);
    }
    switch (node_kind(node)) {
    case KIND_POINTWISE:
        return compute_as(rewrite, old, lead, node->operand_count, lead);
    case KIND_VIEW:
        return split_view(rewrite, old, lead);
    case KIND_REDUCTION:
        return split_reduction(rewrite, old, lead);
    default:
        return split_by_op(rewrite, old, lead);
    }
}

void pass_split_tensors(Graph *graph, const CompileOptions *options) {
    (void)options;
    Holding *holdings = NEW_ARRAY(Holding, graph->nodes.count);
    graph_rewrite(graph, split, holdings);
    free(holdings);
    graph_finish_split(graph, MESH_TENSOR);
}
