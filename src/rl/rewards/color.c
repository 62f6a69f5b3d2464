// `color`: how close an image's mean colour is to the entry's, or else to the row's answer.
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "rl/rewards/kind.h"

#define EXPECTED_COLOR "a colour, such as red or \"#ff8000\""

typedef uint32_t Color; // 0xRRGGBB

// As CSS has them.
static const struct {
    const char *name;
    Color color;
} NAMED[] = {
    {"black", 0x000000},   {"gray", 0x808080},   {"grey", 0x808080},   {"silver", 0xc0c0c0},
    {"white", 0xffffff},   {"red", 0xff0000},    {"maroon", 0x800000}, {"orange", 0xffa500},
    {"yellow", 0xffff00},  {"olive", 0x808000},  {"lime", 0x00ff00},   {"green", 0x008000},
    {"cyan", 0x00ffff},    {"teal", 0x008080},   {"blue", 0x0000ff},   {"navy", 0x000080},
    {"magenta", 0xff00ff}, {"purple", 0x800080}, {"pink", 0xffc0cb},   {"brown", 0xa52a2a},
};

static bool parse_color(const char *text, Color *color) {
    if (text[0] == '#' && strlen(text + 1) == 6 &&
        strspn(text + 1, "0123456789abcdefABCDEF") == 6) {
        *color = (Color)strtoul(text + 1, NULL, 16);
        return true;
    }
    for (int64_t index = 0; index < COUNT_OF(NAMED); index++) {
        if (strcasecmp(text, NAMED[index].name) == 0) {
            *color = NAMED[index].color;
            return true;
        }
    }
    return false;
}

static bool find_target(const Reward *reward, const RewardSample *sample, Color *color,
                        Error *error) {
    if (reward->entry->color != NULL) {
        return parse_color(reward->entry->color, color) ||
               error_set(error, ERROR_INPUT, "color: expected %s, found \"%s\"", EXPECTED_COLOR,
                         reward->entry->color);
    }
    if (!sample->has_answer_column) {
        return error_set(error, ERROR_INPUT,
                         "the row has no answer to take the colour from: give {name: color, "
                         "color: red}, or name a column in columns=\"{answer: NAME}\"");
    }
    return parse_color(cell_text(sample->answer).bytes, color) ||
           json_mismatch("answer", EXPECTED_COLOR, sample->answer, error);
}

static bool open_color(Reward *reward, Error *error) {
    return reward->entry->color == NULL || find_target(reward, NULL, &(Color){0}, error);
}

static bool check_row(const Reward *reward, const RewardSample *sample, Error *error) {
    return find_target(reward, sample, &(Color){0}, error);
}

static double channel_mean(const Image *image, int channel) {
    int64_t sum = 0;
    for (int64_t index = channel; index < image_bytes(image); index += IMAGE_CHANNELS) {
        sum += image->pixels[index];
    }
    return (double)sum / ((double)image->width * image->height);
}

static Score score_color(Reward *reward, const RewardSample *sample, Arena *arena) {
    Error error = {0};
    Color target = 0;
    if (!find_target(reward, sample, &target, &error)) {
        return score_failure(arena_string(arena, error.message));
    }
    double squares = 0;
    for (int channel = 0; channel < IMAGE_CHANNELS; channel++) {
        uint8_t wanted = (uint8_t)(target >> (8 * (IMAGE_CHANNELS - 1 - channel)));
        double distance = channel_mean(sample->image, channel) - wanted;
        squares += distance * distance;
    }
    return (Score){1 - sqrt(squares / IMAGE_CHANNELS) / UINT8_MAX};
}

const RewardKind REWARD_COLOR = {
    .name = "color",
    .options = "color",
    .medium = SCORES_IMAGES,
    .open = open_color,
    .check = check_row,
    .score = score_color,
};
