// Rows lie position by position, with the texts side by side. All texts' heads are then one axis,
// along which attention's products are batched.
#include "models/t5.h"

#include <inttypes.h>
#include <math.h>

#include "base/integer.h"
#include "graph/experts.h"
#include "models/config.h"
#include "nn/activation.h"
#include "nn/linear.h"
#include "nn/norm.h"
#include "nn/softmax.h"

// --- The config ---

// Files repeat what "feed_forward_proj" implies in two more keys, which transformers prefers.
static bool read_is_gated(const json_object *json, Error *error) {
    static const char *const KINDS[] = {"relu", "gated-gelu", NULL};
    bool is_gated = config_choice(json, "feed_forward_proj", KINDS, error) == 1;
    const char *activation[] = {is_gated ? "gelu_new" : "relu", NULL};
    config_choice(json, "dense_act_fn", activation, error);
    config_require(json, "is_gated_act", is_gated, error);
    return is_gated;
}

T5 t5_read(const json_object *json, Error *error) {
    config_choice(json, "model_type", (const char *[]){"t5", NULL}, error);
    config_require(json, "is_decoder", false, error);
    T5 config = {
        .vocabulary = json_integer_or(json, "vocab_size", 1, MOST_TOKENS, 32128, error),
        .hidden = config_size(json, "d_model", 512, error),
        .intermediate = config_size(json, "d_ff", 2048, error),
        .layers = json_integer_or(json, "num_layers", 1, MOST_LAYERS, 6, error),
        .heads = json_integer_or(json, "num_heads", 1, MOST_HEADS, 8, error),
        .head_size = json_integer_or(json, "d_kv", 1, LARGEST_HEAD, 64, error),
        .buckets =
            json_integer_or(json, "relative_attention_num_buckets", 4, MOST_FEATURES, 32, error),
        .farthest = config_size(json, "relative_attention_max_distance", 128, error),
        .norm_epsilon = config_fraction(json, "layer_norm_epsilon", 1e-6, error),
        .is_gated = read_is_gated(json, error),
    };
    if (config.farthest <= config.buckets / 4) {
        error_record(error, ERROR_INPUT,
                     "\"relative_attention_max_distance\": %" PRId64
                     " is not above a quarter of \"relative_attention_num_buckets\", %" PRId64,
                     config.farthest, config.buckets);
    }
    return config;
}

// --- Positions ---

// Near keys have a bucket each, and farther ones share them on a logarithmic scale. Some distances
// fall on a bucket's edge, so this rounds in fp32, as the model was trained.
static int64_t bucket_of(const T5 *config, int64_t offset) {
    int64_t each_way = config->buckets / 2;
    int64_t near = each_way / 2;
    int64_t first = offset > 0 ? each_way : 0;
    int64_t distance = llabs(offset);
    if (distance < near) {
        return first + distance;
    }
    float range = (float)log((double)config->farthest / (double)near);
    float share = logf((float)distance / (float)near) / range;
    return first + min64(near + (int64_t)(share * (float)(each_way - near)), each_way - 1);
}

// -> [queries × keys] i32
static Value buckets_of_pairs(const T5 *config, Graph *graph, int64_t tokens) {
    int64_t pairs = tokens * tokens;
    float *buckets = NEW_ARRAY(float, pairs);
    for (int64_t pair = 0; pair < pairs; pair++) {
        buckets[pair] = (float)bucket_of(config, pair % tokens - pair / tokens);
    }
    Value table = graph_table(graph, buckets, SHAPE(pairs));
    free(buckets);
    return graph_cast(graph, table, DTYPE_I32);
}

// The first layer's serves all. It is stored, or each layer would look it up again.
// -> [queries, 1, heads, keys]
static Value position_bias(const T5 *config, const Network *network, int64_t tokens) {
    Graph *graph = network->graph;
    const char *outer =
        graph_enter(graph, "encoder.block.0.layer.0.SelfAttention.relative_attention_bias");
    Weight weight = {.name = "weight",
                     .shape = SHAPE(config->buckets, config->heads),
                     .axes = {AXIS_OTHER, AXIS_HEADS},
                     .initial_deviation = network->initial_deviation};
    Value bias =
        graph_gather(graph, nn_weight(network, weight), buckets_of_pairs(config, graph, tokens));
    bias = graph_reshape(graph, bias, SHAPE(tokens, 1, tokens, config->heads));
    bias = graph_unary(graph, OP_COPY, graph_transpose(graph, bias, 2, 3));
    graph_leave(graph, outer);
    return bias;
}

// --- Layers ---

// The scores are not scaled. Each operand is [tokens, texts × heads, head size], as is the result.
static Value attend(Graph *graph, Value query, Value key, Value value, Value bias) {
    Value scores = graph_batched_matmul(graph, query, graph_transpose(graph, key, 0, 1), true);
    Shape shape = graph_shape(graph, scores);
    int64_t texts = shape.dims[1] / graph_size(graph, bias, 2);
    scores = graph_reshape(graph, scores, shape_resized(graph_shape(graph, bias), 1, texts));
    scores =
        graph_add(graph, graph_cast(graph, scores, DTYPE_F32), graph_cast(graph, bias, DTYPE_F32));
    Value shares = graph_cast(graph, nn_softmax(graph, scores), graph_dtype(graph, value));
    shares = graph_reshape(graph, shares, shape);
    return graph_batched_matmul(graph, shares, graph_transpose(graph, value, 0, 1), false);
}

static Value attention(const T5 *config, const Network *network, Value x, Value bias) {
    Graph *graph = network->graph;
    const char *outer = graph_enter(graph, "layer.0");
    x = nn_rms_norm(network, "layer_norm", x, AXIS_HIDDEN, config->norm_epsilon);
    graph_enter(graph, "SelfAttention");
    LinearOptions to_heads = {config->heads * config->head_size, false, AXIS_HIDDEN, AXIS_HEADS};
    const Linear layers[] = {{"q", to_heads}, {"k", to_heads}, {"v", to_heads}};
    Value y[COUNT_OF(layers)];
    nn_linears(network, x, layers, COUNT_OF(layers), y);
    int64_t tokens = graph_size(graph, bias, 0);
    Shape heads =
        SHAPE(tokens, graph_size(graph, x, 0) / tokens * config->heads, config->head_size);
    Value mixed =
        attend(graph, graph_reshape(graph, y[0], heads), graph_reshape(graph, y[1], heads),
               graph_reshape(graph, y[2], heads), bias);
    mixed = graph_reshape(graph, mixed, graph_shape(graph, y[2]));
    LinearOptions from_heads = {config->hidden, false, AXIS_HEADS, AXIS_HIDDEN};
    Value result = nn_linear(network, "o", mixed, from_heads);
    graph_leave(graph, outer);
    return result;
}

static Value activations(const T5 *config, const Network *network, Value x) {
    LinearOptions widen = {config->intermediate, false, AXIS_HIDDEN, AXIS_INTERMEDIATE};
    if (!config->is_gated) {
        return graph_at_least(network->graph, nn_linear(network, "wi", x, widen), 0);
    }
    const Linear layers[] = {{"wi_0", widen}, {"wi_1", widen}};
    Value y[COUNT_OF(layers)];
    nn_linears(network, x, layers, COUNT_OF(layers), y);
    return graph_multiply(network->graph, nn_gelu(network, y[0]), y[1]);
}

static Value feed_forward(const T5 *config, const Network *network, Value x) {
    const char *outer = graph_enter(network->graph, "layer.1");
    x = nn_rms_norm(network, "layer_norm", x, AXIS_HIDDEN, config->norm_epsilon);
    graph_enter(network->graph, "DenseReluDense");
    LinearOptions narrow = {config->hidden, false, AXIS_INTERMEDIATE, AXIS_HIDDEN};
    Value result = nn_linear(network, "wo", activations(config, network, x), narrow);
    graph_leave(network->graph, outer);
    return result;
}

Value t5_encode(const T5 *config, const Network *network, Value ids) {
    Graph *graph = network->graph;
    int64_t texts = graph_size(graph, ids, 0);
    int64_t tokens = graph_size(graph, ids, 1);
    Value rows = graph_reshape(graph, graph_transpose(graph, ids, 0, 1), SHAPE(tokens * texts));
    Value table = nn_vocabulary_table(network, "shared", config->vocabulary, config->hidden);
    Value x = graph_gather(graph, table, rows);
    Value bias = position_bias(config, network, tokens);
    for (int64_t layer = 0; layer < config->layers; layer++) {
        const char *outer = graph_enter(graph, "encoder.block.%" PRId64, layer);
        x = graph_add(graph, x, attention(config, network, x, bias));
        x = graph_add(graph, x, feed_forward(config, network, x));
        graph_leave(graph, outer);
    }
    x = nn_rms_norm(network, "encoder.final_layer_norm", x, AXIS_HIDDEN, config->norm_epsilon);
    x = graph_reshape(graph, x, SHAPE(tokens, texts, config->hidden));
    return graph_transpose(graph, x, 0, 1);
}
