#include "graph/rewrite.h"

// Moves the nodes into a read-only graph that borrows the rest, and leaves `graph` with none.
static Graph take_nodes(Graph *graph) {
    Graph old = {
        .nodes = graph->nodes,
        .token_axes = graph->token_axes,
        .objective = graph->objective,
        .later_layers = graph->later_layers,
    };
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        Binding *binding = &graph->bindings.items[index];
        array_push(&old.bindings, *binding);
        binding->read = 0;
        binding->written = 0;
    }
    graph->nodes = (NodeArray){0};
    array_push(&graph->nodes, graph_node(&old, 0));
    node_table_clear(&graph->node_numbers);
    return old;
}

void graph_rewrite(Graph *graph, RewriteRule *rule, void *context) {
    Graph old = take_nodes(graph);
    Rewrite rewrite = {graph, &old, NEW_ARRAY(Value, old.nodes.count), context};
    for (Value value = 1; value < old.nodes.count; value++) {
        graph->scope = graph_node(&old, value)->scope;
        graph->phase = graph_node(&old, value)->phase;
        rewrite.renamed[value] = rule(&rewrite, value);
    }
    graph->scope = "";
    for (int64_t index = 0; index < old.bindings.count; index++) {
        graph->bindings.items[index].written = rewrite.renamed[old.bindings.items[index].written];
    }
    graph->objective = rewrite.renamed[old.objective];
    free(rewrite.renamed);
    array_free(&old.nodes);
    array_free(&old.bindings);
}

Value rewrite_copy_as(const Rewrite *rewrite, Value old, Shape shape, const Value *operands) {
    Node node = *graph_node(rewrite->old, old);
    node.shape = shape;
    node.operands = operands;
    return graph_add_node(rewrite->graph, node);
}

Value rewrite_copy(const Rewrite *rewrite, Value old) {
    Node node = *graph_node(rewrite->old, old);
    if (node.op == OP_READ) {
        return graph_read(rewrite->graph, node.attributes.index);
    }
    Value few[8] = {0}; // spares nearly all nodes an allocation
    Value *operands =
        node.operand_count <= COUNT_OF(few) ? few : NEW_ARRAY(Value, node.operand_count);
    for (int operand = 0; operand < node.operand_count; operand++) {
        operands[operand] = rewrite->renamed[node.operands[operand]];
    }
    Value value = rewrite_copy_as(rewrite, old, node.shape, operands);
    if (operands != few) {
        free(operands);
    }
    return value;
}

static Value copy_if_needed(const Rewrite *rewrite, Value old) {
    const bool *needed = rewrite->context;
    return needed[old] ? rewrite_copy(rewrite, old) : 0;
}

void graph_remove_dead_nodes(Graph *graph) {
    bool *needed = NEW_ARRAY(bool, graph->nodes.count);
    needed[graph->objective] = true;
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        const Binding *binding = &graph->bindings.items[index];
        needed[binding->written] = true;
        // Another stage sends it in any case, so it needs memory to arrive in.
        needed[binding->read] |= binding->flow != FLOW_NONE;
    }
    for (Value value = (Value)graph->nodes.count - 1; value > 0; value--) {
        const Node *node = graph_node(graph, value);
        for (int operand = 0; needed[value] && operand < node->operand_count; operand++) {
            needed[node->operands[operand]] = true;
        }
    }
    graph_rewrite(graph, copy_if_needed, needed);
    free(needed);
}
