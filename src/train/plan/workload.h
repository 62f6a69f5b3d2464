// What a plan must know of a run's data.
#pragma once

#include "data/batcher.h"
#include "train/job.h"

// A unit is a row, a pair or a window: see batcher.h. In reinforcement learning it is the room for
// a completion of full length.
typedef struct {
    BatchSize unit; // the most that one holds
    int64_t units;  // taken at a time, if memory allows; 0 if there is no such work
} Units;

// What the rollout engine is given at a time, and what is kept of it. All zero if the run samples
// nothing.
typedef struct {
    int64_t longest; // tokens in a prompt and its completion
    int64_t sequences;
    int64_t draft_room;   // how many tokens of each prompt's samples are kept to draft from
    int64_t draft_tokens; // and of all prompts' together
} Rollouts;

typedef struct {
    Units training;
    BatchSize usual_step; // the first one
    int64_t steps;        // 0 if that is not known
    Units evaluation;     // all that runs forward only
    Rollouts rollouts;
    int64_t host_bytes; // what a step keeps there, besides its programs' inputs
} Workload;

// Of the job's data sets, given the batcher of the first.
Workload workload_of_data(const Job *job, const Batcher *batcher);

// For reinforcement learning. If the job has read no problems, all prompts are as long as can be.
Workload workload_of_problems(const Job *job);

// For a model that draws images, whose unit is one of them at one time. It samples with the program
// of evaluation. If the job has read no problems, they are taken to be many.
Workload workload_of_images(const Job *job);

// For data that has not been read: every unit is as long as it can be.
Workload workload_of_recipe(const Recipe *recipe);

// The same data with a lower max_length.
Workload workload_shortened(Workload workload, const Recipe *recipe, int64_t max_length);

// The same data with so many units in a step.
Workload workload_with_units(Workload workload, int64_t units);

// What the busiest data rank has of it. The rollouts stay the whole job's.
Workload workload_of_rank(Workload workload, const Mesh *mesh);

Units workload_evaluation(const Recipe *recipe, const Dataset *dataset);
