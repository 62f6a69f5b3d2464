// The encoder of T5 (arXiv 1910.10683), with the weights' names of transformers' T5EncoderModel.
#pragma once

#include "formats/json.h"
#include "nn/network.h"

typedef struct {
    int64_t vocabulary;
    int64_t hidden;
    int64_t intermediate;
    int64_t layers;
    int64_t heads;
    int64_t head_size;
    int64_t buckets;  // of the distances from a query to a key, half for each direction
    int64_t farthest; // all distances from this on share a bucket
    double norm_epsilon;
    bool is_gated; // its feed-forward layers have a gated GELU, and not a ReLU
} T5;

// Errors name the key; the caller adds the file.
T5 t5_read(const json_object *json, Error *error);

// The last hidden state. There is no mask: padding is read like any token, as in FLUX. The batch
// is static, and the network needs no positions and no spans.
// ids [texts, tokens] i32 -> [texts, tokens, hidden]
Value t5_encode(const T5 *config, const Network *network, Value ids);
