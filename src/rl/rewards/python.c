// FILE.py:function, which scripts/reward_worker.py calls. That script describes the messages.
#include "tools/python.h"
#include "base/memory.h"
#include "rl/rewards/remote.h"
#include "rl/worker.h"

extern const char embedded_rl_reward_worker[];

static const double DEFAULT_SECONDS = 30;

typedef struct {
    Child *worker;          // NULL after a failure, until it is needed again
    json_object *signature; // the worker's first reply
} Function;

static bool load(Reward *reward, const atomic_int *stop, Error *error) {
    Function *function = reward->state;
    function->worker =
        python_start(embedded_rl_reward_worker, reward->label, reward->reporter, error);
    if (function->worker == NULL) {
        return false;
    }
    Buffer request = {0};
    Buffer reply = {0};
    json_append_text(&request, reward->entry->name);
    buffer_append_byte(&request, '\n');
    json_object *signature = NULL;
    CallLimit limit = {fmax(SECONDS_TO_LOAD, reward->entry->timeout), stop};
    if (worker_ask(function->worker, &request, limit, &reply, error) &&
        json_parse(reply.bytes, reply.size, 1, &signature, error) &&
        json_member(signature, "error") != NULL) {
        error_record(error, ERROR_INPUT, "%s", json_string(signature, "error", error));
    }
    json_object_put(function->signature);
    function->signature = signature;
    buffer_free(&request);
    buffer_free(&reply);
    return !error_failed(error);
}

static void unload(Function *function) {
    child_free(function->worker);
    function->worker = NULL;
}

static bool open_function(Reward *reward, Error *error) {
    reward->state = NEW(Function);
    if (!load(reward, NULL, error)) {
        error->kind = ERROR_INPUT;
    }
    return !error_failed(error);
}

static void close_function(Reward *reward) {
    Function *function = reward->state;
    unload(function);
    json_object_put(function->signature);
    free(function);
}

static bool says(const Function *function, const char *fact) {
    return json_object_get_boolean(json_member(function->signature, fact));
}

static bool check_row(const Reward *reward, const RewardSample *sample, Error *error) {
    const Function *function = reward->state;
    if (sample->is_image && !says(function, "takes_images")) {
        return error_set(
            error, ERROR_INPUT,
            "to score images, the function must take them, as in (prompts, images, **kwargs)");
    }
    json_object *columns = json_member(function->signature, "columns");
    for (int64_t index = 0; index < json_count(columns); index++) {
        const char *name = json_object_get_string(json_item(columns, index));
        bool is_given = sample->is_image && strcmp(name, "images") == 0;
        if (!is_given && !json_object_object_get_ex(sample->row, name, NULL)) {
            return error_set(error, ERROR_INPUT,
                             "the function takes \"%s\", and the row has no such column", name);
        }
    }
    return !says(function, "needs_answer") || reward_require_answer(reward, sample, error);
}

static Attempt ask_worker(Reward *reward, const SampleBatch *batch, Arena *arena, Score *scores) {
    Function *function = reward->state;
    Error error = {0};
    if (function->worker == NULL && !load(reward, batch->stop, &error)) {
        unload(function);
        return (Attempt){arena_format(arena, "it no longer loads: %s", error.message), true};
    }
    Buffer request = {0};
    Buffer reply = {0};
    remote_append_request(batch, &request);
    buffer_append_byte(&request, '\n');
    Attempt attempt = {0};
    CallLimit limit = {reward_timeout(reward, DEFAULT_SECONDS), batch->stop};
    if (!worker_ask(function->worker, &request, limit, &reply, &error)) {
        attempt.failure = arena_string(arena, error.message);
        unload(function);
    } else {
        Excerpt line = {reply.bytes, reply.size};
        attempt.failure = remote_read_reply(line, batch->count, arena, scores);
    }
    buffer_free(&request);
    buffer_free(&reply);
    return attempt;
}

static void score_batch(Reward *reward, const SampleBatch *batch, Arena *arena, Score *scores) {
    if (says(reward->state, "takes_batches")) {
        remote_score(reward, ask_worker, batch, arena, scores);
    } else {
        remote_score_each(reward, ask_worker, batch, arena, scores);
    }
}

const RewardKind REWARD_PYTHON = {
    .name = "python",
    .options = "timeout",
    .medium = SCORES_EITHER,
    .open = open_function,
    .close = close_function,
    .check = check_row,
    .score_batch = score_batch,
};
