#include "rl/job_rewards.h"

#include "train/job_turns.h"

RewardSample sample_of_problem(const Problem *problem, json_object *row) {
    const ColumnNames *columns = &problem->source->rows.columns;
    return problem->caption != NULL ? sample_from_caption(row, columns)
                                    : sample_from_row(row, columns);
}

static bool check_row(const Job *job, const Rewards *rewards, const Problem *problem,
                      Error *error) {
    json_object *row = problem_parse_row(problem, error);
    if (row == NULL) {
        return false;
    }
    RewardSample sample = sample_of_problem(problem, row);
    bool ok = rewards_check(rewards, &sample, error) &&
              (job->environment == NULL || environment_check_row(job->environment, row, error));
    json_object_put(row);
    return ok || record_blame(problem->path, problem->place, error);
}

// Bad rows are dropped where their source skips them, unless that would leave none.
static bool check_rows(const Job *job, const Rewards *rewards, Problems *problems, Error *error) {
    int64_t kept = 0;
    for (int64_t index = 0; index < problems->list.count; index++) {
        Problem problem = problems->list.items[index];
        if (check_row(job, rewards, &problem, error)) {
            problems->list.items[kept++] = problem;
            continue;
        }
        if (!problem.source->skips_bad_rows || (kept == 0 && index + 1 == problems->list.count)) {
            return false;
        }
        tally_bad_row(&problems->tally, error->message);
        *error = (Error){0};
    }
    problems->list.count = kept;
    return true;
}

Rewards *job_open_rewards(Job *job, Error *error) {
    Rewards *rewards = rewards_open(job->recipe, job_sandbox(job), job->reporter, error);
    if (rewards != NULL && rewards_check_medium(rewards, recipe_is_flow(job->recipe), error) &&
        check_rows(job, rewards, &job->problems, error) &&
        check_rows(job, rewards, &job->eval_problems, error)) {
        return rewards;
    }
    rewards_close(rewards);
    return NULL;
}
