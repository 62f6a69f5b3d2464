#include "flow/sampler.h"

#include <inttypes.h>
#include <math.h>

#include "base/hash.h"
#include "base/random.h"
#include "train/job_images.h"
#include "train/ranks.h"

uint64_t paths_fixed_key(const Recipe *recipe) {
    return hash_string("fixed images", (uint64_t)recipe->seed);
}

static double time_before(const Job *job, int64_t step) {
    double even = 1 - (double)step / (double)job->recipe->sampling_steps;
    return nn_flow_shift_time(even, job_time_shift(job));
}

static float *latents_before(const Job *job, const Path *path, int64_t step) {
    return path->latents + step * job_image_sizes(job).latents;
}

// Noise in the last step would stay in the image.
FlowUnit path_step(const Job *job, const Path *path, int64_t step, double eta) {
    double now = time_before(job, step);
    bool is_last = step == job->recipe->sampling_steps - 1;
    return (FlowUnit){
        .condition = path->condition,
        .latents = latents_before(job, path, step),
        .time = (float)now,
        .move = nn_flow_move(now, time_before(job, step + 1), is_last ? 0 : eta),
        .target = latents_before(job, path, step + 1),
    };
}

// The noise of the path's step. Step -1 is the one that it starts from.
static uint64_t noise_key(PathOrder order, int64_t path, int64_t step) {
    uint64_t group =
        random_bits(order.key, (uint64_t)(order.first_group + path / order.group_size));
    int64_t member = step < 0 && order.shares_noise ? 0 : path % order.group_size;
    return random_bits(random_bits(group, (uint64_t)member), (uint64_t)(step + 1));
}

static Path *start_paths(const Job *job, PathOrder order, const Condition *conditions,
                         Arena *arena) {
    int64_t steps = job->recipe->sampling_steps;
    Path *paths = ARENA_ARRAY(arena, Path, order.count * order.group_size);
    for (int64_t index = 0; index < order.count * order.group_size; index++) {
        int64_t group = index / order.group_size;
        paths[index] =
            (Path){order.problems[group], &conditions[group],
                   flow_allocate_latents(job, steps + 1, arena), ARENA_ARRAY(arena, float, steps)};
        flow_draw_noise(job, noise_key(order, index, -1), paths[index].latents);
    }
    return paths;
}

static bool take_step(MicroBatches *sampler, PathOrder order, Path *paths, int64_t step,
                      Error *error) {
    int64_t count = order.count * order.group_size;
    FlowUnit *units = NEW_ARRAY(FlowUnit, count);
    for (int64_t index = 0; index < count; index++) {
        units[index] = path_step(sampler->job, &paths[index], step, order.eta);
        units[index].noise_key = noise_key(order, index, step);
        units[index].next = latents_before(sampler->job, &paths[index], step + 1);
    }
    bool ok = flow_units_run(sampler, units, count, &(LossSums){0}, error);
    for (int64_t index = 0; index < count; index++) {
        paths[index].log_probabilities[step] = units[index].log_probability;
    }
    free(units);
    return ok;
}

Path *paths_draw(MicroBatches *sampler, PathOrder order, Arena *arena, Error *error) {
    const Job *job = sampler->job;
    const Condition *conditions = conditions_read(job, order.problems, order.count, arena, error);
    if (conditions == NULL) {
        return NULL;
    }
    Path *paths = start_paths(job, order, conditions, arena);
    for (int64_t step = 0; step < job->recipe->sampling_steps; step++) {
        if (ranks_must_stop(job->comm, order.stop) ||
            !take_step(sampler, order, paths, step, error)) {
            return NULL;
        }
    }
    return paths;
}

bool path_decode(Job *job, const Path *path, Image *image, Error *error) {
    const float *latents = latents_before(job, path, job->recipe->sampling_steps);
    for (int64_t index = 0; index < job_image_sizes(job).latents; index++) {
        if (!isfinite(latents[index])) {
            return error_set(error, ERROR_RUNTIME, "an image is not finite: the model overflows");
        }
    }
    return autoencoder_decode(&job->autoencoder, latents, image, error);
}
