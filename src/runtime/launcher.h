// Queues a program's steps on its device, each in the way that was chosen for it.
#pragma once

#include "compiler/program.h"
#include "runtime/code_cache.h"

typedef enum {
    WAY_KERNEL,     // a generated kernel, in tiling `variant`
    WAY_LIBRARY,    // the device's coarse call; for a matmul, its algorithm `variant`
    WAY_OWN_MATMUL, // our own matmul's `variant`
    WAY_EPILOGUE,   // the same, which also does the next step's work
    WAY_CUSTOM,     // a user's kernel
} WayKind;

typedef struct {
    WayKind kind;
    int32_t variant;
    int32_t code; // its number in the code cache
} Way;

typedef struct {
    const Program *program;
    CodeCache *cache;
    Way *ways;                 // by step
    KernelArgument *arguments; // room for any step's
} Launcher;

// Every step starts in its plainest way, with the code for it requested.
Launcher launcher_create(const Program *program, CodeCache *cache);
void launcher_free(Launcher *launcher);

// Requests the code that the way needs, which must be built before it is queued.
Way launcher_way(const Launcher *launcher, int32_t step, WayKind kind, int32_t variant);

// Does the set-up that a recording cannot hold.
void launcher_prepare(const Launcher *launcher, int32_t step, const Frame *frame);

// Returns how many steps that did: 1, or 2 with an epilogue.
int32_t launcher_queue(const Launcher *launcher, int32_t step, Way way, const Frame *frame);
