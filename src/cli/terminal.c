#include "cli/terminal.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utf8proc.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/unicode_control.h"
#include "base/utf8.h"

#define ERASE_LINE "\r\033[K"

static const double SECONDS_BETWEEN_REDRAWS = 0.1;
static const double SECONDS_BETWEEN_PLAIN_LINES = 10;

static bool is_capable_terminal(int descriptor) {
    return isatty(descriptor) && strcmp(environment_or("TERM", ""), "dumb") != 0;
}

void terminal_escape(Buffer *escaped, const char *text, int64_t size) {
    for (int64_t done = 0; done < size;) {
        int32_t code = 0;
        int64_t length = utf8proc_iterate((const uint8_t *)text + done, size - done, &code);
        if (length < 1) {
            buffer_append_string(escaped, UTF8_REPLACEMENT);
            length = 1;
        } else if (unicode_is_control(code)) {
            buffer_format(escaped, "\\u%04x", code);
        } else {
            buffer_append(escaped, text + done, length);
        }
        done += length;
    }
}

// A live line that wrapped could not be redrawn. No character is wider than its bytes are many.
static void cut_to_one_row(Buffer *line) {
    struct winsize window = {0};
    bool has_size = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 1;
    int64_t room = (has_size ? window.ws_col : 80) - 1;
    const char *text = buffer_string(line);
    int64_t size = (int64_t)strcspn(text, "\n\t");
    while (size > room || (size > 0 && utf8_continues(text[size]))) {
        size--;
    }
    buffer_truncate(line, size);
}

// Replaces the live line. The caller holds the lock of standard error.
static void show(Terminal *terminal, const char *text, bool stays) {
    Buffer line = {0};
    terminal_escape(&line, text, (int64_t)strlen(text));
    if (!stays) {
        cut_to_one_row(&line);
    }
    fprintf(stderr, "%s%s%s", terminal->has_live_line ? ERASE_LINE : "", buffer_string(&line),
            stays ? "\n" : "");
    terminal->has_live_line = !stays;
    terminal->shown_at = clock_seconds();
    buffer_free(&line);
}

static void show_message(void *terminal, const char *text) {
    flockfile(stderr);
    show(terminal, text, true);
    funlockfile(stderr);
}

static void show_progress(void *context, const char *text, int64_t done, int64_t total) {
    Terminal *terminal = context;
    double pause = terminal->is_live ? SECONDS_BETWEEN_REDRAWS : SECONDS_BETWEEN_PLAIN_LINES;
    flockfile(stderr);
    if (done >= total) {
        terminal_close(terminal);
    } else if (clock_seconds() - terminal->shown_at >= pause) {
        show(terminal, text, !terminal->is_live);
    }
    funlockfile(stderr);
}

void terminal_open(Terminal *terminal) {
    *terminal = (Terminal){
        .reporter = {show_message, show_progress, terminal},
        .is_live = is_capable_terminal(STDERR_FILENO),
        .shown_at = clock_seconds(),
    };
}

void terminal_close(Terminal *terminal) {
    if (terminal->has_live_line) {
        fputs(ERASE_LINE, stderr);
        terminal->has_live_line = false;
    }
}

bool terminal_has_colours(void) {
    return is_capable_terminal(STDOUT_FILENO) && environment_or("NO_COLOR", NULL) == NULL;
}

bool terminal_print_escaped(Buffer *text, Error *error) {
    size_t size = (size_t)text->size;
    if (fwrite(buffer_string(text), 1, size, stdout) != size || fflush(stdout) != 0) {
        error_record(error, ERROR_RUNTIME, "standard output: cannot write: %s", strerror(errno));
    }
    buffer_truncate(text, 0);
    return !error_failed(error);
}

bool terminal_print(Buffer *text, Error *error) {
    if (isatty(STDOUT_FILENO)) {
        Buffer escaped = {0};
        terminal_escape(&escaped, text->bytes, text->size);
        buffer_free(text);
        *text = escaped;
    }
    return terminal_print_escaped(text, error);
}
