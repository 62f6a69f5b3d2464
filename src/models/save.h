// The tensors of a saved model, named and typed as its family's published files have them.
#pragma once

#include "models/folder.h"

// Whether the weight is saved in a type of its own, whichever the others have.
bool model_saves_wide(const Model *model, const Weight *weight);

// Where the layer that predicts a further token comes from.
typedef struct {
    bool is_trained;         // it is among the weights
    const Safetensors *base; // or else it is carried over from these, if they have it; or NULL
} FurtherSource;

// Sets the options' `has_further`. Names live in `arena`; release the list with array_free().
SavedTensorArray model_saved_tensors(const Model *model, FurtherSource further,
                                     ExportOptions *options, Arena *arena);

// The tensors of the model's folder, if its family has such a layer. If they do not open, it says
// that the layer is left out, and returns NULL.
Safetensors *model_open_further(const Model *model, const Reporter *reporter);

// Where in a saved model's folder its weights go.
typedef struct {
    const char *folder;
    const char *file_prefix; // see SafetensorsLayout
} WeightPlace;

WeightPlace model_weight_place(const Model *model, const char *folder, Arena *arena);

// Writes the whole folder of a run that began with the model's own weights, or at random.
bool model_save(const Model *model, TrainedWeights trained, WeightOrigin origin, const char *folder,
                ExportOptions options, Error *error);
