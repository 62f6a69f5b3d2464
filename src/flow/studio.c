#include "flow/studio.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/integer.h"
#include "base/random.h"
#include "device/cpu/host.h"
#include "train/job_images.h"
#include "train/ranks.h"

typedef ARRAY(const Problem *) ProblemList;

PathOrder studio_step_order(const Studio *studio, int64_t step, Arena *arena) {
    ProblemOrder order = {studio->job};
    uint64_t key = hash_string("images", (uint64_t)studio->job->recipe->seed);
    return (PathOrder){
        .count = problem_order_begin_step(&order, NULL, step),
        .problems = problem_order_choose(&order, step, 0, arena),
        .key = random_bits(key, (uint64_t)step),
    };
}

PathOrder studio_fixed_order(const Studio *studio, int64_t first, int64_t group_size,
                             Arena *arena) {
    const Job *job = studio->job;
    int64_t count = min64(max64(studio->images_at_a_time / group_size, 1),
                          job->eval_problems.list.count - first);
    const Problem **problems = ARENA_ARRAY(arena, const Problem *, count);
    for (int64_t index = 0; index < count; index++) {
        problems[index] = &job->eval_problems.list.items[first + index];
    }
    return (PathOrder){problems, count, group_size, .key = paths_fixed_key(job->recipe),
                       .first_group = first};
}

// A prompt takes megabytes once it is encoded, and a short run on a long list needs few of them.
static ProblemList list_needed(const Studio *studio, int64_t steps) {
    const Job *job = studio->job;
    ProblemList needed = {0};
    for (int64_t step = 0; step < min64(steps, job_rollouts_per_epoch(job)); step++) {
        Arena arena = {0};
        PathOrder order = studio_step_order(studio, step, &arena);
        for (int64_t index = 0; index < order.count; index++) {
            array_push(&needed, order.problems[index]);
        }
        arena_free(&arena);
    }
    for (int64_t index = 0; index < job->eval_problems.list.count; index++) {
        array_push(&needed, &job->eval_problems.list.items[index]);
    }
    return needed;
}

// --- Preparing them ---

typedef struct {
    const Problem *const *problems;
    Error *errors; // by thread
} Inspection;

static void inspect_picture(void *context, int64_t task, int thread) {
    const Inspection *inspection = context;
    const Problem *problem = inspection->problems[task];
    Error *error = &inspection->errors[thread];
    Image image = {0};
    if (problem->image != NULL && !error_failed(error) &&
        !image_read(problem->image, &image, error)) {
        record_blame(problem->path, problem->place, error);
    }
    image_free(&image);
}

// A damaged file would otherwise stop the run hours later.
static bool inspect_pictures(const Job *job, ProblemList needed, Error *error) {
    RankShare share = rank_share(job->comm, needed.count);
    int threads = thread_pool_size(job->threads);
    Inspection inspection = {needed.items + share.first, NEW_ARRAY(Error, threads)};
    thread_pool_run(job->threads, share.end - share.first, inspect_picture, &inspection);
    for (int thread = 0; thread < threads && !error_failed(error); thread++) {
        *error = inspection.errors[thread];
    }
    free(inspection.errors);
    return comm_agree(job->comm, error);
}

static bool encode_prompts(const Job *job, ProblemList needed, Error *error) {
    const char **texts = NEW_ARRAY(const char *, needed.count);
    for (int64_t index = 0; index < needed.count; index++) {
        texts[index] = needed.items[index]->caption;
    }
    prompts_prepare(job->prompts, texts, needed.count, job->comm, job_frozen_options(job), error);
    free(texts);
    return !error_failed(error);
}

bool studio_load(Studio *studio, const Workload *workload, const Finding *finding, Error *error) {
    Job *job = studio->job;
    studio->images_at_a_time = workload->evaluation.units;
    ProblemList needed = list_needed(studio, workload->steps);
    bool is_prepared = inspect_pictures(job, needed, error) && encode_prompts(job, needed, error);
    array_free(&needed);
    host_trim_heap();
    return is_prepared && frozen_load(&job->autoencoder.decoder, job_frozen_options(job), error) &&
           micro_batches_load(&studio->sampler, job, workload->evaluation, STEP_EVALUATE,
                              finding->evaluation, error);
}

void studio_free(Studio *studio) {
    micro_batches_free(&studio->sampler);
}

void studio_introduce(const Studio *studio) {
    const Job *job = studio->job;
    const Recipe *recipe = job->recipe;
    job_report_problems(job, job->reporter);
    if (job->evaluates_seen_prompts) {
        report_message(job->reporter,
                       "no rows are held out, so evaluations take the first %" PRId64 " of dataset",
                       job->eval_problems.list.count);
    }
    report_message(job->reporter,
                   "an image: %" PRId64 " x %" PRId64 " pixels, as %" PRId64 " patches and %" PRId64
                   " tokens of its prompt; time_shift %.3g",
                   recipe->width, recipe->height, patch_grid_count(job->autoencoder.grid),
                   recipe->max_length, job_time_shift(job));
}
