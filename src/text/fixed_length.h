// The tokenizer of a text encoder, such as CLIP or T5, which takes prompts of one length.
#pragma once

#include <stdint.h>

#include "base/error.h"

// It holds scratch memory, so each thread opens its own.
typedef struct FixedTokenizer FixedTokenizer;

// Reads the folder as the class of transformers that its tokenizer_config.json names: from
// tokenizer.json, or else CLIP's vocab.json and merges.txt. A missing or broken file is
// ERROR_INPUT.
FixedTokenizer *fixed_tokenizer_open(const char *folder, Error *error);
void fixed_tokenizer_close(FixedTokenizer *tokenizer); // NULL is ignored

// One more than the largest id.
int32_t fixed_tokenizer_size(const FixedTokenizer *tokenizer);

typedef struct {
    int64_t count; // of the ids before the padding, special tokens included
    bool was_cut;
} FixedFit;

// Writes exactly `length` ids, those of transformers'
// `tokenizer(prompt, padding="max_length", max_length=length, truncation=True)`: a long prompt
// loses its last tokens, but not the special ones around it. `fit` may be NULL. A prompt that is
// not UTF-8, or a length without room for the special tokens, is ERROR_INPUT.
bool fixed_tokenizer_encode(FixedTokenizer *tokenizer, const char *prompt, int64_t length,
                            int32_t *ids, FixedFit *fit, Error *error);
