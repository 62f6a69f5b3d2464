#include "nn/convolution.h"

#include <math.h>

#include "base/integer.h"

enum {
    // From so many channels, one row of the kernel is taken at a time, which needs less memory.
    MANY_CHANNELS = 64,
    // Pixels are laid side by side in rows of about this many elements, to fill vectors and warps.
    FOLDED_WIDTH = 256,
};

// Keeps the compiler from computing the value again for each of its many readers.
static Value stored(Graph *graph, Value x) {
    return graph_unary(graph, OP_COPY, x);
}

static Value channel_vector(const Network *network, const char *name, int64_t channels,
                            float initial) {
    Weight weight = {name, SHAPE(channels), {AXIS_OTHER}, .initial_mean = initial};
    return nn_weight_in_f32(network, weight);
}

// --- Convolution ---

// Some rows of the kernel.
typedef struct {
    int64_t first;
    int64_t count;
} KernelRows;

static int64_t stride_of(ConvolutionOptions options) {
    return options.halves ? 2 : 1;
}

// Along an axis of `size` pixels, the one that each tap reads: [outputs, taps] i32
static Value tap_places(Graph *graph, int64_t size, KernelRows taps, ConvolutionOptions options) {
    int64_t outputs = size / stride_of(options);
    int64_t padding = options.halves ? 0 : options.size / 2;
    Value starts = graph_scale(graph, graph_iota(graph, outputs), (double)stride_of(options));
    Value offsets =
        graph_shift(graph, graph_iota(graph, taps.count), (double)(taps.first - padding));
    return graph_add(graph, graph_reshape(graph, starts, SHAPE(outputs, 1)), offsets);
}

static Value lies_within(Graph *graph, Value places, int64_t size) {
    Value is_after_start =
        graph_binary(graph, OP_LESS, graph_constant_like(graph, places, -1), places);
    return graph_binary(graph, OP_AND, is_after_start, graph_is_below(graph, places, (double)size));
}

// The number of the pixel that each tap reads, or -1 in the padding. All layers of one size share
// it. -> [result's height, result's width, kernel's rows, kernel's columns] i32
static Value window_pixels(Graph *graph, Shape image, KernelRows rows, ConvolutionOptions options) {
    Value y = tap_places(graph, image.dims[0], rows, options);
    Value x = tap_places(graph, image.dims[1], (KernelRows){0, options.size}, options);
    y = graph_reshape(graph, y, SHAPE(graph_size(graph, y, 0), 1, rows.count, 1));
    x = graph_reshape(graph, x, SHAPE(graph_size(graph, x, 0), 1, options.size));
    Value is_inside = graph_binary(graph, OP_AND, lies_within(graph, y, image.dims[0]),
                                   lies_within(graph, x, image.dims[1]));
    Value pixels = graph_add(graph, graph_scale(graph, y, (double)image.dims[1]), x);
    return stored(graph, graph_where(graph, is_inside, pixels, -1));
}

// -> [result's pixels, kernel's rows × kernel's columns × channels]
static Value gather_windows(Graph *graph, Value x, KernelRows rows, ConvolutionOptions options) {
    Shape image = graph_shape(graph, x);
    int64_t channels = image.dims[2];
    Value table = graph_reshape(graph, x, SHAPE(shape_product(image, 0, 2), channels));
    if (options.size == 1 && !options.halves) {
        return table;
    }
    Value pixels = window_pixels(graph, image, rows, options);
    int64_t taps = rows.count * options.size;
    int64_t windows = shape_count(graph_shape(graph, pixels)) / taps;
    Value read = graph_gather(graph, stored(graph, table),
                              graph_reshape(graph, pixels, SHAPE(windows * taps)));
    Value is_padding =
        graph_is_below(graph, graph_reshape(graph, pixels, SHAPE(windows, taps, 1)), 0);
    Value padded = graph_select(graph, is_padding, graph_constant_like(graph, x, 0),
                                graph_reshape(graph, read, SHAPE(windows, taps, channels)));
    return graph_reshape(graph, padded, SHAPE(windows, taps * channels));
}

// kernel [outputs, inputs, rows, columns] -> [outputs, as many as a window has]
static Value kernel_matrix(Graph *graph, Value kernel, KernelRows rows) {
    Value part = graph_slice(graph, kernel, 2, rows.first, rows.count);
    Shape shape = graph_shape(graph, part);
    part = graph_transpose(graph, graph_transpose(graph, part, 1, 2), 2, 3);
    return graph_reshape(graph, part, SHAPE(shape.dims[0], shape_product(shape, 1, 4)));
}

// The product in fp32, added to `sum` in its place if there is one.
static Value add_product(Graph *graph, Value sum, Value windows, Value matrix) {
    Value operands[] = {windows, matrix, sum};
    Shape shape = SHAPE(graph_size(graph, windows, 0), graph_size(graph, matrix, 0));
    Node product = {OP_MATMUL, DTYPE_F32, shape, sum != 0 ? 3 : 2, operands, {.transpose_b = true}};
    return graph_add_node(graph, product);
}

Value nn_convolution(const Network *network, const char *name, Value x,
                     ConvolutionOptions options) {
    Graph *graph = network->graph;
    if (error_failed(&graph->error)) {
        return 0;
    }
    const char *outer = graph_enter(graph, "%s", name);
    Shape result = SHAPE(graph_size(graph, x, 0) / stride_of(options),
                         graph_size(graph, x, 1) / stride_of(options), options.channels);
    Weight weight = {
        .name = "weight",
        .shape = SHAPE(options.channels, graph_size(graph, x, 2), options.size, options.size),
        .axes = {AXIS_OTHER, AXIS_OTHER, AXIS_OTHER, AXIS_OTHER},
    };
    weight.initial_deviation = 1 / sqrtf((float)shape_product(weight.shape, 1, 4));
    Value kernel = nn_weight(network, weight);

    int64_t at_once = graph_size(graph, x, 2) >= MANY_CHANNELS ? 1 : options.size;
    Value sum = 0;
    for (KernelRows rows = {0, at_once}; rows.first < options.size; rows.first += at_once) {
        Value windows = gather_windows(graph, x, rows, options);
        sum = add_product(graph, sum, windows, kernel_matrix(graph, kernel, rows));
    }
    Value y = graph_add(graph, graph_reshape(graph, sum, result),
                        channel_vector(network, "bias", options.channels, 0));
    y = graph_cast(graph, y, network->dtype);
    graph_leave(graph, outer);
    return y;
}

Value nn_upsample(Graph *graph, Value x) {
    int64_t height = graph_size(graph, x, 0);
    int64_t width = graph_size(graph, x, 1);
    int64_t channels = graph_size(graph, x, 2);
    Value y = graph_reshape(graph, x, SHAPE(height, 1, width, 1, channels));
    y = graph_broadcast(graph, y, SHAPE(height, 2, width, 2, channels));
    return graph_reshape(graph, y, SHAPE(2 * height, 2 * width, channels));
}

// --- Group norm ---

// Spreads a value for each of `parts` even parts of the channels over a row, whose shape is
// [pixels, groups, channels of a group].
static Value along_row(Graph *graph, Value values, int64_t parts, Shape row) {
    Shape spread = SHAPE(row.dims[0], parts, row.dims[1] * row.dims[2] / parts);
    Value y = graph_broadcast(graph, graph_reshape(graph, values, SHAPE(1, parts, 1)), spread);
    return graph_reshape(graph, y, SHAPE(shape_count(row)));
}

// A group is a few channels of every pixel. As one row it would keep one block of a GPU busy, so
// the rows are summed first, which all blocks share.
// x [rows, elements of `row`] -> [groups, 1]
static Value group_means(Graph *graph, Value x, Shape row) {
    int64_t groups = row.dims[1];
    Value sums = graph_reshape(graph, graph_reduce(graph, OP_SUM, x, 0), row);
    sums = graph_reshape(graph, graph_transpose(graph, sums, 0, 1),
                         SHAPE(groups, shape_count(row) / groups));
    double share = (double)groups / (double)shape_count(graph_shape(graph, x));
    return graph_scale(graph, graph_reduce(graph, OP_SUM, sums, 1), share);
}

Value nn_group_norm(const Network *network, const char *name, Value x, int64_t groups,
                    double epsilon) {
    Graph *graph = network->graph;
    if (error_failed(&graph->error)) {
        return 0;
    }
    const char *outer = graph_enter(graph, "%s", name);
    Shape image = graph_shape(graph, x);
    int64_t pixels = shape_product(image, 0, 2);
    int64_t channels = image.dims[2];
    int64_t fold =
        greatest_common_divisor(pixels, power_of_two_above(divide_up(FOLDED_WIDTH, channels)));
    Shape row = SHAPE(fold, groups, channels / groups);
    Value wide = graph_cast(graph, graph_reshape(graph, x, SHAPE(pixels / fold, fold * channels)),
                            DTYPE_F32);

    Value means = stored(graph, along_row(graph, group_means(graph, wide, row), groups, row));
    Value centered = graph_subtract(graph, wide, means);
    Value variances = group_means(graph, graph_multiply(graph, centered, centered), row);
    Value inverses = graph_unary(graph, OP_RSQRT, graph_shift(graph, variances, epsilon));
    Value gain = along_row(graph, channel_vector(network, "weight", channels, 1), channels, row);
    Value bias = along_row(graph, channel_vector(network, "bias", channels, 0), channels, row);
    Value factors =
        stored(graph, graph_multiply(graph, along_row(graph, inverses, groups, row), gain));
    Value y = graph_add(graph, graph_multiply(graph, centered, factors), stored(graph, bias));
    y = graph_reshape(graph, graph_cast(graph, y, network->dtype), image);
    graph_leave(graph, outer);
    return y;
}
