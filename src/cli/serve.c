#include <time.h>

#include "cli/command.h"
#include "cli/stop.h"
#include "formats/json.h"
#include "serve/server.h"

static bool announce(const Server *server, bool json, Error *error) {
    const char *name = server_model_name(server);
    Buffer line = {0};
    if (json) {
        buffer_format(&line, "{\"url\": \"%s\", \"model\": ", server_url(server));
        json_append_text(&line, name);
        buffer_append_string(&line, "}\n");
    } else {
        buffer_format(&line, "Serving %s at %s\n", name, server_url(server));
    }
    bool ok = terminal_print(&line, error);
    buffer_free(&line);
    return ok;
}

static bool run(const Invocation *invocation, Error *error) {
    signal(SIGPIPE, SIG_IGN); // neither a caller nor the log's reader may end the server by leaving
    StopListener stop;
    if (!stop_listener_open(&stop, error)) {
        return false;
    }
    Job job = {invocation->recipe, invocation->reporter, time(NULL)};
    Server *server = server_open(&job, error);
    stop.is_deferred = true;
    bool ok = server != NULL && announce(server, invocation->json, error) &&
              server_run(server, &stop.signal, error);
    server_close(server);
    job_close(&job);
    stop_listener_close(&stop);
    return ok;
}

const Command COMMAND_SERVE = {
    .name = "serve",
    .summary = "Answer requests to OpenAI's API",
    .usage = "model=MODEL",
    .details = "Serves /v1/chat/completions, /v1/completions and /v1/models until Ctrl-C. If the\n"
               "variable INGOT_API_KEY is set, callers must send that key. max_length is the\n"
               "context, and the sampling keys are for requests that do not give their own.\n"
               "Unless max_new_tokens is given, a chat's answer may fill the context.\n"
               "With --json: one line when it is ready, with url and model.",
    .keys = ANSWER_KEYS " host port served_model_name max_requests max_request_size "
                        "connection_timeout",
    .run = run,
};
