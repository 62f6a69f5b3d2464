// The memory that a rank's programs take, which share their state and their workspace.
#pragma once

#include "base/integer.h"
#include "compiler/compile.h"
#include "train/plan/machine.h"

// Bytes on the device. Gradients take over the memory that activations leave, so `activations` is
// what those need beyond that.
typedef struct {
    int64_t weights;
    int64_t gradients;
    int64_t optimizer;
    int64_t activations;
    int64_t workspace; // all else: scratch, gaps, a GPU's context or the rest of the process
} MemoryParts;

typedef struct {
    MemoryParts parts;
    int64_t peak_bytes;     // their sum
    int64_t host_bytes;     // the whole process's; on the CPU, the same as the peak
    int64_t state_bytes;    // of the peak
    int64_t shared_bytes;   // of the peak: the runtime's workspace, which the programs use in turn
    int64_t cache_bytes;    // of that
    int64_t overhead_bytes; // of the peak: what is no tensor of the programs
    int64_t offloaded_bytes;
    int64_t checkpoint_bytes;

    // In a plan, these three are of the whole model.
    int64_t whole_checkpoint_bytes;
    int64_t parameters;
    int64_t trained_parameters;
} Footprint;

// NULL programs are skipped. The rank takes so many micro-batches in a step.
Footprint footprint_of(const Machine *machine, Program *const *programs, int count,
                       int64_t micro_batches);

// Makes every later footprint on the machine count the job's frozen parts, as overhead.
bool footprint_add_frozen(Machine *machine, const Job *job, Error *error);

// The one with the higher peak, but with the larger needs of the two on the host.
Footprint footprint_worse(Footprint a, Footprint b);

// What no size of batch changes, and no recomputation.
static inline int64_t footprint_lasting_bytes(const Footprint *footprint) {
    return footprint->parts.weights + footprint->parts.gradients + footprint->parts.optimizer;
}

// By how much the tighter of the two memories is missed.
static inline int64_t footprint_excess(const Footprint *footprint, const Machine *machine) {
    return max64(footprint->peak_bytes - machine->limit,
                 footprint->host_bytes - machine->host_limit);
}

static inline bool footprint_fits(const Footprint *footprint, const Machine *machine) {
    return footprint_excess(footprint, machine) <= 0;
}
