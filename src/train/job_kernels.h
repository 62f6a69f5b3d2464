// The part of job_open() that concerns `kernels`.
#pragma once

#include "train/job.h"

// Reads the file, and makes an op of each pair of functions that is named after a part of the
// model. They are checked against those parts when a program that has them is loaded.
bool job_open_kernels(Job *job, Error *error);
