// What a model family says of itself. A new one is a file like llama.c, and a line in registry.c.
#pragma once

#include "models/config.h"
#include "models/file_layout.h"
#include "models/flow.h"
#include "nn/network.h"

// One half of a layer, between its norm and its residual sum, built in the half's own scope.
// x [tokens, hidden] -> the same
typedef Value Sublayer(const Config *config, const Network *network, int64_t layer, Value x);

typedef Value Norm(const Network *network, const char *name, Value x, AxisRole axis,
                   double epsilon);

// What lies around the sublayers, with the names of its modules in transformers.
typedef struct {
    const char *body; // all but the output head
    const char *embedding;
    const char *positions; // a learned table; NULL where attention rotates instead
    const char *layers;
    const char *attention_norm;
    const char *attention;
    const char *feed_forward_norm;
    const char *feed_forward;
    const char *last_norm;
    const char *attention_mixer; // these three are for a model with several residual streams
    const char *feed_forward_mixer;
    const char *last_mixer;
    Norm *norm;
    const char *buffers[3]; // how names end of tensors in old files that are no weights; then NULL
} Skeleton;

typedef struct {
    const char *model_type;   // as in config.json
    const char *architecture; // its causal language model's class in transformers
    int32_t default_stop_id;  // that class's `eos_token_id`, or -1
    const Skeleton *skeleton;
    FileLayout files; // such as DEEPSEEK_V3_FILES, which V3.2 shares, or DEEPSEEK_V4_FILES

    // Returns the first member of the family's own struct, which lives in `arena`.
    const Config *(*read)(const json_object *json, Arena *arena, Error *error);
    Sublayer *attention;
    Sublayer *feed_forward;

    // A model that draws images has this in place of a skeleton and its sublayers: see flow.h.
    Value (*velocity)(const Config *config, const Network *network, const FlowInputs *inputs);
} Family;

// The family that a config names. Errors name the key; the caller adds the file.
const Family *family_find(const json_object *json, Error *error);

// The same for the config of a pipeline's transformer, which names only its class.
const Family *family_find_transformer(const json_object *json, Error *error);
