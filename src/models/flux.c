// FLUX.1's transformer. A prompt's tokens and an image's patches are two streams. In a double block
// they have weights of their own and meet in attention; a single block takes them as one.
#include "models/flux.h"

#include <inttypes.h>
#include <math.h>

#include "nn/activation.h"
#include "nn/attention.h"
#include "nn/linear.h"
#include "nn/modulation.h"
#include "nn/norm.h"

#define SINGLE_BLOCKS "single_transformer_blocks"

static const double ROPE_BASE = 10000;
static const double TIME_SCALE = 1000;

enum {
    SINUSOIDS = 256
};

typedef enum {
    TEXT,
    PATCHES,
    STREAMS
} Stream;

// What a block projects its input to. Only a single block has the last, for its feed-forward layer.
typedef enum {
    QUERY,
    KEY,
    VALUE,
    WIDE,
    PARTS
} Part;

// The modules of a stream.
typedef struct {
    const char *modulation;
    const char *projections[VALUE + 1];
    const char *norms[KEY + 1];
    const char *output;
    const char *feed_forward;
} Names;

static const Names NAMES[STREAMS] = {
    [TEXT] = {"norm1_context.linear",
              {"attn.add_q_proj", "attn.add_k_proj", "attn.add_v_proj"},
              {"norm_added_q", "norm_added_k"},
              "attn.to_add_out",
              "ff_context"},
    [PATCHES] = {"norm1.linear",
                 {"attn.to_q", "attn.to_k", "attn.to_v"},
                 {"norm_q", "norm_k"},
                 "attn.to_out.0",
                 "ff"},
};

// What every block reads.
typedef struct {
    const Config *config;
    const Network *network;
    Graph *graph;
    Shape images;
    Value spans;
    int64_t lengths[STREAMS];
    Value condition; // [images, hidden]
    Turns turns;     // [text + patches, head size / 2]
} Context;

static Value project(const Context *context, const char *name, Value x, int64_t features,
                     AxisRole from, AxisRole to) {
    return nn_linear(context->network, name, x, (LinearOptions){features, true, from, to});
}

// --- The time, the guidance and the pooled prompt ---

static Value embed(const Context *context, const char *name, Value x) {
    Graph *graph = context->graph;
    int64_t hidden = context->config->hidden;
    const char *outer = graph_enter(graph, "time_text_embed.%s", name);
    x = graph_cast(graph, x, context->network->dtype);
    x = nn_silu(graph, project(context, "linear_1", x, hidden, AXIS_OTHER, AXIS_SENSITIVE));
    x = project(context, "linear_2", x, hidden, AXIS_OTHER, AXIS_SENSITIVE);
    graph_leave(graph, outer);
    return x;
}

static Value embed_number(const Context *context, const char *name, Value number) {
    Graph *graph = context->graph;
    return embed(context, name,
                 nn_sinusoids(graph, graph_scale(graph, number, TIME_SCALE), SINUSOIDS));
}

static Value make_condition(const Context *context, const FlowInputs *inputs) {
    Graph *graph = context->graph;
    Value sum = embed_number(context, "timestep_embedder", inputs->times);
    if (context->config->flow.takes_guidance) {
        sum = graph_add(graph, sum, embed_number(context, "guidance_embedder", inputs->guidance));
    }
    return nn_silu(graph, graph_add(graph, sum, embed(context, "text_embedder", inputs->pooled)));
}

// Each is [images, hidden].
typedef struct {
    Value shift;
    Value scale;
    Value gate;
} Modulation;

// It makes [images, count × hidden] of the condition.
static Linear modulation_layer(const Context *context, const char *name, int64_t count) {
    return (Linear){name, {count * context->config->hidden, true, AXIS_OTHER, AXIS_SENSITIVE}};
}

static Value modulate(const Context *context, const char *name, int64_t count) {
    LinearOptions options = modulation_layer(context, name, count).options;
    return nn_linear(context->network, name, context->condition, options);
}

static Value vector_of(const Context *context, Value vectors, int64_t number) {
    int64_t hidden = context->config->hidden;
    return graph_slice(context->graph, vectors, 1, number * hidden, hidden);
}

static Modulation modulation_at(const Context *context, Value vectors, int64_t first) {
    Modulation modulation = {vector_of(context, vectors, first)};
    modulation.scale = vector_of(context, vectors, first + 1);
    modulation.gate = vector_of(context, vectors, first + 2);
    return modulation;
}

static Value normalize(const Context *context, Value x, Modulation modulation) {
    return nn_modulated_norm(context->graph, x, modulation.shift, modulation.scale,
                             context->config->norm_epsilon);
}

// --- Attention ---

// Text is at position 0 on every axis.
static Turns make_turns(const Flux *flux, Graph *graph, int64_t text, PatchGrid grid) {
    Shape shape = SHAPE(text + patch_grid_count(grid), flux->config.head_size / 2);
    float *cosines = NEW_ARRAY(float, shape_count(shape));
    float *sines = NEW_ARRAY(float, shape_count(shape));
    int64_t place = 0;
    for (int64_t row = 0; row < shape.dims[0]; row++) {
        int64_t patch = row < text ? 0 : row - text;
        const int64_t positions[FLUX_ROPE_AXES] = {0, patch / grid.columns, patch % grid.columns};
        for (int axis = 0; axis < FLUX_ROPE_AXES; axis++) {
            int64_t size = flux->rope_sizes[axis];
            for (int64_t element = 0; element < size; element += 2) {
                double angle =
                    (double)positions[axis] * pow(ROPE_BASE, -(double)element / (double)size);
                cosines[place] = (float)cos(angle);
                sines[place++] = (float)sin(angle);
            }
        }
    }
    Turns turns = {graph_table(graph, cosines, shape)};
    turns.sin = graph_table(graph, sines, shape);
    free(cosines);
    free(sines);
    return turns;
}

// The table's last `length` rows, for each image in turn.
static Value repeat_rows(const Context *context, Value table, int64_t length) {
    Graph *graph = context->graph;
    Value rows = graph_slice(graph, table, 0, graph_size(graph, table, 0) - length, length);
    Shape shape = shape_with_rows(context->images, graph_shape(graph, rows));
    return graph_merge_rows(graph, graph_broadcast(graph, rows, shape));
}

static Turns last_turns(const Context *context, int64_t length) {
    Turns turns = {repeat_rows(context, context->turns.cos, length)};
    turns.sin = repeat_rows(context, context->turns.sin, length);
    return turns;
}

// Layers that read one input.
typedef struct {
    Value parts[PARTS];
} Projections;

// The first `count` parts.
static Projections project_parts(const Context *context, const Names *names, Value x,
                                 int32_t count) {
    const Config *config = context->config;
    Linear layers[PARTS] = {
        [WIDE] = {"proj_mlp", {config->intermediate, true, AXIS_HIDDEN, AXIS_INTERMEDIATE}}};
    for (Part part = QUERY; part <= VALUE; part++) {
        layers[part] =
            (Linear){names->projections[part], {config->hidden, true, AXIS_HIDDEN, AXIS_HEADS}};
    }
    Projections projections = {0};
    nn_linears(context->network, x, layers, count, projections.parts);
    return projections;
}

// Makes the first three [rows, heads, head size]. They are the last `turned` rows of each image, or
// if that is 0, they do not turn.
static Projections to_heads(const Context *context, const Names *names, Projections heads,
                            int64_t turned) {
    const Config *config = context->config;
    Graph *graph = context->graph;
    const char *outer = graph_enter(graph, "attn");
    for (Part part = QUERY; part <= VALUE; part++) {
        heads.parts[part] =
            graph_reshape_rows(graph, heads.parts[part], SHAPE(config->heads, config->head_size));
    }
    for (Part part = QUERY; part <= KEY; part++) {
        Value y = nn_rms_norm(context->network, names->norms[part], heads.parts[part],
                              AXIS_HEAD_SIZE, config->norm_epsilon);
        heads.parts[part] = turned > 0 ? nn_rope_by(graph, y, last_turns(context, turned)) : y;
    }
    graph_leave(graph, outer);
    return heads;
}

static Value attend(const Context *context, Projections heads) {
    const char *outer = graph_enter(context->graph, "attn");
    AttentionInputs inputs = {
        .query = heads.parts[QUERY],
        .key = heads.parts[KEY],
        .value = heads.parts[VALUE],
        .query_spans = context->spans,
        .key_spans = context->spans,
        .longest = context->lengths[TEXT] + context->lengths[PATCHES],
        .options.scale = (float)(1 / sqrt((double)context->config->head_size)),
    };
    Value mixed = nn_join_heads(context->graph, graph_attention(context->graph, inputs));
    graph_leave(context->graph, outer);
    return mixed;
}

// Each image's text, and then its patches.
static Value join_streams(const Context *context, Value text, Value patches) {
    Graph *graph = context->graph;
    Value pieces[STREAMS] = {nn_by_image(graph, text, context->images)};
    pieces[PATCHES] = nn_by_image(graph, patches, context->images);
    return graph_merge_rows(graph, graph_concatenate(graph, pieces, STREAMS, 1));
}

static Value stream_of(const Context *context, Value joined, Stream stream) {
    Graph *graph = context->graph;
    int64_t start = stream == TEXT ? 0 : context->lengths[TEXT];
    Value rows = nn_by_image(graph, joined, context->images);
    return graph_merge_rows(graph, graph_slice(graph, rows, 1, start, context->lengths[stream]));
}

// --- Blocks ---

static Value feed_forward(const Context *context, const char *name, Value x) {
    const char *outer = graph_enter(context->graph, "%s.net", name);
    const Config *config = context->config;
    Value y = project(context, "0.proj", x, config->intermediate, AXIS_HIDDEN, AXIS_INTERMEDIATE);
    y = project(context, "2", nn_gelu(context->network, y), config->hidden, AXIS_INTERMEDIATE,
                AXIS_HIDDEN);
    graph_leave(context->graph, outer);
    return y;
}

static void double_block(const Context *context, Value x[STREAMS]) {
    Graph *graph = context->graph;
    const Linear layers[STREAMS] = {modulation_layer(context, NAMES[TEXT].modulation, 6),
                                    modulation_layer(context, NAMES[PATCHES].modulation, 6)};
    Value vectors[STREAMS];
    nn_linears(context->network, context->condition, layers, STREAMS, vectors);
    Modulation first[STREAMS];
    Modulation second[STREAMS];
    Projections heads[STREAMS];
    for (Stream stream = 0; stream < STREAMS; stream++) {
        first[stream] = modulation_at(context, vectors[stream], 0);
        second[stream] = modulation_at(context, vectors[stream], 3);
        Value normal = normalize(context, x[stream], first[stream]);
        heads[stream] =
            to_heads(context, &NAMES[stream], project_parts(context, &NAMES[stream], normal, WIDE),
                     stream == PATCHES ? context->lengths[PATCHES] : 0);
    }
    Projections joined = {0};
    for (Part part = QUERY; part <= VALUE; part++) {
        joined.parts[part] =
            join_streams(context, heads[TEXT].parts[part], heads[PATCHES].parts[part]);
    }
    Value mixed = attend(context, joined);
    for (Stream stream = 0; stream < STREAMS; stream++) {
        Value y = project(context, NAMES[stream].output, stream_of(context, mixed, stream),
                          context->config->hidden, AXIS_HEADS, AXIS_HIDDEN);
        x[stream] = nn_gated_sum(graph, x[stream], first[stream].gate, y);
        y = feed_forward(context, NAMES[stream].feed_forward,
                         normalize(context, x[stream], second[stream]));
        x[stream] = nn_gated_sum(graph, x[stream], second[stream].gate, y);
    }
}

// Attention and the feed-forward layer run side by side, and share their last projection.
static Value single_block(const Context *context, Value x) {
    Graph *graph = context->graph;
    Modulation modulation = modulation_at(context, modulate(context, "norm.linear", 3), 0);
    Projections parts =
        project_parts(context, &NAMES[PATCHES], normalize(context, x, modulation), PARTS);
    int64_t length = context->lengths[TEXT] + context->lengths[PATCHES];
    Value halves[2] = {attend(context, to_heads(context, &NAMES[PATCHES], parts, length))};
    halves[1] = nn_gelu(context->network, parts.parts[WIDE]);
    Value y = project(context, "proj_out", graph_concatenate(graph, halves, 2, 1),
                      context->config->hidden, AXIS_OTHER, AXIS_HIDDEN);
    return nn_gated_sum(graph, x, modulation.gate, y);
}

// --- The model ---

static Value enter_stream(const Context *context, const char *name, Value input) {
    Graph *graph = context->graph;
    Value rows = graph_merge_rows(graph, graph_cast(graph, input, context->network->dtype));
    return project(context, name, rows, context->config->hidden, AXIS_OTHER, AXIS_SENSITIVE);
}

static Value leave_stream(const Context *context, Value x) {
    Value vectors = modulate(context, "norm_out.linear", 2);
    Modulation modulation = {.scale = vector_of(context, vectors, 0)};
    modulation.shift = vector_of(context, vectors, 1);
    Value y = project(context, "proj_out", normalize(context, x, modulation),
                      context->config->flow.patch_size, AXIS_HIDDEN, AXIS_SENSITIVE);
    return nn_by_image(context->graph, y, context->images);
}

static Value flux_velocity(const Config *config, const Network *network, const FlowInputs *inputs) {
    const Flux *flux = (const Flux *)config;
    Graph *graph = network->graph;
    Context context = {
        config,        network,
        graph,         graph_shape(graph, inputs->times),
        inputs->spans, {graph_size(graph, inputs->text, 1), patch_grid_count(inputs->grid)}};
    context.condition = make_condition(&context, inputs);
    context.turns = make_turns(flux, graph, context.lengths[TEXT], inputs->grid);
    graph->later_layers = (LaterLayers){SINGLE_BLOCKS, (int32_t)flux->double_layers};

    Value streams[STREAMS] = {enter_stream(&context, "context_embedder", inputs->text)};
    streams[PATCHES] = enter_stream(&context, "x_embedder", inputs->latents);
    for (int64_t layer = 0; layer < flux->double_layers; layer++) {
        const char *outer = graph_enter(graph, "transformer_blocks.%" PRId64, layer);
        double_block(&context, streams);
        graph_leave(graph, outer);
    }
    Value x = 0;
    for (int64_t layer = 0; layer < config->layers - flux->double_layers; layer++) {
        const char *outer = graph_enter(graph, SINGLE_BLOCKS ".%" PRId64, layer);
        x = single_block(&context,
                         layer > 0 ? x : join_streams(&context, streams[TEXT], streams[PATCHES]));
        graph_leave(graph, outer);
    }
    return leave_stream(&context, stream_of(&context, x, PATCHES));
}

const Family FAMILY_FLUX = {
    .model_type = "flux",
    .architecture = "FluxTransformer2DModel",
    .default_stop_id = -1,
    .read = flux_read,
    .velocity = flux_velocity,
};
