#include "nn/network.h"

#include "nn/lora.h"

Weight nn_own_weight(const Network *network, Weight weight) {
    Graph *graph = network->graph;
    weight.name = arena_format(&graph->arena, "%s.%s", graph->scope, weight.name);
    weight.is_frozen = network->freezes_model;
    weight.learning = network->learning;
    return weight;
}

Value nn_weight(const Network *network, Weight weight) {
    DType dtype = weight.is_wide ? DTYPE_F32 : network->dtype;
    return graph_parameter(network->graph, nn_own_weight(network, weight), dtype);
}

Value nn_weight_in_f32(const Network *network, Weight weight) {
    return graph_cast(network->graph, nn_weight(network, weight), DTYPE_F32);
}

const CustomOp *nn_replacement(const Network *network, const CustomOp *part) {
    for (const CustomOp *const *op = network->replacements; op != NULL && *op != NULL; op++) {
        if ((*op)->formula == part->formula) {
            return *op;
        }
    }
    return NULL;
}

Value nn_part(const Network *network, const CustomOp *part, const Value *operands, double epsilon) {
    const CustomOp *replacement = nn_replacement(network, part);
    return replacement != NULL ? graph_custom(network->graph, replacement, operands, epsilon)
                               : part->formula(network->graph, operands, epsilon);
}

Network nn_reference(const Network *network) {
    Network reference = *network;
    reference.freezes_model = true;
    reference.freezes_lora = true;
    reference.auxiliary = NULL;
    if (network->lora != NULL && !network->lora->is_loaded) {
        reference.lora = NULL;
    }
    return reference;
}
