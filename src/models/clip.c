#include "models/clip.h"

#include <inttypes.h>
#include <math.h>

#include "formats/image.h"
#include "nn/attention.h"
#include "nn/gelu_variants.h"
#include "nn/linear.h"
#include "nn/norm.h"

// --- The tower ---

static Value first_rows(Graph *graph, int64_t sequences, int64_t length) {
    return graph_scale(graph, graph_iota(graph, sequences), (double)length);
}

// The network for a batch of sequences of one length.
static Network with_sequences(const Network *network, int64_t sequences, int64_t length) {
    Graph *graph = network->graph;
    Shape column = SHAPE(sequences, 1);
    Value spans[] = {
        graph_reshape(graph, first_rows(graph, sequences, length), column),
        graph_broadcast(graph, graph_constant(graph, DTYPE_I32, (double)length), column),
    };
    Value positions = graph_broadcast(graph, graph_iota(graph, length), SHAPE(sequences, length));
    Network batch = *network;
    batch.spans = graph_concatenate(graph, spans, COUNT_OF(spans), 1);
    batch.positions = graph_reshape(graph, positions, SHAPE(sequences * length));
    batch.longest = length;
    return batch;
}

static Value norm(const ClipTower *tower, const Network *network, const char *name, Value x) {
    return nn_layer_norm(network, name, x, AXIS_HIDDEN, tower->norm_epsilon);
}

static Value attention(const ClipTower *tower, const Network *network, Value x, bool causal) {
    Graph *graph = network->graph;
    const char *outer = graph_enter(graph, "self_attn");
    LinearOptions to_heads = {tower->hidden, true, AXIS_HIDDEN, AXIS_HEADS};
    const Linear layers[] = {{"q_proj", to_heads}, {"k_proj", to_heads}, {"v_proj", to_heads}};
    Value y[COUNT_OF(layers)];
    nn_linears(network, x, layers, COUNT_OF(layers), y);
    int64_t head_size = tower->hidden / tower->heads;
    Shape heads = SHAPE(tower->heads, head_size);
    AttentionInputs inputs = {
        .query = graph_reshape_rows(graph, y[0], heads),
        .key = graph_reshape_rows(graph, y[1], heads),
        .value = graph_reshape_rows(graph, y[2], heads),
        .query_spans = network->spans,
        .key_spans = network->spans,
        .longest = network->longest,
        .options = {.scale = (float)(1 / sqrt((double)head_size)), .causal = causal},
    };
    LinearOptions from_heads = {tower->hidden, true, AXIS_HEADS, AXIS_HIDDEN};
    Value joined = nn_join_heads(graph, graph_attention(graph, inputs));
    Value result = nn_linear(network, "out_proj", joined, from_heads);
    graph_leave(graph, outer);
    return result;
}

static Value mlp(const ClipTower *tower, const Network *network, Value x) {
    Graph *graph = network->graph;
    LinearOptions widen = {tower->intermediate, true, AXIS_HIDDEN, AXIS_INTERMEDIATE};
    LinearOptions narrow = {tower->hidden, true, AXIS_INTERMEDIATE, AXIS_HIDDEN};
    Value wide = nn_linear(network, "mlp.fc1", x, widen);
    wide = tower->has_exact_gelu ? nn_exact_gelu(graph, wide) : nn_quick_gelu(graph, wide);
    return nn_linear(network, "mlp.fc2", wide, narrow);
}

static Value layers(const ClipTower *tower, const Network *network, Value x, bool causal) {
    Graph *graph = network->graph;
    for (int64_t layer = 0; layer < tower->layers; layer++) {
        const char *outer = graph_enter(graph, "encoder.layers.%" PRId64, layer);
        Value normed = norm(tower, network, "layer_norm1", x);
        x = graph_add(graph, x, attention(tower, network, normed, causal));
        x = graph_add(graph, x, mlp(tower, network, norm(tower, network, "layer_norm2", x)));
        graph_leave(graph, outer);
    }
    return x;
}

// --- Texts ---

// The published configs wrongly give this id. transformers then takes a text's largest id.
enum {
    MISTAKEN_END_TOKEN = 2
};

int32_t clip_pooled_position(const ClipText *config, const int32_t *ids, int64_t count) {
    bool takes_largest = config->end_token == MISTAKEN_END_TOKEN;
    int32_t largest = 0;
    for (int32_t position = 0; position < count; position++) {
        if (!takes_largest && ids[position] == config->end_token) {
            return position;
        }
        largest = ids[position] > ids[largest] ? position : largest;
    }
    return takes_largest ? largest : -1;
}

Value clip_text_pooled(const ClipText *config, const Network *network, Value ids,
                       Value pooled_positions) {
    Graph *graph = network->graph;
    const ClipTower *tower = &config->tower;
    int64_t texts = graph_size(graph, ids, 0);
    int64_t tokens = graph_size(graph, ids, 1);
    const char *outer = graph_enter(graph, "text_model");
    Network batch = with_sequences(network, texts, tokens);
    Value table = nn_vocabulary_table(&batch, "embeddings.token_embedding", config->vocabulary,
                                      tower->hidden);
    Value x = graph_gather(graph, table, graph_reshape(graph, ids, SHAPE(texts * tokens)));
    x = nn_add_positions(&batch, "embeddings.position_embedding", x, config->positions);
    x = layers(tower, &batch, x, true);
    Value rows = graph_add(graph, first_rows(graph, texts, tokens), pooled_positions);
    x = norm(tower, &batch, "final_layer_norm", graph_gather(graph, x, rows));
    graph_leave(graph, outer);
    return x;
}

// --- Images ---

Shape clip_patches_shape(const ClipVision *config) {
    int64_t across = config->image_side / config->patch_side;
    return SHAPE(across * across, IMAGE_CHANNELS * config->patch_side * config->patch_side);
}

static Value embedding_weight(const Network *network, const char *name, Shape shape) {
    Weight weight = {.name = name, .shape = shape, .initial_deviation = network->initial_deviation};
    return nn_weight(network, weight);
}

// A learned token, and then the patches. Their convolution is a product, as they do not overlap.
static Value embed_patches(const ClipVision *config, const Network *network, Value patches) {
    Graph *graph = network->graph;
    int64_t hidden = config->tower.hidden;
    int64_t images = graph_size(graph, patches, 0);
    int64_t count = graph_size(graph, patches, 1);
    Shape filters = SHAPE(hidden, IMAGE_CHANNELS, config->patch_side, config->patch_side);
    Value matrix = embedding_weight(network, "embeddings.patch_embedding.weight", filters);
    matrix = graph_reshape_rows(graph, matrix, SHAPE(graph_size(graph, patches, 2)));
    Value rows = graph_cast(graph, graph_merge_rows(graph, patches), network->dtype);
    Value embedded = graph_matmul(graph, rows, false, matrix, true);
    Value first = embedding_weight(network, "embeddings.class_embedding", SHAPE(hidden));
    Value pieces[] = {graph_broadcast(graph, first, SHAPE(images, 1, hidden)),
                      graph_reshape(graph, embedded, SHAPE(images, count, hidden))};
    Value x = graph_merge_rows(graph, graph_concatenate(graph, pieces, COUNT_OF(pieces), 1));
    return nn_add_positions(network, "embeddings.position_embedding", x, count + 1);
}

static Value image_pooled(const ClipVision *config, const Network *network, Value patches) {
    Graph *graph = network->graph;
    const ClipTower *tower = &config->tower;
    int64_t images = graph_size(graph, patches, 0);
    int64_t tokens = graph_size(graph, patches, 1) + 1;
    const char *outer = graph_enter(graph, "vision_model");
    Network batch = with_sequences(network, images, tokens);
    Value x = norm(tower, &batch, "pre_layrnorm", embed_patches(config, &batch, patches)); // sic
    x = graph_gather(graph, layers(tower, &batch, x, false), first_rows(graph, images, tokens));
    x = norm(tower, &batch, "post_layernorm", x);
    graph_leave(graph, outer);
    return x;
}

// --- Both ---

// In fp32, as the scores of one prompt's images differ by little.
static Value direction(const Clip *config, const Network *network, const char *name, Value pooled) {
    Graph *graph = network->graph;
    LinearOptions options = {config->projected, false, AXIS_HIDDEN, AXIS_OTHER};
    Value x = nn_linear(network, name, graph_cast(graph, pooled, DTYPE_F32), options);
    Value square = graph_reduce(graph, OP_SUM, graph_multiply(graph, x, x), -1);
    return graph_multiply(graph, x, graph_unary(graph, OP_RSQRT, square));
}

Value clip_similarity(const Clip *config, const Network *network, Value ids, Value pooled_positions,
                      Value patches) {
    Graph *graph = network->graph;
    Value text = clip_text_pooled(&config->text, network, ids, pooled_positions);
    Value image = image_pooled(&config->vision, network, patches);
    text = direction(config, network, "text_projection", text);
    image = direction(config, network, "visual_projection", image);
    return graph_reduce(graph, OP_SUM, graph_multiply(graph, text, image), -1);
}
