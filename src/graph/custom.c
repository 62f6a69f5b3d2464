#include "graph/custom.h"

#include "graph/builder.h"
#include "graph/shape_rules.h"

Value graph_custom(Graph *graph, const CustomOp *op, const Value *operands, double epsilon) {
    const Node *first = graph_node(graph, operands[0]);
    Attributes attributes = {.constant = epsilon, .custom = op};
    return graph_add_node(graph, (Node){OP_CUSTOM, first->dtype, first->shape,
                                        op->inputs + op->weights, operands, attributes});
}

static bool is_weight(const CustomOp *op, int operand) {
    return operand >= op->inputs && operand < op->inputs + op->weights;
}

const char *check_custom(const Graph *graph, const Node *node) {
    const CustomOp *op = node->attributes.custom;
    if (op->inputs < 1 || op->inputs + op->weights > CUSTOM_MOST_OPERANDS ||
        !dtype_is_float(node->dtype) || node->shape.rank < 2) {
        return "takes rows of floats";
    }
    Shape row = SHAPE(node->shape.dims[node->shape.rank - 1]);
    bool fits = true;
    for (int index = 0; index < node->operand_count; index++) {
        const Node *operand = graph_operand(graph, node, index);
        fits &= is_weight(op, index) ? is_tensor(operand, DTYPE_F32, row)
                                     : is_tensor(operand, node->dtype, node->shape);
    }
    return unless(fits, "takes inputs of one type and shape, and weights of f32 as long as a row");
}

Node result_of_custom(const Graph *graph, const Node *node, int index) {
    if (!is_weight(node->attributes.custom, index)) {
        return *node;
    }
    int64_t columns = graph_operand(graph, node, index)->shape.dims[0];
    return (Node){.dtype = DTYPE_F32, .shape = SHAPE(CUSTOM_GRADIENT_PARTS, columns)};
}

Value gradient_custom(Graph *graph, Value value, int operand, Value gradient) {
    Node node = *graph_node(graph, value);
    const CustomOp *op = node.attributes.custom;
    if (!op->has_backward) {
        return graph_refuse(graph, "%s has no backward kernel", op->name);
    }
    Value operands[CUSTOM_MOST_OPERANDS + 1];
    memcpy(operands, node.operands, (size_t)node.operand_count * sizeof(Value));
    operands[node.operand_count++] = gradient;
    node.op = OP_CUSTOM_BACKWARD;
    node.operands = operands;
    Value result = graph_result(graph, graph_add_node(graph, node), operand);
    if (!is_weight(op, operand)) {
        return result;
    }
    return graph_reshape(graph, graph_reduce(graph, OP_SUM, result, 0),
                         graph_shape(graph, operands[operand]));
}
