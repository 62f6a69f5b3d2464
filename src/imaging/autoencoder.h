// Turns an image of one size into the patches of latents that a flow model works on, and back.
#pragma once

#include "formats/image.h"
#include "imaging/frozen.h"
#include "models/flow.h"

// A zeroed Autoencoder can be freed. Load the half that you need.
typedef struct {
    Frozen encoder;
    Frozen decoder;
    int32_t width;
    int32_t height;
    PatchGrid grid;
    int64_t patch_size;
    Arena arena;
} Autoencoder;

// Reads the config in the pipeline's vae/. A size that is no whole number of patches is
// ERROR_INPUT.
bool autoencoder_open(Autoencoder *autoencoder, const char *pipeline_folder, int32_t width,
                      int32_t height, DType dtype, Error *error);
void autoencoder_free(Autoencoder *autoencoder);

// latents [patches, patch size], scaled and shifted as the model has them. It makes the image.
// What is not a number there is black.
bool autoencoder_decode(Autoencoder *autoencoder, const float *latents, Image *image, Error *error);

// The way back: a draw from the encoder's distribution, by `noise` of the latents' shape. An image
// of another size is fitted by image_cover().
bool autoencoder_encode(Autoencoder *autoencoder, const Image *image, const float *noise,
                        float *latents, Error *error);
