// Pictures in memory, and as PNG files.
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    IMAGE_CHANNELS = 3
};

// A zeroed Image is empty.
typedef struct {
    int32_t width;
    int32_t height;
    uint8_t *pixels; // [height, width, IMAGE_CHANNELS]: red, green and blue
} Image;

// A black one.
Image image_create(int32_t width, int32_t height);
void image_free(Image *image);

static inline int64_t image_bytes(const Image *image) {
    return (int64_t)image->width * image->height * IMAGE_CHANNELS;
}

static inline uint8_t *image_pixel(const Image *image, int64_t row, int64_t column) {
    return image->pixels + (row * image->width + column) * IMAGE_CHANNELS;
}

// Scales it until it covers that size, and keeps the middle, as CLIP's preprocessing does.
Image image_cover(const Image *image, int32_t width, int32_t height);

// Any kind of PNG. Alpha is dropped, 16 bits are cut to the high 8, and gamma and colour profiles
// are ignored. Anything else is ERROR_INPUT.
bool image_read(const char *path, Image *image, Error *error);

void image_append_png(const Image *image, Buffer *bytes);
bool image_write(const Image *image, const char *path, Error *error);
