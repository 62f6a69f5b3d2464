// What is refused before a job opens anything: keys that are missing or at odds, and a `model` that
// is some other folder of a run.
#pragma once

#include "train/job.h"

bool job_check_keys(const Recipe *recipe, JobData data, Error *error);
bool job_check_model_path(const char *model, Error *error);
