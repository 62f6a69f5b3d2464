// The softmax along the last axis, of fp32 values.
#pragma once

#include "graph/builder.h"

typedef struct {
    Value peak;    // the largest value, with no gradient
    Value shifted; // the values less the peak
    Value weights; // their exponentials
    Value total;   // the sum of the weights
} SoftmaxParts;

SoftmaxParts nn_softmax_parts(Graph *graph, Value x);
Value nn_softmax(Graph *graph, Value x);
Value nn_log_softmax(Graph *graph, Value x);
