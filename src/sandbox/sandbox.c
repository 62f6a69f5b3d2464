#include "sandbox/sandbox.h"

#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/threads.h"
#include "base/wait.h"
#include "formats/http.h"
#include "sandbox/place.h"

enum {
    REMOTE_WORKERS = 16,
    TRIAL_SECONDS = 30
};

static const double SECONDS_BETWEEN_LOOKS = 0.02;

struct Sandbox {
    const Place *place;
    void *state;
    int workers;
    sem_t free_workers;
};

bool code_language_from_name(const char *name, int64_t size, CodeLanguage *language) {
    static const struct {
        const char *name;
        CodeLanguage language;
    } NAMES[] = {{"python", CODE_PYTHON}, {"python3", CODE_PYTHON},
                 {"py", CODE_PYTHON},     {"py3", CODE_PYTHON},
                 {"c", CODE_C},           {"sh", CODE_SHELL},
                 {"bash", CODE_SHELL},    {"shell", CODE_SHELL}};
    for (int64_t index = 0; index < COUNT_OF(NAMES); index++) {
        if ((int64_t)strlen(NAMES[index].name) == size &&
            strncasecmp(name, NAMES[index].name, (size_t)size) == 0) {
            *language = NAMES[index].language;
            return true;
        }
    }
    return false;
}

void run_result_set_status(RunResult *result, int status) {
    bool is_signal = status > 128 && status < 128 + NSIG;
    result->ending = is_signal ? RUN_SIGNALLED : RUN_EXITED;
    result->code = is_signal ? status - 128 : status;
}

void run_result_free(RunResult *result) {
    buffer_free(&result->output);
    buffer_free(&result->errors);
}

static const Place *find_place(const char *where, Error *error) {
    if (strcmp(where, "bubblewrap") == 0) {
        return &PLACE_BUBBLEWRAP;
    }
    if (strcmp(where, "unconfined") == 0) {
        return &PLACE_UNCONFINED;
    }
    if (http_is_url(where)) {
        return &PLACE_REMOTE;
    }
    error_record(error, ERROR_INPUT, "expected bubblewrap, a URL, or unconfined");
    return NULL;
}

static bool run_trial(Sandbox *sandbox, Error *error) {
    static const char CODE[] = "print(6 * 7)";
    Submission trial = {CODE_PYTHON, CODE, sizeof CODE - 1, .seconds = TRIAL_SECONDS};
    RunResult result;
    Error cause = {0};
    if (!sandbox_run(sandbox, &trial, &result, &cause)) {
        error_record(error, ERROR_INPUT, "%s: %s", cause.message, sandbox->place->remedy);
    } else if (strcmp(buffer_string(&result.output), "42\n") != 0) {
        const char *said = buffer_string(&result.errors);
        error_record(error, ERROR_INPUT,
                     "Python does not run there (code %d, \"%.*s\"): check sandbox_python and "
                     "sandbox_memory",
                     result.code, (int)strcspn(said, "\n"), said);
    }
    run_result_free(&result);
    return !error_failed(error);
}

static Sandbox *create(const Place *place, const SandboxOptions *options, Error *error) {
    void *state = place->open(options, error);
    if (state == NULL) {
        return NULL;
    }
    Sandbox *sandbox = NEW(Sandbox);
    int cores = options->cores > 0 ? options->cores : threads_available();
    int usual = place == &PLACE_REMOTE ? REMOTE_WORKERS : cores;
    *sandbox = (Sandbox){place, state, options->workers > 0 ? (int)options->workers : usual};
    sem_init(&sandbox->free_workers, 0, (unsigned)sandbox->workers);
    return sandbox;
}

Sandbox *sandbox_open(SandboxOptions options, Error *error) {
    const Place *place = find_place(options.where, error);
    Sandbox *sandbox = place != NULL ? create(place, &options, error) : NULL;
    if (sandbox != NULL && run_trial(sandbox, error)) {
        return sandbox;
    }
    error->kind = ERROR_INPUT;
    error_add_context(error, "sandbox=%s", options.where);
    sandbox_close(sandbox);
    return NULL;
}

void sandbox_close(Sandbox *sandbox) {
    if (sandbox != NULL) {
        sandbox->place->close(sandbox->state);
        sem_destroy(&sandbox->free_workers);
        free(sandbox);
    }
}

int sandbox_workers(const Sandbox *sandbox) {
    return sandbox->workers;
}

static bool take_worker(Sandbox *sandbox, const Submission *submission, Error *error) {
    while (check_not_stopped(submission->stop, error)) {
        struct timespec until = wait_deadline(SECONDS_BETWEEN_LOOKS);
        if (sem_clockwait(&sandbox->free_workers, CLOCK_MONOTONIC, &until) == 0) {
            return true;
        }
    }
    return false;
}

static void limit_output(RunResult *result, Buffer *stream, int64_t most) {
    if (stream->size > most) {
        buffer_truncate(stream, most);
        result->ending = RUN_OUTPUT_TOO_LONG;
    }
}

bool sandbox_run(Sandbox *sandbox, const Submission *submission, RunResult *result, Error *error) {
    *result = (RunResult){0};
    Submission whole = *submission;
    whole.max_output = whole.max_output > 0 ? whole.max_output : SANDBOX_MAX_OUTPUT;
    if (!take_worker(sandbox, &whole, error)) {
        return false;
    }
    bool has_run = sandbox->place->run(sandbox->state, &whole, result, error);
    sem_post(&sandbox->free_workers);
    limit_output(result, &result->output, whole.max_output);
    limit_output(result, &result->errors, whole.max_output);
    return has_run;
}
