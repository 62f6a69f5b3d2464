// The sections on what the runs were given.
#include <string.h>
#include <sys/utsname.h>
#include <time.h>

#include "compare/report/sections.h"
#include "train/recipe_keys.h"

static Table *add_section(Document *document, const char *heading) {
    document_add(document, BLOCK_HEADING, heading);
    return &document_add(document, BLOCK_TABLE, NULL)->table;
}

void section_environment(Document *document, const Comparison *comparison) {
    char date[32];
    time_t now = time(NULL);
    strftime(date, sizeof date, "%Y-%m-%d %H:%M UTC", gmtime_r(&now, &(struct tm){0}));
    struct utsname system = {0};
    uname(&system);

    Table *table = add_section(document, document_say(document, ENVIRONMENT));
    table_add_row(table, document_say(document, NAME), document_say(document, VALUE));
    table_add_row(table, "ingot", INGOT_VERSION);
    table_add_row(table, document_say(document, DATE), arena_string(&document->arena, date));
    table_add_row(
        table, document_say(document, SYSTEM),
        arena_format(&document->arena, "%s %s %s", system.sysname, system.release, system.machine));
    for (int64_t index = 0; index < comparison->diagnosis->count; index++) {
        const Finding *finding = &comparison->diagnosis->findings[index];
        table_add_row(
            table, finding->name,
            finding->level < FINDING_WARNING
                ? finding->found
                : document_say(document, FAULT, finding->found, finding->cost, finding->fix));
    }
}

// An input that both sides have gets one row.
static void add_input(Table *table, int side, const char *name, const char *digest) {
    for (int64_t row = table->columns; row < table->cells.count; row += table->columns) {
        const char **cells = &table->cells.items[row];
        if (strcmp(cells[0], name) == 0 && strcmp(cells[2], digest) == 0) {
            cells[1] = strcmp(cells[1], side_letter(side)) == 0 ? cells[1] : "A, B";
            return;
        }
    }
    table_add_row(table, name, side_letter(side), digest);
}

static void add_files(Document *document, Table *table, int side, Phrase kind, InputFiles files) {
    for (int64_t index = 0; index < files.count; index++) {
        InputFile file = files.items[index];
        const char *blanks[] = {file.name, document_bytes(document, (double)file.size)};
        add_input(table, side, phrase_fill(&document->arena, document->language, kind, blanks),
                  arena_format(&document->arena, "sha256:%s", file.sha256));
    }
}

static const char *word_tokens(Document *document, const Recipe *recipe) {
    if (recipe_is_flow(recipe)) {
        return document_say(document, CAPTIONS);
    }
    if (recipe_is_reinforcement(recipe)) {
        return document_say(document, PROMPTS);
    }
    return recipe_list_is_random(recipe->dataset) ? document_say(document, RANDOM_TOKENS)
                                                  : document_say(document, TOKENS);
}

void section_inputs(Document *document, const Comparison *comparison) {
    Table *table = add_section(document, document_say(document, INPUTS));
    table->ends_in_digests = true;
    table_add_row(table, document_say(document, INPUT), document_say(document, SIDE),
                  document_say(document, DIGEST));
    for (int index = 0; index < SIDES; index++) {
        const Side *side = &comparison->sides[index];
        add_files(document, table, index, PHRASE_MODEL_FILE, side->model_files);
        add_files(document, table, index, PHRASE_DATA_FILE, side->data_files);
        add_input(table, index, word_tokens(document, &side->recipe),
                  arena_format(&document->arena, "xxh3:%s", side->tokens_digest));
    }
}

static const char *word_setting(Document *document, const RecipeKey *key, const Side *side) {
    return recipe_key_text(key, &side->recipe, &document->arena);
}

static bool is_read(const Comparison *comparison, const char *group) {
    if (strcmp(group, "Images") == 0) {
        return recipe_is_flow(&comparison->sides[SIDE_A].recipe);
    }
    const char *unread =
        comparison_samples(comparison) ? "Serving" : "Serving Sampling Rewards Reinforcement";
    return recipe_word_index(unread, group) < 0;
}

// Keys that have no value are left out, as are those that no step reads.
void section_settings(Document *document, const Comparison *comparison) {
    Table *table = add_section(document, document_say(document, SETTINGS));
    table_add_row(table, document_say(document, KEY), "A", "B");
    const char *group = "";
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        const RecipeKey *key = &RECIPE_KEYS[index];
        group = key->group != NULL ? key->group : group;
        const char *a = word_setting(document, key, &comparison->sides[SIDE_A]);
        const char *b = word_setting(document, key, &comparison->sides[SIDE_B]);
        if (strcmp(key->name, comparison->key) == 0) {
            table_add_row(table, document_say(document, VARIED, key->name), a, b);
        } else if (strcmp(a, "null") != 0 && is_read(comparison, group)) {
            table_add_row(table, key->name, a, b);
        }
    }
}
