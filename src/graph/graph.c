#include "graph/graph.h"

#include "base/prefix.h"

#include <string.h>

#include "base/buffer.h"

static const Node NO_VALUE = {.scope = ""};

Graph *graph_create(void) {
    Graph *graph = NEW(Graph);
    graph->scope = "";
    array_push(&graph->nodes, &NO_VALUE);
    array_push(&graph->token_axes, (TokenAxis){.name = ""});
    return graph;
}

void graph_destroy(Graph *graph) {
    // The last of a graph and its forks to be destroyed frees it.
    if (graph == NULL || graph->forks-- > 0) {
        return;
    }
    graph_destroy(graph->source);
    array_free(&graph->nodes);
    array_free(&graph->bindings);
    array_free(&graph->token_axes);
    node_table_free(&graph->node_numbers);
    map_free(&graph->binding_numbers);
    arena_free(&graph->arena);
    free(graph);
}

Graph *graph_fork(Graph *graph) {
    Graph *fork = NEW(Graph);
    *fork = (Graph){
        .objective = graph->objective,
        .mesh = graph->mesh,
        .later_layers = graph->later_layers,
        .error = graph->error,
        .scope = graph->scope,
        .phase = graph->phase,
        .node_numbers = node_table_copy(&graph->node_numbers),
        .source = graph,
    };
    for (Value value = 0; value < graph->nodes.count; value++) {
        array_push(&fork->nodes, graph->nodes.items[value]);
    }
    for (int64_t axis = 0; axis < graph->token_axes.count; axis++) {
        array_push(&fork->token_axes, graph->token_axes.items[axis]);
    }
    for (int64_t number = 0; number < graph->bindings.count; number++) {
        array_push(&fork->bindings, graph->bindings.items[number]);
        map_put_string(&fork->binding_numbers, graph->bindings.items[number].name, number);
    }
    graph->forks++;
    return fork;
}

Value graph_fail(Graph *graph, const char *format, ...) {
    if (error_failed(&graph->error)) {
        return 0;
    }
    va_list arguments;
    va_start(arguments, format);
    error_record_list(&graph->error, ERROR_RUNTIME, format, arguments);
    va_end(arguments);
    if (graph->scope[0] != '\0') {
        error_add_context(&graph->error, "%s", graph->scope);
    }
    return 0;
}

int node_overwritten_operand(const Node *node) {
    if (node->op == OP_SCATTER_ADD || node->op == OP_SCATTER_SET || node->op == OP_ALL_REDUCE) {
        return 0;
    }
    int count = node_is_product(node) ? product_operand_count(node) : 0;
    return count % 2 == 1 ? count - 1 : -1;
}

bool graph_is_column_major(const Graph *graph, Value value) {
    const Binding *binding = graph_binding_read_by(graph, value);
    return binding != NULL ? binding->is_column_major
                           : graph_node(graph, value)->attributes.is_column_major;
}

static bool may_read_columns(const Node *node) {
    return node_is_product(node) ||
           (node->op == OP_CONCATENATE && node->attributes.is_column_major);
}

// NULL if the node may stand at `position`; else what is wrong with it.
static const char *find_fault(const Graph *graph, const Node *node, int64_t position) {
    const OpInfo *info = op_info(node->op);
    if (info->operands >= 0 && node->operand_count != info->operands) {
        return "wrong number of operands";
    }
    for (int operand = 0; operand < node->operand_count; operand++) {
        if (node->operands[operand] <= 0 || node->operands[operand] >= position) {
            return "an operand is not defined before it";
        }
        if (graph_is_column_major(graph, node->operands[operand]) && !may_read_columns(node)) {
            return "cannot read a column-major matrix";
        }
    }
    if (node->shape.rank > MAX_RANK) {
        return "too many axes";
    }
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (node->shape.dims[axis] < 1) {
            return "an axis is empty";
        }
    }
    return node->dtype == DTYPE_F16 ? "f16 is a storage format only" : info->check(graph, node);
}

static Value refuse(Graph *graph, const Node *node, const char *fault) {
    Buffer operands = {0};
    for (int index = 0; index < node->operand_count; index++) {
        Value value = node->operands[index];
        const Node *operand =
            graph_node(graph, value > 0 && value < graph->nodes.count ? value : 0);
        buffer_format(&operands, "%s%s%s", index ? ", " : "", dtype_name(operand->dtype),
                      shape_text(operand->shape).text);
    }
    graph_fail(graph, "%s(%s): %s", op_info(node->op)->name, buffer_string(&operands), fault);
    buffer_free(&operands);
    return 0;
}

static void append_node(Graph *graph, const Node *node) {
    Node *copy = ARENA_NEW(&graph->arena, Node);
    *copy = *node;
    copy->operands = (const Value *)arena_copy(&graph->arena, node->operands,
                                               node->operand_count * (int64_t)sizeof(Value));
    array_push(&graph->nodes, copy);
}

Value graph_add_node(Graph *graph, Node node) {
    if (error_failed(&graph->error)) {
        return 0;
    }
    node.scope = graph->scope;
    node.phase = graph->phase;
    const char *fault = find_fault(graph, &node, graph->nodes.count);
    if (fault != NULL) {
        return refuse(graph, &node, fault);
    }
    if (node.op == OP_RESULT) {
        node.phase = graph_operand(graph, &node, 0)->phase;
    }
    Value next = (Value)graph->nodes.count;
    Value value = node_table_intern(&graph->node_numbers, graph->nodes.items, &node, next);
    if (value == next) {
        append_node(graph, &node);
    }
    return value;
}

int32_t graph_find_binding(const Graph *graph, const char *name) {
    return (int32_t)map_get_string(&graph->binding_numbers, name, -1);
}

int32_t graph_bind(Graph *graph, Binding binding) {
    if (error_failed(&graph->error)) {
        return -1;
    }
    int32_t number = graph_find_binding(graph, binding.name);
    if (number < 0) {
        number = (int32_t)graph->bindings.count;
        binding.name = arena_string(&graph->arena, binding.name);
        array_push(&graph->bindings, binding);
        map_put_string(&graph->binding_numbers, binding.name, number);
        return number;
    }
    const Binding *known = &graph->bindings.items[number];
    if (known->kind != binding.kind || known->dtype != binding.dtype ||
        !shape_equal(known->shape, binding.shape)) {
        graph_fail(graph, "two different tensors are named %s", binding.name);
        return -1;
    }
    return number;
}

Value graph_read(Graph *graph, int32_t binding) {
    if (binding < 0) {
        return 0;
    }
    Binding *entry = &graph->bindings.items[binding];
    if (entry->read == 0) {
        Node node = {OP_READ, entry->dtype, entry->shape, .attributes.index = binding};
        entry->read = graph_add_node(graph, node);
    }
    return entry->read;
}

const Binding *graph_binding_read_by(const Graph *graph, Value value) {
    const Node *node = graph_node(graph, value);
    return node->op == OP_READ ? &graph->bindings.items[node->attributes.index] : NULL;
}

int32_t graph_find_token_axis(const Graph *graph, const char *name) {
    for (int32_t axis = 1; axis < graph->token_axes.count; axis++) {
        if (strcmp(graph->token_axes.items[axis].name, name) == 0) {
            return axis;
        }
    }
    return 0;
}

int32_t graph_source_axis(const Graph *graph, int32_t token_axis) {
    int32_t source = graph->token_axes.items[token_axis].source;
    return source != 0 ? source : token_axis;
}

Value graph_view_base(const Graph *graph, Value value) {
    while (node_kind(graph_node(graph, value)) == KIND_VIEW) {
        value = graph_node(graph, value)->operands[0];
    }
    return value;
}

int32_t graph_layer_of(const Graph *graph, const char *scope) {
    LaterLayers later = graph->later_layers;
    int32_t first = later.scope != NULL && has_prefix(scope, later.scope) ? later.first : 0;
    for (const char *dot = strchr(scope, '.'); dot != NULL; dot = strchr(dot + 1, '.')) {
        if (dot[1] >= '0' && dot[1] <= '9') {
            return first + (int32_t)strtol(dot + 1, NULL, 10);
        }
    }
    return -1;
}

int32_t graph_count_layers(const Graph *graph) {
    int32_t last = -1;
    for (Value value = 1; value < graph->nodes.count; value++) {
        const Node *node = graph_node(graph, value);
        int32_t layer = node_kind(node) == KIND_COARSE ? graph_layer_of(graph, node->scope) : -1;
        last = layer > last ? layer : last;
    }
    return last + 1;
}

int32_t *graph_count_uses(const Graph *graph) {
    int32_t *uses = NEW_ARRAY(int32_t, graph->nodes.count);
    for (Value value = 1; value < graph->nodes.count; value++) {
        const Node *node = graph_node(graph, value);
        for (int operand = 0; operand < node->operand_count; operand++) {
            uses[node->operands[operand]]++;
        }
    }
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        uses[graph->bindings.items[index].written]++;
    }
    uses[graph->objective]++;
    return uses;
}

static bool fits_binding(const Graph *graph, const Binding *binding, Value value) {
    if (value == 0) {
        return true;
    }
    return value < graph->nodes.count && graph_dtype(graph, value) == binding->dtype &&
           shape_equal(graph_shape(graph, value), binding->shape);
}

bool graph_verify(const Graph *graph, Error *error) {
    if (error_failed(&graph->error)) {
        return error_set(error, graph->error.kind, "%s", graph->error.message);
    }
    for (Value value = 1; value < graph->nodes.count; value++) {
        const Node *node = graph_node(graph, value);
        const char *fault = find_fault(graph, node, value);
        if (fault != NULL) {
            return error_set(error, ERROR_RUNTIME, "%s: %%%d = %s: %s", node->scope, value,
                             op_info(node->op)->name, fault);
        }
    }
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        const Binding *binding = &graph->bindings.items[index];
        if (!fits_binding(graph, binding, binding->read) ||
            !fits_binding(graph, binding, binding->written)) {
            return error_set(error, ERROR_RUNTIME,
                             "%s is bound to a value of another type or shape", binding->name);
        }
    }
    return true;
}
