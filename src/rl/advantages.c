#include "rl/advantages.h"

#include <math.h>

#include "base/integer.h"

// These two are part of what a recipe learns, and cannot change.
static const double DEVIATION_EPSILON = 1e-6;
static const int64_t BUFFERS_IN_A_COMPLETION = 5;

bool group_has_variance(const Completion *group, int64_t size) {
    double lowest = INFINITY;
    double highest = -INFINITY;
    for (const Completion *completion = group; completion < group + size; completion++) {
        if (completion_has_reward(completion)) {
            lowest = fmin(lowest, completion->verdict.total.value);
            highest = fmax(highest, completion->verdict.total.value);
        }
    }
    return lowest < highest;
}

// The penalty grows in a straight line over the last tokens that a completion may have.
static double shaped_reward(const Completion *completion, const Recipe *recipe) {
    int64_t buffer = recipe->overlong_buffer != RECIPE_UNSET
                         ? recipe->overlong_buffer
                         : divide_up(recipe->max_new_tokens, BUFFERS_IN_A_COMPLETION);
    int64_t length = completion->opening_length + completion->length;
    int64_t excess = max64(length - (recipe->max_new_tokens - buffer), 0);
    double penalty = recipe->overlong_penalty * (double)excess / (double)buffer;
    return completion->verdict.total.value - penalty;
}

// A running mean, as that of equal numbers is then exactly that number.
void group_assign_advantages(Completion *group, int64_t size, const Recipe *recipe) {
    double count = 0;
    double mean = 0;
    double squares = 0; // of the differences from the mean
    for (const Completion *completion = group; completion < group + size; completion++) {
        if (completion_has_reward(completion)) {
            double reward = shaped_reward(completion, recipe);
            double difference = reward - mean;
            count++;
            mean += difference / count;
            squares += difference * (reward - mean);
        }
    }
    double deviation = count > 1 ? sqrt(squares / (count - 1)) : 0;
    double unit = recipe->scale_rewards ? deviation + DEVIATION_EPSILON : 1;
    double cap = recipe->advantage_cap > 0 ? recipe->advantage_cap : INFINITY;
    for (Completion *completion = group; completion < group + size; completion++) {
        bool is_masked = recipe->mask_truncated && completion->is_cut_off;
        completion->is_trained = completion_has_reward(completion) && !is_masked;
        double advantage =
            completion->is_trained ? (shaped_reward(completion, recipe) - mean) / unit : 0;
        completion->advantage = fmax(-cap, fmin(advantage, cap));
    }
}
