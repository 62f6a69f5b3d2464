// The machine that a plan is for: how much memory it has, what a run takes of that besides its
// tensors, and how fast it is.
#pragma once

#include "device/paper_gpu.h"
#include "train/plan/cards.h"
#include "train/plan/links.h"
#include "train/plan/process.h"

typedef enum {
    LIMIT_FREE,      // what the device has free
    LIMIT_GIVEN,     // `device_memory`, which is less
    LIMIT_DESCRIBED, // `device_memory` or `card`, of a card that is not here
} LimitKind;

// As achieved, and not as advertised.
typedef struct {
    double matmul_flops;
    double attention_flops;       // on very long sequences
    double attention_half_length; // at which it has half of that
    double bytes_per_second;
    double link_bytes_per_second; // to or from the host, each way
    double launch_seconds;
} Speeds;

// It must stay where it is. On the CPU, the device's memory is the whole process's.
typedef struct {
    Device *device; // to outline programs for
    PaperGpu paper;
    const Card *card; // that its speeds and links are taken from; NULL for the CPU
    int32_t ranks;
    LimitKind limit_kind;
    int64_t limit;      // for each rank, as the next is
    int64_t host_limit; // INT64_MAX if the host is not known
    Process process;
    bool has_full_units;   // as random tokens give, so that a GPU records few sizes of batch
    int64_t early_bytes;   // what the largest of the job's early parts takes
    int64_t lasting_bytes; // and all its lasting ones
    Speeds speeds;
    Links links;
} Machine;

// Describes the job's device, or if it has none, the recipe's `card` with its `device_memory`.
void machine_describe(Machine *machine, const Job *job, Process process);

// The same for each of so many ranks. If the job has a Comm, they all make the call, and get the
// limits of the one that has least.
void machine_describe_ranks(Machine *machine, const Job *job, Process process, int32_t ranks);

// As it would be with another number of GPUs. The result borrows from `machine`.
Machine machine_with_ranks(const Machine *machine, const Recipe *recipe, int32_t ranks);

static inline bool machine_is_cpu(const Machine *machine) {
    return machine->device->kind == DEVICE_CPU;
}

// What a run holds besides its tensors: on a GPU, and in the host's memory.
int64_t machine_gpu_overhead(int64_t recorded_steps, int64_t pinned_bytes);
int64_t machine_host_overhead(const Machine *machine, ProgramSizes sizes);
