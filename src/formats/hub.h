// Finds a model's files: in a local folder, or on the Hugging Face hub, through the cache that
// huggingface_hub uses. docs/hub.md lists the environment variables that apply.
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/reporter.h"

typedef enum {
    HUB_WITHOUT_WEIGHTS,     // the configs, and the tokenizers' and generation files
    HUB_WITH_FROZEN_WEIGHTS, // those, and a pipeline's weights but for its transformer's
    HUB_WITH_WEIGHTS,        // those, and all safetensors files that are read
    HUB_WITH_PROCESSOR,      // a CLIP's: its weights, and what prepares its images and texts
} HubFiles;

// The local folder of `model`, which is a folder or a hub id (`owner/name`, `owner/name@revision`).
// An adapter always comes with its weights, and never with its base.
// A local folder is returned as it is, unchecked. Otherwise, what the cache lacks is downloaded.
//
// A model that does not exist or is not accessible is ERROR_INPUT. A hub that cannot be reached,
// with no copy in the cache, is ERROR_RUNTIME.
const char *hub_resolve(Arena *arena, const char *model, HubFiles files, const Reporter *reporter,
                        Error *error);
