#include "compiler/compile.h"

#include <inttypes.h>

#include "base/file.h"
#include "compiler/overlap.h"
#include "compiler/passes.h"
#include "compiler/program.h"
#include "graph/print.h"

typedef struct {
    Graph *graph;
    const CompileOptions *options;
    Error *error;
    int passes_done;
} Compilation;

static bool dump(const Compilation *compilation, const char *name, const char *text) {
    const char *folder = compilation->options->dump_folder;
    const char *path = arena_format(&compilation->graph->arena, "%s/%s", folder, name);
    return folder_create(folder, compilation->error) &&
           file_write(path, text, (int64_t)strlen(text), compilation->error);
}

// Verifies the graph that a pass left, and dumps it if asked.
static bool check(Compilation *compilation, const char *pass) {
    Graph *graph = compilation->graph;
    if (!graph_verify(graph, compilation->error)) {
        return compilation->error->kind != ERROR_INPUT &&
               error_prefix(compilation->error, "compiling (%s)", pass);
    }
    if (compilation->options->dump_folder == NULL) {
        return true;
    }
    Buffer text = {0};
    graph_print(graph, &text);
    const char *name = arena_format(&graph->arena, "%d-%s.txt", compilation->passes_done++, pass);
    bool ok = dump(compilation, name, buffer_string(&text));
    buffer_free(&text);
    return ok;
}

static bool dump_program(const Compilation *compilation, const Program *program) {
    Buffer text = {0};
    program_print(program, &text);
    bool ok = dump(compilation, "steps.txt", buffer_string(&text));
    buffer_free(&text);
    const char *suffix = compilation->options->device->kind == DEVICE_CUDA ? "cu" : "c";
    for (int64_t kernel = 0; ok && kernel < program->kernels.count; kernel++) {
        const char *name =
            arena_format(&compilation->graph->arena, "kernel-%" PRId64 ".%s", kernel, suffix);
        ok = dump(compilation, name, program->kernels.items[kernel].variants[0].source);
    }
    return ok;
}

static void pass_differentiate(Graph *graph, const CompileOptions *options) {
    if (options->handle_gradients != NULL) {
        GradientArray gradients = graph_differentiate(graph);
        graph->phase = PHASE_UPDATE;
        options->handle_gradients(graph, &gradients, options->context);
        array_free(&gradients);
    }
    graph->objective = 0;
}

static const struct {
    const char *name;
    Pass *run;
    MeshAxes needs; // if set, it runs only where those are several ranks
    bool needs_scaling;
} PASSES[] = {
    {"split_context", pass_split_context, MESH_CONTEXT},
    {"split_tensors", pass_split_tensors, MESH_TENSOR},
    {"split_experts", pass_split_experts, MESH_EXPERT},
    {"merge_matmuls", pass_merge_matmuls},
    {"shard_weights", pass_shard_weights, MESH_SHARD},
    {"cut_stage", pass_cut_stage, MESH_STAGE},
    {"differentiate", pass_differentiate},
    {"simplify", pass_simplify},
    {"low_precision", pass_low_precision, .needs_scaling = true},
    {"order_chunks", pass_order_chunks},
    {"split_reductions", pass_split_reductions},
    {"insert_copies", pass_insert_copies},
};

static bool is_needed(const CompileOptions *options, int pass) {
    if (PASSES[pass].needs_scaling) {
        return options->low_precision.scaling != SCALING_NONE;
    }
    return PASSES[pass].needs == 0 || mesh_size(&options->mesh, PASSES[pass].needs) > 1;
}

static Schedule make_schedule(const Graph *graph, const CompileOptions *options) {
    Schedule schedule = schedule_fuse(graph, options->fuse);
    schedule_hoist_updates(&schedule);
    if (schedule.has_halves) {
        schedule_separate_halves(&schedule);
    }
    if (mesh_size(&graph->mesh, MESH_ALL) > 1) {
        schedule_bucket_gradients(&schedule);
    }
    if (options->fuse && options->device->own_matmul != NULL) {
        schedule_find_epilogues(&schedule, options->device->own_matmul);
    }
    return schedule;
}

static int count_passes_before_cut(void) {
    int count = 0;
    while (PASSES[count].run != pass_cut_stage) {
        count++;
    }
    return count;
}

static bool run_passes(Compilation *compilation, int first, int end) {
    bool ok = true;
    for (int pass = first; ok && pass < end; pass++) {
        if (is_needed(compilation->options, pass)) {
            PASSES[pass].run(compilation->graph, compilation->options);
            ok = check(compilation, PASSES[pass].name);
        }
    }
    return ok;
}

// Takes `graph`, which is the uncut one or a fork of it.
static Program *outline_stage(const Compilation *uncut, Graph *graph, int32_t stage) {
    CompileOptions options = *uncut->options;
    options.mesh = mesh_at(&options.mesh, MESH_STAGE, stage);
    graph->mesh = options.mesh;
    Compilation compilation = {graph, &options, uncut->error, uncut->passes_done};
    if (!run_passes(&compilation, count_passes_before_cut(), COUNT_OF(PASSES))) {
        graph_destroy(graph);
        return NULL;
    }
    Program *program = program_create(graph, make_schedule(graph, &options), options.device);
    program_arrange(program, options.savings);
    return program;
}

bool compile_stage_outlines(Graph *graph, const CompileOptions *options, const int32_t *stages,
                            int32_t count, Program **programs, Error *error) {
    Compilation compilation = {graph, options, error};
    graph->mesh = options->mesh;
    bool ok =
        check(&compilation, "model") && run_passes(&compilation, 0, count_passes_before_cut());
    int32_t last = count - 1;
    for (int32_t index = 0; index < last; index++) {
        programs[index] = ok ? outline_stage(&compilation, graph_fork(graph), stages[index]) : NULL;
        ok = programs[index] != NULL;
    }
    if (!ok) {
        graph_destroy(graph);
    }
    programs[last] = ok ? outline_stage(&compilation, graph, stages[last]) : NULL;
    ok = programs[last] != NULL;
    for (int32_t index = 0; !ok && index < count; index++) {
        program_destroy(programs[index]);
        programs[index] = NULL;
    }
    return ok;
}

Program *compile_outline(Graph *graph, const CompileOptions *options, Error *error) {
    int32_t stage = mesh_place(&options->mesh, MESH_STAGE);
    Program *program = NULL;
    compile_stage_outlines(graph, options, &stage, 1, &program, error);
    return program;
}

Program *compile(Graph *graph, const CompileOptions *options, Error *error) {
    Program *program = compile_outline(graph, options, error);
    if (program == NULL) {
        return NULL;
    }
    program_pack(program);
    program_generate_kernels(program);
    if (options->dump_folder != NULL &&
        !dump_program(&(Compilation){graph, options, error}, program)) {
        program_destroy(program);
        return NULL;
    }
    return program;
}
