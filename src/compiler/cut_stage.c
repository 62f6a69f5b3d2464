// Pipeline parallelism. A value that depends on both the weights and the batch is computed on one
// stage, and passed on to the later ones that use it. Every other value, such as the rotation's
// angles or a tied table, is computed on each stage that needs it.
#include <inttypes.h>

#include "compiler/passes.h"
#include "graph/builder.h"
#include "graph/rewrite.h"

typedef uint64_t StageSet;

typedef struct {
    bool follows_weights;
    bool follows_batch;
    bool follows_a_layer;
    int32_t home; // the stage that computes it, or -1 if any may
    StageSet users;
} Trait;

typedef struct {
    Trait *traits; // by old value
    bool *active;
    int32_t stage;
    bool has_flows; // false if the program is wanted for its parameters alone
    bool has_gradients;
} Cutter;

static StageSet only(int32_t stage) {
    return (StageSet)1 << stage;
}

static Trait trait_of(const Graph *graph, const Trait *traits, Value value) {
    const Node *node = graph_node(graph, value);
    const Binding *binding = graph_binding_read_by(graph, value);
    Trait trait = {
        .follows_weights = binding != NULL && binding->weight_count > 0,
        .follows_batch = binding != NULL && binding->kind == BINDING_INPUT,
        .home = -1,
    };
    for (int operand = 0; operand < node->operand_count; operand++) {
        trait.follows_weights |= traits[node->operands[operand]].follows_weights;
        trait.follows_batch |= traits[node->operands[operand]].follows_batch;
        trait.follows_a_layer |= traits[node->operands[operand]].follows_a_layer;
    }
    if (trait.follows_weights && trait.follows_batch) {
        int32_t layer = graph_layer_of(graph, node->scope);
        int32_t end = trait.follows_a_layer ? graph->mesh.stages - 1 : 0;
        trait.home = layer >= 0 ? mesh_stage_of_layer(&graph->mesh, layer) : end;
        trait.follows_a_layer |= layer >= 0;
    }
    return trait;
}

static Trait *find_traits(const Graph *graph) {
    Trait *traits = NEW_ARRAY(Trait, graph->nodes.count);
    for (Value value = 1; value < graph->nodes.count; value++) {
        traits[value] = trait_of(graph, traits, value);
    }
    StageSet last = only(graph->mesh.stages - 1);
    traits[graph->objective].users = last;
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        traits[graph->bindings.items[index].written].users = last;
    }
    for (Value value = (Value)graph->nodes.count - 1; value > 0; value--) {
        const Node *node = graph_node(graph, value);
        Trait trait = traits[value];
        for (int operand = 0; operand < node->operand_count; operand++) {
            traits[node->operands[operand]].users |=
                trait.home >= 0 ? only(trait.home) : trait.users;
        }
    }
    return traits;
}

// Whether the value passes from that stage to the next.
static bool leaves(Trait trait, int32_t stage) {
    return trait.home >= 0 && trait.home <= stage && trait.users >> stage > 1;
}

static int32_t bind_flow(const Rewrite *rewrite, Value old, BindingKind kind) {
    const Cutter *cutter = rewrite->context;
    const Node *node = graph_node(rewrite->old, old);
    const char *name = arena_format(&rewrite->graph->arena, "%s.%" PRId32,
                                    kind == BINDING_INPUT ? "received" : "sent", old);
    Binding binding = {name, kind, node->dtype, node->shape};
    binding.flow = cutter->has_flows ? FLOW_FORWARD : FLOW_NONE;
    binding.has_gradient = cutter->has_flows && cutter->has_gradients && cutter->active[old];
    return graph_bind(rewrite->graph, binding);
}

static void mark_if_tied(Graph *graph, const Node *read, StageSet users) {
    Binding *binding = &graph->bindings.items[read->attributes.index];
    bool has_one_user = (users & (users - 1)) == 0;
    if (binding->weight_count == 0 || has_one_user) {
        return;
    }
    binding->placement.is_tied = true;
    if (users != (only(0) | only(graph->mesh.stages - 1))) {
        graph_fail(graph, "%s is shared by other stages than the first and the last",
                   binding->name);
    }
}

static Value value_on_stage(const Rewrite *rewrite, Value old) {
    const Cutter *cutter = rewrite->context;
    Trait trait = cutter->traits[old];
    if (cutter->stage > 0 && leaves(trait, cutter->stage - 1)) {
        return graph_read(rewrite->graph, bind_flow(rewrite, old, BINDING_INPUT));
    }
    if (trait.home >= 0 ? trait.home != cutter->stage : (trait.users & only(cutter->stage)) == 0) {
        return 0;
    }
    if (graph_node(rewrite->old, old)->op == OP_READ) {
        mark_if_tied(rewrite->graph, graph_node(rewrite->old, old), trait.users);
    }
    return rewrite_copy(rewrite, old);
}

// The copy keeps a value that only passes through in the forward phase.
static Value cut(const Rewrite *rewrite, Value old) {
    const Cutter *cutter = rewrite->context;
    Graph *graph = rewrite->graph;
    Value value = value_on_stage(rewrite, old);
    if (cutter->has_flows && leaves(cutter->traits[old], cutter->stage)) {
        bool is_received = graph_node(graph, value)->op == OP_READ;
        Value sent = is_received ? graph_unary(graph, OP_COPY, value) : value;
        int32_t output = bind_flow(rewrite, old, BINDING_OUTPUT);
        if (output >= 0) {
            graph->bindings.items[output].written = sent;
        }
    }
    return value;
}

static bool has_outputs(const Graph *graph) {
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        if (graph->bindings.items[index].written != 0) {
            return true;
        }
    }
    return false;
}

void pass_cut_stage(Graph *graph, const CompileOptions *options) {
    Cutter cutter = {
        .traits = find_traits(graph),
        .active = graph_find_active(graph),
        .stage = mesh_place(&graph->mesh, MESH_STAGE),
        .has_flows = has_outputs(graph),
        .has_gradients = options->handle_gradients != NULL,
    };
    graph_rewrite(graph, cut, &cutter);
    free(cutter.traits);
    free(cutter.active);
}
