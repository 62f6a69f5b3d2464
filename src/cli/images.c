#include "cli/images.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "cli/terminal.h"
#include "flow/dump.h"
#include "flow/studio.h"
#include "flow/tasks.h"
#include "formats/json.h"
#include "train/job_problems.h"
#include "train/plan/plan.h"

static bool plan_without_training(Job *job, Workload *workload, Plan *plan, Error *error) {
    workload->training.units = 0;
    workload->steps = 0;
    return plan_make(plan, job, *workload, NULL, error) && plan_check(plan, job, error) &&
           job_fetch_weights(job, error);
}

// --- generate ---

typedef struct {
    Studio studio;
    bool json;
    const char **files; // by image
} Commission;

// No picture is ever replaced: each takes the next number that is free.
static const char **choose_files(Job *job, int64_t count) {
    const char *folder = job->recipe->output_dir != NULL ? job->recipe->output_dir : ".";
    const char **files = ARENA_ARRAY(&job->arena, const char *, count);
    for (int64_t index = 0, number = 0; index < count; number++) {
        files[index] = arena_format(&job->arena, "%s/image-%04" PRId64 ".png", folder, number);
        index += !path_is_taken(files[index]);
    }
    return files;
}

static void format_json(const Recipe *recipe, const Path *path, int64_t image, const char *file,
                        Buffer *line) {
    const char *prompt = path->problem->caption;
    buffer_format(line, "{\"row\": %" PRId64, path->problem->number);
    if (recipe->num_generations > 1) {
        buffer_format(line, ", \"sample\": %" PRId64, image % recipe->num_generations);
    }
    buffer_append_string(line, ", \"prompt\": ");
    json_append_text(line, prompt);
    buffer_append_string(line, ", \"image\": ");
    json_append_text(line, file);
    buffer_append_string(line, "}\n");
}

static bool deliver(const Commission *commission, const Path *path, int64_t number, Error *error) {
    Job *job = commission->studio.job;
    const char *file = commission->files[number];
    Buffer line = {0};
    if (commission->json) {
        format_json(job->recipe, path, number, file, &line);
    } else {
        buffer_format(&line, "%s\n", file);
    }
    Image image = {0};
    bool ok = path_decode(job, path, &image, error) && image_write(&image, file, error) &&
              terminal_print(&line, error);
    image_free(&image);
    buffer_free(&line);
    return ok;
}

// Returns how many prompts from `first` on it has taken.
static int64_t generate_some(Commission *commission, int64_t first, Error *error) {
    const Job *job = commission->studio.job;
    int64_t each = job->recipe->num_generations;
    Arena arena = {0};
    PathOrder order = studio_fixed_order(&commission->studio, first, each, &arena);
    order.eta = job->recipe->eta;
    const Path *paths = paths_draw(&commission->studio.sampler, order, &arena, error);
    if (paths != NULL) {
        dump_paths(job, first, paths, order.count * each, NULL, error);
    }
    for (int64_t index = 0; paths != NULL && index < order.count * each && !error_failed(error);
         index++) {
        deliver(commission, &paths[index], first * each + index, error);
    }
    arena_free(&arena);
    return order.count;
}

bool images_generate(Job *job, bool json, Error *error) {
    const Recipe *recipe = job->recipe;
    tally_report(&job->problems.tally, "dataset", job->reporter);
    Workload workload = workload_of_images(job);
    job_evaluate_all_unless_split(job);
    int64_t prompts = job->eval_problems.list.count;
    Commission commission = {{job}, json, choose_files(job, prompts * recipe->num_generations)};
    Plan plan;
    bool is_ready = plan_without_training(job, &workload, &plan, error) &&
                    (recipe->output_dir == NULL || folder_create(recipe->output_dir, error)) &&
                    studio_load(&commission.studio, &workload, &plan.finding, error) &&
                    job_fill_weights(job, error);
    for (int64_t done = 0; is_ready && done < prompts && !error_failed(error);) {
        done += generate_some(&commission, done, error);
    }
    studio_free(&commission.studio);
    return !error_failed(error);
}

// --- eval ---

static bool print_evaluation(const Job *job, const MeanLoss *evaluation, bool json, Error *error) {
    if (!isfinite(evaluation->loss)) {
        return error_set(error, ERROR_RUNTIME, "%s",
                         recipe_is_reinforcement(job->recipe)
                             ? "every reward failed"
                             : "the loss is not finite: the model overflows");
    }
    int64_t prompts = job->eval_problems.list.count;
    Buffer text = {0};
    if (json) {
        buffer_append_string(&text, "{\"loss\": ");
        json_append_number(&text, evaluation->loss);
        buffer_format(&text, ", \"prompts\": %" PRId64 "%s}\n", prompts,
                      buffer_string(&evaluation->figures.members));
    } else {
        buffer_format(&text, "loss %.4f%s  over %" PRId64 " prompts\n", evaluation->loss,
                      buffer_string(&evaluation->figures.headline), prompts);
    }
    bool ok = terminal_print(&text, error);
    buffer_free(&text);
    return ok;
}

bool images_evaluate(Job *job, bool json, Error *error) {
    const TaskKind *kind = task_kind_for(job->recipe);
    Task *task = kind->open(job, error);
    if (task == NULL) {
        return false;
    }
    job_report_problems(job, job->reporter);
    job_evaluate_all_unless_split(job);
    Plan plan;
    MeanLoss evaluation;
    bool ok = plan_without_training(job, &task->workload, &plan, error) &&
              kind->load(task, &plan.finding, error) && job_fill_weights(job, error) &&
              kind->evaluate(task, 0, NULL, &evaluation, error) &&
              print_evaluation(job, &evaluation, json, error);
    kind->close(task);
    return ok;
}
