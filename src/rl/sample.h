// A completion to be scored, with what its row says about it.
#pragma once

#include "base/arena.h"
#include "base/excerpt.h"
#include "data/row_kinds.h"
#include "formats/image.h"

// Everything is borrowed.
typedef struct {
    json_object *row;
    json_object *prompt; // text or messages, or NULL
    json_object *answer; // NULL if the cell is empty, or there is none
    bool has_answer_column;

    Excerpt text;             // the completion; of several turns, the assistant's last
    json_object *messages;    // the completion's turns, if it has them
    const int32_t *token_ids; // or NULL
    int64_t token_count;
    const double *environment_reward; // or NULL

    bool is_image;      // an image stands in for the text
    const Image *image; // that one; it may be NULL while rows are only checked
} RewardSample;

// A sample with the row's prompt and answer, and an empty completion.
RewardSample sample_from_row(json_object *row, const ColumnNames *columns);

// The same for an image that is still to come. Its prompt is the row's caption, if it has one.
RewardSample sample_from_caption(json_object *row, const ColumnNames *columns);

// Whether the row has a column for an image, and none for a completion.
bool row_has_only_an_image(json_object *row, const ColumnNames *columns);

// Takes the completion from the row too. A row without one is ERROR_INPUT.
bool sample_read_completion(Arena *arena, RewardSample *sample, const ColumnNames *columns,
                            Error *error);

// The cell of a column whose name is in any letter case, or NULL.
json_object *row_cell(json_object *row, const char *name);

// The text of a string, a number or a boolean. Anything else has none.
Excerpt cell_text(json_object *cell);

// Appends an object of prompt, completion, text, completion_ids, answer and row, on one line. As in
// TRL, the completion of a prompt of messages is a list of messages. With an image it also has
// `image`, a PNG file in base64.
void sample_append_json(const RewardSample *sample, Buffer *json);
