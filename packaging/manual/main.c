// write_manual TEMPLATE OUTPUT fills in the man page or a shell's completion. The build runs it.
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/prefix.h"
#include "tables.h"

static void format_version(Buffer *text) {
    buffer_append_string(text, INGOT_VERSION);
}

static const struct {
    const char *mark;
    void (*format)(Buffer *text);
} BLANKS[] = {
    {"@VERSION@", format_version},
    {"@COMMANDS@\n", man_format_commands},
    {"@KEYS@\n", man_format_keys},
    {"@TABLES@\n", completion_format_tables},
};

// Appends what the start of `rest` stands for, and returns the text after that.
static const char *append_next(const char *rest, Buffer *text) {
    for (int64_t index = 0; index < COUNT_OF(BLANKS); index++) {
        if (has_prefix(rest, BLANKS[index].mark)) {
            BLANKS[index].format(text);
            return rest + strlen(BLANKS[index].mark);
        }
    }
    buffer_append_byte(text, *rest);
    return rest + 1;
}

int main(int count, char **arguments) {
    if (count != 3) {
        fputs("usage: write_manual TEMPLATE OUTPUT\n", stderr);
        return 2;
    }
    Error error = {0};
    Buffer template = {0};
    Buffer text = {0};
    if (file_read(arguments[1], &template, &error)) {
        for (const char *rest = buffer_string(&template); *rest != '\0';) {
            rest = append_next(rest, &text);
        }
        file_write(arguments[2], text.bytes, text.size, &error);
    }
    buffer_free(&template);
    buffer_free(&text);
    if (error_failed(&error)) {
        fprintf(stderr, "write_manual: %s\n", error.message);
    }
    return error_failed(&error);
}
