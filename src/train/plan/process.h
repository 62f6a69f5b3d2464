// What a run's process holds of the host's memory besides its tensors, cause by cause. It is worked
// out and not read off, so that every command makes the same plan from the same keys. What the
// process is seen to hold counts only where that is more, as it may be with other libraries.
#pragma once

#include "train/plan/workload.h"

typedef struct {
    int64_t known_bytes;      // the program, its libraries, its threads and its data
    int64_t resident_bytes;   // as seen when planning began
    int64_t reading_bytes;    // the peak before that, of loading a tokenizer and tokenizing
    int64_t task_bytes;       // what the task comes to hold, such as its prompts and samples
    int64_t exchanging_bytes; // the buffers between ranks
    bool reads_weights;       // from a model's files, or perhaps from a checkpoint
    bool saves;
    bool resumes;
} Process;

// Of all the programs of a run.
typedef struct {
    int64_t nodes;
    int64_t kernels;
    int64_t tensor_bytes; // in the host's memory
    int64_t workspace_bytes;
    int64_t parameters;
    int64_t largest_weight; // in elements
    int64_t checkpoint_tensors;
} ProgramSizes;

Process process_describe(const Job *job, Workload workload, bool resumes);

// Adds what MPI holds among so many ranks on a machine. If it `is_open`, that has been seen.
void process_add_ranks(Process *process, int32_t local_ranks, bool is_open);

// The most that it holds once the tensors exist.
int64_t process_bytes(const Process *process, ProgramSizes sizes);
