// The pre-norm decoder that the families fill in, and the parts that they do it with.
#pragma once

#include "models/family.h"

#define HEAD_MODULE "lm_head"
#define HEAD_WEIGHT HEAD_MODULE ".weight"

// RMSNorm, rotary positions, and the names that most families share.
extern const Skeleton LLAMA_SKELETON;

// See model_body() and model_head().
Value transformer_body(const Family *family, const Config *config, const Network *network,
                       Value tokens);
Value transformer_head(const Family *family, const Config *config, const Network *network,
                       Value body, Value rows);

// See model_further_body() and model_further_head().
Value transformer_further_body(const Family *family, const Config *config, const Network *network,
                               Value body, Value next_tokens);
Value transformer_further_head(const Family *family, const Config *config, const Network *network,
                               Value further, Value rows);

// Each is [tokens, its heads, head size].
typedef struct {
    Value query;
    Value key;
    Value value;
} Heads;

// The three projections of x [tokens, hidden].
Heads transformer_to_heads(const Config *config, const Network *network, Value x, bool bias);

// The output projection: x [tokens, heads × head size] -> [tokens, hidden]
Value transformer_from_heads(const Config *config, const Network *network, const char *name,
                             Value x, bool bias);

// The SwiGLU feed-forward network: x [tokens, hidden] -> the same
Value transformer_gated_mlp(const Config *config, const Network *network, Value x, bool bias);

// The same with a width of its own, and clamped to `limit` unless that is 0.
Value transformer_swiglu(const Network *network, Value x, int64_t intermediate, bool bias,
                         double limit);
