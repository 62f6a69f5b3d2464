// One GPU's context and stream, its first failure, and the code that is loaded on it. This is what
// the parts of the back end share. After a failure, the calls here do nothing.
#pragma once

#include <pthread.h>

#include "base/array.h"
#include "base/map.h"
#include "device/cuda/compiler.h"
#include "device/cuda/driver.h"
#include "device/cuda/modules.h"
#include "device/device.h"

enum {
    GPU_OLDEST_CAPABILITY = 80
};

typedef struct Gpu {
    Driver driver;
    CUdevice device;
    CUcontext context;
    CUstream stream;
    int capability; // 90 for Hopper
    int processors;
    int shared_limit; // bytes in a block
    DeviceOptions options;
    CudaCompiler *compiler;
    Error failure;

    pthread_mutex_t modules_lock;
    ARRAY(CUmodule) modules;
    Map handwritten; // CudaModule to its place in `modules`
    Map told;        // what the reporter has heard
} Gpu;

// Calls a function of the driver unless the error is set already, and is whether it succeeded.
// GPU_CALL's error is the GPU's failure.
#define GPU_CALL(gpu, function, ...) GPU_TRY(gpu, &(gpu)->failure, function, __VA_ARGS__)
#define GPU_TRY(gpu, error, function, ...)                                                         \
    gpu_succeeded(                                                                                 \
        !error_failed(error) &&                                                                    \
        driver_check(&(gpu)->driver, (gpu)->driver.function(__VA_ARGS__), #function, error))

// Lets a caller ignore the macros' value without a warning.
static inline bool gpu_succeeded(bool succeeded) {
    return succeeded;
}

// Finds the GPU, and leaves its context to `gpu_start`. Call `gpu_close` even after a failure.
bool gpu_open(Gpu *gpu, const DeviceOptions *options, Error *error);
bool gpu_start(Gpu *gpu, Error *error);
void gpu_close(Gpu *gpu);

// Makes the context the calling thread's.
void gpu_enter(const Gpu *gpu);

// Compiles and loads a source, and returns its `tile_kernel`, or NULL. May be called from several
// threads at once.
CUfunction gpu_build_kernel(Gpu *gpu, CudaSourceKind kind, const char *source, Error *error);

// Loads a module at its first use. No other thread may be building meanwhile.
CUmodule gpu_module(Gpu *gpu, CudaModule module);

typedef struct {
    int64_t blocks; // may be 0
    int32_t threads;
    int64_t shared_bytes;
    bool starts_early; // the kernel itself waits for the one before it, where the GPU can
    CUstream stream;   // NULL for the GPU's own
} GpuGrid;

// Queues a kernel that takes one struct.
void gpu_launch(Gpu *gpu, CUmodule module, const char *name, GpuGrid grid, void *argument);
void gpu_launch_function(Gpu *gpu, CUfunction function, GpuGrid grid, void **parameters);

typedef ARRAY(CUevent) EventArray;

// The event of that number, made with those before it if need be. NULL after a failure.
CUevent gpu_event(Gpu *gpu, EventArray *events, int64_t number, unsigned flags);
void gpu_free_events(Gpu *gpu, EventArray *events);

// Tells the reporter, unless it has heard the same before.
PRINTF_LIKE(2) void gpu_tell_once(Gpu *gpu, const char *format, ...);

// Hands out the parts of a call's scratch. With no base, it adds up their sizes.
typedef struct {
    void *base;
    int64_t used;
} ScratchCursor;

void *scratch_take(ScratchCursor *cursor, int64_t bytes);
