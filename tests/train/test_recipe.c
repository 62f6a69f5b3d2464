#include <criterion/criterion.h>

#include "base/file.h"
#include "base/memory.h"
#include "support/refusal.h"
#include "support/scratch.h"
#include "train/recipe.h"

#define PARSE(recipe, error, ...)                                                                  \
    recipe_parse(recipe, COUNT_OF(((const char *[]){__VA_ARGS__})), (const char *[]){__VA_ARGS__}, \
                 error)

Test(recipe, defaults_are_frozen) {
    Recipe recipe;
    cr_assert(recipe_parse(&recipe, 0, NULL, &(Error){0}));
    cr_assert(recipe.packing && recipe.shuffle && recipe.seed == 42 && recipe.epochs == 1);
    cr_assert(recipe.batch_size == 4 && recipe.max_length == 2048 && recipe.max_grad_norm == 1);
    cr_assert(recipe.learning_rate == 2e-5 && recipe.weight_decay == 0);
    cr_assert(recipe.adam_beta1 == 0.9 && recipe.adam_beta2 == 0.999);
    cr_assert(recipe.adam_epsilon == 1e-8 && recipe.lr_scheduler == RECIPE_SCHEDULER_COSINE);
    cr_assert(recipe.precision == RECIPE_PRECISION_BF16 && recipe.init == RECIPE_INIT_PRETRAINED);
    cr_assert(recipe.threads == RECIPE_AUTO && recipe.max_steps == RECIPE_UNSET);
    cr_assert(recipe_warmup_steps(&recipe, 100) == 3 && recipe_warmup_steps(&recipe, 101) == 4);
    recipe_free(&recipe);
}

Test(recipe, pretraining_has_defaults_of_its_own) {
    Recipe recipe;
    cr_assert(PARSE(&recipe, &(Error){0}, "weight_decay=0", "task=pretrain"));
    cr_assert(recipe.batch_size == 16 && recipe.learning_rate == 1e-4 && !recipe.document_masking);
    cr_assert(recipe.lr_scheduler == RECIPE_SCHEDULER_WSD && recipe.weight_decay == 0);
    recipe_free(&recipe);
    cr_assert(recipe_read(&recipe, scratch_file("run.yaml", "task: pretrain"), &(Error){0}));
    cr_assert(recipe.weight_decay == 0.1 && recipe.packing && recipe.max_length == 2048);
    recipe_free(&recipe);
}

Test(recipe, the_learning_rate_follows_the_task_and_lora) {
    static const struct {
        const char *task;
        const char *rank;
        double rate;
    } CASES[] = {
        {"task=sft", "lora_rank=0", 2e-5},      {"task=sft", "lora_rank=8", 2e-4},
        {"task=pretrain", "lora_rank=8", 2e-4}, {"task=dpo", "lora_rank=0", 1e-6},
        {"task=dpo", "lora_rank=8", 1e-5},
    };
    for (int64_t index = 0; index < COUNT_OF(CASES); index++) {
        Recipe recipe;
        cr_assert(PARSE(&recipe, &(Error){0}, CASES[index].task, CASES[index].rank));
        cr_assert_eq(recipe.learning_rate, CASES[index].rate);
        cr_assert_eq(recipe.lora_alpha, recipe.lora_rank > 0 ? 16 : RECIPE_UNSET);
        recipe_free(&recipe);
    }
}

Test(recipe, sizes_and_names_come_back_from_a_file) {
    static const struct {
        const char *word;
        int64_t bytes;
    } CASES[] = {
        {"device_memory=29.5GiB", INT64_C(59) << 29}, {"device_memory=80GB", 80000000000},
        {"device_memory=512 mib", 512 << 20},         {"device_memory=123456789", 123456789},
        {"device_memory=auto", RECIPE_AUTO},
    };
    for (int64_t index = 0; index < COUNT_OF(CASES); index++) {
        Recipe given;
        Recipe read;
        Error error = {0};
        PARSE(&given, &error, CASES[index].word, "lora_targets=q_proj,mlp.up_proj");
        recipe_write(&given, scratch_path("run.yaml"), &error);
        cr_assert(recipe_read(&read, scratch_path("run.yaml"), &error), "%s", error.message);
        cr_assert_eq(read.device_memory, CASES[index].bytes);
        cr_assert_eq(read.lora_targets.count, 2);
        cr_assert_str_eq(read.lora_targets.items[1], "mlp.up_proj");
        recipe_free(&given);
        recipe_free(&read);
    }
}

Test(recipe, entries_keep_their_own_settings_through_a_file) {
    Recipe given;
    Recipe read;
    Error error = {0};
    PARSE(&given, &error, "row_kind=text", "columns={text: 'a, b'}",
          "dataset=[{path: x, weight: 3, row_kind: alpaca, columns: {input: null, output: 'null'}},"
          " {path: y, weight: 0.5}]");
    recipe_write(&given, scratch_path("run.yaml"), &error);
    cr_assert(recipe_read(&read, scratch_path("run.yaml"), &error), "%s", error.message);
    Arena arena = {0};
    Recipe first = recipe_for_entry(&read, read.dataset.entries[0], &arena);
    Recipe second = recipe_for_entry(&read, read.dataset.entries[1], &arena);
    cr_assert(first.row_kind == ROW_ALPACA && second.row_kind == ROW_TEXT);
    cr_assert(read.dataset.entries[0].weight == 3 && read.dataset.entries[1].weight == 0.5);
    cr_assert_str_eq(first.columns.names[COLUMN_INPUT], "");
    cr_assert_str_eq(first.columns.names[COLUMN_OUTPUT], "null");
    cr_assert_str_eq(second.columns.names[COLUMN_TEXT], "a, b");
    arena_free(&arena);
    recipe_free(&given);
    recipe_free(&read);
}

Test(recipe, the_command_line_wins_and_origins_are_kept) {
    const char *path = scratch_file("run.yaml", "seed: &n 7\nmax_steps: 1e3\nsave_steps: *n\n"
                                                "dataset:\n  - a,b.jsonl\n  - c\ndevice: cuda\n");
    Recipe recipe;
    cr_assert(PARSE(&recipe, &(Error){0}, path, "seed=9", "eval_dataset=x,y", "prompt=[a, b=c"));
    cr_assert(recipe.seed == 9 && recipe.max_steps == 1000 && recipe.save_steps == 7);
    cr_assert_eq(recipe.device, RECIPE_DEVICE_CUDA);
    cr_assert(recipe.dataset.count == 2 && recipe.eval_dataset.count == 2);
    cr_assert_str_eq(recipe.dataset.items[0], "a,b.jsonl");
    cr_assert_str_eq(recipe.prompt, "[a, b=c");
    cr_assert_str_eq(recipe_origin(&recipe, "seed"), "command line");
    cr_assert_not_null(strstr(recipe_origin(&recipe, "max_steps"), "run.yaml: line 2"));
    cr_assert_not(recipe_was_given(&recipe, "epochs"));
    recipe_free(&recipe);
}

static void assert_word_refused(const char *word, const char *message) {
    Recipe recipe;
    Error error = {0};
    cr_assert_not(recipe_parse(&recipe, 1, &word, &error), "%s", word);
    assert_refused(&error, message);
    recipe_free(&recipe);
}

Test(recipe, bad_words_get_a_remedy) {
    static const char *const CASES[][2] = {
        {"lerning_rate=1", "the nearest known one is learning_rate"},
        {"warmup=1", "the nearest known one is warmup_steps"},
        {"hidden_size=8", "unknown key \"hidden_size\": see ingot train --help"},
        {"do_train=true", "ingot needs none; leave it out"},
        {"cutoff_len=1", "ingot's key for that is max_length"},
        {"lora_r=8", "ingot's key for that is lora_rank"},
        {"load_in_4bit=true", "ingot's key for that is quantize, as quantize=nf4"},
        {"pref_beta=0.1", "ingot's key for that is dpo_beta"},
        {"dtype=bf16", "for exported weights it is export_type"},
        {"deepspeed=z3.json", "ingot's key for that is fsdp"},
        {"lora_dropout=0.05", "lora_dropout is not supported in this version"},
        {"lora_alpha=0", "a number above 0"},
        {"lora_targets=q_proj,", "a list of names"},
        {"lora_targets=[{path: a}]", "a list of names"},
        {"head_chunks=257", "an integer from 1 up to 256, or auto"},
        {"device_memory=80", "a size with its unit"},
        {"device_memory=80G", "a size with its unit"},
        {"device_memory=0GiB", "a size with its unit"},
        {"device_memory=-1GiB", "a size with its unit"},
        {"device_memory=GiB", "a size with its unit"},
        {"device_memory=1e999GiB", "a size with its unit"},
        {"fsdp=maybe", "true, false, an integer from 1"},
        {"actor.clip_ratio_high=0.3", "ingot's key for that is clip_high"},
        {"precision=fp16", "precision: expected fp32, bf16, fp8, fp8_delayed, fp8_block, mxfp8 or "
                           "hif8, found \"fp16\""},
        {"batch_size=0", "an integer from 1"},
        {"batch_size=2.5", "an integer from 1"},
        {"batch_size=auto", "an integer from 1"},
        {"seed=010", "an integer"},
        {"seed=9223372036854775808", "an integer"},
        {"learning_rate=nan", "a number from 0"},
        {"learning_rate=0,001", "a number from 0"},
        {"adam_beta2=1", "below 1"},
        {"packing=maybe", "true or false"},
        {"model=", "a path"},
        {"dataset=a,", "a list of paths"},
        {"dataset=[a", "dataset: line"},
        {"dataset=random,a", "cannot be mixed"},
        {"dataset=[{path: a, weight: 0}]", "entry 1: weight: expected a number above 0"},
        {"dataset=[{path: a, weight: 1}, b]", "give a weight to every entry, or to none"},
        {"dataset=[a, {path: b, seed: 1}]", "entry 2: unknown key \"seed\": an entry takes path"},
        {"dataset={path: a, row_kind: dolly}", "row_kind: expected auto, messages"},
        {"columns={Problem: question}", "unknown column \"Problem\""},
        {"reward=[math, {weight: 2}]", "reward: entry 2: it has no name"},
        {"reward={name: math, wieght: 2}", "unknown key \"wieght\": an entry takes name, weight"},
        {"columns=text", "columns: expected a mapping"},
        {"val_size=0.1", "ingot's key for that is validation_split"},
        {"dataset_text_field=body", "ingot's key for that is columns"},
        {"prompt=\xFF", "not UTF-8"},
        {"--max-steps=3", "write settings as max_steps=VALUE"},
        {"model", "expected key=value"},
        {"absent.yaml", "absent.yaml: cannot read"},
        {".", ". is a folder, and no recipe file; give its key, as in model=."},
        {"owner/model", "is not key=value, so it is read as a recipe file: owner/model: cannot"},
    };
    for (int64_t index = 0; index < COUNT_OF(CASES); index++) {
        assert_word_refused(CASES[index][0], CASES[index][1]);
    }
}

Test(recipe, bad_files_name_the_line) {
    static const char *const CASES[][2] = {
        {"seed: 1\nepochs: x\n", "bad.yaml: line 2: epochs: expected a number"},
        {"seed: 1\n\nsed: 1\n", "bad.yaml: line 3: unknown key \"sed\""},
        {"seed: 1\nseed: 2\n", "line 2: this key is given twice: seed"},
        {"seed:\n", "line 1: seed: expected an integer from 0, found null"},
        {"seed: 1\n\tepochs: 1\n", "line 2, column 1: invalid YAML"},
        {"seed: 1\nprompt: \xFF\n", "line 2: not UTF-8"},
        {"seed: !include x\n", "tags are not supported"},
        {"seed: *x\n", "no anchor is named x"},
        {"seed: 1\n---\nseed: 2\n", "a second document"},
        {"dataset: [{weight: 1}]\n", "dataset: entry 1: path: expected a path"},
        {"seed=1\n", "expected lines of `key: value`"},
    };
    for (int64_t index = 0; index < COUNT_OF(CASES); index++) {
        assert_word_refused(scratch_file("bad.yaml", CASES[index][0]), CASES[index][1]);
    }
}

Test(recipe, differences_list_only_what_changes_learning) {
    Recipe before;
    Recipe after;
    Error error = {0};
    PARSE(&before, &error, "model=a", "seed=1", "threads=1");
    PARSE(&after, &error, "model=b", "seed=1.0", "threads=2", "epochs=2", "dataset=x");
    Buffer text = {0};
    cr_assert_eq(recipe_differences(&before, &after, &text), 3);
    cr_assert_str_eq(text.bytes,
                     "model: was a, now b; dataset: was [], now [x]; epochs: was 1.0, now 2.0");
    buffer_free(&text);
    recipe_free(&before);
    recipe_free(&after);
}

Test(recipe, the_reference_page_is_current) {
    Buffer page = {0};
    Buffer tables = {0};
    cr_assert(file_read(SOURCE_FOLDER "/docs/recipes.md", &page, &(Error){0}));
    recipe_format_reference(&tables);
    cr_assert_not_null(strstr(page.bytes, tables.bytes),
                       "copy `build/tests/echo_recipe --reference` into docs/recipes.md");
    buffer_free(&page);
    buffer_free(&tables);
}
