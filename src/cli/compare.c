#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "compare/folder.h"
#include "compare/report/report.h"
#include "train/recipe_keys.h"

enum {
    DEFAULT_ROUNDS = 6,
    MOST_ROUNDS = 100,
    MOST_WARMUP = 100000,
};

typedef struct {
    CompareRequest request;
    Language language;
    Arena arena;
} Options;

static int64_t read_count(const char *option, const char *text, int64_t least, int64_t most,
                          Error *error) {
    char *end = NULL;
    int64_t count = strtoll(text, &end, 10);
    if (end == text || *end != '\0' || count < least || count > most) {
        error_record(error, ERROR_INPUT,
                     "%s: expected an integer from %" PRId64 " to %" PRId64 ", found \"%s\"",
                     option, least, most, text);
    }
    return count;
}

static void set_option(Options *options, const char *name, const char *value, Error *error) {
    CompareRequest *request = &options->request;
    if (value == NULL) {
        error_record(error, ERROR_INPUT, "%s needs a value; see ingot compare --help", name);
    } else if (strcmp(name, "--rounds") == 0) {
        request->rounds = read_count(name, value, 2, MOST_ROUNDS, error);
    } else if (strcmp(name, "--warmup") == 0) {
        request->warmup = read_count(name, value, 0, MOST_WARMUP, error);
    } else if (strcmp(name, "--lang") == 0) {
        options->language = strcmp(value, "zh") == 0 ? LANGUAGE_CHINESE : LANGUAGE_ENGLISH;
        if (recipe_word_index("en zh", value) < 0) {
            error_record(error, ERROR_INPUT, "--lang: expected en or zh, found \"%s\"", value);
        }
    } else if (request->vary != NULL) {
        error_record(error, ERROR_INPUT, "--vary is given twice: compare one key at a time");
    } else {
        request->vary = value;
    }
}

// Takes out `--option value` and `--option=value`; the other words are the recipe's.
static bool read_options(const Invocation *invocation, Options *options, Error *error) {
    int count = invocation->word_count;
    const char **words = ARENA_ARRAY(&options->arena, const char *, count);
    options->request = (CompareRequest){words, .rounds = DEFAULT_ROUNDS, .warmup = RECIPE_UNSET};
    for (int index = 0; index < count; index++) {
        const char *word = invocation->words[index];
        size_t name_size = strcspn(word, "=");
        const char *name = arena_copy(&options->arena, word, (int64_t)name_size);
        if (recipe_word_index("--vary --lang --rounds --warmup", name) < 0) {
            words[options->request.word_count++] = word;
        } else if (word[name_size] == '=') {
            set_option(options, name, word + name_size + 1, error);
        } else {
            index++;
            set_option(options, name, index < count ? invocation->words[index] : NULL, error);
        }
    }
    if (options->request.vary == NULL) {
        error_record(error, ERROR_INPUT, "say what to compare, as in --vary fuse=false,true");
    }
    return !error_failed(error);
}

static void format_agreement(const Comparison *comparison, Buffer *text) {
    if (comparison->outcome != OUTCOME_COMPLETIONS) {
        buffer_format(text, "%s %s\n", comparison_samples(comparison) ? "rewards:" : "losses: ",
                      comparison_agrees(comparison) ? "agree" : "do not agree");
    } else if (comparison_agrees(comparison)) {
        buffer_append_string(text, "sampled: the same completions\n");
    } else {
        buffer_format(text, "sampled: other completions, from step %" PRId64 "\n",
                      comparison->first_other_step);
    }
}

static void format_summary(const Comparison *comparison, Buffer *text) {
    Gain gain = comparison->gain;
    buffer_format(text, "%s: %s against %s\n", verdict_name(comparison->verdict),
                  comparison->sides[SIDE_B].setting, comparison->sides[SIDE_A].setting);
    if (comparison->verdict != VERDICT_RUN_FAILED) {
        buffer_format(text,
                      "gain:    %+.1f%%%s (95%% interval %+.1f%% to %+.1f%%; threshold %.1f%%)\n",
                      100 * gain.gain, comparison->tokens_differ ? " in tokens per second" : "",
                      100 * gain.low, 100 * gain.high, 100 * gain.threshold);
        format_agreement(comparison, text);
    }
    buffer_format(text, "profile: %s\nreport:  %s/report.md, and report.html beside it\n",
                  profile_status_name(comparison->profile), comparison->folder);
}

// The result is printed even if the report cannot be written.
static void conclude(Comparison *comparison, Language language, const Invocation *invocation,
                     Error *error) {
    comparison_judge(comparison);
    report_write(comparison, language, error);
    const Run *last = &array_last(&comparison->runs);
    if (comparison->verdict == VERDICT_RUN_FAILED) {
        report_message(invocation->reporter, "the end of its log:\n%s", last->log_end);
    }
    Buffer text = {0};
    (invocation->json ? comparison_format_json : format_summary)(comparison, &text);
    terminal_print(&text, error);
    buffer_free(&text);
    if (comparison->verdict == VERDICT_RUN_FAILED) {
        error_record(error, ERROR_RUNTIME, "the run with %s failed: %s",
                     comparison->sides[last->side].setting, last->failure);
    }
}

static bool run(const Invocation *invocation, Error *error) {
    const Reporter *reporter = invocation->reporter;
    Options options = {0};
    Comparison comparison = {0};
    bool is_ready = read_options(invocation, &options, error) &&
                    comparison_plan(&comparison, &options.request, reporter, error) &&
                    compare_folder_check(comparison.folder, error) &&
                    comparison_preflight(&comparison, reporter, error);
    int lock = is_ready ? compare_folder_claim(comparison.folder, error) : -1;
    if (lock >= 0) {
        if (comparison_run(&comparison, reporter, error)) {
            conclude(&comparison, options.language, invocation, error);
        }
        close(lock);
    }
    // Ending by the signal tells a script that the comparison is not done.
    if (comparison.stop_signal != 0) {
        report_message(reporter, "%s", error->message);
        raise(comparison.stop_signal);
    }
    comparison_free(&comparison);
    arena_free(&options.arena);
    return !error_failed(error);
}

const Command COMMAND_COMPARE = {
    .name = "compare",
    .summary = "Find out whether a setting makes training faster here",
    .usage = "--vary KEY=A,B",
    .details =
        "Times short trainings with each value in turn, profiles both, and writes report.md and\n"
        "report.html in output_dir (out/compare). It takes the keys of train, and saves no model.\n"
        "With --json: one line with verdict, gain and profile.\n\n"
        "  --vary KEY=A,B   The key, and its two values. The gain is B's over A\n"
        "  --lang en|zh     The report's language (en)\n"
        "  --rounds N       Runs of each side (6)\n"
        "  --warmup N       Steps left out of each run (a quarter of them, up to 5)\n"
        "  max_steps=N      Steps of each run (12)",
    .keys = "",
    .reads_words = true,
    .run = run,
};
