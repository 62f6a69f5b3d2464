#include "graph/print.h"

#include <inttypes.h>

#include "graph/custom.h"

const char *phase_name(Phase phase) {
    static const char *const NAMES[] = {"forward", "backward", "update"};
    return NAMES[phase];
}

static void print_attributes(const Graph *graph, const Node *node, Buffer *text) {
    const Attributes *attributes = &node->attributes;
    switch (node->op) {
    case OP_READ:
        buffer_format(text, " %s", graph->bindings.items[attributes->index].name);
        break;
    case OP_CONSTANT:
        buffer_format(text, " %g", attributes->constant);
        break;
    case OP_SLICE:
        buffer_format(text, " axis=%d start=%" PRId64, attributes->axis, attributes->start);
        break;
    case OP_REVERSE:
    case OP_CONCATENATE:
        buffer_format(text, " axis=%d", attributes->axis);
        break;
    case OP_TRANSPOSE:
        buffer_format(text, " axes=%d,%d", attributes->axis, attributes->end_axis);
        break;
    case OP_SUM:
    case OP_MAX:
        buffer_format(text, " axes=%d:%d", attributes->axis, attributes->end_axis);
        break;
    case OP_PARTIAL:
    case OP_ALL_REDUCE:
        buffer_format(text, " %s", op_info(attributes->reduction)->name);
        break;
    case OP_MATMUL:
    case OP_GROUPED_MATMUL:
    case OP_BATCHED_MATMUL:
        buffer_format(text, " %c%c", attributes->transpose_a ? 'T' : 'N',
                      attributes->transpose_b ? 'T' : 'N');
        break;
    case OP_ATTENTION:
    case OP_ATTENTION_BACKWARD:
        buffer_format(text, " scale=%g causal=%d window=%d", attributes->attention.scale,
                      attributes->attention.causal, attributes->attention.window);
        break;
    case OP_CUSTOM:
    case OP_CUSTOM_BACKWARD:
        buffer_format(text, " %s", attributes->custom->name);
        break;
    case OP_RESULT:
        buffer_format(text, " index=%d", attributes->index);
        break;
    case OP_ELEMENT:
        buffer_format(text, " start=%" PRId64, attributes->start);
        break;
    default:
        break;
    }
    if (attributes->block != 0) {
        buffer_format(text, " block=%d", attributes->block);
    }
    buffer_append_string(text, attributes->is_column_major ? " column-major" : "");
}

static void print_node(const Graph *graph, Value value, Buffer *text) {
    const Node *node = graph_node(graph, value);
    buffer_format(text, "%%%d: %s%s = %s", value, dtype_name(node->dtype),
                  shape_text(node->shape).text, op_info(node->op)->name);
    for (int operand = 0; operand < node->operand_count; operand++) {
        buffer_format(text, " %%%d", node->operands[operand]);
    }
    print_attributes(graph, node, text);
    if (node_is_collective(node)) {
        buffer_format(text, " over %s", mesh_axes_text(node->attributes.ranks).text);
    }
    buffer_append_byte(text, '\n');
}

void graph_print(const Graph *graph, Buffer *text) {
    for (Value value = 1; value < graph->nodes.count; value++) {
        const Node *node = graph_node(graph, value);
        const Node *previous = graph_node(graph, value - 1);
        if (node->phase != previous->phase || strcmp(node->scope, previous->scope) != 0) {
            buffer_format(text, "# %s %s\n", phase_name(node->phase), node->scope);
        }
        print_node(graph, value, text);
    }
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        const Binding *binding = &graph->bindings.items[index];
        if (binding->written != 0) {
            buffer_format(text, "%s <- %%%d\n", binding->name, binding->written);
        }
    }
}
