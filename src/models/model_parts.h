// The inside of a Model, for this folder alone.
#pragma once

#include "models/adapter.h"
#include "models/block_fp8.h"
#include "models/family.h"
#include "runtime/weights.h"

// It is `base` for an image of `base_patches`, and its logarithm rises by `growth` with each more.
typedef struct {
    double base;
    int64_t base_patches;
    double growth;
} TimeShift;

struct Model {
    ModelFacts facts;
    const Family *family;
    const Config *config;
    const char *embedding_weight; // its name
    const char *further_scope; // of the layer that predicts a further token, with its dot; or NULL
    BlockSize fp8_block;
    json_object *config_file;
    json_object *generation_file; // NULL if the folder has none
    json_object *index_file;      // these two are a pipeline's
    TimeShift time_shift;

    const char *base_name;             // from model_open(): an absolute path, or a hub id
    const char *base_commit;           // NULL for a path
    Adapter *adapter;                  // or NULL
    WeightReplacement replacements[2]; // the adapter's embedding and head, if it has them
    Arena arena;
};

// Reads all that lies around a pipeline's transformer, and notes the folders of both.
bool model_read_pipeline(Model *model, const char *folder, Error *error);

// Takes the adapter, whatever the result, and its stop ids and tokenizer if it has them.
bool model_take_adapter(Model *model, Adapter *adapter, Error *error);

// Checks the model's adapter against its layers, and notes the weights that it replaces.
bool model_fit_adapter(Model *model, Error *error);
