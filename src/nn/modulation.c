#include "nn/modulation.h"

#include <math.h>

#include "nn/norm.h"

static const float LONGEST_PERIOD = 10000;

Value nn_sinusoids(Graph *graph, Value x, int64_t size) {
    int64_t half = size / 2;
    float *frequencies = NEW_ARRAY(float, half);
    for (int64_t index = 0; index < half; index++) {
        frequencies[index] = expf(-logf(LONGEST_PERIOD) * (float)index / (float)half);
    }
    Value angles = graph_multiply(graph, graph_reshape_rows(graph, x, SHAPE(1)),
                                  graph_table(graph, frequencies, SHAPE(half)));
    free(frequencies);
    Value waves[] = {graph_unary(graph, OP_COS, angles), graph_unary(graph, OP_SIN, angles)};
    return graph_concatenate(graph, waves, COUNT_OF(waves), 1);
}

Value nn_by_image(Graph *graph, Value x, Shape images) {
    Shape shape = graph_shape(graph, x);
    Shape row = shape_resized(shape, 0, shape.dims[0] / images.dims[0]);
    return graph_reshape(graph, x, shape_with_rows(images, row));
}

// vector [images, hidden] -> its image's for each of x's rows, in fp32
static Value for_each_token(Graph *graph, Value vector, Value x) {
    Shape images = graph_shape(graph, vector);
    Value wide = graph_cast(graph, vector, DTYPE_F32);
    wide = graph_reshape_rows(graph, wide, SHAPE(1, images.dims[1]));
    Shape shape = graph_shape(graph, nn_by_image(graph, x, images));
    return graph_merge_rows(graph, graph_broadcast(graph, wide, shape));
}

Value nn_modulated_norm(Graph *graph, Value x, Value shift, Value scale, double epsilon) {
    Value gain = graph_shift(graph, for_each_token(graph, scale, x), 1);
    Value y = graph_multiply(graph, nn_standardize(graph, x, epsilon), gain);
    y = graph_add(graph, y, for_each_token(graph, shift, x));
    return graph_cast(graph, y, graph_dtype(graph, x));
}

// The sum is in x's type, so that backward passes the residual's gradient on as it is.
Value nn_gated_sum(Graph *graph, Value x, Value gate, Value change) {
    Value gated =
        graph_multiply(graph, graph_cast(graph, change, DTYPE_F32), for_each_token(graph, gate, x));
    return graph_add(graph, x, graph_cast(graph, gated, graph_dtype(graph, x)));
}
