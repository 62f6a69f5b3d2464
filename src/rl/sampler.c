#include "rl/sampler.h"

#include "base/memory.h"
#include "rl/generation.h"
#include "rl/job_rewards.h"
#include "rl/sharing.h"
#include "train/ranks.h"

bool sampler_open(Sampler *sampler, Job *job, Error *error) {
    *sampler = (Sampler){job, job_request(job)};
    sampler->rewards = job_open_rewards(job, error);
    return sampler->rewards != NULL;
}

static bool take_engine(Sampler *sampler, Engine *engine) {
    sampler->engine = engine;
    sampler->agent = engine != NULL ? job_open_agent(sampler->job, engine) : NULL;
    return engine != NULL;
}

bool sampler_load(Sampler *sampler, const Workload *workload, const Finding *finding,
                  Error *error) {
    const Job *job = sampler->job;
    Rollouts rollouts = workload->rollouts;
    sampler->total_steps = workload->steps;
    EngineOptions options = job_engine_options(job, rollouts.longest, rollouts.sequences);
    options.planned_pages = finding->cache_pages;
    return take_engine(sampler, engine_open(job->runtime, job->model, &options, error));
}

bool sampler_load_alone(Sampler *sampler, int64_t longest, int64_t sequences, Error *error) {
    return take_engine(sampler, job_open_engine(sampler->job, longest, sequences, error));
}

void sampler_free(Sampler *sampler) {
    agent_close(sampler->agent);
    engine_close(sampler->engine);
    rewards_close(sampler->rewards);
    *sampler = (Sampler){0};
}

// The groups that this rank scores. They are whole, as a reward may compare a group's completions.
typedef struct {
    const Completion *completions;
    int64_t count; // of groups
} Share;

static Share own_share(const Comm *comm, Draw draw, const Completion *completions) {
    RankShare groups = rank_share(comm, draw.count);
    return (Share){completions + groups.first * draw.group_size, groups.end - groups.first};
}

// Release its messages, which parse as we wrote them.
static RewardSample sample_of_completion(const Completion *completion, json_object *row) {
    RewardSample sample = sample_of_problem(completion->problem, row);
    sample.text = completion->text;
    sample.token_ids = completion->tokens;
    sample.token_count = completion->length;
    if (completion->counts.turns > 0) {
        json_parse(completion->messages, (int64_t)strlen(completion->messages), 1, &sample.messages,
                   &(Error){0});
    }
    if (!isnan(completion->environment_reward)) {
        sample.environment_reward = &completion->environment_reward;
    }
    return sample;
}

// The rewards see a completion whose tools or environment failed, so that its group is whole.
static Verdicts score_with_rows(Sampler *sampler, Draw draw, Share share, json_object *const *rows,
                                Arena *arena) {
    int64_t count = share.count * draw.group_size;
    RewardSample *samples = ARENA_ARRAY(arena, RewardSample, count);
    for (int64_t index = 0; index < count; index++) {
        samples[index] =
            sample_of_completion(&share.completions[index], rows[index / draw.group_size]);
    }
    SampleBatch batch = {samples, count, draw.steps_done, sampler->total_steps, draw.stop};
    RewardVerdict *verdicts = rewards_score(sampler->rewards, &batch, arena);
    for (int64_t index = 0; index < count; index++) {
        json_object_put(samples[index].messages);
        if (share.completions[index].failure != NULL) {
            verdicts[index].total = (Score){NAN, share.completions[index].failure};
        }
    }
    return (Verdicts){verdicts, count, rewards_count(sampler->rewards)};
}

static bool score(Sampler *sampler, Draw draw, Arena *arena, Completion *completions,
                  Error *error) {
    Comm *comm = sampler->job->comm;
    Share share = own_share(comm, draw, completions);
    json_object **rows = ARENA_ARRAY(arena, json_object *, share.count);
    for (int64_t index = 0; index < share.count && !error_failed(error); index++) {
        rows[index] = problem_parse_row(share.completions[index * draw.group_size].problem, error);
    }
    if (comm_agree(comm, error)) {
        Verdicts own = score_with_rows(sampler, draw, share, rows, arena);
        sharing_share_verdicts(comm, own, completions, arena);
    }
    for (int64_t index = 0; index < share.count; index++) {
        json_object_put(rows[index]);
    }
    return !error_failed(error);
}

bool sampler_draw(Sampler *sampler, Draw draw, Arena *arena, Completions *completions,
                  DrawOutcome *outcome, Error *error) {
    int64_t first = completions->count;
    for (int64_t index = 0; index < draw.count * draw.group_size; index++) {
        array_push(completions, (Completion){draw.problems[index / draw.group_size]});
    }
    Completion *drawn = completions->items + first;
    Generation generation = {sampler->job, sampler->engine, sampler->agent, &sampler->request,
                             draw,         drawn,           arena,          outcome};
    if (generation_run(&generation, error) && !outcome->is_stopped &&
        score(sampler, draw, arena, drawn, error)) {
        outcome->is_stopped = ranks_must_stop(sampler->job->comm, draw.stop);
    }
    return !error_failed(error);
}
