#include "device/cuda/compiler.h"

#include <ctype.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/memory.h"
#include "device/kernel_cache.h"
#include "device/library.h"

static const char REPORT_OPTION[] = "--ptxas-options=-v";

// clang-format off
#define NVRTC_FUNCTIONS(X) \
    X(nvrtcVersion) X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs) X(nvrtcGetErrorString) \
    X(nvrtcCreateProgram) X(nvrtcCompileProgram) X(nvrtcDestroyProgram) \
    X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)
// clang-format on

typedef struct {
    NVRTC_FUNCTIONS(LIBRARY_FIELD)
} Nvrtc;

// How one kind of source is compiled.
typedef struct {
    const Nvrtc *nvrtc;
    const char *options[8];
    int option_count;
    KernelCache *cubins;
    KernelCache *reports; // the assembler's, on what each function uses
} Mode;

struct CudaCompiler {
    Nvrtc nvrtc;
    int major;
    int minor;
    char architecture[32];
    Mode modes[CUDA_SOURCE_KINDS];
};

static void read_log(const Nvrtc *nvrtc, nvrtcProgram program, Buffer *log) {
    size_t size = 0;
    nvrtc->nvrtcGetProgramLogSize(program, &size);
    char *text = NEW_ARRAY(char, size + 1);
    nvrtc->nvrtcGetProgramLog(program, text);
    buffer_append_string(log, text);
    free(text);
}

static nvrtcResult read_cubin(const Nvrtc *nvrtc, nvrtcProgram program, Buffer *cubin) {
    size_t size = 0;
    nvrtc->nvrtcGetCUBINSize(program, &size);
    char *bytes = NEW_ARRAY(char, size + 1);
    nvrtcResult result = nvrtc->nvrtcGetCUBIN(program, bytes);
    buffer_append(cubin, bytes, (int64_t)size);
    free(bytes);
    return result;
}

static bool run_nvrtc(const Mode *mode, const char *source, Buffer *cubin, Buffer *log,
                      Error *error) {
    const Nvrtc *nvrtc = mode->nvrtc;
    nvrtcProgram program;
    nvrtcResult result = nvrtc->nvrtcCreateProgram(&program, source, "kernel.cu", 0, NULL, NULL);
    if (result == NVRTC_SUCCESS) {
        result = nvrtc->nvrtcCompileProgram(program, mode->option_count, mode->options);
        read_log(nvrtc, program, log);
        if (result == NVRTC_SUCCESS) {
            result = read_cubin(nvrtc, program, cubin);
        }
        nvrtc->nvrtcDestroyProgram(&program);
    }
    return result == NVRTC_SUCCESS ||
           error_set(error, ERROR_RUNTIME, "a CUDA kernel did not compile (%s):\n%s",
                     nvrtc->nvrtcGetErrorString(result), buffer_string(log));
}

static bool compile_cubin(void *mode, const char *source, Buffer *cubin, Error *error) {
    Buffer log = {0};
    bool compiled = run_nvrtc(mode, source, cubin, &log, error);
    buffer_free(&log);
    return compiled;
}

static bool compile_report(void *mode, const char *source, Buffer *report, Error *error) {
    Mode verbose = *(const Mode *)mode;
    verbose.options[verbose.option_count++] = REPORT_OPTION;
    Buffer cubin = {0};
    bool compiled = run_nvrtc(&verbose, source, &cubin, report, error);
    buffer_free(&cubin);
    return compiled;
}

static bool knows_capability(const Nvrtc *nvrtc, int capability) {
    int count = 0;
    nvrtc->nvrtcGetNumSupportedArchs(&count);
    int *capabilities = NEW_ARRAY(int, count + 1);
    nvrtc->nvrtcGetSupportedArchs(capabilities);
    bool known = false;
    for (int i = 0; i < count; i++) {
        known = known || capabilities[i] == capability;
    }
    free(capabilities);
    return known;
}

static bool load_nvrtc(CudaCompiler *compiler, CudaTarget target, Error *error) {
    static const char *const NAMES[] = {NVRTC_FUNCTIONS(LIBRARY_NAME) NULL};
    int newest = target.driver_major == 0 ? CUDA_NEWEST_MAJOR
                                          : (int)min64(target.driver_major, CUDA_NEWEST_MAJOR);
    Library library = {"libnvrtc.so", newest, CUDA_OLDEST_MAJOR, CUDA_TOOLKIT_REMEDY, NAMES};
    if (!library_load(&library, &compiler->nvrtc, error)) {
        return false;
    }
    compiler->nvrtc.nvrtcVersion(&compiler->major, &compiler->minor);
    // NVRTC opens this by its bare name, which fails in a folder off the loader's path.
    char builtins[64];
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", compiler->major,
             compiler->minor);
    library_load_sibling((const void *)compiler->nvrtc.nvrtcVersion, builtins);
    return knows_capability(&compiler->nvrtc, target.capability) ||
           error_set(error, ERROR_RUNTIME,
                     "NVRTC %d.%d cannot compile for sm_%d: install a newer CUDA toolkit",
                     compiler->major, compiler->minor, target.capability);
}

static void open_mode(CudaCompiler *compiler, CudaSourceKind kind, const Reporter *reporter) {
    Mode *mode = &compiler->modes[kind];
    mode->nvrtc = &compiler->nvrtc;
    mode->options[mode->option_count++] = compiler->architecture;
    mode->options[mode->option_count++] = "--std=c++17";
    mode->options[mode->option_count++] = kind == CUDA_GENERATED ? "--fmad=false" : "--fmad=true";
    if (compiler->major * 100 + compiler->minor >= 1204) {
        mode->options[mode->option_count++] = "--minimal"; // declares less, and so is quicker
    }
    // From 12.9 on NVRTC has a cache of its own, which starts the driver and drops the log.
    if (compiler->major * 100 + compiler->minor >= 1209) {
        mode->options[mode->option_count++] = "--no-cache";
    }
    Buffer toolchain = {0};
    buffer_format(&toolchain, "NVRTC %d.%d", compiler->major, compiler->minor);
    for (int i = 0; i < mode->option_count; i++) {
        buffer_format(&toolchain, " %s", mode->options[i]);
    }
    mode->cubins = kernel_cache_open(buffer_string(&toolchain), compile_cubin, mode, reporter);
    buffer_format(&toolchain, " %s", REPORT_OPTION);
    mode->reports = kernel_cache_open(buffer_string(&toolchain), compile_report, mode, reporter);
    buffer_free(&toolchain);
}

CudaCompiler *cuda_compiler_open(CudaTarget target, const Reporter *reporter, Error *error) {
    CudaCompiler *compiler = NEW(CudaCompiler);
    if (!load_nvrtc(compiler, target, error)) {
        free(compiler);
        return NULL;
    }
    snprintf(compiler->architecture, sizeof compiler->architecture, "-arch=sm_%d%s",
             target.capability, target.capability == HOPPER_CAPABILITY ? "a" : "");
    open_mode(compiler, CUDA_GENERATED, reporter);
    open_mode(compiler, CUDA_HANDWRITTEN, reporter);
    return compiler;
}

void cuda_compiler_close(CudaCompiler *compiler) {
    if (compiler != NULL) {
        for (CudaSourceKind kind = 0; kind < CUDA_SOURCE_KINDS; kind++) {
            kernel_cache_close(compiler->modes[kind].cubins);
            kernel_cache_close(compiler->modes[kind].reports);
        }
        free(compiler);
    }
}

bool cuda_compile(CudaCompiler *compiler, CudaSourceKind kind, const char *source, Buffer *cubin,
                  Error *error) {
    return kernel_cache_get(compiler->modes[kind].cubins, source, cubin, error);
}

// The largest number that stands right before `unit` in the log, or -1.
static int64_t largest_figure(const char *log, const char *unit) {
    int64_t largest = -1;
    for (const char *end = strstr(log, unit); end != NULL; end = strstr(end + 1, unit)) {
        const char *start = end;
        while (start > log && isdigit((unsigned char)start[-1])) {
            start--;
        }
        largest = max64(largest, strtoll(start, NULL, 10));
    }
    return largest;
}

bool cuda_measure(CudaCompiler *compiler, CudaSourceKind kind, const char *source, CudaUsage *usage,
                  Error *error) {
    Buffer log = {0};
    bool measured = kernel_cache_get(compiler->modes[kind].reports, source, &log, error);
    usage->registers = largest_figure(buffer_string(&log), " registers");
    usage->spill_bytes = largest_figure(buffer_string(&log), " bytes spill stores");
    usage->stack_bytes = largest_figure(buffer_string(&log), " bytes stack frame");
    if (measured && (usage->registers < 0 || usage->spill_bytes < 0 || usage->stack_bytes < 0)) {
        measured = error_set(error, ERROR_RUNTIME, "the assembler reported on no kernel:\n%s",
                             buffer_string(&log));
    }
    buffer_free(&log);
    return measured;
}
