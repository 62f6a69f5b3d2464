// A LoRA adapter in PEFT's files or in diffusers', read on the host with no model and no runtime.
// Whether it fits a model is model_open()'s to check.
#pragma once

#include "formats/safetensors.h"
#include "models/adapter_config.h"
#include "models/model.h"

// A whole weight that replaces the base's. PEFT saves the embedding and the head in this way.
typedef struct {
    const char *weight; // its name in the model
    const StoredTensor *tensor;
} SavedWeight;

// Everything here lives as long as the adapter.
struct Adapter {
    const char *folder;
    const char *config_name; // where the config is, for messages
    AdapterConfig config;
    Lora lora;             // each module that has tensors, with its rank and scale
    bool is_quantized;     // ingot trained it on a base in NF4
    const char *base_seed; // in decimal, if its base was drawn at random; or NULL
    ARRAY(SavedWeight) saved;

    Safetensors *tensors;
    const char *prefix; // of the tensors' names
    Arena arena;
};

// Whether the folder holds an adapter, and no whole model.
bool adapter_is_in(const char *folder);

Adapter *adapter_open(const char *folder, Error *error);

// The adapter in the weights of the checkpoint at `path`, which must outlive it. Its scales are
// those of `start` if the run began with that adapter, and else `alpha` / rank. Its config is
// empty, and `saved` stays with `start`.
Adapter *adapter_open_trained(const char *path, const Safetensors *weights, const Adapter *start,
                              double alpha, Error *error);

void adapter_close(Adapter *adapter); // NULL is ignored

// The module's weight becomes W + scale · B A, or its transpose where W is transposed.
typedef struct {
    const StoredTensor *a; // [rank, inputs] of floats; NULL if the module is not adapted
    const StoredTensor *b; // [features, rank]
    double scale;
} AdapterModule;

AdapterModule adapter_module(const Adapter *adapter, const char *module);

// The tensor of a weight such as "lm_head.lora_A.weight", or NULL.
const StoredTensor *adapter_tensor(const Adapter *adapter, const char *weight);
