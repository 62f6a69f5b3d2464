// Paths that a recipe file gives from its own folder, so that it runs from any other.
#include <string.h>

#include "base/prefix.h"
#include "train/recipe_keys.h"

static const char OWN_FOLDER[] = "$RECIPE_DIR/";

static void resolve(Arena *arena, const char *file, const char **value) {
    if (*value == NULL || !has_prefix(*value, OWN_FOLDER)) {
        return;
    }
    const char *rest = *value + strlen(OWN_FOLDER);
    const char *slash = strrchr(file, '/');
    // Without the dot, a missing folder would be taken for a hub id.
    *value = slash != NULL ? arena_format(arena, "%.*s/%s", (int)(slash - file), file, rest)
                           : arena_format(arena, "./%s", rest);
}

void recipe_key_resolve_paths(const RecipeKey *key, Recipe *recipe, const char *file) {
    void *field = (char *)recipe + key->offset;
    if (key->kind == KEY_PATH || key->kind == KEY_NAME) {
        resolve(&recipe->arena, file, field);
    } else if (key->kind == KEY_PATHS || key->kind == KEY_NAMES) {
        RecipeList *list = field;
        for (int64_t index = 0; index < list->count; index++) {
            resolve(&recipe->arena, file, &list->items[index]);
        }
    } else if (key->kind == KEY_REWARDS) {
        RecipeRewards *rewards = field;
        for (int64_t index = 0; index < rewards->count; index++) {
            RecipeReward *reward = &rewards->items[index];
            resolve(&recipe->arena, file, &reward->name);
            resolve(&recipe->arena, file, &reward->model);
            resolve(&recipe->arena, file, &reward->tokenizer);
        }
    }
}
