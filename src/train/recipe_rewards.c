// The value of `reward`: a list of names, or of mappings with a name and options. What the names
// mean, and which options each takes, is for rl/rewards.c to say.
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "formats/yaml_file.h"
#include "train/recipe_keys.h"

#define OPTION(field, key_kind) #field, offsetof(RecipeReward, field), key_kind

static const RecipeReward DEFAULTS = {.weight = 1};

// The name comes first.
static const RecipeKey OPTIONS[] = {
    {OPTION(name, KEY_PATH)},
    {OPTION(weight, KEY_NUMBER), .minimum = -1e6, .maximum = 1e6},
    {OPTION(label, KEY_NAME)},
    {OPTION(lenient, KEY_BOOLEAN)},
    {OPTION(all_or_nothing, KEY_BOOLEAN)},
    {OPTION(color, KEY_NAME)},
    {OPTION(style, KEY_NAME)},
    {OPTION(pattern, KEY_NAME)},
    {OPTION(timeout, KEY_NUMBER), .maximum = 86400, .excludes_minimum = true},
    {OPTION(model, KEY_PATH)},
    {OPTION(tokenizer, KEY_PATH)},
    {OPTION(cosine, KEY_BOOLEAN)},
};

static bool set_option(Arena *arena, const char *name, json_object *value, RecipeReward *reward,
                       Error *error) {
    Buffer known = {0};
    for (int64_t index = 0; index < COUNT_OF(OPTIONS); index++) {
        const RecipeKey *option = &OPTIONS[index];
        if (strcmp(name, option->name) == 0) {
            buffer_free(&known);
            return recipe_scalar_set(option, arena, value, (char *)reward + option->offset, error);
        }
        buffer_format(&known, "%s%s", index > 0 ? ", " : "", option->name);
    }
    error_record(error, ERROR_INPUT, "unknown key \"%s\": an entry takes %s", name, known.bytes);
    buffer_free(&known);
    return false;
}

static bool set_entry(Arena *arena, json_object *item, RecipeReward *reward, Error *error) {
    *reward = DEFAULTS;
    if (!json_object_is_type(item, json_type_object)) {
        return set_option(arena, "name", item, reward, error);
    }
    json_object_object_foreach(item, name, value) {
        if (!set_option(arena, name, value, reward, error)) {
            return false;
        }
    }
    return reward->name != NULL ||
           error_set(error, ERROR_INPUT, "it has no name, as in {name: math, weight: 2}");
}

bool recipe_rewards_set(Arena *arena, json_object *value, RecipeRewards *rewards, Error *error) {
    json_object *items = recipe_as_list(value);
    int64_t count = json_count(items);
    *rewards = (RecipeRewards){ARENA_ARRAY(arena, RecipeReward, count), count};
    bool ok = true;
    for (int64_t index = 0; ok && index < count; index++) {
        ok = set_entry(arena, json_item(items, index), &rewards->items[index], error) ||
             error_prefix(error, "entry %" PRId64, index + 1);
    }
    json_object_put(items);
    return ok;
}

// Nothing, if the entry leaves it as it is by default.
static void format_option(const RecipeKey *option, const RecipeReward *reward, Buffer *text) {
    const void *value = (const char *)reward + option->offset;
    const void *usual = (const char *)&DEFAULTS + option->offset;
    if (option->kind == KEY_BOOLEAN) {
        if (*(const bool *)value) {
            buffer_format(text, ", %s: true", option->name);
        }
    } else if (option->kind == KEY_NUMBER) {
        if (*(const double *)value != *(const double *)usual) {
            buffer_format(text, ", %s: ", option->name);
            yaml_append_number(text, *(const double *)value);
        }
    } else if (*(const char *const *)value != NULL) {
        buffer_format(text, ", %s: ", option->name);
        yaml_append_string(text, *(const char *const *)value);
    }
}

static void format_entry(const RecipeReward *reward, Buffer *text) {
    Buffer options = {0};
    for (int64_t index = 1; index < COUNT_OF(OPTIONS); index++) {
        format_option(&OPTIONS[index], reward, &options);
    }
    buffer_append_string(text, options.size > 0 ? "{name: " : "");
    yaml_append_string(text, reward->name);
    buffer_format(text, "%s%s", buffer_string(&options), options.size > 0 ? "}" : "");
    buffer_free(&options);
}

void recipe_rewards_format(RecipeRewards rewards, Buffer *text) {
    buffer_append_byte(text, '[');
    for (int64_t index = 0; index < rewards.count; index++) {
        buffer_append_string(text, index > 0 ? ", " : "");
        format_entry(&rewards.items[index], text);
    }
    buffer_append_byte(text, ']');
}
