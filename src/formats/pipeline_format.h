// The files of a diffusers pipeline, which the hub client, the reader and the writer share.
#pragma once

#define PIPELINE_INDEX_NAME "model_index.json"
#define PIPELINE_CLASS "FluxPipeline"
#define PIPELINE_TRANSFORMER "transformer"
#define PIPELINE_SCHEDULER_CONFIG "scheduler/scheduler_config.json"

// A folder of the pipeline, which the index lists under the same name.
typedef struct {
    const char *name;
    const char *class;
    const char *other_class;   // that computes the same; or NULL
    const char *const *files;  // that it may have besides its weights, up to a NULL
    const char *weight_prefix; // see SafetensorsLayout; NULL if it has no weights
} PipelinePart;

// The transformer, which is trained, comes first.
enum {
    PIPELINE_FIRST_FROZEN = 1,
    PIPELINE_PART_COUNT = 7,
};

extern const PipelinePart PIPELINE_PARTS[PIPELINE_PART_COUNT];
