// Scores the completions or images that the rows of `dataset` hold.
#pragma once

#include "rl/rewards.h"

// Hears each row's verdict, in order. Rows count from 0, and skipped ones count too.
typedef bool (*VerdictListener)(void *context, int64_t row, const RewardVerdict *verdict,
                                Error *error);

// Checks every row before it scores any, but for those of a pipe, which can be read only once.
bool score_rows(const Recipe *recipe, Rewards *rewards, const Reporter *reporter,
                VerdictListener listener, void *context, Error *error);
