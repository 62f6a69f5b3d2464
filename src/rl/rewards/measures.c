// Rewards that measure an image by a formula. Each gives about 0 to 1.
#include "rl/rewards/kind.h"

typedef double (*PixelValue)(const uint8_t *pixel);

typedef struct {
    double mean;
    double variance;
} Moments;

// With the weights of ITU-R BT.601.
static double luma(const uint8_t *pixel) {
    return (299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2]) / (1000.0 * UINT8_MAX);
}

static double red_less_green(const uint8_t *pixel) {
    return (double)(pixel[0] - pixel[1]) / UINT8_MAX;
}

static double yellow_less_blue(const uint8_t *pixel) {
    return ((pixel[0] + pixel[1]) / 2.0 - pixel[2]) / UINT8_MAX;
}

// By Welford's updates, which leave a plain image no variance from rounding.
static Moments moments_of(const Image *image, PixelValue value_of) {
    int64_t count = (int64_t)image->width * image->height;
    double mean = 0;
    double squares = 0;
    for (int64_t index = 0; index < count; index++) {
        double value = value_of(image->pixels + index * IMAGE_CHANNELS);
        double distance = value - mean;
        mean += distance / (double)(index + 1);
        squares += distance * (value - mean);
    }
    return (Moments){mean, squares / (double)count};
}

static double brightness(const Image *image) {
    return moments_of(image, luma).mean;
}

static double contrast(const Image *image) {
    return 2 * sqrt(moments_of(image, luma).variance);
}

// Hasler and Süsstrunk, "Measuring colourfulness in natural images" (2003).
static double colorfulness(const Image *image) {
    Moments red = moments_of(image, red_less_green);
    Moments yellow = moments_of(image, yellow_less_blue);
    return sqrt(red.variance + yellow.variance) + 0.3 * hypot(red.mean, yellow.mean);
}

// How far a pixel's luma lies from its four neighbours' mean: a quarter of the Laplacian.
static double prominence(const Image *image, int64_t row, int64_t column) {
    double vertical =
        luma(image_pixel(image, row - 1, column)) + luma(image_pixel(image, row + 1, column));
    double horizontal =
        luma(image_pixel(image, row, column - 1)) + luma(image_pixel(image, row, column + 1));
    return luma(image_pixel(image, row, column)) - (vertical + horizontal) / 4;
}

static double sharpness(const Image *image) {
    double squares = 0;
    int64_t count = 0;
    for (int64_t row = 1; row + 1 < image->height; row++) {
        for (int64_t column = 1; column + 1 < image->width; column++) {
            double value = prominence(image, row, column);
            squares += value * value;
            count++;
        }
    }
    return count > 0 ? sqrt(squares / (double)count) : 0;
}

// Noise, and very small images, grow as files. They get less than 0, and so are still told apart.
static double compressibility(const Image *image) {
    Buffer png = {0};
    image_append_png(image, &png);
    double share = (double)png.size / (double)image_bytes(image);
    buffer_free(&png);
    return 1 - share;
}

#define MEASURE(KIND, measure)                                                                     \
    static Score score_##measure(Reward *reward, const RewardSample *sample, Arena *arena) {       \
        (void)reward;                                                                              \
        (void)arena;                                                                               \
        return (Score){measure(sample->image)};                                                    \
    }                                                                                              \
    const RewardKind KIND = {.name = #measure, .medium = SCORES_IMAGES, .score = score_##measure}

MEASURE(REWARD_BRIGHTNESS, brightness);
MEASURE(REWARD_CONTRAST, contrast);
MEASURE(REWARD_COLORFULNESS, colorfulness);
MEASURE(REWARD_SHARPNESS, sharpness);
MEASURE(REWARD_COMPRESSIBILITY, compressibility);
