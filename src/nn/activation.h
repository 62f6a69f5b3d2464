#pragma once

#include "nn/network.h"

// See nn_part().
extern const CustomOp NN_SWIGLU;
extern const CustomOp NN_GELU;

// silu(gate) × up, computed in fp32.
Value nn_swiglu(const Network *network, Value gate, Value up);

// The same with the gate at most `limit`, and `up` within it either way. A limit of 0 is none.
Value nn_clamped_swiglu(const Network *network, Value gate, Value up, double limit);

// x sigmoid(x), computed in fp32.
Value nn_silu(Graph *graph, Value x);

// log(1 + exp x) of fp32 values, which is never 0.
Value nn_softplus(Graph *graph, Value x);

// GELU in its approximation by tanh, which transformers calls `gelu_new`. Computed in fp32.
Value nn_gelu(const Network *network, Value x);
