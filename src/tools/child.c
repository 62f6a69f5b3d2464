#include "tools/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/process.h"

// For each of: ending by itself, and ending when told to.
static const double SECONDS_TO_END = 2;

// The shell gets the words as its arguments, and so expands nothing in them.
static const char TALK_ON_STANDARD_STREAMS[] = "exec \"$@\" <&3 >&3 3>&-";
// PR_SET_PDEATHSIG would not do: it follows the thread that spawned, and spares grandchildren.
static const char GUARD_GROUP[] =
    "read _ <&3; exec 2>&-; kill -s TERM -- -$1 && sleep 2 && kill -s KILL -- -$1";

enum {
    PIECE_BYTES = 16 << 10,
    MAX_PRINTED_BYTES = 64 << 10
};

static bool open_socket(int ends[2], Error *error) {
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ||
           error_set(error, ERROR_RUNTIME, "cannot make a socket: %s", strerror(errno));
}

static bool open_streams(int channel[2], int output[2], Error *error) {
    if (!open_socket(channel, error)) {
        return false;
    }
    if (pipe2(output, O_CLOEXEC) != 0) {
        error_record(error, ERROR_RUNTIME, "cannot make a pipe: %s", strerror(errno));
        close(channel[0]);
        close(channel[1]);
        return false;
    }
    fcntl(channel[0], F_SETFL, O_NONBLOCK);
    fcntl(output[0], F_SETFL, O_NONBLOCK);
    return true;
}

static bool start_guard(Child *child, int output, Error *error) {
    int lifeline[2];
    if (!open_socket(lifeline, error)) {
        return false;
    }
    Buffer group = {0};
    buffer_format(&group, "%d", (int)child->process);
    const char *words[] = {"/bin/sh", "-c", GUARD_GROUP, "sh", group.bytes, NULL};
    bool has_started = process_start_helper(words, output, lifeline[1], &child->guard, error);
    child->lifeline = lifeline[0];
    close(lifeline[1]);
    buffer_free(&group);
    return has_started;
}

static Child *start(const char *const *words, bool is_guarded, const char *name,
                    const Reporter *reporter, Error *error) {
    int channel[2];
    int output[2];
    if (!open_streams(channel, output, error)) {
        return NULL;
    }
    Child *child = NEW(Child);
    *child = (Child){.channel = channel[0],
                     .output = output[0],
                     .lifeline = -1,
                     .name = name,
                     .reporter = reporter};
    bool has_started = process_start_helper(words, output[1], channel[1], &child->process, error) &&
                       (!is_guarded || start_guard(child, output[1], error));
    close(channel[1]);
    close(output[1]);
    if (!has_started) {
        child_free(child);
        return NULL;
    }
    return child;
}

Child *child_start(const char *const *words, const char *name, const Reporter *reporter,
                   Error *error) {
    return start(words, false, name, reporter, error);
}

Child *child_start_command(const char *const *words, const char *name, const Reporter *reporter,
                           Error *error) {
    const char *shell[] = {"/bin/sh", "-c", TALK_ON_STANDARD_STREAMS, "sh"};
    ARRAY(const char *) all = {0};
    array_append(&all, shell, COUNT_OF(shell));
    do {
        array_push(&all, *words);
    } while (*words++ != NULL);
    Child *child = start(all.items, true, name, reporter, error);
    array_free(&all);
    return child;
}

int64_t child_send(Child *child, const char *bytes, int64_t size) {
    ssize_t sent = send(child->channel, bytes, (size_t)size, MSG_NOSIGNAL);
    return sent > 0 ? sent : 0;
}

bool child_receive(Child *child, Buffer *received) {
    char piece[PIECE_BYTES];
    ssize_t size = read(child->channel, piece, sizeof piece);
    bool is_open = size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
    buffer_append(received, piece, size > 0 ? size : 0);
    return is_open;
}

static void show_line(Child *child) {
    if (child->line.size > 0) {
        report_message(child->reporter, "%s: %s", child->name, child->line.bytes);
        buffer_truncate(&child->line, 0);
    }
}

bool child_relay_output(Child *child) {
    char piece[PIECE_BYTES];
    ssize_t size = child->output >= 0 ? read(child->output, piece, sizeof piece) : -1;
    if (size == 0) {
        close(child->output);
        child->output = -1;
    }
    for (ssize_t index = 0; index < size && child->printed_bytes < MAX_PRINTED_BYTES; index++) {
        if (piece[index] == '\n') {
            show_line(child);
        } else {
            buffer_append_byte(&child->line, piece[index]);
        }
        if (++child->printed_bytes == MAX_PRINTED_BYTES) {
            show_line(child);
            report_message(child->reporter, "%s: (the rest is not shown)", child->name);
        }
    }
    return size > 0 && child->printed_bytes < MAX_PRINTED_BYTES;
}

void child_flush_output(Child *child) {
    while (child_relay_output(child)) {
    }
    show_line(child);
}

// Gives it time to end by itself, and returns its status.
static int end_process(Child *child, double seconds) {
    shutdown(child->channel, SHUT_WR);
    if (!process_ends_within(child->process, seconds)) {
        kill(child->process, SIGTERM);
        process_ends_within(child->process, SECONDS_TO_END);
    }
    kill(-child->process, SIGKILL);
    if (child->guard != 0) { // before the group's id is free to be another's
        kill(child->guard, SIGKILL);
        process_wait(child->guard);
    }
    int status = process_wait(child->process);
    child->process = 0;
    return status;
}

void child_kill(Child *child) {
    end_process(child, 0);
}

bool child_await_end(Child *child, Error *error) {
    Arena arena = {0};
    int status = end_process(child, SECONDS_TO_END);
    error_record(error, ERROR_RUNTIME, "its process ended with %s",
                 process_describe_status(&arena, status));
    arena_free(&arena);
    return false;
}

void child_free(Child *child) {
    if (child == NULL) {
        return;
    }
    if (child->process != 0) {
        end_process(child, SECONDS_TO_END);
    }
    child_flush_output(child);
    int descriptors[] = {child->channel, child->output, child->lifeline};
    for (int64_t index = 0; index < COUNT_OF(descriptors); index++) {
        if (descriptors[index] >= 0) {
            close(descriptors[index]);
        }
    }
    buffer_free(&child->line);
    free(child);
}
