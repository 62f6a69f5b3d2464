// A model's architecture, from the config.json of a Hugging Face folder. A Model holds no weights
// and never changes once loaded; folder.h moves its weights and its other files.
#pragma once

#include "nn/network.h"

typedef struct Model Model;
typedef struct Adapter Adapter; // see adapter.h

// What a model that draws images takes: see flow.h. Zeroed for a language model.
typedef struct {
    int64_t patch_size;  // the numbers in a patch of 2 × 2 latent pixels
    int64_t text_size;   // in each of a prompt's tokens, as encoded
    int64_t pooled_size; // in the vector that stands for the whole prompt
    bool takes_guidance;
} FlowFacts;

// Everything here lives as long as the model.
typedef struct {
    const char *base_folder; // of config.json and the model's own weights
    const char *folder; // of the tokenizer and the template: that, or an adapter's with its own
    const char *family; // the config's `model_type`
    int64_t vocabulary_size;
    int64_t hidden_size;
    int64_t layers;
    int64_t longest;         // how many positions the model was made for
    int64_t position_limit;  // no sequence can be longer, as its positions are learned; or 0
    const char *caveat;      // how training departs from the config, to say before it; or NULL
    float initial_deviation; // for Network
    Int32Array stop_ids;     // those of config.json and of generation_config.json; may be empty

    int64_t experts;          // in each layer that routes; 0 if none does
    int64_t chosen_experts;   // by each token
    double balance_loss_coef; // what the config asks for, or 0
    bool has_router_bias;
    bool has_indexer;
    bool has_further_layer;

    // For a model that draws images, the diffusers folder that `base_folder` lies in; else NULL.
    const char *pipeline_folder;
    FlowFacts flow;
} ModelFacts;

// A broken config, or one that asks for what ingot does not compute, is ERROR_INPUT.
Model *model_load(const char *folder, Error *error);
void model_free(Model *model); // NULL is ignored
const ModelFacts *model_facts(const Model *model);

static inline bool model_draws_images(const Model *model) {
    return model_facts(model)->pipeline_folder != NULL;
}

// NULL unless the model was opened from an adapter. Building the model does not apply it: give its
// Lora to the network.
const Adapter *model_adapter(const Model *model);

// Whether the token is one of the stop ids.
bool model_stops_at(const Model *model, int32_t token);

// Builds the model in the graph's outermost scope. `rows`, on a token axis of its own, picks the
// tokens whose logits are wanted.
// tokens [tokens] i32, rows [n] i32 -> [n, vocabulary] in the network's type
Value model_logits(const Model *model, const Network *network, Value tokens, Value rows);

// The same in two parts, for taking one body's rows in several chunks.
Value model_body(const Model *model, const Network *network, Value tokens);
Value model_head(const Model *model, const Network *network, Value body, Value rows);

// Multi-token prediction: one more layer, which is given each token's successor and predicts the
// one after that. Its number is the count of the others. Whatever stands in `next_tokens` for a
// sequence's last token changes no other row.
// body [tokens, hidden], next_tokens [tokens] i32 -> [tokens, hidden], and from that the logits
Value model_further_body(const Model *model, const Network *network, Value body, Value next_tokens);
Value model_further_head(const Model *model, const Network *network, Value further, Value rows);
