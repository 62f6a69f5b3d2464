// The objective of task=grpo and task=dapo, on a batch whose targets were sampled.
#pragma once

#include "train/objective_head.h"

// The weighted sum of the targets' losses.
Value policy_loss_sum(const Recipe *recipe, const Head *head, const Network *policy);

// The sum of their negative log-probabilities, for a program that is run for those alone.
Value policy_score_sum(const Recipe *recipe, const Head *head, const Network *policy);

void policy_feed(Executable *executable, const Batch *batch, Chunk chunk);

// Fills the batch's `log_probabilities`, and adds to the sums.
bool policy_read(Executable *executable, Batch *batch, PolicySums *sums, Error *error);
bool policy_read_sums(Executable *executable, PolicySums *sums, Error *error); // part of that

// An input with a SampledTarget in each row.
Value policy_sampled_input(Graph *graph, const char *name, Shape rows);

// The same loss for actions of any kind. `now` is their log-probability under the policy, and
// `divergence`, which may be 0, its distance from the reference there. Both are [rows, 1].
Value policy_loss_of_actions(const Recipe *recipe, Graph *graph, Value sampled, Value now,
                             Value divergence);
