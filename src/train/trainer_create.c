#include <inttypes.h>
#include <time.h>

#include "device/cpu/host.h"
#include "runtime/workspace.h"
#include "train/job_experts.h"
#include "train/plan/describe.h"
#include "train/plan/layouts.h"
#include "train/ranks.h"
#include "train/run_record.h"
#include "train/trainer_state.h"

static bool open_job(Job *job, Error *error) {
    return job_open(job, JOB_BOTH_DATASETS, error);
}

static bool read_data(Job *job, Error *error) {
    return job_read(job, JOB_BOTH_DATASETS, error);
}

// Only the token cache lets one rank's reading save another's.
static bool read_on_ranks(Job *job, Error *error) {
    bool fills_cache = job->recipe->token_cache && !recipe_is_reinforcement(job->recipe);
    if (fills_cache) {
        ranks_take_turns(job, read_data, error);
    } else {
        read_data(job, error);
    }
    return comm_agree(job->comm, error) &&
           ranks_check_alike(job->comm, run_record_common_input(job, error), error);
}

// The folder comes before the data, as it has the date that the chat template must see.
static bool read_input(Trainer *trainer, Error *error) {
    Job *job = &trainer->job;
    if (!ranks_check_alike(job->comm, run_record_common_settings(job->recipe), error) ||
        !run_folder_open(&trainer->folder, job, error)) {
        return false;
    }
    const json_object *earlier = trainer->folder.record;
    job->date = ranks_follow(job->comm, earlier != NULL ? run_record_date(earlier) : time(NULL));
    if (!ranks_take_turns(job, open_job, error)) {
        return false;
    }
    if (comm_size(job->comm) == 1) {
        return job_read_and_open_device(job, JOB_BOTH_DATASETS, error);
    }
    job_open_device(job, error);
    return comm_agree(job->comm, error) && read_on_ranks(job, error);
}

static bool open_task(Trainer *trainer, const TaskKind *kind, Error *error) {
    Recipe *recipe = trainer->recipe;
    trainer->task = kind->open(&trainer->job, error);
    if (!comm_agree(trainer->job.comm, error)) {
        return false;
    }
    trainer->schedule = rate_schedule_from_recipe(recipe, trainer->task->steps_per_epoch);
    recipe->warmup_steps = trainer->schedule.warmup_steps;
    return true;
}

static bool check_same_run(Trainer *trainer, Error *error) {
    const RunFolder *folder = &trainer->folder;
    trainer->record = run_record_create(&trainer->job, error);
    json_object *facts = json_object_new_object();
    json_object_object_add(facts, "the sample of the model's weights",
                           json_object_get(json_member(trainer->record, "weights")));
    if (!ranks_check_alike(trainer->job.comm, facts, error)) {
        return false;
    }
    if (folder->record != NULL && !run_record_match(folder->record, trainer->record, error)) {
        error_add_context(error,
                          "%s holds another run; choose a new output_dir, or undo the change",
                          folder->path);
    }
    return comm_agree(trainer->job.comm, error);
}

static void warn_of_change(const Job *job, const char *what, int64_t before, int64_t now) {
    if (before != now) {
        report_message(job->reporter,
                       "%s was %" PRId64 " and is now %" PRId64
                       ", so results may differ from an unbroken run's by rounding",
                       what, before, now);
    }
}

static void warn_of_new_sizes(const Job *job, RunSizes before, RunSizes now) {
    if (!layouts_are_alike(&before.mesh, &now.mesh)) {
        report_message(
            job->reporter,
            "the layout has changed, so results may differ from an unbroken run's by rounding");
        return;
    }
    warn_of_change(job, "micro_batch_size", before.micro_batch_size, now.micro_batch_size);
    warn_of_change(job, "head_chunks", before.head_chunks, now.head_chunks);
    warn_of_change(job, "the number of pages in the KV cache", before.cache_pages, now.cache_pages);
}

static bool plan_memory(Trainer *trainer, Error *error) {
    Job *job = &trainer->job;
    Plan *plan = &trainer->plan;
    bool resumes = trainer->folder.checkpoint != NULL;
    RunSizes earlier = run_record_sizes(resumes ? trainer->folder.record : NULL);
    if (plan_make(plan, job, trainer->task->workload, resumes ? &earlier : NULL, error)) {
        plan_check(plan, job, error);
    }
    if (!comm_agree(job->comm, error)) {
        return false;
    }
    plan_describe_briefly(plan, job, &trainer->plan_text);
    if (resumes) {
        warn_of_new_sizes(job, earlier, finding_sizes(&plan->finding));
    }
    return true;
}

static bool load_programs(Trainer *trainer, Error *error) {
    Job *job = &trainer->job;
    Recipe *recipe = trainer->recipe;
    recipe->threads = thread_pool_size(job->threads);
    recipe->device = job->device->kind == DEVICE_CUDA ? RECIPE_DEVICE_CUDA : RECIPE_DEVICE_CPU;
    run_record_share_tuning(trainer->record, trainer->folder.record, runtime_tuning(job->runtime));
    const Finding *finding = &trainer->plan.finding;
    plan_resolve(&trainer->plan, recipe);
    run_record_set_sizes(trainer->record, finding_sizes(finding));
    job->mesh = finding->mesh;
    job_place_experts(job);
    runtime_set_ranks(job->runtime, job->comm, &job->mesh);
    trainer->task->kind->load(trainer->task, finding, error);
    return comm_agree(job->comm, error);
}

static bool restore_task(Trainer *trainer, Checkpoint *checkpoint, Error *error) {
    const Job *job = &trainer->job;
    Task *task = trainer->task;
    if (task->kind->restore == NULL && !precision_has_state(job) &&
        expert_loads_size(&trainer->loads) == 0) {
        return true;
    }
    const Safetensors *saved = checkpoint_task_state(checkpoint, error);
    return saved != NULL && precision_restore(job, saved, error) &&
           expert_loads_restore(&trainer->loads, saved, error) &&
           (task->kind->restore == NULL || task->kind->restore(task, saved, error));
}

static bool load_weights(Trainer *trainer, Error *error) {
    Job *job = &trainer->job;
    Checkpoint *checkpoint = trainer->folder.checkpoint;
    if (checkpoint == NULL) {
        return job_fill_weights(job, error);
    }
    trainer->position = checkpoint_position(checkpoint);
    return job_fill_frozen_weights(job, error) &&
           checkpoint_restore(checkpoint, job->runtime, error) &&
           restore_task(trainer, checkpoint, error);
}

// What reading, planning, compiling and loading have used is given back before the next takes more,
// so that the process is at its largest while it trains, which is what the plan counts.
static bool load(Trainer *trainer, Error *error) {
    host_trim_heap();
    if (!load_programs(trainer, error)) {
        return false;
    }
    host_trim_heap();
    trainer->loads = job_expert_loads(&trainer->job);
    load_weights(trainer, error);
    run_folder_close_checkpoint(&trainer->folder);
    if (!comm_agree(trainer->job.comm, error)) {
        return false;
    }
    host_trim_heap();
    workspace_occupy(trainer->job.runtime);
    return true;
}

static bool prepare(Trainer *trainer, const TaskKind *kind, Error *error) {
    if (!read_input(trainer, error) || !open_task(trainer, kind, error)) {
        return false;
    }
    // A new run is planned before its weights are downloaded; an old one, once it is known to be
    // this.
    bool is_new = trainer->folder.record == NULL;
    if ((is_new && !plan_memory(trainer, error)) ||
        !ranks_take_turns(&trainer->job, job_fetch_weights, error) ||
        !check_same_run(trainer, error)) {
        return false;
    }
    return trainer->folder.is_finished ||
           ((is_new || plan_memory(trainer, error)) && load(trainer, error));
}

Trainer *trainer_create(Recipe *recipe, const TaskKind *kind, Comm *comm, const Reporter *reporter,
                        Error *error) {
    Trainer *trainer = NEW(Trainer);
    trainer->recipe = recipe;
    trainer->job = (Job){.recipe = recipe, .reporter = reporter, .comm = comm, .is_run = true};
    if (!prepare(trainer, kind, error)) {
        trainer_destroy(trainer);
        return NULL;
    }
    return trainer;
}

void trainer_destroy(Trainer *trainer) {
    if (trainer == NULL) {
        return;
    }
    metrics_close(trainer->metrics);
    if (trainer->task != NULL) {
        trainer->task->kind->close(trainer->task);
    }
    expert_loads_free(&trainer->loads);
    buffer_free(&trainer->plan_text);
    json_object_put(trainer->record);
    job_close(&trainer->job);
    run_folder_close(&trainer->folder);
    free(trainer);
}
