#include "models/linear_layers.h"

#include <ctype.h>

#include "base/buffer.h"
#include "models/folder.h"
#include "models/module_names.h"
#include "models/transformer.h"

typedef ARRAY(LinearLayer) LayerArray;

// The weight is [features, inputs], and named after its module.
static LinearLayer layer_of_weight(const Weight *weight, Arena *arena) {
    int length = (int)(strrchr(weight->name, '.') - weight->name);
    return (LinearLayer){
        .module = arena_format(arena, "%.*s", length, weight->name),
        .weight = arena_string(arena, weight->name),
        .inputs = weight->shape.dims[1],
        .features = weight->shape.dims[0],
    };
}

static void add_layers_of(const Graph *graph, Value value, Arena *arena, LayerArray *layers) {
    const Node *node = graph_node(graph, value);
    const Binding *binding =
        graph_binding_read_by(graph, graph_view_base(graph, node->operands[1]));
    if (binding == NULL || !binding_is_parameter(binding) ||
        binding->weights[0].axes[0] == AXIS_SCORES) {
        return;
    }
    for (int32_t index = 0; binding->experts != 0 && index < binding->weight_count; index++) {
        array_push(layers, layer_of_weight(&binding->weights[index], arena));
        array_last(layers).is_expert = true;
    }
    // Latent attention uses a plain layer in two parts, of which this is the first. A matrix that
    // is used whole is block-diagonal, and no linear layer.
    if (node->op == OP_BATCHED_MATMUL && !node->attributes.transpose_b) {
        array_push(layers, layer_of_weight(binding->weights, arena));
    }
    if (node->op == OP_MATMUL) {
        LinearLayer layer = {
            .module = arena_string(arena, node->scope),
            .weight = arena_string(arena, binding->weights[0].name),
            .inputs = graph_size(graph, node->operands[0], 1),
            .features = graph_size(graph, value, 1),
            .is_transposed = !node->attributes.transpose_b,
            .is_head = strcmp(node->scope, HEAD_MODULE) == 0,
            .is_minor = binding->weights[0].axes[0] == AXIS_SENSITIVE,
        };
        array_push(layers, layer);
    }
}

// The last part of a name says too little where it may be "0" or "linear", as in diffusers. There
// the kind is all that follows the block's number.
static const char *kind_of(const Model *model, const char *module) {
    const char *dot = strrchr(module, '.');
    if (model_draws_images(model)) {
        dot = strchr(module, '.');
        dot = dot != NULL && isdigit((unsigned char)dot[1]) ? strchr(dot + 1, '.') : NULL;
    }
    return dot != NULL ? dot + 1 : module;
}

// Destroys the graph.
static LinearLayers list_layers(const Model *model, Graph *graph, Arena *arena) {
    LayerArray found = {0};
    for (Value value = 1; value < graph->nodes.count; value++) {
        const Node *node = graph_node(graph, value);
        if (node_is_product(node) || node->op == OP_BATCHED_MATMUL) {
            add_layers_of(graph, value, arena, &found);
        }
    }
    for (int64_t index = 0; index < found.count; index++) {
        found.items[index].kind = kind_of(model, found.items[index].module);
    }
    int64_t bytes = found.count * (int64_t)sizeof(LinearLayer);
    LinearLayers layers = {(LinearLayer *)arena_copy(arena, found.items, bytes), found.count};
    array_free(&found);
    graph_destroy(graph);
    return layers;
}

LinearLayers model_linear_layers(const Model *model, Arena *arena) {
    return list_layers(model, model_graph(model), arena);
}

LinearLayers model_linear_layers_with_further(const Model *model, Arena *arena) {
    return list_layers(model, model_graph_with_further(model), arena);
}

static bool refuse_target(const char *target, LinearLayers layers, Error *error) {
    Map seen = {0};
    Buffer kinds = {0};
    for (int64_t index = 0; index < layers.count; index++) {
        const char *kind = layers.items[index].kind;
        if (!map_get_string(&seen, kind, false)) {
            map_put_string(&seen, kind, true);
            buffer_format(&kinds, "%s%s", index > 0 ? ", " : "", kind);
        }
    }
    error_record(error, ERROR_INPUT,
                 "\"%s\" matches no linear layer; this model has %s, with whole names such as %s",
                 target, buffer_string(&kinds), layers.items[0].module);
    buffer_free(&kinds);
    map_free(&seen);
    return false;
}

bool linear_layers_mark(LinearLayers layers, const char *target, bool *chosen, Error *error) {
    ModulePattern *pattern = NULL;
    if (strpbrk(target, "*+?|()[]{}^$\\") != NULL) {
        pattern = module_pattern_compile(target, error);
        if (pattern == NULL) {
            return false;
        }
    }
    bool is_all = strcmp(target, ALL_LINEAR) == 0;
    bool has_match = false;
    for (int64_t index = 0; index < layers.count; index++) {
        const LinearLayer *layer = &layers.items[index];
        bool matches = pattern != NULL ? module_pattern_matches(pattern, layer->module)
                                       : module_is_named(layer->module, target);
        if (matches || (is_all && !layer->is_head && !layer->is_expert)) {
            chosen[index] = true;
            has_match = true;
        }
    }
    module_pattern_free(pattern);
    return has_match || refuse_target(target, layers, error);
}

bool model_choose_lora(const Model *model, const LoraOptions *options, Arena *arena, Lora *lora,
                       Error *error) {
    LinearLayers layers = model_linear_layers(model, arena);
    bool *chosen = ARENA_ARRAY(arena, bool, layers.count);
    if (options->target_count == 0) {
        linear_layers_mark(layers, ALL_LINEAR, chosen, error);
    }
    for (int64_t index = 0; index < options->target_count; index++) {
        linear_layers_mark(layers, options->targets[index], chosen, error);
    }
    double scale = options->alpha / (double)options->rank;
    for (int64_t index = 0; index < layers.count; index++) {
        if (chosen[index] && (options->target_count > 0 || !layers.items[index].is_minor)) {
            lora_add(lora, (LoraLayer){layers.items[index].module, options->rank, scale});
        }
    }
    return !error_failed(error);
}
