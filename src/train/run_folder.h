// A run's folder: whose it is, what it holds, and how it changes so that a crash loses nothing.
//
// run.json marks a folder as a run's. A folder without it is used only if it holds nothing that a
// run would write, or a whole checkpoint. The folder is locked from the first call to the last.
//
// All of a job's ranks open and close it, and learn the same. The other changes are rank 0's alone.
#pragma once

#include "train/checkpoint_store.h"

#define RUN_METRICS_FILE "metrics.jsonl"
#define RUN_LOADS_FILE "expert_load.json"
#define RUN_REPORT_FILE "report.html"
#define RUN_EVENTS_FOLDER "tensorboard"
#define RUN_SAMPLES_FOLDER "samples"
#define RUN_PROFILE_FILE "profile.json"
#define RUN_TRACE_FILE "profile.trace.json"

// A zeroed RunFolder can be closed.
typedef struct {
    const char *path;
    json_object *record;         // of the run that must be continued here, or NULL to start afresh
    Checkpoint *checkpoint;      // the last whole one, or NULL
    CheckpointStore checkpoints; // as the run found them
    bool is_finished;            // nothing is left to do

    bool gets_pictures; // only then is RUN_SAMPLES_FOLDER the run's
    bool is_locked;
    int lock;
    const Reporter *reporter;
    Arena arena;
} RunFolder;

// Finds out what the recipe's `output_dir` holds, and changes nothing. It need not exist.
bool run_folder_open(RunFolder *folder, const Job *job, Error *error);
void run_folder_close(RunFolder *folder);

// For every rank, once it has restored what it needs.
void run_folder_close_checkpoint(RunFolder *folder);

// The path of an entry, which lives as long as the folder.
const char *run_folder_entry(RunFolder *folder, const char *name);

// Removes what a killed run had not: files that are half written, and checkpoints past the limit.
bool run_folder_tidy(RunFolder *folder, const Recipe *recipe, Error *error);

// Makes the folder, and writes the record, which it takes, and the resolved recipe.
bool run_folder_begin(RunFolder *folder, const Recipe *recipe, json_object *record, Error *error);

// Marks the run as finished, and adds model/ unless the recipe has `save=false`.
// No save may be in flight, and the last `step` must have been saved.
bool run_folder_finish(RunFolder *folder, const Job *job, int64_t step, Error *error);
