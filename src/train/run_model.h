// A run's result: a Hugging Face folder, or an adapter's.
#pragma once

#include "train/job.h"

// Makes `folder`. It exchanges nothing: a rank that holds only a part of the weights reads them
// from `checkpoint`, the folder of the last step's, a piece at a time.
bool run_model_write(const Job *job, const char *checkpoint, const char *folder, Error *error);

// About the room that it takes on the disk.
int64_t run_model_bytes(const Job *job, int64_t trained_parameters);
