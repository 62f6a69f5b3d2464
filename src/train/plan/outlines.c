#include "train/plan/outlines.h"

#include "base/integer.h"
#include "base/memory.h"
#include "train/plan/anatomy.h"
#include "train/plan/duration.h"

static int32_t count_stages(const Outlines *outlines) {
    return mesh_size(&outlines->job->mesh, MESH_STAGE);
}

// By stage: those of its layers.
static void count_parameters(const Job *job, int64_t parameters[MOST_STAGES]) {
    Anatomy anatomy = anatomy_of(job->model);
    for (int32_t layer = 0; layer < model_facts(job->model)->layers; layer++) {
        parameters[mesh_stage_of_layer(&job->mesh, layer)] += anatomy.in_layers[layer];
    }
}

// The place of the programs that stand for a stage, or `stage_count` if none do yet.
static int32_t find_stand_in(const Outlines *outlines, int32_t stage, const int64_t *parameters) {
    bool is_between = stage > 0 && stage < count_stages(outlines) - 1;
    int32_t index = 0;
    for (; index < outlines->stage_count; index++) {
        int32_t other = outlines->stages[index].stage;
        if (is_between && other > 0 && parameters[other] == parameters[stage]) {
            break;
        }
    }
    return index;
}

Outlines outlines_start(const Job *job, const Machine *machine, const Workload *workload,
                        const RolloutPlan *rollouts) {
    Outlines outlines = {job, machine, workload, rollouts};
    int64_t parameters[MOST_STAGES] = {0};
    if (count_stages(&outlines) > 1) {
        count_parameters(job, parameters);
    }
    for (int32_t stage = 0; stage < count_stages(&outlines); stage++) {
        outlines.stand_ins[stage] = find_stand_in(&outlines, stage, parameters);
        if (outlines.stand_ins[stage] == outlines.stage_count) {
            outlines.stages[outlines.stage_count++].stage = stage;
        }
    }
    return outlines;
}

// --- Making them ---

static int64_t count_micro_batches(const Outlines *outlines) {
    return divide_up(outlines->workload->training.units, outlines->settings.micro_batch_size);
}

static bool accumulates(const Outlines *outlines) {
    return count_micro_batches(outlines) > 1 || count_stages(outlines) > 1;
}

static Program **program_of(StagePrograms *programs, StepKind kind) {
    switch (kind) {
    case STEP_SYNCHRONIZE:
        return &programs->synchronize;
    case STEP_UPDATE:
        return &programs->update;
    case STEP_EVALUATE:
        return &programs->evaluation;
    default:
        return &programs->gradients;
    }
}

static void free_programs(Outlines *outlines, StepKind kind) {
    for (int32_t index = 0; index < outlines->stage_count; index++) {
        Program **program = program_of(&outlines->stages[index], kind);
        program_destroy(*program);
        *program = NULL;
    }
}

// Replaces every stage's program of that kind. On failure, they have none.
static bool outline(Outlines *outlines, StepKind kind, StepSettings settings, Error *error) {
    const Workload *workload = outlines->workload;
    BatchSize unit = kind == STEP_EVALUATE ? workload->evaluation.unit : workload->training.unit;
    int32_t stages[MOST_STAGES] = {0};
    Program *programs[MOST_STAGES] = {0};
    for (int32_t index = 0; index < outlines->stage_count; index++) {
        stages[index] = outlines->stages[index].stage;
    }
    free_programs(outlines, kind);
    bool ok = step_program_outlines(outlines->job, outlines->machine->device, kind, unit, settings,
                                    stages, outlines->stage_count, programs, error);
    for (int32_t index = 0; index < outlines->stage_count; index++) {
        *program_of(&outlines->stages[index], kind) = programs[index];
    }
    return ok;
}

static void rearrange(Outlines *outlines, StepKind kind) {
    for (int32_t index = 0; index < outlines->stage_count; index++) {
        program_arrange(*program_of(&outlines->stages[index], kind),
                        step_savings(outlines->settings));
    }
}

static void pack(Outlines *outlines, StepKind kind) {
    for (int32_t index = 0; index < outlines->stage_count; index++) {
        program_pack(*program_of(&outlines->stages[index], kind));
    }
}

static bool arrange_update(Outlines *outlines, Error *error) {
    StepSettings settings = outlines->settings;
    const StagePrograms *first = &outlines->stages[0];
    if (first->update != NULL && outlines->update_offload == settings.offload) {
        return true;
    }
    if (first->synchronize == NULL && mesh_size(&outlines->job->mesh, MESH_ALL) > 1) {
        if (!outline(outlines, STEP_SYNCHRONIZE, settings, error)) {
            return false;
        }
        pack(outlines, STEP_SYNCHRONIZE);
    }
    if (first->update != NULL) {
        rearrange(outlines, STEP_UPDATE);
    } else if (!outline(outlines, STEP_UPDATE, settings, error)) {
        return false;
    }
    pack(outlines, STEP_UPDATE);
    outlines->update_offload = settings.offload;
    return true;
}

bool outlines_arrange(Outlines *outlines, StepSettings settings, Error *error) {
    bool has_sizes = outlines->settings.micro_batch_size == settings.micro_batch_size &&
                     outlines->settings.head_chunks == settings.head_chunks;
    outlines->settings = settings;
    StepKind kind = accumulates(outlines) ? STEP_ACCUMULATE : STEP_WHOLE;
    if (has_sizes && outlines->stages[0].gradients != NULL) {
        rearrange(outlines, kind);
    } else if (!outline(outlines, kind, settings, error)) {
        return false;
    }
    return !accumulates(outlines) || arrange_update(outlines, error);
}

bool outlines_arrange_evaluation(Outlines *outlines, StepSettings settings, Error *error) {
    if (!outline(outlines, STEP_EVALUATE, settings, error)) {
        return false;
    }
    pack(outlines, STEP_EVALUATE);
    return true;
}

void outlines_pack(Outlines *outlines) {
    pack(outlines, STEP_WHOLE);
}

// --- What they take ---

static Footprint stage_footprint(const Outlines *outlines, const StagePrograms *own) {
    bool trains = own->gradients != NULL;
    bool has_update = trains && accumulates(outlines);
    Program *const programs[] = {
        own->gradients,  has_update ? own->update : NULL, has_update ? own->synchronize : NULL,
        own->evaluation, outlines->rollouts->programs[0], outlines->rollouts->programs[1],
    };
    return footprint_of(outlines->machine, programs, COUNT_OF(programs),
                        trains ? count_micro_batches(outlines) : 1);
}

Footprint outlines_footprint(const Outlines *outlines) {
    Footprint worst = stage_footprint(outlines, &outlines->stages[0]);
    for (int32_t index = 1; index < outlines->stage_count; index++) {
        worst = footprint_worse(worst, stage_footprint(outlines, &outlines->stages[index]));
    }
    return worst;
}

static double closing_seconds(const Outlines *outlines, const Program *program) {
    return accumulates(outlines) && program != NULL
               ? program_seconds(program, (BatchSize){0}, outlines->machine)
               : 0;
}

double outlines_step_seconds(const Outlines *outlines) {
    const Machine *machine = outlines->machine;
    int64_t runs = count_micro_batches(outlines);
    BatchSize step = outlines->workload->usual_step;
    BatchSize each = {step.tokens / runs, step.targets / runs, max64(step.sequences / runs, 1)};
    StageSeconds seconds[MOST_STAGES];
    for (int32_t stage = 0; stage < count_stages(outlines); stage++) {
        const StagePrograms *own = &outlines->stages[outlines->stand_ins[stage]];
        if (own->stage != stage) {
            seconds[stage] = seconds[own->stage];
            continue;
        }
        seconds[stage] = (StageSeconds){
            program_seconds(own->gradients, each, machine),
            closing_seconds(outlines, own->synchronize) + closing_seconds(outlines, own->update),
        };
    }
    return pipeline_seconds(seconds, count_stages(outlines), runs);
}

void outlines_free(Outlines *outlines) {
    free_programs(outlines, STEP_WHOLE);
    free_programs(outlines, STEP_SYNCHRONIZE);
    free_programs(outlines, STEP_UPDATE);
}

void outlines_free_evaluation(Outlines *outlines) {
    free_programs(outlines, STEP_EVALUATE);
}
