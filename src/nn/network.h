// What every layer is built with: the graph, the arithmetic, and the batch.
//
// A batch is one token axis on which sequences lie end to end. Training, evaluation and decoding
// call the same model function, and differ only in this struct. A layer's `name` is its Hugging
// Face module's: it extends the scope, and the scope names the weights.
#pragma once

#include "graph/builder.h"
#include "graph/custom.h"

// Keys and values kept between runs, in caches with names such as "<scope>.keys".
typedef struct {
    int64_t rows; // 0 if there is no cache
    int32_t page_size;
    Value slots;  // [tokens] i32: the row in which to store each token
    Value spans;  // [sequences, 2] i32: each sequence's keys, this run's included
    Value pages;  // [pages] i32: see AttentionInputs
    Value starts; // [tokens] i32: where each one's span starts
} KeyValueCache;

typedef struct Lora Lora;           // see lora.h
typedef struct Auxiliary Auxiliary; // see auxiliary.h

typedef struct {
    Graph *graph;
    DType dtype;             // of weights and of the activations between layers
    float initial_deviation; // of random weights
    Value tokens;            // [tokens] i32; the model's body sets it
    Value positions;         // [tokens] i32
    Value spans;             // [sequences, 2] i32: each sequence's first row and length
    int64_t longest;         // no sequence is longer
    KeyValueCache cache;

    const Lora *lora;   // or NULL
    bool freezes_model; // its own weights are not trained
    bool freezes_lora;
    bool quantizes;    // linear layers but the head hold their weights frozen, in NF4
    Learning learning; // of the weights that are declared with it

    Auxiliary *auxiliary; // or NULL
    // [layers + 1, experts]: which expert lies at each place of a layer's parameters. NULL: its
    // own.
    const int32_t *expert_order;
    // NULL, or up to a NULL: users' ops, each in place of the part whose formula it has.
    const CustomOp *const *replacements;
} Network;

// The weight as the model has it: named "<scope>.<weight.name>", and frozen if the model is.
Weight nn_own_weight(const Network *network, Weight weight);

// The parameter that holds it.
Value nn_weight(const Network *network, Weight weight);

// The same in fp32, for a small weight that takes part in fp32 arithmetic.
Value nn_weight_in_f32(const Network *network, Weight weight);

// A part that users' kernels can replace is a CustomOp with a formula and no kernels. This gives
// the op that replaces it, or NULL.
const CustomOp *nn_replacement(const Network *network, const CustomOp *part);

// Applies that op, or else the formula.
Value nn_part(const Network *network, const CustomOp *part, const Value *operands, double epsilon);

// The same batch through the model as the run began with it, with no weight that is trained. Under
// LoRA that shares the network's base weights; otherwise it is a second copy of them.
Network nn_reference(const Network *network);
