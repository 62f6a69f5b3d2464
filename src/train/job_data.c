#include "train/job_data.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/map.h"
#include "base/random.h"
#include "train/job_images.h"
#include "train/job_problems.h"
#include "train/job_turns.h"

static bool find_sources(Job *job, RecipeList list, DataSplit split, DataSources *sources,
                         Error *error) {
    for (int64_t index = 0; index < list.count && !recipe_list_is_random(list); index++) {
        Recipe own = recipe_for_entry(job->recipe, list.entries[index], &job->arena);
        array_push(sources,
                   (DataSource){
                       .name = list.items[index],
                       .records = {own.data_format, own.text_document, split, job->reporter},
                       .rows = {own.row_kind, own.columns},
                       .skips_bad_rows = own.skip_bad_rows,
                       .weight = list.entries[index].weight,
                   });
        DataSource *source = &array_last(sources);
        if (!data_files_find(&job->arena, source->name, &source->records, &source->files, error)) {
            return error_prefix(error, "%s", split == SPLIT_TRAIN ? "dataset" : "eval_dataset");
        }
    }
    return true;
}

// Adds the files to `seen`, and returns one that was there already, by whatever path, or NULL.
static const char *add_files(const DataSources *sources, Arena *arena, Map *seen) {
    const char *repeated = NULL;
    for (int64_t source = 0; source < sources->count; source++) {
        const DataFiles *files = &sources->items[source].files;
        for (int64_t index = 0; index < files->count; index++) {
            const DataFile *file = &files->items[index];
            const char *suffix = file->format == FORMAT_MEGATRON ? ".bin" : "";
            struct stat status;
            if (stat(arena_format(arena, "%s%s", file->path, suffix), &status) == 0) {
                const uint64_t identity[] = {status.st_dev, status.st_ino};
                repeated = map_get(seen, identity, sizeof identity, 0) ? file->path : repeated;
                map_put(seen, identity, sizeof identity, 1);
            }
        }
    }
    return repeated;
}

// A folder or a glob easily takes in the file that was meant to be held out.
static void warn_of_leaks(Job *job) {
    Map seen = {0};
    const char *twice = add_files(&job->sources, &job->arena, &seen);
    const char *in_both = add_files(&job->eval_sources, &job->arena, &seen);
    if (twice != NULL && job->recipe->validation_split > 0) {
        report_message(job->reporter,
                       "warning: dataset names %s twice, so its held-out rows may be trained on; "
                       "to repeat it, give it a weight",
                       twice);
    }
    if (in_both != NULL) {
        report_message(job->reporter,
                       "warning: eval_dataset: %s is in dataset too, or is named twice", in_both);
    }
    map_free(&seen);
}

bool job_find_sources(Job *job, JobData data, Error *error) {
    const Recipe *recipe = job->recipe;
    if (job_data_comes_later(data) || (data == JOB_PROMPTS && recipe->prompt != NULL)) {
        return true;
    }
    if (!find_sources(job, recipe->dataset, SPLIT_TRAIN, &job->sources, error) ||
        (data == JOB_BOTH_DATASETS &&
         !find_sources(job, recipe->eval_dataset, SPLIT_EVALUATION, &job->eval_sources, error))) {
        return false;
    }
    warn_of_leaks(job);
    return true;
}

static void free_sources(DataSources *sources) {
    for (int64_t index = 0; index < sources->count; index++) {
        array_free(&sources->items[index].files);
    }
    array_free(sources);
}

void job_free_sources(Job *job) {
    free_sources(&job->sources);
    free_sources(&job->eval_sources);
}

// A template that is missing or broken matters only to rows that need one, unless the user named
// it, or tools, or a prompt would become plain text for want of it.
static bool load_chat(Job *job, JobData data, TextTools *tools, Error *error) {
    ChatOptions options = {model_facts(job->model)->folder, job->recipe->chat_template, job->date};
    options.tools = job->toolbox != NULL ? toolbox_schemas(job->toolbox) : NULL;
    options.model_type = model_facts(job->model)->family;
    Error cause = {0};
    job->chat = chat_load(&options, job->tokenizer, &cause);
    tools->chat = job->chat;
    tools->why_no_chat = arena_string(&job->arena, cause.message);
    if (options.template_file != NULL || job_has_turns(job) ||
        (data == JOB_PROMPTS && chat_has_template(&options, job->tokenizer))) {
        *error = cause;
    }
    return !error_failed(error);
}

static void report_built_in_template(const Job *job) {
    const char *name = job->chat != NULL ? chat_built_in_name(job->chat) : NULL;
    if (name != NULL) {
        report_message(job->reporter, "using %s, as the model has none", name);
    }
}

static bool find_end_of_text(Job *job, TextTools *tools, Error *error) {
    const ModelFacts *facts = model_facts(job->model);
    const char *given = job->recipe->eos_token;
    const char *token = given != NULL ? given : chat_eos_token(facts->folder, &job->arena);
    tools->end_of_text =
        token != NULL && job->tokenizer != NULL ? tokenizer_token_id(job->tokenizer, token) : -1;
    if (tools->end_of_text < 0 && given != NULL) {
        return error_set(error, ERROR_INPUT, "eos_token: the tokenizer has no token \"%s\"", given);
    }
    if (tools->end_of_text < 0 && facts->stop_ids.count > 0) {
        tools->end_of_text = facts->stop_ids.items[0];
    }
    return true;
}

static bool load_text_tools(Job *job, JobData data, TextTools *tools, Error *error) {
    const ModelFacts *facts = model_facts(job->model);
    const char *path = arena_format(&job->arena, "%s/tokenizer.json", facts->folder);
    *tools = (TextTools){.vocabulary_size = facts->vocabulary_size};
    if (data != JOB_PROMPTS && !file_exists(path)) {
        tools->why_no_tokenizer = arena_format(&job->arena, "%s: no such file", path);
        tools->why_no_chat = tools->why_no_tokenizer;
        return find_end_of_text(job, tools, error);
    }
    job->tokenizer = tokenizer_load(path, error);
    tools->tokenizer = job->tokenizer;
    return job->tokenizer != NULL && file_hash(path, &tools->tokenizer_hash, error) &&
           load_chat(job, data, tools, error) && find_end_of_text(job, tools, error);
}

static bool prepare_to_sample(Job *job, JobData data, TextTools *tools, Error *error) {
    if (!job_open_turns(job, data, error) || !load_text_tools(job, JOB_PROMPTS, tools, error)) {
        return false;
    }
    report_built_in_template(job);
    tools->keeps_conversations = job_has_turns(job);
    return job_check_turns(job, error);
}

// Rows to learn from only list the recipe's tools, so those need not go on running.
static bool prepare_to_learn(Job *job, JobData data, TextTools *tools, Error *error) {
    bool ok = job_describe_tools(job, error) && load_text_tools(job, data, tools, error);
    toolbox_close(job->toolbox);
    job->toolbox = NULL;
    return ok;
}

static bool read_prompts(Job *job, const TextTools *tools, Error *error) {
    Problems *problems = &job->problems;
    if (job->recipe->prompt != NULL) {
        return problems_add_text(problems, job->recipe->prompt, tools, error) ||
               error_prefix(error, "prompt");
    }
    for (int64_t index = 0; index < job->sources.count; index++) {
        if (!problems_load(problems, &job->sources.items[index], tools, INT64_MAX, error)) {
            return false;
        }
    }
    tally_report(&problems->tally, "dataset", job->reporter);
    return problems->list.count > 0 || error_set(error, ERROR_INPUT, "dataset: every row is bad");
}

// No sources stand for random tokens.
static Dataset *read_dataset(const Job *job, const DataSources *sources, const TextTools *tools,
                             uint64_t seed, double held_out, Error *error) {
    const Recipe *recipe = job->recipe;
    static const RowUse USES[] = {
        [RECIPE_TASK_SFT] = USE_SUPERVISED,
        [RECIPE_TASK_PRETRAIN] = USE_PRETRAINING,
        [RECIPE_TASK_DPO] = USE_PREFERENCE,
    };
    RowUse use = USES[recipe->task];
    if (sources->count == 0) {
        int64_t vocabulary_size = model_facts(job->model)->vocabulary_size;
        return (use == USE_PREFERENCE ? dataset_random_pairs
                                      : dataset_random)(recipe->max_length, vocabulary_size, seed);
    }
    DatasetOptions options = {
        .sources = sources->items,
        .source_count = sources->count,
        .tools = tools,
        .use = use,
        .max_length = recipe->max_length,
        .has_windows = use == USE_PRETRAINING && recipe->packing,
        .masks_documents = recipe->document_masking,
        .held_out = held_out,
        .seed = seed,
        .keeps_tokens = recipe->token_cache,
        .pool = job->threads,
        .reporter = job->reporter,
    };
    return dataset_load(&options, error);
}

// A model that is not tuned on its template is exported with the template that it had, and does not
// come to stop at that template's end of turn.
static void choose_export(Job *job, const TextTools *tools) {
    const Tally *tally = dataset_tally(job->dataset);
    if (job->recipe->chat_template == NULL && tally->through_template == 0) {
        chat_free(job->chat);
        job->chat = NULL;
    }
    bool adds_end = tally->kinds[ROW_TEXT] + tally->kinds[ROW_PROMPT_COMPLETION] > 0 ||
                    job->recipe->eos_token != NULL;
    int32_t end_of_text = adds_end ? tools->end_of_text : -1;
    job->stop_id = job->chat != NULL ? chat_end_of_turn(job->chat) : end_of_text;
}

bool job_read(Job *job, JobData data, Error *error) {
    const Recipe *recipe = job->recipe;
    TextTools tools = {.end_of_text = -1};
    if (model_draws_images(job->model)) {
        return job_read_captions(job, data, error);
    }
    if (job_data_comes_later(data)) {
        return prepare_to_sample(job, data, &tools, error);
    }
    if (data == JOB_PROMPTS) {
        return prepare_to_sample(job, data, &tools, error) && read_prompts(job, &tools, error);
    }
    if (recipe_is_reinforcement(recipe)) {
        return prepare_to_sample(job, data, &tools, error) && job_read_problems(job, &tools, error);
    }
    if (job_has_data_files(job) && !prepare_to_learn(job, data, &tools, error)) {
        return false;
    }
    uint64_t seed = (uint64_t)recipe->seed;
    job->dataset = read_dataset(job, &job->sources, &tools, seed, recipe->validation_split, error);
    if (job->dataset == NULL) {
        return false;
    }
    if (data == JOB_BOTH_DATASETS && recipe->eval_dataset.count > 0) {
        job->own_eval_dataset =
            read_dataset(job, &job->eval_sources, &tools, random_bits(seed, 0), 0, error);
        job->eval_dataset = job->own_eval_dataset;
    } else if (data == JOB_BOTH_DATASETS) {
        job->eval_dataset = dataset_held_out(job->dataset);
    }
    choose_export(job, &tools);
    report_built_in_template(job);
    return !error_failed(error);
}
