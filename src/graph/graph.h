// The tensor graph: pure SSA, with no mutation, aliases or control flow. Nodes are numbered in an
// order in which they can run, and equal nodes are one node. builder.h has the calls that add them.
//
// A graph keeps its first error. After one, every call returns value 0 and does nothing, so model
// code needs no checks; whoever finishes the graph looks at `error`.
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/buffer.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/map.h"
#include "base/mesh.h"
#include "graph/attention_options.h"
#include "graph/node_table.h"
#include "graph/op.h"
#include "graph/shape.h"

typedef enum {
    PHASE_FORWARD,
    PHASE_BACKWARD,
    PHASE_UPDATE,
} Phase;

typedef struct CustomOp CustomOp; // see custom.h

// Each op uses a few of these; the rest stay zero.
typedef struct {
    double constant;
    int64_t start;    // slice and element
    int64_t longest;  // attention: no sequence is longer
    int32_t axis;     // views and concatenation; a reduction's first; what an all-to-all splits
    int32_t end_axis; // one past a reduction's last axis; a transposition's other axis
    int32_t index;    // read: the binding; result: which one; copy: tells equal ones apart
    int32_t count;  // a sort's groups; the positions from one of a search's candidates to the next
    Op reduction;   // partial and all-reduce
    MeshAxes ranks; // a collective's, which are never none
    int32_t block;  // the rows in each of a partial's parts; the codes that share a matmul's scale
    bool is_loose;  // a partial total whose parts may outnumber the programs of its kernel
    bool is_column_major; // a copied or joined matrix that is stored so, for matmuls alone to read
    bool transpose_a;
    bool transpose_b;
    AttentionOptions attention;
    const CustomOp *custom;
} Attributes;

// Nodes never change or move.
struct Node {
    Op op;
    DType dtype;
    Shape shape;
    int32_t operand_count;
    const Value *operands;
    Attributes attributes;
    const char *scope; // the module that it belongs to, such as "model.layers.3.mlp"
    Phase phase;
};

// What a weight's axis runs over.
typedef enum {
    AXIS_HIDDEN,
    AXIS_HEADS, // whole heads, one after another
    AXIS_HEAD_SIZE,
    AXIS_INTERMEDIATE,
    AXIS_VOCABULARY,
    AXIS_POSITIONS,
    AXIS_RANK,      // an adapter's
    AXIS_SCORES,    // such as a router's: a product that decides so much is never in 8 bits
    AXIS_OTHER,     // one that no pass divides, such as a latent vector's
    AXIS_SENSITIVE, // the same, and its product is never in 8 bits either
} AxisRole;

// What moves a weight that is not frozen.
typedef enum {
    LEARNS_BY_GRADIENT,
    LEARNS_BY_LOAD, // a router's bias, whose gradient is each expert's load
    LEARNS_NOTHING, // it is checkpointed and saved with the others, as it came
} Learning;

// A weight as model files and checkpoints hold it.
typedef struct {
    const char *name;
    Shape shape;
    AxisRole axes[MAX_RANK];
    float initial_mean; // `init=random` draws from this normal distribution
    float initial_deviation;
    bool is_frozen;   // it has no gradient, and so no optimizer state
    int32_t sections; // if above 1, its heads are so many sets, such as queries, keys and values
    Learning learning;
    bool is_wide;    // it is fp32 at every precision, and is saved so
    int32_t choices; // if not 0, it is wide, and each row has distinct integers below this
} Weight;

// Which elements of a parameter's weights a rank holds. If zeroed, all of them.
typedef struct {
    // Of each weight, and of each of its sections, the even part along `split_axis` that has the
    // rank's place on MESH_TENSOR.
    bool is_split;
    int32_t split_axis;
    // Of the rows that the parameter then has, the even part that has its place on MESH_SHARD. They
    // are first padded with zeros to a multiple of the shards.
    bool is_sharded;
    int64_t unsharded_rows; // before that padding
    bool is_tied;           // the first stage and the last both hold it
    // Its rows are first divided along MESH_EXPERT. Shards are then of those, along
    // MESH_EXPERT_SHARD.
    bool is_by_expert;
} Placement;

static inline MeshAxes placement_shards(Placement placement) {
    return placement.is_by_expert ? MESH_EXPERT_SHARD : MESH_SHARD;
}

// The ranks that hold the same elements.
static inline MeshAxes placement_copies(Placement placement) {
    if (placement.is_by_expert) {
        return MESH_EXPERT_REPLICA | (placement.is_sharded ? 0 : MESH_EXPERT_SHARD);
    }
    return MESH_REPLICA | (placement.is_sharded ? 0 : MESH_SHARD) |
           (placement.is_split ? 0 : MESH_TENSOR) | (placement.is_tied ? MESH_ENDS : 0);
}

typedef enum {
    BINDING_INPUT,  // written by the host before a run
    BINDING_OUTPUT, // read by the host after one
    BINDING_TABLE,  // constant data that the graph holds
    BINDING_STATE,  // starts as zeros, lasts between runs, and is shared by name between programs
} BindingKind;

// How an input or an output passes between the stages of a pipeline, in place of the host.
typedef enum {
    FLOW_NONE,
    FLOW_FORWARD,
    FLOW_BACKWARD,
} Flow;

// The companion that holds what a bf16 parameter lacks of its fp32 value: see float_low_half().
#define ROLE_LOW_HALF "low_half"

// A named tensor at the graph's boundary. State that is both read and written changes in place.
typedef struct {
    const char *name;
    BindingKind kind;
    DType dtype;
    Shape shape;
    Value read;    // 0 if the graph does not read it
    Value written; // 0 if the graph does not write it
    const float *table;
    bool is_cache; // state that shares the activations' memory: see executable_has_its_cache()
    bool is_column_major;
    Flow flow;
    bool has_gradient; // see graph_differentiate()

    // A parameter is state that holds weights: one, or after merging several, one after another.
    // A companion is state that goes with it, such as a moment, named "<parameter>:<role>".
    const Weight *weights;
    int32_t weight_count;
    int32_t experts;     // if not 0, its weights are so many experts' in turn, with equal shapes
    const char *role;    // NULL for a parameter itself
    Placement placement; // `shape` is that of the rank's part, and the weights' are whole
} Binding;

typedef struct {
    const char *name;
    int64_t capacity;
    int64_t granule; // a device that records pads counts to a multiple of this; 0: a power of two
    bool is_chunk;   // one of several whose work is done in turn, so that they share memory

    // A share axis has one rank's run of the rows of the axis `whole`. Each of `ranks` has as many
    // as the padded count there divides into, so only the last ones are short of live rows.
    int32_t whole;
    MeshAxes ranks;

    // A multiple has `factor` rows for each row of the axis `source`, live or padded.
    int32_t source;
    int64_t factor;

    // Its rows are those that reach this rank's experts in one layer. The step that receives them
    // sets the count, and the capacity is for all ranks' rows.
    bool is_received;
} TokenAxis;

// A second list of layers, whose scopes count from 0 again.
typedef struct {
    const char *scope; // or NULL
    int32_t first;     // how many come before it
} LaterLayers;

typedef ARRAY(const Node *) NodeArray;

struct Graph {
    NodeArray nodes; // node 0 stands for "no value"
    ARRAY(Binding) bindings;
    ARRAY(TokenAxis) token_axes; // axis 0 stands for "static"
    Value objective;             // the fp32 scalar that training lowers, or 0
    Mesh mesh;                   // of the rank that it is for, once the compiler has it
    LaterLayers later_layers;
    Error error;

    const char *scope; // given to new nodes
    Phase phase;

    Arena arena;
    NodeTable node_numbers;
    Map binding_numbers;
    Graph *source; // of a fork, whose nodes and names lie in that one's arena
    int32_t forks; // that are alive
};

Graph *graph_create(void);
void graph_destroy(Graph *graph);

// A copy that shares the nodes. Either may be changed or destroyed first, but not in two threads.
Graph *graph_fork(Graph *graph);

static inline const Node *graph_node(const Graph *graph, Value value) {
    return graph->nodes.items[value];
}

static inline const Node *graph_operand(const Graph *graph, const Node *node, int operand) {
    return graph_node(graph, node->operands[operand]);
}

static inline Shape graph_shape(const Graph *graph, Value value) {
    return graph_node(graph, value)->shape;
}

static inline DType graph_dtype(const Graph *graph, Value value) {
    return graph_node(graph, value)->dtype;
}

static inline OpKind node_kind(const Node *node) {
    return op_info(node->op)->kind;
}

static inline bool node_is_collective(const Node *node) {
    return node->attributes.ranks != 0;
}

static inline int node_further_results(const Node *node) {
    bool has_one_for_each = node->op == OP_CUSTOM_BACKWARD; // but for the gradient that it is given
    return has_one_for_each ? node->operand_count - 2 : op_info(node->op)->further_results;
}

static inline int64_t node_bytes(const Node *node) {
    return shape_count(node->shape) * dtype_size(node->dtype);
}

static inline int64_t binding_bytes(const Binding *binding) {
    return shape_count(binding->shape) * dtype_size(binding->dtype);
}

static inline bool binding_is_parameter(const Binding *binding) {
    return binding->weight_count > 0 && binding->role == NULL;
}

static inline bool binding_is_trained(const Binding *binding) {
    return binding_is_parameter(binding) && !binding->weights[0].is_frozen;
}

static inline bool binding_learns(const Binding *binding) {
    return binding_is_trained(binding) && binding->weights[0].learning != LEARNS_NOTHING;
}

// Whether it is a matmul, grouped or not.
static inline bool node_is_product(const Node *node) {
    return node->op == OP_MATMUL || node->op == OP_GROUPED_MATMUL;
}

// A product's operands, less any offsets.
static inline int product_operand_count(const Node *product) {
    return product->operand_count - (product->op == OP_GROUPED_MATMUL);
}

// 0 if the product is not grouped.
static inline Value product_offsets(const Node *product) {
    return product->op == OP_GROUPED_MATMUL ? product->operands[product->operand_count - 1] : 0;
}

static inline int64_t product_groups(const Graph *graph, const Node *product) {
    Value offsets = product_offsets(product);
    return offsets != 0 ? graph_shape(graph, offsets).dims[0] - 1 : 1;
}

// The operand whose memory becomes the node's, such as a scatter's target, or -1.
int node_overwritten_operand(const Node *node);

bool graph_is_column_major(const Graph *graph, Value value);

// Checks the node and appends a copy, in the current scope and phase, unless the graph has it.
Value graph_add_node(Graph *graph, Node node);

// Records an error, with the current scope. Returns value 0.
PRINTF_LIKE(2) Value graph_fail(Graph *graph, const char *format, ...);

// The same for what the user has asked for and cannot have.
#define graph_refuse(graph, ...) (error_record(&(graph)->error, ERROR_INPUT, __VA_ARGS__), 0)

// Adds a binding, or finds the equal one of that name. Returns its number, or -1 after an error.
int32_t graph_bind(Graph *graph, Binding binding);
int32_t graph_find_binding(const Graph *graph, const char *name);

// The value that a binding holds when the program starts.
Value graph_read(Graph *graph, int32_t binding);

// The binding that `value` reads, or NULL. The pointer lasts until the next graph_bind().
const Binding *graph_binding_read_by(const Graph *graph, Value value);

// The number of the token axis of that name, or 0.
int32_t graph_find_token_axis(const Graph *graph, const char *name);

// The axis that a multiple is of; any other axis itself.
int32_t graph_source_axis(const Graph *graph, int32_t token_axis);

// The value that a chain of views looks at.
Value graph_view_base(const Graph *graph, Value value);

// The number of the layer that a scope lies in, as 3 for "model.layers.3.mlp", or -1.
int32_t graph_layer_of(const Graph *graph, const char *scope);
int32_t graph_count_layers(const Graph *graph);

// How often each value is an operand, written to a binding or the objective. Release with free().
int32_t *graph_count_uses(const Graph *graph);

// Checks every invariant above; run between passes.
bool graph_verify(const Graph *graph, Error *error);
