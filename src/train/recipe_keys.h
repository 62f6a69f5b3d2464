// The table of recipe keys, which drives parsing, checking, writing, --help and the reference.
#pragma once

#include <stddef.h>

#include "formats/json.h"
#include "train/recipe.h"

typedef enum {
    KEY_CHOICE,  // an enum, whose values are the places in `choices`
    KEY_BOOLEAN, // bool
    KEY_INTEGER, // int64_t
    KEY_NUMBER,  // double
    KEY_SIZE,    // int64_t, in bytes
    KEY_TEXT,    // const char *, verbatim
    KEY_NAME,    // const char *, not empty
    KEY_NAMES,   // RecipeList of those
    KEY_TEXTS,   // RecipeList of names too, but commas do not part them
    KEY_COLUMNS, // ColumnNames
    KEY_PATH,    // const char *, not empty, with a leading `~/` expanded
    KEY_PATHS,   // RecipeList of those
    KEY_REWARDS, // RecipeRewards
} KeyKind;

typedef struct {
    const char *name;
    size_t offset; // of its field in Recipe
    KeyKind kind;
    const char *fallback; // as a user would write it; NULL means no value, and allows `null`
    const char *help;
    const char *group; // set on a group's first key
    bool changes_learning;
    bool needs_sampling; // for that, so other tasks learn the same with any value
    bool is_per_entry;   // an entry of a list of data sets may have its own value
    // Where not NULL, these replace `fallback` for a task, and for a task with LoRA.
    const char *task_fallbacks[RECIPE_TASK_COUNT];
    const char *lora_fallbacks[RECIPE_TASK_COUNT];

    double minimum;
    double maximum;
    bool excludes_minimum;
    bool excludes_maximum;
    bool takes_booleans; // an integer key's: false is 1, and true is RECIPE_ALL
    const char *choices; // words, separated by spaces
} RecipeKey;

extern const RecipeKey RECIPE_KEYS[];
extern const int64_t RECIPE_KEY_COUNT;

static inline bool recipe_key_changes_learning(const RecipeKey *key, const Recipe *recipe) {
    return key->changes_learning && (!key->needs_sampling || recipe_is_reinforcement(recipe));
}

// NULL if there is no such key.
const RecipeKey *recipe_key_find(const char *name);

// Records why `name` is not a key, with the likeliest remedy, and returns false.
bool recipe_key_refuse(const char *name, Error *error);

// Checks and stores a value: a string, a list, a mapping, or NULL for `null`.
bool recipe_key_set(const RecipeKey *key, Recipe *recipe, json_object *value, Error *error);

// Replaces a leading `$RECIPE_DIR` in the key's paths with the folder of the recipe `file`.
void recipe_key_resolve_paths(const RecipeKey *key, Recipe *recipe, const char *file);

// The key's value as YAML: appended, or as a string.
void recipe_key_format(const RecipeKey *key, const Recipe *recipe, Buffer *text);
const char *recipe_key_text(const RecipeKey *key, const Recipe *recipe, Arena *arena);

// Appends "; X for TASK" for each task with a default of its own. `quote` goes around the values.
void recipe_key_format_dependent_defaults(const RecipeKey *key, const char *quote, Buffer *text);

// Appends what the key accepts, such as "an integer from 1 to 1024, or auto".
void recipe_key_describe(const RecipeKey *key, Buffer *text);

// The kinds that are not scalars, for recipe_key_set() and recipe_key_format().
bool recipe_key_is_list(const RecipeKey *key);
bool recipe_list_set(const RecipeKey *key, Arena *arena, json_object *value, RecipeList *list,
                     Error *error);
void recipe_list_format(RecipeList list, Buffer *text);
bool recipe_columns_set(Arena *arena, json_object *value, ColumnNames *columns, Error *error);
void recipe_columns_format(const ColumnNames *columns, Buffer *text);
bool recipe_rewards_set(Arena *arena, json_object *value, RecipeRewards *rewards, Error *error);
void recipe_rewards_format(RecipeRewards rewards, Buffer *text);

// A list, a string split at its commas, or any other value alone, as an array to release.
json_object *recipe_as_list(json_object *value);

// Sizes such as 29.5GiB, in bytes.
bool recipe_size_parse(const char *text, int64_t *bytes);
void recipe_size_format(int64_t bytes, Buffer *text);

// Checks and stores a value that must be a string, in a field of the key's kind.
bool recipe_scalar_set(const RecipeKey *key, Arena *arena, json_object *value, void *field,
                       Error *error);

// Appends the word at a place among space-separated `words`.
void recipe_append_word(const char *words, int place, Buffer *text);

// The place of `word` among space-separated `words`, or -1. `words` may be NULL.
int recipe_word_index(const char *words, const char *word);
