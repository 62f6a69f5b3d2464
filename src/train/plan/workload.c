#include "train/plan/workload.h"

#include "base/integer.h"
#include "train/job_images.h"
#include "train/rate_schedule.h"

enum {
    SHORTEST_ROW = 8,          // so short that real data has no more rows in a window
    COMPLETIONS_IN_A_UNIT = 4, // at most, where they are short
    MOST_DRAFT_TOKENS = 1 << 25,
    LATENTS_UNDER_WAY = 8,
};

static int64_t sequences_in_a_row(const Recipe *recipe) {
    return recipe->task == RECIPE_TASK_DPO ? 2 : 1;
}

Units workload_evaluation(const Recipe *recipe, const Dataset *dataset) {
    Batcher *batcher = batcher_create(dataset, &(BatcherOptions){1, recipe->packing});
    Units units = {batcher_unit_bounds(batcher),
                   min64(max64(recipe->batch_size, recipe->micro_batch_size),
                         batcher_units_per_epoch(batcher))};
    batcher_free(batcher);
    return units;
}

Workload workload_of_data(const Job *job, const Batcher *batcher) {
    UnitRange first = batcher_step(batcher, 0);
    Workload workload = {
        .training = {batcher_unit_bounds(batcher), first.count},
        .usual_step = batcher_measure(batcher, first),
        .steps =
            rate_schedule_from_recipe(job->recipe, batcher_steps_per_epoch(batcher)).total_steps,
    };
    if (job->eval_dataset != NULL) {
        workload.evaluation = workload_evaluation(job->recipe, job->eval_dataset);
    }
    return workload;
}

// Samples are kept only if their prompt may come again.
static void plan_drafts(const Job *job, Workload *workload) {
    const Recipe *recipe = job->recipe;
    int64_t problems = job->problems.list.count;
    bool repeats = problems > 0 ? workload->steps > job_rollouts_per_epoch(job)
                                : recipe->max_steps > 0 || recipe->epochs > 1;
    if (recipe->speculate == RECIPE_SPECULATE_NONE || !(repeats || recipe->dynamic_sampling)) {
        return;
    }
    Rollouts *rollouts = &workload->rollouts;
    rollouts->draft_room = min64(recipe->num_generations * (recipe->max_new_tokens + 1),
                                 MOST_DRAFT_TOKENS / max64(problems, 1));
    rollouts->draft_tokens = problems > 0 ? problems * rollouts->draft_room : MOST_DRAFT_TOKENS;
}

Workload workload_of_problems(const Job *job) {
    const Recipe *recipe = job->recipe;
    int64_t problems = job->problems.list.count;
    int64_t prompt = recipe->max_length - recipe->max_new_tokens;
    int64_t steps = max64(recipe->max_steps, 0);
    if (problems > 0) {
        prompt = problems_statistics(&job->problems).longest;
        steps = rate_schedule_from_recipe(recipe, job_rollouts_per_epoch(job)).total_steps;
    } else {
        problems = INT64_MAX;
    }
    int64_t tokens = prompt + recipe->max_new_tokens - 1;
    BatchSize full = {tokens, recipe->max_new_tokens, 1, tokens};
    int64_t completions = min64(recipe->batch_size, problems) * recipe->num_generations;
    Workload workload = {{full, completions}, batch_size_times(full, completions), steps};
    workload.training.unit.sequences = COMPLETIONS_IN_A_UNIT;
    if (recipe->batches_per_rollout > 1) {
        workload.evaluation = workload.training; // for the old log-probabilities
    }
    int64_t held_out_prompt = problems_statistics(&job->eval_problems).longest;
    workload.rollouts = (Rollouts){
        max64(prompt, held_out_prompt) + recipe->max_new_tokens,
        min64(recipe_prompts_per_step(recipe), problems) * recipe->num_generations,
    };
    plan_drafts(job, &workload);
    return workload;
}

// Each image has its path of latents and its pixels, and while it is computed, copies of its inputs
// and of what ranks pass to each other.
static int64_t image_host_bytes(const Job *job, int64_t prompts, int64_t images) {
    const Recipe *recipe = job->recipe;
    ImageSizes sizes = job_image_sizes(job);
    int64_t latents =
        (recipe->sampling_steps + LATENTS_UNDER_WAY) * sizes.latents * (int64_t)sizeof(float);
    int64_t pixels = recipe->width * recipe->height * IMAGE_CHANNELS;
    int64_t text = sizes.text * dtype_size(job_dtype(job));
    return images * (latents + pixels + 2 * text) + (prompts + 1) * text;
}

Workload workload_of_images(const Job *job) {
    const Recipe *recipe = job->recipe;
    int64_t problems = job->problems.list.count > 0 ? job->problems.list.count : INT64_MAX;
    bool has_groups = recipe->task != RECIPE_TASK_FLOW_MATCHING;
    int64_t group = has_groups ? recipe->num_generations : 1;
    int64_t prompts = min64(recipe_prompts_per_step(recipe), problems);
    int64_t units = min64(recipe->batch_size, problems) * group * job_trained_times(job);
    // An evaluation draws all images of a prompt together, however few a step has.
    int64_t images = max64(prompts * group, recipe_eval_generations(recipe));
    BatchSize unit = job_image_sizes(job).unit;
    return (Workload){
        .training = {unit, units},
        .usual_step = batch_size_times(unit, units),
        .steps = job->problems.list.count > 0
                     ? rate_schedule_from_recipe(recipe, job_rollouts_per_epoch(job)).total_steps
                     : max64(recipe->max_steps, 0),
        .evaluation = {unit, images},
        .host_bytes = image_host_bytes(job, prompts, images),
    };
}

Workload workload_of_recipe(const Recipe *recipe) {
    int64_t tokens = recipe->max_length * sequences_in_a_row(recipe);
    BatchSize full = {tokens, tokens, sequences_in_a_row(recipe), recipe->max_length};
    Workload workload = {
        .training = {full, recipe->batch_size},
        .usual_step = batch_size_times(full, recipe->batch_size),
        .steps = max64(recipe->max_steps, 0),
    };
    if (recipe->packing && recipe->document_masking) {
        workload.training.unit.sequences *= divide_up(recipe->max_length, SHORTEST_ROW);
    }
    if (recipe->eval_dataset.count > 0 || recipe->validation_split > 0) {
        workload.evaluation = workload.training;
    }
    return workload;
}

static BatchSize shortened(BatchSize size, int64_t tokens, int64_t longest) {
    return (BatchSize){min64(size.tokens, tokens), min64(size.targets, tokens),
                       min64(size.sequences, tokens), min64(size.longest, longest)};
}

Workload workload_shortened(Workload workload, const Recipe *recipe, int64_t max_length) {
    int64_t tokens = max_length * sequences_in_a_row(recipe);
    workload.training.unit = shortened(workload.training.unit, tokens, max_length);
    workload.evaluation.unit = shortened(workload.evaluation.unit, tokens, max_length);
    workload.usual_step =
        shortened(workload.usual_step, tokens * workload.training.units, max_length);
    return workload;
}

Workload workload_with_units(Workload workload, int64_t units) {
    int64_t all = max64(workload.training.units, 1);
    BatchSize *step = &workload.usual_step;
    step->tokens = divide_up(step->tokens * units, all);
    step->targets = divide_up(step->targets * units, all);
    step->sequences = divide_up(step->sequences * units, all);
    workload.training.units = units;
    return workload;
}

Workload workload_of_rank(Workload workload, const Mesh *mesh) {
    int64_t data = mesh_size(mesh, MESH_DATA);
    workload.evaluation.units = divide_up(workload.evaluation.units, data);
    return data > 1 ? workload_with_units(workload, divide_up(workload.training.units, data))
                    : workload;
}
