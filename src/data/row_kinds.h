// What kind of row an object is, told from its columns' names.
#pragma once

#include "formats/json.h"

// Each list of names is in the order of the enum after it.
#define ROW_KIND_NAMES                                                                             \
    "auto messages sharegpt alpaca prompt_completion question_answer input_ids text"

typedef enum {
    ROW_AUTO,
    ROW_MESSAGES,
    ROW_SHAREGPT,
    ROW_ALPACA,
    ROW_PROMPT_COMPLETION,
    ROW_QUESTION_ANSWER,
    ROW_INPUT_IDS,
    ROW_TEXT,
    ROW_KIND_COUNT,
} RowKind;

#define COLUMN_NAMES                                                                               \
    "messages conversations system tools instruction input output history prompt completion "      \
    "question answer input_ids labels attention_mask completion_mask text chosen rejected "        \
    "caption image"

typedef enum {
    COLUMN_MESSAGES,
    COLUMN_CONVERSATIONS,
    COLUMN_SYSTEM,
    COLUMN_TOOLS,
    COLUMN_INSTRUCTION,
    COLUMN_INPUT,
    COLUMN_OUTPUT,
    COLUMN_HISTORY,
    COLUMN_PROMPT,
    COLUMN_COMPLETION,
    COLUMN_QUESTION,
    COLUMN_ANSWER,
    COLUMN_INPUT_IDS,
    COLUMN_LABELS,
    COLUMN_ATTENTION_MASK,
    COLUMN_COMPLETION_MASK,
    COLUMN_TEXT,
    COLUMN_CHOSEN,
    COLUMN_REJECTED,
    COLUMN_CAPTION,
    COLUMN_IMAGE,
    COLUMN_COUNT,
} Column;

// Bits by Column.
typedef uint32_t ColumnSet;

// The user's name for each column: NULL for its usual name, and "" to leave it unread.
typedef struct {
    const char *names[COLUMN_COUNT];
} ColumnNames;

// Zeroed options detect everything.
typedef struct {
    RowKind kind;
    ColumnNames columns;
} RowOptions;

typedef enum {
    USE_SUPERVISED, // answers are trained
    USE_PRETRAINING,
    USE_PROMPT,     // answers may be missing, and are left out
    USE_PREFERENCE, // there are two answers, and the row's kind is that of their prompt
} RowUse;

// The columns that a row's kind reads, borrowed from the row. The others are NULL.
typedef struct {
    RowKind kind;
    json_object *values[COLUMN_COUNT];
    const char *keys[COLUMN_COUNT]; // as the row spells them; set for an empty cell too
    int64_t prompt_messages;        // see ChatRow
} Row;

// A row of no kind, or of several, is ERROR_INPUT with the remedy.
bool row_detect(json_object *object, const RowOptions *options, RowUse use, Row *row, Error *error);

// For rows of no such kind: makes `row` of just one of `choices`, which end at COLUMN_COUNT. That
// is the one that the user named, or else the first that the object has. Lacking it is ERROR_INPUT.
bool row_choose(json_object *object, const RowOptions *options, const Column *choices, Row *row,
                Column *chosen, Error *error);

// Such a row teaches the model to say nothing, which may or may not be meant.
bool row_has_empty_answer(const Row *row);

ColumnSet row_columns(const Row *row);

// A name that the user gave to a column outside `columns`, or NULL.
const char *row_absent_name(const ColumnNames *given, ColumnSet columns);

// Appends the quoted names of the object's columns that hold something and that `row` ignores.
void row_list_unread(json_object *object, const Row *row, const char *separator, Buffer *names);

// For people, such as "question and answer".
const char *row_kind_title(RowKind kind);
