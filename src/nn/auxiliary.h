// What layers give to training besides their outputs. The caller zeroes it, fills in its first
// part, and hangs it on the network. Layers add to the second part.
#pragma once

#include "graph/differentiate.h"
#include "nn/network.h"

enum {
    MOST_LAYERS_WITH_LOADS = 1025
};

struct Auxiliary {
    bool wants_balance_loss;
    bool wants_indexer_loss; // without it indexers learn nothing
    bool moves_biases;       // without it routers' biases learn nothing
    Value sequences;         // for the balance loss: [tokens] i32, the sequence of each
    Shape per_sequence;

    // Scalars in fp32, or 0 where no layer gives one.
    Value indexer_loss; // summed over tokens and layers
    Value bias_term;    // to add to the objective: its gradient by each bias is the expert's load

    Value loads[MOST_LAYERS_WITH_LOADS]; // by layer: [1, experts] fp32, the tokens of each; or 0

    // See auxiliary_balance_loss().
    Value balance_of_sequences;
    Value pooled_loads; // [1, experts], summed over the layers
    Value pooled_scores;
    int64_t pooled_layers;
    int64_t pooled_choices; // for each token, over those layers
};

// Adds to a sum, such as one of those, which is 0 until it has a term.
void auxiliary_add(Graph *graph, Value *sum, Value term);

// The balance loss times the batch's tokens, or 0 if there is none.
Value auxiliary_balance_loss(Graph *graph, const Auxiliary *auxiliary);

// [the layers that route, experts] fp32, or 0 if none does.
Value auxiliary_loads(Graph *graph, const Auxiliary *auxiliary);

// --- Balancing by bias (arXiv 2408.15664) ---

// Moves the pairs of the weights that learn by load from `gradients` to a new array.
GradientArray nn_take_loads(const Graph *graph, GradientArray *gradients);

// Raises the biases of the experts with less than the mean load by `rate`, and lowers those with
// more. Nothing changes unless the other gradients' `norm` is finite.
void nn_move_biases(Graph *graph, const GradientArray *loads, Value norm, double rate);
