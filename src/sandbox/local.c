#include "sandbox/local.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/process.h"
#include "sandbox/caps.h"

// Each report is one packet: a letter, and perhaps a status. The program is not given the channel.
// bwrap's --die-with-parent would not do: a kill while it starts leaves its child running.
static const char KEEPER[] =
    "as_user=$1 c_source=$2; shift 2\n"
    "exec 4<&0 5>&2 2>/dev/null\n"
    "run() (exec $as_user \"$@\" <&4 2>&5 3>&- 4<&- 5>&-)\n"
    "echo r >&3 && read -r go <&3 || exit\n"
    "{\n"
    "    if [ -n \"$c_source\" ]; then\n"
    "        run cc -O2 -w -o main \"$c_source\" -lm || { echo u $? >&3; exit; }\n"
    "        echo c >&3\n"
    "    fi\n"
    "    run \"$@\"\n"
    "    echo e $? >&3\n"
    "} &\n"
    "read -r reap <&3 && wait\n"
    "kill -KILL 0\n";

enum {
    REPORT_READY = 'r',
    REPORT_COMPILED = 'c',
    REPORT_UNCOMPILED = 'u',
    REPORT_ENDED = 'e',
};

enum {
    STATUS_NOT_ALLOWED = 126,
    STATUS_NOT_FOUND = 127,
    START_SECONDS = 60,
    SECONDS_TO_GIVE_UP = 2,
    MILLISECONDS_BETWEEN_LOOKS = 20
};

typedef enum {
    PHASE_STARTING,
    PHASE_COMPILING,
    PHASE_RUNNING,
    PHASE_REPORTED, // the keeper has said how it ended
    PHASE_CUT_SHORT,
} Phase;

enum {
    END_OUTPUT,
    END_ERRORS,
    END_CHANNEL,
    END_COUNT
};

typedef struct {
    const Launch *launch;
    const Submission *submission;
    RunResult *result;
    struct pollfd ends[END_COUNT]; // ours; -1 once closed
    pid_t child;
    pid_t keeper; // 0 until it is ready
    Phase phase;
    double deadline; // of the phase
    double next_look;
    const char *excess; // the cap that it passed, or NULL
} Run;

void words_append(Words *words, const char *const *more, int64_t count) {
    array_append(words, more, count);
}

const char *source_name(CodeLanguage language) {
    return language == CODE_PYTHON ? "main.py" : language == CODE_C ? "main.c" : "main.sh";
}

static bool is_confined(const Run *run) {
    return run->launch->wrapper.count > 0;
}

static bool check_call(bool has_worked, Error *error) {
    return has_worked ||
           error_set(error, ERROR_RUNTIME, "cannot prepare a run: %s", strerror(errno));
}

static void close_descriptor(int *descriptor) {
    if (*descriptor >= 0) {
        close(*descriptor);
    }
    *descriptor = -1;
}

// A file with no name, which cannot grow. A program may empty its input once it has read it.
static bool open_sealed(const char *bytes, int64_t size, int *file) {
    *file = memfd_create("ingot", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return *file >= 0 && descriptor_write(*file, bytes, size) && lseek(*file, 0, SEEK_SET) == 0 &&
           fcntl(*file, F_ADD_SEALS, F_SEAL_GROW) == 0;
}

static bool open_stream(int *ours, int *theirs) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return false;
    }
    *ours = ends[0];
    *theirs = ends[1];
    // The mode lets a program that runs as another user open /dev/stdout.
    return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0 && fchmod(*theirs, 0622) == 0;
}

static bool open_channel(int *ours, int *theirs) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        return false;
    }
    *ours = ends[0];
    *theirs = ends[1];
    return setsockopt(*ours, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0;
}

static bool open_descriptors(Run *run, int *theirs) {
    const Submission *submission = run->submission;
    const Buffer *filter = run->launch->filter;
    return open_sealed(submission->input, submission->input_size, &theirs[STDIN_FILENO]) &&
           open_stream(&run->ends[END_OUTPUT].fd, &theirs[STDOUT_FILENO]) &&
           open_stream(&run->ends[END_ERRORS].fd, &theirs[STDERR_FILENO]) &&
           open_channel(&run->ends[END_CHANNEL].fd, &theirs[DESCRIPTOR_CHANNEL]) &&
           (!is_confined(run) ||
            (open_sealed(submission->code, submission->code_size, &theirs[DESCRIPTOR_CODE]) &&
             open_sealed(filter->bytes, filter->size, &theirs[DESCRIPTOR_FILTER])));
}

static Words command_words(const Launch *launch, CodeLanguage language) {
    Words words = {0};
    words_append(&words, launch->wrapper.items, launch->wrapper.count);
    WORDS_ADD(&words, "/bin/sh", "-c", KEEPER, "keeper", launch->as_user);
    if (language == CODE_C) {
        WORDS_ADD(&words, launch->source, "./main", NULL);
    } else {
        const char *interpreter = language == CODE_PYTHON ? launch->python : "bash";
        WORDS_ADD(&words, "", interpreter, launch->source, NULL);
    }
    return words;
}

static bool start(Run *run, Error *error) {
    Arena arena = {0};
    // Libraries would otherwise take a thread, and address space, for each of the host's cores.
    const char *environment[] = {"PATH=/usr/local/bin:/usr/bin:/bin",
                                 arena_format(&arena, "HOME=%s", run->launch->scratch),
                                 "LANG=C.UTF-8",
                                 "PYTHONHASHSEED=0",
                                 "OMP_NUM_THREADS=1",
                                 "MALLOC_ARENA_MAX=1",
                                 NULL};
    int theirs[DESCRIPTOR_COUNT];
    memset(theirs, -1, sizeof theirs);
    Words words = command_words(run->launch, run->submission->language);
    Inheritance inheritance = {words.items, environment, theirs,
                               is_confined(run) ? DESCRIPTOR_COUNT : DESCRIPTOR_CODE,
                               run->launch->folder};
    bool has_started = check_call(open_descriptors(run, theirs), error) &&
                       process_start_apart(&inheritance, &run->child, error);
    for (int index = 0; index < DESCRIPTOR_COUNT; index++) {
        close_descriptor(&theirs[index]);
    }
    array_free(&words);
    arena_free(&arena);
    return has_started;
}

static void enter(Run *run, Phase phase, double seconds) {
    run->phase = phase;
    run->deadline = clock_seconds() + seconds;
}

static void cut_short(Run *run, RunEnding ending) {
    run->phase = PHASE_CUT_SHORT;
    run->result->ending = ending;
    run->result->code = SIGKILL;
}

// Takes what has come, up to a little over the limit.
static void read_stream(Run *run, int end) {
    Buffer *text = end == END_OUTPUT ? &run->result->output : &run->result->errors;
    char piece[16384];
    while (run->ends[end].fd >= 0 && text->size <= run->submission->max_output) {
        ssize_t size = read(run->ends[end].fd, piece, sizeof piece);
        if (size < 0) {
            return;
        }
        buffer_append(text, piece, size);
        if (size == 0) {
            close_descriptor(&run->ends[end].fd);
        }
    }
    if (text->size > run->submission->max_output && run->phase != PHASE_REPORTED) {
        cut_short(run, RUN_OUTPUT_TOO_LONG);
    }
}

typedef struct {
    char text[16]; // empty if the keeper has gone
    pid_t sender;  // by its id outside the sandbox
} Report;

static Report receive_report(int channel) {
    Report report = {0};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct iovec text = {report.text, sizeof report.text - 1};
    struct msghdr message = {.msg_iov = &text,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (recvmsg(channel, &message, MSG_DONTWAIT) > 0 && CMSG_FIRSTHDR(&message) != NULL) {
        struct ucred sender;
        memcpy(&sender, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof sender);
        report.sender = sender.pid;
    }
    return report;
}

static void nudge_keeper(const Run *run) {
    send(run->ends[END_CHANNEL].fd, "\n", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static bool release_program(Run *run, Report report, Error *error) {
    if (report.text[0] != REPORT_READY || report.sender <= 0) {
        read_stream(run, END_ERRORS);
        const char *said = buffer_string(&run->result->errors);
        return error_set(error, ERROR_RUNTIME, "it does not start (%.*s)", (int)strcspn(said, "\n"),
                         said);
    }
    run->keeper = report.sender;
    if (is_confined(run) && !caps_impose(run->keeper, run->launch->memory, error)) {
        return false;
    }
    nudge_keeper(run);
    if (run->submission->language == CODE_C) {
        enter(run, PHASE_COMPILING, COMPILE_SECONDS);
    } else {
        enter(run, PHASE_RUNNING, run->submission->seconds);
    }
    run->next_look = clock_seconds() + 1e-3 * MILLISECONDS_BETWEEN_LOOKS;
    return true;
}

static bool hear_keeper(Run *run, Error *error) {
    Report report = receive_report(run->ends[END_CHANNEL].fd);
    if (run->phase == PHASE_STARTING) {
        return release_program(run, report, error);
    }
    int status = (int)strtol(report.text + 1, NULL, 10);
    switch (report.text[0]) {
    case REPORT_COMPILED:
        enter(run, PHASE_RUNNING, run->submission->seconds);
        return true;
    case REPORT_UNCOMPILED:
        run->phase = PHASE_REPORTED;
        run->result->ending = RUN_NOT_COMPILED;
        run->result->code = status;
        run->result->lacks_compiler = status == STATUS_NOT_FOUND || status == STATUS_NOT_ALLOWED;
        return !run->result->lacks_compiler ||
               error_set(error, ERROR_RUNTIME, "cc does not start there (apt install gcc)");
    case REPORT_ENDED:
        run->phase = PHASE_REPORTED;
        run_result_set_status(run->result, status);
        return true;
    default: // A program must not be able to pass for a failure of the sandbox.
        cut_short(run, RUN_SIGNALLED);
        return true;
    }
}

static bool is_going(const Run *run) {
    return run->phase < PHASE_REPORTED;
}

static bool enforce_limits(Run *run, Error *error) {
    double now = clock_seconds();
    if (run->phase == PHASE_STARTING) {
        return now < run->deadline ||
               error_set(error, ERROR_RUNTIME, "it does not start within %d s", START_SECONDS);
    }
    if (now >= run->deadline) {
        cut_short(run, RUN_TIMED_OUT);
    } else if (is_confined(run) && now >= run->next_look) {
        run->next_look = now + 1e-3 * MILLISECONDS_BETWEEN_LOOKS;
        run->excess = caps_find_excess(run->keeper, run->launch->memory);
        if (run->excess != NULL) {
            cut_short(run, RUN_SIGNALLED);
        }
    }
    return true;
}

static bool follow(Run *run, Error *error) {
    enter(run, PHASE_STARTING, START_SECONDS);
    while (is_going(run)) {
        if (!check_not_stopped(run->submission->stop, error)) {
            return false;
        }
        if (poll(run->ends, END_COUNT, MILLISECONDS_BETWEEN_LOOKS) > 0) {
            read_stream(run, END_OUTPUT);
            read_stream(run, END_ERRORS);
            if (is_going(run) && run->ends[END_CHANNEL].revents != 0 && !hear_keeper(run, error)) {
                return false;
            }
        }
        if (is_going(run) && !enforce_limits(run, error)) {
            return false;
        }
    }
    return true;
}

// Where it can, it lets each process be reaped by its parent: a container's process 1 may never
// reap orphans.
static void end_processes(Run *run) {
    if (run->keeper == 0) {
        shutdown(run->ends[END_CHANNEL].fd, SHUT_RDWR);
        if (!process_ends_within(run->child, SECONDS_TO_GIVE_UP)) {
            kill(-run->child, SIGKILL);
        }
    } else if (is_confined(run)) {
        // The kernel ends all in a namespace with its process 1, before the wrapper hears of it.
        if (!process_ends_within(run->child, 0)) {
            kill(run->keeper, SIGKILL);
        }
    } else {
        nudge_keeper(run);
        if (run->phase != PHASE_REPORTED || !process_ends_within(run->child, SECONDS_TO_GIVE_UP)) {
            kill(-run->child, SIGKILL);
        }
    }
    process_wait(run->child);
}

bool local_run(const Launch *launch, const Submission *submission, RunResult *result,
               Error *error) {
    Run run = {launch, submission, result, {{-1, POLLIN}, {-1, POLLIN}, {-1, POLLIN}}};
    bool has_run = start(&run, error);
    if (has_run) {
        has_run = follow(&run, error);
        end_processes(&run);
        read_stream(&run, END_OUTPUT);
        read_stream(&run, END_ERRORS);
    }
    if (run.excess != NULL) {
        buffer_format(&result->errors, "\nKilled: %s\n", run.excess);
    }
    for (int end = 0; end < END_COUNT; end++) {
        close_descriptor(&run.ends[end].fd);
    }
    return has_run;
}
