#include "models/vae.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/integer.h"
#include "formats/image.h"
#include "nn/activation.h"
#include "nn/convolution.h"
#include "nn/linear.h"
#include "nn/softmax.h"

const char *const VAE_ENCODER_SCOPES[] = {"encoder.", "quant_conv.", NULL};
const char *const VAE_DECODER_SCOPES[] = {"decoder.", "post_quant_conv.", NULL};

static const double EPSILON = 1e-6;

enum {
    MOST_SCORES = 1 << 28 // of attention, at a time
};

typedef struct {
    const VaeConfig *config;
    const Network *network;
    Graph *graph;
} Vae;

static Value convolve(Vae vae, const char *name, Value x, int64_t channels) {
    return nn_convolution(vae.network, name, x, (ConvolutionOptions){channels, 3});
}

static Value project(Vae vae, const char *name, Value x, int64_t channels) {
    return nn_convolution(vae.network, name, x, (ConvolutionOptions){channels, 1});
}

static Value activate(Vae vae, const char *norm, Value x) {
    return nn_silu(vae.graph, nn_group_norm(vae.network, norm, x, vae.config->groups, EPSILON));
}

static Value residual_block(Vae vae, int64_t number, Value x, int64_t channels) {
    const char *outer = graph_enter(vae.graph, "resnets.%" PRId64, number);
    Value y = convolve(vae, "conv1", activate(vae, "norm1", x), channels);
    y = convolve(vae, "conv2", activate(vae, "norm2", y), channels);
    if (graph_size(vae.graph, x, -1) != channels) {
        x = project(vae, "conv_shortcut", x, channels);
    }
    y = graph_add(vae.graph, x, y);
    graph_leave(vae.graph, outer);
    return y;
}

// There is one head, which is wider than the attention op takes. All are [pixels, channels].
static Value attend(Graph *graph, Value query, Value key, Value value) {
    int64_t pixels = graph_size(graph, query, 0);
    int64_t at_once = max64(MOST_SCORES / pixels, 1);
    int count = (int)divide_up(pixels, at_once);
    Value *pieces = NEW_ARRAY(Value, count);
    for (int index = 0; index < count; index++) {
        int64_t first = index * at_once;
        Value some = graph_slice(graph, query, 0, first, min64(at_once, pixels - first));
        Value scores = graph_widen_product(graph, graph_matmul(graph, some, false, key, true));
        scores = graph_scale(graph, scores, 1 / sqrt((double)graph_size(graph, query, 1)));
        Value weights = graph_cast(graph, nn_softmax(graph, scores), graph_dtype(graph, value));
        pieces[index] = graph_matmul(graph, weights, false, value, false);
    }
    Value joined = count > 1 ? graph_concatenate(graph, pieces, count, 0) : pieces[0];
    free(pieces);
    return joined;
}

static Value attention_block(Vae vae, Value x) {
    Graph *graph = vae.graph;
    const char *outer = graph_enter(graph, "attentions.0");
    Shape image = graph_shape(graph, x);
    int64_t channels = graph_size(graph, x, -1);
    Value y = nn_group_norm(vae.network, "group_norm", x, vae.config->groups, EPSILON);
    y = graph_reshape(graph, y, SHAPE(shape_count(image) / channels, channels));
    LinearOptions options = {channels, .bias = true, .from = AXIS_OTHER, .to = AXIS_OTHER};
    Value query = nn_linear(vae.network, "to_q", y, options);
    Value key = nn_linear(vae.network, "to_k", y, options);
    Value value = nn_linear(vae.network, "to_v", y, options);
    y = nn_linear(vae.network, "to_out.0", attend(graph, query, key, value), options);
    y = graph_add(graph, x, graph_reshape(graph, y, image));
    graph_leave(graph, outer);
    return y;
}

static Value middle_block(Vae vae, Value x) {
    const char *outer = graph_enter(vae.graph, "mid_block");
    int64_t channels = vae.config->channels[vae.config->levels - 1];
    x = residual_block(vae, 0, x, channels);
    if (vae.config->has_attention) {
        x = attention_block(vae, x);
    }
    x = residual_block(vae, 1, x, channels);
    graph_leave(vae.graph, outer);
    return x;
}

static Value down_block(Vae vae, int64_t level, Value x) {
    const char *outer = graph_enter(vae.graph, "down_blocks.%" PRId64, level);
    int64_t channels = vae.config->channels[level];
    for (int64_t layer = 0; layer < vae.config->layers; layer++) {
        x = residual_block(vae, layer, x, channels);
    }
    if (level + 1 < vae.config->levels) {
        ConvolutionOptions options = {channels, 3, .halves = true};
        x = nn_convolution(vae.network, "downsamplers.0.conv", x, options);
    }
    graph_leave(vae.graph, outer);
    return x;
}

static Value up_block(Vae vae, int64_t level, Value x) {
    const char *outer =
        graph_enter(vae.graph, "up_blocks.%" PRId64, vae.config->levels - 1 - level);
    int64_t channels = vae.config->channels[level];
    for (int64_t layer = 0; layer <= vae.config->layers; layer++) {
        x = residual_block(vae, layer, x, channels);
    }
    if (level > 0) {
        x = convolve(vae, "upsamplers.0.conv", nn_upsample(vae.graph, x), channels);
    }
    graph_leave(vae.graph, outer);
    return x;
}

Value vae_encode(const VaeConfig *config, const Network *network, Value pixels) {
    Vae vae = {config, network, network->graph};
    const char *outer = graph_enter(vae.graph, "encoder");
    Value x = convolve(vae, "conv_in", pixels, config->channels[0]);
    for (int64_t level = 0; level < config->levels; level++) {
        x = down_block(vae, level, x);
    }
    x = activate(vae, "conv_norm_out", middle_block(vae, x));
    x = convolve(vae, "conv_out", x, 2 * config->latent_channels);
    graph_leave(vae.graph, outer);
    return config->has_quant_conv ? project(vae, "quant_conv", x, 2 * config->latent_channels) : x;
}

Value vae_decode(const VaeConfig *config, const Network *network, Value latents) {
    Vae vae = {config, network, network->graph};
    Value x = latents;
    if (config->has_post_quant_conv) {
        x = project(vae, "post_quant_conv", x, config->latent_channels);
    }
    const char *outer = graph_enter(vae.graph, "decoder");
    x = middle_block(vae, convolve(vae, "conv_in", x, config->channels[config->levels - 1]));
    for (int64_t level = config->levels - 1; level >= 0; level--) {
        x = up_block(vae, level, x);
    }
    x = convolve(vae, "conv_out", activate(vae, "conv_norm_out", x), IMAGE_CHANNELS);
    graph_leave(vae.graph, outer);
    return x;
}
