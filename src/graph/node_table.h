// Finds the node of a graph that equals a given one. Every pass asks that for every node, so a slot
// holds only a hash and a number, and the table of a large model stays in the processor's cache.
#pragma once

#include "base/buffer.h"
#include "graph/op.h"

// A zeroed one is empty.
typedef struct {
    struct NodeSlot *slots;
    int64_t capacity;
    int64_t count;
    Buffer keys[2]; // of the two nodes that are being compared
} NodeTable;

// The number of the node that equals `node` in all but its scope. If there is none, it notes
// `node` under the number `next`, and returns that.
Value node_table_intern(NodeTable *table, const Node *const *nodes, const Node *node, Value next);

NodeTable node_table_copy(const NodeTable *table);

// Forgets all nodes, and keeps the room.
void node_table_clear(NodeTable *table);
void node_table_free(NodeTable *table);
