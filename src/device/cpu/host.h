// What the operating system knows and gives: memory for tensors, and the processor's name.
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/threads.h"

// At least 256-byte aligned. Large blocks ask for huge pages, and take memory only once written.
void *host_allocate(int64_t bytes, Error *error);
void host_release(void *memory, int64_t bytes); // NULL is ignored

// On all threads, as one copies at a fraction of the memory's speed. A NULL source gives zeros.
void host_copy(ThreadPool *threads, void *target, const void *source, int64_t bytes);

// What this process can still take without swapping or passing a limit of its control groups.
int64_t host_available_bytes(void);

// What this process holds now.
int64_t host_resident_bytes(void);

// The most that it has held.
int64_t host_peak_resident_bytes(void);

// From now on, malloc gives a large block back to the system when it is freed.
void host_keep_heap_small(void);

// Gives back the pages of the small ones that have been freed so far.
void host_trim_heap(void);

void host_append_processor_name(Buffer *name);
