#include "nn/streams.h"

#include "nn/linear.h"
#include "nn/norm.h"
#include "nn/softmax.h"

Value nn_streams_open(Graph *graph, Value x, StreamOptions options) {
    if (options.count == 0) {
        return x;
    }
    Value single = graph_reshape_rows(graph, x, SHAPE(1, graph_size(graph, x, 1)));
    return graph_broadcast(graph, single,
                           shape_resized(graph_shape(graph, single), 1, options.count));
}

// Scores of the normalized streams, in sections, each of which has a scale.
typedef struct {
    Value scores; // [tokens, all sections]
    Value bases;
    Value scales;
} Mixer;

// The norm has no gain, so it can follow the product, which is far narrower.
static Mixer read_mixer(const Network *network, const char *prefix, Value streams, Shape sections,
                        StreamOptions options) {
    Graph *graph = network->graph;
    Arena *arena = &graph->arena;
    int64_t width = 0;
    for (int index = 0; index < sections.rank; index++) {
        width += sections.dims[index];
    }
    Value flat =
        graph_reshape_rows(graph, streams, SHAPE(options.count * graph_size(graph, streams, 2)));
    Value scores = nn_scores(network, arena_format(arena, "%sfn", prefix), flat, width);
    Value inverse_rms =
        nn_inverse_rms(graph, graph_cast(graph, flat, DTYPE_F32), options.norm_epsilon);
    Weight bases = {
        arena_format(arena, "%sbase", prefix), SHAPE(width), {AXIS_SCORES}, .is_wide = true};
    Weight scales = {arena_format(arena, "%sscale", prefix),
                     SHAPE(sections.rank),
                     {AXIS_OTHER},
                     .initial_mean = 1,
                     .is_wide = true};
    Mixer mixer = {graph_multiply(graph, scores, inverse_rms)};
    mixer.bases = nn_weight(network, bases);
    mixer.scales = nn_weight(network, scales);
    return mixer;
}

// Every section but the last has `count` scores.
static Value section_of(Graph *graph, Mixer mixer, int64_t section, int64_t count, Shape shape) {
    int64_t size = shape_count(shape);
    Value scores = graph_slice(graph, mixer.scores, 1, section * count, size);
    Value scaled = graph_multiply(graph, scores, graph_slice(graph, mixer.scales, 0, section, 1));
    Value logits =
        graph_add(graph, scaled, graph_slice(graph, mixer.bases, 0, section * count, size));
    return graph_reshape_rows(graph, logits, shape);
}

static Value gates_of(Graph *graph, Mixer mixer, int64_t section, int64_t count) {
    return graph_unary(graph, OP_SIGMOID,
                       section_of(graph, mixer, section, count, SHAPE(count, 1)));
}

static Value collapse(Graph *graph, Value streams, Mixer mixer, StreamOptions options) {
    Value shares = graph_shift(graph, gates_of(graph, mixer, 0, options.count), options.epsilon);
    Value terms = graph_multiply(graph, graph_cast(graph, streams, DTYPE_F32), shares);
    Value sum =
        graph_cast(graph, graph_reduce(graph, OP_SUM, terms, 1), graph_dtype(graph, streams));
    return graph_reshape_rows(graph, sum, SHAPE(graph_size(graph, streams, 2)));
}

static Value divide_by_sums(Graph *graph, Value x, int axis, double epsilon) {
    return graph_divide(graph, x,
                        graph_shift(graph, graph_reduce(graph, OP_SUM, x, axis), epsilon));
}

// logits [tokens, count, count]
static Value sinkhorn(Graph *graph, Value logits, StreamOptions options) {
    Value mix = graph_shift(graph, nn_softmax(graph, logits), options.epsilon);
    mix = divide_by_sums(graph, mix, 1, options.epsilon);
    for (int64_t iteration = 1; iteration < options.iterations; iteration++) {
        mix = divide_by_sums(graph, mix, 2, options.epsilon);
        mix = divide_by_sums(graph, mix, 1, options.epsilon);
    }
    return mix;
}

Branch nn_streams_branch(const Network *network, const char *name, Value streams,
                         StreamOptions options) {
    int64_t count = options.count;
    if (count == 0) {
        return (Branch){streams, streams};
    }
    Graph *graph = network->graph;
    const char *outer = graph_enter(graph, "%s", name);
    Mixer mixer = read_mixer(network, "", streams, SHAPE(count, count, count * count), options);
    Branch branch = {streams, collapse(graph, streams, mixer, options)};
    branch.gains = graph_scale(graph, gates_of(graph, mixer, 1, count), 2);
    Value mix = sinkhorn(graph, section_of(graph, mixer, 2, count, SHAPE(count, count)), options);
    branch.mixing = graph_reshape_rows(graph, mix, SHAPE(count, count, 1));
    graph_leave(graph, outer);
    return branch;
}

Value nn_streams_join(Graph *graph, Branch branch, Value y) {
    if (branch.mixing == 0) {
        return graph_add(graph, branch.streams, y);
    }
    Shape shape = graph_shape(graph, branch.streams);
    Value sources = graph_cast(graph, branch.streams, DTYPE_F32);
    sources = graph_reshape_rows(graph, sources, SHAPE(shape.dims[1], 1, shape.dims[2]));
    Value mixed = graph_reduce(graph, OP_SUM, graph_multiply(graph, sources, branch.mixing), 1);
    Value output =
        graph_reshape_rows(graph, graph_cast(graph, y, DTYPE_F32), SHAPE(1, shape.dims[2]));
    Value sum = graph_add(graph, graph_reshape(graph, mixed, shape),
                          graph_multiply(graph, output, branch.gains));
    return graph_cast(graph, sum, graph_dtype(graph, y));
}

Value nn_streams_close(const Network *network, const char *name, Value streams,
                       StreamOptions options) {
    if (options.count == 0) {
        return streams;
    }
    Graph *graph = network->graph;
    const char *outer = graph_enter(graph, "%s", name);
    Mixer mixer = read_mixer(network, "hc_", streams, SHAPE(options.count), options);
    Value x = collapse(graph, streams, mixer, options);
    graph_leave(graph, outer);
    return x;
}
