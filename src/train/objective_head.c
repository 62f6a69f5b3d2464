#include "train/objective_head.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/integer.h"
#include "base/memory.h"

ChunkName chunk_name(const char *what, int64_t chunk) {
    ChunkName name;
    snprintf(name.text, sizeof name.text, "%s.%" PRId64, what, chunk);
    return name;
}

static const char *targets_name(bool is_further) {
    return is_further ? FURTHER_TARGETS : "targets";
}

static const char *rows_name(bool is_further) {
    return is_further ? "further_rows" : "rows";
}

void head_make_chunks(Head *head, Graph *graph, int64_t targets, int64_t chunks, int64_t granule) {
    int64_t rows = round_up(divide_up(targets, chunks), granule);
    head->chunk_count = divide_up(targets, rows);
    head->chunks = ARENA_ARRAY(&graph->arena, Shape, head->chunk_count);
    for (int64_t chunk = 0; chunk < head->chunk_count; chunk++) {
        ChunkName name = chunk_name(targets_name(head->is_further), chunk);
        TokenAxis axis = {name.text, rows, granule, head->chunk_count > 1};
        head->chunks[chunk] = graph_token_axis(graph, axis);
    }
}

Value head_indices(const Head *head, Graph *graph, const char *what, int64_t chunk) {
    return graph_input(graph, chunk_name(what, chunk).text, DTYPE_I32, head->chunks[chunk]);
}

Value head_targets(const Head *head, Graph *graph, int64_t chunk) {
    return head_indices(head, graph, targets_name(head->is_further), chunk);
}

Body head_body(const Head *head, const Network *network) {
    return (Body){network, model_body(head->model, network, head->tokens)};
}

Value head_logits(const Head *head, Body body, int64_t chunk) {
    Value rows = head_indices(head, body.network->graph, rows_name(head->is_further), chunk);
    return head->is_further ? model_further_head(head->model, body.network, body.hidden, rows)
                            : model_head(head->model, body.network, body.hidden, rows);
}

bool chunk_advance(Chunk *chunk, const Executable *executable, const Batch *batch) {
    const Graph *graph = program_graph(executable_program(executable));
    chunk->number++;
    chunk->first += chunk->count;
    ChunkName name = chunk_name(targets_name(chunk->is_further), chunk->number);
    int32_t axis = graph_find_token_axis(graph, name.text);
    if (axis == 0) {
        return false;
    }
    int64_t left = batch->size.targets - chunk->first;
    chunk->count = min64(left, graph->token_axes.items[axis].capacity);
    return true;
}

void chunk_feed(Chunk chunk, Executable *executable, const Batch *batch) {
    ChunkName targets = chunk_name(targets_name(chunk.is_further), chunk.number);
    ChunkName rows = chunk_name(rows_name(chunk.is_further), chunk.number);
    executable_set_count(executable, targets.text, chunk.count);
    executable_write(executable, rows.text, batch->target_rows + chunk.first);
    executable_write(executable, targets.text, batch->targets + chunk.first);
}

int32_t *chunk_sequences(Chunk chunk, const Batch *batch) {
    int32_t *sequences = NEW_ARRAY(int32_t, chunk.count);
    int32_t sequence = 0;
    for (int64_t index = 0; index < chunk.count; index++) {
        while (batch->offsets[sequence + 1] <= batch->target_rows[chunk.first + index]) {
            sequence++;
        }
        sequences[index] = sequence;
    }
    return sequences;
}
