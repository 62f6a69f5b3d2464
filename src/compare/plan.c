#include <inttypes.h>
#include <string.h>

#include "base/integer.h"
#include "compare/comparison.h"
#include "train/recipe_keys.h"

#define DEFAULT_FOLDER "out/compare"

enum {
    DEFAULT_STEPS = 12,
    MOST_STEPS = 100000,
    MOST_DEFAULT_WARMUP = 5,
};

// Both sides take the same steps, and neither saves nor evaluates.
static const char FIXED_KEYS[] =
    "output_dir max_steps epochs save save_steps eval_dataset validation_split eval_steps profile";

// The first comma that is outside a list's brackets, or NULL.
static const char *find_separator(const char *values) {
    int64_t depth = 0;
    for (const char *place = values; *place != '\0'; place++) {
        depth += (*place == '[' || *place == '{') - (*place == ']' || *place == '}');
        if (*place == ',' && depth == 0) {
            return place;
        }
    }
    return NULL;
}

static bool split_settings(Comparison *comparison, const char *vary, Error *error) {
    const char *equals = strchr(vary, '=');
    const char *comma = equals != NULL ? find_separator(equals + 1) : NULL;
    if (comma == NULL || find_separator(comma + 1) != NULL) {
        return error_set(error, ERROR_INPUT,
                         "expected a key and two values, as in fuse=false,true; a list goes in "
                         "brackets, as in dataset=[a.jsonl,b.jsonl],c.jsonl");
    }
    Arena *arena = &comparison->arena;
    const char *key = arena_copy(arena, vary, equals - vary);
    comparison->key = key;
    comparison->sides[SIDE_A].setting = arena_copy(arena, vary, comma - vary);
    comparison->sides[SIDE_B].setting = arena_format(arena, "%s=%s", key, comma + 1);
    if (recipe_key_find(key) == NULL) {
        return recipe_key_refuse(key, error);
    }
    return recipe_word_index(FIXED_KEYS, key) < 0 ||
           error_set(error, ERROR_INPUT,
                     "%s cannot be varied: both sides take the same steps, and are timed without "
                     "saving, evaluating or profiling",
                     key);
}

static bool parse_side(Comparison *comparison, const CompareRequest *request, Side *side,
                       Error *error) {
    int count = request->word_count;
    const char **words = ARENA_ARRAY(&comparison->arena, const char *, count + 1);
    for (int index = 0; index < count; index++) {
        words[index] = request->words[index];
    }
    words[count] = side->setting;
    return recipe_parse(&side->recipe, count + 1, words, error);
}

static Outcome outcome_of(const Recipe *recipe) {
    if (!recipe_is_reinforcement(recipe)) {
        return OUTCOME_LOSSES;
    }
    return recipe_is_flow(recipe) ? OUTCOME_REWARDS : OUTCOME_COMPLETIONS;
}

static bool check_tasks(Comparison *comparison, Error *error) {
    const Side *a = &comparison->sides[SIDE_A];
    const Side *b = &comparison->sides[SIDE_B];
    comparison->outcome = outcome_of(&a->recipe);
    bool is_one_medium = recipe_is_flow(&a->recipe) == recipe_is_flow(&b->recipe);
    return (is_one_medium && comparison->outcome == outcome_of(&b->recipe)) ||
           error_set(error, ERROR_INPUT, "%s cannot be compared with %s: only one of them %s",
                     a->setting, b->setting,
                     is_one_medium ? "samples what it learns from" : "is for images");
}

// A recipe file's max_steps is meant for a whole training, so it can only shorten the runs.
static bool choose_steps(Comparison *comparison, const CompareRequest *request, Error *error) {
    const Recipe *recipe = &comparison->sides[SIDE_A].recipe;
    int64_t steps = recipe->max_steps;
    if (steps == RECIPE_UNSET) {
        steps = DEFAULT_STEPS;
    } else if (strcmp(recipe_origin(recipe, "max_steps"), "command line") != 0) {
        steps = min64(steps, DEFAULT_STEPS);
    }
    comparison->steps = steps;
    comparison->warmup = request->warmup != RECIPE_UNSET
                             ? request->warmup
                             : min64(divide_up(steps, 4), MOST_DEFAULT_WARMUP);
    if (steps > MOST_STEPS) {
        return error_set(error, ERROR_INPUT, "max_steps: a compared run takes at most %d steps",
                         MOST_STEPS);
    }
    return comparison->warmup < steps ||
           error_set(error, ERROR_INPUT,
                     "no step is left to time, as a run takes %" PRId64 " and its warm-up %" PRId64
                     "; raise max_steps, or lower --warmup",
                     steps, comparison->warmup);
}

bool comparison_plan(Comparison *comparison, const CompareRequest *request,
                     const Reporter *reporter, Error *error) {
    if (!split_settings(comparison, request->vary, error)) {
        return error_prefix(error, "--vary %s", request->vary);
    }
    Side *sides = comparison->sides;
    if (!parse_side(comparison, request, &sides[SIDE_A], error) ||
        !parse_side(comparison, request, &sides[SIDE_B], error) ||
        !check_tasks(comparison, error) || !choose_steps(comparison, request, error)) {
        return false;
    }
    const char *folder = sides[SIDE_A].recipe.output_dir;
    comparison->folder = folder != NULL ? folder : DEFAULT_FOLDER;
    comparison->rounds = request->rounds;
    for (int side = 0; side < SIDES; side++) {
        Recipe *recipe = &sides[side].recipe;
        recipe->output_dir = NULL; // each run is given its own
        recipe->max_steps = comparison->steps;
        recipe->save = false;
        recipe->eval_dataset = (RecipeList){0};
        recipe->validation_split = 0;
        recipe->profile = false;
    }
    report_message(reporter,
                   "comparing A (%s) with B (%s): %" PRId64 " rounds, in runs of %" PRId64
                   " steps, %" PRId64 " of them warm-up",
                   sides[SIDE_A].setting, sides[SIDE_B].setting, comparison->rounds,
                   comparison->steps, comparison->warmup);
    return true;
}

void comparison_free(Comparison *comparison) {
    for (int side = 0; side < SIDES; side++) {
        recipe_free(&comparison->sides[side].recipe);
        array_free(&comparison->sides[side].model_files);
        array_free(&comparison->sides[side].data_files);
    }
    free(comparison->diagnosis);
    array_free(&comparison->runs);
    arena_free(&comparison->arena);
    *comparison = (Comparison){0};
}
