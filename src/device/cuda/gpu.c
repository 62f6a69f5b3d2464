#include "device/cuda/gpu.h"

#include "base/integer.h"

enum {
    SCRATCH_ALIGNMENT = 256,
};

static int read_attribute(const Gpu *gpu, CUdevice_attribute attribute, Error *error) {
    int value = 0;
    GPU_TRY(gpu, error, cuDeviceGetAttribute, &value, attribute, gpu->device);
    return value;
}

// Ranks may share GPUs. A guest names its own, and to name one that is not there is an error.
static int choose_gpu(const DeviceOptions *options, int count) {
    return options->is_guest ? options->local_rank : options->local_rank % (int)max64(count, 1);
}

bool gpu_open(Gpu *gpu, const DeviceOptions *options, Error *error) {
    *gpu = (Gpu){.options = *options, .modules_lock = PTHREAD_MUTEX_INITIALIZER};
    if (!driver_load(&gpu->driver, error)) {
        return false;
    }
    int count = 0;
    if (!GPU_TRY(gpu, error, cuInit, 0) || !GPU_TRY(gpu, error, cuDeviceGetCount, &count) ||
        !GPU_TRY(gpu, error, cuDeviceGet, &gpu->device, choose_gpu(options, count))) {
        return error_prefix(error, "no usable GPU (see nvidia-smi and CUDA_VISIBLE_DEVICES)");
    }
    gpu->capability =
        10 * read_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, error) +
        read_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, error);
    gpu->processors = read_attribute(gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, error);
    gpu->shared_limit =
        read_attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, error);
    if (gpu->capability < GPU_OLDEST_CAPABILITY) {
        return error_set(error, ERROR_RUNTIME,
                         "the GPU has compute capability %d.%d, and bf16 needs 8.0 (Ampere) or "
                         "later: choose another with CUDA_VISIBLE_DEVICES, or use device=cpu",
                         gpu->capability / 10, gpu->capability % 10);
    }
    return !error_failed(error);
}

bool gpu_start(Gpu *gpu, Error *error) {
    return GPU_TRY(gpu, error, cuDevicePrimaryCtxRetain, &gpu->context, gpu->device) &&
           GPU_TRY(gpu, error, cuCtxSetCurrent, gpu->context) &&
           GPU_TRY(gpu, error, cuStreamCreate, &gpu->stream, CU_STREAM_NON_BLOCKING);
}

void gpu_close(Gpu *gpu) {
    for (int64_t i = 0; i < gpu->modules.count; i++) {
        gpu->driver.cuModuleUnload(gpu->modules.items[i]);
    }
    if (gpu->stream != NULL) {
        gpu->driver.cuStreamDestroy(gpu->stream);
    }
    if (gpu->context != NULL) {
        gpu->driver.cuDevicePrimaryCtxRelease(gpu->device);
    }
    cuda_compiler_close(gpu->compiler);
    array_free(&gpu->modules);
    map_free(&gpu->handwritten);
    map_free(&gpu->told);
    pthread_mutex_destroy(&gpu->modules_lock);
}

void gpu_enter(const Gpu *gpu) {
    gpu->driver.cuCtxSetCurrent(gpu->context);
}

static CUmodule load_source(Gpu *gpu, CudaSourceKind kind, const char *source, Error *error) {
    Buffer cubin = {0};
    CUmodule module = NULL;
    if (cuda_compile(gpu->compiler, kind, source, &cubin, error) &&
        GPU_TRY(gpu, error, cuModuleLoadData, &module, cubin.bytes)) {
        pthread_mutex_lock(&gpu->modules_lock);
        array_push(&gpu->modules, module);
        pthread_mutex_unlock(&gpu->modules_lock);
    }
    buffer_free(&cubin);
    return module;
}

CUfunction gpu_build_kernel(Gpu *gpu, CudaSourceKind kind, const char *source, Error *error) {
    CUmodule module = load_source(gpu, kind, source, error);
    CUfunction function = NULL;
    GPU_TRY(gpu, error, cuModuleGetFunction, &function, module, "tile_kernel");
    return function;
}

CUmodule gpu_module(Gpu *gpu, CudaModule module) {
    int64_t index = map_get(&gpu->handwritten, &module, sizeof module, -1);
    if (index >= 0) {
        return gpu->modules.items[index];
    }
    if (error_failed(&gpu->failure)) {
        return NULL;
    }
    Buffer source = {0};
    cuda_module_source(&module, &source);
    CUmodule loaded = load_source(gpu, CUDA_HANDWRITTEN, buffer_string(&source), &gpu->failure);
    buffer_free(&source);
    if (loaded != NULL) {
        map_put(&gpu->handwritten, &module, sizeof module, gpu->modules.count - 1);
    }
    return loaded;
}

void gpu_launch_function(Gpu *gpu, CUfunction function, GpuGrid grid, void **parameters) {
    if (grid.blocks > INT32_MAX) {
        error_record(&gpu->failure, ERROR_RUNTIME,
                     "a kernel's %ld blocks are more than a grid holds", grid.blocks);
    }
    if (grid.shared_bytes > 0) {
        GPU_CALL(gpu, cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                 (int)grid.shared_bytes);
    }
    CUlaunchAttribute early_start = {
        .id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
        .value.programmaticStreamSerializationAllowed = 1,
    };
    CUlaunchConfig shape = {
        .gridDimX = (unsigned)grid.blocks,
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = grid.threads,
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = (unsigned)grid.shared_bytes,
        .hStream = grid.stream != NULL ? grid.stream : gpu->stream,
        .attrs = &early_start,
        .numAttrs = grid.starts_early && gpu->capability >= HOPPER_CAPABILITY,
    };
    if (grid.blocks > 0) {
        GPU_CALL(gpu, cuLaunchKernelEx, &shape, function, parameters, NULL);
    }
}

void gpu_launch(Gpu *gpu, CUmodule module, const char *name, GpuGrid grid, void *argument) {
    CUfunction function = NULL;
    if (GPU_CALL(gpu, cuModuleGetFunction, &function, module, name)) {
        gpu_launch_function(gpu, function, grid, &argument);
    }
}

CUevent gpu_event(Gpu *gpu, EventArray *events, int64_t number, unsigned flags) {
    while (events->count <= number) {
        CUevent event = NULL;
        if (!GPU_CALL(gpu, cuEventCreate, &event, flags)) {
            return NULL;
        }
        array_push(events, event);
    }
    return events->items[number];
}

void gpu_free_events(Gpu *gpu, EventArray *events) {
    for (int64_t index = 0; index < events->count; index++) {
        gpu->driver.cuEventDestroy(events->items[index]);
    }
    array_free(events);
}

void gpu_tell_once(Gpu *gpu, const char *format, ...) {
    Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(&text, format, arguments);
    va_end(arguments);
    if (map_get_string(&gpu->told, buffer_string(&text), 0) == 0) {
        map_put_string(&gpu->told, buffer_string(&text), 1);
        report_message(gpu->options.reporter, "%s", buffer_string(&text));
    }
    buffer_free(&text);
}

void *scratch_take(ScratchCursor *cursor, int64_t bytes) {
    void *part = cursor->base == NULL ? NULL : (char *)cursor->base + cursor->used;
    cursor->used += round_up(bytes, SCRATCH_ALIGNMENT);
    return part;
}
