#include "graph/node_table.h"

#include <string.h>

#include "base/hash.h"
#include "graph/graph.h"

typedef struct NodeSlot {
    uint32_t hash;
    Value value; // 0 in an empty slot
} NodeSlot;

// Everything but the scope, field by field, since padding bytes are not defined.
static void write_key(const Node *node, Buffer *key) {
    const Attributes *attributes = &node->attributes;
    const AttentionOptions *attention = &attributes->attention;
    int32_t small[] = {node->op,
                       node->dtype,
                       node->phase,
                       node->shape.rank,
                       node->shape.token_axis,
                       attributes->axis,
                       attributes->end_axis,
                       attributes->index,
                       attributes->count,
                       attributes->reduction,
                       attributes->ranks,
                       attributes->block,
                       attributes->is_loose,
                       attributes->is_column_major,
                       attributes->transpose_a,
                       attributes->transpose_b,
                       attention->window,
                       attention->page_size,
                       attention->causal};
    int64_t large[] = {attributes->start, attributes->longest, (intptr_t)attributes->custom};
    double real[] = {attributes->constant, attention->scale};
    buffer_truncate(key, 0);
    buffer_append(key, small, sizeof small);
    buffer_append(key, large, sizeof large);
    buffer_append(key, real, sizeof real);
    buffer_append(key, node->shape.dims, node->shape.rank * (int64_t)sizeof(int64_t));
    buffer_append(key, node->operands, node->operand_count * (int64_t)sizeof(Value));
}

// Linear probing; the table is never full.
static int64_t wrapped(const NodeTable *table, int64_t place) {
    return place & (table->capacity - 1);
}

static void grow(NodeTable *table) {
    NodeSlot *old_slots = table->slots;
    int64_t old_capacity = table->capacity;
    table->capacity = old_capacity > 0 ? 2 * old_capacity : 256;
    table->slots = NEW_ARRAY(NodeSlot, table->capacity);
    for (int64_t index = 0; index < old_capacity; index++) {
        if (old_slots[index].value == 0) {
            continue;
        }
        int64_t place = wrapped(table, old_slots[index].hash);
        while (table->slots[place].value != 0) {
            place = wrapped(table, place + 1);
        }
        table->slots[place] = old_slots[index];
    }
    free(old_slots);
}

static bool has_first_key(NodeTable *table, const Node *node) {
    Buffer *keys = table->keys;
    write_key(node, &keys[1]);
    return keys[0].size == keys[1].size &&
           memcmp(keys[0].bytes, keys[1].bytes, (size_t)keys[0].size) == 0;
}

Value node_table_intern(NodeTable *table, const Node *const *nodes, const Node *node, Value next) {
    if (2 * (table->count + 1) > table->capacity) {
        grow(table);
    }
    write_key(node, &table->keys[0]);
    uint32_t hash = (uint32_t)hash_bytes(table->keys[0].bytes, table->keys[0].size, 0);
    int64_t place = wrapped(table, hash);
    for (; table->slots[place].value != 0; place = wrapped(table, place + 1)) {
        NodeSlot slot = table->slots[place];
        if (slot.hash == hash && has_first_key(table, nodes[slot.value])) {
            return slot.value;
        }
    }
    table->slots[place] = (NodeSlot){hash, next};
    table->count++;
    return next;
}

NodeTable node_table_copy(const NodeTable *table) {
    NodeTable copy = {NEW_ARRAY(NodeSlot, table->capacity), table->capacity, table->count};
    for (int64_t index = 0; index < table->capacity; index++) {
        copy.slots[index] = table->slots[index];
    }
    return copy;
}

void node_table_clear(NodeTable *table) {
    if (table->count > 0) {
        memset(table->slots, 0, (size_t)table->capacity * sizeof *table->slots);
    }
    table->count = 0;
}

void node_table_free(NodeTable *table) {
    free(table->slots);
    buffer_free(&table->keys[0]);
    buffer_free(&table->keys[1]);
    *table = (NodeTable){0};
}
