#include "device/cpu/custom/runner.h"

#include <inttypes.h>

#include "device/cpu/compiler.h"
#include "device/cpu/custom/host_calls.h"
#include "device/cpu/custom/program.h"
#include "device/cpu/host.h"
#include "tile/totals.h"

enum {
    MOST_SCRATCH_MIB = 1024,
    TASKS_FOR_EACH_THREAD = 16, // programs may differ in length, as under a causal mask
    PAGE_BYTES = 4096,          // a thread that reads ahead stops at the end of a page
};

bool cpu_custom_emit(Device *device, const TileKernel *kernel, CustomOptions options,
                     Buffer *source, CustomNeeds *needs, Error *error) {
    (void)options;
    TileKernel rewritten = tile_reduce_totals_early(kernel);
    *needs = (CustomNeeds){1, cpu_custom_write(&rewritten, device->lanes, source)};
    tile_kernel_free(&rewritten);
    int64_t mebibytes = divide_up(needs->scratch_bytes, 1 << 20);
    return mebibytes <= MOST_SCRATCH_MIB ||
           error_set(error, ERROR_MEMORY,
                     "the kernel's blocks take %" PRId64
                     " MiB in each thread, and the limit is %d MiB; use smaller blocks",
                     mebibytes, MOST_SCRATCH_MIB);
}

typedef struct {
    const CustomLaunch *launch;
    HostCalls host;
    char *scratch;
    int64_t thread_bytes;
    int64_t tasks;
} Work;

// Tasks start in order, so a program can wait for an earlier one.
static void run_programs(void *context, int64_t task, int thread) {
    Work *work = context;
    KernelArgument entry[ENTRY_COUNT] = {
        [ENTRY_ARGUMENTS] = {.pointer = (void *)work->launch->arguments},
        [ENTRY_SCRATCH] = {.pointer = work->scratch + thread * work->thread_bytes},
        [ENTRY_HOST] = {.pointer = &work->host},
    };
    Range programs = range_share(work->launch->programs, 1, work->tasks, task);
    ((CpuKernel)work->launch->kernel)(entry, programs.first, programs.first + programs.count);
}

bool cpu_custom_run(CustomRunner *runner, const CpuEngine *engine, const CustomLaunch *launch,
                    Error *error) {
    int64_t thread_bytes = round_up(launch->needs.scratch_bytes, PAGE_BYTES);
    if (runner->bytes < thread_bytes * engine->threads) {
        cpu_custom_close(runner);
        runner->scratch = host_allocate(thread_bytes * engine->threads, error);
        if (runner->scratch == NULL) {
            return error_prefix(error, "cannot hold a kernel's blocks");
        }
        runner->bytes = thread_bytes * engine->threads;
    }
    Work work = {
        .launch = launch,
        .host = {engine, cpu_dot, cpu_atomic},
        .scratch = runner->scratch,
        .thread_bytes = thread_bytes,
        .tasks = min64(launch->programs, engine->threads * TASKS_FOR_EACH_THREAD),
    };
    cpu_engine_run_products(engine, work.tasks, run_programs, &work);
    return true;
}

void cpu_custom_close(CustomRunner *runner) {
    host_release(runner->scratch, runner->bytes);
    *runner = (CustomRunner){0};
}
