#include "runtime/profile/cost.h"

#include "base/integer.h"
#include "compiler/program.h"

static int64_t live_rows(Shape shape, LiveSizes sizes) {
    return shape.token_axis != 0 ? sizes.counts[shape.token_axis] : shape.dims[0];
}

static int64_t live_elements(Shape shape, LiveSizes sizes) {
    return shape.rank == 0 ? 1 : live_rows(shape, sizes) * shape_product(shape, 1, shape.rank);
}

static int64_t live_bytes(const Node *node, LiveSizes sizes) {
    return live_elements(node->shape, sizes) * dtype_size(node->dtype);
}

// --- Fused steps ---

// The values that an index takes: `count` distinct ones, from `least` to `largest`.
typedef struct {
    int64_t count;
    int64_t least;
    int64_t largest;
} Reach;

typedef struct {
    IndexPool pool;
    int64_t rows; // the live ones of the step's space
} Walk;

static Reach index_reach(const Walk *walk, Index index);

static Reach atom_reach(const Walk *walk, Atom atom) {
    if (atom.kind == ATOM_ROW || atom.kind == ATOM_COLUMN) {
        int64_t size = atom.kind == ATOM_ROW ? walk->rows : atom.size;
        return (Reach){size, 0, size - 1};
    }
    Reach source = index_reach(walk, atom.source);
    Reach reach = {.largest = atom.size - 1};
    if (atom.kind == ATOM_QUOTIENT) {
        reach = (Reach){.least = source.least / atom.size, .largest = source.largest / atom.size};
    }
    reach.count = min64(source.count, reach.largest - reach.least + 1);
    return reach;
}

// Views make an index of independent digits, so their counts multiply.
static Reach index_reach(const Walk *walk, Index index) {
    IndexSum sum = walk->pool.sums.items[index];
    Reach reach = {1, sum.constant, sum.constant};
    for (int64_t number = 0; number < sum.term_count; number++) {
        Term term = sum.terms[number];
        Reach digit = atom_reach(walk, walk->pool.atoms.items[term.atom]);
        reach.count *= digit.count;
        reach.least += term.factor * digit.least;
        reach.largest += term.factor * digit.largest;
    }
    return reach;
}

static bool covers(Reach outer, Reach inner) {
    return outer.count >= inner.count && outer.least <= inner.least &&
           outer.largest >= inner.largest;
}

// An access within the bounds of a larger one, as when RoPE reads a head in two orders, is taken to
// read the same elements again. Others, such as the halves of a merged product, to read new ones.
static int64_t elements_read(const Walk *walk, const AccessArray *accesses, Value leaf) {
    ARRAY(Reach) reaches = {0};
    for (int64_t index = 0; index < accesses->count; index++) {
        if (accesses->items[index].value == leaf) {
            array_push(&reaches, index_reach(walk, accesses->items[index].index));
        }
    }
    int64_t elements = 0;
    while (reaches.count > 0) {
        Reach reach = reaches.items[--reaches.count];
        int64_t kept = 0;
        bool is_covered = false;
        for (int64_t index = 0; index < reaches.count; index++) {
            Reach other = reaches.items[index];
            is_covered |= covers(other, reach);
            if (covers(other, reach) || !covers(reach, other)) {
                reaches.items[kept++] = other;
            }
        }
        reaches.count = kept;
        elements += is_covered ? 0 : reach.count;
    }
    array_free(&reaches);
    return elements;
}

static AccessArray list_accesses(const Program *program, const Step *step, IndexPool *pool) {
    AccessArray accesses = {0};
    Expression expression = {0};
    for (int64_t member = 0; member < step->members.count; member++) {
        expression_trace(&expression, program->graph, program->schedule.roots, pool, step->space,
                         step->members.items[member]);
        for (int64_t index = 0; index < expression.leaves.count; index++) {
            array_push(&accesses, expression.leaves.items[index]);
        }
    }
    expression_free(&expression);
    return accesses;
}

static int64_t fused_bytes(const Program *program, const Step *step, LiveSizes sizes) {
    const Graph *graph = program->graph;
    Walk walk = {.rows = step->space.rows};
    int32_t axis = step->space.token_axis;
    if (axis != 0) {
        walk.rows = walk.rows / graph->token_axes.items[axis].capacity * sizes.counts[axis];
    }
    if (walk.rows == 0) {
        return 0;
    }
    int64_t bytes = 0;
    AccessArray accesses = list_accesses(program, step, &walk.pool);
    for (int64_t index = 0; index < step->reads.count; index++) {
        Value value = step->reads.items[index].value;
        const Node *leaf = graph_node(graph, value);
        int64_t touched = elements_read(&walk, &accesses, value) * dtype_size(leaf->dtype);
        bytes += min64(touched, live_bytes(leaf, sizes));
    }
    for (int64_t index = 0; index < step->members.count; index++) {
        Value member = step->members.items[index];
        if (program->memory.places[member].storage != 0) {
            bytes += live_bytes(graph_node(graph, member), sizes);
        }
    }
    array_free(&accesses);
    index_pool_free(&walk.pool);
    return bytes;
}

// --- Coarse steps ---

static int64_t matmul_flops(const Graph *graph, const Node *node, LiveSizes sizes) {
    int64_t columns = node->shape.dims[node->shape.rank - 1];
    return 2 * live_elements(graph_operand(graph, node, 0)->shape, sizes) * columns;
}

// The pairs of a query and a key that it sees, in one sequence.
static int64_t visible_pairs(int64_t length, AttentionOptions options) {
    int64_t beyond_window = options.window > 0 ? max64(length - options.window, 0) : 0;
    int64_t pairs = options.causal ? length * (length + 1) / 2 : length * length;
    return pairs - beyond_window * (beyond_window + 1) / 2;
}

// The backward call has two products for each of the forward one's. That it also computes the
// scores again is its own choice.
static int64_t attention_flops(const Graph *graph, const Node *node, LiveSizes sizes) {
    Shape query = graph_operand(graph, node, ATTENTION_QUERY)->shape;
    Shape value = graph_operand(graph, node, ATTENTION_VALUE)->shape;
    int64_t sequences = live_rows(graph_operand(graph, node, ATTENTION_QUERY_SPANS)->shape, sizes);
    int64_t pairs = 0;
    for (int64_t index = 0; index < sequences; index++) {
        pairs += visible_pairs(sizes.sequences[index].length, node->attributes.attention);
    }
    int64_t forward = 2 * pairs * query.dims[1] * (query.dims[2] + value.dims[2]);
    return node->op == OP_ATTENTION ? forward : 2 * forward;
}

// A list is taken to be full once its token has as many before it. The rank's queries may be only a
// share of the sequences' tokens.
static int64_t listed_pairs(const Graph *graph, const Node *node, LiveSizes sizes) {
    bool searches = node->op == OP_SEARCH;
    int64_t listed = searches ? 0 : graph_operand(graph, node, LISTED_LISTS)->shape.dims[1];
    AttentionOptions options = {.causal = true, .window = (int32_t)listed};
    int32_t axis = graph_find_token_axis(graph, "sequences");
    int64_t tokens = 0;
    int64_t pairs = 0;
    for (int64_t index = 0; axis != 0 && index < sizes.counts[axis]; index++) {
        tokens += sizes.sequences[index].length;
        pairs += visible_pairs(sizes.sequences[index].length, options);
    }
    int64_t queries = live_rows(graph_operand(graph, node, LISTED_QUERY)->shape, sizes);
    return pairs * queries / max64(tokens, 1) / (searches ? node->attributes.count : 1);
}

// Of each head, with the two products that a backward call has for one.
static int64_t multiplications_for_a_pair(const Graph *graph, const Node *node) {
    int64_t size = graph_operand(graph, node, LISTED_QUERY)->shape.dims[2];
    switch (node->op) {
    case OP_LISTED_ATTENTION:
        return size + node->shape.dims[2];
    case OP_LISTED_ATTENTION_BACKWARD:
        return 2 * (size + graph_operand(graph, node, LISTED_GRADIENT)->shape.dims[2]);
    case OP_LISTED_SCORES_BACKWARD:
        return 2 * size;
    default:
        return size;
    }
}

static int64_t listed_flops(const Graph *graph, const Node *node, LiveSizes sizes) {
    int64_t heads = graph_operand(graph, node, LISTED_QUERY)->shape.dims[1];
    return 2 * listed_pairs(graph, node, sizes) * heads * multiplications_for_a_pair(graph, node);
}

// As with a gather, each index is taken to name another row.
static int64_t scatter_bytes(const Graph *graph, const Node *node, LiveSizes sizes) {
    int64_t updates = live_bytes(graph_operand(graph, node, 2), sizes);
    int64_t touched = min64(updates, live_bytes(node, sizes));
    return live_bytes(graph_operand(graph, node, 1), sizes) + updates +
           (node->op == OP_SCATTER_ADD ? 2 : 1) * touched;
}

// Each operand is read, and each result is as large as an input.
static int64_t custom_bytes(const Node *node, LiveSizes sizes) {
    int64_t inputs = node->attributes.custom->inputs;
    return (node->op == OP_CUSTOM ? inputs + 1 : 2 * inputs + 1) * live_bytes(node, sizes);
}

Cost step_cost(const Program *program, int32_t step, LiveSizes sizes) {
    const Step *own = &program->schedule.steps.items[step];
    if (!own->is_coarse) {
        return (Cost){.bytes = fused_bytes(program, own, sizes)};
    }
    const Node *node = graph_node(program->graph, own->members.items[0]);
    if (op_info(node->op)->looks_up) {
        return (Cost){.flops = listed_flops(program->graph, node, sizes)};
    }
    if (own->is_collective || node->op == OP_TOP || node->op == OP_SORT) {
        return (Cost){.bytes = live_bytes(node, sizes) +
                               live_bytes(graph_operand(program->graph, node, 0), sizes)};
    }
    switch (node->op) {
    case OP_MATMUL:
    case OP_GROUPED_MATMUL:
    case OP_BATCHED_MATMUL:
        return (Cost){.flops = matmul_flops(program->graph, node, sizes)};
    case OP_ATTENTION:
    case OP_ATTENTION_BACKWARD:
        return (Cost){.flops = attention_flops(program->graph, node, sizes)};
    case OP_CUSTOM:
    case OP_CUSTOM_BACKWARD:
        return (Cost){.bytes = custom_bytes(node, sizes)};
    default:
        return (Cost){.bytes = scatter_bytes(program->graph, node, sizes)};
    }
}
