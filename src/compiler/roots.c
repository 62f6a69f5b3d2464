#include "compiler/roots.h"

#include "base/integer.h"

// Past these an expression is cut, whatever it costs, to bound registers and compile time.
#define MOST_INLINED 96
#define MOST_LEAVES 12

// A shared value is stored if recomputing it would read this much more than reading it back.
#define RECOMPUTE_TOLERANCE 1.25

// Whether expressions end at this value: it is a root, or is in memory by its nature.
static bool is_leaf(const Graph *graph, const bool *roots, Value value) {
    const Node *node = graph_node(graph, value);
    OpKind kind = node_kind(node);
    return roots[value] || node->op == OP_READ || kind == KIND_COARSE || kind == KIND_RESULT ||
           kind == KIND_CONCATENATE;
}

// --- Expressions ---

typedef struct {
    Expression *expression;
    const Graph *graph;
    const bool *roots;
    IndexPool *pool;
} Tracer;

static bool add_if_new(AccessArray *accesses, Access access) {
    for (int64_t index = 0; index < accesses->count; index++) {
        if (accesses->items[index].value == access.value &&
            accesses->items[index].index == access.index) {
            return false;
        }
    }
    array_push(accesses, access);
    return true;
}

static int64_t row_width(const Node *node) {
    return shape_product(node->shape, 1, node->shape.rank);
}

Index gather_table_index(IndexPool *pool, const Graph *graph, const Node *gather, Index index) {
    int64_t width = row_width(gather);
    int64_t table_rows = graph_operand(graph, gather, 0)->shape.dims[0];
    Index row =
        index_lookup(pool, gather->operands[1], index_quotient(pool, index, width), table_rows);
    return index_combine(pool, row, width, index_remainder(pool, index, width));
}

static void trace_operands(const Tracer *tracer, const Node *node, Index index);

static void trace(const Tracer *tracer, Value value, Index index) {
    const Node *node = graph_node(tracer->graph, value);
    if (is_leaf(tracer->graph, tracer->roots, value)) {
        add_if_new(&tracer->expression->leaves, (Access){value, index});
    } else if (node_kind(node) == KIND_VIEW) {
        trace(tracer, node->operands[0],
              index_through_view(tracer->pool, tracer->graph, node, index));
    } else if (add_if_new(&tracer->expression->inlined, (Access){value, index})) {
        trace_operands(tracer, node, index);
    }
}

static void trace_operands(const Tracer *tracer, const Node *node, Index index) {
    tracer->expression->is_costly |= op_info(node->op)->costly;
    if (node->op == OP_GATHER) {
        trace(tracer, node->operands[1], index_quotient(tracer->pool, index, row_width(node)));
        trace(tracer, node->operands[0],
              gather_table_index(tracer->pool, tracer->graph, node, index));
        return;
    }
    for (int operand = 0; operand < node->operand_count; operand++) {
        trace(tracer, node->operands[operand], index);
    }
}

void expression_trace(Expression *expression, const Graph *graph, const bool *roots,
                      IndexPool *pool, Space space, Value value) {
    expression->leaves.count = 0;
    expression->inlined.count = 0;
    expression->is_costly = false;
    const Node *node = graph_node(graph, value);
    Level level = node_kind(node) == KIND_REDUCTION ? LEVEL_ELEMENT : space_level(space, node);
    trace_operands(&(Tracer){expression, graph, roots, pool}, node,
                   space_index(pool, space, level));
}

void expression_free(Expression *expression) {
    array_free(&expression->leaves);
    array_free(&expression->inlined);
}

// --- The choice ---

// What a value's users ask of it, looking through views.
typedef struct {
    int32_t uses;
    bool is_repeated; // a broadcast shows each element several times
    bool is_required; // in memory, by a coarse op; or on its own, by an update of state
} Demand;

static void add_demands(const Graph *graph, Value user, Demand *demands) {
    const Node *node = graph_node(graph, user);
    Demand passed_on = {1, false, node_kind(node) == KIND_COARSE || node->op == OP_ELEMENT};
    if (node_kind(node) == KIND_VIEW) {
        passed_on = demands[user];
        passed_on.is_repeated |= node->op == OP_BROADCAST;
    }
    // Of a value and its wider form, the narrow one is the one to store.
    if (node->op == OP_CAST && node_bytes(node) > node_bytes(graph_operand(graph, node, 0)) &&
        !demands[user].is_required) {
        passed_on.uses = demands[user].uses;
    }
    for (int operand = 0; operand < node->operand_count; operand++) {
        Demand *demand = &demands[node->operands[operand]];
        demand->uses += passed_on.uses;
        demand->is_repeated |= passed_on.is_repeated;
        demand->is_required |= passed_on.is_required;
    }
}

static Demand *find_demands(const Graph *graph) {
    Demand *demands = NEW_ARRAY(Demand, graph->nodes.count);
    for (Value value = (Value)graph->nodes.count - 1; value > 0; value--) {
        add_demands(graph, value, demands);
    }
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        const Binding *binding = &graph->bindings.items[index];
        const Node *written = graph_node(graph, binding->written);
        if (binding->kind == BINDING_STATE && written->op == OP_COPY) {
            demands[written->operands[0]].is_required = true;
        }
    }
    return demands;
}

// The bytes that computing the whole value reads. No leaf counts for more than its size.
static int64_t bytes_read(const Graph *graph, const Expression *expression, int64_t count) {
    const AccessArray *leaves = &expression->leaves;
    int64_t bytes = 0;
    for (int64_t index = 0; index < leaves->count; index++) {
        const Node *leaf = graph_node(graph, leaves->items[index].value);
        int64_t unread = shape_count(leaf->shape);
        for (int64_t earlier = 0; earlier < index; earlier++) {
            unread -= leaves->items[earlier].value == leaves->items[index].value ? count : 0;
        }
        bytes += max64(min64(count, unread), 0) * dtype_size(leaf->dtype);
    }
    return bytes;
}

static bool is_worth_storing(const Graph *graph, const Node *node, Demand demand,
                             const Expression *expression) {
    if (expression->inlined.count > MOST_INLINED || expression->leaves.count > MOST_LEAVES ||
        (demand.is_repeated && expression->is_costly)) {
        return true;
    }
    // A bool is so small that any input outweighs it, yet that input is usually at hand.
    double size = (double)shape_count(node->shape) *
                  (double)dtype_size(node->dtype == DTYPE_BOOL ? DTYPE_F32 : node->dtype);
    return (demand.uses > 1 || demand.is_repeated) &&
           (double)bytes_read(graph, expression, shape_count(node->shape)) >
               RECOMPUTE_TOLERANCE * size;
}

bool *find_roots(const Graph *graph, bool fuse, IndexPool *pool) {
    bool *roots = NEW_ARRAY(bool, graph->nodes.count);
    Demand *demands = find_demands(graph);
    Expression expression = {0};
    for (Value value = 1; value < graph->nodes.count; value++) {
        const Node *node = graph_node(graph, value);
        OpKind kind = node_kind(node);
        if (kind != KIND_POINTWISE && kind != KIND_GATHER) {
            roots[value] = kind == KIND_REDUCTION;
        } else if (!fuse || node->op == OP_COPY || demands[value].is_required) {
            roots[value] = true;
        } else {
            expression_trace(&expression, graph, roots, pool, space_of_node(graph, node), value);
            roots[value] = is_worth_storing(graph, node, demands[value], &expression);
        }
    }
    expression_free(&expression);
    free(demands);
    return roots;
}
