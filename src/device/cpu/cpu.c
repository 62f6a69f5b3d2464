#include "device/cpu/cpu.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/integer.h"
#include "base/memory.h"
#include "device/cpu/coarse_calls.h"
#include "device/cpu/compiler.h"
#include "device/cpu/custom/runner.h"
#include "device/cpu/emit.h"
#include "device/cpu/host.h"
#include "device/cpu/matmul_thin.h"
#include "device/cpu/trace.h"

enum {
    FEWEST_PROGRAMS_IN_A_TASK = 2,
    TASKS_FOR_EACH_THREAD = 8, // so that the others make up for a thread that is held up
    XSMM_BYTES = 10752 << 10,  // its registry of kernels
};

typedef struct {
    Device device;
    CpuEngine engine;
    CpuCompiler *compiler;
    ARRAY(double) marks;
    CpuTrace trace;
    CustomRunner runner;
} Cpu;

static void *cpu_allocate(Device *device, int64_t bytes, Error *error) {
    (void)device;
    return host_allocate(bytes, error);
}

static void cpu_release(Device *device, void *memory, int64_t bytes) {
    (void)device;
    host_release(memory, bytes);
}

static int64_t cpu_available_bytes(Device *device) {
    (void)device;
    return host_available_bytes();
}

static void cpu_copy(Device *device, void *target, const void *source, int64_t bytes) {
    host_copy(device->threads, target, source, bytes);
}

static void cpu_fill_zero(Device *device, void *target, int64_t bytes) {
    cpu_copy(device, target, NULL, bytes);
}

static void *cpu_allocate_zeros(Device *device, int64_t bytes, Error *error) {
    void *memory = host_allocate(bytes, error);
    cpu_fill_zero(device, memory, memory != NULL ? bytes : 0);
    return memory;
}

// All queues run at once, in the order of the calls, so there is nothing to wait for.
static void cpu_send(Device *device, Queue queue, void *target, const void *source, int64_t bytes) {
    (void)queue;
    cpu_copy(device, target, source, bytes);
}

static void cpu_ignore_signal(Device *device, Queue queue, int64_t number) {
    (void)device;
    (void)queue;
    (void)number;
}

static void cpu_prepare_builds(Device *device, const char *const *sources, int64_t count) {
    cpu_compiler_prepare(((Cpu *)device)->compiler, device->threads, sources, count);
}

static DeviceKernel *cpu_build(Device *device, const char *source, Error *error) {
    return (DeviceKernel *)cpu_compiler_build(((Cpu *)device)->compiler, source, error);
}

typedef struct {
    const KernelLaunch *launch;
    int64_t programs_in_a_task;
} Launch;

static void run_programs(void *context, int64_t task, int thread) {
    (void)thread;
    const Launch *split = context;
    const KernelLaunch *launch = split->launch;
    int64_t first = task * split->programs_in_a_task;
    int64_t end = min64(first + split->programs_in_a_task, launch->programs);
    ((CpuKernel)launch->kernel)(launch->arguments, first, end);
}

static void cpu_launch(Device *device, const KernelLaunch *launch) {
    int64_t share = divide_up(launch->programs, device->processors * TASKS_FOR_EACH_THREAD);
    Launch split = {launch, max64(share, FEWEST_PROGRAMS_IN_A_TASK)};
    int64_t tasks = divide_up(launch->programs, split.programs_in_a_task);
    cpu_engine_run(&((Cpu *)device)->engine, tasks, run_programs, &split);
    cpu_trace_note_work(&((Cpu *)device)->trace);
}

static bool launch_custom(Device *device, const CustomLaunch *launch, Error *error) {
    Cpu *cpu = (Cpu *)device;
    bool ok = cpu_custom_run(&cpu->runner, &cpu->engine, launch, error);
    cpu_trace_note_work(&cpu->trace);
    return ok;
}

static int64_t cpu_scratch_bytes(Device *device, const CoarseCall *call) {
    const CpuEngine *engine = &((Cpu *)device)->engine;
    switch (call->kind) {
    case COARSE_MATMUL:
        return cpu_matmul_scratch_bytes(engine, &call->matmul);
    case COARSE_GROUPED_MATMUL:
        return cpu_grouped_matmul_scratch_bytes(engine, &call->grouped);
    case COARSE_BATCHED_MATMUL:
        return cpu_batched_matmul_scratch_bytes(engine, &call->batched);
    case COARSE_TOP:
    case COARSE_SORT:
        return 0;
    case COARSE_ATTENTION:
        return cpu_attention_scratch_bytes(engine, &call->attention);
    case COARSE_ATTENTION_BACKWARD:
        return cpu_attention_backward_scratch_bytes(engine, &call->attention);
    case COARSE_LISTED_ATTENTION:
        return cpu_listed_attention_scratch_bytes(engine, &call->listed_attention);
    case COARSE_LISTED_ATTENTION_BACKWARD:
        return cpu_listed_attention_backward_scratch_bytes(engine, &call->listed_attention);
    case COARSE_LISTED_SCORES:
        return cpu_listed_scores_scratch_bytes(engine, &call->listed_scores);
    case COARSE_LISTED_SCORES_BACKWARD:
        return cpu_listed_scores_backward_scratch_bytes(engine, &call->listed_scores);
    case COARSE_SEARCH:
        return cpu_search_scratch_bytes(engine, &call->search);
    case COARSE_SCATTER:
        return cpu_scatter_scratch_bytes(&call->scatter);
    }
    return 0;
}

// The engine's kernels serve every size.
static void cpu_prepare(Device *device, const CoarseCall *call) {
    (void)device;
    (void)call;
}

static void cpu_run(Device *device, const CoarseCall *call) {
    const CpuEngine *engine = &((Cpu *)device)->engine;
    switch (call->kind) {
    case COARSE_MATMUL:
        cpu_matmul(engine, &call->matmul, call->scratch);
        break;
    case COARSE_GROUPED_MATMUL:
        cpu_grouped_matmul(engine, &call->grouped, call->scratch);
        break;
    case COARSE_BATCHED_MATMUL:
        cpu_batched_matmul(engine, &call->batched, call->scratch);
        break;
    case COARSE_TOP:
        cpu_top(engine, &call->top);
        break;
    case COARSE_SORT:
        cpu_sort(&call->sort);
        break;
    case COARSE_ATTENTION:
        cpu_attention(engine, &call->attention, call->scratch);
        break;
    case COARSE_ATTENTION_BACKWARD:
        cpu_attention_backward(engine, &call->attention, call->scratch);
        break;
    case COARSE_LISTED_ATTENTION:
        cpu_listed_attention(engine, &call->listed_attention, call->scratch);
        break;
    case COARSE_LISTED_ATTENTION_BACKWARD:
        cpu_listed_attention_backward(engine, &call->listed_attention, call->scratch);
        break;
    case COARSE_LISTED_SCORES:
        cpu_listed_scores(engine, &call->listed_scores, call->scratch);
        break;
    case COARSE_LISTED_SCORES_BACKWARD:
        cpu_listed_scores_backward(engine, &call->listed_scores, call->scratch);
        break;
    case COARSE_SEARCH:
        cpu_search(engine, &call->search, call->scratch);
        break;
    case COARSE_SCATTER:
        cpu_scatter(engine, &call->scatter, call->scratch);
        break;
    }
    cpu_trace_note_work(&((Cpu *)device)->trace);
}

static void cpu_mark(Device *device, int64_t slot) {
    Cpu *cpu = (Cpu *)device;
    while (cpu->marks.count <= slot) {
        array_push(&cpu->marks, 0);
    }
    cpu->marks.items[slot] = clock_seconds();
}

static double cpu_seconds_between(Device *device, int64_t first_slot, int64_t last_slot) {
    const double *marks = ((Cpu *)device)->marks.items;
    return marks[last_slot] - marks[first_slot];
}

static void trace_begin(Device *device, int64_t steps) {
    cpu_trace_begin(&((Cpu *)device)->trace, steps);
}

static void trace_step(Device *device, int64_t step) {
    cpu_trace_step(&((Cpu *)device)->trace, step);
}

static void trace_end(Device *device, Interval *intervals) {
    cpu_trace_end(&((Cpu *)device)->trace, intervals);
}

static void cpu_stamp(Device *device, Queue queue, int64_t number) {
    (void)queue;
    cpu_trace_stamp(&((Cpu *)device)->trace, number);
}

static double cpu_seconds_between_stamps(Device *device, int64_t first, int64_t last) {
    const CpuTrace *trace = &((Cpu *)device)->trace;
    return cpu_trace_read_stamp(trace, last) - cpu_trace_read_stamp(trace, first);
}

static bool cpu_wait(Device *device, Error *error) {
    (void)device;
    (void)error;
    return true;
}

static void cpu_close(Device *device) {
    Cpu *cpu = (Cpu *)device;
    cpu_compiler_close(cpu->compiler);
    array_free(&cpu->marks);
    cpu_trace_close(&cpu->trace);
    cpu_custom_close(&cpu->runner);
    free(cpu);
}

static const DeviceOps CPU_OPS = {
    .allocate = cpu_allocate,
    .release = cpu_release,
    .available_bytes = cpu_available_bytes,
    .upload = cpu_copy,
    .download = cpu_copy,
    .copy = cpu_copy,
    .fill_zero = cpu_fill_zero,
    .allocate_host = cpu_allocate_zeros,
    .send = cpu_send,
    .signal = cpu_ignore_signal,
    .await = cpu_ignore_signal,
    .emit = cpu_emit,
    .build = cpu_build,
    .prepare_builds = cpu_prepare_builds,
    .launch = cpu_launch,
    .scratch_bytes = cpu_scratch_bytes,
    .prepare = cpu_prepare,
    .run = cpu_run,
    .mark = cpu_mark,
    .seconds_between = cpu_seconds_between,
    .trace_begin = trace_begin,
    .trace_step = trace_step,
    .trace_end = trace_end,
    .stamp = cpu_stamp,
    .seconds_between_stamps = cpu_seconds_between_stamps,
    .wait = cpu_wait,
    .close = cpu_close,
};

static const CustomOps CUSTOM_OPS = {cpu_custom_emit, cpu_build, launch_custom};

static const double THREAD_FLOPS[] = {
    [ISA_PORTABLE] = 20e9,     [ISA_AVX2] = 75e9, [ISA_AVX512] = 110e9,
    [ISA_AVX512_BF16] = 210e9, [ISA_AMX] = 600e9,
};

Device *cpu_open(const DeviceOptions *options, Error *error) {
    Isa isa = ISA_PORTABLE;
    if (!isa_detect(&isa, error)) {
        return NULL;
    }
    CpuCompiler *compiler = cpu_compiler_open(isa, options->reporter, error);
    if (compiler == NULL) {
        return NULL;
    }
    if (!options->is_guest) {
        host_keep_heap_small();
    }
    Cpu *cpu = NEW(Cpu);
    cpu->engine = cpu_engine_create(isa, options->threads, options->reporter);
    cpu->compiler = compiler;
    cpu->device = (Device){
        .ops = &CPU_OPS,
        .kind = DEVICE_CPU,
        .processors = thread_pool_size(options->threads),
        .lanes = isa_lanes(isa),
        .threads = options->threads,
        .thread_bf16_flops = THREAD_FLOPS[isa],
        .thread_fp32_flops = THREAD_FLOPS[min64(isa, ISA_AVX512)],
        .row_cost = matmul_thin_cost(&cpu->engine),
        .custom = &CUSTOM_OPS,
    };
    Buffer model = {0};
    host_append_processor_name(&model);
    snprintf(cpu->device.name, sizeof cpu->device.name, "%s (%s)", buffer_string(&model),
             isa_name(isa));
    buffer_free(&model);
    return &cpu->device;
}

int64_t cpu_library_bytes(const Device *device) {
    return ((const Cpu *)device)->engine.kernels[false][false] != NULL ? XSMM_BYTES : 0;
}
