#include "runtime/launcher.h"

#include "base/integer.h"

static WayKind plainest_way(const Program *program, int32_t step) {
    if (!program->schedule.steps.items[step].is_coarse) {
        return WAY_KERNEL;
    }
    return node_is_custom(schedule_node(&program->schedule, step)) ? WAY_CUSTOM : WAY_LIBRARY;
}

Launcher launcher_create(const Program *program, CodeCache *cache) {
    Launcher launcher = {program, cache, NEW_ARRAY(Way, program->schedule.steps.count)};
    int64_t most_arguments = 0;
    for (int32_t step = 0; step < program->schedule.steps.count; step++) {
        most_arguments = max64(most_arguments, program->launches[step].arguments.count);
        launcher.ways[step] = launcher_way(&launcher, step, plainest_way(program, step), 0);
    }
    launcher.arguments = NEW_ARRAY(KernelArgument, most_arguments);
    return launcher;
}

void launcher_free(Launcher *launcher) {
    free(launcher->ways);
    free(launcher->arguments);
}

static OwnMatmulSpec matmul_spec(const Program *program, int32_t step, WayKind kind) {
    if (kind == WAY_EPILOGUE) {
        return program->launches[step + 1].as_epilogue;
    }
    const Node *node = schedule_node(&program->schedule, step);
    return (OwnMatmulSpec){
        .transpose_a = node->attributes.transpose_a,
        .transpose_b = node->attributes.transpose_b,
        .store_product = true,
        .parts = 1,
    };
}

Way launcher_way(const Launcher *launcher, int32_t step, WayKind kind, int32_t variant) {
    const Program *program = launcher->program;
    Way way = {kind, variant};
    if (kind == WAY_KERNEL) {
        const Kernel *kernel = &program->kernels.items[program->launches[step].kernel];
        way.code = code_cache_request_kernel(launcher->cache, kernel->variants[variant].source);
    } else if (kind == WAY_CUSTOM) {
        OpCall call = program_op_call(program, step, &(Frame){.counts = program->capacities});
        way.code = code_cache_request_op(launcher->cache, &call);
    } else if (kind != WAY_LIBRARY) {
        OwnMatmulSpec spec = matmul_spec(program, step, kind);
        spec.variant = variant;
        way.code = code_cache_request_matmul(launcher->cache, spec);
    }
    return way;
}

void launcher_prepare(const Launcher *launcher, int32_t step, const Frame *frame) {
    if (launcher->ways[step].kind == WAY_LIBRARY &&
        !launcher->program->schedule.steps.items[step].is_collective) {
        Device *device = launcher->cache->device;
        CoarseCall call = program_coarse_call(launcher->program, step, frame);
        device->ops->prepare(device, &call);
    }
}

static bool is_received(const Graph *graph, const Node *node) {
    return graph->token_axes.items[node->shape.token_axis].is_received;
}

// Their count was not known when the steps were prepared. Such a program is never recorded.
static bool takes_received_rows(const Program *program, int32_t step) {
    const Node *node = schedule_node(&program->schedule, step);
    bool takes = is_received(program->graph, node);
    for (int operand = 0; operand < node->operand_count; operand++) {
        takes |= is_received(program->graph, graph_operand(program->graph, node, operand));
    }
    return takes;
}

int32_t launcher_queue(const Launcher *launcher, int32_t step, Way way, const Frame *frame) {
    const Program *program = launcher->program;
    Device *device = launcher->cache->device;
    if (way.kind == WAY_KERNEL) {
        KernelLaunch launch =
            program_kernel_launch(program, step, way.variant, frame, launcher->arguments);
        launch.kernel = launcher->cache->code.items[way.code];
        device->ops->launch(device, &launch);
        return 1;
    }
    if (way.kind == WAY_CUSTOM) {
        OpCall call = program_op_call(program, step, frame);
        op_code_run(code_cache_op(launcher->cache, way.code), &call);
        return 1;
    }
    CoarseCall call = program_coarse_call(program, step, frame);
    if (way.kind == WAY_LIBRARY) {
        if (call.kind == COARSE_MATMUL) {
            call.matmul.algorithm = way.variant;
        }
        if (takes_received_rows(program, step)) {
            device->ops->prepare(device, &call);
        }
        device->ops->run(device, &call);
        return 1;
    }
    const KernelArgument *arguments = NULL;
    if (way.kind == WAY_EPILOGUE) {
        arguments =
            program_kernel_launch(program, step + 1, 0, frame, launcher->arguments).arguments;
    }
    device->own_matmul->run(device, launcher->cache->code.items[way.code], &call.matmul, arguments);
    return way.kind == WAY_EPILOGUE ? 2 : 1;
}
