// Runs a pipeline's autoencoder both ways, on files in FOLDER. Latents are raw fp32.
//
//     run_autoencoder cpu|cuda fp32|bf16 PIPELINE WIDTH HEIGHT FOLDER
//
// `noise` is decoded to decoded.png, and picture.png is encoded with that noise to `encoded`.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "imaging/autoencoder.h"

static void run_both(Autoencoder *autoencoder, const char *folder, Error *error) {
    Arena arena = {0};
    Buffer noise = {0};
    Image picture = {0};
    Image decoded = {0};
    if (file_read(arena_format(&arena, "%s/noise", folder), &noise, error) &&
        image_read(arena_format(&arena, "%s/picture.png", folder), &picture, error)) {
        const float *drawn = (const void *)noise.bytes;
        float *latents = ARENA_ARRAY(&arena, float, noise.size / (int64_t)sizeof(float));
        if (autoencoder_decode(autoencoder, drawn, &decoded, error) &&
            autoencoder_encode(autoencoder, &picture, drawn, latents, error)) {
            image_write(&decoded, arena_format(&arena, "%s/decoded.png", folder), error);
            file_write(arena_format(&arena, "%s/encoded", folder), latents, noise.size, error);
        }
    }
    image_free(&decoded);
    image_free(&picture);
    buffer_free(&noise);
    arena_free(&arena);
}

int main(int count, char **words) {
    if (count != 7) {
        return ERROR_INPUT;
    }
    DeviceOptions options = {
        .kind = strcmp(words[1], "cuda") == 0 ? DEVICE_CUDA : DEVICE_CPU,
        .threads = thread_pool_create(1),
    };
    DType dtype = strcmp(words[2], "bf16") == 0 ? DTYPE_BF16 : DTYPE_F32;
    Error error = {0};
    FrozenOptions loading = {device_open(&options, &error)};
    Autoencoder autoencoder = {0};
    if (loading.device != NULL &&
        autoencoder_open(&autoencoder, words[3], (int32_t)strtol(words[4], NULL, 10),
                         (int32_t)strtol(words[5], NULL, 10), dtype, &error) &&
        frozen_load(&autoencoder.encoder, loading, &error) &&
        frozen_load(&autoencoder.decoder, loading, &error)) {
        run_both(&autoencoder, words[6], &error);
    }
    autoencoder_free(&autoencoder);
    if (loading.device != NULL) {
        device_close(loading.device);
    }
    thread_pool_destroy(options.threads);
    fputs(error.message, stderr);
    return error.kind;
}
