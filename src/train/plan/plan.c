#include "train/plan/plan.h"

#include "base/integer.h"
#include "runtime/profile/ceilings.h"
#include "train/plan/layout_search.h"
#include "train/plan/layouts.h"
#include "train/run_model.h"

static bool search_with(Plan *plan, const Job *job, Recipe *recipe, const RunSizes *earlier,
                        Error *error) {
    Job trial = *job;
    trial.recipe = recipe;
    Search search = {&trial, &plan->machine, plan->workload};
    search.earlier_cache_pages = earlier != NULL ? earlier->cache_pages : 0;
    return layout_search_run(&search, &plan->finding, error);
}

// At most so many are made before the last step.
static int64_t early_saves(const Recipe *recipe, int64_t steps) {
    if (recipe->save_steps == 0) {
        return 0;
    }
    return steps == 0 ? recipe->save_total_limit : (steps - 1) / recipe->save_steps;
}

// As much again is left for the pages that wait for the disk.
static void plan_snapshots(Plan *plan) {
    Footprint with = plan->finding.footprint;
    int64_t bytes = with.checkpoint_bytes;
    with.host_bytes += bytes;
    if (machine_is_cpu(&plan->machine)) {
        with.parts.workspace += bytes;
        with.peak_bytes += bytes;
    }
    plan->takes_snapshots = footprint_fits(&with, &plan->machine) &&
                            with.host_bytes <= plan->machine.host_limit - bytes;
    if (plan->takes_snapshots) {
        plan->finding.footprint = with;
    }
}

// A new checkpoint is whole before the oldest goes, and the model is smaller than one.
static void plan_saving(Plan *plan, const Job *job) {
    const Recipe *recipe = job->recipe;
    int64_t early = early_saves(recipe, plan->workload.steps);
    if (early > 0) {
        plan_snapshots(plan);
    }
    const Footprint *footprint = &plan->finding.footprint;
    int64_t model = run_model_bytes(job, footprint->trained_parameters);
    int64_t checkpoint = footprint->whole_checkpoint_bytes;
    int64_t kept = min64(early + 1, recipe->save_total_limit);
    plan->disk_bytes = kept * checkpoint + (early >= kept ? max64(checkpoint, model) : model);
}

// It takes what is left, as a profile must be of the settings that the run would have without one.
static void plan_profile(Plan *plan) {
    Footprint *footprint = &plan->finding.footprint;
    plan->profile_bytes = min64(ceilings_wanted_bytes(plan->machine.device),
                                plan->machine.limit - footprint->peak_bytes);
    footprint->parts.workspace += plan->profile_bytes;
    footprint->peak_bytes += plan->profile_bytes;
    footprint->host_bytes += machine_is_cpu(&plan->machine) ? plan->profile_bytes : 0;
}

static bool choose(Plan *plan, const Job *job, const RunSizes *earlier, Error *error) {
    // Sizes that were chosen for another layout would only slow this one.
    if (earlier != NULL && layouts_include(job, plan->machine.ranks, &earlier->mesh)) {
        Recipe as_before = *job->recipe;
        layout_resolve(&earlier->mesh, &as_before);
        if (as_before.micro_batch_size == RECIPE_AUTO) {
            as_before.micro_batch_size = earlier->micro_batch_size;
        }
        if (as_before.head_chunks == RECIPE_AUTO) {
            as_before.head_chunks = earlier->head_chunks;
        }
        plan->keeps_earlier_sizes =
            search_with(plan, job, &as_before, earlier, error) && plan->finding.fits;
    }
    if (error_failed(error) ||
        (!plan->keeps_earlier_sizes && !search_with(plan, job, job->recipe, earlier, error))) {
        return false;
    }
    if (plan->workload.training.units > 0 && job->recipe->profile && plan->finding.fits) {
        plan_profile(plan);
    }
    if (plan->workload.training.units > 0 && job->recipe->save) {
        plan_saving(plan, job);
    }
    return true;
}

static void share_choices(Plan *plan, Comm *comm) {
    Plan first = *plan;
    comm_broadcast(comm, 0, &first, sizeof first);
    first.machine = plan->machine; // it points into this process
    first.finding.mesh.rank = comm_rank(comm);
    *plan = first;
}

// Rank 0 chooses for all, as their devices may differ in speed.
static bool make(Plan *plan, const Job *job, int32_t ranks, Workload workload,
                 const RunSizes *earlier, Error *error) {
    *plan = (Plan){.workload = workload};
    Process process = process_describe(job, workload, earlier != NULL);
    machine_describe_ranks(&plan->machine, job, process, ranks);
    if (comm_rank(job->comm) == 0 && footprint_add_frozen(&plan->machine, job, error)) {
        choose(plan, job, earlier, error);
    }
    comm_broadcast(job->comm, 0, error, sizeof *error); // a refusal is no fault of rank 0's
    if (!comm_agree(job->comm, error)) {
        return false;
    }
    share_choices(plan, job->comm);
    return true;
}

bool plan_make(Plan *plan, const Job *job, Workload workload, const RunSizes *earlier,
               Error *error) {
    if (job->recipe->card != RECIPE_CARD_NONE) {
        report_message(job->reporter, "warning: card is for `ingot plan` only; this runs on %s",
                       job->device->name);
    }
    return make(plan, job, comm_size(job->comm), workload, earlier, error);
}

bool plan_foresee(Plan *plan, const Job *job, Workload workload, Error *error) {
    int64_t ranks = max64(job->recipe->devices, comm_size(job->comm));
    return make(plan, job, (int32_t)ranks, workload, NULL, error);
}

void plan_resolve(const Plan *plan, Recipe *recipe) {
    StepSettings settings = plan->finding.training;
    recipe->micro_batch_size = settings.micro_batch_size;
    recipe->head_chunks = settings.head_chunks;
    recipe->offload = settings.offload;
    if (settings.lighter_layers == 0 && settings.recompute != RECOMPUTE_MATMULS) {
        recipe->recompute = step_recompute_bound(settings);
    }
    if (plan->machine.ranks > 1) {
        layout_resolve(&plan->finding.mesh, recipe);
    }
}
