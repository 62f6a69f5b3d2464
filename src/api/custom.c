// A caller's Triton functions as an op of a graph.
#include <inttypes.h>
#include <math.h>

#include "api/draft.h"
#include "api/function.h"
#include "jit/op.h"

#define FUNCTION "ingot_custom"

static int32_t count_weights(const IngotOp *op) {
    int32_t count = 0;
    while (count < COUNT_OF(op->weights) && op->weights[count].name != NULL) {
        count++;
    }
    return count;
}

static bool check_op(const IngotGraph *draft, const IngotOp *op, const IngotValue *inputs) {
    if (op == NULL || op->forward == NULL || inputs == NULL) {
        return draft_refuse(draft, FUNCTION, "it needs a forward function, and inputs");
    }
    if (op->input_count < 1 || op->input_count > CUSTOM_MOST_OPERANDS - count_weights(op)) {
        return draft_refuse(draft, FUNCTION,
                            "it has %d inputs and %d weights, and takes at least one input and at "
                            "most %d of both together",
                            op->input_count, count_weights(op), CUSTOM_MOST_OPERANDS);
    }
    return draft_is_sound(draft);
}

static bool take_inputs(const IngotGraph *draft, const IngotValue *inputs, int32_t count,
                        Value *operands) {
    for (int32_t index = 0; index < count; index++) {
        if (!draft_value(draft, FUNCTION, inputs[index], WANTS_FLOATS, &operands[index])) {
            return false;
        }
        const Node *first = graph_node(draft->graph, operands[0]);
        const Node *node = graph_node(draft->graph, operands[index]);
        if (node->dtype != first->dtype || node->shape.dims[1] != first->shape.dims[1]) {
            return draft_refuse(draft, FUNCTION,
                                "input %d has %" PRId64 " columns of %s, and input 0 has %" PRId64
                                " of %s",
                                index, node->shape.dims[1], dtype_name(node->dtype),
                                first->shape.dims[1], dtype_name(first->dtype));
        }
    }
    return true;
}

// Layers with the same functions share one op, and so its code.
static const CustomOp *find_op(Graph *graph, const IngotOp *op) {
    CustomKernels kernels = {
        {op->forward->parsed, op->backward != NULL ? op->backward->parsed : NULL}};
    CustomOp outline = {triton_function_name(op->forward->parsed), op->input_count,
                        count_weights(op)};
    for (Value value = 1; value < graph->nodes.count; value++) {
        const CustomOp *known = graph_node(graph, value)->attributes.custom;
        if (known != NULL && known->inputs == outline.inputs && known->weights == outline.weights &&
            known->kernels->functions[0] == kernels.functions[0] &&
            known->kernels->functions[1] == kernels.functions[1]) {
            return known;
        }
    }
    const CustomOp *made = op_create(&outline, kernels, &graph->arena, &graph->error);
    if (made == NULL) {
        error_add_context(&graph->error, FUNCTION);
    }
    return made;
}

static void add_weights(const IngotGraph *draft, const IngotOp *op, DType stored, Value *operands) {
    Graph *graph = draft->graph;
    Network network = {graph, stored};
    for (int32_t index = 0; index < count_weights(op); index++) {
        Weight weight = {
            .name = op->weights[index].name,
            .shape = SHAPE(graph_size(graph, operands[0], 1)),
            .initial_mean = op->weights[index].initial_mean,
        };
        if (draft_check_name(draft, FUNCTION, weight.name) &&
            draft_check_name(draft, FUNCTION, nn_own_weight(&network, weight).name)) {
            operands[op->input_count + index] = nn_weight_in_f32(&network, weight);
        }
    }
}

IngotValue ingot_custom(IngotGraph *graph, const char *name, const IngotOp *op,
                        const IngotValue *inputs, double epsilon, IngotType stored) {
    Value operands[CUSTOM_MOST_OPERANDS] = {0};
    DType dtype = DTYPE_F32;
    if (!isfinite(epsilon)) {
        draft_refuse(graph, FUNCTION, "epsilon is not finite");
    }
    if (!draft_check_name(graph, FUNCTION, name) || !check_op(graph, op, inputs) ||
        !take_inputs(graph, inputs, op->input_count, operands) ||
        !draft_float_type(graph, FUNCTION, stored, &dtype)) {
        return (IngotValue){0};
    }
    const CustomOp *custom = find_op(graph->graph, op);
    const char *outer = graph_enter(graph->graph, "%s", name);
    add_weights(graph, op, dtype, operands);
    Value y = draft_is_sound(graph) ? graph_custom(graph->graph, custom, operands, epsilon) : 0;
    graph_leave(graph->graph, outer);
    return draft_handle(graph, y);
}
