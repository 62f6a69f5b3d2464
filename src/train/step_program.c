#include "train/step_program.h"

#include <inttypes.h>

#include "base/integer.h"
#include "nn/accumulate.h"
#include "nn/auxiliary.h"
#include "train/objective_head.h"
#include "train/precision.h"
#include "train/update_rule.h"

#define LOSS_SCALE "loss_scale"
#define TOKEN_SCALE "token_scale"

static void update(Graph *graph, GradientArray *gradients, const Recipe *recipe) {
    GradientArray loads = nn_take_loads(graph, gradients);
    Value norm = update_rule_append(graph, gradients, recipe);
    nn_move_biases(graph, &loads, norm, recipe->balance_bias_rate);
    graph_output(graph, STEP_GRADIENT_NORM, norm);
    array_free(&loads);
}

static void update_now(Graph *graph, GradientArray *gradients, void *recipe) {
    nn_sum_over_copies(graph, gradients);
    update(graph, gradients, recipe);
}

static void accumulate(Graph *graph, GradientArray *gradients, void *recipe) {
    (void)recipe;
    nn_accumulate(graph, gradients);
}

static void synchronize(Graph *graph, GradientArray *gradients, void *recipe) {
    (void)recipe;
    nn_synchronize_accumulated(graph, gradients);
}

static void update_from_sums(Graph *graph, GradientArray *gradients, void *recipe) {
    nn_take_accumulated(graph, gradients);
    update(graph, gradients, recipe);
}

static const struct {
    const char *name;
    GradientHandler *handle_gradients;
} KINDS[] = {
    [STEP_WHOLE] = {"step", update_now},
    [STEP_ACCUMULATE] = {"accumulate", accumulate},
    [STEP_SYNCHRONIZE] = {"synchronize", synchronize},
    [STEP_UPDATE] = {"update", update_from_sums},
    [STEP_EVALUATE] = {"evaluate", NULL},
    [STEP_QUANTIZE] = {"quantize", accumulate},
};

static Value scaled_total(Graph *graph, Objective objective, Value loss_scale) {
    Value total = graph_multiply(graph, objective.per_term, loss_scale);
    if (objective.per_token != 0) {
        Value token_scale = graph_input(graph, TOKEN_SCALE, DTYPE_F32, SCALAR_SHAPE);
        total = graph_add(graph, total, graph_multiply(graph, objective.per_token, token_scale));
    }
    return objective.unscaled != 0 ? graph_add(graph, total, objective.unscaled) : total;
}

// A program that reads no batch needs the model only for its parameters: with no output, all the
// rest is dropped.
static Graph *build_graph(const Job *job, StepKind kind, BatchSize unit, StepSettings settings) {
    Graph *graph = graph_create();
    BatchSize capacity = batch_size_times(unit, settings.micro_batch_size);
    ObjectiveUse use = kind == STEP_EVALUATE ? OBJECTIVE_MEASURED : OBJECTIVE_TRAINED;
    bool reads_batch = kind != STEP_SYNCHRONIZE && kind != STEP_UPDATE;
    Objective objective =
        !reads_batch ? objective_build(graph, job, OBJECTIVE_UNUSED, (BatchSize){1, 1, 1, 1}, 1)
                     : objective_build(graph, job, use, capacity, settings.head_chunks);
    if (reads_batch) {
        graph_output(graph, STEP_LOSS_SUM, objective.loss_sum);
    }
    Value loss_scale = graph_input(graph, LOSS_SCALE, DTYPE_F32, SCALAR_SHAPE);
    if (kind != STEP_EVALUATE) {
        graph->objective = scaled_total(graph, objective, loss_scale);
    }
    return graph;
}

// What only the update touches. Vectors and the scales of codes are too small to be worth a copy.
static bool is_optimizer_state(const Binding *state) {
    return state->role != NULL && strcmp(state->role, ROLE_GRADIENT_SUM) != 0 &&
           !state->weights[0].is_frozen && state->shape.rank > 1 && state->shape.dims[1] > 1;
}

int64_t step_micro_batches(const Mesh *mesh, int64_t units, StepSettings settings) {
    return divide_up(units, settings.micro_batch_size * mesh_size(mesh, MESH_DATA));
}

bool step_is_whole(const Mesh *mesh, int64_t units, StepSettings settings) {
    return mesh_size(mesh, MESH_STAGE) == 1 && step_micro_batches(mesh, units, settings) <= 1;
}

Savings step_savings(StepSettings settings) {
    bool all = settings.offload == RECIPE_OFFLOAD_ALL;
    return (Savings){
        .recompute = settings.recompute,
        .lighter_layers = settings.lighter_layers,
        .offload_activations = all || settings.offload == RECIPE_OFFLOAD_ACTIVATIONS,
        .is_offloaded =
            all || settings.offload == RECIPE_OFFLOAD_OPTIMIZER ? is_optimizer_state : NULL,
    };
}

RecipeRecompute step_recompute_bound(StepSettings settings) {
    if (settings.recompute > RECOMPUTE_POINTWISE) {
        return RECIPE_RECOMPUTE_FULL;
    }
    return settings.recompute == RECOMPUTE_POINTWISE ? RECIPE_RECOMPUTE_SELECTIVE
                                                     : RECIPE_RECOMPUTE_NONE;
}

// Evaluation measures the model that the user gets, which is in bf16. Reinforcement learning scores
// with that program, and its ratios need the very rounding of the update.
static LowPrecision low_precision_of(const Job *job, StepKind kind) {
    if (kind == STEP_SYNCHRONIZE ||
        (kind == STEP_EVALUATE && !recipe_is_reinforcement(job->recipe))) {
        return (LowPrecision){SCALING_NONE};
    }
    LowPrecision options = precision_options(job);
    if (kind != STEP_EVALUATE) {
        options.weight_codes = kind == STEP_QUANTIZE ? CODES_TO_STATE : CODES_FROM_STATE;
        options.records = true;
        options.loss_scale = kind != STEP_QUANTIZE ? LOSS_SCALE : NULL;
        options.ends_step = kind == STEP_WHOLE || kind == STEP_UPDATE;
    }
    return options;
}

static CompileOptions compile_options(const Job *job, Device *device, StepKind kind,
                                      StepSettings settings) {
    return (CompileOptions){
        .device = device,
        .fuse = job->recipe->fuse,
        .handle_gradients = KINDS[kind].handle_gradients,
        .context = job->recipe,
        .low_precision = low_precision_of(job, kind),
        .savings = step_savings(settings),
        .mesh = job->mesh,
    };
}

bool step_program_outlines(const Job *job, Device *device, StepKind kind, BatchSize unit,
                           StepSettings settings, const int32_t *stages, int32_t count,
                           Program **programs, Error *error) {
    int64_t tokens = unit.tokens * settings.micro_batch_size;
    if (tokens > INT32_MAX - TOKEN_GRANULE) {
        return error_set(error, ERROR_MEMORY,
                         "%" PRId64 " tokens are too many for one pass; lower micro_batch_size",
                         tokens);
    }
    CompileOptions options = compile_options(job, device, kind, settings);
    return compile_stage_outlines(build_graph(job, kind, unit, settings), &options, stages, count,
                                  programs, error);
}

// The first rank of each stage dumps its program.
static const char *dump_folder(Arena *arena, const Job *job, StepKind kind) {
    const Mesh *mesh = &job->mesh;
    if (job->recipe->dump == NULL || mesh_place(mesh, MESH_ALL & ~MESH_STAGE) != 0) {
        return NULL;
    }
    const char *folder = arena_format(arena, "%s/%s", job->recipe->dump, KINDS[kind].name);
    return mesh_size(mesh, MESH_STAGE) == 1
               ? folder
               : arena_format(arena, "%s-stage-%" PRId32, folder, mesh_place(mesh, MESH_STAGE));
}

Program *step_program_compile(const Job *job, StepKind kind, BatchSize unit, StepSettings settings,
                              Error *error) {
    Arena arena = {0};
    CompileOptions options = compile_options(job, job->device, kind, settings);
    options.dump_folder = dump_folder(&arena, job, kind);
    Program *program = compile(build_graph(job, kind, unit, settings), &options, error);
    arena_free(&arena);
    return program;
}

void step_program_feed(Executable *executable, const Batch *batch, LossScales scales,
                       Int32Array *spans) {
    objective_feed(executable, batch, spans);
    executable_write(executable, LOSS_SCALE, &scales.term);
    if (executable_has(executable, TOKEN_SCALE)) {
        executable_write(executable, TOKEN_SCALE, &scales.token);
    }
}
