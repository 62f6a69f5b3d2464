// The output head in chunks, from which each task makes its loss. For the files of the objective.
#pragma once

#include <stddef.h>

#include "train/objective.h"

// One field of an input whose rows are structs of floats: [rows, 1].
#define COLUMN_OF(graph, rows, Type, field)                                                        \
    graph_slice(graph, rows, 1, (int64_t)(offsetof(Type, field) / sizeof(float)), 1)

// What one of a chunk's inputs or outputs is called. Its token axis has the name of its "targets".
typedef struct {
    char text[48];
} ChunkName;

ChunkName chunk_name(const char *what, int64_t chunk);

// A batch's tokens, and the axes on which the output head takes its targets.
typedef struct {
    const Model *model;
    Value tokens;
    Shape per_sequence;
    Shape *chunks;
    int64_t chunk_count;
    bool is_further; // it predicts the token after next, on axes of its own
} Head;

#define FURTHER_TARGETS "further_targets"

// Gives the head its axes, for up to so many targets in all.
void head_make_chunks(Head *head, Graph *graph, int64_t targets, int64_t chunks, int64_t granule);

// An input of the chunk: [targets] i32.
Value head_indices(const Head *head, Graph *graph, const char *what, int64_t chunk);

// [targets] i32: the tokens that the chunk is to predict.
Value head_targets(const Head *head, Graph *graph, int64_t chunk);

// The batch through all of one network but its output head, which every chunk then reads.
typedef struct {
    const Network *network;
    Value hidden;
} Body;

Body head_body(const Head *head, const Network *network);

// [targets, vocabulary]
Value head_logits(const Head *head, Body body, int64_t chunk);

// The targets of a batch that one chunk takes. Chunks fill in order, so the last ones may be empty.
// Start from CHUNKS_START.
typedef struct {
    int64_t number;
    int64_t first;
    int64_t count;
    bool is_further;
} Chunk;

#define CHUNKS_START ((Chunk){.number = -1})
#define FURTHER_CHUNKS_START ((Chunk){.number = -1, .is_further = true})

// Moves on to the program's next chunk, if there is one.
bool chunk_advance(Chunk *chunk, const Executable *executable, const Batch *batch);

// Writes its count, its rows and its targets.
void chunk_feed(Chunk chunk, Executable *executable, const Batch *batch);

// The sequence that each of the chunk's targets lies in. Release with free().
int32_t *chunk_sequences(Chunk chunk, const Batch *batch);
