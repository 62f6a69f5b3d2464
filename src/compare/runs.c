#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "compare/folder.h"
#include "compare/run_files.h"

// This very build, even if its file has been replaced since.
#define OWN_PROGRAM "/proc/self/exe"

// A child's end, and the requests to stop that are not being ignored, as under nohup.
static sigset_t awaited_signals(void) {
    static const int STOPS[] = {SIGINT, SIGTERM, SIGHUP, 0};
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (const int *stop = STOPS; *stop != 0; stop++) {
        struct sigaction action;
        if (sigaction(*stop, NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            sigaddset(&signals, *stop);
        }
    }
    return signals;
}

// Returns the child's status. It saves nothing, so it is simply killed if we must stop.
static int await_child(pid_t child, const sigset_t *signals, int *stop_signal) {
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        int number = sigwaitinfo(signals, NULL);
        if (number > 0 && number != SIGCHLD) {
            *stop_signal = number;
            kill(child, SIGKILL);
            return process_wait(child);
        }
    }
    return status;
}

// The signals are blocked before the child exists, so that none can part us from it.
static int run_child(const char *const *words, const char *log_path, int *stop_signal,
                     Error *failure) {
    int log = open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (log < 0) {
        file_cannot_write(log_path, failure);
        return -1;
    }
    sigset_t signals = awaited_signals();
    sigset_t before;
    sigprocmask(SIG_BLOCK, &signals, &before);
    pid_t child = 0;
    bool started = process_start(OWN_PROGRAM, words, log, &child, failure);
    int status = started ? await_child(child, &signals, stop_signal) : -1;
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(log);
    return status;
}

static const char *recipe_path(Comparison *comparison, int side) {
    // A relative path could start with a dash, and be taken for an option.
    return arena_format(&comparison->arena, "%s%s/" COMPARE_RUNS "/%s.yaml",
                        comparison->folder[0] == '/' ? "" : "./", comparison->folder,
                        side_letter(side));
}

static void execute(Comparison *comparison, Run *run) {
    Arena *arena = &comparison->arena;
    Side *side = &comparison->sides[run->side];
    const char *folder =
        arena_format(arena, "%s/" COMPARE_RUNS "/%s", comparison->folder, run->name);
    const char *log_path = arena_format(arena, "%s/log.txt", folder);
    const char *const words[] = {
        "ingot",
        "train",
        recipe_path(comparison, run->side),
        arena_format(arena, "output_dir=%s", folder),
        run->round == 0 ? "profile=true" : NULL,
        NULL,
    };
    Error failure = {0};
    double start = clock_seconds();
    run->status = folder_create(folder, &failure)
                      ? run_child(words, log_path, &comparison->stop_signal, &failure)
                      : -1;
    run->seconds = clock_seconds() - start;
    if (run->status > 0) {
        error_record(&failure, ERROR_RUNTIME, "%s", process_describe_status(arena, run->status));
    } else if (run->status == 0 && run->round == 0) {
        run_read_profile(arena, folder, &side->profile, &failure);
    } else if (run->status == 0) {
        run_read_metrics(comparison, folder, run, &failure);
    }
    if (error_failed(&failure)) {
        run->failure = arena_string(arena, failure.message);
        run->log_end = run_read_log_end(arena, log_path);
    }
}

// Returns whether it succeeded.
static bool add_run(Comparison *comparison, int side, int64_t round, const Reporter *reporter) {
    Arena *arena = &comparison->arena;
    int64_t done = comparison->runs.count;
    int64_t total = SIDES * (comparison->rounds + 1);
    const char *number = round > 0 ? arena_format(arena, "%03" PRId64, done + 1) : "profile";
    Run run = {arena_format(arena, "%s-%s", number, side_letter(side)), side, round};
    const char *title = arena_format(arena, "run %" PRId64 "/%" PRId64 ", %s (%s)", done + 1, total,
                                     side_letter(side), comparison->sides[side].setting);
    execute(comparison, &run);
    array_push(&comparison->runs, run);
    if (comparison->stop_signal != 0) {
        return false;
    }
    if (run.failure != NULL) {
        report_message(reporter, "%s: %sfailed: %s", title, round == 0 ? "profiling " : "",
                       run.failure);
    } else if (round == 0) {
        report_message(reporter, "%s: profiled", title);
    } else {
        report_message(reporter, "%s: %.2f ms a step, %.0f tokens/s", title, run.measure.step_ms,
                       measure_speed(run.measure));
    }
    return run.failure == NULL;
}

// A B, B A, A B, …: a steady drift in the machine's speed then favours neither side.
static int side_in_turn(int64_t round, int turn) {
    return round % 2 == 0 ? turn : 1 - turn;
}

const Run *comparison_timed_run(const Comparison *comparison, int64_t round, int side) {
    return &comparison->runs.items[SIDES * round + side_in_turn(round, side)];
}

bool comparison_run(Comparison *comparison, const Reporter *reporter, Error *error) {
    for (int side = 0; side < SIDES; side++) {
        if (!recipe_write(&comparison->sides[side].recipe, recipe_path(comparison, side), error)) {
            return false;
        }
    }
    bool ok = true;
    for (int64_t index = 0; ok && index < SIDES * comparison->rounds; index++) {
        int64_t round = index / SIDES;
        ok = add_run(comparison, side_in_turn(round, (int)(index % SIDES)), round + 1, reporter);
    }
    for (int side = 0; ok && side < SIDES && comparison->stop_signal == 0; side++) {
        add_run(comparison, side, 0, reporter);
    }
    return comparison->stop_signal == 0 ||
           error_set(error, ERROR_RUNTIME, "the comparison was stopped, and has no report");
}
