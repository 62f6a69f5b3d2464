// What `generate` and `eval` do with a model that draws images, once the job has its prompts and
// its device.
#pragma once

#include "train/job.h"

bool images_generate(Job *job, bool json, Error *error);
bool images_evaluate(Job *job, bool json, Error *error);
