// A model's linear layers, which are what LoRA can adapt and 8 bits can speed up.
#pragma once

#include "models/model.h"
#include "nn/lora.h"

typedef struct {
    const char *module;
    const char *kind;   // the end of its name that its like in other layers share, such as "q_proj"
    const char *weight; // its name, which for a tied head is the embedding's
    int64_t inputs;
    int64_t features;
    bool is_transposed; // the weight is [inputs, features]
    bool is_head;
    bool is_expert; // a routed one
    bool is_minor;  // of a model that draws images: it embeds, modulates, or gives the result
} LinearLayer;

typedef struct {
    LinearLayer *items;
    int64_t count;
} LinearLayers;

// In the model's order. The list lives in `arena`.
LinearLayers model_linear_layers(const Model *model, Arena *arena);

// The same, and then those of multi-token prediction, which no adapter has.
LinearLayers model_linear_layers_with_further(const Model *model, Arena *arena);

// Sets `chosen`, by layer, for those that the target matches. It is the end of modules' names, a
// regular expression for whole ones, or ALL_LINEAR, which leaves out the head and routed experts.
// One that matches none is ERROR_INPUT.
bool linear_layers_mark(LinearLayers layers, const char *target, bool *chosen, Error *error);

typedef struct {
    const char *const *targets; // none stands for ALL_LINEAR without the minor layers
    int64_t target_count;
    int64_t rank;
    double alpha;
} LoraOptions;

// Adds the layers of a new adapter, whose names live in `arena`.
bool model_choose_lora(const Model *model, const LoraOptions *options, Arena *arena, Lora *lora,
                       Error *error);
