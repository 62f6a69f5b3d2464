// Turns C source into a function of this process, with the system's compiler ($CC, or cc) and the
// kernel cache.
#pragma once

#include "device/cpu/isa.h"
#include "device/device.h"

typedef struct CpuCompiler CpuCompiler;
typedef void (*CpuKernel)(const KernelArgument *arguments, long first_program, long end_program);

// Fails if the compiler cannot be run.
CpuCompiler *cpu_compiler_open(Isa isa, const Reporter *reporter, Error *error);

// Unloads every kernel.
void cpu_compiler_close(CpuCompiler *compiler);

// The source's `tile_kernel`. May be called from several threads at once.
CpuKernel cpu_compiler_build(CpuCompiler *compiler, const char *source, Error *error);

// Puts into the cache the kernels that it lacks, several to a run of the compiler, which takes half
// the time of a run for each.
void cpu_compiler_prepare(CpuCompiler *compiler, ThreadPool *threads, const char *const *sources,
                          int64_t count);
