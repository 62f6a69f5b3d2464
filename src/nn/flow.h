// A step along a flow, as a Gaussian around where the predicted velocity leads. That gives it a
// log-probability, as GRPO needs. Latents are [images, size] and all else is [images, 1], in fp32.
#pragma once

#include "graph/builder.h"

// The Gaussian's mean is of_latents × latents + of_velocity × velocity.
typedef struct {
    float of_latents;
    float of_velocity;
    float deviation;
} FlowMove;

// From time `now` down to `next`, as DanceGRPO (arXiv 2505.07818) takes it: Euler's step, with
// noise of strength `eta`, and a pull along the score that undoes what the noise does to the
// distribution.
FlowMove nn_flow_move(double now, double next, double eta);

// Bends a time from 0 to 1 toward 1, if `shift` is above 1.
double nn_flow_shift_time(double time, double shift);

// The mean over each row of (a - b)².
Value nn_mean_square_distance(Graph *graph, Value a, Value b);

// Of each element on average, so that it does not grow with the image.
Value nn_gaussian_log_density(Graph *graph, Value x, Value mean, Value deviation);

// KL divergence between two Gaussians of one deviation, in the same way.
Value nn_gaussian_divergence(Graph *graph, Value mean, Value other_mean, Value deviation);

// Standard normal numbers, which depend on their row's key and their column alone.
// keys [images] i32 -> [images, size]
Value nn_normal_noise(Graph *graph, Value keys, int64_t size);
