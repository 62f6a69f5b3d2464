#include "data/row_kinds.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"

#define BIT(place) (1U << (place))
#define OF(column) BIT(COLUMN_##column)

// Bits by RowKind.
typedef uint32_t KindSet;

static const struct {
    const char *name;
    const char *alias; // read if no column has the name; or NULL
    bool may_be_empty; // elsewhere "" is an empty cell, which counts as absent
} COLUMNS[COLUMN_COUNT] = {
    [COLUMN_MESSAGES] = {"messages"},
    [COLUMN_CONVERSATIONS] = {"conversations", "conversation"},
    [COLUMN_SYSTEM] = {"system", "system_prompt"},
    [COLUMN_TOOLS] = {"tools"},
    [COLUMN_INSTRUCTION] = {"instruction", NULL, true},
    [COLUMN_INPUT] = {"input", "context"},
    [COLUMN_OUTPUT] = {"output", "response", true},
    [COLUMN_HISTORY] = {"history"},
    [COLUMN_PROMPT] = {"prompt", NULL, true},
    [COLUMN_COMPLETION] = {"completion", NULL, true},
    [COLUMN_QUESTION] = {"question", "query", true},
    [COLUMN_ANSWER] = {"answer", "response", true},
    [COLUMN_INPUT_IDS] = {"input_ids"},
    [COLUMN_LABELS] = {"labels"},
    [COLUMN_ATTENTION_MASK] = {"attention_mask"},
    [COLUMN_COMPLETION_MASK] = {"completion_mask", "assistant_masks"},
    [COLUMN_TEXT] = {"text", NULL, true},
    [COLUMN_CHOSEN] = {"chosen", "chosen_response", true},
    [COLUMN_REJECTED] = {"rejected", "rejected_response", true},
    [COLUMN_CAPTION] = {"caption", NULL, true},
    [COLUMN_IMAGE] = {"image", "file_name"},
};

static const ColumnSet PAIR_COLUMNS = OF(CHOSEN) | OF(REJECTED);

// A prompt needs `lead`, and training needs `answer` too.
static const struct {
    const char *name;
    const char *title;
    Column lead;
    Column answer;
    ColumnSet optional;
} KINDS[ROW_KIND_COUNT] = {
    [ROW_MESSAGES] = {"messages", "messages", COLUMN_MESSAGES, COLUMN_MESSAGES, OF(TOOLS)},
    [ROW_SHAREGPT] = {"sharegpt", "ShareGPT", COLUMN_CONVERSATIONS, COLUMN_CONVERSATIONS,
                      OF(SYSTEM) | OF(TOOLS)},
    [ROW_ALPACA] = {"alpaca", "Alpaca", COLUMN_INSTRUCTION, COLUMN_OUTPUT,
                    OF(INPUT) | OF(HISTORY) | OF(SYSTEM) | OF(TOOLS)},
    [ROW_PROMPT_COMPLETION] = {"prompt_completion", "prompt and completion", COLUMN_PROMPT,
                               COLUMN_COMPLETION, OF(TOOLS)},
    [ROW_QUESTION_ANSWER] = {"question_answer", "question and answer", COLUMN_QUESTION,
                             COLUMN_ANSWER, OF(HISTORY) | OF(SYSTEM) | OF(TOOLS)},
    [ROW_INPUT_IDS] = {"input_ids", "input_ids", COLUMN_INPUT_IDS, COLUMN_INPUT_IDS,
                       OF(LABELS) | OF(ATTENTION_MASK) | OF(COMPLETION_MASK)},
    [ROW_TEXT] = {"text", "text", COLUMN_TEXT, COLUMN_TEXT, 0},
};

const char *row_kind_title(RowKind kind) {
    return KINDS[kind].title;
}

// The columns that a row has, before its kind is known.
typedef struct {
    Row row;
    ColumnSet present;
    const char *rivals[COLUMN_COUNT]; // a second key that fits as well as the first
} Found;

static int fold(char letter) {
    return letter == ' ' || letter == '-' ? '_' : tolower((unsigned char)letter);
}

// Blind to letter case, to spaces around the key, and to how its words are joined.
static bool spells(const char *key, const char *name) {
    if (name == NULL) {
        return false;
    }
    while (*key == ' ') {
        key++;
    }
    for (; *name != '\0'; key++, name++) {
        if (fold(*key) != fold(*name)) {
            return false;
        }
    }
    return key[strspn(key, " ")] == '\0';
}

// How well the key fits the column, from 0 for not at all.
static int fit(const char *key, Column column, const ColumnNames *given, bool is_renamed) {
    const char *name = given->names[column];
    if (name != NULL ? name[0] == '\0' : is_renamed) {
        return 0;
    }
    if (name == NULL && spells(key, COLUMNS[column].alias)) {
        return 1;
    }
    name = name != NULL ? name : COLUMNS[column].name;
    return spells(key, name) ? 2 + (strcmp(key, name) == 0) : 0;
}

static bool is_empty_string(json_object *value) {
    return json_object_is_type(value, json_type_string) && json_object_get_string_len(value) == 0;
}

// pandas writes NaN for an empty cell.
static bool is_empty_cell(json_object *value) {
    return is_empty_string(value) ||
           (json_object_is_type(value, json_type_double) && isnan(json_object_get_double(value)));
}

static void find_columns(json_object *object, const ColumnNames *given, Found *found) {
    *found = (Found){0};
    int best[COLUMN_COUNT] = {0};
    json_object_iter member;
    json_object_object_foreachC(object, member) {
        bool is_renamed = false;
        for (Column column = 0; column < COLUMN_COUNT; column++) {
            is_renamed |= given->names[column] != NULL && spells(member.key, given->names[column]);
        }
        for (Column column = 0; column < COLUMN_COUNT && member.val != NULL; column++) {
            int score = fit(member.key, column, given, is_renamed);
            if (score > best[column]) {
                best[column] = score;
                found->row.keys[column] = member.key;
                found->row.values[column] = member.val;
                found->rivals[column] = NULL;
            } else if (score > 0 && score == best[column]) {
                found->rivals[column] = member.key;
            }
        }
    }
    for (Column column = 0; column < COLUMN_COUNT; column++) {
        if (!COLUMNS[column].may_be_empty && is_empty_cell(found->row.values[column])) {
            found->row.values[column] = NULL;
        }
        found->present |= found->row.values[column] != NULL ? BIT(column) : 0;
    }
}

static ColumnSet renamed_columns(const ColumnNames *given) {
    ColumnSet renamed = 0;
    for (Column column = 0; column < COLUMN_COUNT; column++) {
        renamed |= given->names[column] != NULL && given->names[column][0] != 0 ? BIT(column) : 0;
    }
    return renamed;
}

static ColumnSet needed_columns(RowKind kind, RowUse use) {
    return BIT(KINDS[kind].lead) | (use != USE_PROMPT ? BIT(KINDS[kind].answer) : 0);
}

// To name a column that a kind needs is to choose that kind.
static KindSet allowed_kinds(const RowOptions *options) {
    if (options->kind != ROW_AUTO) {
        return BIT(options->kind);
    }
    ColumnSet renamed = renamed_columns(&options->columns);
    KindSet chosen = 0;
    for (RowKind kind = ROW_MESSAGES; kind < ROW_KIND_COUNT; kind++) {
        chosen |= needed_columns(kind, USE_SUPERVISED) & renamed ? BIT(kind) : 0;
    }
    return chosen != 0 ? chosen : BIT(ROW_KIND_COUNT) - BIT(ROW_MESSAGES);
}

static KindSet kinds_that_fit(const Found *found, KindSet allowed, RowUse use) {
    KindSet kinds = 0;
    for (RowKind kind = ROW_MESSAGES; kind < ROW_KIND_COUNT; kind++) {
        kinds |= (needed_columns(kind, use) & ~found->present) == 0 ? BIT(kind) : 0;
    }
    return kinds & allowed;
}

// Published data sets often carry the same row in a second form, and some forms are known to be
// the source of the others. `begun` has the kinds whose first column is there.
static KindSet prefer(KindSet kinds, KindSet begun, RowUse use) {
    KindSet documents = kinds & (BIT(ROW_TEXT) | BIT(ROW_INPUT_IDS));
    if (use == USE_PRETRAINING && documents != 0) {
        return documents;
    }
    if (kinds & BIT(ROW_MESSAGES)) {
        return BIT(ROW_MESSAGES);
    }
    if (use == USE_PROMPT && (kinds & BIT(ROW_PROMPT_COMPLETION))) {
        return BIT(ROW_PROMPT_COMPLETION);
    }
    // Beside a question that lacks its answer, `text` may be either, or both.
    return begun & ~documents ? kinds & ~BIT(ROW_TEXT) : kinds;
}

static RowKind first_kind(KindSet kinds) {
    return (RowKind)__builtin_ctz(kinds);
}

static bool is_one(KindSet kinds) {
    return __builtin_popcount(kinds) == 1;
}

static const char *column_name(const RowOptions *options, Column column) {
    const char *given = options->columns.names[column];
    return given != NULL && given[0] != '\0' ? given : COLUMNS[column].name;
}

static bool refuse_ambiguous(const Found *found, KindSet kinds, Error *error) {
    RowKind first = first_kind(kinds);
    RowKind second = first_kind(kinds & ~BIT(first));
    return error_set(error, ERROR_INPUT,
                     "the row has both \"%s\" and \"%s\"; choose with row_kind=%s or row_kind=%s",
                     found->row.keys[KINDS[first].lead], found->row.keys[KINDS[second].lead],
                     KINDS[first].name, KINDS[second].name);
}

// The one kind that the row would be with a column more, or else ROW_AUTO.
static RowKind likely_kind(const Found *found, KindSet allowed) {
    KindSet partial = 0;
    for (RowKind kind = ROW_MESSAGES; kind < ROW_TEXT; kind++) {
        partial |= needed_columns(kind, USE_SUPERVISED) & found->present ? BIT(kind) : 0;
    }
    KindSet begun = kinds_that_fit(found, partial, USE_PROMPT);
    const KindSet guesses[] = {allowed, allowed & begun, allowed & partial};
    for (int64_t index = 0; index < COUNT_OF(guesses); index++) {
        if (is_one(guesses[index])) {
            return first_kind(guesses[index]);
        }
    }
    return ROW_AUTO;
}

static bool refuse_missing(json_object *object, const RowOptions *options, Column missing,
                           Error *error) {
    Buffer has = {0};
    row_list_unread(object, &(Row){0}, ", ", &has);
    error_record(error, ERROR_INPUT,
                 "the row has no \"%s\"; it has %s; if one of those is meant, give "
                 "columns=\"{%s: NAME}\"",
                 column_name(options, missing), has.size > 0 ? has.bytes : "nothing",
                 COLUMNS[missing].name);
    buffer_free(&has);
    return false;
}

static bool refuse_incomplete(json_object *object, const Found *found, const RowOptions *options,
                              Error *error) {
    RowKind likely = likely_kind(found, allowed_kinds(options));
    Buffer has = {0};
    row_list_unread(object, &(Row){0}, ", ", &has);
    const char *columns = buffer_string(&has);
    if (has.size == 0) {
        error_record(error, ERROR_INPUT, "every column of the row is null or empty");
    } else if ((found->present & PAIR_COLUMNS) == PAIR_COLUMNS) {
        error_record(error, ERROR_INPUT,
                     "preference rows need task=dpo; to train on the chosen answers, give "
                     "columns=\"{completion: chosen}\" or columns=\"{messages: chosen}\"");
    } else if (likely == ROW_AUTO) {
        error_record(error, ERROR_INPUT,
                     "cannot tell what kind of row this is: it has %s; name its columns, as in "
                     "columns=\"{question: NAME, answer: NAME}\" or columns=\"{text: NAME}\"",
                     columns);
    } else {
        bool has_lead = (found->present & BIT(KINDS[likely].lead)) != 0;
        refuse_missing(object, options, has_lead ? KINDS[likely].answer : KINDS[likely].lead,
                       error);
    }
    buffer_free(&has);
    return false;
}

static ColumnSet optional_columns(const RowOptions *options, RowKind kind) {
    // A list of messages holds its own system message, unless the user says otherwise.
    ColumnSet system = renamed_columns(&options->columns) & OF(SYSTEM);
    return KINDS[kind].optional | (kind == ROW_MESSAGES ? system : 0);
}

static bool keep_columns(const Found *found, RowKind kind, ColumnSet read, Row *row, Error *error) {
    *row = (Row){kind};
    for (Column column = 0; column < COLUMN_COUNT; column++) {
        if ((read & BIT(column)) == 0) {
            continue;
        }
        if (found->rivals[column] != NULL) {
            return error_set(
                error, ERROR_INPUT,
                "the row has both \"%s\" and \"%s\"; choose with columns=\"{%s: NAME}\"",
                found->row.keys[column], found->rivals[column], COLUMNS[column].name);
        }
        row->values[column] = found->row.values[column];
        row->keys[column] = found->row.keys[column];
    }
    return true;
}

// CSV has messages as strings of JSON.
static bool may_be_messages(json_object *value) {
    return !json_object_is_type(value, json_type_string) ||
           strspn(json_object_get_string(value), "[{") > 0;
}

// A kind whose first column the row has, but with null in it; or else ROW_AUTO.
static RowKind kind_with_null_lead(json_object *object, const RowOptions *options) {
    json_object_iter member;
    json_object_object_foreachC(object, member) {
        for (RowKind kind = ROW_MESSAGES; kind < ROW_INPUT_IDS && member.val == NULL; kind++) {
            if (fit(member.key, KINDS[kind].lead, &options->columns, false) > 0) {
                return kind;
            }
        }
    }
    return ROW_AUTO;
}

// Two answers in plain text may start alike by chance, so a prompt that was lost must be noticed.
static bool check_implicit(json_object *object, const Found *found, const RowOptions *options,
                           KindSet allowed, Error *error) {
    if ((allowed & BIT(ROW_PROMPT_COMPLETION)) == 0 ||
        (renamed_columns(&options->columns) & OF(PROMPT)) != 0) {
        return refuse_missing(object, options, KINDS[first_kind(allowed)].lead, error);
    }
    RowKind lost = kind_with_null_lead(object, options);
    return lost == ROW_AUTO || may_be_messages(found->row.values[COLUMN_CHOSEN]) ||
           refuse_missing(object, options, KINDS[lost].lead, error);
}

// Beside `prompt`, a pair's `messages` are mostly its chosen conversation. With no column for the
// prompt, the answers themselves start with it.
static bool detect_pair(json_object *object, const Found *found, const RowOptions *options,
                        Row *row, Error *error) {
    ColumnSet absent = PAIR_COLUMNS & ~found->present;
    if (absent != 0) {
        refuse_missing(object, options, (Column)__builtin_ctz(absent), error);
        return error_prefix(error, "task=dpo needs preference rows");
    }
    KindSet allowed = allowed_kinds(options) & ~(BIT(ROW_TEXT) | BIT(ROW_INPUT_IDS));
    if (allowed == 0) {
        return error_set(error, ERROR_INPUT, "task=dpo cannot read rows as text or as input_ids");
    }
    KindSet kinds = kinds_that_fit(found, allowed, USE_PROMPT);
    if (kinds == 0 && !check_implicit(object, found, options, allowed, error)) {
        return false;
    }
    if (kinds == 0 || (kinds & BIT(ROW_PROMPT_COMPLETION))) {
        kinds = BIT(ROW_PROMPT_COMPLETION);
    }
    if (!is_one(kinds)) {
        return refuse_ambiguous(found, kinds, error);
    }
    RowKind kind = first_kind(kinds);
    ColumnSet read = BIT(KINDS[kind].lead) | PAIR_COLUMNS | optional_columns(options, kind);
    read |= may_be_messages(found->row.values[COLUMN_CHOSEN]) ? OF(SYSTEM) : 0;
    return keep_columns(found, kind, read, row, error);
}

bool row_detect(json_object *object, const RowOptions *options, RowUse use, Row *row,
                Error *error) {
    Found found;
    find_columns(object, &options->columns, &found);
    if (use == USE_PREFERENCE) {
        return detect_pair(object, &found, options, row, error);
    }
    KindSet allowed = allowed_kinds(options);
    KindSet begun = kinds_that_fit(&found, allowed, USE_PROMPT);
    KindSet kinds = prefer(kinds_that_fit(&found, allowed, use), begun, use);
    if (kinds == 0) {
        return refuse_incomplete(object, &found, options, error);
    }
    if (!is_one(kinds)) {
        return refuse_ambiguous(&found, kinds, error);
    }
    RowKind kind = first_kind(kinds);
    ColumnSet read = needed_columns(kind, USE_SUPERVISED) | optional_columns(options, kind);
    return keep_columns(&found, kind, read, row, error);
}

static Column first_among(const Column *choices, ColumnSet columns) {
    while (*choices != COLUMN_COUNT && (columns & BIT(*choices)) == 0) {
        choices++;
    }
    return *choices;
}

bool row_choose(json_object *object, const RowOptions *options, const Column *choices, Row *row,
                Column *chosen, Error *error) {
    Found found;
    find_columns(object, &options->columns, &found);
    Column named = first_among(choices, renamed_columns(&options->columns));
    *chosen = first_among(choices, found.present & (named != COLUMN_COUNT ? BIT(named) : ~0U));
    if (*chosen == COLUMN_COUNT) {
        return refuse_missing(object, options, named != COLUMN_COUNT ? named : choices[0], error);
    }
    return keep_columns(&found, ROW_AUTO, BIT(*chosen), row, error);
}

bool row_has_empty_answer(const Row *row) {
    Column answer = KINDS[row->kind].answer;
    return (answer != KINDS[row->kind].lead && is_empty_string(row->values[answer])) ||
           is_empty_string(row->values[COLUMN_CHOSEN]) ||
           is_empty_string(row->values[COLUMN_REJECTED]);
}

ColumnSet row_columns(const Row *row) {
    ColumnSet columns = 0;
    for (Column column = 0; column < COLUMN_COUNT; column++) {
        columns |= row->keys[column] != NULL ? BIT(column) : 0;
    }
    return columns;
}

const char *row_absent_name(const ColumnNames *given, ColumnSet columns) {
    ColumnSet absent = renamed_columns(given) & ~columns;
    return absent != 0 ? given->names[__builtin_ctz(absent)] : NULL;
}

void row_list_unread(json_object *object, const Row *row, const char *separator, Buffer *names) {
    json_object_iter member;
    json_object_object_foreachC(object, member) {
        bool is_read = false;
        for (Column column = 0; column < COLUMN_COUNT; column++) {
            is_read |= row->keys[column] == member.key;
        }
        if (!is_read && member.val != NULL && !is_empty_string(member.val)) {
            buffer_append_string(names, names->size > 0 ? separator : "");
            json_append_text(names, member.key);
        }
    }
}
