#include "graph/shape_rules.h"

static bool is_static_axis(Shape shape, int axis) {
    return axis >= 0 && axis < shape.rank && (axis > 0 || shape.token_axis == 0);
}

// The shape of one row of `table` for each index.
static Shape rows_for(const Node *table, const Node *indices) {
    Shape shape = shape_resized(table->shape, 0, indices->shape.dims[0]);
    shape.token_axis = indices->shape.token_axis;
    return shape;
}

// --- Sources ---

const char *check_read(const Graph *graph, const Node *node) {
    const Binding *binding = &graph->bindings.items[node->attributes.index];
    return unless(is_tensor(node, binding->dtype, binding->shape), "differs from its binding");
}

const char *check_constant(const Graph *graph, const Node *node) {
    (void)graph;
    return unless(node->shape.rank == 0, "a constant is a scalar");
}

const char *check_iota(const Graph *graph, const Node *node) {
    (void)graph;
    return unless(is_index_vector(node) && node->shape.dims[0] <= INT32_MAX, "must fit in i32");
}

// --- Pointwise ---

// Operands from `first` on must all be of type `dtype` and of the node's shape.
static const char *check_operands(const Graph *graph, const Node *node, int first, DType dtype) {
    for (int operand = first; operand < node->operand_count; operand++) {
        if (!is_tensor(graph_operand(graph, node, operand), dtype, node->shape)) {
            return "operands differ in type or shape";
        }
    }
    return NULL;
}

const char *check_identity(const Graph *graph, const Node *node) {
    DType dtype = graph_operand(graph, node, 0)->dtype;
    if (node->dtype != op_result_dtype(node->op, dtype)) {
        return "wrong result type";
    }
    return check_operands(graph, node, 0, dtype);
}

const char *check_cast(const Graph *graph, const Node *node) {
    if (node->dtype == DTYPE_BOOL || node->dtype == DTYPE_I64) {
        return "cannot cast to that type";
    }
    return check_operands(graph, node, 0, graph_operand(graph, node, 0)->dtype);
}

const char *check_float(const Graph *graph, const Node *node) {
    return dtype_is_float(node->dtype) ? check_identity(graph, node) : "takes floats";
}

const char *check_arithmetic(const Graph *graph, const Node *node) {
    DType dtype = graph_operand(graph, node, 0)->dtype;
    bool is_number = dtype_is_float(dtype) || dtype == DTYPE_I32;
    return is_number ? check_identity(graph, node) : "takes floats or i32";
}

const char *check_quotient(const Graph *graph, const Node *node) {
    const Node *divisor = graph_node(graph, graph_view_base(graph, node->operands[1]));
    bool fits = divisor->op == OP_CONSTANT && divisor->attributes.constant >= 1;
    return fits ? check_operands(graph, node, 0, DTYPE_I32) : "takes a positive constant";
}

const char *check_logic(const Graph *graph, const Node *node) {
    return node->dtype == DTYPE_BOOL ? check_identity(graph, node) : "takes bools";
}

const char *check_select(const Graph *graph, const Node *node) {
    if (!is_tensor(graph_operand(graph, node, 0), DTYPE_BOOL, node->shape)) {
        return "the condition must be a bool";
    }
    return check_operands(graph, node, 1, node->dtype);
}

const char *check_split_halves(const Graph *graph, const Node *node) {
    bool is_f32 = graph_operand(graph, node, 0)->dtype == DTYPE_F32;
    return is_f32 ? check_identity(graph, node) : "takes f32";
}

const char *check_join_halves(const Graph *graph, const Node *node) {
    return unless(is_tensor(graph_operand(graph, node, 0), DTYPE_BF16, node->shape) &&
                      is_tensor(graph_operand(graph, node, 1), DTYPE_I16, node->shape),
                  "takes bf16 and i16");
}

const char *check_noise(const Graph *graph, const Node *node) {
    return check_operands(graph, node, 0, DTYPE_I32);
}

// --- Views ---

const char *check_reshape(const Graph *graph, const Node *node) {
    Shape source = graph_operand(graph, node, 0)->shape;
    int32_t axis = node->shape.token_axis;
    if (graph_source_axis(graph, source.token_axis) != graph_source_axis(graph, axis) ||
        (axis != 0 && node->shape.dims[0] != graph->token_axes.items[axis].capacity)) {
        return "a token axis must stay as it is, or become a multiple";
    }
    return unless(shape_count(source) == shape_count(node->shape), "the element count changes");
}

const char *check_broadcast(const Graph *graph, const Node *node) {
    Shape source = graph_operand(graph, node, 0)->shape;
    if (source.rank != node->shape.rank) {
        return "the ranks differ";
    }
    for (int axis = 0; axis < source.rank; axis++) {
        bool stretches = source.dims[axis] == 1 && is_static_axis(source, axis);
        bool is_kept = source.dims[axis] == node->shape.dims[axis] &&
                       (axis > 0 || source.token_axis == node->shape.token_axis);
        if (!stretches && !is_kept) {
            return "only an axis of size 1 can stretch";
        }
    }
    return NULL;
}

const char *check_slice(const Graph *graph, const Node *node) {
    Shape source = graph_operand(graph, node, 0)->shape;
    int axis = node->attributes.axis;
    if (!is_static_axis(source, axis)) {
        return "needs a static axis";
    }
    int64_t start = node->attributes.start;
    return unless(start >= 0 && start + node->shape.dims[axis] <= source.dims[axis],
                  "out of range");
}

const char *check_reverse(const Graph *graph, const Node *node) {
    Shape source = graph_operand(graph, node, 0)->shape;
    return unless(is_static_axis(source, node->attributes.axis), "needs a static axis");
}

const char *check_transpose(const Graph *graph, const Node *node) {
    Shape source = graph_operand(graph, node, 0)->shape;
    return unless(is_static_axis(source, node->attributes.axis) &&
                      is_static_axis(source, node->attributes.end_axis),
                  "needs static axes");
}

// --- The rest ---

const char *check_gather(const Graph *graph, const Node *node) {
    const Node *table = graph_operand(graph, node, 0);
    const Node *indices = graph_operand(graph, node, 1);
    return unless(table->shape.rank > 0 && is_index_vector(indices) &&
                      is_tensor(node, table->dtype, rows_for(table, indices)),
                  "takes a table and a vector of i32");
}

const char *check_concatenate(const Graph *graph, const Node *node) {
    int axis = node->attributes.axis;
    for (int operand = 0; operand < node->operand_count; operand++) {
        const Node *piece = graph_operand(graph, node, operand);
        if (!is_static_axis(piece->shape, axis)) {
            return "needs a static axis";
        }
        if (!is_tensor(piece, node->dtype,
                       shape_resized(node->shape, axis, piece->shape.dims[axis]))) {
            return "pieces differ in type, or along another axis";
        }
    }
    return NULL;
}

const char *check_reduction(const Graph *graph, const Node *node) {
    const Node *source = graph_operand(graph, node, 0);
    const Attributes *range = &node->attributes;
    if (range->axis < 0 || range->axis >= range->end_axis || range->end_axis > source->shape.rank) {
        return "no such axes";
    }
    return unless(source->dtype == DTYPE_F32, "takes f32");
}

const char *check_partial(const Graph *graph, const Node *node) {
    const char *fault = check_reduction(graph, node);
    if (fault != NULL) {
        return fault;
    }
    Shape source = graph_operand(graph, node, 0)->shape;
    int64_t columns = shape_product(source, node->attributes.end_axis, source.rank);
    return unless(node->attributes.axis == 0 &&
                      is_tensor(node, DTYPE_F32, SHAPE(node->shape.dims[0], columns)),
                  "must reduce leading axes to [parts, columns]");
}

// Tensor cores take codes only with the inner axis running fastest.
static bool has_usable_codes(const Graph *graph, const Node *node) {
    return product_operand_count(node) >= 4 &&
           dtype_is_code(graph_operand(graph, node, 1)->dtype) &&
           graph_is_column_major(graph, node->operands[0]) == node->attributes.transpose_a &&
           graph_is_column_major(graph, node->operands[1]) != node->attributes.transpose_b;
}

static const char *check_product_types(const Graph *graph, const Node *node) {
    const Node *a = graph_operand(graph, node, 0);
    if (dtype_is_code(a->dtype) && !has_usable_codes(graph, node)) {
        return "takes codes that lie along the inner axis, and their scales";
    }
    if (!dtype_is_code(a->dtype) &&
        (a->dtype != graph_operand(graph, node, 1)->dtype || !dtype_is_float(a->dtype))) {
        return "takes two float matrices of one type";
    }
    int addend = node_overwritten_operand(node);
    return unless(addend < 0 ||
                      is_tensor(graph_operand(graph, node, addend), node->dtype, node->shape),
                  "the addend differs in type or shape");
}

const char *check_matmul(const Graph *graph, const Node *node) {
    Shape a = graph_operand(graph, node, 0)->shape;
    Shape b = graph_operand(graph, node, 1)->shape;
    if (a.rank != 2 || b.rank != 2) {
        return "takes two float matrices of one type";
    }
    bool transpose_a = node->attributes.transpose_a;
    bool transpose_b = node->attributes.transpose_b;
    int64_t stacked = transpose_a || transpose_b ? 1 : product_groups(graph, node);
    if (a.dims[!transpose_a] * stacked != b.dims[transpose_b]) {
        return "the inner sizes differ";
    }
    int32_t inner_token_axis = transpose_a ? a.token_axis : 0;
    if (b.token_axis != inner_token_axis || (transpose_b && inner_token_axis != 0)) {
        return "a token axis must be the result's rows, or both inner axes";
    }
    return check_product_types(graph, node);
}

const char *check_scatter(const Graph *graph, const Node *node) {
    const Node *indices = graph_operand(graph, node, 1);
    return unless(
        dtype_is_float(node->dtype) && node->shape.rank > 0 && is_index_vector(indices) &&
            is_tensor(graph_operand(graph, node, 2), node->dtype, rows_for(node, indices)),
        "takes a float target, a vector of i32, and a row for each index");
}

static const char *check_attention_operands(const Graph *graph, const Node *node) {
    const Node *query = graph_operand(graph, node, ATTENTION_QUERY);
    const Node *key = graph_operand(graph, node, ATTENTION_KEY);
    const Node *value = graph_operand(graph, node, ATTENTION_VALUE);
    if (query->shape.rank != 3 || key->shape.rank != 3 || !dtype_is_float(query->dtype) ||
        key->dtype != query->dtype ||
        !is_tensor(value, key->dtype, shape_resized(key->shape, 2, value->shape.dims[2]))) {
        return "takes floats of one type, shaped [rows, heads, size]";
    }
    if (query->shape.dims[1] % key->shape.dims[1] != 0 ||
        query->shape.dims[2] != key->shape.dims[2]) {
        return "the keys' heads do not suit the queries'";
    }
    const Node *spans = graph_operand(graph, node, ATTENTION_QUERY_SPANS);
    Shape expected = shape_with_rows(spans->shape, SHAPE(2));
    return unless(
        is_tensor(spans, DTYPE_I32, expected) &&
            is_tensor(graph_operand(graph, node, ATTENTION_KEY_SPANS), DTYPE_I32, expected),
        "spans are [sequences, 2] i32");
}

const char *check_attention(const Graph *graph, const Node *node) {
    bool has_pages = node->operand_count > ATTENTION_PAGES;
    if (has_pages != (node->attributes.attention.page_size > 0) ||
        (has_pages && !is_index_vector(graph_operand(graph, node, ATTENTION_PAGES)))) {
        return "a page table is a vector of i32, and goes with a page size";
    }
    return check_attention_operands(graph, node);
}

const char *check_attention_backward(const Graph *graph, const Node *node) {
    const Node *output = graph_operand(graph, node, ATTENTION_OUTPUT);
    const Node *gradient = graph_operand(graph, node, ATTENTION_OUTPUT_GRADIENT);
    if (!is_tensor(gradient, output->dtype, output->shape)) {
        return "the gradient differs from the output";
    }
    return check_attention_operands(graph, node);
}

Node result_log_sum_exp(const Graph *graph, const Node *node, int index) {
    (void)graph;
    (void)index;
    return (Node){.dtype = DTYPE_F32,
                  .shape = shape_with_rows(node->shape, SHAPE(node->shape.dims[1]))};
}

Node result_like_operand(const Graph *graph, const Node *node, int index) {
    return *graph_operand(graph, node, index);
}

const char *check_result(const Graph *graph, const Node *node) {
    int index = node->attributes.index;
    return unless(index > 0 && index <= node_further_results(graph_operand(graph, node, 0)),
                  "no such result");
}

const char *check_element(const Graph *graph, const Node *node) {
    const Node *source = graph_operand(graph, node, 0);
    return unless(source->shape.token_axis == 0 && node_kind(source) != KIND_VIEW &&
                      node->attributes.start < shape_count(source->shape),
                  "takes a static tensor that is no view, and has that element");
}

// --- Collectives ---

// Whether the rows of `share` are one rank's of those of `whole`.
static bool has_share_of_rows(const Graph *graph, Shape share, Shape whole, MeshAxes ranks) {
    TokenAxis axis = graph->token_axes.items[share.token_axis];
    return share.rank > 0 && axis.whole == whole.token_axis &&
           (share.token_axis == 0 || axis.ranks == ranks) &&
           share.dims[0] * mesh_size(&graph->mesh, ranks) == whole.dims[0];
}

static const char *check_share(const Graph *graph, Shape share, Shape whole, MeshAxes ranks) {
    return unless(has_share_of_rows(graph, share, whole, ranks) &&
                      shape_equal(shape_resized(share, 0, 1), shape_resized(whole, 0, 1)),
                  "the ranks' shares do not make the whole");
}

const char *check_all_gather(const Graph *graph, const Node *node) {
    Shape source = graph_operand(graph, node, 0)->shape;
    return check_share(graph, source, node->shape, node->attributes.ranks);
}

const char *check_reduce_scatter(const Graph *graph, const Node *node) {
    Shape source = graph_operand(graph, node, 0)->shape;
    return dtype_is_float(node->dtype)
               ? check_share(graph, node->shape, source, node->attributes.ranks)
               : "takes floats";
}

const char *check_all_reduce(const Graph *graph, const Node *node) {
    return check_float(graph, node);
}

const char *check_all_to_all(const Graph *graph, const Node *node) {
    Shape source = graph_operand(graph, node, 0)->shape;
    Shape share = node->attributes.axis == 0 ? node->shape : source;
    Shape whole = node->attributes.axis == 0 ? source : node->shape;
    return unless(has_share_of_rows(graph, share, whole, node->attributes.ranks) &&
                      shape_count(share) == shape_count(whole),
                  "the ranks cannot split both axes evenly");
}
