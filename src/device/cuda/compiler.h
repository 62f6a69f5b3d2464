// Compiles CUDA source to machine code with NVRTC. It needs no GPU and no driver, and may be used
// from several threads at once. Sources include no headers.
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/reporter.h"

#define CUDA_TOOLKIT_REMEDY                                                                        \
    "install the CUDA toolkit and set CUDA_HOME, or activate a Python environment that has "       \
    "PyTorch for CUDA"

enum {
    HOPPER_CAPABILITY = 90
};

typedef struct CudaCompiler CudaCompiler;

typedef enum {
    CUDA_GENERATED,   // multiplications and additions are fused only where the source says so
    CUDA_HANDWRITTEN, // the compiler may fuse them
    CUDA_SOURCE_KINDS,
} CudaSourceKind;

typedef struct {
    int capability;   // 90 for Hopper, which is compiled as sm_90a
    int driver_major; // no NVRTC of a later CUDA is taken; 0 if the code will not be run
} CudaTarget;

// Fails if NVRTC is missing, or too old for the target. `reporter` is borrowed.
CudaCompiler *cuda_compiler_open(CudaTarget target, const Reporter *reporter, Error *error);
void cuda_compiler_close(CudaCompiler *compiler);

// Replaces the contents of `cubin`, from the disk cache if the source is there.
bool cuda_compile(CudaCompiler *compiler, CudaSourceKind kind, const char *source, Buffer *cubin,
                  Error *error);

// The most that any one function of a source uses.
typedef struct {
    int64_t registers;
    int64_t spill_bytes; // stored
    int64_t stack_bytes; // spills, and arrays that did not stay in registers
} CudaUsage;

// Reads the assembler's report, which the disk cache keeps too.
bool cuda_measure(CudaCompiler *compiler, CudaSourceKind kind, const char *source, CudaUsage *usage,
                  Error *error);
