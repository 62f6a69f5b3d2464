// task=flow_matching: the model learns the velocity between a row's picture and noise.
#include <inttypes.h>

#include "base/clock.h"
#include "base/integer.h"
#include "base/random.h"
#include "flow/dump.h"
#include "flow/showcase.h"
#include "flow/studio.h"
#include "flow/tasks.h"
#include "rl/parcel.h"
#include "train/job_images.h"
#include "train/ranks.h"

// What a row draws at random.
typedef enum {
    DRAW_LATENTS,
    DRAW_NOISE,
    DRAW_TIME,
} Chance;

typedef struct {
    Task task;
    Studio studio;
    Stepper stepper;
    Figures figures;
} Matching;

static Task *open_task(Job *job, Error *error) {
    (void)error;
    Matching *self = NEW(Matching);
    self->studio.job = job;
    self->task =
        (Task){&FLOW_MATCHING_TASK, job_rollouts_per_epoch(job), 1, workload_of_images(job)};
    return &self->task;
}

static void close_task(Task *task) {
    Matching *self = (Matching *)task;
    stepper_free(&self->stepper);
    studio_free(&self->studio);
    figures_free(&self->figures);
    free(self);
}

static bool load(Task *task, const Finding *finding, Error *error) {
    Matching *self = (Matching *)task;
    Job *job = self->studio.job;
    Units training = task->workload.training;
    return studio_load(&self->studio, &task->workload, finding, error) &&
           frozen_load(&job->autoencoder.encoder, job_frozen_options(job), error) &&
           (training.units == 0 ||
            stepper_load(&self->stepper, job, training, finding->training, error));
}

static void introduce(const Task *task) {
    const Studio *studio = &((const Matching *)task)->studio;
    studio_introduce(studio);
    report_message(studio->job->reporter, "a step: %" PRId64 " images",
                   task->workload.training.units);
}

// --- Rows as units ---

static uint64_t key_of(PathOrder rows, int64_t row, Chance chance) {
    return random_bits(random_bits(rows.key, (uint64_t)(rows.first_group + row)), chance);
}

static bool encode_picture(Job *job, const Problem *problem, uint64_t key, float *latents,
                           Error *error) {
    Image image = {0};
    if (!image_read(problem->image, &image, error)) {
        return record_blame(problem->path, problem->place, error);
    }
    float *noise = NEW_ARRAY(float, job_image_sizes(job).latents);
    flow_draw_noise(job, key, noise);
    bool ok = autoencoder_encode(&job->autoencoder, &image, noise, latents, error);
    free(noise);
    image_free(&image);
    return ok;
}

// Each rank encodes its share. -> [rows, size]
static float *encode_pictures(Job *job, PathOrder rows, Arena *arena, Error *error) {
    int64_t size = job_image_sizes(job).latents;
    RankShare share = rank_share(job->comm, rows.count);
    Buffer own = {0};
    for (int64_t row = share.first; row < share.end && !error_failed(error); row++) {
        float *latents = (float *)buffer_extend(&own, size * (int64_t)sizeof(float));
        encode_picture(job, rows.problems[row], key_of(rows, row, DRAW_LATENTS), latents, error);
    }
    if (!comm_agree(job->comm, error)) {
        buffer_free(&own);
        return NULL;
    }
    Parcel all = parcel_gather(job->comm, &own);
    float *pictures = flow_allocate_latents(job, rows.count, arena);
    memcpy(pictures, all.bytes.bytes, all.bytes.size);
    buffer_free(&all.bytes);
    return pictures;
}

// `latents` has the picture's, and gets what lies at a random time between those and noise.
static FlowUnit make_unit(const Job *job, PathOrder rows, int64_t row, float *latents,
                          Arena *arena) {
    double even = random_uniform(key_of(rows, row, DRAW_TIME), 0);
    float time = (float)nn_flow_shift_time(even, job_time_shift(job));
    float *velocity = flow_allocate_latents(job, 1, arena);
    flow_draw_noise(job, key_of(rows, row, DRAW_NOISE), velocity);
    int64_t size = job_image_sizes(job).latents;
    for (int64_t index = 0; index < size; index++) {
        velocity[index] -= latents[index];
        latents[index] += time * velocity[index];
    }
    return (FlowUnit){.latents = latents, .time = time, .move.of_velocity = 1, .target = velocity};
}

static FlowUnit *make_units(Job *job, PathOrder rows, Arena *arena, Error *error) {
    const Condition *conditions = conditions_read(job, rows.problems, rows.count, arena, error);
    float *pictures = conditions != NULL ? encode_pictures(job, rows, arena, error) : NULL;
    if (pictures == NULL) {
        return NULL;
    }
    FlowUnit *units = ARENA_ARRAY(arena, FlowUnit, rows.count);
    for (int64_t row = 0; row < rows.count; row++) {
        units[row] =
            make_unit(job, rows, row, pictures + row * job_image_sizes(job).latents, arena);
        units[row].condition = &conditions[row];
    }
    return units;
}

// --- A step ---

static bool update(Matching *self, StepOrder order, FlowUnit *units, int64_t count,
                   StepResult *result, Error *error) {
    Stepper *stepper = &self->stepper;
    LossSums sums = {0};
    double start = clock_seconds();
    if (!stepper_begin_update(stepper, *order.position, order.learning_rate, order.profile,
                              error) ||
        !flow_units_run(&stepper->gradients, units, count, &sums, error) ||
        !stepper_end_update(stepper, order.position, &result->gradient_norm, error)) {
        return false;
    }
    figures_clear(&self->figures);
    figures_add_milliseconds(&self->figures, "update_ms", clock_seconds() - start);
    result->loss = sums.loss / (double)count;
    result->tokens = count * self->task.workload.training.unit.tokens;
    result->lost = stepper->lost;
    result->figures = self->figures;
    order.position->steps++;
    return true;
}

static bool step(Task *task, StepOrder order, StepResult *result, Error *error) {
    Matching *self = (Matching *)task;
    Arena arena = {0};
    PathOrder rows = studio_step_order(&self->studio, order.position->steps, &arena);
    FlowUnit *units = make_units(self->studio.job, rows, &arena, error);
    bool ok = units != NULL &&
              dump_units(self->studio.job, order.position->steps + 1, units, rows.count, error) &&
              update(self, order, units, rows.count, result, error);
    arena_free(&arena);
    return ok;
}

// --- An evaluation, which always has the same times and the same noise ---

// These two return how many rows from `first` on they have done, which after a stop is 0.
static int64_t measure_some(Studio *studio, int64_t first, const atomic_int *stop, LossSums *sums,
                            Error *error) {
    if (ranks_must_stop(studio->job->comm, stop)) {
        return 0;
    }
    Arena arena = {0};
    PathOrder rows = studio_fixed_order(studio, first, 1, &arena);
    FlowUnit *units = make_units(studio->job, rows, &arena, error);
    bool ok = units != NULL && flow_units_run(&studio->sampler, units, rows.count, sums, error);
    arena_free(&arena);
    return ok ? rows.count : 0;
}

static int64_t show_some(Studio *studio, int64_t first, const atomic_int *stop, Showcase *showcase,
                         Error *error) {
    Arena arena = {0};
    PathOrder order = studio_fixed_order(studio, first, 1, &arena);
    order.count = min64(order.count, SHOWN_PROMPTS - first);
    order.stop = stop;
    const Path *paths = paths_draw(&studio->sampler, order, &arena, error);
    for (int64_t index = 0; paths != NULL && index < order.count && !error_failed(error); index++) {
        showcase_add(showcase, &paths[index], NAN, error);
    }
    arena_free(&arena);
    return paths != NULL && !error_failed(error) ? order.count : 0;
}

static bool show(Matching *self, int64_t steps_done, const atomic_int *stop, Error *error) {
    Job *job = self->studio.job;
    Showcase showcase = {job, steps_done};
    int64_t total = job->is_run ? min64(job->eval_problems.list.count, SHOWN_PROMPTS) : 0;
    int64_t count = 1;
    for (int64_t done = 0; done < total && count > 0; done += count) {
        count = show_some(&self->studio, done, stop, &showcase, error);
    }
    showcase_close(&showcase, &self->figures);
    return count > 0;
}

static bool evaluate(Task *task, int64_t steps_done, const atomic_int *stop, MeanLoss *evaluation,
                     Error *error) {
    Matching *self = (Matching *)task;
    const Job *job = self->studio.job;
    int64_t total = job->eval_problems.list.count;
    LossSums sums = {0};
    int64_t count = 1;
    for (int64_t done = 0; done < total && count > 0; done += count) {
        count = measure_some(&self->studio, done, stop, &sums, error);
        report_progress(job->reporter, done + count, total, "evaluating: %" PRId64 "%%",
                        100 * (done + count) / total);
    }
    figures_clear(&self->figures);
    *evaluation = (MeanLoss){sums.loss / (double)total};
    evaluation->is_whole = count > 0 && show(self, steps_done, stop, error);
    evaluation->figures = self->figures;
    return !error_failed(error);
}

const TaskKind FLOW_MATCHING_TASK = {open_task, close_task, load, introduce, step, evaluate};
