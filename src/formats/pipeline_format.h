// The files of a diffusers pipeline, which the hub client, the reader and the writer share.
#pragma once

#define PIPELINE_INDEX_NAME "model_index.json"
#define PIPELINE_CLASS "FluxPipeline"

// The part that is trained. Every part is a folder, under its name in the index.
#define PIPELINE_TRANSFORMER "transformer"
#define PIPELINE_SCHEDULER_CONFIG "scheduler/scheduler_config.json"

#define PIPELINE_FOLDER_REMEDY                                                                     \
    "give the whole pipeline in diffusers' layout, which is the folder with " PIPELINE_INDEX_NAME
