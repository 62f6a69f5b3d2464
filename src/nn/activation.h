#pragma once

#include "graph/builder.h"

// silu(gate) × up, computed in fp32.
Value nn_swiglu(Graph *graph, Value gate, Value up);

// The same with the gate at most `limit`, and `up` within it either way. A limit of 0 is none.
Value nn_clamped_swiglu(Graph *graph, Value gate, Value up, double limit);

// log(1 + exp x) of fp32 values, which is never 0.
Value nn_softplus(Graph *graph, Value x);

// GELU in its approximation by tanh, which transformers calls `gelu_new`. Computed in fp32.
Value nn_gelu(Graph *graph, Value x);
