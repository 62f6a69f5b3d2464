// How a family's files differ from its graph, which names weights as transformers' modules do, but
// with each routed expert's matrices apart: model.layers.3.mlp.experts.7.up_proj.weight.
#pragma once

#include "formats/safetensors.h"

#define FURTHER_LAYERS_KEY "num_nextn_predict_layers"

// Each # stands for a number, which both names share.
typedef struct {
    const char *weight;
    const char *tensor;
    bool is_widened; // it trains in the run's precision, but is saved in fp32, as transformers does
} TensorName;

// Zeroed where they do not differ.
typedef struct {
    // Those of the published files, which may also start with "model."; then a NULL weight. A
    // weight is saved under its first, and can always be read under its own.
    const TensorName *names;

    // The layer that predicts a further token, if the files have one, is numbered after the last
    // one, or else has a scope that no graph knows.
    bool numbers_further_layer;
    const char *further_scope; // with its dot

    bool has_own_rope_keys; // config.json has not Llama's, and so they are saved as they came
} FileLayout;

extern const TensorName DEEPSEEK_V4_NAMES[];

#define DEEPSEEK_V3_FILES                                                                          \
    { .numbers_further_layer = true }
#define DEEPSEEK_V4_FILES                                                                          \
    { .names = DEEPSEEK_V4_NAMES, .further_scope = "mtp.", .has_own_rope_keys = true }

// The name that a weight is saved under. It is `weight`, or lives in `arena`.
const char *file_layout_tensor_name(const FileLayout *layout, const char *weight, Arena *arena);

bool file_layout_widens(const FileLayout *layout, const char *weight);

// Takes `tensors`, and returns them with the names of weights as their keys, and with stacked
// experts apart. Two tensors for one weight are ERROR_INPUT.
Safetensors *file_layout_as_weights(const FileLayout *layout, Safetensors *tensors, Error *error);
