// The keys of config.json that the families share. Errors name the key; the caller adds the file.
#pragma once

#include "formats/json.h"
#include "models/model.h"
#include "nn/experts.h"
#include "nn/rope.h"
#include "nn/streams.h"

// Far above any real model's, and such that no product of sizes overflows.
enum {
    MOST_TOKENS = 1 << 24,
    MOST_FEATURES = 1 << 20,
    MOST_LAYERS = 1024,
    MOST_HEADS = 1024,
    LARGEST_HEAD = 1024,
    MOST_EXPERTS = 4096,
};

// A feed-forward layer of many experts. Zeroed in a model that has none.
typedef struct {
    RouterOptions router;
    ExpertOptions experts;
    int64_t shared_intermediate; // of the experts that every token passes through, or 0
    double balance_loss_coef;    // what the config asks for
} Mixture;

typedef struct {
    int64_t vocabulary;
    int64_t hidden;
    int64_t intermediate;
    int64_t layers;
    int64_t heads;
    int64_t key_heads; // as a default, 0 means as many as `heads`
    int64_t head_size; // as a default, 0 means hidden / heads
    int64_t longest;
    int64_t padding_token; // or -1
    double norm_epsilon;
    double initial_deviation;
    bool tied;          // the output head is the embedding
    Rope rope;          // unused where positions are learned
    const char *caveat; // see ModelFacts

    Mixture mixture;
    StreamOptions streams;
    int64_t head_groups; // if not 0, all heads meet one key, and they leave in so many groups
    bool has_indexer;
    bool has_further_layer; // see model_further_body()
    FlowFacts flow;
} Config;

// Reads Llama's keys. `defaults` has the sizes that the family's class in transformers gives to
// absent ones.
Config config_read(const json_object *json, const Config *defaults, Arena *arena, Error *error);

// The same but for `rope`, for a family that rotates only part of a head.
Config config_read_without_rope(const json_object *json, const Config *defaults, Error *error);

// Each layer's attention window, or 0 for none, from `sliding_window` and `layer_types`.
const int32_t *config_read_windows(const json_object *json, int64_t layers, Arena *arena,
                                   Error *error);

// The same under Qwen's switches, `use_sliding_window` and `max_window_layers`.
const int32_t *config_read_switched_windows(const json_object *json, int64_t layers, Arena *arena,
                                            Error *error);

// --- For a family with keys of its own ---

// A number from 0 to 1.
double config_fraction(const json_object *json, const char *key, double fallback, Error *error);

// Refuses a switch that is not in its default position, `expected`.
void config_require(const json_object *json, const char *key, bool expected, Error *error);

// A size from 1 to MOST_FEATURES.
int64_t config_size(const json_object *json, const char *key, int64_t fallback, Error *error);

// Whether the key is there and null, which for some means something else than its absence does.
bool config_is_null(const json_object *json, const char *key);

// The place among `names`, which end with NULL, of the key's string; 0 if it is absent.
int config_choice(const json_object *json, const char *key, const char *const *names, Error *error);

// The same for each layer's string in a list, which may be longer; NULL if it is absent.
int *config_layer_choices(const json_object *json, const char *key, int64_t layers,
                          const char *const *names, Arena *arena, Error *error);

// Refuses what transformers can do to a model of any family, such as quantizing it.
void config_refuse_variants(const json_object *json, Error *error);

// hidden / heads, if that can be a head's size. The keys are for the message.
int64_t config_share_of_head(const Config *config, const char *hidden_key, const char *heads_key,
                             Error *error);
