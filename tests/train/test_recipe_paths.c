#include <criterion/criterion.h>
#include <unistd.h>

#include "base/file.h"
#include "support/scratch.h"
#include "train/recipe.h"

static const char RECIPE[] = "model: $RECIPE_DIR/model\n"
                             "dataset: $RECIPE_DIR/a.jsonl,b.jsonl\n"
                             "eval_dataset: [{path: $RECIPE_DIR/c.jsonl}]\n"
                             "reward: [math, $RECIPE_DIR/rewards.py:short,\n"
                             "  {name: preference, model: $RECIPE_DIR/judge,\n"
                             "   tokenizer: $RECIPE_DIR/words}]\n"
                             "tools: $RECIPE_DIR/tools.py:search\n"
                             "environment: $RECIPE_DIR/game.py:Game\n"
                             "prompt: $RECIPE_DIR/text\n";

static void read_from(const char *folder, const char *path, Recipe *recipe) {
    Error error = {0};
    cr_assert(folder_create(folder, &error) && file_write(path, RECIPE, sizeof RECIPE - 1, &error));
    cr_assert(recipe_read(recipe, path, &error), "%s", error.message);
}

Test(recipe_paths, a_file_names_what_lies_beside_it) {
    cr_assert_eq(chdir(scratch_path("")), 0);
    Recipe recipe;
    read_from("one,two", "one,two/run.yaml", &recipe);
    cr_assert_str_eq(recipe.model, "one,two/model");
    cr_assert_eq(recipe.dataset.count, 2);
    cr_assert_str_eq(recipe.dataset.items[0], "one,two/a.jsonl");
    cr_assert_str_eq(recipe.dataset.items[1], "b.jsonl");
    cr_assert_str_eq(recipe.eval_dataset.items[0], "one,two/c.jsonl");
    cr_assert_str_eq(recipe.reward.items[1].name, "one,two/rewards.py:short");
    cr_assert_str_eq(recipe.reward.items[2].model, "one,two/judge");
    cr_assert_str_eq(recipe.reward.items[2].tokenizer, "one,two/words");
    cr_assert_str_eq(recipe.tools.items[0], "one,two/tools.py:search");
    cr_assert_str_eq(recipe.environment, "one,two/game.py:Game");
    cr_assert_str_eq(recipe.prompt, "$RECIPE_DIR/text");
    recipe_free(&recipe);

    read_from(".", "run.yaml", &recipe);
    cr_assert_str_eq(recipe.model, "./model");
    recipe_free(&recipe);
}
