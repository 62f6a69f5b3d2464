#include "models/transformer.h"

#include <inttypes.h>

#include "nn/activation.h"
#include "nn/linear.h"
#include "nn/norm.h"

const Skeleton LLAMA_SKELETON = {
    .body = "model",
    .embedding = "embed_tokens",
    .layers = "layers",
    .attention_norm = "input_layernorm",
    .attention = "self_attn",
    .feed_forward_norm = "post_attention_layernorm",
    .feed_forward = "mlp",
    .last_norm = "norm",
    .attention_mixer = "attn_hc",
    .feed_forward_mixer = "ffn_hc",
    .last_mixer = "hc_head",
    .norm = nn_rms_norm,
    .buffers = {".rotary_emb.inv_freq"},
};

Heads transformer_to_heads(const Config *config, const Network *network, Value x, bool bias) {
    int64_t size = config->head_size;
    LinearOptions queries = {config->heads * size, bias, AXIS_HIDDEN, AXIS_HEADS};
    LinearOptions keys = {config->key_heads * size, bias, AXIS_HIDDEN, AXIS_HEADS};
    const Linear layers[] = {{"q_proj", queries}, {"k_proj", keys}, {"v_proj", keys}};
    Value y[COUNT_OF(layers)];
    nn_linears(network, x, layers, COUNT_OF(layers), y);
    return (Heads){
        .query = graph_reshape_rows(network->graph, y[0], SHAPE(config->heads, size)),
        .key = graph_reshape_rows(network->graph, y[1], SHAPE(config->key_heads, size)),
        .value = graph_reshape_rows(network->graph, y[2], SHAPE(config->key_heads, size)),
    };
}

Value transformer_from_heads(const Config *config, const Network *network, const char *name,
                             Value x, bool bias) {
    LinearOptions options = {config->hidden, bias, AXIS_HEADS, AXIS_HIDDEN};
    return nn_linear(network, name, x, options);
}

Value transformer_swiglu(const Network *network, Value x, int64_t intermediate, bool bias,
                         double limit) {
    Graph *graph = network->graph;
    LinearOptions widen = {intermediate, bias, AXIS_HIDDEN, AXIS_INTERMEDIATE};
    LinearOptions narrow = {graph_size(graph, x, 1), bias, AXIS_INTERMEDIATE, AXIS_HIDDEN};
    const Linear layers[] = {{"gate_proj", widen}, {"up_proj", widen}};
    Value y[COUNT_OF(layers)];
    nn_linears(network, x, layers, COUNT_OF(layers), y);
    return nn_linear(network, "down_proj", nn_clamped_swiglu(network, y[0], y[1], limit), narrow);
}

Value transformer_gated_mlp(const Config *config, const Network *network, Value x, bool bias) {
    return transformer_swiglu(network, x, config->intermediate, bias, 0);
}

// As with torch.nn.Embedding's `padding_idx`, reading the padding token does not train its row.
// Predicting it still trains the head.
static Value embed(const Config *config, Graph *graph, const char *name, Value table,
                   Value tokens) {
    const char *outer = graph_enter(graph, "%s", name);
    Value x = graph_gather(graph, table, tokens);
    if (config->padding_token >= 0) {
        Value padding = graph_constant_like(graph, tokens, (double)config->padding_token);
        Value column = graph_reshape_rows(graph, tokens, SHAPE(1));
        Value is_padding = graph_binary(graph, OP_EQUAL, column, padding);
        x = graph_select(graph, is_padding, graph_unary(graph, OP_STOP_GRADIENT, x), x);
    }
    graph_leave(graph, outer);
    return x;
}

// The modules of one half of a layer.
typedef struct {
    const char *mixer;
    const char *norm;
    const char *name;
    Sublayer *build;
} Half;

static Value block(const Family *family, const Config *config, const Network *network,
                   int64_t layer, Value x) {
    Graph *graph = network->graph;
    const Skeleton *skeleton = family->skeleton;
    const Half halves[] = {
        {skeleton->attention_mixer, skeleton->attention_norm, skeleton->attention,
         family->attention},
        {skeleton->feed_forward_mixer, skeleton->feed_forward_norm, skeleton->feed_forward,
         family->feed_forward},
    };
    for (const Half *half = halves; half < halves + COUNT_OF(halves); half++) {
        Branch branch = nn_streams_branch(network, half->mixer, x, config->streams);
        Value y =
            skeleton->norm(network, half->norm, branch.input, AXIS_HIDDEN, config->norm_epsilon);
        const char *outer = graph_enter(graph, "%s", half->name);
        y = half->build(config, network, layer, y);
        graph_leave(graph, outer);
        x = nn_streams_join(graph, branch, y);
    }
    return x;
}

static const char *enter_layer(Graph *graph, const Skeleton *skeleton, int64_t layer) {
    return graph_enter(graph, "%s.%" PRId64, skeleton->layers, layer);
}

static Value embedding_table(const Skeleton *skeleton, const Config *config,
                             const Network *network) {
    return nn_vocabulary_table(network, skeleton->embedding, config->vocabulary, config->hidden);
}

Value transformer_body(const Family *family, const Config *config, const Network *network,
                       Value tokens) {
    Graph *graph = network->graph;
    const Skeleton *skeleton = family->skeleton;
    const char *outer = graph_enter(graph, "%s", skeleton->body);
    Value table = embedding_table(skeleton, config, network);
    Value x = embed(config, graph, skeleton->embedding, table, tokens);
    if (skeleton->positions != NULL) {
        x = nn_add_positions(network, skeleton->positions, x, config->longest);
    }
    x = nn_streams_open(graph, x, config->streams);
    Network with_tokens = *network;
    with_tokens.tokens = tokens;
    for (int64_t layer = 0; layer < config->layers; layer++) {
        const char *body = enter_layer(graph, skeleton, layer);
        x = block(family, config, &with_tokens, layer, x);
        graph_leave(graph, body);
    }
    graph_leave(graph, outer);
    return x;
}

// In the body's scope.
static Value last_hidden(const Skeleton *skeleton, const Config *config, const Network *network,
                         Value x) {
    x = nn_streams_close(network, skeleton->last_mixer, x, config->streams);
    return skeleton->norm(network, skeleton->last_norm, x, AXIS_HIDDEN, config->norm_epsilon);
}

static Value logits_of(const Skeleton *skeleton, const Config *config, const Network *network,
                       Value x) {
    Graph *graph = network->graph;
    const char *outer = graph_enter(graph, "%s", skeleton->body);
    Value table = embedding_table(skeleton, config, network);
    graph_leave(graph, outer);
    if (!config->tied) {
        table = nn_vocabulary_table(network, HEAD_MODULE, config->vocabulary, config->hidden);
    }
    return nn_logits(network, HEAD_MODULE, x, table);
}

Value transformer_head(const Family *family, const Config *config, const Network *network,
                       Value body, Value rows) {
    Graph *graph = network->graph;
    const char *outer = graph_enter(graph, "%s", family->skeleton->body);
    Value x = last_hidden(family->skeleton, config, network, graph_gather(graph, body, rows));
    graph_leave(graph, outer);
    return logits_of(family->skeleton, config, network, x);
}

// --- Multi-token prediction (arXiv 2412.19437) ---

Value transformer_further_body(const Family *family, const Config *config, const Network *network,
                               Value body, Value next_tokens) {
    Graph *graph = network->graph;
    const Skeleton *skeleton = family->skeleton;
    double epsilon = config->norm_epsilon;
    const char *outer = graph_enter(graph, "%s", skeleton->body);
    Value table = embedding_table(skeleton, config, network);
    Value hidden = last_hidden(skeleton, config, network, body);

    enter_layer(graph, skeleton, config->layers);
    Value next = embed(config, graph, skeleton->embedding, table, next_tokens);
    next = skeleton->norm(network, "enorm", next, AXIS_HIDDEN, epsilon);
    hidden = skeleton->norm(network, "hnorm", hidden, AXIS_HIDDEN, epsilon);
    Value both = graph_concatenate(graph, (Value[]){next, hidden}, 2, 1);
    Value x = nn_linear(network, "eh_proj", both,
                        (LinearOptions){config->hidden, false, AXIS_OTHER, AXIS_HIDDEN});
    x = block(family, config, network, config->layers, x);
    x = skeleton->norm(network, "shared_head.norm", x, AXIS_HIDDEN, epsilon);
    graph_leave(graph, outer);
    return x;
}

Value transformer_further_head(const Family *family, const Config *config, const Network *network,
                               Value further, Value rows) {
    return logits_of(family->skeleton, config, network,
                     graph_gather(network->graph, further, rows));
}
