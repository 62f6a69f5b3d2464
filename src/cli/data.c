#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/integer.h"
#include "cli/command.h"
#include "data/batcher.h"
#include "train/job.h"

enum {
    SHOWN_EXAMPLES = 3,
    SHOWN_DOCUMENT_TOKENS = 200, // a document may be a whole book
    TOKENS_PER_WRITE = 1 << 14,
    BAR_WIDTH = 40,
    IGNORED_LABEL = -100,
};

// What goes around trained text.
typedef struct {
    const char *open;
    const char *close;
} Marks;

typedef struct {
    const Job *job;
    TokenArray tokens;
    Buffer text;
    Error *error;
} Printer;

// The tokens of an example from `start` to before `end`: all, or one side of a pair.
typedef struct {
    int64_t example;
    int64_t start;
    int64_t end;
} Sequence;

static void print_list(Printer *printer, Sequence sequence, bool as_labels) {
    const Dataset *dataset = printer->job->dataset;
    for (int64_t start = sequence.start; start < sequence.end; start += TOKENS_PER_WRITE) {
        int64_t most = min64(TOKENS_PER_WRITE, sequence.end - start);
        dataset_read(dataset, 0, sequence.example, start, most, &printer->tokens);
        for (int64_t index = 0; index < printer->tokens.count; index++) {
            Token token = printer->tokens.items[index];
            buffer_format(&printer->text, "%s%d", start + index > sequence.start ? ", " : "",
                          as_labels && !token_is_trained(token) ? IGNORED_LABEL : token_id(token));
        }
        if (printer->text.size > TOKENS_PER_WRITE) {
            terminal_print(&printer->text, printer->error);
        }
    }
}

static void print_sequence(Printer *printer, Sequence sequence) {
    buffer_append_string(&printer->text, "{\"input_ids\": [");
    print_list(printer, sequence, false);
    buffer_append_string(&printer->text, "], \"labels\": [");
    print_list(printer, sequence, true);
    buffer_append_string(&printer->text, "]}");
}

static void print_example(Printer *printer, int64_t example) {
    ExampleSize size = dataset_example_size(printer->job->dataset, example);
    if (size.chosen_tokens == 0) {
        print_sequence(printer, (Sequence){example, 0, size.tokens});
        return;
    }
    buffer_append_string(&printer->text, "{\"chosen\": ");
    print_sequence(printer, (Sequence){example, 0, size.chosen_tokens});
    buffer_append_string(&printer->text, ", \"rejected\": ");
    print_sequence(printer, (Sequence){example, size.chosen_tokens, size.tokens});
    buffer_append_byte(&printer->text, '}');
}

static void print_all_as_json(Printer *printer) {
    const Job *job = printer->job;
    dataset_report(job->dataset, "dataset", job->reporter);
    int64_t count = dataset_count(job->dataset);
    for (int64_t example = 0; example < count && !error_failed(printer->error); example++) {
        print_example(printer, example);
        buffer_append_byte(&printer->text, '\n');
    }
    terminal_print(&printer->text, printer->error);
}

static void format_histogram(const Dataset *dataset, Buffer *text) {
    const Tally *tally = dataset_tally(dataset);
    int first = LENGTH_BINS;
    int last = -1;
    int64_t most = 0;
    for (int bin = 0; bin < LENGTH_BINS; bin++) {
        if (tally->lengths[bin] > 0) {
            first = bin < first ? bin : first;
            last = bin;
            most = max64(most, tally->lengths[bin]);
        }
    }
    if (most == 0) {
        return;
    }
    buffer_format(text, "\n%21s %11s\n",
                  dataset_has_pairs(dataset) ? "tokens of longer side" : "tokens before any cut",
                  "rows");
    for (int bin = first; bin <= last; bin++) {
        int64_t longest = INT64_C(1) << bin;
        buffer_format(text, "%9" PRId64 " - %9" PRId64 " %11" PRId64 "%s", longest / 2 + 1, longest,
                      tally->lengths[bin], tally->lengths[bin] > 0 ? " " : "");
        for (int64_t cell = divide_up(BAR_WIDTH * tally->lengths[bin], most); cell > 0; cell--) {
            buffer_append_string(text, "█");
        }
        buffer_append_byte(text, '\n');
    }
}

static const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

static void format_packing(const Job *job, Buffer *text) {
    const Recipe *recipe = job->recipe;
    Batcher *batcher = job_batcher(job);
    int64_t units = batcher_units_per_epoch(batcher);
    DatasetStatistics epoch = dataset_statistics(job->dataset);
    buffer_format(text, "\nan epoch: %" PRId64 " %s%s", epoch.examples,
                  dataset_has_pairs(job->dataset) ? "pair" : "row", plural(epoch.examples));
    if (recipe->packing) {
        int64_t room = units * recipe->max_length;
        int64_t used = dataset_window_count(job->dataset) > 0 ? epoch.positions : epoch.tokens;
        buffer_format(text, " in %" PRId64 " window%s of %" PRId64 " tokens, packed %.1f%% full",
                      units, plural(units), recipe->max_length,
                      100 * (double)min64(used, room) / (double)room);
    }
    int64_t steps = batcher_steps_per_epoch(batcher);
    buffer_format(text, "; %" PRId64 " step%s at batch_size=%" PRId64 "\n", steps, plural(steps),
                  recipe->batch_size);
    batcher_free(batcher);
}

static void format_marked(const TokenArray *tokens, const Tokenizer *tokenizer, Marks marks,
                          Buffer *text) {
    Decoder decoder = {.tokenizer = tokenizer};
    Buffer piece = {0};
    bool is_open = false;
    for (int64_t index = 0; index < tokens->count; index++) {
        if (token_is_trained(tokens->items[index]) != is_open) {
            is_open = !is_open;
            buffer_append_string(text, is_open ? marks.open : marks.close);
        }
        buffer_truncate(&piece, 0);
        decoder_push(&decoder, token_id(tokens->items[index]), &piece);
        if (index == tokens->count - 1) {
            decoder_finish(&decoder, &piece);
        }
        terminal_escape(text, piece.bytes, piece.size);
    }
    buffer_append_string(text, is_open ? marks.close : "");
    buffer_free(&piece);
}

static void format_pair(Printer *printer, int64_t example, Marks marks) {
    const Dataset *dataset = printer->job->dataset;
    ExampleSize size = dataset_example_size(dataset, example);
    const int64_t edges[] = {0, size.chosen_tokens, size.tokens};
    for (PairSide side = 0; side < PAIR_SIDES; side++) {
        buffer_append_string(&printer->text, side == PAIR_CHOSEN ? "- chosen:\n" : "- rejected:\n");
        dataset_read(dataset, 0, example, edges[side], edges[side + 1] - edges[side],
                     &printer->tokens);
        format_marked(&printer->tokens, printer->job->tokenizer, marks, &printer->text);
        buffer_append_byte(&printer->text, '\n');
    }
}

static void format_examples(Printer *printer) {
    const Dataset *dataset = printer->job->dataset;
    Marks marks = terminal_has_colours() ? (Marks){"\033[32m", "\033[0m"} : (Marks){"⟦", "⟧"};
    int64_t most = dataset_window_count(dataset) > 0 ? SHOWN_DOCUMENT_TOKENS : INT64_MAX;
    for (int64_t index = 0; index < min64(dataset_count(dataset), SHOWN_EXAMPLES); index++) {
        ExampleSize size = dataset_example_size(dataset, index);
        buffer_format(&printer->text,
                      "\n--- example %" PRId64 ": %" PRId64 " tokens, %" PRId64 " %strained%s\n",
                      index + 1, size.tokens, size.trained_tokens, marks.open, marks.close);
        if (dataset_has_pairs(dataset)) {
            format_pair(printer, index, marks);
            continue;
        }
        dataset_read(dataset, 0, index, 0, most, &printer->tokens);
        format_marked(&printer->tokens, printer->job->tokenizer, marks, &printer->text);
        buffer_append_string(&printer->text, size.tokens > most ? " …\n" : "\n");
    }
}

static void append_line(void *text, const char *line) {
    terminal_escape(text, line, (int64_t)strlen(line));
    buffer_append_byte(text, '\n');
}

static void print_summary(Printer *printer) {
    const Job *job = printer->job;
    Buffer *text = &printer->text;
    Reporter lines = {.message = append_line, .context = text};
    dataset_report(job->dataset, "dataset", &lines);
    if (job->own_eval_dataset != NULL) {
        dataset_report(job->own_eval_dataset, "eval_dataset", &lines);
    }
    format_histogram(job->dataset, text);
    format_packing(job, text);
    // Without a tokenizer, as for random tokens, ids have no text.
    if (job->tokenizer != NULL) {
        format_examples(printer);
    }
    terminal_print_escaped(text, printer->error);
}

// --- Reinforcement learning, which has prompts alone ---

static void print_prompts_as_json(Printer *printer) {
    const Problems *problems = &printer->job->problems;
    Buffer *text = &printer->text;
    job_report_problems(printer->job, printer->job->reporter);
    for (int64_t row = 0; row < problems->list.count && !error_failed(printer->error); row++) {
        const Problem *problem = &problems->list.items[row];
        buffer_append_string(text, "{\"input_ids\": [");
        for (int64_t index = 0; index < problem->length; index++) {
            buffer_format(text, "%s%d", index > 0 ? ", " : "", problem->prompt[index]);
        }
        buffer_append_string(text, "], \"labels\": [");
        for (int64_t index = 0; index < problem->length; index++) {
            buffer_format(text, "%s%d", index > 0 ? ", " : "", IGNORED_LABEL);
        }
        buffer_append_string(text, "]}\n");
        terminal_print(text, printer->error);
    }
}

static void print_prompts(Printer *printer) {
    const Job *job = printer->job;
    Buffer *text = &printer->text;
    job_report_problems(job, &(Reporter){.message = append_line, .context = text});
    for (int64_t row = 0; row < min64(job->problems.list.count, SHOWN_EXAMPLES); row++) {
        const Problem *problem = &job->problems.list.items[row];
        Buffer prompt = {0};
        decoder_decode(&(Decoder){job->tokenizer}, problem->prompt, problem->length, &prompt);
        buffer_format(text, "\n--- prompt %" PRId64 ": %" PRId64 " tokens\n", row + 1,
                      problem->length);
        terminal_escape(text, buffer_string(&prompt), prompt.size);
        buffer_append_byte(text, '\n');
        buffer_free(&prompt);
    }
    terminal_print_escaped(text, printer->error);
}

// --- Images, which have captions and no tokens ---

static void append_member(Buffer *text, const char *before, const char *value) {
    buffer_append_string(text, before);
    json_append_text(text, value);
}

static void print_captions_as_json(Printer *printer) {
    const Problems *problems = &printer->job->problems;
    job_report_problems(printer->job, printer->job->reporter);
    for (int64_t row = 0; row < problems->list.count && !error_failed(printer->error); row++) {
        const Problem *problem = &problems->list.items[row];
        append_member(&printer->text, "{\"prompt\": ", problem->caption);
        if (problem->image != NULL) {
            append_member(&printer->text, ", \"image\": ", problem->image);
        }
        buffer_append_string(&printer->text, "}\n");
        terminal_print(&printer->text, printer->error);
    }
}

static void print_captions(Printer *printer) {
    const Job *job = printer->job;
    Buffer *text = &printer->text;
    job_report_problems(job, &(Reporter){.message = append_line, .context = text});
    for (int64_t row = 0; row < min64(job->problems.list.count, SHOWN_EXAMPLES); row++) {
        const Problem *problem = &job->problems.list.items[row];
        buffer_format(text, "\n--- prompt %" PRId64 "%s", row + 1,
                      problem->image != NULL ? ": " : "");
        append_line(text, problem->image != NULL ? problem->image : "");
        append_line(text, problem->caption);
    }
    terminal_print_escaped(text, printer->error);
}

static void print(Printer *printer, bool json) {
    if (recipe_is_flow(printer->job->recipe)) {
        (json ? print_captions_as_json : print_captions)(printer);
    } else if (recipe_is_reinforcement(printer->job->recipe)) {
        (json ? print_prompts_as_json : print_prompts)(printer);
    } else {
        (json ? print_all_as_json : print_summary)(printer);
    }
}

static bool run(const Invocation *invocation, Error *error) {
    Job job = {invocation->recipe, invocation->reporter, time(NULL), .only_looks = true};
    Printer printer = {.job = &job, .error = error};
    bool has_one = invocation->json && !recipe_is_reinforcement(job.recipe);
    JobData data = has_one ? JOB_DATASET : JOB_BOTH_DATASETS;
    if (job_open(&job, data, error) && job_read(&job, data, error)) {
        print(&printer, invocation->json);
    }
    buffer_free(&printer.text);
    array_free(&printer.tokens);
    job_close(&job);
    return !error_failed(error);
}

const Command COMMAND_DATA = {
    .name = "data",
    .summary = "Show what will be trained on",
    .usage = "model=MODEL dataset=FILE",
    .details =
        "Prints what was kept, cut and dropped, the rows' lengths, how well they pack,\n"
        "and the first examples with their trained tokens marked.\n"
        "With --json: a line for each example, with input_ids and labels.\n"
        "With task=dpo it has chosen and rejected, and each of them has those.\n"
        "With task=grpo or dapo, the examples are the prompts.\n"
        "With task=flow_matching or flow_grpo, a line has prompt, and with the first, image.",
    .keys = DATA_KEYS " eval_dataset shuffle batch_size max_new_tokens",
    .run = run,
};
