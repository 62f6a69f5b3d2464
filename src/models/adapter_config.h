// A PEFT adapter's adapter_config.json.
#pragma once

#include "base/array.h"
#include "formats/json.h"
#include "models/module_names.h"
#include "nn/lora.h"

// A regular expression, or else a list of names, or neither.
typedef struct {
    ModulePattern *pattern;
    Map names;
} ModuleChoice;

// Another rank or alpha for some modules. The first that matches holds.
typedef struct {
    ModulePattern *pattern;
    double value;
} ModuleRule;

typedef ARRAY(ModuleRule) ModuleRules;

// Strings live as long as `file`. A zeroed config can be freed.
typedef struct {
    json_object *file;
    const char *base;          // a folder or a hub id; NULL if the file names none
    const char *base_revision; // or NULL
    int64_t rank;
    double alpha;
    double dropout;
    bool is_rank_stabilized; // the scale is alpha / √rank
    bool ties_adapters;      // the head's adapter also applies to an embedding that is tied to it
    bool targets_all_linear;
    ModuleChoice targets;
    ModuleChoice excluded;
    ModuleRules ranks;
    ModuleRules alphas;
    ModuleRules layer_lists; // those that `layers_to_transform` counts in; none stands for all
} AdapterConfig;

// Takes `file`, whatever the result. Any option that makes the adapter more than plain LoRA is
// refused by name. Errors name the key; the caller adds the file.
bool adapter_config_take(AdapterConfig *config, json_object *file, Error *error);
void adapter_config_free(AdapterConfig *config);

// Whether PEFT would adapt this linear layer, and with what rank and scale.
bool adapter_config_targets(const AdapterConfig *config, const char *module);
LoraLayer adapter_config_layer(const AdapterConfig *config, const char *module);
