// Shows what a call does, without touching its tensors. It runs on copies of them, in which floats
// are random, with bounds checked and every access noted.
#pragma once

#include "base/buffer.h"
#include "jit/timer.h"

// It must not move.
typedef struct {
    JitTimer timer; // is open
    char *memory;   // the copies, a TritonFault, and then the shadow of both
    int64_t bytes;  // without the shadow
    JitTensor *tensors;
    int32_t tensor_count;
    JitPointer *pointers;
    ARRAY(JitVariant *) variants; // those that it has made
} Prober;

// Close it even after a failure.
bool prober_open(Prober *prober, JitKernel *kernel, const JitCall *call, Error *error);
bool prober_close(Prober *prober, Error *error);

// The call on the copies, with no checks.
JitCall prober_redirect(const Prober *prober, JitCall call);

// The variant that prober_run() needs for a redirected call. It may be unbuilt.
JitVariant *prober_lower(Prober *prober, const JitCall *call, Error *error);

typedef struct {
    int64_t bytes; // that were read or written
    uint64_t hash; // of where they lie
} Footprint;

// `footprint` may be NULL. A fault goes to `fault`, and is no failure.
bool prober_run(Prober *prober, const JitVariant *variant, const JitCall *call,
                Footprint *footprint, Error *fault, Error *error);

// Appends what the last run left in the tensors that the variant may write.
void prober_keep(const Prober *prober, const JitVariant *variant, Buffer *results);

// The name of a tensor in which the last run left other values than were kept for `variant`, by
// more than another order of sums would explain; or NULL.
const char *prober_compare(const Prober *prober, const JitVariant *variant, const Buffer *results);
