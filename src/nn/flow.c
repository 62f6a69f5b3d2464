#include "nn/flow.h"

#include <math.h>

// With x = (1 - t) image + t noise and v = noise - image, the score is -noise / t, or
// -(x + (1 - t) v) / t. The drift is v - eta² / 2 × score.
FlowMove nn_flow_move(double now, double next, double eta) {
    double change = next - now;
    double pull = change * eta * eta / (2 * now);
    return (FlowMove){(float)(1 + pull), (float)(change + pull * (1 - now)),
                      (float)(eta * sqrt(-change))};
}

double nn_flow_shift_time(double time, double shift) {
    return shift * time / (1 + (shift - 1) * time);
}

Value nn_mean_square_distance(Graph *graph, Value a, Value b) {
    Value difference = graph_subtract(graph, a, b);
    Value sum = graph_reduce(graph, OP_SUM, graph_multiply(graph, difference, difference), 1);
    return graph_scale(graph, sum, 1 / (double)graph_size(graph, a, 1));
}

Value nn_gaussian_divergence(Graph *graph, Value mean, Value other_mean, Value deviation) {
    Value twice_variance = graph_scale(graph, graph_multiply(graph, deviation, deviation), 2);
    return graph_divide(graph, nn_mean_square_distance(graph, mean, other_mean), twice_variance);
}

Value nn_gaussian_log_density(Graph *graph, Value x, Value mean, Value deviation) {
    Value width = graph_unary(graph, OP_LOG, graph_scale(graph, deviation, sqrt(2 * M_PI)));
    Value surprise = graph_add(graph, nn_gaussian_divergence(graph, x, mean, deviation), width);
    return graph_unary(graph, OP_NEGATE, surprise);
}

// By Box and Muller, from two uniform numbers for each.
Value nn_normal_noise(Graph *graph, Value keys, int64_t size) {
    Value key = graph_reshape_rows(graph, keys, SHAPE(1));
    Value counters = graph_iota(graph, size);
    Value first = graph_binary(graph, OP_NOISE, counters, key);
    Value second = graph_binary(graph, OP_NOISE, graph_shift(graph, counters, (double)size), key);
    Value above_zero = graph_shift(graph, graph_unary(graph, OP_NEGATE, first), 1);
    Value square = graph_scale(graph, graph_unary(graph, OP_LOG, above_zero), -2);
    Value radius = graph_unary(graph, OP_SQRT, graph_at_least(graph, square, 0));
    return graph_multiply(graph, radius,
                          graph_unary(graph, OP_COS, graph_scale(graph, second, 2 * M_PI)));
}
