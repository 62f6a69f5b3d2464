// The table of keys in words: for --help, and for docs/recipes.md.
#include <string.h>

#include "train/recipe_keys.h"

void recipe_key_format_dependent_defaults(const RecipeKey *key, const char *quote, Buffer *text) {
    for (int task = 0; task < RECIPE_TASK_COUNT; task++) {
        const char *const fallbacks[] = {key->task_fallbacks[task], key->lora_fallbacks[task]};
        for (int has_lora = 0; has_lora < 2; has_lora++) {
            if (fallbacks[has_lora] != NULL) {
                buffer_format(text, "; %s%s%s for %s", quote, fallbacks[has_lora], quote, quote);
                recipe_append_word(recipe_key_find("task")->choices, task, text);
                buffer_format(text, "%s%s", quote, has_lora ? " with LoRA" : "");
            }
        }
    }
}

void recipe_format_help(const char *names, Buffer *text) {
    const char *heading = NULL; // of the current group, until one of its keys is shown
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        const RecipeKey *key = &RECIPE_KEYS[index];
        heading = key->group != NULL ? key->group : heading;
        if (recipe_word_index(names, key->name) < 0) {
            continue;
        }
        if (heading != NULL) {
            buffer_format(text, "\n%s:\n", heading);
            heading = NULL;
        }
        int padding = 22 - (int)strlen(key->name);
        buffer_format(text, "  %s=%-*s %s", key->name, padding,
                      key->fallback != NULL ? key->fallback : "", key->help);
        if (key->kind == KEY_CHOICE) {
            buffer_append_string(text, ": ");
            recipe_key_describe(key, text);
        }
        recipe_key_format_dependent_defaults(key, "", text);
        buffer_append_byte(text, '\n');
    }
}

void recipe_format_reference(Buffer *text) {
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        const RecipeKey *key = &RECIPE_KEYS[index];
        if (key->group != NULL) {
            buffer_format(text, "\n### %s\n\n| Key | Default | Takes | Meaning |\n", key->group);
            buffer_append_string(text, "|---|---|---|---|\n");
        }
        buffer_format(text, "| `%s`%s | `%s`", key->name, key->changes_learning ? " †" : "",
                      key->fallback != NULL ? key->fallback : "null");
        recipe_key_format_dependent_defaults(key, "`", text);
        buffer_append_string(text, " | ");
        recipe_key_describe(key, text);
        buffer_format(text, " | %s |\n", key->help);
    }
}
