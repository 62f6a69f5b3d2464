// GPT-2 (Radford et al., 2019): learned positions, LayerNorm, one projection for queries, keys and
// values, and a GELU between the two matrices of the MLP.
#include <math.h>
#include <string.h>

#include "models/transformer.h"
#include "nn/activation.h"
#include "nn/attention.h"
#include "nn/linear.h"
#include "nn/norm.h"

static const Skeleton SKELETON = {
    .body = "transformer",
    .embedding = "wte",
    .positions = "wpe",
    .layers = "h",
    .attention_norm = "ln_1",
    .attention = "attn",
    .feed_forward_norm = "ln_2",
    .feed_forward = "mlp",
    .last_norm = "ln_f",
    .norm = nn_layer_norm,
    .buffers = {".attn.bias", ".attn.masked_bias"}, // the causal mask
};

// transformers also takes a size under the name that other families give it, and prefers that.
static int64_t read_size(const json_object *json, const char *key, const char *common_key,
                         int64_t most, int64_t fallback, Error *error) {
    int64_t size = json_integer_or(json, key, 1, most, fallback, error);
    return json_integer_or(json, common_key, 1, most, size, error);
}

static void refuse_unsupported(const json_object *json, Error *error) {
    const char *activation = json_string_or(json, "activation_function", "gelu_new", error);
    if (strcmp(activation, "gelu_new") != 0 && strcmp(activation, "gelu_pytorch_tanh") != 0) {
        error_record(error, ERROR_INPUT,
                     "\"activation_function\": \"%s\" is not supported, only gelu_new", activation);
    }
    config_require(json, "scale_attn_weights", true, error);
    config_require(json, "scale_attn_by_inverse_layer_idx", false, error);
    config_require(json, "add_cross_attention", false, error);
    config_refuse_variants(json, error);
}

static const char *dropout_caveat(const json_object *json, Arena *arena, Error *error) {
    double embedding = config_fraction(json, "embd_pdrop", 0.1, error);
    double attention = config_fraction(json, "attn_pdrop", 0.1, error);
    double residual = config_fraction(json, "resid_pdrop", 0.1, error);
    if (embedding + attention + residual == 0) {
        return NULL;
    }
    return arena_format(arena,
                        "ingot trains without dropout, though the model's config.json has "
                        "embd_pdrop %g, attn_pdrop %g and resid_pdrop %g",
                        embedding, attention, residual);
}

static const Config *gpt2_read(const json_object *json, Arena *arena, Error *error) {
    refuse_unsupported(json, error);
    Config *config = ARENA_NEW(arena, Config);
    config->vocabulary = json_integer_or(json, "vocab_size", 1, MOST_TOKENS, 50257, error);
    config->hidden = read_size(json, "n_embd", "hidden_size", MOST_FEATURES, 768, error);
    config->intermediate =
        json_integer_or(json, "n_inner", 1, MOST_FEATURES, 4 * config->hidden, error);
    config->layers = read_size(json, "n_layer", "num_hidden_layers", MOST_LAYERS, 12, error);
    config->heads = read_size(json, "n_head", "num_attention_heads", MOST_HEADS, 12, error);
    config->key_heads = config->heads;
    config->head_size = config_share_of_head(config, "n_embd", "n_head", error);
    config->longest =
        read_size(json, "n_positions", "max_position_embeddings", MOST_TOKENS, 1024, error);
    config->padding_token = -1;
    config->norm_epsilon = config_fraction(json, "layer_norm_epsilon", 1e-5, error);
    config->initial_deviation = config_fraction(json, "initializer_range", 0.02, error);
    config->tied = json_boolean_or(json, "tie_word_embeddings", true, error);
    config->caveat = dropout_caveat(json, arena, error);
    return config;
}

static Value widen(const Network *network, const char *name, Value x, int32_t sections,
                   int64_t size, AxisRole to) {
    LinearOptions options = {sections * size,     true, AXIS_HIDDEN, to, .transposed = true,
                             .sections = sections};
    return nn_linear(network, name, x, options);
}

// Its random weights are smaller by the root of the number of sums in the residual stream.
static Value narrow(const Config *config, const Network *network, Value x, AxisRole from) {
    Network scaled = *network;
    scaled.initial_deviation /= sqrtf(2 * (float)config->layers);
    LinearOptions options = {config->hidden, true, from, AXIS_HIDDEN, .transposed = true};
    return nn_linear(&scaled, "c_proj", x, options);
}

static Value third_as_heads(const Config *config, Graph *graph, Value x, int64_t third) {
    Value part = graph_slice(graph, x, 1, third * config->hidden, config->hidden);
    return graph_reshape_rows(graph, part, SHAPE(config->heads, config->head_size));
}

static Value gpt2_attention(const Config *config, const Network *network, int64_t layer, Value x) {
    (void)layer;
    Value all = widen(network, "c_attn", x, 3, config->hidden, AXIS_HEADS);
    Value query = third_as_heads(config, network->graph, all, 0);
    Value key = third_as_heads(config, network->graph, all, 1);
    Value value = third_as_heads(config, network->graph, all, 2);
    return narrow(config, network, nn_causal_attention(network, query, key, value, 0), AXIS_HEADS);
}

static Value gpt2_mlp(const Config *config, const Network *network, int64_t layer, Value x) {
    (void)layer;
    Value wide = widen(network, "c_fc", x, 1, config->intermediate, AXIS_INTERMEDIATE);
    return narrow(config, network, nn_gelu(network, wide), AXIS_INTERMEDIATE);
}

const Family FAMILY_GPT2 = {
    .model_type = "gpt2",
    .architecture = "GPT2LMHeadModel",
    .default_stop_id = 50256,
    .skeleton = &SKELETON,
    .read = gpt2_read,
    .attention = gpt2_attention,
    .feed_forward = gpt2_mlp,
};
