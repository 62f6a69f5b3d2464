// The parts of job_open() and job_read() that concern task=grpo and task=dapo.
#pragma once

#include "train/job.h"

// Refuses settings that contradict such a task, or each other. JOB_DATASET is only evaluated on.
bool job_check_reinforcement(const Recipe *recipe, JobData data, Error *error);

bool job_read_problems(Job *job, const TextTools *tools, Error *error);

// Moves the `validation_split` of the problems to `eval_problems`.
bool job_split_problems(Job *job, Error *error);

// For a command that trains nothing: if no problems are held out, all move to `eval_problems`.
void job_evaluate_all_unless_split(Job *job);

typedef struct {
    const char *key;
    bool holds;
    const char *need; // follows "must"
} KeyRule;

// Refuses the first that does not hold. The message starts with `where`.
bool job_check_rules(const Recipe *recipe, const char *where, const KeyRule *rules, int64_t count,
                     Error *error);

// Whether it names files, and gives them no weights.
bool job_list_is_plain(RecipeList list);
