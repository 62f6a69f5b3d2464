// Bicubic resizing with antialiasing. It gives Pillow's bytes, since preference models were trained
// on those: across and then down, with weights in fixed point, and a byte after each pass.
#include <math.h>

#include "base/arena.h"
#include "base/integer.h"
#include "formats/image.h"

enum {
    FRACTION_BITS = 22,
    RADIUS = 2, // of the kernel
};

// What one new pixel is made of, along an axis.
typedef struct {
    int64_t first;
    int64_t count;
    int32_t *weights;
} Taps;

// Keys' kernel with a = -1/2, which is Catmull and Rom's spline.
static double cubic(double distance) {
    double x = fabs(distance);
    if (x < 1) {
        return (1.5 * x - 2.5) * x * x + 1;
    }
    return x < RADIUS ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

// For pixel `index` of an axis that goes from `size` pixels to `scaled`.
static Taps taps_of(int64_t index, int64_t size, int64_t scaled, Arena *arena) {
    double step = (double)size / (double)scaled;
    double spread = fmax(step, 1);
    double narrowing = 1 / spread;
    double center = ((double)index + 0.5) * step;
    Taps taps = {max64((int64_t)(center - RADIUS * spread + 0.5), 0)};
    taps.count = min64((int64_t)(center + RADIUS * spread + 0.5), size) - taps.first;
    taps.weights = ARENA_ARRAY(arena, int32_t, taps.count);
    double *exact = ARENA_ARRAY(arena, double, taps.count);
    double total = 0;
    for (int64_t tap = 0; tap < taps.count; tap++) {
        exact[tap] = cubic(((double)(taps.first + tap) - center + 0.5) * narrowing);
        total += exact[tap];
    }
    for (int64_t tap = 0; tap < taps.count; tap++) {
        taps.weights[tap] = (int32_t)lround(ldexp(exact[tap] / total, FRACTION_BITS));
    }
    return taps;
}

// For the `kept` pixels in the middle. The others are never computed.
static Taps *middle_taps(int64_t size, int64_t scaled, int64_t kept, Arena *arena) {
    Taps *taps = ARENA_ARRAY(arena, Taps, kept);
    for (int64_t index = 0; index < kept; index++) {
        taps[index] = taps_of((scaled - kept) / 2 + index, size, scaled, arena);
    }
    return taps;
}

// The taps' pixels are `stride` bytes apart.
static void blend(const Taps *taps, const uint8_t *first, int64_t stride, uint8_t *pixel) {
    for (int channel = 0; channel < IMAGE_CHANNELS; channel++) {
        int64_t sum = 1 << (FRACTION_BITS - 1);
        for (int64_t tap = 0; tap < taps->count; tap++) {
            sum += (int64_t)taps->weights[tap] * first[tap * stride + channel];
        }
        pixel[channel] = (uint8_t)min64(max64(sum, 0) >> FRACTION_BITS, UINT8_MAX);
    }
}

Image image_cover(const Image *image, int32_t width, int32_t height) {
    Arena arena = {0};
    int64_t scaled_width = max64(width, (int64_t)height * image->width / image->height);
    int64_t scaled_height = max64(height, (int64_t)width * image->height / image->width);
    const Taps *across = middle_taps(image->width, scaled_width, width, &arena);
    const Taps *down = middle_taps(image->height, scaled_height, height, &arena);

    int64_t top = down[0].first;
    int64_t bottom = down[height - 1].first + down[height - 1].count;
    Image band = image_create(width, (int32_t)(bottom - top));
    for (int64_t row = top; row < bottom; row++) {
        for (int64_t column = 0; column < width; column++) {
            blend(&across[column], image_pixel(image, row, across[column].first), IMAGE_CHANNELS,
                  image_pixel(&band, row - top, column));
        }
    }
    Image result = image_create(width, height);
    for (int64_t row = 0; row < height; row++) {
        for (int64_t column = 0; column < width; column++) {
            blend(&down[row], image_pixel(&band, down[row].first - top, column),
                  (int64_t)width * IMAGE_CHANNELS, image_pixel(&result, row, column));
        }
    }
    image_free(&band);
    arena_free(&arena);
    return result;
}
