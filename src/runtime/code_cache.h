// The code that a runtime has loaded, found by its source. Requests are collected and then built
// side by side, since each takes a compiler a good part of a second.
#pragma once

#include "base/map.h"
#include "device/own_matmul.h"
#include "jit/op.h"

typedef struct CodeRequest CodeRequest;

// Starts as {device}.
typedef struct {
    Device *device;
    double start; // how far into the requests it begins, from 0 to 1: ranks then share the work
    Map numbers;  // by a hash of the source
    ARRAY(DeviceKernel *) code;
    ARRAY(CodeRequest) requests;
    Int32Array ops; // the numbers whose code is an OpCode, which the cache owns
} CodeCache;

// Each returns the code's number. Sources must last until the next code_cache_build().
int32_t code_cache_request_kernel(CodeCache *cache, const char *source);
int32_t code_cache_request_matmul(CodeCache *cache, OwnMatmulSpec spec);
int32_t code_cache_request_op(CodeCache *cache, const OpCall *call);

static inline OpCode *code_cache_op(const CodeCache *cache, int32_t number) {
    return (OpCode *)cache->code.items[number];
}

bool code_cache_build(CodeCache *cache, Error *error);
void code_cache_free(CodeCache *cache);
