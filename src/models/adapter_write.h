// Writing a run's adapter in PEFT's layout, and a pipeline's in diffusers' too.
#pragma once

#include "models/model.h"
#include "runtime/weights.h"

typedef struct {
    const Lora *lora;
    double alpha; // of a new adapter; one that the model came with keeps its config
    bool is_quantized;
    int64_t base_seed; // if the base was drawn at random; else -1
} TrainedAdapter;

// Adds adapter_config.json and the weights, in fp32 as PEFT keeps them, to a folder that exists.
// The model is one from model_open().
bool adapter_write(const Model *model, TrainedAdapter trained, TrainedWeights weights,
                   const char *folder, Error *error);
