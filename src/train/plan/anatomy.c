#include "train/plan/anatomy.h"

#include "models/folder.h"

static void count_parameter(Anatomy *anatomy, const Graph *graph, const Binding *parameter) {
    int64_t count = shape_count(parameter->shape);
    int32_t layer = graph_layer_of(graph, parameter->name);
    anatomy->parameters += count;
    anatomy->in_experts += parameter->experts != 0 ? count : 0;
    if (layer >= 0 && layer < MOST_LAYERS) {
        anatomy->in_layers[layer] += count;
    }
}

Anatomy anatomy_of(const Model *model) {
    Graph *graph = model_graph(model);
    Anatomy anatomy = {0};
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        if (binding_is_parameter(&graph->bindings.items[index])) {
            count_parameter(&anatomy, graph, &graph->bindings.items[index]);
        }
    }
    for (Value value = 1; value < graph->nodes.count; value++) {
        anatomy.routing_layers += graph_node(graph, value)->op == OP_SORT;
    }
    graph_destroy(graph);
    return anatomy;
}
