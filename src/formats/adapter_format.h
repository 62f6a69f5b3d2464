// The files of a PEFT adapter, which the hub client, the reader and the writer share.
#pragma once

#define ADAPTER_CONFIG_NAME "adapter_config.json"
#define ADAPTER_WEIGHTS_NAME "adapter_model.safetensors"

// Before each tensor's name in the model.
#define ADAPTER_TENSOR_PREFIX "base_model.model."

// The same in diffusers: see models/adapter_diffusers.h.
#define DIFFUSERS_LORA_NAME "pytorch_lora_weights.safetensors"
#define DIFFUSERS_LORA_PREFIX "transformer."
#define DIFFUSERS_LORA_CONFIG_KEY "lora_adapter_metadata"

// Our key in the tensors' metadata, for how the base was held in training: "nf4", or absent. In the
// config, a key that PEFT does not know would draw a warning, or in old versions an error.
#define ADAPTER_QUANTIZE_KEY "base_quantization"

// Likewise: the seed of a base that came from init=random, which no file holds.
#define ADAPTER_SEED_KEY "base_seed"

#define ADAPTER_PICKLE_REMEDY                                                                      \
    "adapter_model.bin is not supported; to convert it, load the adapter with PEFT and call "      \
    "save_pretrained()"
