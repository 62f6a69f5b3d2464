#include "train/recipe.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/integer.h"
#include "formats/yaml_file.h"
#include "train/recipe_keys.h"

// One per row of RECIPE_KEYS.
struct RecipeOrigin {
    const char *place;
};

static bool set_from_text(const RecipeKey *key, Recipe *recipe, const char *text, Error *error) {
    json_object *value = NULL;
    bool takes_yaml =
        recipe_key_is_list(key) || key->kind == KEY_COLUMNS || key->kind == KEY_REWARDS;
    if (takes_yaml && (text[0] == '[' || text[0] == '{')) {
        if (!yaml_parse(text, &value, error)) {
            return error_prefix(error, "%s", key->name);
        }
    } else if (key->kind == KEY_TEXT || strcmp(text, "null") != 0) {
        value = json_object_new_string(text);
    }
    bool ok = recipe_key_set(key, recipe, value, error);
    json_object_put(value);
    return ok;
}

static bool set_defaults(Recipe *recipe, Error *error) {
    *recipe = (Recipe){0};
    recipe->origins = ARENA_ARRAY(&recipe->arena, struct RecipeOrigin, RECIPE_KEY_COUNT);
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        const RecipeKey *key = &RECIPE_KEYS[index];
        if (key->fallback != NULL) {
            set_from_text(key, recipe, key->fallback, error);
        } else {
            recipe_key_set(key, recipe, NULL, error);
        }
    }
    return !error_failed(error);
}

// NULL where the key's usual default holds.
static const char *dependent_default(const RecipeKey *key, const Recipe *recipe) {
    const char *with_lora = recipe->lora_rank > 0 ? key->lora_fallbacks[recipe->task] : NULL;
    return with_lora != NULL ? with_lora : key->task_fallbacks[recipe->task];
}

// The task or the rank may be the last key that is given, so these come after all of them.
void recipe_apply_dependent_defaults(Recipe *recipe) {
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        const RecipeKey *key = &RECIPE_KEYS[index];
        const char *fallback = dependent_default(key, recipe);
        if (fallback != NULL && recipe->origins[index].place == NULL) {
            set_from_text(key, recipe, fallback, &(Error){0});
        }
    }
    if (recipe->lora_rank > 0 && recipe->lora_alpha == RECIPE_UNSET) {
        recipe->lora_alpha = 2 * (double)recipe->lora_rank;
    }
}

// Finds a key that the user gave, and notes where.
static const RecipeKey *claim_key(Recipe *recipe, const char *name, const char *place,
                                  Error *error) {
    const RecipeKey *key = recipe_key_find(name);
    if (key == NULL) {
        recipe_key_refuse(name, error);
    } else {
        recipe->origins[key - RECIPE_KEYS].place = place;
    }
    return key;
}

static bool apply_settings(Recipe *recipe, const char *path, json_object *settings,
                           const Map *lines, Error *error) {
    json_object_object_foreach(settings, name, value) {
        const char *place =
            arena_format(&recipe->arena, "%s: line %" PRId64, path, map_get_string(lines, name, 0));
        const RecipeKey *key = claim_key(recipe, name, place, error);
        if (key == NULL || !recipe_key_set(key, recipe, value, error)) {
            return error_prefix(error, "%s", place);
        }
        recipe_key_resolve_paths(key, recipe, path);
    }
    return true;
}

static bool apply_file(Recipe *recipe, const char *path, Error *error) {
    Map lines = {0};
    json_object *settings = yaml_read_file(path, &lines, error);
    bool ok = settings != NULL && apply_settings(recipe, path, settings, &lines, error);
    json_object_put(settings);
    map_free(&lines);
    return ok;
}

static bool apply_word(Recipe *recipe, const char *word, Error *error) {
    const char *start = word + strspn(word, "-");
    size_t name_size = strcspn(start, "=");
    char *name = arena_copy(&recipe->arena, start, (int64_t)name_size);
    if (start != word) {
        for (char *dash = strchr(name, '-'); dash != NULL; dash = strchr(dash, '-')) {
            *dash = '_';
        }
        if (recipe_key_find(name) == NULL) {
            return recipe_key_refuse(name, error);
        }
        return error_set(error, ERROR_INPUT, "%s: write settings as %s=VALUE", word, name);
    }
    if (name_size == 0 || start[name_size] != '=') {
        return error_set(error, ERROR_INPUT,
                         "expected key=value, found \"%s\"; put a value that has spaces in quotes, "
                         "and join a list's items with commas",
                         word);
    }
    const RecipeKey *key = claim_key(recipe, name, "command line", error);
    return key != NULL && set_from_text(key, recipe, start + name_size + 1, error);
}

// A path may hold an equals sign, as in `sweep/lr=1e-5/recipe.yaml`, but no key holds a slash.
static bool names_a_file(const char *word) {
    size_t name_size = strcspn(word, "=");
    return word[0] != '-' && (word[name_size] == '\0' || memchr(word, '/', name_size) != NULL);
}

// A file with another ending is more often a model or a data set that was given without its key.
static bool apply_first_word(Recipe *recipe, const char *word, Error *error) {
    if (folder_exists(word)) {
        return error_set(error, ERROR_INPUT,
                         "%s is a folder, and no recipe file; give its key, as in model=%s", word,
                         word);
    }
    if (apply_file(recipe, word, error)) {
        return true;
    }
    const char *ending = strrchr(word, '.');
    if (ending != NULL && (strcmp(ending, ".yaml") == 0 || strcmp(ending, ".yml") == 0)) {
        return false;
    }
    return error_prefix(error, "the first word is not key=value, so it is read as a recipe file");
}

bool recipe_parse(Recipe *recipe, int word_count, const char *const *words, Error *error) {
    bool has_file = word_count > 0 && names_a_file(words[0]) && recipe_key_find(words[0]) == NULL;
    if (!set_defaults(recipe, error) || (has_file && !apply_first_word(recipe, words[0], error))) {
        return false;
    }
    for (int index = has_file; index < word_count; index++) {
        if (!apply_word(recipe, words[index], error)) {
            return error_prefix(error, "command line");
        }
    }
    recipe_apply_dependent_defaults(recipe);
    return true;
}

bool recipe_read(Recipe *recipe, const char *path, Error *error) {
    if (!set_defaults(recipe, error) || !apply_file(recipe, path, error)) {
        return false;
    }
    recipe_apply_dependent_defaults(recipe);
    return true;
}

void recipe_free(Recipe *recipe) {
    arena_free(&recipe->arena);
    *recipe = (Recipe){0};
}

const char *recipe_origin(const Recipe *recipe, const char *key) {
    const RecipeKey *found = recipe_key_find(key);
    return found != NULL ? recipe->origins[found - RECIPE_KEYS].place : NULL;
}

bool recipe_list_is_random(RecipeList list) {
    return list.count == 1 && strcmp(list.items[0], "random") == 0;
}

int64_t recipe_warmup_steps(const Recipe *recipe, int64_t total_steps) {
    return recipe->warmup_steps != RECIPE_UNSET ? recipe->warmup_steps
                                                : divide_up(3 * total_steps, 100);
}

void recipe_format(const Recipe *recipe, Buffer *text) {
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        const RecipeKey *key = &RECIPE_KEYS[index];
        if (key->group != NULL) {
            buffer_format(text, "%s# %s\n", index > 0 ? "\n" : "", key->group);
        }
        buffer_format(text, "%s: ", key->name);
        recipe_key_format(key, recipe, text);
        buffer_append_byte(text, '\n');
    }
}

bool recipe_write(const Recipe *recipe, const char *path, Error *error) {
    Buffer text = {0};
    recipe_format(recipe, &text);
    bool ok = file_write(path, text.bytes, text.size, error);
    buffer_free(&text);
    return ok;
}

int recipe_differences(const Recipe *before, const Recipe *after, Buffer *text) {
    Arena arena = {0};
    int count = 0;
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        const RecipeKey *key = &RECIPE_KEYS[index];
        if (!recipe_key_changes_learning(key, before) || !recipe_key_changes_learning(key, after)) {
            continue;
        }
        const char *was = recipe_key_text(key, before, &arena);
        const char *now = recipe_key_text(key, after, &arena);
        if (strcmp(was, now) != 0) {
            buffer_format(text, "%s%s: was %s, now %s", count > 0 ? "; " : "", key->name, was, now);
            count++;
        }
    }
    arena_free(&arena);
    return count;
}
