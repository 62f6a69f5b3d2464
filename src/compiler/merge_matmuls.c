#include "base/buffer.h"
#include "compiler/passes.h"
#include "graph/builder.h"
#include "graph/rewrite.h"

typedef struct {
    Value next_sibling;
    Value merged;  // in the new graph, once the first sibling has made it
    int64_t start; // of this product's columns in the merged one
} Sibling;

static bool casts_its_weight(const Graph *graph, const Node *product) {
    return graph_operand(graph, product, 1)->op == OP_CAST;
}

static const Binding *weight_of(const Graph *graph, const Node *product) {
    const Node *reader =
        casts_its_weight(graph, product) ? graph_operand(graph, product, 1) : product;
    return graph_binding_read_by(graph, reader->operands[reader->operand_count - 1]);
}

// x · Wᵀ for a parameter W, or a cast of one, that nothing else uses.
static bool is_projection(const Graph *graph, const int32_t *uses, const Node *node) {
    if (node->op != OP_MATMUL || node->operand_count != 2 || node->attributes.transpose_a ||
        !node->attributes.transpose_b) {
        return false;
    }
    const Binding *binding = weight_of(graph, node);
    return binding != NULL && binding_is_parameter(binding) && binding->written == 0 &&
           binding->weights[0].axes[0] != AXIS_SCORES && uses[node->operands[1]] == 1;
}

// A frozen parameter stays as `nn` stacked it. A reference model reads it too, but in only some of
// a job's programs, and they must all agree on what the parameters are.
static bool may_merge(const Graph *graph, const Node *product, bool keeps_parameters) {
    if (casts_its_weight(graph, product)) {
        return keeps_parameters;
    }
    return !keeps_parameters && binding_is_trained(weight_of(graph, product));
}

enum {
    SORTS_OF_WEIGHTS = 8
};

// Weights are siblings only if they are alike in these, as a parameter has one of each.
static int sort_of(const Binding *binding) {
    return binding_is_trained(binding) + 2 * binding_learns(binding) +
           4 * binding->placement.is_split;
}

// Layers may all read one value, yet each must keep its own weights, to be gathered or placed.
static bool lie_in_one_layer(const Graph *graph, const Node *a, const Node *b) {
    return a->op != OP_NONE && graph_layer_of(graph, a->scope) == graph_layer_of(graph, b->scope);
}

static Sibling *link_siblings(const Graph *graph, bool keeps_parameters) {
    Sibling *siblings = NEW_ARRAY(Sibling, graph->nodes.count);
    Value(*latest_projections)[SORTS_OF_WEIGHTS] =
        memory_allocate(graph->nodes.count, sizeof *latest_projections);
    int32_t *uses = graph_count_uses(graph);
    for (Value value = 1; value < graph->nodes.count; value++) {
        const Node *node = graph_node(graph, value);
        if (is_projection(graph, uses, node) && may_merge(graph, node, keeps_parameters)) {
            Value *latest = &latest_projections[node->operands[0]][sort_of(weight_of(graph, node))];
            if (lie_in_one_layer(graph, graph_node(graph, *latest), node)) {
                siblings[*latest].next_sibling = value;
            }
            *latest = value;
        }
    }
    free(uses);
    free(latest_projections);
    return siblings;
}

// Binds the siblings' weights as one parameter, and notes where each one's start.
static Value merge_parameters(const Rewrite *rewrite, Value first) {
    Sibling *siblings = rewrite->context;
    Graph *graph = rewrite->graph;
    Binding merged = {0};
    Buffer name = {0};
    Buffer weights = {0};
    int64_t rows = 0;
    for (Value value = first; value != 0; value = siblings[value].next_sibling) {
        merged = *graph_binding_read_by(rewrite->old, graph_node(rewrite->old, value)->operands[1]);
        buffer_format(&name, "%s%s", value == first ? "" : "+", merged.name);
        buffer_append(&weights, merged.weights, merged.weight_count * (int64_t)sizeof(Weight));
        siblings[value].start = rows;
        rows += merged.shape.dims[0];
    }
    merged.name = name.bytes;
    merged.shape.dims[0] = rows;
    merged.read = 0;
    merged.weights = (const Weight *)arena_copy(&graph->arena, weights.bytes, weights.size);
    merged.weight_count = (int32_t)(weights.size / (int64_t)sizeof(Weight));
    Value parameter = graph_read(graph, graph_bind(graph, merged));
    buffer_free(&name);
    buffer_free(&weights);
    return parameter;
}

// Parameters that must stay apart are cast into one matrix, as their casts are stored anyway.
static Value concatenate_casts(const Rewrite *rewrite, Value first) {
    Sibling *siblings = rewrite->context;
    Graph *graph = rewrite->graph;
    Int32Array casts = {0};
    int64_t rows = 0;
    for (Value value = first; value != 0; value = siblings[value].next_sibling) {
        const Node *cast = graph_operand(rewrite->old, graph_node(rewrite->old, value), 1);
        int32_t binding = graph_operand(rewrite->old, cast, 0)->attributes.index;
        array_push(&casts, graph_cast(graph, graph_read(graph, binding), cast->dtype));
        siblings[value].start = rows;
        rows += cast->shape.dims[0];
    }
    Value matrix = graph_concatenate(graph, casts.items, (int)casts.count, 0);
    array_free(&casts);
    return matrix;
}

static void merge_products(const Rewrite *rewrite, Value first) {
    Sibling *siblings = rewrite->context;
    Graph *graph = rewrite->graph;
    // "mlp.gate_proj" and "mlp.up_proj" become "mlp.gate_proj+up_proj".
    for (Value value = siblings[first].next_sibling; value != 0;
         value = siblings[value].next_sibling) {
        const char *scope = graph_node(rewrite->old, value)->scope;
        const char *dot = strrchr(scope, '.');
        graph->scope = arena_format(&graph->arena, "%s+%s", graph->scope, dot ? dot + 1 : scope);
    }
    const Node *product = graph_node(rewrite->old, first);
    Value matrix = casts_its_weight(rewrite->old, product) ? concatenate_casts(rewrite, first)
                                                           : merge_parameters(rewrite, first);
    Value merged = graph_matmul(graph, rewrite->renamed[product->operands[0]], false, matrix, true);
    for (Value value = first; value != 0; value = siblings[value].next_sibling) {
        siblings[value].merged = merged;
    }
}

static Value merge(const Rewrite *rewrite, Value old) {
    const Sibling *sibling = (const Sibling *)rewrite->context + old;
    if (sibling->merged == 0 && sibling->next_sibling != 0) {
        merge_products(rewrite, old);
    }
    if (sibling->merged == 0) {
        return rewrite_copy(rewrite, old);
    }
    return graph_slice(rewrite->graph, sibling->merged, 1, sibling->start,
                       graph_size(rewrite->old, old, 1));
}

void pass_merge_matmuls(Graph *graph, const CompileOptions *options) {
    Sibling *siblings = link_siblings(graph, options->keeps_parameters);
    graph_rewrite(graph, merge, siblings);
    free(siblings);
    graph_remove_dead_nodes(graph);
}
