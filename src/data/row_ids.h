// Rows that are tokenized already: `input_ids`, with any labels and masks beside them.
#pragma once

#include "data/row_kinds.h"
#include "data/token.h"

typedef struct {
    RowUse use;
    int64_t vocabulary_size; // the model's
} IdRules;

// Fills the empty `tokens`, without those that the attention mask hides. Errors name the column.
bool row_read_ids(const Row *row, IdRules rules, TokenArray *tokens, Error *error);
