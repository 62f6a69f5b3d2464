// Layers on one image's features, which lie channels last: [height, width, channels]. They are for
// frozen networks, so nothing here is shaped for a quick backward pass.
#pragma once

#include "nn/network.h"

typedef struct {
    int64_t channels; // of the result
    int64_t size;     // of the square kernel, which is odd
    bool halves;      // a stride of 2, with all its padding below and to the right
} ConvolutionOptions;

// PyTorch's Conv2d with a bias, padded with zeros so that it keeps the size or halves it.
Value nn_convolution(const Network *network, const char *name, Value x, ConvolutionOptions options);

// Shows each pixel as 2 by 2.
Value nn_upsample(Graph *graph, Value x);

// GroupNorm, with a gain and a bias. Computed in fp32.
Value nn_group_norm(const Network *network, const char *name, Value x, int64_t groups,
                    double epsilon);
