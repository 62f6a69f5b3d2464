#include <string.h>

#include "cli/command.h"
#include "tables.h"
#include "train/recipe_keys.h"

// Fish gives a backslash a meaning inside single quotes, so that goes outside them too.
static void append_quoted(const char *word, Buffer *text) {
    buffer_append_string(text, " '");
    for (; *word != '\0'; word++) {
        if (*word == '\'' || *word == '\\') {
            buffer_format(text, "'\\%c'", *word);
        } else {
            buffer_append_byte(text, *word);
        }
    }
    buffer_append_byte(text, '\'');
}

// A command that reads its own words lists them in its details, as "  --rounds N" or "  a=, b=".
static void append_own_words(const char *details, Buffer *text) {
    for (const char *line = strstr(details, "\n  "); line != NULL; line = strstr(line, "\n  ")) {
        line++;
        do {
            line += 2;
            int size = (int)strcspn(line, " =\n");
            size += line[size] == '=';
            if (line[0] == '-' || (size > 0 && line[size - 1] == '=')) {
                buffer_format(text, " %.*s", size, line);
            }
            line += size;
        } while (line[0] == ',' && line[1] == ' ');
    }
}

static void append_command(const Command *command, Buffer *text) {
    // compare hands its keys on to train.
    const char *keys = command == &COMMAND_COMPARE ? COMMAND_TRAIN.keys : command->keys;
    buffer_format(text, "_ingot_command %s", command->name);
    append_quoted(command->summary, text);
    buffer_append_string(text, " '--help --json");
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        if (recipe_word_index(keys, RECIPE_KEYS[index].name) >= 0) {
            buffer_format(text, " %s=", RECIPE_KEYS[index].name);
        }
    }
    if (command->reads_words) {
        append_own_words(command->details, text);
    }
    buffer_append_string(text, "'\n");
}

static const char *values_of(const RecipeKey *key) {
    switch (key->kind) {
    case KEY_CHOICE:
        return key->choices;
    case KEY_BOOLEAN:
        return "true false";
    case KEY_PATH:
    case KEY_PATHS:
    case KEY_REWARDS:
        return "FILES";
    default:
        return "";
    }
}

void completion_format_tables(Buffer *text) {
    for (int64_t index = 0; index < COMMAND_COUNT; index++) {
        append_command(COMMANDS[index], text);
    }
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        const RecipeKey *key = &RECIPE_KEYS[index];
        buffer_format(text, "_ingot_key %s=", key->name);
        append_quoted(key->help, text);
        append_quoted(values_of(key), text);
        buffer_append_byte(text, '\n');
    }
}
