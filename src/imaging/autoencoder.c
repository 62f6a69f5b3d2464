#include "imaging/autoencoder.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "models/vae.h"

enum {
    PATCH_SIDE = 2, // in latents
    PATCH_AREA = PATCH_SIDE * PATCH_SIDE,
};

// diffusers holds log-variances to these.
static const double LEAST_LOG_VARIANCE = -30;
static const double MOST_LOG_VARIANCE = 20;

// --- The graphs ---

// x [2 × rows, 2 × columns, channels] -> [patches, channels × 2 × 2]
static Value pack(Graph *graph, Value x, PatchGrid grid) {
    int64_t channels = graph_size(graph, x, -1);
    x = graph_reshape(graph, x, SHAPE(grid.rows, PATCH_SIDE, grid.columns, PATCH_SIDE, channels));
    x = graph_transpose(graph, x, 1, 2);
    x = graph_reshape(graph, x, SHAPE(patch_grid_count(grid), PATCH_AREA, channels));
    x = graph_transpose(graph, x, 1, 2);
    return graph_reshape(graph, x, SHAPE(patch_grid_count(grid), channels * PATCH_AREA));
}

static Value unpack(Graph *graph, Value x, PatchGrid grid) {
    int64_t channels = graph_size(graph, x, -1) / PATCH_AREA;
    x = graph_reshape(graph, x, SHAPE(patch_grid_count(grid), channels, PATCH_AREA));
    x = graph_transpose(graph, x, 1, 2);
    x = graph_reshape(graph, x, SHAPE(grid.rows, grid.columns, PATCH_SIDE, PATCH_SIDE, channels));
    x = graph_transpose(graph, x, 1, 2);
    return graph_reshape(graph, x,
                         SHAPE(grid.rows * PATCH_SIDE, grid.columns * PATCH_SIDE, channels));
}

static Shape latents_shape(const Autoencoder *autoencoder) {
    return SHAPE(patch_grid_count(autoencoder->grid), autoencoder->patch_size);
}

static Graph *build_encoder(const Autoencoder *autoencoder, const VaeConfig *config, DType dtype) {
    Network network = frozen_network(dtype);
    Graph *graph = network.graph;
    Shape image = SHAPE(autoencoder->height, autoencoder->width, IMAGE_CHANNELS);
    Value pixels = graph_cast(graph, graph_input(graph, "pixels", DTYPE_F32, image), dtype);
    Value noise = graph_input(graph, "noise", DTYPE_F32, latents_shape(autoencoder));
    Value moments = graph_cast(graph, vae_encode(config, &network, pixels), DTYPE_F32);
    moments = pack(graph, moments, autoencoder->grid);

    int64_t size = autoencoder->patch_size;
    Value log_variance = graph_slice(graph, moments, 1, size, size);
    log_variance = graph_at_least(graph, log_variance, LEAST_LOG_VARIANCE);
    log_variance = graph_at_most(graph, log_variance, MOST_LOG_VARIANCE);
    Value deviation = graph_unary(graph, OP_EXP, graph_scale(graph, log_variance, 0.5));
    Value drawn = graph_add(graph, graph_slice(graph, moments, 1, 0, size),
                            graph_multiply(graph, deviation, noise));
    graph_output(graph, "latents",
                 graph_scale(graph, graph_shift(graph, drawn, -config->shift), config->scaling));
    return graph;
}

static Graph *build_decoder(const Autoencoder *autoencoder, const VaeConfig *config, DType dtype) {
    Network network = frozen_network(dtype);
    Graph *graph = network.graph;
    Value latents = graph_input(graph, "latents", DTYPE_F32, latents_shape(autoencoder));
    latents = graph_shift(graph, graph_scale(graph, latents, 1 / config->scaling), config->shift);
    latents = unpack(graph, graph_cast(graph, latents, dtype), autoencoder->grid);
    graph_output(graph, "pixels",
                 graph_cast(graph, vae_decode(config, &network, latents), DTYPE_F32));
    return graph;
}

// --- Opening ---

static bool check_side(const char *key, int64_t pixels, int64_t patch_pixels, Error *error) {
    return (pixels > 0 && pixels % patch_pixels == 0) ||
           error_set(error, ERROR_INPUT,
                     "%s=%" PRId64 " is no multiple of %" PRId64
                     ", the side of this model's patches in pixels",
                     key, pixels, patch_pixels);
}

static bool check_graph(const Frozen *half, Error *error) {
    const Error *own = &half->graph->error;
    return !error_failed(own) || error_set(error, own->kind, "%s: %s", half->folder, own->message);
}

bool autoencoder_open(Autoencoder *autoencoder, const char *pipeline_folder, int32_t width,
                      int32_t height, DType dtype, Error *error) {
    *autoencoder = (Autoencoder){.width = width, .height = height};
    const char *folder = arena_format(&autoencoder->arena, "%s/vae", pipeline_folder);
    json_object *json = frozen_config_open(folder, error);
    VaeConfig config = vae_read_config(json, error);
    if (!frozen_config_close(json, folder, error)) {
        return false;
    }
    int64_t patch_pixels = PATCH_SIDE * vae_reduction(&config);
    if (!check_side("width", width, patch_pixels, error) ||
        !check_side("height", height, patch_pixels, error)) {
        return false;
    }
    autoencoder->grid = (PatchGrid){height / patch_pixels, width / patch_pixels};
    autoencoder->patch_size = PATCH_AREA * config.latent_channels;
    autoencoder->encoder = (Frozen){
        folder, build_encoder(autoencoder, &config, dtype), {.ignored_scopes = VAE_DECODER_SCOPES}};
    autoencoder->decoder = (Frozen){
        folder, build_decoder(autoencoder, &config, dtype), {.ignored_scopes = VAE_ENCODER_SCOPES}};
    return check_graph(&autoencoder->encoder, error) && check_graph(&autoencoder->decoder, error);
}

void autoencoder_free(Autoencoder *autoencoder) {
    frozen_free(&autoencoder->encoder);
    frozen_free(&autoencoder->decoder);
    arena_free(&autoencoder->arena);
    *autoencoder = (Autoencoder){0};
}

// --- Running ---

// An overflow would otherwise pass for a plain image, or be blamed on the transformer.
static bool check_finite(const Frozen *half, const float *numbers, int64_t count, Error *error) {
    for (int64_t index = 0; index < count; index++) {
        if (!isfinite(numbers[index])) {
            return error_set(error, ERROR_RUNTIME, "%s: its result is not finite", half->folder);
        }
    }
    return true;
}

static uint8_t byte_of(float pixel) {
    return (uint8_t)lrintf(UINT8_MAX * fminf(fmaxf(pixel / 2 + 0.5F, 0), 1));
}

bool autoencoder_decode(Autoencoder *autoencoder, const float *latents, Image *image,
                        Error *error) {
    Executable *decoder = autoencoder->decoder.executable;
    executable_write(decoder, "latents", latents);
    executable_run(decoder);
    *image = image_create(autoencoder->width, autoencoder->height);
    float *pixels = NEW_ARRAY(float, image_bytes(image));
    bool decoded = executable_read(decoder, "pixels", pixels, error) &&
                   check_finite(&autoencoder->decoder, pixels, image_bytes(image), error);
    for (int64_t index = 0; decoded && index < image_bytes(image); index++) {
        image->pixels[index] = byte_of(pixels[index]);
    }
    if (!decoded) {
        image_free(image);
    }
    free(pixels);
    return decoded;
}

bool autoencoder_encode(Autoencoder *autoencoder, const Image *image, const float *noise,
                        float *latents, Error *error) {
    Image fitted = image_cover(image, autoencoder->width, autoencoder->height);
    float *pixels = NEW_ARRAY(float, image_bytes(&fitted));
    for (int64_t index = 0; index < image_bytes(&fitted); index++) {
        pixels[index] = 2 * ((float)fitted.pixels[index] / UINT8_MAX) - 1;
    }
    Executable *encoder = autoencoder->encoder.executable;
    executable_write(encoder, "pixels", pixels);
    executable_write(encoder, "noise", noise);
    executable_run(encoder);
    bool encoded = executable_read(encoder, "latents", latents, error) &&
                   check_finite(&autoencoder->encoder, latents,
                                shape_count(latents_shape(autoencoder)), error);
    free(pixels);
    image_free(&fitted);
    return encoded;
}
