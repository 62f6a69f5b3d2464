// A compiled program: its steps, where their values lie, and the source of their kernels.
#pragma once

#include "comm/collective.h"
#include "compiler/compile.h"
#include "compiler/lower.h"
#include "jit/op.h"

typedef struct {
    const char *source;
    Tiling tiling;
} KernelVariant;

// Generated code, in each tiling worth measuring. Steps of identical layers share one.
typedef struct {
    KernelVariant variants[MOST_TILINGS];
    int32_t variant_count;
} Kernel;

// How a fused step is launched.
typedef struct {
    int32_t kernel;
    ArgumentArray arguments;
    OwnMatmulSpec as_epilogue; // but for the variant; its `epilogue` is NULL if it cannot be one
} Launch;

struct Program {
    Graph *graph;
    Device *device;
    int64_t *capacities; // by token axis
    Schedule schedule;
    MemoryLayout memory;
    ARRAY(Kernel) kernels;
    Launch *launches; // by step; unused for a coarse one
};

// What a program is bound to for one run.
typedef struct {
    char *const *storages; // by storage: its address on the device
    const int64_t *counts; // by token axis: the padded count
    int32_t *live_counts;  // by token axis, on the device
    bool is_full;          // every live count is at its capacity
    int64_t first_row;     // of the slice that a streamed step is launched for
    int64_t end_row;
} Frame;

// Takes the graph and the schedule. The program needs program_arrange(), and then its kernels.
Program *program_create(Graph *graph, Schedule schedule, Device *device);
void program_generate_kernels(Program *program);

CoarseCall program_coarse_call(const Program *program, int32_t step, const Frame *frame);

// The same for a step that is a CustomOp.
OpCall program_op_call(const Program *program, int32_t step, const Frame *frame);

// The same for a collective step, but for its group, which is that of the node's `ranks`.
Collective program_collective(const Program *program, int32_t step, const Frame *frame);

// Fills all but the launch's `kernel`. `arguments` must have room for the step's.
KernelLaunch program_kernel_launch(const Program *program, int32_t step, int32_t variant,
                                   const Frame *frame, KernelArgument *arguments);

// The module that a step belongs to, and what it computes, such as "matmul" or "sum rsqrt".
const char *program_step_scope(const Program *program, int32_t step);
void program_describe_step(const Program *program, int32_t step, Buffer *text);

// A line per step, for dumps.
void program_print(const Program *program, Buffer *text);
