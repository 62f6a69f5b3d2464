// A model's Hugging Face folder: reading its weights, and writing a new one.
#pragma once

#include "base/reporter.h"
#include "models/model.h"
#include "runtime/weights.h"

// The model on one token or patch, without an adapter: the graph is what says which weights a model
// has. The caller destroys it.
Graph *model_graph(const Model *model);
Graph *model_graph_with_further(const Model *model); // see model_further_body()

// The same with a network's settings. Its graph and its batch are not used.
Graph *model_graph_as(const Model *model, Network network, bool with_further);

// Whether the weight is of the layer that predicts a further token, and whether files have that.
bool model_is_further(const Model *model, const char *weight);
bool model_has_further(const Model *model, const Safetensors *tensors);

// Of the model's own weights.
int64_t model_count_parameters(const Model *model);

// The same without the routed experts that a token does not choose.
int64_t model_count_active_parameters(const Model *model);

// The tensors of the model's folder, unchecked, with their scales and by their weights' names.
Safetensors *model_open_tensors(const Model *model, Error *error);

// How the model's weights are named in its `tensors`.
WeightFiles model_weight_files(const Model *model, const Safetensors *tensors);

// Checks the names, shapes and types of the folder's tensors. It needs no device, so call it first.
bool model_check_weights(const Model *model, Error *error);

typedef struct {
    bool is_random; // the model's own weights are drawn and not read, as a new adapter's always are
    uint64_t seed;  // of the draws
    bool only_frozen; // the trained ones come from a checkpoint
    const Reporter *reporter;
} WeightOrigin;

// Gives the runtime's parameters their first values. Tensors are checked again. The layer that
// predicts a further token is drawn if the folder lacks it.
bool model_fill_weights(const Model *model, Runtime *runtime, WeightOrigin origin, Error *error);

typedef struct {
    DType dtype;               // of the weights: f32, bf16 or f16
    const char *chat_template; // the source of the one to carry; NULL keeps the model's own
    const char *tool_template; // of its companion for rows with tools, or NULL
    int32_t end_of_turn;       // a stop id to add, or -1
    bool unties_head;          // the weights have a head of their own, though the model ties it
    bool is_adapter;           // no config.json, with which transformers would expect a whole model
    bool has_further;          // the weights have the layer that predicts a further token
    const Reporter *reporter;
} ExportOptions;

// Makes the folder, and writes all of it but the weights, which save.h lists: config.json,
// generation_config.json, and the tokenizer's files if the model's own folder has them. For a
// model that draws images, see pipeline_export().
bool model_export(const Model *model, const char *folder, const ExportOptions *options,
                  Error *error);
