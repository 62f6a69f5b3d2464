// The objective of a model that draws images. Each image of a batch is at a time of its own, and
// has a FlowMove, which makes a Gaussian of the model's velocity.
//
// - Flow matching lowers the squared distance of that Gaussian's mean from the image's target.
// - GRPO raises or lowers the target's probability, which is where sampling went next.
// - The program that only measures gives that distance too, and draws from the Gaussian.
#pragma once

#include "train/objective.h"

Value flow_loss_sum(Graph *graph, const Job *job, ObjectiveUse use, int64_t images);

bool flow_is_program(const Executable *executable);
void flow_feed(Executable *executable, const Batch *batch, Int32Array *spans);

// Fills those of the batch's results that the program has, and leaves the others empty.
bool flow_read(Executable *executable, Batch *batch, PolicySums *sums, Error *error);
