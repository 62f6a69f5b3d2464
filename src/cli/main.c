#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/prefix.h"
#include "base/spelling.h"
#include "cli/command.h"
#include "cli/local_ranks.h"
#include "comm/session.h"

// The command line, with its flags taken out.
typedef struct {
    const char **words; // the command's name, then the recipe
    int word_count;
    bool help;
    bool version;
    bool json;
} CommandLine;

static CommandLine read_command_line(int count, char **arguments) {
    CommandLine line = {.words = NEW_ARRAY(const char *, count)};
    for (int index = 1; index < count; index++) {
        const char *word = arguments[index];
        if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 ||
            (index == 1 && strcmp(word, "help") == 0)) {
            line.help = true;
        } else if (strcmp(word, "--version") == 0) {
            line.version = true;
        } else if (strcmp(word, "--json") == 0) {
            line.json = true;
        } else {
            line.words[line.word_count++] = word;
        }
    }
    return line;
}

static const Command *find_command(const char *name, Error *error) {
    const Command *nearest = COMMANDS[0];
    for (int64_t index = 0; index < COMMAND_COUNT; index++) {
        const Command *command = COMMANDS[index];
        if (strcmp(name, command->name) == 0) {
            return command;
        }
        if (spelling_distance(name, command->name) < spelling_distance(name, nearest->name)) {
            nearest = command;
        }
    }
    error_record(error, ERROR_INPUT,
                 "unknown command \"%s\": the nearest known one is %s; see ingot --help", name,
                 nearest->name);
    return NULL;
}

static void format_overview(Buffer *text) {
    buffer_append_string(text, "ingot trains large language models, on a CPU or a GPU.\n\n"
                               "Usage: ingot COMMAND [RECIPE.yaml] [key=value ...] [--json]\n\n");
    for (int64_t index = 0; index < COMMAND_COUNT; index++) {
        buffer_format(text, "  %-10s %s\n", COMMANDS[index]->name, COMMANDS[index]->summary);
    }
    buffer_append_string(text, "\n  --json     Print results as JSON\n"
                               "  --help     Show this, or after a command, its keys\n"
                               "  --version  Show the version\n\n"
                               "Exit codes: 0 done, 1 failed while running, 2 bad usage or input, "
                               "3 does not fit in memory.\n");
}

static void format_help(const Command *command, Buffer *text) {
    buffer_format(text, "Usage: ingot %s%s %s [key=value ...]\n\n%s\n", command->name,
                  command->takes_no_recipe ? "" : " [RECIPE.yaml]", command->usage,
                  command->details);
    recipe_format_help(command->keys, text);
}

static void run_command(const Command *command, const CommandLine *line, const Reporter *reporter,
                        Error *error) {
    Launcher launcher = comm_find_launcher();
    if (launcher_has_ranks(launcher) && !command->takes_ranks) {
        error_record(
            error, ERROR_INPUT,
            "%s runs in one process: start it without %s, or give devices=1 to run it in each",
            command->name, launcher.name);
        return;
    }
    Recipe recipe = {0};
    Invocation invocation = {&recipe, line->json, reporter, line->words + 1, line->word_count - 1};
    if (command->reads_words ||
        recipe_parse(&recipe, invocation.word_count, invocation.words, error)) {
        command->run(&invocation, error);
    }
    recipe_free(&recipe);
}

static void dispatch(const CommandLine *line, const Reporter *reporter, Error *error) {
    const Command *command = line->word_count > 0 ? find_command(line->words[0], error) : NULL;
    if (error_failed(error)) {
        return;
    }
    Buffer text = {0};
    if (line->version) {
        buffer_append_string(&text, "ingot " INGOT_VERSION "\n");
    } else if (command == NULL) {
        format_overview(&text);
    } else if (line->help) {
        format_help(command, &text);
    } else {
        run_command(command, line, reporter, error);
    }
    if (command == NULL && !line->help && !line->version) {
        report_message(reporter, "%s", text.bytes);
        error_record(error, ERROR_INPUT, "no command given");
    } else {
        terminal_print(&text, error);
    }
    buffer_free(&text);
}

static bool runs_on_ranks(const CommandLine *line) {
    const Command *command =
        line->word_count > 0 ? find_command(line->words[0], &(Error){0}) : NULL;
    return command != NULL && command->takes_ranks && !line->help && !line->version;
}

// Not in a recipe file, as the one that a run alone has saved may be given to mpirun.
static bool asks_for_one_device(const CommandLine *line) {
    const char *last = "";
    for (int index = 1; index < line->word_count; index++) {
        const char *word = line->words[index];
        last = has_prefix(word, "devices=") ? word : last;
    }
    return strcmp(last, "devices=1") == 0;
}

// A launcher also starts shells, and scripts that do something else in each task.
static bool ignores_launcher(const CommandLine *line) {
    return asks_for_one_device(line) || (comm_find_launcher().is_indirect && !runs_on_ranks(line));
}

// What the other ranks of a launcher would print or refuse, rank 0 does for them.
static bool is_left_to_first_rank(const CommandLine *line) {
    Launcher launcher = comm_find_launcher();
    return launcher.rank > 0 && !launcher.is_indirect &&
           (!runs_on_ranks(line) || launcher.lacks_pmi);
}

// Otherwise a file that is opened later would take a closed stream's number, and get its text.
static void occupy_closed_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0) {
            return;
        }
    }
}

int main(int count, char **arguments) {
    occupy_closed_streams();
    local_ranks_adopt();
    signal(SIGCHLD, SIG_DFL); // if a parent has left it ignored, children's statuses are lost
    signal(SIGXFSZ, SIG_IGN); // a limit on file sizes is then an error like a full disk

    Terminal terminal;
    terminal_open(&terminal);
    CommandLine line = read_command_line(count, arguments);
    if (ignores_launcher(&line)) {
        comm_forget_launcher();
    }
    Error error = {0};
    if (!is_left_to_first_rank(&line)) {
        dispatch(&line, &terminal.reporter, &error);
    }
    if (error_failed(&error)) {
        report_message(&terminal.reporter, "ingot: %s", error.message);
    }
    terminal_close(&terminal);
    free(line.words);
    return error_failed(&error) ? local_ranks_exit_code_base() + (int)error.kind : 0;
}
