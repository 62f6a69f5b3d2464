#include "cli/chat_input.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/utf8.h"

#define TERMINAL_LINE_BYTES 4095 // Linux drops what is typed past these, without a word
#define MILLISECONDS_BETWEEN_LOOKS 50

// Signals are blocked, so none would interrupt a read that waits.
static void read_more(ChatInput *input, Error *error) {
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, MILLISECONDS_BETWEEN_LOOKS) <= 0) {
        return;
    }
    char piece[65536];
    ssize_t size = read(STDIN_FILENO, piece, sizeof piece);
    if (size < 0 && errno != EAGAIN && errno != EINTR) {
        error_record(error, ERROR_RUNTIME, "standard input: cannot read: %s", strerror(errno));
    }
    buffer_append(&input->unread, piece, size > 0 ? size : 0);
    input->has_ended = size == 0 || error_failed(error);
}

// With its LF, CRLF or CR; 0 if no line is whole yet.
static int64_t next_line_size(const ChatInput *input) {
    const char *text = buffer_string(&input->unread);
    int64_t size = input->unread.size;
    for (int64_t end = 0; end < size; end++) {
        bool is_lone_return = text[end] == '\r' && end + 1 < size && text[end + 1] != '\n';
        if (text[end] == '\n' || is_lone_return) {
            return end + 1;
        }
    }
    return input->has_ended ? size : 0;
}

static bool remove_last(Buffer *text, char byte) {
    bool is_there = text->size > 0 && text->bytes[text->size - 1] == byte;
    buffer_truncate(text, text->size - is_there);
    return is_there;
}

static InputOutcome append_line(ChatInput *input, Buffer *message, Error *error) {
    Buffer *unread = &input->unread;
    while (*input->signal == 0 && !input->has_ended && next_line_size(input) == 0) {
        read_more(input, error);
    }
    int64_t size = next_line_size(input);
    if (*input->signal != 0) {
        buffer_truncate(unread, 0);
        return INPUT_INTERRUPTED;
    }
    if (size == 0 || error_failed(error)) {
        return INPUT_ENDED;
    }
    int64_t mark_size = sizeof UTF8_BYTE_ORDER_MARK - 1;
    bool has_mark =
        input->line == 0 && strncmp(unread->bytes, UTF8_BYTE_ORDER_MARK, mark_size) == 0;
    int64_t start = has_mark ? mark_size : 0;
    buffer_append(message, unread->bytes + start, size - start);
    memmove(unread->bytes, unread->bytes + size, (size_t)(unread->size - size));
    buffer_truncate(unread, unread->size - size);
    input->line++;
    remove_last(message, '\n');
    remove_last(message, '\r');
    return input->is_terminal && size > TERMINAL_LINE_BYTES ? INPUT_CUT : INPUT_MESSAGE;
}

static InputOutcome prompt_for_line(ChatInput *input, const char *prompt, Buffer *message,
                                    Error *error) {
    fputs(input->is_terminal ? prompt : "", stderr);
    InputOutcome outcome = append_line(input, message, error);
    bool is_line_open = outcome == INPUT_INTERRUPTED || outcome == INPUT_ENDED;
    fputs(input->is_terminal && is_line_open ? "\n" : "", stderr);
    return outcome;
}

InputOutcome chat_input_read(ChatInput *input, Buffer *message, Error *error) {
    buffer_truncate(message, 0);
    InputOutcome outcome = prompt_for_line(input, "> ", message, error);
    while (outcome == INPUT_MESSAGE && remove_last(message, '\\')) {
        buffer_append_byte(message, '\n');
        outcome = prompt_for_line(input, "  ", message, error);
    }
    bool ends_within = outcome == INPUT_ENDED && message->size > 0 && !error_failed(error);
    return ends_within ? INPUT_MESSAGE : outcome;
}

void chat_input_free(ChatInput *input) {
    buffer_free(&input->unread);
}
