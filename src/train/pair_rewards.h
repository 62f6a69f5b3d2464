// What DPO is watched by. An answer's reward is dpo_beta times the log of how much likelier the
// model finds it than the reference model does.
#pragma once

#include <stdint.h>

#include "base/buffer.h"

// Over some pairs. All zero for the other tasks.
typedef struct {
    int64_t pairs;
    int64_t wins; // pairs whose chosen answer has the higher reward; a tie is none
    double chosen;
    double rejected;
} PairRewards;

void pair_rewards_add(PairRewards *sums, double chosen, double rejected);

// These two append the means, or nothing if there is no pair: as further members of a JSON object,
// whose keys start with `prefix`, and for people.
void pair_rewards_append_json(PairRewards sums, const char *prefix, Buffer *text);
void pair_rewards_append_text(PairRewards sums, Buffer *text);
