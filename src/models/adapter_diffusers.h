// A pipeline's LoRA as diffusers keeps it: one file, in which the names of tensors and of the keys
// of PEFT's config start with that of the part that is adapted.
#pragma once

#include "formats/json.h"
#include "formats/safetensors.h"
#include "nn/lora.h"

// Refuses what adapts another part than the transformer, or is in another trainer's layout.
bool diffusers_lora_check_names(const Safetensors *tensors, Error *error);

// PEFT's config, from the file's metadata. Without that, each layer that has tensors has a scale of
// 1, as in diffusers. The caller releases it.
json_object *diffusers_lora_config(const Safetensors *tensors, const Lora *lora, Error *error);

// The other way: the metadata's text for PEFT's config.
const char *diffusers_lora_metadata(json_object *config, Arena *arena);
