// A CLIP that has been tuned to say how well an image answers a prompt, as PickScore and HPS are.
#pragma once

#include "imaging/clip_processor.h"
#include "imaging/text_input.h"

enum {
    PREFERENCE_BATCH = 4
};

// A zeroed Preference can be freed. An open one must not move.
typedef struct {
    Clip config;
    ClipProcessor processor;
    Frozen frozen;
    TextInput input;
    double scale;   // exp(logit_scale), once it is loaded; 1 if the weights were drawn
    float *patches; // [PREFERENCE_BATCH, clip_patches_shape()…], from then on too
} Preference;

// Reads all but the weights of a CLIPModel's folder. Both names are borrowed.
bool preference_open(Preference *preference, const char *folder, const char *tokenizer_folder,
                     DType dtype, Error *error);
bool preference_load(Preference *preference, FrozenOptions options, Error *error);
void preference_free(Preference *preference);

// Puts a pair at a place in the batch. A long prompt is cut.
bool preference_set(Preference *preference, int64_t place, const char *prompt, const Image *image,
                    Error *error);

// The cosine similarity of each pair in the batch.
bool preference_run(Preference *preference, float cosines[PREFERENCE_BATCH], Error *error);
