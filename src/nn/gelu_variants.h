// GELU's forms besides nn_gelu(). Both are computed in fp32.
#pragma once

#include "graph/builder.h"

// x Φ(x), where Φ is the normal distribution's function: transformers' `gelu`.
Value nn_exact_gelu(Graph *graph, Value x);

// x sigmoid(1.702 x): transformers' `quick_gelu`.
Value nn_quick_gelu(Graph *graph, Value x);
