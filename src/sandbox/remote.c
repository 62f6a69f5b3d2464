// sandbox=URL: a server with SandboxFusion's /run_code.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/environment.h"
#include "base/memory.h"
#include "formats/http.h"
#include "formats/json.h"
#include "sandbox/place.h"

static const char ROUTE[] = "/run_code";

// Beyond the program's own time, for the server's queue and the network.
static const double SPARE_SECONDS = 10;

enum {
    MAX_REPLY_BYTES = 64 << 20
};

typedef struct {
    Buffer url;
    int64_t memory;
} Remote;

static void *open_remote(const SandboxOptions *options, Error *error) {
    if (!http_check_url(options->where, error)) {
        return NULL;
    }
    Remote *remote = NEW(Remote);
    remote->memory = options->memory;
    buffer_append_string(&remote->url, options->where);
    if (strstr(options->where, ROUTE) == NULL) {
        bool ends_with_slash = remote->url.bytes[remote->url.size - 1] == '/';
        buffer_append_string(&remote->url, ROUTE + ends_with_slash);
    }
    return remote;
}

static void close_remote(void *state) {
    Remote *remote = state;
    buffer_free(&remote->url);
    free(remote);
}

static void append_request(const Remote *remote, const Submission *submission, Buffer *json) {
    // The protocol has no C.
    static const char *const NAMES[] = {
        [CODE_PYTHON] = "python", [CODE_C] = "cpp", [CODE_SHELL] = "bash"};
    buffer_format(json, "{\"language\":\"%s\",\"code\":", NAMES[submission->language]);
    json_append_string(json, submission->code, submission->code_size);
    buffer_append_string(json, ",\"stdin\":");
    json_append_string(json, submission->input, submission->input_size);
    buffer_append_string(json, ",\"run_timeout\":");
    json_append_number(json, submission->seconds);
    buffer_format(json, ",\"compile_timeout\":%d,\"memory_limit_MB\":%" PRId64 "}", COMPILE_SECONDS,
                  remote->memory >> 20);
}

static bool has_status(json_object *object, const char *status) {
    return strcmp(json_string_or(object, "status", "", &(Error){0}), status) == 0;
}

static json_object *parse_reply(const Buffer *body, Error *error) {
    json_object *reply = NULL;
    if (json_parse(buffer_string(body), body->size, 1, &reply, error) &&
        !json_object_is_type(reply, json_type_object)) {
        json_mismatch(NULL, "an object", reply, error);
        json_object_put(reply);
        return NULL;
    }
    return reply;
}

static bool says_sandbox_error(const Buffer *body) {
    json_object *reply = parse_reply(body, &(Error){0});
    bool says_so = has_status(reply, "SandboxError");
    json_object_put(reply);
    return says_so;
}

static bool read_stream(json_object *command, const char *key, Buffer *text, Error *error) {
    json_object *value = json_member(command, key);
    if (value != NULL && !json_object_is_type(value, json_type_string)) {
        return json_mismatch(key, "a string", value, error);
    }
    if (value != NULL) {
        buffer_append(text, json_object_get_string(value), json_object_get_string_len(value));
    }
    return true;
}

// A signal is negative, or above 128 if the server ran the command through a shell.
static bool read_command(json_object *command, RunResult *result, Error *error) {
    if (has_status(command, "TimeLimitExceeded")) {
        result->ending = RUN_TIMED_OUT;
    } else if (has_status(command, "Finished")) {
        int code = (int)json_integer(command, "return_code", -127, INT32_MAX, error);
        run_result_set_status(result, code < 0 ? 128 - code : code);
    } else {
        json_mismatch("status", "Finished or TimeLimitExceeded", json_member(command, "status"),
                      error);
    }
    return !error_failed(error) && read_stream(command, "stdout", &result->output, error) &&
           read_stream(command, "stderr", &result->errors, error);
}

static bool read_outcome(json_object *reply, RunResult *result, Error *error) {
    json_object *compilation = json_mapping_or_null(reply, "compile_result", error);
    bool is_compiled =
        compilation == NULL || (has_status(compilation, "Finished") &&
                                json_object_get_int(json_member(compilation, "return_code")) == 0);
    json_object *command = is_compiled ? json_mapping(reply, "run_result", error) : compilation;
    if (error_failed(error) || !read_command(command, result, error)) {
        return false;
    }
    if (!is_compiled && result->ending != RUN_TIMED_OUT) {
        result->ending = RUN_NOT_COMPILED;
    }
    return true;
}

static bool read_reply(const Buffer *body, RunResult *result, Error *error) {
    json_object *reply = parse_reply(body, error);
    if (has_status(reply, "SandboxError")) {
        error_record(error, ERROR_RUNTIME, "the server failed (%.200s)",
                     json_string_or(reply, "message", "", &(Error){0}));
    } else if (reply == NULL || !read_outcome(reply, result, error)) {
        error->kind = ERROR_RUNTIME;
        error_add_context(error, "the server's reply");
    }
    json_object_put(reply);
    return !error_failed(error);
}

static bool exchange(HttpClient *client, HttpRequest request, const Submission *submission,
                     RunResult *result, Error *error) {
    Arena arena = {0};
    HttpReply reply = {.max_size = MAX_REPLY_BYTES + 2 * submission->max_output,
                       .asks_for_retry = says_sandbox_error};
    HttpResponse response = http_send_with_retries(client, &arena, request, &reply);
    if (reply.body.size > reply.max_size) {
        result->ending = RUN_OUTPUT_TOO_LONG;
    } else if (response.failure != NULL) {
        check_not_stopped(submission->stop, error);
        error_record(error, ERROR_RUNTIME, "%s", response.failure);
    } else if (response.status / 100 != 2) {
        error_record(error, ERROR_RUNTIME, "the server answered with status %d", response.status);
    } else {
        read_reply(&reply.body, result, error);
    }
    buffer_free(&reply.body);
    arena_free(&arena);
    return !error_failed(error);
}

static bool run_remotely(const void *state, const Submission *submission, RunResult *result,
                         Error *error) {
    const Remote *remote = state;
    double seconds = fmin(submission->seconds, 86400) + SPARE_SECONDS +
                     (submission->language == CODE_C ? COMPILE_SECONDS : 0);
    HttpClient *client = http_client_create((int)seconds + 1, error);
    if (client == NULL) {
        return false;
    }
    Buffer json = {0};
    append_request(remote, submission, &json);
    HttpRequest request = {
        .url = remote->url.bytes,
        .token = environment_or("INGOT_SANDBOX_TOKEN", NULL),
        .json = json.bytes,
        .seconds = seconds,
        .stop = submission->stop,
    };
    bool has_run = exchange(client, request, submission, result, error);
    buffer_free(&json);
    http_client_destroy(client);
    return has_run;
}

const Place PLACE_REMOTE = {open_remote, close_remote, run_remotely,
                            "check that a server is there, and answers POST /run_code"};
