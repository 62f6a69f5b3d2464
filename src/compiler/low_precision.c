// Finds each linear layer's products, forward and backward, and gives them codes to multiply.
#include "compiler/low_precision.h"

#include <inttypes.h>

#include "compiler/passes.h"
#include "compiler/quantize.h"
#include "graph/builder.h"
#include "graph/rewrite.h"

#define LEAST_MULTIPLE 16 // of a matrix's sizes, for tensor cores

// One use of a matrix of weights. Its values are the old graph's.
typedef struct {
    int32_t parameter; // the binding
    Value tensors[TENSOR_ROLES];
    bool sums_over[TENSOR_ROLES][2]; // by axis: whether one of its products does
    Quantized quantized[TENSOR_ROLES];
    int32_t backward_products;
} Layer;

// One of a layer's products, and the roles of its operands.
typedef struct {
    int32_t layer; // from 1; 0 for any other value
    TensorRole roles[2];
} Product;

typedef struct {
    const LowPrecision *options;
    Ledger ledger;
    ARRAY(Layer) layers;
    Product *products; // by old value
    int32_t *uses;
} Lowerer;

bool scaling_is_native(Scaling scaling, const Device *device) {
    bool is_fp8 = scaling != SCALING_NONE && scaling != SCALING_HIF8;
    return is_fp8 && device_multiplies_fp8(device, scaling_block(scaling));
}

static int inner_axis_of(const Node *product, int operand) {
    return operand == 0 ? !product->attributes.transpose_a : product->attributes.transpose_b;
}

// --- Finding the layers ---

// The binding of the parameter that a value is made from, if it is made from nothing that follows
// the batch; else -1.
static int32_t find_parameter(const Graph *graph, Value value) {
    const Node *node = graph_node(graph, value);
    if (node->op == OP_READ) {
        return binding_is_parameter(graph_binding_read_by(graph, value)) ? node->attributes.index
                                                                         : -1;
    }
    int32_t found = -1;
    bool is_static = node->shape.token_axis == 0 && !node_is_product(node);
    for (int operand = 0; is_static && found < 0 && operand < node->operand_count; operand++) {
        found = find_parameter(graph, node->operands[operand]);
    }
    return found;
}

static bool is_in_module(const char *name, const char *module) {
    size_t length = strlen(module);
    return strncmp(name, module, length) == 0 && (name[length] == '.' || name[length] == '\0');
}

// A tied head's weights have the embedding's name, so the scope counts too.
static bool is_kept(const LowPrecision *options, const Binding *parameter, const char *scope) {
    bool matches = false;
    for (int32_t number = 0; number < options->kept_count; number++) {
        matches |= is_in_module(scope, options->kept[number]);
        for (int32_t index = 0; index < parameter->weight_count; index++) {
            matches |= is_in_module(parameter->weights[index].name, options->kept[number]);
        }
    }
    return matches;
}

// Where parameters are cast into one matrix, any of them keeps it.
static bool has_kept_piece(const LowPrecision *options, const Graph *graph, const Node *matrix) {
    bool matches = false;
    for (int piece = 0; matrix->op == OP_CONCATENATE && piece < matrix->operand_count; piece++) {
        int32_t number = find_parameter(graph, matrix->operands[piece]);
        matches |= number >= 0 && is_kept(options, &graph->bindings.items[number], "");
    }
    return matches;
}

static void check_sizes(Graph *graph, Scaling scaling, const Node *product) {
    int64_t multiple = scaling_block(scaling) != 0 ? scaling_block(scaling) : LEAST_MULTIPLE;
    Shape weights = graph_operand(graph, product, 1)->shape;
    weights.dims[0] /= product_groups(graph, product);
    TokenAxis tokens = graph->token_axes.items[product->shape.token_axis];
    if (weights.dims[0] % multiple != 0 || weights.dims[1] % multiple != 0) {
        (void)graph_refuse(graph,
                           "%s is %" PRId64 " x %" PRId64 "%s, and this precision needs multiples "
                           "of %" PRId64 "; choose another, or name it in bf16_layers",
                           product->scope, weights.dims[0], weights.dims[1],
                           mesh_size(&graph->mesh, MESH_TENSOR) > 1 ? " on each rank of tp" : "",
                           multiple);
    } else if (tokens.granule % multiple != 0 || product->shape.dims[0] % multiple != 0) {
        (void)graph_refuse(graph,
                           "%s takes its tokens in runs of %" PRId64 ", and this precision needs "
                           "multiples of %" PRId64
                           "; choose another length or precision, or name it in bf16_layers",
                           product->scope, tokens.granule, multiple);
    }
}

static void add_product(Lowerer *lowerer, const Graph *graph, Value value, Product product) {
    const Node *node = graph_node(graph, value);
    Layer *layer = &lowerer->layers.items[product.layer - 1];
    lowerer->products[value] = product;
    layer->backward_products += node->phase != PHASE_FORWARD;
    for (int operand = 0; operand < 2; operand++) {
        layer->tensors[product.roles[operand]] = node->operands[operand];
        layer->sums_over[product.roles[operand]][inner_axis_of(node, operand)] = true;
    }
}

static void consider_forward(Lowerer *lowerer, Graph *graph, Value value) {
    const Node *node = graph_node(graph, value);
    int32_t number = node->attributes.transpose_a ? -1 : find_parameter(graph, node->operands[1]);
    const Binding *parameter = number >= 0 ? &graph->bindings.items[number] : NULL;
    if (parameter == NULL || ledger_slot(&lowerer->ledger, parameter, TENSOR_INPUT) < 0 ||
        parameter->weights[0].axes[0] == AXIS_SCORES ||
        parameter->weights[0].axes[0] == AXIS_SENSITIVE ||
        is_kept(lowerer->options, parameter, node->scope) ||
        has_kept_piece(lowerer->options, graph, graph_operand(graph, node, 1))) {
        return;
    }
    check_sizes(graph, lowerer->options->scaling, node);
    array_push(&lowerer->layers, (Layer){number});
    add_product(lowerer, graph, value,
                (Product){(int32_t)lowerer->layers.count, {TENSOR_INPUT, TENSOR_WEIGHT}});
}

// Whether the product is the layer's, as gradient_matmul() builds them. If so, sets its roles.
static bool is_backward_of(const Graph *graph, const Node *node, const Node *forward,
                           TensorRole roles[2]) {
    bool is_of_weights = node->attributes.transpose_a;
    int known = is_of_weights && !forward->attributes.transpose_b ? 0 : 1;
    roles[known] = is_of_weights ? TENSOR_INPUT : TENSOR_WEIGHT;
    roles[!known] = TENSOR_GRADIENT;
    return node->operands[known] == forward->operands[is_of_weights ? 0 : 1] &&
           shape_equal(graph_operand(graph, node, !known)->shape, forward->shape) &&
           strcmp(node->scope, forward->scope) == 0;
}

// Gradients come in the opposite order, so the latest layer that lacks this product has it.
static void consider_backward(Lowerer *lowerer, const Graph *graph, Value value,
                              const Int32Array *forwards) {
    const Node *node = graph_node(graph, value);
    for (int32_t number = (int32_t)forwards->count; number > 0; number--) {
        Product product = {number};
        if (!is_backward_of(graph, node, graph_node(graph, forwards->items[number - 1]),
                            product.roles)) {
            continue;
        }
        Value known = lowerer->layers.items[number - 1].tensors[TENSOR_GRADIENT];
        if (known == 0 || known == node->operands[product.roles[1] == TENSOR_GRADIENT]) {
            add_product(lowerer, graph, value, product);
            return;
        }
    }
}

static void find_layers(Lowerer *lowerer, Graph *graph) {
    Int32Array forwards = {0}; // by layer
    for (Value value = 1; value < graph->nodes.count; value++) {
        const Node *node = graph_node(graph, value);
        if (node_is_product(node) && node->phase == PHASE_FORWARD) {
            consider_forward(lowerer, graph, value);
        } else if (node_is_product(node)) {
            // One that adds to a gradient's sum belongs to the update.
            consider_backward(lowerer, graph, value, &forwards);
        }
        if (forwards.count < lowerer->layers.count) {
            array_push(&forwards, value);
        }
    }
    array_free(&forwards);
}

// --- The weights' codes as state ---

static bool has_state(const Lowerer *lowerer, const Graph *old, const Layer *layer) {
    return lowerer->options->weight_codes != CODES_MADE_AT_USE &&
           graph_node(old, layer->tensors[TENSOR_WEIGHT])->op == OP_READ;
}

static Quantized begin_quantizing(const Lowerer *lowerer, const Layer *layer, TensorRole role,
                                  Value matrix) {
    const Binding *parameter = &lowerer->ledger.graph->bindings.items[layer->parameter];
    return (Quantized){matrix, .role = role,
                       .slot = ledger_slot(&lowerer->ledger, parameter, role)};
}

// Returns the binding's number.
static int32_t bind_state(const Lowerer *lowerer, const Layer *layer, int inner_axis,
                          bool is_scales) {
    Graph *graph = lowerer->ledger.graph;
    const Binding *parameter = &graph->bindings.items[layer->parameter];
    Scaling scaling = lowerer->options->scaling;
    const char *name = arena_format(&graph->arena, "%s.%d.%s", is_scales ? "scales" : "codes",
                                    inner_axis, parameter->name);
    Binding state = {name, BINDING_STATE, code_format(scaling, TENSOR_WEIGHT).dtype,
                     parameter->shape, .is_column_major = !is_scales && inner_axis == 0};
    if (is_scales) {
        state.dtype = scaling_block(scaling) != 0 ? DTYPE_E8M0 : DTYPE_F32;
        state.shape = shape_of_scales(scaling, TENSOR_WEIGHT, state.shape, inner_axis);
    }
    return graph_bind(graph, state);
}

// Delayed scales need no state of their own, as the history gives them again.
static Operand read_codes(Lowerer *lowerer, const Layer *layer, int inner_axis) {
    Graph *graph = lowerer->ledger.graph;
    Value codes = graph_read(graph, bind_state(lowerer, layer, inner_axis, false));
    if (lowerer->options->scaling != SCALING_DELAYED) {
        return (Operand){codes, graph_read(graph, bind_state(lowerer, layer, inner_axis, true))};
    }
    Quantized weights = begin_quantizing(lowerer, layer, TENSOR_WEIGHT, 0);
    ledger_recall(&lowerer->ledger, weights.slot, &weights.factor, &weights.scales);
    return (Operand){codes, weights.scales};
}

static void write_state(Graph *graph, int32_t binding, Value value) {
    if (binding >= 0) {
        graph->bindings.items[binding].written = value;
    }
}

// Of several layers with one parameter, the last one's codes are kept, and they are all the same.
static void write_codes(Lowerer *lowerer, Graph *graph, const Layer *layer) {
    Quantized weights =
        begin_quantizing(lowerer, layer, TENSOR_WEIGHT, layer->tensors[TENSOR_WEIGHT]);
    graph->scope = graph_node(graph, weights.matrix)->scope;
    for (int axis = 1; axis >= 0; axis--) {
        if (!layer->sums_over[TENSOR_WEIGHT][axis]) {
            continue;
        }
        Operand operand = quantize(&lowerer->ledger, &weights, axis);
        write_state(graph, bind_state(lowerer, layer, axis, false), operand.codes);
        if (lowerer->options->scaling != SCALING_DELAYED) {
            write_state(graph, bind_state(lowerer, layer, axis, true), operand.scales);
        }
    }
}

static void keep_only_codes(Lowerer *lowerer, Graph *graph) {
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        graph->bindings.items[index].written = 0;
        graph->bindings.items[index].flow = FLOW_NONE;
    }
    graph->phase = PHASE_FORWARD;
    for (int64_t index = 0; index < lowerer->layers.count; index++) {
        if (has_state(lowerer, graph, &lowerer->layers.items[index])) {
            write_codes(lowerer, graph, &lowerer->layers.items[index]);
        }
    }
}

// --- Rewriting the products ---

static bool is_encoded_in_pieces(const Rewrite *rewrite, const Layer *layer, TensorRole role) {
    const Lowerer *lowerer = rewrite->context;
    const Node *node = graph_node(rewrite->old, layer->tensors[role]);
    return role == TENSOR_GRADIENT && node->op == OP_CONCATENATE && node->attributes.axis == 1 &&
           lowerer->uses[layer->tensors[role]] == layer->backward_products;
}

// An activation gets both of its forms at once, so that it need not be kept itself. Weights that
// are gathered or decoded again for the backward pass are encoded again there.
static Operand operand_of(const Rewrite *rewrite, Layer *layer, TensorRole role, int inner_axis) {
    Lowerer *lowerer = rewrite->context;
    if (role == TENSOR_WEIGHT && has_state(lowerer, rewrite->old, layer)) {
        return read_codes(lowerer, layer, inner_axis);
    }
    Quantized *tensor = &layer->quantized[role];
    if (tensor->matrix == 0) {
        *tensor = begin_quantizing(lowerer, layer, role, rewrite->renamed[layer->tensors[role]]);
        tensor->in_pieces = is_encoded_in_pieces(rewrite, layer, role);
    }
    for (int axis = 1; role != TENSOR_WEIGHT && axis >= 0; axis--) {
        if (layer->sums_over[role][axis]) {
            quantize(&lowerer->ledger, tensor, axis);
        }
    }
    return quantize(&lowerer->ledger, tensor, inner_axis);
}

static Value lower_product(const Rewrite *rewrite, Value old) {
    const Lowerer *lowerer = rewrite->context;
    Product product = lowerer->products[old];
    if (product.layer == 0) {
        return rewrite_copy(rewrite, old);
    }
    Layer *layer = &lowerer->layers.items[product.layer - 1];
    Node node = *graph_node(rewrite->old, old);
    Operand a = operand_of(rewrite, layer, product.roles[0], inner_axis_of(&node, 0));
    Operand b = operand_of(rewrite, layer, product.roles[1], inner_axis_of(&node, 1));
    Value operands[6] = {a.codes, b.codes, a.scales, b.scales};
    // An addend and the groups' offsets stay last.
    for (int operand = 2; operand < node.operand_count; operand++) {
        operands[operand + 2] = rewrite->renamed[node.operands[operand]];
    }
    node.operands = operands;
    node.operand_count += 2;
    node.attributes.block = scaling_block(lowerer->options->scaling);
    return graph_add_node(rewrite->graph, node);
}

void pass_low_precision(Graph *graph, const CompileOptions *options) {
    Lowerer lowerer = {
        .options = &options->low_precision,
        .ledger = ledger_open(graph, options),
        .products = NEW_ARRAY(Product, graph->nodes.count),
        .uses = graph_count_uses(graph),
    };
    find_layers(&lowerer, graph);
    if (!error_failed(&graph->error) && lowerer.options->weight_codes == CODES_TO_STATE) {
        keep_only_codes(&lowerer, graph);
    } else if (!error_failed(&graph->error)) {
        graph_rewrite(graph, lower_product, &lowerer);
    }
    ledger_close(&lowerer.ledger);
    graph_remove_dead_nodes(graph);
    array_free(&lowerer.layers);
    free(lowerer.products);
    free(lowerer.uses);
}
