// Where every stored value lies. The layout is static: it is made once, for the capacities.
#pragma once

#include "compiler/schedule.h"

#define MOST_RESULTS 4 // of a coarse op
#define STORAGE_ALIGNMENT 256
#define MOST_LIVES 4
#define MOST_STREAMED 4 // storages of the host that one kernel streams
#define STREAM_SLOTS 3  // one slice arrives while another is updated and a third leaves

typedef struct {
    int32_t first;
    int32_t last;
} StepSpan;

// A block of memory: a binding's, or a part of the workspace for the steps that use it. Between
// its lives it holds nothing, as its value is then recomputed or comes back from the host.
typedef struct {
    int32_t binding; // -1 in the workspace
    int64_t bytes;
    int64_t offset;     // in the workspace
    int32_t token_axis; // along which its rows lie, or 0
    bool has_pieces;    // it holds a concatenation of activations
    bool is_column_major;
    bool is_on_host;
    bool is_kept; // from the first half to the second, and so in a seat's memory, at `offset`
    StepSpan lives[MOST_LIVES];
    int32_t life_count;
    StepSpan longest_wait; // between two uses in one life
} Storage;

// A copy of a storage's padded rows that runs beside the steps. It may begin once the steps before
// `start` are done, and step `due` waits for it.
typedef struct {
    int32_t storage;
    int64_t host_offset;
    bool is_to_host;
    int32_t start;
    int32_t due;
} SideCopy;

// A collective step that runs on a queue of its own, in the same manner. Those with one start are
// one batch. If it is due at the end, the program waits for it there.
typedef struct {
    int32_t step;
    int32_t start;
    int32_t due;
} Exchange;

typedef ARRAY(Exchange) ExchangeArray;

typedef struct {
    int32_t storage;
    int64_t row_bytes;
    int64_t offset; // in a slot
    bool is_read;
    bool is_written;
} StreamPart;

// How a kernel takes the host's storages: in slices of its rows, each through a slot of device
// memory. A step without one reads and writes them where they are, which is slower.
typedef struct {
    StreamPart parts[MOST_STREAMED];
    int32_t count;
    int64_t slice_rows;
} Stream;

// Element i lies at offset + i / width × stride + i % width, counting in elements. Of a
// column-major value, `stride` is from one column to the next.
typedef struct {
    int32_t storage; // 0 if the value is not stored
    int64_t offset;
    int64_t width;
    int64_t stride;
} Place;

// What a coarse step needs besides its operands. A result that nothing reads still has a place.
typedef struct {
    Place results[MOST_RESULTS];
    int32_t scratch; // a storage, or 0
} CoarsePlaces;

typedef struct {
    ARRAY(Storage) storages; // storage 0 stands for none
    Place *places;           // by value; for a view, only if a coarse op reads it
    CoarsePlaces *coarse;    // by step
    int32_t steps;
    int64_t workspace_bytes;
    int64_t kept_bytes;      // for each micro-batch that is between the program's halves
    ExchangeArray exchanges; // in the order of their starts

    ARRAY(SideCopy) side_copies;
    int64_t host_bytes; // that they go to
    Stream *streams;    // by step
    int32_t slots;      // the storage of the streams' slots, or 0
    int64_t slot_bytes;
} MemoryLayout;

// Gives each stored value a storage. A kernel's result takes over the storage of an operand that
// dies there, if they match element for element.
MemoryLayout memory_assign(Schedule *schedule);

// Adds a part of the workspace, and returns its number.
int32_t memory_add_storage(MemoryLayout *layout, int64_t bytes, StepSpan life);

// Has the forward values that wait long for the backward pass do so in the host's memory.
void memory_offload_activations(MemoryLayout *layout, const Schedule *schedule);

// Puts the state that `savings` name in the host's memory, and streams it to the kernels.
void memory_offload_state(MemoryLayout *layout, const Schedule *schedule, Savings savings);

// Takes the storages that are in use between the program's halves out of the workspace.
void memory_keep_across(MemoryLayout *layout, int32_t cut);

// The most bytes of the workspace that are in use at once: of the storages that `counts` marks, or
// of all if it is NULL.
int64_t memory_most_live(const MemoryLayout *layout, const bool *counts);

// Sets the offsets, so that storages in use at the same time do not overlap.
void memory_pack(MemoryLayout *layout);

void memory_layout_free(MemoryLayout *layout);
