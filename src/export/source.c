#include "export/source.h"

#include <limits.h>
#include <time.h>

#include "base/file.h"
#include "models/open.h"
#include "train/run_record.h"

// --- The tokenizer, the template and the stop id ---

static bool load_tokenizer(Source *source, Error *error) {
    if (source->tokenizer == NULL) {
        const char *path = arena_format(&source->arena, "%s/tokenizer.json", source->text_folder);
        source->tokenizer = tokenizer_load(path, error);
    }
    return source->tokenizer != NULL;
}

// Without a file, the model's own.
static ChatOptions chat_options(const Source *source, const char *file) {
    return (ChatOptions){source->text_folder, file, time(NULL),
                         .model_type = model_facts(source->model)->family};
}

static bool load_chat(Source *source, const char *file, Error *error) {
    ChatOptions options = chat_options(source, file);
    if (load_tokenizer(source, error)) {
        source->chat = chat_load(&options, source->tokenizer, error);
    }
    return source->chat != NULL;
}

bool source_load_text(Source *source, Error *error) {
    if (!load_tokenizer(source, error)) {
        return false;
    }
    ChatOptions options = chat_options(source, NULL);
    bool lacks_chat = source->chat == NULL && chat_has_template(&options, source->tokenizer);
    return !lacks_chat || load_chat(source, NULL, error);
}

static bool carry_template(Source *source, const char *file, Error *error) {
    if (!load_chat(source, file, error)) {
        return false;
    }
    source->stop_id = chat_end_of_turn(source->chat);
    return true;
}

static bool stop_at(Source *source, const char *token, Error *error) {
    if (!load_tokenizer(source, error)) {
        return false;
    }
    source->stop_id = tokenizer_token_id(source->tokenizer, token);
    return source->stop_id >= 0 ||
           error_set(error, ERROR_INPUT, "eos_token: the tokenizer has no token \"%s\"", token);
}

// --- A checkpoint ---

// The run's relative paths start where it was started. Its `output_dir` leads from there to the
// checkpoint's folder, unless that has been renamed.
static const char *find_run_path(Source *source, const char *path) {
    const char *output = source->run.output_dir;
    if (path == NULL || path[0] == '/' || output == NULL || output[0] == '/') {
        return path;
    }
    Arena *arena = &source->arena;
    Buffer start = {0};
    buffer_format(&start, "%s/..", source->recipe->model);
    char *parts = arena_string(arena, output);
    for (char *part; (part = strsep(&parts, "/")) != NULL;) {
        buffer_append_string(&start, part[0] != '\0' && strcmp(part, ".") != 0 ? "/.." : "");
    }
    buffer_format(&start, "/%s", path);
    char resolved[PATH_MAX];
    bool exists = realpath(start.bytes, resolved) != NULL;
    buffer_free(&start);
    return exists && strstr(output, "..") == NULL ? arena_string(arena, resolved) : path;
}

// The same as the run's own model/ gets. An old record does not say what made its tokens.
static bool follow_run(Source *source, Error *error) {
    const Recipe *run = &source->run;
    json_object *sources = json_member(checkpoint_record(source->checkpoint), "sources");
    const char *file = find_run_path(source, run->chat_template);
    bool has_chat = sources != NULL
                        ? json_member(sources, "chat_template") != NULL
                        : chat_has_template(&(ChatOptions){source->text_folder, file}, NULL);
    if (json_member(sources, "tokenizer") != NULL && !load_tokenizer(source, error)) {
        return false;
    }
    if (source->chat != NULL) {
        return true;
    }
    if (has_chat) {
        return carry_template(source, file, error) ||
               error_prefix(error, "the run's template (chat_template=FILE gives another)");
    }
    if (run->eos_token != NULL) {
        return stop_at(source, run->eos_token, error);
    }
    const char *token = chat_eos_token(source->text_folder, &source->arena);
    if (token != NULL && source->tokenizer != NULL) {
        source->stop_id = tokenizer_token_id(source->tokenizer, token);
    }
    return true;
}

bool source_match_run(const Source *source, bool with_weights, Error *error) {
    Recipe run = source->run;
    Job job = {&run, .model = source->model, .tokenizer = source->tokenizer};
    job.chat = source->recipe->chat_template == NULL ? source->chat : NULL;
    return run_record_match_model(checkpoint_record(source->checkpoint), &job, with_weights,
                                  error) ||
           error_prefix(error, "%s was trained from another model than %s is now",
                        source->recipe->model, source->text_folder);
}

// `adapter_base` replaces the run's model, or the base of an adapter that the run went on training.
static Model *open_run_model(Source *source, Error *error) {
    const char *given = source->recipe->adapter_base;
    const char *name = find_run_path(source, source->run.model);
    json_object *weights = json_member(checkpoint_record(source->checkpoint), "weights");
    if (json_member(weights, "adapter") != NULL) {
        const char *base = given != NULL ? given : find_run_path(source, source->run.adapter_base);
        return model_open(name, base, source->reporter, error);
    }
    Model *model = model_open(given != NULL ? given : name, NULL, source->reporter, error);
    if (model == NULL && given == NULL) {
        error_add_context(error, "adapter_base=MODEL says where it is now");
    }
    return model;
}

static bool open_checkpoint(Source *source, Error *error) {
    const char *folder = source->recipe->model;
    source->checkpoint = checkpoint_open_weights(folder, error);
    if (source->checkpoint == NULL ||
        !recipe_read(&source->run, arena_format(&source->arena, "%s/recipe.yaml", folder), error)) {
        return false;
    }
    if (source->run.model == NULL) {
        return error_set(error, ERROR_INPUT, "%s/recipe.yaml names no model", folder);
    }
    source->model = open_run_model(source, error);
    return source->model != NULL ||
           error_prefix(error, "cannot open the model that %s was trained from", folder);
}

// --- Any source ---

static bool refuse_text_keys(const Recipe *recipe, Error *error) {
    const char *key = recipe->chat_template != NULL ? "chat_template" : "eos_token";
    return (recipe->chat_template == NULL && recipe->eos_token == NULL) ||
           error_set(error, ERROR_INPUT, "%s is for language models, and %s draws images", key,
                     recipe->model);
}

bool source_open(Source *source, const Recipe *recipe, const Reporter *reporter, Error *error) {
    *source = (Source){.stop_id = -1, .recipe = recipe, .reporter = reporter};
    if (file_exists(arena_format(&source->arena, "%s/" CHECKPOINT_MANIFEST, recipe->model))) {
        open_checkpoint(source, error);
    } else {
        source->model = job_open_model(recipe, reporter, error);
    }
    if (source->model == NULL) {
        return false;
    }
    source->text_folder = model_facts(source->model)->folder;
    if (model_draws_images(source->model)) {
        return refuse_text_keys(recipe, error) &&
               (source->checkpoint == NULL || source_match_run(source, false, error));
    }
    if (recipe->chat_template != NULL && !carry_template(source, recipe->chat_template, error)) {
        return false;
    }
    if (source->checkpoint != NULL &&
        !(follow_run(source, error) && source_match_run(source, false, error))) {
        return false;
    }
    return recipe->eos_token == NULL || stop_at(source, recipe->eos_token, error);
}

void source_close(Source *source) {
    map_free(&source->numbers);
    array_free(&source->weights);
    adapter_close(source->trained);
    safetensors_close(source->tensors);
    recipe_free(&source->run);
    checkpoint_close(source->checkpoint);
    chat_free(source->chat);
    tokenizer_free(source->tokenizer);
    model_free(source->model);
    arena_free(&source->arena);
    *source = (Source){0};
}
