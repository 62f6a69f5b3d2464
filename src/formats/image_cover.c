// Bicubic resizing with antialiasing. It gives Pillow's bytes, since preference models were trained
// on those: one axis after the other, with weights in fixed point, and a byte after each pass.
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

// Pixels, addressed by the axis that is scaled first and then by the other.
typedef struct {
    uint8_t *pixels;
    int64_t first_stride;
    int64_t second_stride;
} Plane;

static Plane plane_of(const Image *image, bool starts_down) {
    int64_t row = (int64_t)image->width * IMAGE_CHANNELS;
    return starts_down ? (Plane){image->pixels, row, IMAGE_CHANNELS}
                       : (Plane){image->pixels, IMAGE_CHANNELS, row};
}

static uint8_t *pixel_at(Plane plane, int64_t first, int64_t second) {
    return plane.pixels + first * plane.first_stride + second * plane.second_stride;
}

typedef struct {
    const Taps *taps;
    int32_t count;
} Axis;

static void resample(Plane source, Axis first, Axis second, Plane target) {
    const Taps *last = &second.taps[second.count - 1];
    int64_t start = second.taps[0].first;
    Image between = image_create(first.count, (int32_t)(last->first + last->count - start));
    Plane band = plane_of(&between, false);
    for (int64_t line = 0; line < between.height; line++) {
        for (int64_t place = 0; place < first.count; place++) {
            const Taps *taps = &first.taps[place];
            blend(taps, pixel_at(source, taps->first, start + line), source.first_stride,
                  pixel_at(band, place, line));
        }
    }
    for (int64_t line = 0; line < second.count; line++) {
        const Taps *taps = &second.taps[line];
        for (int64_t place = 0; place < first.count; place++) {
            blend(taps, pixel_at(band, place, taps->first - start), band.second_stride,
                  pixel_at(target, place, line));
        }
    }
    image_free(&between);
}

Image image_cover(const Image *image, int32_t width, int32_t height) {
    Arena arena = {0};
    int64_t scaled_width = max64(width, (int64_t)height * image->width / image->height);
    int64_t scaled_height = max64(height, (int64_t)width * image->height / image->width);
    Axis across = {middle_taps(image->width, scaled_width, width, &arena), width};
    Axis down = {middle_taps(image->height, scaled_height, height, &arena), height};
    // Pillow goes across first, unless over twice as many rows are lost as columns.
    bool starts_down = image->height - scaled_height > max64(0, 2 * (image->width - scaled_width));
    Image result = image_create(width, height);
    resample(plane_of(image, starts_down), starts_down ? down : across, starts_down ? across : down,
             plane_of(&result, starts_down));
    arena_free(&arena);
    return result;
}
