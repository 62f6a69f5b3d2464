#include "device/cuda/custom_ops.h"

#include "device/cuda/cuda.h"
#include "device/cuda/custom/emit.h"
#include "device/cuda/gpu.h"

enum {
    MOST_ARGUMENTS = 512 // a kernel's parameters have 4 KiB
};

static bool emit(Device *device, const TileKernel *kernel, CustomOptions options, Buffer *source,
                 CustomNeeds *needs, Error *error) {
    const Gpu *gpu = cuda_gpu(device);
    if (kernel->parameters.count > MOST_ARGUMENTS) {
        return error_set(error, ERROR_INPUT,
                         "a kernel on a GPU takes at most %d numbers and addresses",
                         MOST_ARGUMENTS);
    }
    CustomTarget target = {gpu->capability, gpu->shared_limit};
    return cuda_emit_custom(target, kernel, options, source, needs, error);
}

static DeviceKernel *build(Device *device, const char *source, Error *error) {
    return (DeviceKernel *)gpu_build_kernel(cuda_gpu(device), CUDA_HANDWRITTEN, source, error);
}

static bool launch(Device *device, const CustomLaunch *request, Error *error) {
    Gpu *gpu = cuda_gpu(device);
    void *parameters[MOST_ARGUMENTS];
    for (int32_t index = 0; index < request->argument_count; index++) {
        parameters[index] = (void *)&request->arguments[index];
    }
    GpuGrid grid = {request->programs, request->needs.threads, request->needs.scratch_bytes};
    if (request->has_stream) {
        grid.stream = request->stream != NULL ? request->stream : CU_STREAM_LEGACY;
    }
    gpu_launch_function(gpu, (CUfunction)request->kernel, grid, parameters);
    cuda_note_work(device);
    return !error_failed(&gpu->failure) ||
           error_set(error, gpu->failure.kind, "%s", gpu->failure.message);
}

const CustomOps CUDA_CUSTOM_OPS = {emit, build, launch};
