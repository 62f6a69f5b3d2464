// Where a model's tokens go.
#pragma once

#include "text/tokenizer.h"

typedef struct {
    Int32Array *ids;
    ByteRangeArray *ranges; // may be NULL
} TokenSink;

static inline void token_sink_push(const TokenSink *sink, int32_t id, ByteRange range) {
    array_push(sink->ids, id);
    if (sink->ranges != NULL) {
        array_push(sink->ranges, range);
    }
}
