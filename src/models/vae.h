// diffusers' AutoencoderKL, the variational autoencoder of latent diffusion (arXiv 2112.10752).
#pragma once

#include "formats/json.h"
#include "nn/network.h"

enum {
    VAE_MOST_LEVELS = 8
};

typedef struct {
    int64_t levels; // each after the first has half the height and width
    int64_t channels[VAE_MOST_LEVELS];
    int64_t layers; // of a level in the encoder; the decoder has one more
    int64_t latent_channels;
    int64_t groups;
    bool has_attention;
    bool has_quant_conv;
    bool has_post_quant_conv;
    double scaling; // a flow model has (latents - shift) × scaling
    double shift;
} VaeConfig;

// Errors name the key; the caller adds the file.
VaeConfig vae_read_config(const json_object *json, Error *error);

// The pixels along one side of a latent.
static inline int64_t vae_reduction(const VaeConfig *config) {
    return (int64_t)1 << (config->levels - 1);
}

// Both build their half in the graph's outermost scope. Pixels run from -1 to 1.

// pixels [height, width, 3] -> [rows, columns, 2 × latent channels]: means, then log-variances
Value vae_encode(const VaeConfig *config, const Network *network, Value pixels);

// latents [rows, columns, latent channels] -> [height, width, 3]
Value vae_decode(const VaeConfig *config, const Network *network, Value latents);

// The scopes of each half's weights, with their dots, up to a NULL.
extern const char *const VAE_ENCODER_SCOPES[];
extern const char *const VAE_DECODER_SCOPES[];
