// How a diffusion transformer (arXiv 2212.09748) is told the time and the prompt: each image has a
// vector, which shifts and scales its tokens' norms, and gates what a layer adds to them.
// An image's tokens lie together, and all images have as many.
#pragma once

#include "nn/network.h"

// The cosines and then the sines of a number at `size` / 2 frequencies, from 1 down to 1/10,000.
// x [images] fp32 -> [images, size] fp32
Value nn_sinusoids(Graph *graph, Value x, int64_t size);

// LayerNorm(x) × (1 + scale) + shift, computed in fp32.
// x [images × tokens, hidden], shift and scale [images, hidden] -> like x
Value nn_modulated_norm(Graph *graph, Value x, Value shift, Value scale, double epsilon);

// x + gate × change, in the same way.
Value nn_gated_sum(Graph *graph, Value x, Value gate, Value change);

// x [images × tokens, …] -> [images, tokens, …], where `images` has a row for each.
Value nn_by_image(Graph *graph, Value x, Shape images);
