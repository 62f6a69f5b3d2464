#include "compiler/index.h"
#include "compiler/passes.h"
#include "graph/builder.h"
#include "graph/custom.h"
#include "graph/rewrite.h"

typedef struct {
    Value value;
    Phase phase; // of its readers
} Copy;

typedef struct {
    int32_t *uses;
    IndexPool indices;
    Copy *readable; // by old value: its latest copy that a coarse op only reads
} Context;

static bool is_computed(const Node *node) {
    OpKind kind = node_kind(node);
    return kind == KIND_POINTWISE || kind == KIND_GATHER || kind == KIND_REDUCTION;
}

static bool lies_in_rows(const Rewrite *rewrite, Value old, bool takes_stride) {
    Context *context = rewrite->context;
    const Node *node = graph_node(rewrite->old, old);
    Op base = graph_node(rewrite->old, graph_view_base(rewrite->old, old))->op;
    RowPattern pattern;
    if (base == OP_CONSTANT || base == OP_IOTA ||
        !index_match_rows(&context->indices, rewrite->old, old, &pattern)) {
        return false;
    }
    return takes_stride || pattern.stride == shape_product(node->shape, 1, node->shape.rank);
}

static bool can_be_overwritten(const Rewrite *rewrite, Value old, Value writer) {
    const Context *context = rewrite->context;
    const Node *node = graph_node(rewrite->old, old);
    if (context->uses[old] != 1) {
        return false;
    }
    if (node->op == OP_READ) {
        return graph_binding_read_by(rewrite->old, old)->written == writer;
    }
    // If this node overwrote state in its turn, the state would have a second use.
    return is_computed(node) || node_kind(node) == KIND_COARSE;
}

// A coarse op writes rows at any stride, so it can fill some columns of a concatenation.
static bool can_be_placed(const Rewrite *rewrite, Value old, const Node *concatenation) {
    const Context *context = rewrite->context;
    const Node *node = graph_node(rewrite->old, old);
    if (node->op == OP_RESHAPE && context->uses[old] == 1) {
        return can_be_placed(rewrite, node->operands[0], concatenation);
    }
    if (node->op == OP_PARTIAL || node->attributes.is_column_major) {
        return true; // no kernel could copy these, so each is made for one concatenation
    }
    bool is_strided_result =
        node->op == OP_RESULT && graph_operand(rewrite->old, node, 0)->op == OP_ATTENTION_BACKWARD;
    return context->uses[old] == 1 && concatenation->attributes.axis == 1 &&
           (is_strided_result || (node->op == OP_MATMUL && node->operand_count % 2 == 0)) &&
           node->shape.dims[0] == concatenation->shape.dims[0];
}

// Indices, spans, scores, listed keys and what a collective carries are passed without one.
static bool takes_stride(const Graph *graph, const Node *node, int operand) {
    if (node_is_custom(node)) {
        uint32_t strided = node->attributes.custom->takes_stride[node->op == OP_CUSTOM_BACKWARD];
        return (strided >> operand & 1) != 0 && node->shape.rank == 2;
    }
    if (op_info(node->op)->looks_up) {
        return operand != LISTED_TABLE && graph_operand(graph, node, operand)->shape.rank == 3;
    }
    return dtype_is_float(graph_operand(graph, node, operand)->dtype) && node->op != OP_TOP &&
           !node_is_collective(node);
}

static bool needs_copy(const Rewrite *rewrite, Value user, int operand) {
    const Node *node = graph_node(rewrite->old, user);
    Value old = node->operands[operand];
    if (node->op == OP_CONCATENATE) {
        return !can_be_placed(rewrite, old, node);
    }
    if (operand == node_overwritten_operand(node)) {
        return !can_be_overwritten(rewrite, old, user);
    }
    return !lies_in_rows(rewrite, old, takes_stride(rewrite->old, node, operand));
}

// The copy belongs where its operand was made, as it will become part of that kernel.
static Value copy_of(Graph *graph, Value value) {
    const char *scope = graph->scope;
    Phase phase = graph->phase;
    const Node *source = graph_node(graph, graph_view_base(graph, value));
    if (node_kind(source) != KIND_SOURCE) {
        graph->scope = source->scope;
        graph->phase = source->phase;
    }
    // These copies exist to have memory of their own, so no two may become one node.
    Node node = {OP_COPY,
                 graph_dtype(graph, value),
                 graph_shape(graph, value),
                 1,
                 &value,
                 {.index = (int32_t)graph->nodes.count}};
    Value copy = graph_add_node(graph, node);
    graph->scope = scope;
    graph->phase = phase;
    return copy;
}

// Ops that only read a copy share it, but within a phase: it is not worth keeping for the next.
static Value copy_for(const Rewrite *rewrite, const Node *user, int operand) {
    Context *context = rewrite->context;
    Graph *graph = rewrite->graph;
    Value old = user->operands[operand];
    if (user->op == OP_CONCATENATE || operand == node_overwritten_operand(user)) {
        return copy_of(graph, rewrite->renamed[old]);
    }
    Copy *latest = &context->readable[old];
    if (latest->value == 0 || latest->phase != user->phase) {
        *latest = (Copy){copy_of(graph, rewrite->renamed[old]), user->phase};
    }
    return latest->value;
}

static Value copy_operands(const Rewrite *rewrite, Value old) {
    Node node = *graph_node(rewrite->old, old);
    if (node_kind(&node) != KIND_COARSE && node.op != OP_CONCATENATE) {
        return rewrite_copy(rewrite, old);
    }
    Value *operands = NEW_ARRAY(Value, node.operand_count);
    for (int operand = 0; operand < node.operand_count; operand++) {
        operands[operand] = rewrite->renamed[node.operands[operand]];
        if (needs_copy(rewrite, old, operand)) {
            operands[operand] = copy_for(rewrite, &node, operand);
        }
    }
    node.operands = operands;
    Value value = graph_add_node(rewrite->graph, node);
    free(operands);
    return value;
}

// A product that serves only as an output is written there.
static bool is_made_in_place(const Binding *binding, const Node *node, const int32_t *uses) {
    return binding->kind == BINDING_OUTPUT && node->op == OP_MATMUL &&
           node_overwritten_operand(node) < 0 && uses[binding->written] == 1;
}

// State's new value is computed first and copied in last of all, when the old one has no readers
// left. The fuser merges the two steps wherever that is safe.
static void copy_into_bindings(Graph *graph) {
    graph->scope = graph_node(graph, (Value)graph->nodes.count - 1)->scope;
    int32_t *uses = graph_count_uses(graph);
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        Binding *binding = &graph->bindings.items[index];
        const Node *node = graph_node(graph, binding->written);
        int overwritten = node_overwritten_operand(node);
        if (binding->written == 0 || binding->is_column_major ||
            is_made_in_place(binding, node, uses) ||
            (overwritten >= 0 && node->operands[overwritten] == binding->read)) {
            continue;
        }
        if (binding->kind == BINDING_STATE && !is_computed(node)) {
            binding->written = copy_of(graph, binding->written);
        }
        binding->written = copy_of(graph, binding->written);
    }
    free(uses);
}

void pass_insert_copies(Graph *graph, const CompileOptions *options) {
    (void)options;
    Context context = {graph_count_uses(graph), .readable = NEW_ARRAY(Copy, graph->nodes.count)};
    graph_rewrite(graph, copy_operands, &context);
    copy_into_bindings(graph);
    free(context.readable);
    free(context.uses);
    index_pool_free(&context.indices);
}
