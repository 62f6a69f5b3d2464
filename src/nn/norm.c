#include "nn/norm.h"

static Value wide_vector(const Network *network, const char *name, Value x, AxisRole axis,
                         float initial) {
    Shape shape = SHAPE(graph_size(network->graph, x, -1));
    Weight weight = {.name = name, .shape = shape, .axes = {axis}, .initial_mean = initial};
    return nn_weight_in_f32(network, weight);
}

static Value row_mean(Graph *graph, Value x) {
    Value sum = graph_reduce(graph, OP_SUM, x, -1);
    return graph_scale(graph, sum, 1.0 / (double)graph_size(graph, x, -1));
}

Value nn_inverse_rms(Graph *graph, Value x, double epsilon) {
    Value mean_square = row_mean(graph, graph_multiply(graph, x, x));
    return graph_unary(graph, OP_RSQRT, graph_shift(graph, mean_square, epsilon));
}

static Value divide_by_rms(Graph *graph, Value x, double epsilon) {
    return graph_multiply(graph, x, nn_inverse_rms(graph, x, epsilon));
}

Value nn_unit_rms(Graph *graph, Value x, double epsilon) {
    Value y = divide_by_rms(graph, graph_cast(graph, x, DTYPE_F32), epsilon);
    return graph_cast(graph, y, graph_dtype(graph, x));
}

static Value rms_norm(Graph *graph, const Value *operands, double epsilon) {
    Value wide = graph_cast(graph, operands[0], DTYPE_F32);
    Value y = graph_multiply(graph, divide_by_rms(graph, wide, epsilon), operands[1]);
    return graph_cast(graph, y, graph_dtype(graph, operands[0]));
}

const CustomOp NN_RMS_NORM = {"rms_norm", .inputs = 1, .weights = 1, .formula = rms_norm};

Value nn_rms_norm(const Network *network, const char *name, Value x, AxisRole axis,
                  double epsilon) {
    const char *outer = graph_enter(network->graph, "%s", name);
    Value gain = wide_vector(network, "weight", x, axis, 1);
    Value y = nn_part(network, &NN_RMS_NORM, (Value[]){x, gain}, epsilon);
    graph_leave(network->graph, outer);
    return y;
}

Value nn_standardize(Graph *graph, Value x, double epsilon) {
    Value wide = graph_cast(graph, x, DTYPE_F32);
    return divide_by_rms(graph, graph_subtract(graph, wide, row_mean(graph, wide)), epsilon);
}

static Value layer_norm(Graph *graph, const Value *operands, double epsilon) {
    Value y = graph_multiply(graph, nn_standardize(graph, operands[0], epsilon), operands[1]);
    return graph_cast(graph, graph_add(graph, y, operands[2]), graph_dtype(graph, operands[0]));
}

const CustomOp NN_LAYER_NORM = {"layer_norm", .inputs = 1, .weights = 2, .formula = layer_norm};

Value nn_layer_norm(const Network *network, const char *name, Value x, AxisRole axis,
                    double epsilon) {
    const char *outer = graph_enter(network->graph, "%s", name);
    Value gain = wide_vector(network, "weight", x, axis, 1);
    Value bias = wide_vector(network, "bias", x, axis, 0);
    Value y = nn_part(network, &NN_LAYER_NORM, (Value[]){x, gain, bias}, epsilon);
    graph_leave(network->graph, outer);
    return y;
}
