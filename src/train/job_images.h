// The stages of a job whose model draws images.
#pragma once

#include "train/job.h"

enum {
    SHOWN_PROMPTS = 8 // in the report
};

// For any model: refuses a task or a command that is for the other kind.
bool job_check_medium(const Job *job, JobData data, Error *error);

// Checks the keys, and reads the configs of the pipeline's other parts.
bool job_open_images(Job *job, JobData data, Error *error);

// Fills the job's problems.
bool job_read_captions(Job *job, JobData data, Error *error);

typedef struct {
    BatchSize unit;  // an image is one sequence, with one target
    int64_t latents; // these three count numbers
    int64_t text;
    int64_t pooled;
} ImageSizes;

ImageSizes job_image_sizes(const Job *job);

// The recipe's, or else the model's for images of this size.
double job_time_shift(const Job *job);

// At how many times an update takes each image.
int64_t job_trained_times(const Job *job);
