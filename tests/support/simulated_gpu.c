#include "support/simulated_gpu.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "device/cuda/compiler.h"
#include "device/cuda/custom/emit.h"

extern const char embedded_cuda_custom_prelude[];

typedef void RunPrograms(const KernelArgument *arguments, int64_t programs, int32_t threads,
                         int64_t shared_bytes);

static int capability(void) {
    const char *chosen = getenv("INGOT_SIMULATED_CAPABILITY");
    return chosen != NULL ? (int)strtol(chosen, NULL, 10) : CUSTOM_TARGET_H100.capability;
}

static bool emit(Device *device, const TileKernel *kernel, CustomOptions options, Buffer *source,
                 CustomNeeds *needs, Error *error) {
    (void)device;
    CustomTarget target = CUSTOM_TARGET_H100;
    target.capability = capability();
    return cuda_emit_custom(target, kernel, options, source, needs, error);
}

static bool compile(const char *source, const char *path) {
    Buffer command = {0};
    buffer_format(&command, "c++ -x c++ -std=c++17 -w -pipe -fPIC -shared -I%s -o %s -",
                  SIMULATOR_FOLDER, path);
    FILE *compiler = popen(buffer_string(&command), "w");
    buffer_free(&command);
    if (compiler == NULL) {
        return false;
    }
    // What stands before the prelude is the hardware's.
    fprintf(compiler, "#include \"machine.cuh\"\n%s\nDEFINE_RUN_PROGRAMS\n",
            strstr(source, embedded_cuda_custom_prelude));
    return pclose(compiler) == 0;
}

// The real compiler must take it too, where there is one.
static bool suits_nvrtc(const char *source, Error *error) {
#ifdef INGOT_HAVE_CUDA
    CudaCompiler *compiler = cuda_compiler_open((CudaTarget){capability()}, NULL, &(Error){0});
    Buffer cubin = {0};
    if (compiler != NULL) {
        cuda_compile(compiler, CUDA_HANDWRITTEN, source, &cubin, error);
    }
    buffer_free(&cubin);
    cuda_compiler_close(compiler);
#endif
    (void)source;
    return !error_failed(error);
}

static DeviceKernel *build(Device *device, const char *source, Error *error) {
    (void)device;
    if (!suits_nvrtc(source, error)) {
        return NULL;
    }
    char path[] = "/tmp/ingot-simulated-XXXXXX";
    close(mkstemp(path));
    void *library = compile(source, path) ? dlopen(path, RTLD_NOW) : NULL;
    unlink(path);
    if (library == NULL) {
        error_record(error, ERROR_RUNTIME, "the simulator could not build a kernel");
        return NULL;
    }
    return dlsym(library, "run_programs");
}

static bool launch(Device *device, const CustomLaunch *request, Error *error) {
    (void)device;
    (void)error;
    ((RunPrograms *)request->kernel)(request->arguments, request->programs, request->needs.threads,
                                     request->needs.scratch_bytes);
    return true;
}

const CustomOps SIMULATED_GPU = {emit, build, launch};
