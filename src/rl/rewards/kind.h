// What a kind of reward provides. A new kind is one of these, and a line in rewards.c's table.
#pragma once

#include <math.h>

#include "rl/rewards.h"

typedef struct {
    const RecipeReward *entry;
    const char *label;
    const Reporter *reporter;
    SandboxOptions sandbox;
    DType dtype; // of its network, if it has one
    void *state; // the kind's own
} Reward;

typedef enum {
    SCORES_TEXT,
    SCORES_IMAGES,
    SCORES_EITHER,
} RewardMedium;

// A kind has one of `score` and `score_batch`. Any other function may be NULL.
typedef struct {
    const char *name;
    const char *options; // those that it takes besides weight and label, separated by spaces
    RewardMedium medium;
    bool (*open)(Reward *reward, Error *error);
    void (*close)(Reward *reward); // called even if `open` failed
    // These two are for a kind with networks, whose graphs `open` has built.
    void (*frozen)(const Reward *reward, FrozenList *list);
    bool (*load)(Reward *reward, FrozenOptions options, Error *error);
    bool (*check)(const Reward *reward, const RewardSample *sample, Error *error);
    Score (*score)(Reward *reward, const RewardSample *sample, Arena *arena);
    void (*score_batch)(Reward *reward, const SampleBatch *batch, Arena *arena, Score *scores);
} RewardKind;

extern const RewardKind REWARD_MATH;
extern const RewardKind REWARD_EXACT_MATCH;
extern const RewardKind REWARD_FORMAT;
extern const RewardKind REWARD_REGEX;
extern const RewardKind REWARD_CODE;
extern const RewardKind REWARD_PREFERENCE;
extern const RewardKind REWARD_PYTHON;
extern const RewardKind REWARD_ENDPOINT;
extern const RewardKind REWARD_BRIGHTNESS;
extern const RewardKind REWARD_CONTRAST;
extern const RewardKind REWARD_COLORFULNESS;
extern const RewardKind REWARD_SHARPNESS;
extern const RewardKind REWARD_COMPRESSIBILITY;
extern const RewardKind REWARD_COLOR;

static inline Score score_failure(const char *cause) {
    return (Score){NAN, cause};
}

static inline double reward_timeout(const Reward *reward, double fallback) {
    return reward->entry->timeout > 0 ? reward->entry->timeout : fallback;
}

// A `check` for kinds that compare with the row's answer.
bool reward_require_answer(const Reward *reward, const RewardSample *sample, Error *error);
