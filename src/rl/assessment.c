#include "rl/assessment.h"

#include "base/integer.h"
#include "train/job_problems.h"

static void choose_problems(Job *job) {
    job_report_problems(job, job->reporter);
    if (job->recipe->eval_dataset.count > 0) {
        report_message(job->reporter, "eval measures dataset; to measure the files of "
                                      "eval_dataset, give them as dataset");
    }
    job_evaluate_all_unless_split(job);
}

// A product's rounding depends on its rows, so the engine is as large as a run's would be.
static bool open_engine(Sampler *sampler, Error *error) {
    const Job *job = sampler->job;
    const Recipe *recipe = job->recipe;
    int64_t prompt = max64(problems_statistics(&job->problems).longest,
                           problems_statistics(&job->eval_problems).longest);
    int64_t prompts = recipe_prompts_per_step(recipe);
    if (job->problems.list.count > 0) {
        prompts = min64(prompts, job->problems.list.count);
    }
    return sampler_load_alone(sampler, prompt + recipe->max_new_tokens,
                              prompts * recipe->num_generations, error);
}

bool assessment_make(Assessment *assessment, Job *job, Error *error) {
    static const atomic_int NEVER_STOPS = 0;
    *assessment = (Assessment){0};
    Sampler *sampler = &assessment->sampler;
    Harvest *harvest = &assessment->harvest;
    if (job->recipe->temperature == 0) {
        job->recipe->eval_generations = 1; // more would be the same
    }
    if (!sampler_open(sampler, job, error)) {
        return false;
    }
    choose_problems(job);
    if (!job_fetch_weights(job, error) || !open_engine(sampler, error) ||
        !job_fill_weights(job, error) ||
        !held_out_harvest(sampler, 0, &NEVER_STOPS, harvest, &assessment->arena, error)) {
        return false;
    }
    return harvest->reward.count > 0 ||
           error_set(error, ERROR_RUNTIME, "every reward failed: %s", harvest->first_failure);
}

void assessment_free(Assessment *assessment) {
    sampler_free(&assessment->sampler);
    arena_free(&assessment->arena);
}
