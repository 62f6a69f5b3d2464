// Rotary position embeddings.
#pragma once

#include "nn/network.h"

// The two elements of pair i turn together, by position × frequencies[i]. They are element i and
// element i + size / 2, or if interleaved, neighbours.
typedef struct {
    const float *frequencies; // size / 2 of them
    float magnitude;          // multiplies the result; 1 but for scalings such as YaRN
    int64_t size;             // how many of a head's elements turn; 0: all
    bool is_last;             // those are its last ones
    bool is_interleaved;
} Rope;

// x [tokens, heads, head size] -> the same
Value nn_rope(const Network *network, Value x, Rope rope);

// The same by the opposite angles.
Value nn_rope_back(const Network *network, Value x, Rope rope);

// Of each token's angles: [tokens, head size / 2] fp32.
typedef struct {
    Value cos;
    Value sin;
} Turns;

// Turns each pair of neighbours by an angle that is given, as for positions on several axes.
Value nn_rope_by(Graph *graph, Value x, Turns turns);
