#include "jit/paper.h"

#ifdef INGOT_HAVE_CUDA
#include "base/memory.h"
#include "device/cuda/compiler.h"
#include "device/cuda/custom/emit.h"

typedef struct {
    Device device;
    CudaCompiler *compiler;
} Paper;

static bool emit(Device *device, const TileKernel *kernel, CustomOptions options, Buffer *source,
                 CustomNeeds *needs, Error *error) {
    (void)device;
    return cuda_emit_custom(CUSTOM_TARGET_H100, kernel, options, source, needs, error);
}

// The code is not kept, so the device stands for it.
static DeviceKernel *build(Device *device, const char *source, Error *error) {
    Buffer cubin = {0};
    bool ok = cuda_compile(((Paper *)device)->compiler, CUDA_HANDWRITTEN, source, &cubin, error);
    buffer_free(&cubin);
    return ok ? (DeviceKernel *)device : NULL;
}

static bool refuse_launch(Device *device, const CustomLaunch *launch, Error *error) {
    (void)launch;
    return error_set(error, ERROR_INPUT, "nothing can be launched on %s", device->name);
}

static void close_paper(Device *device) {
    cuda_compiler_close(((Paper *)device)->compiler);
    free(device);
}

Device *jit_paper_gpu_open(ThreadPool *threads, const Reporter *reporter, Error *error) {
    static const DeviceOps OPS = {.close = close_paper};
    static const CustomOps CUSTOM_OPS = {emit, build, refuse_launch};
    CudaCompiler *compiler =
        cuda_compiler_open((CudaTarget){CUSTOM_TARGET_H100.capability}, reporter, error);
    if (compiler == NULL) {
        return NULL;
    }
    Paper *paper = NEW(Paper);
    *paper =
        (Paper){{&OPS, DEVICE_CUDA, "an H100 on paper", .threads = threads, .custom = &CUSTOM_OPS},
                compiler};
    return &paper->device;
}
#else
Device *jit_paper_gpu_open(ThreadPool *threads, const Reporter *reporter, Error *error) {
    (void)threads;
    (void)reporter;
    error_record(error, ERROR_INPUT,
                 "this build of ingot is CPU-only. Install the CUDA toolkit (or set CUDA_HOME to "
                 "it) and build again");
    return NULL;
}
#endif
