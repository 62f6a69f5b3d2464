#pragma once

#include "nn/network.h"

// See nn_part().
extern const CustomOp NN_RMS_NORM;
extern const CustomOp NN_LAYER_NORM;

// RMSNorm along the last axis, which runs over `axis`. Computed in fp32.
Value nn_rms_norm(const Network *network, const char *name, Value x, AxisRole axis, double epsilon);

// LayerNorm, with a gain and a bias, in the same way.
Value nn_layer_norm(const Network *network, const char *name, Value x, AxisRole axis,
                    double epsilon);

// LayerNorm with neither, and a result in fp32.
Value nn_standardize(Graph *graph, Value x, double epsilon);

// RMSNorm with no gain.
Value nn_unit_rms(Graph *graph, Value x, double epsilon);

// What that multiplies by: x […, size] fp32 -> […, 1]
Value nn_inverse_rms(Graph *graph, Value x, double epsilon);
