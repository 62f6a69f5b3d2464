// A run's training programs in outline, which a search tries with one setting after another.
#pragma once

#include "train/plan/footprint.h"
#include "train/plan/rollouts.h"
#include "train/step_program.h"

// Those of one rank.
typedef struct {
    int32_t stage;
    Program *gradients;
    Program *synchronize; // made with the next, if there are several ranks
    Program *update;      // made when a step first takes several micro-batches, and kept
    Program *evaluation;  // counted beside the others, or NULL; copies of an Outlines share it
} StagePrograms;

// Of the stages between a pipeline's ends whose layers are alike, only the first is outlined. It
// stands for the others, which keep fewer micro-batches.
typedef struct {
    const Job *job;
    const Machine *machine;
    const Workload *workload; // a rank's
    const RolloutPlan *rollouts;

    StepSettings settings;
    RecipeOffload update_offload;
    StagePrograms stages[MOST_STAGES];
    int32_t stage_count;
    int32_t stand_ins[MOST_STAGES]; // by stage: its place in `stages`
} Outlines;

// With no programs yet. It borrows all four.
Outlines outlines_start(const Job *job, const Machine *machine, const Workload *workload,
                        const RolloutPlan *rollouts);

// Gives the programs these settings. That is slow only where a size has changed. Too many tokens
// are ERROR_MEMORY.
bool outlines_arrange(Outlines *outlines, StepSettings settings, Error *error);
bool outlines_arrange_evaluation(Outlines *outlines, StepSettings settings, Error *error);

// Until they are packed, the footprint leaves out the gaps in the workspace.
void outlines_pack(Outlines *outlines);

// Of the rank that has least room left.
Footprint outlines_footprint(const Outlines *outlines);
double outlines_step_seconds(const Outlines *outlines);

// All but the evaluation's programs, and those.
void outlines_free(Outlines *outlines);
void outlines_free_evaluation(Outlines *outlines);
