// Compiled kernels on disk, under cache_folder()/kernels.
//
// Threads may share a KernelCache, and processes its folder: an entry appears whole or not at all,
// and one that fails its checksum is compiled again. Of those that want a kernel at the same time,
// one compiles it. Where the folder cannot be written, the reporter is told once and every kernel
// is compiled.
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/reporter.h"

typedef struct KernelCache KernelCache;

// Appends the machine code for `source` to `code`. May be called from several threads at once.
typedef bool (*KernelCompile)(void *context, const char *source, Buffer *code, Error *error);

// `toolchain` spells out all that decides the code besides the source: the compiler and its
// version, the flags and the target. `context` and `reporter` are borrowed. Never NULL.
KernelCache *kernel_cache_open(const char *toolchain, KernelCompile compile, void *context,
                               const Reporter *reporter);
void kernel_cache_close(KernelCache *cache);

// Replaces the contents of `code` with the code for `source`. Fails only if `compile` does.
bool kernel_cache_get(KernelCache *cache, const char *source, Buffer *code, Error *error);

// Whether there is an entry, which may yet be damaged.
bool kernel_cache_has(const KernelCache *cache, const char *source);

// Appends one source whose code serves for all of `sources`.
typedef void KernelJoin(const char *const *sources, int64_t count, Buffer *joined);

// Compiles together those sources that have no entry, and that nobody else is compiling. It leaves
// any failure for kernel_cache_get() to meet and report.
void kernel_cache_fill(KernelCache *cache, const char *const *sources, int64_t count,
                       KernelJoin *join);
