#include "flow/judge.h"

#include <inttypes.h>

#include "flow/showcase.h"
#include "rl/held_out.h"
#include "rl/job_rewards.h"
#include "rl/sharing.h"
#include "train/ranks.h"

// The sample owns its row.
static bool make_sample(Job *job, const Path *path, Image *image, RewardSample *sample,
                        Error *error) {
    json_object *row = problem_parse_row(path->problem, error);
    if (row == NULL) {
        return false;
    }
    *sample = sample_of_problem(path->problem, row);
    sample->image = image;
    return path_decode(job, path, image, error);
}

static bool score(const Judge *judge, Judged judged, SampleBatch batch, Arena *arena,
                  Error *error) {
    Job *job = judge->studio->job;
    RankShare share = rank_share(job->comm, judged.count);
    batch.count = share.end - share.first;
    Image *images = ARENA_ARRAY(arena, Image, batch.count);
    RewardSample *samples = ARENA_ARRAY(arena, RewardSample, batch.count);
    for (int64_t index = 0; index < batch.count && !error_failed(error); index++) {
        make_sample(job, &judged.paths[share.first + index], &images[index], &samples[index],
                    error);
    }
    if (comm_agree(job->comm, error)) {
        batch.samples = samples;
        Verdicts own = {rewards_score(judge->rewards, &batch, arena), batch.count,
                        rewards_count(judge->rewards)};
        sharing_share_verdicts(job->comm, own, judged.completions, arena);
    }
    for (int64_t index = 0; index < batch.count; index++) {
        json_object_put(samples[index].row);
        image_free(&images[index]);
    }
    return !error_failed(error);
}

Judged judge_draw(const Judge *judge, PathOrder order, int64_t steps_done, Arena *arena,
                  Error *error) {
    const Path *paths = paths_draw(&judge->studio->sampler, order, arena, error);
    if (paths == NULL) {
        return (Judged){0};
    }
    int64_t count = order.count * order.group_size;
    Judged judged = {paths, ARENA_ARRAY(arena, Completion, count), count};
    for (int64_t index = 0; index < count; index++) {
        judged.completions[index].problem = paths[index].problem;
    }
    SampleBatch batch = {.step = steps_done, .total_steps = judge->total_steps, .stop = order.stop};
    bool is_whole = score(judge, judged, batch, arena, error) &&
                    !ranks_must_stop(judge->studio->job->comm, order.stop);
    return is_whole ? judged : (Judged){0};
}

// --- Held-out prompts ---

typedef struct {
    const Judge *judge;
    const atomic_int *stop;
    Harvest harvest;
    Mean means; // of the prompts' rewards
    Mean squares;
    Showcase showcase;
    Arena arena;
} Examination;

static void add_group(Examination *examination, const Completion *group, int64_t size) {
    Mean before = examination->harvest.reward;
    harvest_add(&examination->harvest, group, size, &examination->arena);
    Mean after = examination->harvest.reward;
    if (after.count > before.count) {
        double mean = mean_value((Mean){after.sum - before.sum, after.count - before.count});
        mean_add(&examination->means, mean);
        mean_add(&examination->squares, mean * mean);
    }
}

// Returns how many prompts from `first` on it has done, which after a stop is 0.
static int64_t examine_some(Examination *examination, int64_t first, Error *error) {
    const Studio *studio = examination->judge->studio;
    int64_t size = recipe_eval_generations(studio->job->recipe);
    Arena arena = {0};
    PathOrder order = studio_fixed_order(studio, first, size, &arena);
    order.stop = examination->stop;
    Judged judged =
        judge_draw(examination->judge, order, examination->showcase.step, &arena, error);
    for (int64_t index = 0; index < judged.count && !error_failed(error); index += size) {
        const Completion *group = &judged.completions[index];
        add_group(examination, group, size);
        showcase_add(&examination->showcase, &judged.paths[index], group->verdict.total.value,
                     error);
    }
    arena_free(&arena);
    return error_failed(error) ? 0 : judged.count / size;
}

// A prompt's images are alike, so the prompts are what counts.
static double standard_error(const Examination *examination) {
    double mean = mean_value(examination->means);
    double variance = fmax(mean_value(examination->squares) - mean * mean, 0);
    int64_t prompts = examination->means.count;
    return prompts > 1 ? sqrt(variance / (double)(prompts - 1)) : NAN;
}

bool judge_evaluate(const Judge *judge, int64_t steps_done, const atomic_int *stop,
                    Figures *figures, MeanLoss *evaluation, Error *error) {
    Job *job = judge->studio->job;
    Examination examination = {judge, stop, .showcase = {job, steps_done}};
    const Harvest *harvest = &examination.harvest;
    examination.harvest = harvest_start(judge->rewards, &examination.arena);
    int64_t total = job->eval_problems.list.count;
    int64_t count = 1;
    for (int64_t done = 0; done < total && count > 0; done += count) {
        count = examine_some(&examination, done, error);
        report_progress(job->reporter, done + count, total, "evaluating: %" PRId64 "%%",
                        100 * (done + count) / total);
    }
    const char *prefix = job->is_run ? "eval_" : "";
    harvest_report_rewards(harvest, prefix, figures);
    figures_add(figures, arena_format(&examination.arena, "%sreward_error", prefix),
                standard_error(&examination));
    if (harvest->reward.count > 0) {
        buffer_format(&figures->headline, "  reward %.4f", mean_value(harvest->reward));
    }
    showcase_close(&examination.showcase, figures);
    if (count > 0) {
        harvest_warn_of_held_out(harvest, job->reporter);
    }
    *evaluation = (MeanLoss){held_out_loss(harvest), .is_whole = count > 0, .figures = *figures};
    arena_free(&examination.arena);
    return !error_failed(error);
}
