#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "cli/command.h"
#include "rl/score_rows.h"
#include "train/job.h"

enum {
    FAILURES_SHOWN = 5
};

// Of the values that there are.
typedef struct {
    double sum;
    int64_t count;
    int64_t failures;
} Mean;

typedef struct {
    const Invocation *invocation;
    const Rewards *rewards;
    Mean total;
    Mean *parts;
    Buffer text;
} Printer;

static void add_to_mean(Mean *mean, Score score) {
    mean->sum += isnan(score.value) ? 0 : score.value;
    mean->count += !isnan(score.value);
    mean->failures += score.failure != NULL;
}

static void format_json(Printer *printer, int64_t row, const RewardVerdict *verdict) {
    Buffer *line = &printer->text;
    buffer_format(line, "{\"row\": %" PRId64 ", \"reward\": ", row);
    json_append_number(line, verdict->total.value);
    buffer_append_string(line, ", \"parts\": {");
    for (int64_t part = 0; part < rewards_count(printer->rewards); part++) {
        Excerpt label = excerpt_of(rewards_label(printer->rewards, part));
        buffer_append_string(line, part > 0 ? ", " : "");
        json_append_string(line, label.bytes, label.size);
        buffer_append_string(line, ": ");
        json_append_number(line, verdict->parts[part].value);
    }
    buffer_append_byte(line, '}');
    if (verdict->total.failure != NULL) {
        buffer_append_string(line, ", \"error\": ");
        json_append_string(line, verdict->total.failure, excerpt_of(verdict->total.failure).size);
    }
    buffer_append_string(line, "}\n");
}

static void format_score(Score score, Buffer *text) {
    if (isnan(score.value)) {
        buffer_append_string(text, score.failure != NULL ? "failed" : "none");
    } else {
        buffer_format(text, "%g", score.value);
    }
}

static void format_text(Printer *printer, int64_t row, const RewardVerdict *verdict) {
    Buffer *line = &printer->text;
    int64_t count = rewards_count(printer->rewards);
    buffer_format(line, "row %" PRId64 ": ", row);
    format_score(verdict->total, line);
    for (int64_t part = 0; count > 1 && part < count; part++) {
        buffer_format(line, "%s%s ", part > 0 ? ", " : " (", rewards_label(printer->rewards, part));
        format_score(verdict->parts[part], line);
    }
    buffer_append_string(line, count > 1 ? ")\n" : "\n");
}

static bool print_verdict(void *context, int64_t row, const RewardVerdict *verdict, Error *error) {
    Printer *printer = context;
    add_to_mean(&printer->total, verdict->total);
    for (int64_t part = 0; part < rewards_count(printer->rewards); part++) {
        add_to_mean(&printer->parts[part], verdict->parts[part]);
    }
    if (verdict->total.failure != NULL && printer->total.failures <= FAILURES_SHOWN) {
        report_message(printer->invocation->reporter, "warning: row %" PRId64 ": %s", row,
                       verdict->total.failure);
    }
    (printer->invocation->json ? format_json : format_text)(printer, row, verdict);
    return terminal_print(&printer->text, error);
}

static void report_mean(const Reporter *reporter, const char *indent, const char *name, Mean mean) {
    Buffer line = {0};
    buffer_format(&line, "%s%s: %" PRId64 " scored", indent, name, mean.count);
    if (mean.count > 0) {
        buffer_format(&line, ", mean %.4g", mean.sum / (double)mean.count);
    }
    report_message(reporter, "%s; %" PRId64 " failed", line.bytes, mean.failures);
    buffer_free(&line);
}

// Opens a device only if a reward has a network. Close it after the rewards.
static bool load_networks(const Invocation *invocation, Rewards *rewards, DeviceOptions *options,
                          Device **device, Error *error) {
    FrozenList networks = {0};
    rewards_list_frozen(rewards, &networks);
    bool has_any = networks.count > 0;
    array_free(&networks);
    if (!has_any) {
        return true;
    }
    const Recipe *recipe = invocation->recipe;
    *options = (DeviceOptions){
        .kind = job_device_kind(recipe->device),
        .threads = thread_pool_create(recipe->threads == RECIPE_AUTO ? 0 : (int)recipe->threads),
        .reporter = invocation->reporter,
    };
    *device = device_open(options, error);
    FrozenOptions loading = {*device, .reporter = invocation->reporter};
    return *device != NULL && rewards_load(rewards, loading, error);
}

static bool run(const Invocation *invocation, Error *error) {
    const Reporter *reporter = invocation->reporter;
    Rewards *rewards =
        rewards_open(invocation->recipe, recipe_sandbox(invocation->recipe), reporter, error);
    if (rewards == NULL) {
        return false;
    }
    int64_t count = rewards_count(rewards);
    Printer printer = {invocation, rewards, .parts = NEW_ARRAY(Mean, count)};
    DeviceOptions options = {0};
    Device *device = NULL;
    if (load_networks(invocation, rewards, &options, &device, error) &&
        score_rows(invocation->recipe, rewards, reporter, print_verdict, &printer, error)) {
        report_mean(reporter, "", "reward", printer.total);
        for (int64_t part = 0; count > 1 && part < count; part++) {
            report_mean(reporter, "  ", rewards_label(rewards, part), printer.parts[part]);
        }
    }
    rewards_close(rewards);
    device_close(device);
    thread_pool_destroy(options.threads);
    free(printer.parts);
    buffer_free(&printer.text);
    return !error_failed(error);
}

const Command COMMAND_SCORE = {
    .name = "score",
    .summary = "Try rewards on a file of completions or images",
    .usage = "dataset=FILE reward=REWARD",
    .details =
        "Applies the rewards to each row's completion, or to the PNG file that its column `image`\n"
        "names, with the row's other columns. It needs no model. Weights and options go in a "
        "list:\n"
        "reward=\"[math, {name: format, weight: 0.2}]\".\n"
        "With --json: a line for each row, with row, reward (null if it failed) and parts.",
    .keys =
        "dataset columns data_format skip_bad_rows reward device precision threads " SANDBOX_KEYS,
    .run = run,
};
