#include "train/watch/series.h"

#include <math.h>

#include "base/memory.h"

// The tags are those of transformers' Trainer, or of TRL's, where it has the series, so that runs
// can be overlaid.
const RunSeries RUN_SERIES[] = {
    {"reward", "train/reward", "Reward", .starts_at_zero = true},
    {"eval_reward", "eval/reward", "Evaluation reward", .shares_chart = true},
    {"eval_accuracy", "eval/accuracy", "Held-out accuracy", .starts_at_zero = true},
    {"eval_pass_at_k", "eval/pass_at_k", "Held-out pass@k", .shares_chart = true},
    {"loss", "train/loss", "Loss"},
    {"eval_loss", "eval/loss", "Evaluation loss", .shares_chart = true},
    {"reward_accuracy", "train/rewards/accuracies", "Reward accuracy", .starts_at_zero = true},
    {"eval_reward_accuracy", "eval/rewards/accuracies", "Evaluation accuracy",
     .shares_chart = true},
    {"reward_margin", "train/rewards/margins", "Reward margin", .starts_at_zero = true},
    {"eval_reward_margin", "eval/rewards/margins", "Evaluation margin", .shares_chart = true},
    {"reward_chosen", "train/rewards/chosen", "Chosen reward", .starts_at_zero = true},
    {"eval_reward_chosen", "eval/rewards/chosen", "Evaluation chosen reward", .shares_chart = true},
    {"reward_rejected", "train/rewards/rejected", "Rejected reward", .starts_at_zero = true},
    {"eval_reward_rejected", "eval/rewards/rejected", "Evaluation rejected reward",
     .shares_chart = true},
    {"no_variance_share", "train/frac_reward_zero_std", "Groups with no variance",
     .starts_at_zero = true},
    {"completion_length", "train/completions/mean_length", "Completion length",
     .starts_at_zero = true},
    {"longest_completion", "train/completions/max_length", "Longest completion",
     .shares_chart = true},
    {"turns", "train/turns", "Turns", .starts_at_zero = true},
    {"tool_calls", "train/tools/call_frequency", "Tool calls", .shares_chart = true},
    {"tool_error_share", "train/tools/failure_frequency", "Calls that erred",
     .starts_at_zero = true},
    {"truncated_share", "train/completions/clipped_ratio", "Completions cut off",
     .starts_at_zero = true},
    {"failed_rewards", "train/failed_rewards", "Failed rewards", .starts_at_zero = true},
    {"sampling_rounds", "train/sampling_rounds", "Sampling rounds", .starts_at_zero = true},
    {"entropy", "train/entropy", "Entropy", .starts_at_zero = true},
    {"kl", "train/kl", "KL divergence", .starts_at_zero = true},
    {"clip_share", "train/clip_ratio/region_mean", "Share clipped", .starts_at_zero = true},
    {"sampler_gap", "train/sampling/sampling_logp_difference/mean", "Sampler-trainer gap",
     .starts_at_zero = true},
    {"balance_loss", "train/balance_loss", "Balance loss"},
    {"indexer_loss", "train/indexer_loss", "Indexer loss"},
    {"mtp_loss", "train/mtp_loss", "Loss on the token after next"},
    {"peak_expert_load", "train/experts/peak_load", "Busiest expert over the mean",
     .starts_at_zero = true},
    {"idle_expert_share", "train/experts/idle_share", "Idle experts", .starts_at_zero = true},
    {"grad_norm", "train/grad_norm", "Gradient norm"},
    {"overflow_share", "train/overflow_share", "Share clipped in 8 bits"},
    {"underflow_share", "train/underflow_share", "Share lost to zero in 8 bits"},
    {"learning_rate", "train/learning_rate", "Learning rate", .starts_at_zero = true},
    {"tokens", "train/tokens_per_second", "Tokens a second", UNIT_PER_SECOND,
     .starts_at_zero = true},
    {"peak_bytes", "train/peak_bytes", "Peak memory", UNIT_BYTES, .starts_at_zero = true},
};

const int RUN_SERIES_COUNT = COUNT_OF(RUN_SERIES);

static double as_number(const json_object *member) {
    bool is_number =
        json_object_is_type(member, json_type_double) || json_object_is_type(member, json_type_int);
    return is_number ? json_object_get_double(member) : NAN;
}

bool run_series_read(const RunSeries *series, const json_object *line, double *value) {
    json_object *member = NULL;
    if (!json_object_object_get_ex(line, series->key, &member)) {
        return false;
    }
    *value = as_number(member);
    if (series->unit == UNIT_PER_SECOND) {
        *value *= 1000 / as_number(json_member(line, "step_ms"));
    }
    *value = isfinite((float)*value) ? *value : NAN;
    return true;
}
