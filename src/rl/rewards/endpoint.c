// A URL, to which batches are posted.
#include "base/environment.h"
#include "formats/http.h"
#include "rl/rewards/remote.h"

static const double DEFAULT_SECONDS = 30;

enum {
    MAX_REPLY_BYTES = 16 << 20
};

static bool open_endpoint(Reward *reward, Error *error) {
    if (!http_check_url(reward->entry->name, error)) {
        return false;
    }
    reward->state =
        http_client_create((int)ceil(reward_timeout(reward, DEFAULT_SECONDS)) + 1, error);
    return reward->state != NULL;
}

static void close_endpoint(Reward *reward) {
    http_client_destroy(reward->state);
}

// Statuses by which a server says that it could not handle what was sent.
static bool may_blame_a_sample(int status) {
    return status == 400 || status == 413 || status == 422 || status == 500;
}

static Attempt ask_server(Reward *reward, const SampleBatch *batch, Arena *arena, Score *scores) {
    Buffer json = {0};
    remote_append_request(batch, &json);
    HttpRequest request = {
        .url = reward->entry->name,
        .token = environment_or("INGOT_REWARD_TOKEN", NULL),
        .json = json.bytes,
        .seconds = reward_timeout(reward, DEFAULT_SECONDS),
        .stop = batch->stop,
    };
    HttpReply reply = {.max_size = MAX_REPLY_BYTES};
    HttpResponse response = http_send_with_retries(reward->state, arena, request, &reply);
    Attempt attempt = {0};
    if (response.failure != NULL) {
        attempt = (Attempt){response.failure, true};
    } else if (response.status / 100 != 2) {
        attempt.failure = arena_format(arena, "it answered with status %d", response.status);
        attempt.is_general = !may_blame_a_sample(response.status);
    } else {
        Excerpt body = {buffer_string(&reply.body), reply.body.size};
        attempt.failure = remote_read_reply(body, batch->count, arena, scores);
    }
    buffer_free(&json);
    buffer_free(&reply.body);
    return attempt;
}

static void score_batch(Reward *reward, const SampleBatch *batch, Arena *arena, Score *scores) {
    remote_score(reward, ask_server, batch, arena, scores);
}

const RewardKind REWARD_ENDPOINT = {
    .name = "http",
    .options = "timeout",
    .medium = SCORES_EITHER,
    .open = open_endpoint,
    .close = close_endpoint,
    .score_batch = score_batch,
};
