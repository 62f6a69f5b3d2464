#include <string.h>

#include "base/prefix.h"
#include "cli/command.h"
#include "cli/kernel_trial.h"
#include "jit/paper.h"
#include "train/job.h"
#include "train/recipe_keys.h"

// The first five are read as in a recipe.
static const char *const KEYS[] = {"device", "threads", "card",      "tune",       "seed", "grid",
                                   "show",   "check",   "num_warps", "num_stages", NULL};

typedef struct {
    const char *name;
    const char *value;
    bool has_dashes; // so it is the command's key, whatever the kernel's parameters are called
} Setting;

typedef struct {
    const char *path;
    const char *name; // of the kernel, or NULL
    ARRAY(Setting) settings;
    ARRAY(const char *) recipe_words;
    Recipe recipe;
    KernelWords words;
    KernelTrial trial;
    ThreadPool *threads;
} Request;

// --- The command line ---

static bool is_key(const char *name) {
    const char *const *key = KEYS;
    while (*key != NULL && strcmp(*key, name) != 0) {
        key++;
    }
    return *key != NULL;
}

static bool split_words(const Invocation *invocation, Request *request, Error *error) {
    for (int index = 0; index < invocation->word_count; index++) {
        const char *word = invocation->words[index];
        const char *equals = strchr(word, '=');
        bool has_dashes = has_prefix(word, "--");
        if (!has_dashes && (equals == NULL || request->path == NULL)) {
            if (request->name != NULL) {
                return error_set(error, ERROR_INPUT, "expected name=value, found \"%s\"", word);
            }
            *(request->path == NULL ? &request->path : &request->name) = word;
            continue;
        }
        word += has_dashes ? 2 : 0;
        Setting setting = {arena_copy(&request->words.arena, word, (int64_t)strcspn(word, "=")),
                           equals != NULL ? equals + 1 : NULL, has_dashes};
        if (setting.value == NULL && index + 1 < invocation->word_count) {
            setting.value = invocation->words[++index];
        }
        if (has_dashes && (!is_key(setting.name) || setting.value == NULL)) {
            return error_set(error, ERROR_INPUT, "--%s %s; see ingot kernel --help", setting.name,
                             is_key(setting.name) ? "needs a value" : "is not known");
        }
        array_push(&request->settings, setting);
    }
    return request->path != NULL ||
           error_set(error, ERROR_INPUT, "say which file to read, as in ingot kernel FILE.py");
}

// The word's place among `choices`, which are separated by spaces.
static int read_choice(Setting setting, const char *choices, Error *error) {
    int index = recipe_word_index(choices, setting.value);
    if (index < 0) {
        error_record(error, ERROR_INPUT, "%s: expected one of %s, found \"%s\"", setting.name,
                     choices, setting.value);
        return 0;
    }
    return index;
}

static void read_key(Request *request, Setting setting, Error *error) {
    KernelTrial *trial = &request->trial;
    if (strcmp(setting.name, "grid") == 0) {
        kernel_words_set_grid(&request->words, setting.value, error);
    } else if (strcmp(setting.name, "show") == 0) {
        trial->goal = read_choice(setting, "ir source", error) == 0 ? GOAL_IR : GOAL_SOURCE;
    } else if (strcmp(setting.name, "check") == 0) {
        trial->checks_bounds = read_choice(setting, "false true", error) == 1;
    } else if (strcmp(setting.name, "num_warps") == 0) {
        trial->options.warps = 1 << read_choice(setting, "1 2 4 8 16 32", error);
    } else if (strcmp(setting.name, "num_stages") == 0) {
        trial->options.stages = 1 + read_choice(setting, "1 2 3 4 5 6 7 8", error);
    } else {
        array_push(&request->recipe_words,
                   arena_format(&request->words.arena, "%s=%s", setting.name, setting.value));
    }
}

static bool read_settings(Request *request, Error *error) {
    for (int64_t index = 0; index < request->settings.count && !error_failed(error); index++) {
        Setting setting = request->settings.items[index];
        bool is_parameter =
            !setting.has_dashes && triton_entry_parameter(request->words.entry, setting.name) >= 0;
        if (is_parameter || !is_key(setting.name)) {
            kernel_words_add(&request->words, setting.name, setting.value, error);
        } else {
            read_key(request, setting, error);
        }
    }
    return !error_failed(error) &&
           recipe_parse(&request->recipe, (int)request->recipe_words.count,
                        request->recipe_words.items, error) &&
           kernel_words_evaluate(&request->words, KEYS, error);
}

// --- Running ---

static const TritonEntry *find_entry(const Request *request, Error *error) {
    int32_t count = 0;
    const char *const *names = triton_module_names(request->words.module, &count);
    if (request->name == NULL && count != 1) {
        error_record(error, ERROR_INPUT, "%s has %d kernels: name one after it, such as %s",
                     request->path, count, names[count - 1]);
        return NULL;
    }
    return triton_module_find(request->words.module,
                              request->name != NULL ? request->name : names[0], error);
}

static Device *open_device(Request *request, const Reporter *reporter, Error *error) {
    const Recipe *recipe = &request->recipe;
    request->threads =
        thread_pool_create(recipe->threads == RECIPE_AUTO ? 0 : (int)recipe->threads);
    if (recipe->card == RECIPE_CARD_H100) {
        return jit_paper_gpu_open(request->threads, reporter, error);
    }
    if (recipe->card != RECIPE_CARD_NONE) {
        error_record(error, ERROR_INPUT, "card: without a GPU, kernels are compiled for h100 only");
        return NULL;
    }
    DeviceOptions options = {
        .kind = job_device_kind(recipe->device),
        .threads = request->threads,
        .reporter = reporter,
    };
    return device_open(&options, error);
}

static bool try_kernel(Request *request, const Invocation *invocation, Buffer *text, Error *error) {
    KernelTrial *trial = &request->trial;
    *trial = (KernelTrial){&request->words, .reporter = invocation->reporter, .goal = GOAL_RUN,
                           .checks_bounds = true};
    request->words.entry = find_entry(request, error);
    if (request->words.entry == NULL || !read_settings(request, error)) {
        return false;
    }
    bool is_on_paper = request->recipe.card != RECIPE_CARD_NONE;
    if (trial->goal == GOAL_RUN && (request->words.grid == NULL || is_on_paper)) {
        trial->goal = GOAL_COMPILE;
    }
    trial->tunes = request->recipe.tune;
    trial->seed = (uint64_t)request->recipe.seed;
    trial->device = open_device(request, invocation->reporter, error);
    if (trial->device == NULL) {
        return false;
    }
    if (kernel_trial_run(trial, error)) {
        kernel_print_trial(trial, invocation->json, text);
        if (trial->goal == GOAL_COMPILE && !is_on_paper) {
            report_message(invocation->reporter, "it is not run, as there is no grid=");
        }
    }
    kernel_trial_free(trial);
    device_close(trial->device);
    return !error_failed(error);
}

static bool read_file(Request *request, const Invocation *invocation, Buffer *text, Error *error) {
    TritonModule *module = request->words.module = triton_module_open(request->path, error);
    if (module == NULL) {
        return false;
    }
    int32_t count = 0;
    triton_module_names(module, &count);
    if (count == 0 && request->name == NULL) {
        return error_set(error, ERROR_INPUT, "%s: its top level has no @triton.jit function",
                         request->path);
    }
    if (request->name == NULL && request->settings.count == 0) {
        kernel_print_list(module, invocation->json, text);
        return true;
    }
    return try_kernel(request, invocation, text, error);
}

static bool run(const Invocation *invocation, Error *error) {
    Request request = {0};
    Buffer text = {0};
    if (split_words(invocation, &request, error) && read_file(&request, invocation, &text, error)) {
        terminal_print(&text, error);
    }
    buffer_free(&text);
    if (request.threads != NULL) {
        thread_pool_destroy(request.threads);
    }
    triton_module_free(request.words.module);
    kernel_words_free(&request.words);
    recipe_free(&request.recipe);
    array_free(&request.recipe_words);
    array_free(&request.settings);
    return !error_failed(error);
}

const Command COMMAND_KERNEL = {
    .name = "kernel",
    .summary = "Compile, tune and time a Triton kernel",
    .usage = "FILE.py [KERNEL] [parameter=value ...]",
    .details =
        "Lists the file's @triton.jit functions. Given one's arguments it compiles it, and with a\n"
        "grid it also tunes it, checks its accesses and times it. Python is not needed.\n\n"
        "  ingot kernel add.py n=98432 x=fp32[n] y=fp32[n] out=fp32[n] grid='cdiv(n, BLOCK)'\n\n"
        "A value is a Python expression, which may use the others, or a tensor: TYPE[SHAPE], with\n"
        ":normal, :arange, :below(N) or :NUMBER after it to fill it. Block sizes that have no "
        "value\n"
        "come from @triton.autotune, or else are searched for. If a parameter has a key's name,\n"
        "write the key as --key=value.\n\n"
        "Launching:\n"
        "  grid=                       Programs along up to three axes, as in rows,cdiv(n,BLOCK)\n"
        "  show=                       Print this, and run nothing: ir or source\n"
        "  check=true                  Check every access in a first launch\n"
        "  num_warps=, num_stages=     On a GPU; if unset, tuned\n"
        "  card=h100                   Compile for that GPU, with none at hand\n"
        "  tune=true                   If false, take the first configuration\n"
        "  seed=42                     Seeds the tensors",
    .keys = "device threads",
    .reads_words = true,
    .takes_no_recipe = true,
    .run = run,
};
