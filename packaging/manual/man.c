#include <string.h>

#include "cli/command.h"
#include "tables.h"
#include "train/recipe_keys.h"

static void append_escaped(const char *start, size_t size, Buffer *text) {
    static const char SPECIAL[] = "\\-'`~^";
    static const char *const ESCAPES[] = {"\\e", "\\-", "\\(aq", "\\(ga", "\\(ti", "\\(ha"};
    for (size_t index = 0; index < size; index++) {
        const char *special = strchr(SPECIAL, start[index]);
        if (special != NULL) {
            buffer_append_string(text, ESCAPES[special - SPECIAL]);
        } else {
            buffer_append_byte(text, start[index]);
        }
    }
}

// \& keeps a line that starts with a dot from being a request.
static void append_line(const char *start, size_t size, Buffer *text) {
    buffer_append_string(text, "\\&");
    append_escaped(start, size, text);
    buffer_append_byte(text, '\n');
}

// Appends `line`, and frees it.
static void take_line(Buffer *line, Buffer *text) {
    append_line(buffer_string(line), (size_t)line->size, text);
    buffer_free(line);
}

// An indented line is an example, or an option and its meaning with a gap between them.
static void append_indented(const char *line, size_t size, Buffer *text) {
    const char *gap = memmem(line, size, "  ", 2);
    size_t term_size = gap != NULL ? (size_t)(gap - line) : size;
    buffer_append_string(text, gap != NULL ? ".TP\n.B " : ".IP\n.B ");
    append_line(line, term_size, text);
    if (gap != NULL) {
        size_t skipped = term_size + strspn(gap, " ");
        append_line(line + skipped, size - skipped, text);
    }
}

static void append_details(const char *details, Buffer *text) {
    bool starts_paragraph = true;
    for (const char *line = details; *line != '\0'; line += *line == '\n') {
        size_t size = strcspn(line, "\n");
        size_t indent = strspn(line, " ");
        if (indent > 0) {
            append_indented(line + indent, size - indent, text);
        } else if (size > 0) {
            buffer_append_string(text, starts_paragraph ? ".PP\n" : "");
            append_line(line, size, text);
        }
        starts_paragraph = indent > 0 || size == 0;
        line += size;
    }
}

static void append_key_names(const Command *command, Buffer *text) {
    Buffer line = {0};
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        const char *name = RECIPE_KEYS[index].name;
        if (recipe_word_index(command->keys, name) >= 0) {
            buffer_format(&line, "%s%s", line.size == 0 ? "Keys: " : ", ", name);
        }
    }
    if (line.size > 0) {
        buffer_append_string(text, ".PP\n");
        take_line(&line, text);
    }
}

void man_format_commands(Buffer *text) {
    for (int64_t index = 0; index < COMMAND_COUNT; index++) {
        const Command *command = COMMANDS[index];
        Buffer line = {0};
        buffer_format(text, ".SS %s\n", command->name);
        buffer_format(&line, "%s.", command->summary);
        take_line(&line, text);

        buffer_append_string(text, ".IP\n.B ");
        buffer_format(&line, "ingot %s %s", command->name, command->usage);
        take_line(&line, text);
        append_details(command->details, text);
        append_key_names(command, text);
    }
}

void man_format_keys(Buffer *text) {
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        const RecipeKey *key = &RECIPE_KEYS[index];
        if (key->group != NULL) {
            buffer_format(text, ".SS %s\n", key->group);
        }
        Buffer line = {0};
        buffer_format(text, ".TP\n.B %s\n", key->name);
        buffer_format(&line, "%s. Takes ", key->help);
        recipe_key_describe(key, &line);
        buffer_format(&line, ". Default: %s", key->fallback != NULL ? key->fallback : "null");
        recipe_key_format_dependent_defaults(key, "", &line);
        buffer_append_byte(&line, '.');
        take_line(&line, text);
    }
}
