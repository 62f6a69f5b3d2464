// Prompts to sample for, each with its whole row for rewards and environments to read.
#pragma once

#include "data/source.h"
#include "data/tally.h"

typedef struct {
    const int32_t *prompt; // the row's tokens up to its answer, or all if it has none; never empty
    int64_t length;
    const char *row;          // as JSON, which is many times smaller than its parsed form
    const DataSource *source; // NULL for a text
    const char *path;
    RecordPlace place;
    int64_t number;           // of its row, among those that were read
    const char *conversation; // see TextTools; or NULL

    // For a model that draws images, these stand in for the tokens: see captions.h.
    const char *caption;
    const char *image; // the path of the row's picture, or NULL
} Problem;

// A zeroed Problems is empty.
typedef struct {
    ARRAY(Problem) list;
    Tally tally;
    int64_t too_long; // rows that were dropped for it
    Arena arena;
} Problems;

// Appends the source's rows, but for those whose prompts have more than `longest` tokens. The
// source must outlive them.
bool problems_load(Problems *problems, const DataSource *source, const TextTools *tools,
                   int64_t longest, Error *error);

// Appends a single user turn, or plain text if there is no chat template.
bool problems_add_text(Problems *problems, const char *text, const TextTools *tools, Error *error);
void problems_free(Problems *problems);

// Moves `count` of them, chosen by the key, to `held`, which then borrows from `problems`.
void problems_hold_out(Problems *problems, int64_t count, uint64_t key, Problems *held);

typedef struct {
    int64_t tokens;
    int64_t longest;
    uint64_t digest; // of the prompts and the rows, in order
} ProblemStatistics;

ProblemStatistics problems_statistics(const Problems *problems);

// Says what became of the rows, each line starting with `name`.
void problems_report(const Problems *problems, const char *name, const Reporter *reporter);

// Release with json_object_put().
json_object *problem_parse_row(const Problem *problem, Error *error);

// --- For loaders of other kinds of rows ---

// `add` gets a problem that says only where its row lies. It completes and appends it, or else
// records why the row is bad. The row is borrowed.
typedef struct {
    bool (*add)(void *context, Problems *problems, Problem problem, json_object *row, Error *error);
    void *context;
} ProblemReader;

// Gives each row of one of the source's files to the reader, and names or skips the bad ones.
bool problems_read_file(Problems *problems, const DataSource *source, const char *path,
                        ProblemReader reader, Error *error);

// Sets the problem's `row`, and appends it.
void problems_append(Problems *problems, Problem problem, json_object *row);
