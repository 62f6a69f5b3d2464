#include "graph/builder.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/hash.h"

#define MOST_PRODUCT_OPERANDS 6

static int positive_axis(const Graph *graph, Value x, int axis) {
    return axis < 0 ? axis + graph_shape(graph, x).rank : axis;
}

int64_t graph_size(const Graph *graph, Value x, int axis) {
    Shape shape = graph_shape(graph, x);
    axis = positive_axis(graph, x, axis);
    return axis >= 0 && axis < shape.rank ? shape.dims[axis] : 1;
}

const char *graph_enter(Graph *graph, const char *format, ...) {
    const char *outer = graph->scope;
    Buffer scope = {0};
    buffer_format(&scope, "%s%s", outer, outer[0] ? "." : "");
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(&scope, format, arguments);
    va_end(arguments);
    graph->scope = arena_string(&graph->arena, scope.bytes);
    buffer_free(&scope);
    return outer;
}

void graph_leave(Graph *graph, const char *outer_scope) {
    graph->scope = outer_scope;
}

// --- The boundary ---

Shape graph_token_axis(Graph *graph, TokenAxis axis) {
    if (graph_find_token_axis(graph, axis.name) != 0) {
        graph_fail(graph, "two token axes are named %s", axis.name);
    }
    axis.name = arena_string(&graph->arena, axis.name);
    array_push(&graph->token_axes, axis);
    return (Shape){1, (int32_t)graph->token_axes.count - 1, {axis.capacity}};
}

Shape graph_multiple_shape(Graph *graph, Shape shape, int64_t factor) {
    shape.dims[0] *= factor;
    if (shape.token_axis == 0 || factor == 1) {
        return shape;
    }
    int32_t number = graph_source_axis(graph, shape.token_axis);
    TokenAxis source = graph->token_axes.items[number];
    TokenAxis axis = {.capacity = shape.dims[0], .is_chunk = source.is_chunk, .source = number};
    axis.factor = axis.capacity / source.capacity;
    axis.granule = source.granule * axis.factor;
    axis.name = arena_format(&graph->arena, "%s*%" PRId64, source.name, axis.factor);
    int32_t known = graph_find_token_axis(graph, axis.name);
    shape.token_axis = known != 0 ? known : graph_token_axis(graph, axis).token_axis;
    return shape;
}

Value graph_input(Graph *graph, const char *name, DType dtype, Shape shape) {
    return graph_read(graph, graph_bind(graph, (Binding){name, BINDING_INPUT, dtype, shape}));
}

void graph_output(Graph *graph, const char *name, Value value) {
    Binding binding = {name, BINDING_OUTPUT, graph_dtype(graph, value), graph_shape(graph, value)};
    int32_t number = graph_bind(graph, binding);
    if (number >= 0 && graph->bindings.items[number].written != 0) {
        graph_fail(graph, "two outputs are named %s", name);
    } else if (number >= 0) {
        graph->bindings.items[number].written = value;
    }
}

Value graph_table(Graph *graph, const float *elements, Shape shape) {
    // Named by its contents, so that equal tables are one.
    int64_t bytes = shape_count(shape) * (int64_t)sizeof(float);
    uint64_t hash = hash_bytes(elements, bytes, hash_string(shape_text(shape).text, 0));
    Binding binding = {
        .name = arena_format(&graph->arena, "table-%016" PRIx64, hash),
        .kind = BINDING_TABLE,
        .dtype = DTYPE_F32,
        .shape = shape,
        .table = (const float *)arena_copy(&graph->arena, elements, bytes),
    };
    return graph_read(graph, graph_bind(graph, binding));
}

static Value read_state(Graph *graph, Binding binding) {
    if (binding.shape.token_axis != 0) {
        return graph_fail(graph, "the state %s has a token axis", binding.name);
    }
    return graph_read(graph, graph_bind(graph, binding));
}

Value graph_state(Graph *graph, const char *name, DType dtype, Shape shape) {
    return read_state(graph, (Binding){name, BINDING_STATE, dtype, shape});
}

Value graph_cache(Graph *graph, const char *name, DType dtype, Shape shape) {
    return read_state(graph, (Binding){name, BINDING_STATE, dtype, shape, .is_cache = true});
}

Value graph_companion(Graph *graph, Value parameter, const char *role, DType dtype) {
    return graph_encoded_companion(graph, parameter, role, dtype, graph_shape(graph, parameter));
}

Value graph_parameter(Graph *graph, Weight weight, DType dtype) {
    Weight *copy = ARENA_NEW(&graph->arena, Weight);
    *copy = weight;
    copy->name = arena_string(&graph->arena, weight.name);
    // A frozen weight can stand beside its trained self, as in a reference model.
    const char *name =
        arena_format(&graph->arena, "%s%s", weight.is_frozen ? "frozen." : "", weight.name);
    Binding binding = {name,         BINDING_STATE,   dtype,
                       weight.shape, .weights = copy, .weight_count = 1};
    return graph_read(graph, graph_bind(graph, binding));
}

Value graph_encoded_companion(Graph *graph, Value parameter, const char *role, DType dtype,
                              Shape shape) {
    const Binding *owner = graph_binding_read_by(graph, parameter);
    if (owner == NULL || !binding_is_parameter(owner)) {
        return graph_fail(graph, "only a parameter can have a companion");
    }
    Binding binding = {
        .name = arena_format(&graph->arena, "%s:%s", owner->name, role),
        .kind = BINDING_STATE,
        .dtype = dtype,
        .shape = shape,
        .weights = owner->weights,
        .weight_count = owner->weight_count,
        .experts = owner->experts,
        .role = arena_string(&graph->arena, role),
        .placement = owner->placement,
    };
    return graph_read(graph, graph_bind(graph, binding));
}

void graph_update(Graph *graph, Value state, Value updated) {
    const Binding *binding = graph_binding_read_by(graph, state);
    if (binding == NULL || binding->kind != BINDING_STATE || binding->written != 0) {
        graph_fail(graph, "only state can be updated, and only once");
        return;
    }
    graph->bindings.items[graph_node(graph, state)->attributes.index].written = updated;
}

// --- Sources ---

Value graph_constant(Graph *graph, DType dtype, double constant) {
    return graph_add_node(graph, (Node){OP_CONSTANT, dtype, .attributes.constant = constant});
}

Value graph_constant_like(Graph *graph, Value like, double constant) {
    return graph_constant(graph, graph_dtype(graph, like), constant);
}

Value graph_zeros(Graph *graph, DType dtype, Shape shape) {
    return graph_broadcast(graph, graph_constant(graph, dtype, 0), shape);
}

Value graph_iota(Graph *graph, int64_t size) {
    return graph_add_node(graph, (Node){OP_IOTA, DTYPE_I32, SHAPE(size)});
}

Value graph_row_numbers(Graph *graph, Value like) {
    Shape shape = shape_with_rows(graph_shape(graph, like), SCALAR_SHAPE);
    return graph_add_node(graph, (Node){OP_IOTA, DTYPE_I32, shape});
}

// --- Pointwise ---

// The shape with axes of size 1 in front. A token axis cannot move, so it is left for the shape
// rule to refuse.
static Shape with_rank(Shape shape, int rank) {
    if (shape.rank >= rank || shape.token_axis != 0) {
        return shape;
    }
    Shape padded = {.rank = rank};
    int added = rank - shape.rank;
    for (int axis = 0; axis < rank; axis++) {
        padded.dims[axis] = axis < added ? 1 : shape.dims[axis - added];
    }
    return padded;
}

static Shape common_shape(Shape a, Shape b) {
    Shape common = with_rank(a, b.rank);
    b = with_rank(b, common.rank);
    for (int axis = 0; axis < common.rank; axis++) {
        common.dims[axis] = common.dims[axis] == 1 ? b.dims[axis] : common.dims[axis];
    }
    common.token_axis = common.token_axis ? common.token_axis : b.token_axis;
    return common;
}

static Value pointwise(Graph *graph, Op op, DType dtype, Value *operands, int count) {
    Shape shape = graph_shape(graph, operands[0]);
    for (int index = 1; index < count; index++) {
        shape = common_shape(shape, graph_shape(graph, operands[index]));
    }
    for (int index = 0; index < count; index++) {
        operands[index] = graph_broadcast(graph, operands[index], shape);
    }
    return graph_add_node(graph, (Node){op, dtype, shape, count, operands});
}

Value graph_unary(Graph *graph, Op op, Value x) {
    return pointwise(graph, op, op_result_dtype(op, graph_dtype(graph, x)), &x, 1);
}

Value graph_binary(Graph *graph, Op op, Value a, Value b) {
    return pointwise(graph, op, op_result_dtype(op, graph_dtype(graph, a)), (Value[]){a, b}, 2);
}

Value graph_select(Graph *graph, Value condition, Value if_true, Value if_false) {
    Value operands[] = {condition, if_true, if_false};
    return pointwise(graph, OP_SELECT, graph_dtype(graph, if_true), operands, 3);
}

Value graph_cast(Graph *graph, Value x, DType dtype) {
    return graph_dtype(graph, x) == dtype ? x : pointwise(graph, OP_CAST, dtype, &x, 1);
}

Value graph_add(Graph *graph, Value a, Value b) {
    return graph_binary(graph, OP_ADD, a, b);
}

Value graph_subtract(Graph *graph, Value a, Value b) {
    return graph_binary(graph, OP_SUBTRACT, a, b);
}

Value graph_multiply(Graph *graph, Value a, Value b) {
    return graph_binary(graph, OP_MULTIPLY, a, b);
}

Value graph_divide(Graph *graph, Value a, Value b) {
    return graph_binary(graph, OP_DIVIDE, a, b);
}

Value graph_scale(Graph *graph, Value x, double factor) {
    return factor == 1 ? x : graph_multiply(graph, x, graph_constant_like(graph, x, factor));
}

Value graph_shift(Graph *graph, Value x, double addend) {
    return graph_add(graph, x, graph_constant_like(graph, x, addend));
}

static Value with_constant(Graph *graph, Op op, Value x, double constant) {
    return graph_binary(graph, op, x, graph_constant_like(graph, x, constant));
}

Value graph_quotient(Graph *graph, Value x, int64_t divisor) {
    return divisor == 1 ? x : with_constant(graph, OP_QUOTIENT, x, (double)divisor);
}

Value graph_at_least(Graph *graph, Value x, double least) {
    return with_constant(graph, OP_MAXIMUM, x, least);
}

Value graph_at_most(Graph *graph, Value x, double most) {
    return with_constant(graph, OP_MINIMUM, x, most);
}

Value graph_is_below(Graph *graph, Value x, double limit) {
    return with_constant(graph, OP_LESS, x, limit);
}

Value graph_where(Graph *graph, Value condition, Value x, double otherwise) {
    return graph_select(graph, condition, x, graph_constant_like(graph, x, otherwise));
}

// --- Views ---

// An op of one operand that keeps its type.
static Value derive(Graph *graph, Op op, Value x, Shape shape, Attributes attributes) {
    return graph_add_node(graph, (Node){op, graph_dtype(graph, x), shape, 1, &x, attributes});
}

Value graph_reshape(Graph *graph, Value x, Shape shape) {
    if (graph_node(graph, x)->op == OP_RESHAPE) {
        x = graph_node(graph, x)->operands[0];
    }
    if (shape_equal(graph_shape(graph, x), shape)) {
        return x;
    }
    return derive(graph, OP_RESHAPE, x, shape, (Attributes){0});
}

Value graph_reshape_rows(Graph *graph, Value x, Shape row) {
    return graph_reshape(graph, x, shape_with_rows(graph_shape(graph, x), row));
}

Value graph_merge_rows(Graph *graph, Value x) {
    Shape shape = graph_shape(graph, x);
    Shape merged = graph_multiple_shape(graph, shape, graph_size(graph, x, 1));
    for (int axis = 1; axis < shape.rank - 1; axis++) {
        merged.dims[axis] = shape.dims[axis + 1];
    }
    merged.rank = shape.rank > 1 ? shape.rank - 1 : shape.rank;
    return graph_reshape(graph, x, merged);
}

Value graph_broadcast(Graph *graph, Value x, Shape shape) {
    if (graph_shape(graph, x).rank < shape.rank) {
        x = graph_reshape(graph, x, with_rank(graph_shape(graph, x), shape.rank));
    }
    if (shape_equal(graph_shape(graph, x), shape)) {
        return x;
    }
    return derive(graph, OP_BROADCAST, x, shape, (Attributes){0});
}

Value graph_slice(Graph *graph, Value x, int axis, int64_t start, int64_t size) {
    axis = positive_axis(graph, x, axis);
    Shape shape = shape_resized(graph_shape(graph, x), axis, size);
    if (start == 0 && shape_equal(shape, graph_shape(graph, x))) {
        return x;
    }
    return derive(graph, OP_SLICE, x, shape, (Attributes){.axis = axis, .start = start});
}

Value graph_reverse(Graph *graph, Value x, int axis) {
    Attributes attributes = {.axis = positive_axis(graph, x, axis)};
    return derive(graph, OP_REVERSE, x, graph_shape(graph, x), attributes);
}

Value graph_transpose(Graph *graph, Value x, int axis, int other_axis) {
    axis = positive_axis(graph, x, axis);
    other_axis = positive_axis(graph, x, other_axis);
    Shape shape = shape_resized(graph_shape(graph, x), axis, graph_size(graph, x, other_axis));
    shape = shape_resized(shape, other_axis, graph_size(graph, x, axis));
    return derive(graph, OP_TRANSPOSE, x, shape,
                  (Attributes){.axis = axis, .end_axis = other_axis});
}

// --- The rest ---

Value graph_concatenate(Graph *graph, const Value *pieces, int count, int axis) {
    if (count <= 1) {
        return count == 1 ? pieces[0] : graph_fail(graph, "nothing to concatenate");
    }
    axis = positive_axis(graph, pieces[0], axis);
    int64_t size = 0;
    for (int index = 0; index < count; index++) {
        size += graph_size(graph, pieces[index], axis);
    }
    const Node *first = graph_node(graph, pieces[0]);
    Shape shape = shape_resized(first->shape, axis, size);
    return graph_add_node(
        graph, (Node){OP_CONCATENATE, first->dtype, shape, count, pieces, {.axis = axis}});
}

Value graph_gather(Graph *graph, Value table, Value indices) {
    Shape shape = shape_resized(graph_shape(graph, table), 0, graph_size(graph, indices, 0));
    shape.token_axis = graph_shape(graph, indices).token_axis;
    Value operands[] = {table, indices};
    return graph_add_node(graph, (Node){OP_GATHER, graph_dtype(graph, table), shape, 2, operands});
}

Value graph_scatter(Graph *graph, Op op, Value target, Value indices, Value updates) {
    const Node *node = graph_node(graph, target);
    Value operands[] = {target, indices, updates};
    return graph_add_node(graph, (Node){op, node->dtype, node->shape, 3, operands});
}

Value graph_reduce_axes(Graph *graph, Op op, Value x, int first, int end) {
    Shape shape = graph_shape(graph, x);
    for (int axis = first; axis < end; axis++) {
        shape = shape_resized(shape, axis, 1);
    }
    if (shape_equal(shape, graph_shape(graph, x))) {
        return x;
    }
    return derive(graph, op, x, shape, (Attributes){.axis = first, .end_axis = end});
}

Value graph_reduce(Graph *graph, Op op, Value x, int axis) {
    axis = positive_axis(graph, x, axis);
    return graph_reduce_axes(graph, op, x, axis, axis + 1);
}

Value graph_total(Graph *graph, Value x) {
    Value sum = graph_reduce_axes(graph, OP_SUM, x, 0, graph_shape(graph, x).rank);
    return graph_reshape(graph, sum, SCALAR_SHAPE);
}

Value graph_matmul(Graph *graph, Value a, bool transpose_a, Value b, bool transpose_b) {
    Shape shape = SHAPE(graph_size(graph, a, transpose_a), graph_size(graph, b, !transpose_b));
    shape.token_axis = transpose_a ? 0 : graph_shape(graph, a).token_axis;
    Attributes attributes = {.transpose_a = transpose_a, .transpose_b = transpose_b};
    Value operands[] = {a, b};
    return graph_add_node(graph,
                          (Node){OP_MATMUL, graph_dtype(graph, a), shape, 2, operands, attributes});
}

Value graph_product_like(Graph *graph, Node product, const Value *operands, int count) {
    Value all[MOST_PRODUCT_OPERANDS];
    memcpy(all, operands, (size_t)count * sizeof *all);
    all[count] = product_offsets(&product);
    product.operand_count = count + (product.op == OP_GROUPED_MATMUL);
    product.operands = all;
    return graph_add_node(graph, product);
}

Value graph_widen_product(Graph *graph, Value product) {
    Node wide = *graph_node(graph, product);
    wide.dtype = DTYPE_F32;
    return product != 0 ? graph_add_node(graph, wide) : 0;
}

Value graph_result(Graph *graph, Value value, int index) {
    const Node *node = graph_node(graph, value);
    if (index == 0 || value == 0) {
        return value;
    }
    Node result = op_info(node->op)->result(graph, node, index);
    return graph_add_node(
        graph, (Node){OP_RESULT, result.dtype, result.shape, 1, &value, {.index = index}});
}

Value graph_attention(Graph *graph, AttentionInputs inputs) {
    Value operands[] = {inputs.query,       inputs.key,       inputs.value,
                        inputs.query_spans, inputs.key_spans, inputs.pages};
    const Node *query = graph_node(graph, inputs.query);
    Node node = {
        .op = OP_ATTENTION,
        .dtype = query->dtype,
        .shape = shape_resized(query->shape, 2, graph_size(graph, inputs.value, -1)),
        .operand_count = inputs.pages ? ATTENTION_PAGES + 1 : ATTENTION_PAGES,
        .operands = operands,
        .attributes = {.longest = inputs.longest, .attention = inputs.options},
    };
    return graph_add_node(graph, node);
}

Value graph_attention_log_sum_exp(Graph *graph, Value attention) {
    return graph_result(graph, attention, 1);
}
