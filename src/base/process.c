#include "base/process.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
    NO_CHANNEL = -1,
    CHANNEL_IN_CHILD = 3
};

static bool check_start(const char *name, int reason, Error *error) {
    return reason == 0 ||
           error_set(error, ERROR_RUNTIME, "cannot start %s: %s", name, strerror(reason));
}

static bool spawn(const char *program, const char *const *words, int output, int channel,
                  pid_t *child, Error *error) {
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&streams, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&streams, output, STDERR_FILENO);
    short flags = POSIX_SPAWN_SETSIGMASK;
    if (channel != NO_CHANNEL) {
        posix_spawn_file_actions_adddup2(&streams, channel, CHANNEL_IN_CHILD);
        flags |= POSIX_SPAWN_SETPGROUP;
    }

    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t signals;
    posix_spawnattr_init(&signals);
    posix_spawnattr_setsigmask(&signals, &none);
    posix_spawnattr_setflags(&signals, flags);

    int reason = posix_spawnp(child, program, &streams, &signals, (char *const *)words, environ);
    posix_spawnattr_destroy(&signals);
    posix_spawn_file_actions_destroy(&streams);
    return check_start(words[0], reason, error);
}

bool process_start(const char *program, const char *const *words, int output, pid_t *child,
                   Error *error) {
    return spawn(program, words, output, NO_CHANNEL, child, error);
}

bool process_start_helper(const char *const *words, int output, int channel, pid_t *child,
                          Error *error) {
    return spawn(words[0], words, output, channel, child, error);
}

static int close_from(posix_spawn_file_actions_t *actions, int first) {
#if __GLIBC_PREREQ(2, 34)
    return posix_spawn_file_actions_addclosefrom_np(actions, first);
#else
    // This misses what another thread opens meanwhile.
    DIR *listing = opendir("/proc/self/fd");
    if (listing == NULL) {
        return errno;
    }
    for (struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        if (atoi(entry->d_name) >= first) {
            posix_spawn_file_actions_addclose(actions, atoi(entry->d_name));
        }
    }
    return closedir(listing);
#endif
}

static int spawn_apart(const Inheritance *inheritance, posix_spawn_file_actions_t *actions,
                       pid_t *child) {
    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
    posix_spawn_file_actions_addchdir_np(actions, inheritance->folder);
    int reason =
        posix_spawnp(child, inheritance->words[0], actions, &attributes,
                     (char *const *)inheritance->words, (char *const *)inheritance->environment);
    posix_spawnattr_destroy(&attributes);
    return reason;
}

bool process_start_apart(const Inheritance *inheritance, pid_t *child, Error *error) {
    int count = inheritance->descriptor_count;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    // The copies lie above every place that is to be filled, so none is overwritten before its
    // turn.
    int *copies = NEW_ARRAY(int, count);
    int reason = 0;
    int copied = 0;
    for (; copied < count && reason == 0; copied++) {
        copies[copied] = fcntl(inheritance->descriptors[copied], F_DUPFD_CLOEXEC, count);
        reason = copies[copied] < 0
                     ? errno
                     : posix_spawn_file_actions_adddup2(&actions, copies[copied], copied);
    }
    reason = reason != 0 ? reason : close_from(&actions, count);
    reason = reason != 0 ? reason : spawn_apart(inheritance, &actions, child);
    for (int index = 0; index < copied && copies[index] >= 0; index++) {
        close(copies[index]);
    }
    free(copies);
    posix_spawn_file_actions_destroy(&actions);
    return check_start(inheritance->words[0], reason, error);
}

static bool has_ended(pid_t child) {
    siginfo_t ended = {0};
    return waitid(P_PID, (id_t)child, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           ended.si_pid != 0;
}

bool process_ends_within(pid_t child, double seconds) {
    double deadline = clock_seconds() + seconds;
    while (!has_ended(child) && clock_seconds() < deadline) {
        usleep(2000);
    }
    return has_ended(child);
}

int process_wait(pid_t child) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status;
}

const char *process_describe_status(Arena *arena, int status) {
    if (WIFSIGNALED(status)) {
        return arena_format(arena, "signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    }
    return arena_format(arena, "exit code %d", WEXITSTATUS(status));
}

static const char **split_words(Arena *arena, const char *command) {
    const char **words = ARENA_ARRAY(arena, const char *, (int64_t)strlen(command) + 2);
    words[0] = "";
    char *rest = arena_string(arena, command);
    for (int64_t count = 0; rest != NULL;) {
        const char *word = strsep(&rest, " ");
        if (word[0] != '\0') {
            words[count++] = word;
        }
    }
    return words;
}

int process_run(const char *command, Buffer *printed, Error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        error_record(error, ERROR_RUNTIME, "cannot start %s: %s", command, strerror(errno));
        return -1;
    }
    Arena arena = {0};
    const char **words = split_words(&arena, command);
    pid_t child = 0;
    bool started = process_start(words[0], words, ends[1], &child, error);
    arena_free(&arena);
    close(ends[1]);

    char piece[4096];
    // A program that uses libingot may handle signals, as Python does.
    for (ssize_t size = 0; (size = TEMP_FAILURE_RETRY(read(ends[0], piece, sizeof piece))) > 0;) {
        buffer_append(printed, piece, size);
    }
    close(ends[0]);
    return started ? process_wait(child) : -1;
}

const char *process_code_path(void) {
    static const char OWN_PROGRAM[] = "/proc/self/exe";
    Dl_info symbol;
    struct link_map *object = NULL;
    bool is_found = dladdr1(OWN_PROGRAM, &symbol, (void **)&object, RTLD_DL_LINKMAP) != 0;
    return is_found && object->l_name[0] != '\0' ? object->l_name : OWN_PROGRAM;
}
